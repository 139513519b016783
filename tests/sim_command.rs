//! `evenkeel sim`, through the binary.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use common::{fail, succeed};
use evenkeel::sim::{Options, Simulation, Split, View};
use nix::sys::signal::Signal;
use tempfile::tempdir;

const SMALL: [&str; 6] = ["--width", "65", "--height", "37", "--frames", "4"];

fn command(folder: &Path, flags: &[&str]) -> Command {
    let mut command = common::evenkeel();
    command.arg("sim").args(flags).arg(folder);
    command
}

fn small(folder: &Path, flags: &[&str]) -> Command {
    command(folder, &[&SMALL, flags].concat())
}

fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

fn written(flags: &[&str]) -> BTreeMap<String, Vec<u8>> {
    let folder = tempdir().unwrap();
    let output = succeed(&mut small(folder.path(), flags));
    assert!(output.stderr.is_empty(), "{output:?}");
    contents(folder.path())
}

#[test]
fn the_files_hold_what_the_library_gives() {
    let files = written(&["--seed", "3", "--hard", "--fps", "29.97"]);
    let simulation = Simulation::new(Options { width: 65, height: 37, fps: 29.97, ..Options::hard(3) }).unwrap();
    let check = |name: &str, header: &str, frame: &dyn Fn(usize) -> Vec<u8>| {
        let file = &files[name];
        let (head, body) = file.split_at(file.iter().position(|&byte| byte == b'\n').unwrap() + 1);
        assert!(String::from_utf8_lossy(head).contains(header), "{name}");
        assert!(body == (0..4).flat_map(frame).collect::<Vec<_>>(), "{name}");
    };
    for (name, view) in [("shaky", View::Shaky), ("stable", View::Stable)] {
        let picture = |index| [b"FRAME\n", simulation.render(view, index).bytes()].concat();
        check(&format!("{name}.y4m"), "W65 H37 F29970:1000", &picture);
        let motion = |index| bytemuck::cast_slice(&simulation.background(view, index)).to_vec();
        check(&format!("background_{name}.npy"), "(4, 32, 48, 2)", &motion);
    }
    let flow = |index| simulation.flow(View::Shaky, index);
    check("flow.npy", "(4, 37, 65, 2)", &|index| bytemuck::cast_slice(&flow(index).vectors).to_vec());
    check("visible.npy", "(4, 37, 65)", &|index| bytemuck::cast_slice(&flow(index).visible).to_vec());
    check("moving.npy", "(4, 37, 65)", &|index| bytemuck::cast_slice(&flow(index).moving).to_vec());

    let poses = String::from_utf8_lossy(&files["poses.csv"]);
    let last: Vec<f64> = poses.lines().nth(4).unwrap().split(',').map(|number| number.parse().unwrap()).collect();
    let pose = simulation.pose(View::Shaky, 3);
    let turn = nalgebra::UnitQuaternion::new_normalize(nalgebra::Quaternion::new(last[9], last[6], last[7], last[8]));
    assert!(last.len() == 17 && last[3..6] == *pose.position.as_slice());
    assert!((turn.to_rotation_matrix().matrix() - pose.rotation.matrix()).norm() < 1e-12);
    let options: serde_json::Value = serde_json::from_slice(&files["options.json"]).unwrap();
    assert!(options["seed"] == 3 && options["scene"].is_string());
}

#[test]
fn one_seed_gives_one_result() {
    assert!(written(&["--seed", "5"]) == written(&["--seed", "5"]));
    assert!(written(&["--seed", "5"])["shaky.y4m"] != written(&["--seed", "6"])["shaky.y4m"]);
    let still = written(&["--shake", "0"]);
    assert!(still["shaky.y4m"] == still["stable.y4m"]);
}

#[test]
fn every_condition_changes_the_video() {
    let flags = "--scene=forest --path=orbit --mount=hand --light=night --weather=fog --shake=2 --six-dof --fps=9 \
        --fov=20 --distortion=-0.1 --rolling-shutter=1 --blur=1 --noise=3 --exposure=1 --thermal --dropped=0.5 \
        --repeated=0.5 --overlay --propeller --subject=0.2 --no-movers --hard --no-flow";
    let videos: BTreeSet<_> = flags.split(' ').map(|flag| written(&["--seed=2", flag])["shaky.y4m"].clone()).collect();
    assert_eq!(videos.len(), flags.split(' ').count());
}

#[test]
fn the_smaller_outputs_are_a_part_of_the_whole() {
    let all = written(&[]);
    for (flag, count) in [("--trajectory-only", 4), ("--no-flow", 6)] {
        let part = written(&[flag]);
        assert!(part.len() == count && part.iter().all(|(name, bytes)| all[name] == *bytes));
    }
}

#[test]
fn the_benchmark_has_the_papers_sizes_and_no_seed_twice() {
    let splits = [Split::Train, Split::Test, Split::Validation];
    assert_eq!(splits.map(|split| split.seeds().count()), [1180, 120, 27]);
    assert_eq!(splits.into_iter().flat_map(Split::seeds).collect::<BTreeSet<_>>().len(), 1327);

    let (all, one) = (tempdir().unwrap(), tempdir().unwrap());
    succeed(&mut small(all.path(), &["--benchmark", "validation", "--trajectory-only"]));
    succeed(&mut small(one.path(), &["--benchmark", "validation", "--trajectory-only", "--pair", "26"]));
    assert_eq!([&all, &one].map(|folder| fs::read_dir(folder).unwrap().count()), [27, 1]);
    assert!(contents(&all.path().join("7200000026")) == contents(&one.path().join("7200000026")));
}

#[test]
fn photographs_become_textures() {
    let photos = tempdir().unwrap();
    let flags = ["--photos", photos.path().to_str().unwrap(), "--scene=indoors", "--path=walk"];
    let out = tempdir().unwrap();
    fail(&mut small(out.path(), &flags), "no JPEG or PNG");

    image::RgbImage::from_pixel(9, 5, [0, 0, 255].into()).save(photos.path().join("blue.PNG")).unwrap();
    fs::write(photos.path().join("credits.txt"), "not a picture").unwrap();
    let video = &written(&flags)["stable.y4m"];
    let last_u = &video[video.len() - 2 * 33 * 19..][..33 * 19];
    assert!(last_u.iter().filter(|&&u| u > 180).count() > last_u.len() / 3);

    fs::write(photos.path().join("broken.jpg"), "not a picture").unwrap();
    fail(&mut small(out.path(), &flags), "broken.jpg");
}

#[test]
fn bad_flags_are_refused_before_anything_is_written() {
    let parent = tempdir().unwrap();
    let cases = [
        ("--fps 500", "fps is 500, but must be from 9 to 120"),
        ("--shake NaN", "shake is NaN"),
        ("--noise -1", "noise is -1"),
        ("--width 99999", "from 16 to 8192"),
        ("--frames 0", "--frames"),
        ("--scene moon", "forest"),
        ("--benchmark test --pair 120", "from 0 to 119"),
        ("--benchmark test --thermal", "cannot be used with"),
    ];
    for (flags, cause) in cases {
        let flags: Vec<_> = flags.split(' ').collect();
        fail(&mut command(&parent.path().join("out"), &flags), cause);
    }
    assert!(contents(parent.path()).is_empty());
}

#[test]
fn files_of_two_runs_are_never_mixed() {
    let folder = tempdir().unwrap();
    succeed(&mut small(folder.path(), &[]));
    let first = contents(folder.path());
    fail(&mut small(folder.path(), &["--seed=1", "--no-flow"]), "flow.npy is from another run");
    fail(&mut small(&folder.path().join("poses.csv"), &[]), "poses.csv");
    assert!(contents(folder.path()) == first);
    succeed(&mut small(folder.path(), &["--seed=1"]));
    assert!(contents(folder.path()) == written(&["--seed=1"]));
}

#[test]
fn an_interrupted_run_leaves_the_last_one_as_it_was() {
    let folder = tempdir().unwrap();
    succeed(&mut small(folder.path(), &[]));
    let first = contents(folder.path());
    let mut child = command(folder.path(), &["--width=16", "--height=16", "--frames=100000"]).spawn().unwrap();
    let under_way = || fs::read_dir(&folder).unwrap().any(|entry| entry.unwrap().path().join("moving.npy").exists());
    while !under_way() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    common::signal(&child, Signal::SIGTERM);
    assert!(!child.wait().unwrap().success());
    assert!(contents(folder.path()) == first);
}

#[test]
fn the_contact_sheet_is_a_small_jpeg() {
    let folder = tempdir().unwrap();
    assert!(command(folder.path(), &["--contact-sheet"]).status().unwrap().success());
    let jpeg = &contents(folder.path())["scenes.jpg"];
    assert!(jpeg.len() < 400_000 && image::load_from_memory(jpeg).unwrap().width() > 1500);
}
