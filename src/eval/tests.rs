//! Videos of a pattern that is known at every point, so that the right answer is known too.

use std::f64::consts::TAU;

use nalgebra::{Matrix2, Rotation2};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use super::picture::{Picture, Point, Size};
use super::*;
use crate::frame::PixelFormat;

const RATE: f64 = 30.0;
const FRAMES: usize = 18;
const WIDE: [usize; 2] = [320, 180];

/// Blobs of every size. Points are pixels of a picture 640 wide, from its centre.
struct Scene(Picture);

impl Scene {
    fn new(seed: u64) -> Self {
        let mut random = Pcg32::seed_from_u64(seed);
        let mut noise = |_, row: &mut [f32]| row.fill_with(|| random.random_range(-22.0..22.0));
        let octaves = [3.1, 6.3, 13.0, 29.0, 61.0].map(|cell| (cell, Picture::from_rows(Self::size(cell), &mut noise)));
        Self(Picture::from_rows(Self::size(1.0), |y, row| {
            for (x, value) in row.iter_mut().enumerate() {
                let point = Point::new(x as f64, y as f64);
                *value = 128.0 + octaves.iter().filter_map(|(cell, noise)| noise.at(point / *cell)).sum::<f32>();
            }
        }))
    }

    fn size(cell: f64) -> Size {
        Size { width: (440.0 / cell) as usize + 2, height: (400.0 / cell) as usize + 2 }
    }

    /// A frame whose points look where `view` says. It is black where that is nowhere.
    fn film(&self, [width, height]: [usize; 2], view: impl Fn(Point) -> Option<Point>) -> Frame {
        let mut frame = Frame::new(layout([width, height]));
        frame.colour.full_range = true;
        for (y, row) in frame.rows_mut(0).enumerate() {
            for (x, byte) in row.iter_mut().enumerate() {
                let point = (Point::new(x as f64, y as f64) - Size { width, height }.centre()) * 640.0 / width as f64;
                let value = view(point).and_then(|point| self.0.at(point / 2.0 + self.0.size().centre()));
                *byte = value.unwrap_or(0.0).round() as u8;
            }
        }
        frame
    }
}

fn layout([width, height]: [usize; 2]) -> Layout {
    Layout::packed(PixelFormat::Grey, width, height).unwrap()
}

/// A circle of radius `size`, five times a second: its speed and acceleration are the same in every frame.
fn circle(size: f64, frame: usize) -> Point {
    Rotation2::new(TAU * 5.0 * frame as f64 / RATE) * Point::new(size, 0.0)
}

/// Judges an output that shows, at each point of a frame, the point of a shaking input that `map` gives.
fn judge(sizes: [[usize; 2]; 2], map: impl Fn(usize, Point) -> Point) -> Report {
    let (scene, [input, output]) = (Scene::new(1), sizes);
    let mut evaluator = Evaluator::new(layout(input), layout(output), RATE).unwrap().with_truth(layout(input)).unwrap();
    let half = Point::new(320.0, 320.0 * input[1] as f64 / input[0] as f64);
    let stable = scene.film(input, Some);
    for frame in 0..FRAMES {
        let shaken = |point: Point| (point.abs() <= half).then(|| point + circle(4.0, frame));
        evaluator.push(&scene.film(input, shaken), &scene.film(output, |point| shaken(map(frame, point)))).unwrap();
        evaluator.push_truth(&stable).unwrap();
    }
    evaluator.finish().unwrap()
}

#[track_caller]
fn near(got: f64, wanted: f64, tolerance: f64) {
    assert!((got - wanted).abs() <= tolerance, "{got} is not {wanted}");
}

#[test]
fn a_known_shake_and_crop_give_the_known_answer() {
    // A quarter of the shake stays.
    let Report { input, output, left, framing, truth, .. } =
        judge([WIDE; 2], |frame, point| 0.8 * point - circle(3.0, frame));
    // At six frames a turn, speed and acceleration both equal the radius.
    for figure in [input.jitter, input.jolt, input.wobble, input.flow] {
        near(figure, 4.0, 0.15);
    }
    near(input.jitter, 4.0, 0.02);
    near(output.jitter, 1.0 / 0.8, 0.02);
    for figure in [left.jitter_left, left.jolt_left, left.wobble_left, left.sway_left, left.flow_left] {
        near(figure, 0.25, 0.025);
    }
    assert_eq!([input.tracked, output.tracked, framing.unmatched, framing.outside], [1.0, 1.0, 0.0, 0.0]);
    near(framing.crop, 0.8, 0.001);
    near(framing.cropping_ratio, 0.64, 0.001);
    near(framing.pumping, 0.0, 0.001);
    near(framing.distortion, 1.0, 0.001);
    near(framing.shift, 3.0, 0.3);
    assert!(framing.bend < 0.15 && framing.mismatch < 1.5, "{framing:?}");
    near(truth.unwrap().truth_error, 1.0, 0.03);
    near(truth.unwrap().truth_error_left, 0.25, 0.01);
}

#[test]
fn a_perfect_stabilizer_leaves_nothing_in_portrait_too() {
    let report = judge([[180, 240]; 2], |frame, point| 0.9 * point - circle(4.0, frame));
    assert!(report.left.jitter_left < 0.005 && report.left.sway_left < 0.005, "{:?}", report.left);
    let truth = report.truth.unwrap();
    assert!(truth.truth_error < 0.1 && truth.truth_psnr > 40.0, "{truth:?}");
}

#[test]
fn a_known_stretch_at_another_size_gives_the_known_answer() {
    let framing = judge([WIDE, [400, 200]], |_, point| Matrix2::new(0.9, 0.0, 0.0, 0.81) * point).framing;
    near(framing.distortion, 0.9, 0.002);
    near(framing.cropping_ratio, 0.9 * 0.81 * 320.0 / 360.0, 0.002);
    near(framing.unmatched, 0.0, 0.0);
}

#[test]
fn black_borders_count_as_outside_and_as_mismatch() {
    let report = judge([WIDE; 2], |frame, point| point + Point::new(64.0, 0.0) - circle(4.0, frame));
    near(report.framing.crop, 1.0, 0.003);
    near(report.framing.cropping_ratio, 0.895, 0.01);
    // The figure counts points of a grid that includes the edges, which the shake also moves outside.
    near(report.framing.outside, 0.12, 0.025);
    assert!(report.framing.mismatch > 10.0 && report.left.jitter_left < 0.02, "{report:?}");
}

#[test]
fn large_zooms_rolls_and_jumps_are_found() {
    let report = judge([WIDE; 2], |frame, point| {
        let side = if frame < FRAMES / 2 { -1.0 } else { 1.0 };
        Rotation2::new(0.25 * side) * point * 0.5 + Point::new(120.0, 30.0) * side
    });
    near(report.framing.crop, 0.5, 0.002);
    near(report.framing.unmatched, 0.0, 0.0);
}

#[test]
fn pumping_and_bending_are_measured() {
    let pumped = judge([WIDE; 2], |frame, point| point * if frame < 9 { 0.88 } else { 0.92 }).framing;
    near(pumped.pumping, 0.02, 0.002);
    let bent = judge([WIDE; 2], |_, point| 0.9 * point + Point::new(0.0, 2.0 * (point.x / 40.0).sin())).framing;
    near(bent.bend, 2.0, 0.4);
    assert!(bent.mismatch < 2.0, "{bent:?}");
}

#[test]
fn what_cannot_be_measured_gets_a_message() {
    let [one, other] = [1, 2].map(|seed| Scene::new(seed).film(WIDE, Some));
    let blank = Frame::new(layout(WIDE));
    let message = |input: &Frame, output: &Frame, frames: usize| {
        let mut evaluator = Evaluator::new(layout(WIDE), layout(WIDE), RATE).unwrap();
        (0..frames).for_each(|_| evaluator.push(input, output).unwrap());
        evaluator.finish().unwrap_err().to_string()
    };
    assert!(message(&one, &other, FRAMES).contains("look unrelated: 0 of"));
    assert_eq!(message(&one, &blank, FRAMES), "nothing in the output can be tracked");
    assert_eq!(message(&one, &one, 3), "there are 3 frames, and measuring needs 16");
    assert!(matches!(ShakeMeter::new(layout([16, 8192]), RATE), Err(Error::Shape(16, 8192))));
    assert!(ShakeMeter::new(layout(WIDE), f64::NAN).is_err());
    assert!(ShakeMeter::new(layout([64, 64]), RATE).unwrap().push(&one).is_err());
}
