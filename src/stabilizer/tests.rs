//! What holds for any motion and any network output, checked on trajectories alone.

use proptest::prelude::*;
use rand::{RngExt, SeedableRng};

use super::basis::{Basis, MODES, Modes, Point, RIGID};
use super::camera::Camera;
use super::controls::Controls;
use super::detail::Detail;
use super::motion::Motion;
use super::smoother::Smoother;
use super::*;
use crate::PixelFormat;
use crate::mesh::{self, COLUMNS, OutputPoint, ROWS};
use crate::models::{Models, Net};

fn layout(width: usize, height: usize) -> Layout {
    Layout::packed(PixelFormat::Grey, width, height).unwrap()
}

/// Every corner is inside the sensor, and every cell is convex and the right way round.
fn assert_sound(warp: &Warp) {
    let corners: Vec<Point> = mesh::corners().map(|corner| warp.to_sensor(OutputPoint(corner)).0.into()).collect();
    assert!(corners.iter().flatten().all(|share| (-1e-6..=1.0 + 1e-6).contains(share)), "a corner is outside");
    for first in (0..COLUMNS * ROWS).map(|cell| cell + cell / COLUMNS) {
        let quad = [first, first + 1, first + COLUMNS + 2, first + COLUMNS + 1].map(|corner| corners[corner]);
        let turn = |i: usize| (quad[(i + 1) % 4] - quad[i]).perp(&(quad[(i + 2) % 4] - quad[(i + 1) % 4]));
        assert!((0..4).all(|i| turn(i) > 0.0), "a cell has folded");
    }
}

/// Modes of every size from a hair to far beyond the picture, now and then with one that is no number.
fn wild_modes() -> impl Strategy<Value = Modes> {
    let odd = prop::option::weighted(0.2, (0..MODES, prop::sample::select(vec![f64::NAN, f64::INFINITY, -1e300])));
    (prop::collection::vec(-1.0..1.0, MODES), -5.0..1.0, odd).prop_map(|(values, power, odd)| {
        let mut modes = Modes::from_vec(values) * 10f64.powf(power);
        odd.into_iter().for_each(|(mode, value)| modes[mode] = value);
        modes
    })
}

fn any_settings() -> impl Strategy<Value = Settings> {
    let mode = prop::sample::select(vec![Mode::Follow, Mode::Follow, Mode::Lock, Mode::Bypass]);
    (Settings::CROP, prop_oneof![Just(1.0), Settings::ZOOM], mode).prop_map(|(crop, zoom, mode)| Settings {
        crop,
        zoom,
        mode,
        ..Settings::default()
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded(150))]

    #[test]
    fn the_mesh_stays_inside_and_never_folds(
        (width, height) in prop_oneof![(16..2000usize, 16..2000usize), Just((8192, 16)), Just((1920, 1080))],
        first in any_settings(),
        later in any_settings(),
        steps in prop::collection::vec((wild_modes(), wild_modes(), 0.0..=1.0, 0.001..0.25), 1..8),
    ) {
        let mut controls = Controls::new(&first);
        let mut camera = Camera::new(&Basis::new(&layout(width, height)), &controls.aims());
        controls.set(&later);
        for (modes, step, trust, interval_s) in steps {
            let (aims, mut detail) = (controls.glide(interval_s), Detail::default());
            (0..mesh::CELLS).for_each(|i| detail.0[i] = Point::new(step[i * i % 47], modes[i * 7 % 43]).cast());
            camera.advance(&Motion { modes, detail, trust, interval_s }, &(step / interval_s), &aims);
            assert_sound(camera.aim(&aims));
            prop_assert!(camera.velocity().iter().all(|speed| speed.is_finite()));
        }
    }
}

/// The built-in networks, with every weight of one turned into NaN.
fn models_with_nan(broken: Net) -> Models {
    let folder = tempfile::tempdir().unwrap();
    for net in Net::ALL {
        let mut onnx = Models::default().onnx(net).to_vec();
        // In a tensor, the tag of the raw data follows the name; PyTorch's layers end theirs in "bias".
        let places: Vec<usize> = (0..onnx.len() - 10).filter(|&at| onnx[at..].starts_with(b"biasJ")).collect();
        assert!(!places.is_empty());
        for at in places.into_iter().filter(|_| net == broken) {
            let data = at + 6 + usize::from(onnx[at + 5] >= 0x80);
            onnx[data..data + 4].copy_from_slice(&f32::NAN.to_le_bytes());
        }
        std::fs::write(folder.path().join(net.name()).with_extension("onnx"), onnx).unwrap();
    }
    Models::load(folder.path()).unwrap()
}

#[test]
fn a_network_that_gives_nan_does_not_stop_the_video() {
    let layout = layout(96, 64);
    for net in Net::ALL {
        let settings = Settings { backend: BackendKind::Cpu, models: models_with_nan(net), ..Settings::default() };
        let (mut stabilizer, mut output) = (Stabilizer::new(layout, &settings).unwrap(), Frame::new(layout));
        let mut shifts = Vec::new();
        for index in 0..6 {
            let level = |i: usize| ((i % 96 + index % 2) as f32 * 0.4).sin() * ((i / 96) as f32 * 0.3).cos();
            let bytes: Vec<u8> = (0..layout.size()).map(|i| (128.0 + 60.0 * level(i)) as u8).collect();
            let frame = Frame::from_bytes(layout, bytes, std::time::Duration::from_millis(33 * index as u64)).unwrap();
            assert!(stabilizer.push(&frame, &mut output).unwrap());
            assert_sound(stabilizer.warp());
            shifts.push(96.0 * stabilizer.warp().to_sensor(OutputPoint([0.5; 2])).0[0]);
        }
        // Without MCC the homography serves, and without TST the plain filter.
        assert!(net == Net::Flow || shifts[4] - shifts[5] > 0.5, "{net:?}: {shifts:?}");
    }
}

#[test]
fn composing_under_roll_is_exact() {
    let basis = Basis::new(&layout(640, 360));
    let lattice = basis::Projector::new(&basis, basis.lattice(12, 16));
    let moving = |map: &dyn Fn(Point) -> Point| Motion::smooth(lattice.project(|_, p| map(p) - p), 1.0, 0.03);
    let (shift, roll) = (Point::new(0.045, 0.0), nalgebra::Rotation2::new(2f64.to_radians()));
    let aims = Controls::new(&Settings { crop: 0.7, ..Settings::default() }).aims();
    let mut camera = Camera::new(&basis, &aims);
    camera.advance(&moving(&|p| p + shift), &Modes::zeros(), &aims);
    camera.advance(&moving(&|p| roll * p), &Modes::zeros(), &aims);
    let looked = basis.to_working(camera.aim(&aims).to_sensor(OutputPoint([0.5; 2])).0);
    assert!((looked - roll * shift).norm() * 640.0 < 0.2, "adding the motions would be a pixel off");
}

/// Flies a shaking, panning camera with a biased estimator, and then stops it. The picture must come back to the
/// middle, with its shape, however long the flight was.
fn assert_no_drift(frames: usize) {
    let (layout, models) = (layout(640, 360), Models::default());
    let mut backend =
        Backend::new(Request { kind: BackendKind::Cpu, layout, slots: 1, models: &models, threads: 1, live: false })
            .unwrap();
    let mut smoother = Smoother::new(&backend).unwrap();
    let aims = Controls::new(&Settings::default()).aims();
    let mut camera = Camera::new(&Basis::new(&layout), &aims);
    let (mut rng, mut shake) = (rand_pcg::Pcg32::seed_from_u64(3), Modes::zeros());
    for frame in 0..frames + 1800 {
        let size = |mode| if RIGID.contains(&mode) { 0.004 } else { 1e-4 };
        let last = std::mem::replace(&mut shake, Modes::from_fn(|mode, _| size(mode) * rng.random_range(-1.0..1.0)));
        let pan = Modes::from_fn(|mode, _| size(mode) * (0.05 + 0.5 * (frame as f64 / 200.0 + mode as f64).sin()));
        let modes = if frame < frames { shake - last + pan } else { Modes::zeros() };
        smoother.observe(Motion::smooth(modes, 1.0, 1.0 / 30.0), &camera);
        let (motion, velocity) = smoother.decide(&mut backend, &camera, &aims).unwrap();
        camera.advance(&motion, &velocity, &aims);
    }
    let (warp, middle) = (camera.aim(&aims), Warp::crop(0.9));
    let astray = |corner| {
        (Point::from(warp.to_sensor(OutputPoint(corner)).0) - Point::from(middle.to_sensor(OutputPoint(corner)).0))
            .norm()
    };
    let pixels = 640.0 * mesh::corners().map(astray).fold(0.0, f64::max);
    assert!(pixels < 1.0, "{pixels} px from the middle, a minute after the camera stopped");
}

#[test]
fn five_thousand_frames_cause_no_drift() {
    assert_no_drift(5000);
}

#[test]
#[ignore = "takes minutes: run `make test-long`"]
fn a_million_frames_cause_no_drift() {
    assert_no_drift(1_000_000);
}
