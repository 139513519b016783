use std::time::Duration;

use fearless_simd::Level;
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use super::CpuPixels;
use super::plain::PlainPixels;
use crate::backend::Pixels;
use crate::frame::{Frame, Layout, MAX_SIDE, MIN_SIDE, PixelFormat};
use crate::mesh::{OutputPoint, SensorPoint, Warp};
use crate::models::{WORKING_HEIGHT, WORKING_WIDTH};

/// The best vector instructions of this machine, and those that every machine of its kind has.
fn levels() -> [Level; 2] {
    [Level::new(), Level::baseline()]
}

/// Noise, half of it black or white, in planes with random gaps and strides. The padding is noise too.
fn noise(packed: Layout, random: &mut Pcg32) -> Frame {
    let (mut offsets, mut strides, mut end) = (vec![], vec![], 0);
    for plane in packed.planes() {
        let mut padding = || random.random_range(-20..40).max(0) as usize;
        let (offset, stride) = (end + padding(), plane.row_bytes() + padding());
        end = offset + stride * (plane.height - 1) + plane.row_bytes();
        offsets.push(offset);
        strides.push(stride);
    }
    let bytes = (0..end).map(|_| random.random_range(-128..384).clamp(0, 255) as u8).collect();
    Frame::from_bytes(packed.with_strides(&offsets, &strides).unwrap(), bytes, Duration::ZERO).unwrap()
}

/// A zoom, roll, shift and tilt, with ripples that give each cell a homography of its own.
fn camera(zoom: f64, roll: f64, shift: f64) -> Warp {
    Warp::from_fn(|OutputPoint([x, y])| {
        let (x, y) = (x - 0.5 + 0.002 * (23.0 * y + 9.0 * x).sin(), y - 0.5 + 0.002 * (31.0 * x).sin());
        let scale = zoom / (1.0 + 0.1 * x - 0.05 * y);
        let (sin, cos) = roll.sin_cos();
        SensorPoint([0.5 + shift + scale * (cos * x - sin * y), 0.5 - shift + scale * (sin * x + cos * y)])
    })
}

fn warped(pixels: &mut impl Pixels, frame: &Frame, warp: &Warp, mut output: Frame) -> Frame {
    pixels.warp(0, &frame.view(), warp, &mut output.view_mut()).unwrap();
    output
}

fn check_warp(layout: Layout, warp: &Warp, seed: u64) {
    let mut random = Pcg32::seed_from_u64(seed);
    let (frame, blank) = (noise(layout, &mut random), noise(layout, &mut random));
    let wanted = warped(&mut PlainPixels, &frame, warp, blank.clone());
    for level in levels() {
        let got = warped(&mut CpuPixels { level, ..CpuPixels::new(layout) }, &frame, warp, blank.clone());
        let errors = || got.bytes().iter().zip(wanted.bytes()).map(|(a, b)| a.abs_diff(*b));
        assert!(errors().max() <= Some(1), "{layout} is off by {:?} with {level:?}", errors().max());
        assert!(errors().filter(|&error| error > 0).count() <= layout.size() / 20, "{layout} is biased");
        let mut restored = got.clone();
        restored.copy_from(&blank).unwrap();
        assert!(restored.bytes() == blank.bytes(), "the padding of {layout} was written");
    }
}

fn check_shrink(layout: Layout, seed: u64) {
    let frame = noise(layout, &mut Pcg32::seed_from_u64(seed));
    let mut wanted = vec![0.0; WORKING_WIDTH * WORKING_HEIGHT];
    PlainPixels.shrink(0, &frame.view(), &mut wanted).unwrap();
    for level in levels() {
        let mut got = vec![f32::NAN; wanted.len()];
        CpuPixels { level, ..CpuPixels::new(layout) }.shrink(0, &frame.view(), &mut got).unwrap();
        assert!(got.iter().zip(&wanted).all(|(a, b)| (a - b).abs() < 0.01), "{layout} with {level:?}");
    }
}

fn layouts(longest: usize) -> impl Strategy<Value = Layout> {
    let side = || prop_oneof![MIN_SIDE..40, MIN_SIDE..longest];
    (0..PixelFormat::ALL.len(), side(), side())
        .prop_map(|(format, width, height)| Layout::packed(PixelFormat::ALL[format], width, height).unwrap())
}

proptest! {
    #![proptest_config(crate::testing::seeded(96))]

    #[test]
    fn the_warp_matches_its_twin(
        layout in layouts(260),
        zoom in prop_oneof![3 => 0.7..1.0, 1 => -3.0..3.0],
        roll in prop_oneof![-0.05..0.05, -0.4..0.4, -3.2..3.2],
        shift in prop_oneof![4 => -0.1..0.1, 1 => -2.0..2.0],
        seed: u64,
    ) {
        check_warp(layout, &camera(zoom, roll, shift), seed);
    }

    #[test]
    fn the_shrink_matches_its_twin(layout in layouts(1000), seed: u64) {
        check_shrink(layout, seed);
    }

    /// In a flat picture amid other bytes, a read from outside the planes would show.
    #[test]
    fn no_warp_reads_outside_the_picture(layout in layouts(120), wild in 0.0..1.0, seed: u64) {
        let mut random = Pcg32::seed_from_u64(seed);
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e30, -1e30, 1e4, -300.0, 0.0, 1.0, 0.5];
        let warp = Warp::from_fn(|point| {
            SensorPoint(point.0.map(|x| if random.random_bool(wild) { odd[random.random_range(0..10)] } else { x }))
        });
        let mut frame = noise(layout, &mut random);
        (0..layout.planes().len()).for_each(|plane| frame.rows_mut(plane).for_each(|row| row.fill(77)));
        for level in levels() {
            let got = warped(&mut CpuPixels { level, ..CpuPixels::new(layout) }, &frame, &warp, Frame::new(layout));
            prop_assert!(got.bytes().iter().all(|&byte| byte == 77));
        }
    }
}

#[test]
fn the_longest_sides_keep_their_precision() {
    for (format, width, height) in [(PixelFormat::Nv12, MAX_SIDE, 17), (PixelFormat::I420, 17, MAX_SIDE)] {
        let layout = Layout::packed(format, width, height).unwrap();
        check_warp(layout, &camera(0.95, 0.001, 0.01), 1);
        check_shrink(layout, 2);
    }
}

#[test]
fn the_identity_changes_nothing() {
    for format in PixelFormat::ALL {
        let layout = Layout::packed(format, 333, 187).unwrap();
        let (frame, mut wanted) = (noise(layout, &mut Pcg32::seed_from_u64(3)), Frame::new(layout));
        wanted.copy_from(&frame).unwrap();
        let got = warped(&mut CpuPixels::new(layout), &frame, &Warp::crop(1.0), Frame::new(layout));
        assert!(got.bytes() == wanted.bytes(), "{layout}");
    }
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let layout = Layout::packed(PixelFormat::I420, 641, 363).unwrap();
    let frame = noise(layout, &mut Pcg32::seed_from_u64(4));
    let [one, five] = [1, 5].map(|threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let (mut pixels, mut working) = (CpuPixels::new(layout), vec![0.0; WORKING_WIDTH * WORKING_HEIGHT]);
            pixels.shrink(0, &frame.view(), &mut working).unwrap();
            (working, warped(&mut pixels, &frame, &camera(0.9, 0.03, 0.0), Frame::new(layout)).bytes().to_vec())
        })
    });
    assert!(one == five);
}

#[test]
fn a_frame_of_another_size_is_refused() {
    let [small, large] = [32, 64].map(|side| Frame::new(Layout::packed(PixelFormat::Nv12, side, side).unwrap()));
    let (mut pixels, warp) = (CpuPixels::new(*large.layout()), Warp::crop(0.9));
    assert!(pixels.shrink(0, &small.view(), &mut vec![0.0; WORKING_WIDTH * WORKING_HEIGHT]).is_err());
    assert!(pixels.warp(0, &small.view(), &warp, &mut large.clone().view_mut()).is_err());
    assert!(pixels.warp(0, &large.view(), &warp, &mut small.clone().view_mut()).is_err());
}
