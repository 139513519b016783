//! When there is nothing to track, the picture doesn't jump, and stabilization comes back afterwards.

use std::ops::Range;

use evenkeel::sim::{Mount, Options, Path, Scene};
use rand::{RngExt, SeedableRng};

use crate::flight::{Clip, WALK, centre, on_cpu, options, walk, warps};

const OUTAGE: Range<usize> = 20..38;
const HALF_A_SECOND: usize = 15;

/// From the outage's start until the picture is back, the crop moves no faster than it does anyway to take out the walk's shake.
#[track_caller]
fn assert_recovers(clip: &Clip, outage: Range<usize>) {
    let warps = warps(&clip.frames, &on_cpu());
    let frames = outage.start..outage.end + HALF_A_SECOND;
    let steps = frames.map(|frame| (centre(&warps[frame]) - centre(&warps[frame - 1])).norm());
    let shake = WALK.truth.iter().map(|motion| motion[motion.len() / 2 + 24]).map(|[x, y]| f64::from(x.hypot(y)));
    let (step, shake) = (steps.fold(0.0, f64::max), shake.fold(0.0, f64::max));
    let left = clip.jitter_left_from(outage.end + HALF_A_SECOND, &clip.seen_through(&warps));
    println!("largest step {step:.4} against a shake of {shake:.4}; then jitter left {left:.3}");
    assert!(step <= shake && left <= 0.55);
}

fn during_outage(mut change: impl FnMut(usize, &mut [u8])) -> Clip {
    WALK.spoiled(|index, luma| {
        if OUTAGE.contains(&index) {
            change(index, luma);
        }
    })
}

#[test]
fn black_frames() {
    assert_recovers(&during_outage(|_, luma| luma.fill(16)), OUTAGE);
}

#[test]
fn a_covered_lens() {
    let mut rng = rand_pcg::Pcg32::seed_from_u64(1);
    assert_recovers(&during_outage(|_, luma| luma.fill_with(|| rng.random_range(20..34))), OUTAGE);
}

#[test]
fn thick_fog() {
    let mut rng = rand_pcg::Pcg32::seed_from_u64(2);
    let fog =
        |_, luma: &mut [u8]| luma.iter_mut().for_each(|level| *level = 180 + *level / 100 + rng.random_range(0..4));
    assert_recovers(&during_outage(fog), OUTAGE);
}

#[test]
fn open_water() {
    // Waves of several lengths, each running its own way, so that no one motion explains them.
    let waves = |index: usize, luma: &mut [u8]| {
        for (pixel, level) in luma.iter_mut().enumerate() {
            let (x, y, t) = ((pixel % 320) as f32, (pixel / 320) as f32, index as f32);
            let wave =
                |k: f32| ((0.07 * k * (x * (2.4 * k).cos() + 2.0 * y * (2.4 * k).sin())) - 0.25 * k.sqrt() * t).sin();
            *level = (110.0 + 7.0 * (1..12).map(|k| wave(k as f32)).sum::<f32>()) as u8;
        }
    };
    assert_recovers(&during_outage(waves), OUTAGE);
}

#[test]
fn frozen_frames() {
    let clip = during_outage(|_, luma| luma.copy_from_slice(WALK.frames[OUTAGE.start - 1].plane(0)));
    assert_recovers(&clip, OUTAGE);
}

#[test]
fn a_scene_cut() {
    let before = Clip::film(Options { frames: OUTAGE.end, ..options(12, Scene::Forest, Path::Walk, Mount::Walker) });
    let mut clip = WALK.clone();
    clip.frames[..OUTAGE.end].clone_from_slice(&before.frames);
    assert_recovers(&clip, OUTAGE.end..OUTAGE.end);
}

#[test]
fn dropped_and_repeated_frames() {
    for options in [Options { dropped: 0.1, ..walk() }, Options { repeated: 0.1, ..walk() }] {
        let clip = Clip::film(options);
        let (output, frames) = (clip.stabilized(&on_cpu()), 2..clip.frames.len());
        let [after, before] = [&output, &clip.raw()].map(|x| x.accelerations(frames.clone()).fold(0.0, f64::max));
        let left = clip.jitter_left_from(2, &output);
        println!("worst jolt {after:.4} against {before:.4}; jitter left {left:.3}");
        assert!(after < before && left <= 0.55);
    }
}
