//! The published geometry, against the pixels that the warp really made. tests/control has the live stream.

#[allow(dead_code)]
#[path = "../examples/capture_loop.rs"]
mod capture_loop;
mod common;
#[allow(dead_code)]
#[path = "../examples/detector_box.rs"]
mod detector_box;

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use common::{evenkeel, fail, read_frames, shaky_frame, succeed, write_shaky_y4m};
use evenkeel::media::{Ratio, Video, Y4mWriter};
use evenkeel::mesh::{OutputPoint, SensorPoint, Warp};
use evenkeel::{Frame, Geometry, Layout, Orientation, PixelFormat};
use nalgebra::{Matrix2, Matrix3, SMatrix, SVector, Vector2};
use nix::sys::signal::Signal;
use proptest::prelude::*;
use serde_json::Value;
use tempfile::tempdir;

type Point = Vector2<f64>;

const FRAMES: u64 = 16;
const RATE: Ratio = Ratio::new(30, 1).unwrap();

/// The light at any point of the sensor, under a camera that shakes, rolls and wobbles like jelly.
fn light(index: u64, at: Point) -> f64 {
    let t = index as f64;
    let x = at.x + 4.0 * (1.9 * t).sin() + 0.02 * (1.3 * t).sin() * at.y + 1.5 * (0.03 * at.y + 2.1 * t).sin();
    let y = at.y + 3.0 * (2.7 * t).cos() - 0.02 * (1.3 * t).sin() * at.x + (0.02 * at.x + 1.7 * t).sin();
    let fine = (0.41 * x + 2.0 * (0.11 * y).sin()).sin() + (0.37 * y + 2.0 * (0.09 * x).cos()).cos();
    115.0 + 25.0 * (fine + (0.07 * (x - y)).sin() + (0.13 * x + 0.09 * y).cos())
}

fn film(path: &Path, (width, height): (usize, usize), light: impl Fn(u64, Point) -> f64) {
    let layout = Layout::packed(PixelFormat::Grey, width, height).unwrap();
    let mut writer = Y4mWriter::new(File::create(path).unwrap(), &Video::new(layout, RATE)).unwrap();
    let mut frame = Frame::new(layout);
    for index in 0..FRAMES {
        for (pixel, level) in frame.bytes_mut().iter_mut().enumerate() {
            *level = light(index, Point::new((pixel % width) as f64, (pixel / width) as f64)).round() as u8;
        }
        writer.write(&frame).unwrap();
    }
}

fn stabilize(folder: &Path, [input, output, geometry]: [&str; 3]) -> Command {
    let mut command = evenkeel();
    command.current_dir(folder).args(["stabilize", input, output, "--geometry", geometry, "--backend", "cpu"]);
    command
}

/// How far from where `map` says the 15x15 pixels around an output pixel were really taken, by least squares.
fn miss(steady: &Frame, index: u64, [x, y]: [usize; 2], map: impl Fn([f64; 2]) -> [f64; 2]) -> Point {
    let (mut normal, mut sum) = (Matrix2::zeros(), Point::zeros());
    for (x, y) in (x - 7..=x + 7).flat_map(|x| (y - 7..=y + 7).map(move |y| (x, y))) {
        let at = Point::from(map([x as f64, y as f64]));
        let slope = |along: Point| (light(index, at + along * 0.01) - light(index, at - along * 0.01)) / 0.02;
        let slope = Point::new(slope(Point::x()), slope(Point::y()));
        normal += slope * slope.transpose();
        sum += slope * (f64::from(steady.bytes()[y * steady.layout().width() + x]) - light(index, at));
    }
    normal.try_inverse().unwrap() * sum
}

/// The mesh as the manual tells a program in another language to read it.
fn by_the_manual(line: &Value, pixel: [f64; 2]) -> [f64; 2] {
    let (mesh, number) = (&line["mesh"], |value: &Value| value.as_f64().unwrap());
    let cells = [number(&mesh["columns"]), number(&mesh["rows"])];
    let [u, v] = [0, 1].map(|axis| (pixel[axis] + 0.5) / number(&line["output"][axis]) * cells[axis]);
    let (mut terms, mut values) = (SMatrix::<f64, 8, 8>::zeros(), SVector::<f64, 8>::zeros());
    for (corner, [s, t]) in [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]].into_iter().enumerate() {
        let point = &mesh["points"][((v.floor() + t) * (cells[0] + 1.0) + u.floor() + s) as usize];
        let (x, y) = (number(&point[0]), number(&point[1]));
        terms.set_row(2 * corner, &[s, t, 1.0, 0.0, 0.0, 0.0, -x * s, -x * t].into());
        terms.set_row(2 * corner + 1, &[0.0, 0.0, 0.0, s, t, 1.0, -y * s, -y * t].into());
        (values[2 * corner], values[2 * corner + 1]) = (x, y);
    }
    let homography = Matrix3::from_row_iterator(terms.lu().solve(&values).unwrap().iter().copied().chain([1.0]));
    homography.transform_point(&[u.fract(), v.fract()].into()).into()
}

/// The worst errors in pixels: to the sensor, to the output, by the manual, and by the homography alone.
fn worst_errors(folder: &Path) -> [f64; 4] {
    let (frames, text) = (read_frames(&folder.join("out.y4m")), fs::read_to_string(folder.join("out.jsonl")).unwrap());
    assert_eq!((frames.len() as u64, text.lines().count() as u64), (FRAMES, FRAMES));
    let (mut worst, mut trust) = ([0.0_f64; 4], 0.0);
    for (index, (steady, line)) in (0..).zip(frames.iter().zip(text.lines())) {
        let (geometry, line): (Geometry, Value) = (line.parse().unwrap(), line.parse().unwrap());
        let [width, height] = geometry.output;
        assert_eq!((geometry.sequence, width, height), (index, steady.layout().width(), steady.layout().height()));
        assert!(geometry.time.abs_diff(RATE.time_of(index)) < Duration::from_millis(1));
        trust = geometry.confidence.max(trust);
        let homography = Matrix3::from_fn(|row, column| line["homography"][row][column].as_f64().unwrap());
        for pixel in (7..width - 7).step_by(13).flat_map(|x| (7..height - 7).step_by(11).map(move |y| [x, y])) {
            let (at, missed) = (pixel.map(|at| at as f64), miss(steady, index, pixel, |at| geometry.to_sensor(at)));
            let source = Point::from(geometry.to_sensor(at)) + missed;
            // Neighbouring cells slide a little along their seam, and the measurement's noise must not cross it.
            let to_seam = |at: f64, cell: f64| ((at + 0.5) / cell - ((at + 0.5) / cell).round()).abs() * cell;
            let is_on_seam = to_seam(at[0], width as f64 / 48.0).min(to_seam(at[1], height as f64 / 32.0)) < 0.1;
            let back = if is_on_seam { source - missed } else { source };
            let errors = [
                missed,
                Point::from(geometry.to_output(back.into()).unwrap()) - Point::from(at),
                Point::from(by_the_manual(&line, at)) - source,
                homography.transform_point(&at.into()).coords - source,
            ];
            worst = std::array::from_fn(|kind| worst[kind].max(errors[kind].norm()));
        }
    }
    assert!((0.5..=1.0).contains(&trust), "{trust}");
    worst
}

#[test]
fn points_map_both_ways_within_a_tenth_of_a_pixel_of_the_warp() {
    let cases: [(_, &[&str]); 3] = [
        ((320, 180), &[]),
        ((181, 321), &["--lookahead", "3", "--crop", "0.8"]),
        ((320, 240), &["--zoom", "1.5", "--mode", "lock", "--mask", "0,0.8,1,0.2"]),
    ];
    for (size, flags) in cases {
        let folder = tempdir().unwrap();
        film(&folder.path().join("in.y4m"), size, light);
        succeed(stabilize(folder.path(), ["in.y4m", "out.y4m", "out.jsonl"]).args(flags));
        let errors @ [to_sensor, to_output, manual, homography] = worst_errors(folder.path());
        println!("{size:?} {flags:?}: {errors:.3?}");
        assert!(to_sensor.max(to_output).max(manual) < 0.1, "{errors:?}");
        assert!((0.2..4.0).contains(&homography), "the picture should bend a little: {errors:?}");
    }
}

#[cfg(feature = "gstreamer")]
#[test]
fn a_turned_file_maps_back_to_its_frames_as_they_are_stored() {
    let folder = tempdir().unwrap();
    film(&folder.path().join("in.y4m"), (320, 180), light);
    let lossless = "-i in.y4m -vf scale=in_range=pc:out_range=pc -pix_fmt yuv420p -c:v libx264 -qp 0 in.mp4";
    succeed(common::ffmpeg().current_dir(&folder).args(lossless.split(' ')));
    // The track's matrix, 40 bytes into its header: a quarter turn. ffmpeg's flag for it differs between versions.
    let mut file = fs::read(folder.path().join("in.mp4")).unwrap();
    let matrix = file.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
    file[matrix..][..20].copy_from_slice(&[0, 1, 0, -1, 0].map(|term: i32| (term << 16).to_be_bytes()).concat());
    fs::write(folder.path().join("in.mp4"), file).unwrap();
    succeed(&mut stabilize(folder.path(), ["in.mp4", "out.y4m", "out.jsonl"]));
    assert_eq!(read_frames(&folder.path().join("out.y4m"))[0].layout().width(), 180);
    let errors = worst_errors(folder.path());
    assert!(errors[..3].iter().all(|&error| error < 0.1), "{errors:?}");
}

proptest! {
    #![proptest_config(common::seeded(48))]

    #[test]
    fn any_bent_and_turned_mesh_inverts_and_survives_its_line(
        shown in 0.09..0.9_f64, roll in -0.1..0.1_f64, bend in 0.0..0.004_f64, turn in 0..8_usize,
        shares in prop::array::uniform32(prop::array::uniform2(0.0..=1.0_f64)),
    ) {
        let warp = Warp::from_fn(|OutputPoint([x, y])| {
            let look = [x + roll * y + bend * (19.0 * y + 7.0 * x).sin(), y - roll * x + bend * (23.0 * x * y).cos()];
            SensorPoint(look.map(|share| 0.5 + (share - 0.5) * shown))
        });
        let frame = Frame::new(Layout::packed(PixelFormat::Grey, 1920, 1080).unwrap());
        let mut geometry = Geometry::of_warp(7, &frame, 0.5, warp);
        let [first, second] = [1, 2].map(|bit| if turn & bit == 0 { 1 } else { -1 });
        let matrix = if turn < 4 { [first, 0, 0, second] } else { [0, first, second, 0] };
        geometry.undo_turn(Orientation::from_matrix(matrix).unwrap());
        let mut line = Vec::new();
        geometry.write_line(&mut line).unwrap();
        let read: Geometry = str::from_utf8(&line).unwrap().parse().unwrap();

        let pixel = |[x, y]: [f64; 2]| [1920.0 * x - 0.5, 1080.0 * y - 0.5];
        let corners = [[0.0, 0.0], [1.0, 0.0], [0.5, 0.5], [1.0, 1.0]];
        let [left, top, right, bottom] = geometry.box_to_sensor([-9.0, -9.0, 2000.0, 2000.0]);
        for at in shares.into_iter().chain(corners).map(pixel) {
            let sensor @ [x, y] = geometry.to_sensor(at);
            prop_assert!((Point::from(geometry.to_output(sensor).unwrap()) - Point::from(at)).norm() < 0.05);
            prop_assert!((Point::from(read.to_sensor(at)) - Point::from(sensor)).norm() < 0.02);
            prop_assert!(left <= x && x <= right && top <= y && y <= bottom);
        }
        for outside in [[left - 1.0, top], [right, bottom + 1.0], [1e9, -1e9], [f64::NAN, 0.0], [f64::INFINITY, 0.0]] {
            prop_assert_eq!(geometry.to_output(outside), None);
        }
    }
}

#[test]
fn a_line_of_another_version_or_shape_is_refused() {
    let frame = Frame::new(Layout::packed(PixelFormat::Grey, 64, 48).unwrap());
    let mut line = Vec::new();
    Geometry::of_warp(0, &frame, 1.0, Warp::crop(0.9)).write_line(&mut line).unwrap();
    let line = String::from_utf8(line).unwrap();
    let error = |line: &str| line.parse::<Geometry>().unwrap_err().to_string();
    assert!(error(r#"{"version":2}"#).contains("version 2"));
    assert!(error(&line.replace("\"points\":[", "\"points\":[[0,0],")).contains("1617 points"));
    assert!(error(&line[..line.len() / 2]).contains("EOF"));
    line.replace("\"sequence\"", "\"new\":0,\"sequence\"").parse::<Geometry>().unwrap();
}

fn listing(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    names.into_iter().map(|name| name.into_string().unwrap()).collect()
}

#[test]
fn the_file_is_whole_or_absent_and_replaces_neither_video() {
    let folder = tempdir().unwrap();
    let (folder, input) = (folder.path(), folder.path().join("in.y4m"));
    write_shaky_y4m(&input, Layout::packed(PixelFormat::Grey, 64, 48).unwrap(), 8);
    let video = fs::read(&input).unwrap();
    std::os::unix::fs::symlink("out.y4m", folder.join("link")).unwrap();
    fail(&mut stabilize(folder, ["in.y4m", "out.y4m", "./in.y4m"]), "same file as the input");
    for [output, geometry] in [["out.y4m", "./out.y4m"], ["out.y4m", "link"], ["-", "-"], ["-", "/dev/stdout"]] {
        fail(&mut stabilize(folder, ["in.y4m", output, geometry]), "same file as the output");
    }
    fail(&mut stabilize(folder, ["in.y4m", "out.y4m", "/dev/full"]), "No space left");
    fs::write(folder.join("cut.y4m"), &video[..video.len() - 9]).unwrap();
    fs::write(folder.join("old.jsonl"), "old").unwrap();
    fail(&mut stabilize(folder, ["cut.y4m", "out.y4m", "old.jsonl"]), "truncated");
    let before = ["cut.y4m", "in.y4m", "link", "old.jsonl"];
    assert_eq!(listing(folder), before);

    let mut waiting = stabilize(folder, ["-", "out.y4m", "old.jsonl"]).stdin(Stdio::piped()).spawn().unwrap();
    let _open = waiting.stdin.take();
    while listing(folder).len() < before.len() + 2 && waiting.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    common::signal(&waiting, Signal::SIGTERM);
    assert!(!waiting.wait().unwrap().success());
    assert_eq!(listing(folder), before);
    assert_eq!((fs::read(input).unwrap(), fs::read(folder.join("old.jsonl")).unwrap()), (video, b"old".into()));

    let printed = succeed(&mut stabilize(folder, ["in.y4m", "out.y4m", "-"])).stdout;
    assert_eq!(String::from_utf8(printed).unwrap().lines().filter(|line| line.parse::<Geometry>().is_ok()).count(), 8);
}

#[test]
fn the_capture_loop_gives_a_frame_for_each_frame() {
    let layout = Layout::packed(PixelFormat::Nv12, 96, 64).unwrap();
    let (camera, mut screen): (Vec<_>, _) =
        ((0..4).flat_map(|index| shaky_frame(layout, index).bytes().to_vec()).collect(), Vec::new());
    capture_loop::steady(&camera[..], &mut screen, layout, 30.0).unwrap();
    assert!(screen.len() == camera.len() && screen != camera);
}

#[test]
fn the_detector_s_box_lands_on_the_target() {
    let folder = tempdir().unwrap();
    let corner = |index: u64| Point::new(60.0 + 7.0 * index as f64, 70.0 - index as f64);
    let is_target = |index, at: Point| (at - corner(index)).iter().all(|offset| (0.0..=20.0).contains(offset));
    film(
        &folder.path().join("in.y4m"),
        (320, 180),
        |index, at| if is_target(index, at) { 255.0 } else { light(index, at) },
    );
    succeed(&mut stabilize(folder.path(), ["in.y4m", "out.y4m", "out.jsonl"]));
    let mut found = 0;
    let check = |index, _, sensor: [f64; 4]| {
        let at = corner(index);
        // The warp shears the target, so the box around its box is a little larger.
        let spare = [at.x - sensor[0], at.y - sensor[1], sensor[2] - at.x - 20.0, sensor[3] - at.y - 20.0];
        assert!(spare.iter().all(|spare| (-1.5..4.0).contains(spare)), "{spare:?}");
        assert!((spare[0] - spare[2]).hypot(spare[1] - spare[3]) / 2.0 < 1.0, "{spare:?}");
        found += 1;
    };
    detector_box::track(&folder.path().join("out.y4m"), &folder.path().join("out.jsonl"), check).unwrap();
    assert_eq!(found, FRAMES);
}
