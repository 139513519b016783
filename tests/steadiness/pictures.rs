//! Poor and unusual pictures are stabilized throughout.

use evenkeel::sim::{Light, Mount, Options, Path, Scene};
use evenkeel::{Frame, Layout, PixelFormat};
use nalgebra::Complex;

use crate::flight::{Clip, Point, Velocities, WALK, on_cpu, options, probes, walk};

/// The whole clip meets the limit, and so does its second half alone.
#[track_caller]
fn assert_steady(clip: &Clip) {
    let output = clip.stabilized(&on_cpu());
    let left = [2, clip.frames.len() / 2].map(|first| clip.jitter_left_from(first, &output));
    println!("jitter left: {left:.3?}");
    assert!(left.iter().all(|&left| left <= 0.55));
}

#[test]
fn low_contrast() {
    assert_steady(&WALK.spoiled(|_, luma| luma.iter_mut().for_each(|level| *level = 110 + *level / 8)));
}

#[test]
fn night_noise() {
    assert_steady(&Clip::film(Options { light: Some(Light::Night), noise: 8.0, ..walk() }));
}

#[test]
fn defocus() {
    assert_steady(&WALK.spoiled(|_, luma| {
        let picture = image::GrayImage::from_raw(320, 180, luma.to_vec()).unwrap();
        luma.copy_from_slice(&image::imageops::fast_blur(&picture, 3.0));
    }));
}

#[test]
fn a_flash_every_twenty_frames() {
    assert_steady(&WALK.spoiled(|index, luma| {
        luma.iter_mut()
            .filter(|_| index % 20 == 10)
            .for_each(|level| *level = level.saturating_mul(2).saturating_add(20));
    }));
}

#[test]
fn grey() {
    let layout = Layout::packed(PixelFormat::Grey, 320, 180).unwrap();
    let grey = |frame: &Frame| Frame::from_bytes(layout, frame.plane(0).to_vec(), frame.time).unwrap();
    assert_steady(&Clip { frames: WALK.frames.iter().map(grey).collect(), truth: WALK.truth.clone() });
}

#[test]
fn portrait_at_an_odd_size() {
    assert_steady(&Clip::film(Options { width: 175, height: 313, ..walk() }));
}

/// How much the picture's shape shivers: the RMS acceleration that no shift, roll or zoom explains.
fn jello(velocities: &Velocities) -> f64 {
    let complex = |point: Point| Complex::new(point.x, point.y);
    let places: Vec<_> = probes().map(|point| Complex::new(point.x - 0.5, (point.y - 0.5) * 180.0 / 320.0)).collect();
    let spread: f64 = places.iter().map(Complex::norm_sqr).sum();
    let shiver = |pair: &[Vec<Point>]| {
        let changes: Vec<_> = pair[1].iter().zip(&pair[0]).map(|(a, b)| complex(a - b)).collect();
        let shift = changes.iter().sum::<Complex<f64>>() / changes.len() as f64;
        let turn =
            changes.iter().zip(&places).map(|(change, place)| change * place.conj()).sum::<Complex<f64>>() / spread;
        changes.iter().zip(&places).map(|(change, place)| (change - shift - turn * place).norm_sqr()).sum::<f64>()
    };
    velocities.0[1..].windows(2).map(shiver).sum::<f64>().sqrt()
}

#[test]
fn rolling_shutter_jello_is_halved() {
    for (seed, scene) in [(41, Scene::Terrain), (42, Scene::Streets), (43, Scene::Forest)] {
        // A narrow lens, so that the change of shape is the shutter's and not perspective.
        let hover = Options { frames: 45, fov: Some(40.0), ..options(seed, scene, Path::Hover, Mount::Multirotor) };
        let clip = Clip::film(Options { rolling_shutter: 0.9, ..hover });
        let left = jello(&clip.stabilized(&on_cpu())) / jello(&clip.raw());
        println!("{scene:?}: jello left {left:.3}");
        assert!(left <= 0.5, "{scene:?}");
    }
}
