//! Settings that change while the video runs do what they say, and the picture glides to them.

use std::sync::LazyLock;

use evenkeel::mesh::{OutputPoint, Warp};
use evenkeel::sim::{Mount, Options, Path, Scene};
use evenkeel::{Frame, Mask, Mode, Settings, Stabilizer};

use crate::flight::{Clip, Point, WALK, centre, on_cpu, options, warps};

/// The frame before which a setting is changed.
const CHANGE: usize = 15;

static HOVER: LazyLock<Clip> = LazyLock::new(|| {
    Clip::film(Options { movers: false, ..options(21, Scene::Terrain, Path::Hover, Mount::Multirotor) })
});

fn changed(clip: &Clip, settings: &Settings, change: impl Fn(&mut Stabilizer)) -> Vec<Warp> {
    let layout = *clip.frames[0].layout();
    let (mut stabilizer, mut output) = (Stabilizer::new(layout, settings).unwrap(), Frame::new(layout));
    let warp = |(index, frame)| {
        if index == CHANGE {
            change(&mut stabilizer);
        }
        stabilizer.push(frame, &mut output).unwrap();
        stabilizer.warp().clone()
    };
    clip.frames.iter().enumerate().map(warp).collect()
}

/// The share of the sensor's width that is shown.
fn shown(warp: &Warp) -> f64 {
    warp.to_sensor(OutputPoint([1.0, 0.5])).0[0] - warp.to_sensor(OutputPoint([0.0, 0.5])).0[0]
}

#[test]
fn crop_zoom_and_bypass_glide_to_their_values() {
    for (settings, wanted) in [
        (Settings { crop: 0.75, ..on_cpu() }, 0.75),
        (Settings { zoom: 3.0, ..on_cpu() }, 0.3),
        (Settings { mode: Mode::Bypass, ..on_cpu() }, 1.0),
    ] {
        let warps = changed(&HOVER, &on_cpu(), |stabilizer| stabilizer.adjust(&settings).unwrap());
        let shares: Vec<f64> = warps.iter().map(shown).collect();
        let (whole, last) = ((wanted - 0.9f64).abs(), warps.last().unwrap());
        assert!((shown(last) - wanted).abs() < 0.01, "{settings:?}: {shares:.3?}");
        assert!(shares.windows(2).all(|pair| (pair[1] - pair[0]).abs() < 0.2 * whole + 0.003), "{shares:.3?}");
        if settings.mode == Mode::Bypass {
            assert!((centre(last) - Point::repeat(0.5)).norm() < 1e-5);
        } else {
            assert!(HOVER.jitter_left_from(50, &HOVER.seen_through(&warps)) < 0.3, "{settings:?}");
        }
    }
}

#[test]
fn a_locked_view_stays_where_it_is() {
    let travelled = |mode| {
        let velocities = HOVER.stabilized(&Settings { mode, crop: 0.7, ..on_cpu() }).0;
        velocities[1..].iter().map(|frame| frame[frame.len() / 2 + 4]).sum::<Point>().norm() * 640.0
    };
    let (following, locked) = (travelled(Mode::Follow), travelled(Mode::Lock));
    println!("the scene travelled {following:.2} px when following, and {locked:.2} px when locked");
    assert!(locked < 3.0 && locked < 0.5 * following);
}

#[test]
fn recentring_brings_a_locked_view_back_without_a_jump() {
    // The picture moves once, by three pixels a frame, and then stands still.
    let (first, width) = (&HOVER.frames[0], HOVER.frames[0].layout().width());
    let clip = HOVER.spoiled(|index, luma| {
        luma.copy_from_slice(first.plane(0));
        luma.chunks_mut(width).for_each(|row| row.rotate_right(3 * index.min(3)));
    });
    let warps = changed(&clip, &Settings { mode: Mode::Lock, ..on_cpu() }, Stabilizer::recentre);
    let offsets: Vec<f64> = warps.iter().map(|warp| (centre(warp).x - 0.5) * width as f64).collect();
    assert!((offsets[CHANGE - 1] - 9.0).abs() < 0.5 && offsets[CHANGE + 31].abs() < 0.1, "{offsets:.2?}");
    assert!(offsets[CHANGE - 1..].windows(2).all(|pair| (pair[1] - pair[0]).abs() < 0.6), "{offsets:.2?}");
}

#[test]
fn a_mask_keeps_out_what_covers_most_of_the_picture() {
    let (first, covered) = (&WALK.frames[0], WALK.frames[0].plane(0).len() * 2 / 3);
    let clip = HOVER.spoiled(|_, luma| luma[..covered].copy_from_slice(&first.plane(0)[..covered]));
    let left =
        |masks| clip.jitter_left_from(2, &clip.seen_through(&warps(&clip.frames, &Settings { masks, ..on_cpu() })));
    let (plain, masked) = (left(vec![]), left(vec![Mask { x: 0.0, y: 0.0, width: 1.0, height: 0.7 }]));
    println!("jitter left: {plain:.3} without a mask, and {masked:.3} with one");
    assert!(plain > 0.8 && masked < 0.4);
}

#[test]
fn a_bad_value_changes_nothing() {
    let bad = Settings { crop: 0.7, zoom: 9.0, ..on_cpu() };
    let refuse = |stabilizer: &mut Stabilizer| {
        assert_eq!(stabilizer.adjust(&bad).unwrap_err().to_string(), "zoom is 9, but must be from 1 to 8");
    };
    assert!(changed(&HOVER, &on_cpu(), refuse) == warps(&HOVER.frames, &on_cpu()));
}

#[test]
fn the_report_tells_of_shake_margin_and_confidence() {
    let layout = *HOVER.frames[0].layout();
    let (mut stabilizer, mut output) = (Stabilizer::new(layout, &on_cpu()).unwrap(), Frame::new(layout));
    HOVER.frames.iter().for_each(|frame| assert!(stabilizer.push(frame, &mut output).unwrap()));
    let (report, truth) = (stabilizer.report(), 640.0 * HOVER.raw().accelerations(45..75).sum::<f64>() / 30.0);
    assert!((0.7..1.4).contains(&(report.shake_before / truth)), "{report:?} against {truth}");
    assert!(report.shake_after < 0.3 * report.shake_before && report.confidence == 1.0 && report.margin_used > 0.0);
    stabilizer.push(&Frame::new(layout), &mut output).unwrap();
    assert_eq!(stabilizer.report().confidence, 0.0);
}
