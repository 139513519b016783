//! What moves in front of the scene must not move the picture.

use evenkeel::sim::{Mount, Options, Path, Scene};

use crate::flight::{Clip, Point, centre, on_cpu, options, warps};

#[test]
fn a_subject_an_overlay_and_a_propeller_do_not_drag_the_scene() {
    for (seed, scene) in [(21, Scene::Terrain), (22, Scene::Streets)] {
        let clear = Options { frames: 45, movers: false, ..options(seed, scene, Path::Hover, Mount::Multirotor) };
        let undisturbed = warps(&Clip::film(clear.clone()).frames, &on_cpu());
        for (name, options) in [
            ("subject", Options { subject: 0.4, ..clear.clone() }),
            ("overlay", Options { overlay: true, ..clear.clone() }),
            ("propeller", Options { propeller: true, ..clear.clone() }),
        ] {
            let clip = Clip::film(options);
            let warps = warps(&clip.frames, &on_cpu());
            let left = clip.jitter_left_from(2, &clip.seen_through(&warps));
            let drag = warps.iter().zip(&undisturbed).map(|(a, b)| (centre(a) - centre(b)).norm()).fold(0.0, f64::max);
            println!("{name} over {scene:?}: jitter left {left:.3}, dragged by {drag:.4} widths");
            assert!(left < 0.2 && drag < 0.005, "{name} over {scene:?}");
        }
    }
}

#[test]
fn a_fixed_cameras_picture_stays_within_a_pixel_whatever_passes() {
    for (seed, scene, subject) in [(31, Scene::Streets, 0.0), (32, Scene::Coast, 0.2), (33, Scene::Indoors, 0.4)] {
        let clip = Clip::film(Options { subject, noise: 3.0, ..options(seed, scene, Path::Fixed, Mount::Hand) });
        let shifts = warps(&clip.frames, &on_cpu()).into_iter().map(|warp| (centre(&warp) - Point::repeat(0.5)).norm());
        let pixels = 640.0 * shifts.fold(0.0, f64::max);
        println!("{scene:?}: shifted by {pixels:.3} px in 640");
        assert!(pixels < 1.0, "{scene:?}");
    }
}
