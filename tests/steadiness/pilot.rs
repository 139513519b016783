//! A pilot steers by the stabilized picture, so it must follow a pan promptly and stop when the pan does.

use std::time::Duration;

use evenkeel::sim::{Options, Scene, Simulation, View};
use evenkeel::{Frame, Layout, PixelFormat};

use crate::flight::{centre, on_cpu, warps};

const WIDTH: usize = 400;
/// 0.3 widths a second, at 30 frames a second.
const PIXELS_A_FRAME: usize = 4;
const START: usize = 20;

/// How fast the output moves at each frame, as a share of the pan's speed.
fn response(length: usize, leftwards: bool) -> Vec<f64> {
    let wide = Options { width: 720, height: 224, scene: Some(Scene::Streets), ..Options::new(5) };
    let panorama = Simulation::new(wide).unwrap().render(View::Stable, 0);
    let layout = Layout::packed(PixelFormat::Grey, WIDTH, 224).unwrap();
    let turned = |frame: usize| PIXELS_A_FRAME * frame.saturating_sub(START).min(length);
    let film = |frame: usize| {
        let left = if leftwards { 720 - WIDTH - turned(frame) } else { turned(frame) };
        let bytes: Vec<u8> = panorama.rows(0).flat_map(|row| &row[left..left + WIDTH]).copied().collect();
        Frame::from_bytes(layout, bytes, Duration::from_secs_f64(frame as f64 / 30.0)).unwrap()
    };
    let frames: Vec<Frame> = (0..START + length + 75).map(film).collect();
    let sign = if leftwards { -1.0 } else { 1.0 };
    let looking = warps(&frames, &on_cpu()).into_iter().enumerate();
    let path: Vec<f64> =
        looking.map(|(frame, warp)| turned(frame) as f64 + sign * centre(&warp).x * WIDTH as f64).collect();
    path.windows(2).map(|pair| (pair[1] - pair[0]) / PIXELS_A_FRAME as f64).collect()
}

#[test]
fn a_sudden_pan_is_taken_up_settles_and_does_not_swing_back() {
    for (length, leftwards) in [(20, false), (70, true)] {
        let speeds = response(length, leftwards);
        let taken_up_ms = (speeds[START..].iter().position(|&speed| speed >= 0.5).unwrap() + 1) * 1000 / 30;
        let after = &speeds[START + length..];
        let settled_ms = after.iter().rposition(|speed| speed.abs() > 0.05).map_or(0, |frame| (frame + 1) * 1000 / 30);
        let swing =
            after.iter().map(|speed| (-speed).max(0.0)).sum::<f64>() * PIXELS_A_FRAME as f64 / (0.9 * WIDTH as f64);
        println!("half speed after {taken_up_ms} ms, settled after {settled_ms} ms, swung back {swing:.4} widths");
        assert!(taken_up_ms <= 150 && settled_ms <= 1000 && swing < 0.01);
    }
}
