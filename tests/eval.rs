//! `evenkeel eval`, through the binary, on simulated clips and on what other tools make of them.

mod common;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use common::{evenkeel, fail, ffmpeg, succeed};
use evenkeel::media::{Ratio, Video, Y4mWriter};
use evenkeel::sim::{self, Mount, Options, Scene, Simulation, View};
use serde_json::Value;
use tempfile::TempDir;

/// A folder of clips, in which commands run.
struct Clips(TempDir);

impl Clips {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn folder(&self) -> &Path {
        self.0.path()
    }

    fn simulate(&self, name: &str, scene: Scene, view: View, frames: usize) {
        let (scene, path, mount) = (Some(scene), Some(sim::Path::Hover), Some(Mount::Walker));
        let options = Options { width: 320, height: 180, scene, path, mount, ..Options::new(3) };
        let simulation = Simulation::new(options).unwrap();
        let video = Video::new(simulation.layout(), Ratio::new(30, 1).unwrap());
        let mut writer = Y4mWriter::new(File::create(self.folder().join(name)).unwrap(), &video).unwrap();
        (0..frames).for_each(|index| writer.write(&simulation.render(view, index)).unwrap());
    }

    /// Runs shaky.y4m through ffmpeg's filters.
    fn filter(&self, filters: &str, name: &str) {
        succeed(ffmpeg().current_dir(self.folder()).args(["-i", "shaky.y4m", "-vf", filters, name]));
    }

    fn eval(&self, output: &str) -> Command {
        let mut command = evenkeel();
        command.current_dir(self.folder()).args(["eval", "shaky.y4m", output]);
        command
    }
}

/// Runs `eval`, and gives its figures by key.
fn figures(command: &mut Command) -> impl Fn(&str) -> f64 + use<> {
    let json: Value = serde_json::from_slice(&succeed(command.arg("--json")).stdout).unwrap();
    println!("{json}");
    move |key| json.pointer(&format!("/{key}")).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {key} in {json}"))
}

#[test]
fn stabilizers_are_ranked_sensibly() {
    let clips = Clips::new();
    clips.simulate("shaky.y4m", Scene::Streets, View::Shaky, 60);
    clips.simulate("stable.y4m", Scene::Streets, View::Stable, 60);
    clips.filter("deshake,crop=iw*0.9:ih*0.9", "deshake.y4m");
    clips.filter("vidstabdetect", "detected.y4m");
    clips.filter("vidstabtransform=optzoom=0:zoom=10", "vidstab.y4m");
    succeed(evenkeel().current_dir(clips.folder()).args(["stabilize", "--backend=cpu", "shaky.y4m", "evenkeel.y4m"]));
    let [input, stable, deshake, vidstab, ours] = ["shaky", "stable", "deshake", "vidstab", "evenkeel"]
        .map(|name| figures(clips.eval(&format!("{name}.y4m")).args(["--truth", "stable.y4m"])));

    for key in ["jitter_left", "sway_left", "truth_error_left", "crop", "cropping_ratio", "distortion", "sharpness"] {
        assert!((input(key) - 1.0).abs() < 0.005, "{key} of a video against itself");
    }
    assert!(input("jitter") == input("input/jitter") && input("mismatch") < 0.05);
    assert!(stable("truth_error") < 0.3 && stable("truth_psnr") > input("truth_psnr") + 10.0);
    for tool in [&deshake, &vidstab, &ours] {
        assert!((tool("crop") - 0.9).abs() < 0.01 && tool("unmatched") == 0.0);
        assert!(stable("jitter_left") < tool("jitter_left"));
    }
    for better in [&vidstab, &ours] {
        assert!(better("jitter_left") < 0.6 * deshake("jitter_left").min(1.0));
        assert!(better("sway_left") < 1.0);
    }
    // Only vid.stab sees the whole clip, and so stays near the intended path.
    assert!(vidstab("sway_left") < deshake("sway_left") && vidstab("truth_error") < deshake("truth_error"));
}

#[test]
fn a_crop_and_stretch_by_ffmpeg_are_measured_tabled_and_plotted() {
    let clips = Clips::new();
    clips.simulate("shaky.y4m", Scene::Forest, View::Shaky, 16);
    // 0.8 of the width and 0.7 of the height, off centre, at twice the size.
    clips.filter("crop=256:126:10:40,scale=640:360", "cropped.y4m");
    let piped = File::open(clips.folder().join("cropped.y4m")).unwrap();
    let figure = figures(clips.eval("-").stdin(piped).args(["--plot", "path.svg"]));
    for (key, wanted) in [("cropping_ratio", 0.56), ("crop", 0.56_f64.sqrt()), ("distortion", 0.875), ("frames", 16.0)]
    {
        assert!((figure(key) - wanted).abs() < 0.003, "{key}");
    }
    assert!(fs::read_to_string(clips.folder().join("path.svg")).unwrap().contains("time (s)"));

    let table = String::from_utf8(succeed(clips.eval("cropped.y4m").args(["--plot", "path.PNG"])).stdout).unwrap();
    let row: Vec<_> = table.lines().find(|row| row.starts_with("jitter")).unwrap().split_whitespace().collect();
    assert_eq!(row[1..4], ["input/jitter", "jitter", "jitter_left"].map(|key| format!("{:.3}", figure(key))));
    assert!(!table.contains("truth"));
    let plot = image::open(clips.folder().join("path.PNG")).unwrap().into_rgb8();
    let blue = plot.pixels().filter(|pixel| pixel.0[2].saturating_sub(pixel.0[0]) > 100).count();
    assert!(blue > 2000, "the output's path covers {blue} pixels");
}

#[test]
fn bars_and_a_smaller_size_trouble_no_other_figure() {
    let clips = Clips::new();
    clips.simulate("shaky.y4m", Scene::Coast, View::Shaky, 16);
    clips.filter("crop=288:126,pad=288:288:0:80", "bars.y4m");
    clips.filter("crop=288:162", "small.y4m");
    let [bars, small] = ["bars.y4m", "small.y4m"].map(|name| figures(&mut clips.eval(name)));
    for figure in [&bars, &small] {
        assert!((figure("crop") - 0.9).abs() < 0.002 && (figure("jitter_left") - 1.0).abs() < 0.05);
        assert_eq!(figure("unmatched"), 0.0);
    }
    assert!(bars("outside") > 0.3 && (small("sharpness") - 1.0).abs() < 0.03 && small("mismatch") < 1.0);
}

#[test]
fn videos_that_do_not_belong_together_get_a_message_and_no_figure() {
    let clips = Clips::new();
    clips.simulate("shaky.y4m", Scene::Terrain, View::Shaky, 18);
    // The same camera and the same shake, over another place.
    clips.simulate("other.y4m", Scene::Coast, View::Shaky, 18);
    clips.filter("trim=end_frame=16", "short.y4m");
    clips.filter("tpad=stop=3", "long.y4m");
    let refused = |arguments: &[&str], cause: &str| {
        let mut command = clips.eval(arguments[0]);
        command.args(&arguments[1..]).args(["--plot", "path.png"]);
        fail(command.stdout(File::create(clips.folder().join("printed")).unwrap()), cause);
        assert!(fs::read(clips.folder().join("printed")).unwrap().is_empty());
        assert!(!clips.folder().join("path.png").exists());
    };
    refused(&["other.y4m"], "the output and the input look unrelated");
    refused(&["shaky.y4m", "--truth", "other.y4m"], "the output and the stable video look unrelated");
    refused(&["short.y4m"], "differ in length: the input has 18 frames, and the output has 16");
    refused(&["long.y4m"], "differ in length: the input has 18 frames, and the output has 21");
    refused(&["shaky.y4m", "--truth", "short.y4m"], "the stable video has 16");
    refused(&["missing.y4m"], "missing.y4m");
    refused(&["-", "--truth", "-"], "only one of the videos");
}

#[test]
fn a_plot_never_replaces_a_video() {
    let clips = Clips::new();
    for name in ["shaky.y4m", "video.png"] {
        fs::write(clips.folder().join(name), "precious").unwrap();
    }
    fail(clips.eval("video.png").args(["--plot", "./video.png"]), "the same file");
    fail(clips.eval("video.png").args(["--plot", "shaky.y4m"]), "must end in .png or .svg");
    fail(clips.eval("video.png").args(["--plot", "missing/path.png"]), "cannot write");
    let kept = fs::read_dir(clips.folder()).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    assert_eq!(kept.collect::<Vec<_>>(), [b"precious"; 2]);
}
