//! One model serves every setting and frame rate, and each setting does what it says.

use evenkeel::Settings;
use evenkeel::sim::Options;

use crate::flight::{Clip, Point, WALK, centre, on_cpu, walk, warps};

#[test]
fn look_ahead_is_steadier() {
    let left = [0, 3, 15].map(|lookahead| WALK.jitter_left(&Settings { lookahead, ..on_cpu() }));
    println!("{left:.3?}");
    assert!(left[0] < 0.4 && left[1] < 0.9 * left[0] && left[2] < 0.9 * left[0]);
}

#[test]
fn a_wider_margin_is_steadier() {
    let left = [0.7, 0.9, 0.98].map(|crop| WALK.jitter_left(&Settings { crop, ..on_cpu() }));
    println!("{left:.3?}");
    assert!(left.is_sorted() && left[2] < 1.0);
}

#[test]
fn less_smoothing_follows_the_camera_more_closely() {
    let strayed = [0.0, 0.4, 0.8].map(|smoothing| {
        let warps = warps(&WALK.frames, &Settings { smoothing, ..on_cpu() });
        warps.iter().map(|warp| (centre(warp) - Point::repeat(0.5)).norm()).sum::<f64>() / warps.len() as f64
    });
    println!("{strayed:.4?}");
    assert!(strayed.is_sorted() && strayed[0] < 0.5 * strayed[2]);
}

#[test]
fn slow_and_fast_cameras_are_steadied() {
    for (fps, frames) in [(9.0, 40), (120.0, 120)] {
        let left = Clip::film(Options { fps, frames, ..walk() }).jitter_left(&on_cpu());
        println!("{fps} fps: {left:.3}");
        assert!(left <= 0.55);
    }
}
