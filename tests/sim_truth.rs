//! The simulator's truth is true, and its promises hold.

use std::time::Duration;

use clap::ValueEnum;
use evenkeel::sim::{Flow, Lens, Mount, Options, Path, Scene, Simulation, View, Weather};
use evenkeel::{Frame, mesh};
use nalgebra::Vector3;

const WIDTH: usize = 192;
const HEIGHT: usize = 108;

fn small(options: Options) -> Simulation {
    Simulation::new(Options { width: WIDTH, height: HEIGHT, ..options }).unwrap()
}

/// Every scene with three paths each, so that every path is taken twice.
fn tour() -> impl Iterator<Item = Options> {
    let (scenes, paths) = (Scene::value_variants(), Path::value_variants());
    (0..18).map(|i| Options { scene: Some(scenes[i / 3]), path: Some(paths[i * 4 % 9]), ..Options::new(i as u64) })
}

/// The conditions that change the geometry.
fn bent(options: Options) -> Options {
    Options { six_dof: true, distortion: 0.2, rolling_shutter: 0.9, ..options }
}

fn luma_at(frame: &Frame, x: f32, y: f32) -> f32 {
    let (x, y) = (x.clamp(0.0, WIDTH as f32 - 1.001), y.clamp(0.0, HEIGHT as f32 - 1.001));
    let at = |dx: usize, dy: usize| f32::from(frame.plane(0)[(y as usize + dy) * WIDTH + x as usize + dx]);
    let row = |dy| at(0, dy) + (at(1, dy) - at(0, dy)) * x.fract();
    row(0) + (row(1) - row(0)) * y.fract()
}

/// The mean grey-level error of fetching the second frame along the flow plus `bias`, over the pixels that `pick`s.
fn warp_error(frames: &[Frame; 2], flow: &Flow, bias: [f32; 2], pick: impl Fn(usize) -> bool) -> f32 {
    let error = |i: usize| {
        let [x, y] = [(i % WIDTH) as f32 + flow.vectors[i][0], (i / WIDTH) as f32 + flow.vectors[i][1]];
        (luma_at(&frames[1], x + bias[0], y + bias[1]) - f32::from(frames[0].plane(0)[i])).abs()
    };
    mean((0..WIDTH * HEIGHT).filter(|&i| pick(i)).map(error))
}

fn mean(values: impl Iterator<Item = f32>) -> f32 {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    sum / count as f32
}

fn share(mask: &[bool]) -> f32 {
    mean(mask.iter().map(|&set| f32::from(set)))
}

fn step(simulation: &Simulation, index: usize) -> ([Frame; 2], Flow) {
    ([index - 1, index].map(|index| simulation.render(View::Shaky, index)), simulation.flow(View::Shaky, index))
}

/// The flow must fit, and fit better than one that is off by a quarter of a pixel in any direction. Clouds are so soft
/// that they need a whole pixel to tell.
fn assert_flow_fits(frames: &[Frame; 2], flow: &Flow, limit: f32, pick: impl Fn(usize) -> bool, case: &Options) {
    let error = warp_error(frames, flow, [0.0; 2], &pick);
    assert!(error < limit, "an error of {error} grey levels in {case:?}");
    let off = if case.scene == Some(Scene::Sky) { 1.0 } else { 0.25 };
    for bias in [[off, 0.0], [-off, 0.0], [0.0, off], [0.0, -off]] {
        let biased = warp_error(frames, flow, bias, &pick);
        assert!(error < biased, "{error} against {biased} with a bias of {bias:?} in {case:?}");
    }
}

#[test]
fn warping_by_the_flow_gives_the_next_frame() {
    for options in tour().flat_map(|options| [options.clone(), bent(options)]) {
        let (frames, flow) = step(&small(options.clone()), 20);
        assert!(share(&flow.visible) > 0.6, "{options:?}");
        assert_flow_fits(&frames, &flow, 2.5, |i| flow.visible[i], &options);
    }
}

#[test]
fn the_flow_follows_the_subject_and_the_sea() {
    let subjects = (0..4).map(|seed| Options { subject: 0.3, ..Options::new(seed) });
    let sea = Options { scene: Some(Scene::Coast), path: Some(Path::Cruise), fps: 9.0, ..Options::new(4) };
    for options in subjects.chain([sea]).map(bent) {
        let (frames, flow) = step(&small(options.clone()), 20);
        assert!(share(&flow.moving) > 0.1, "{options:?}");
        assert_flow_fits(&frames, &flow, 5.0, |i| flow.visible[i] && flow.moving[i], &options);
    }
}

#[test]
fn blur_is_centred_on_the_truth() {
    let options = bent(Options { blur: 1.0, path: Some(Path::FastYaw), shake: 0.0, ..Options::new(3) });
    let (frames, flow) = step(&small(options.clone()), 20);
    assert_flow_fits(&frames, &flow, 2.0, |i| flow.visible[i], &options);
    let detail = |frame: &Frame| mean(frame.plane(0).windows(2).map(|pair| f32::from(pair[0].abs_diff(pair[1]))));
    assert!(detail(&frames[0]) < 0.9 * detail(&small(Options { blur: 0.0, ..options }).render(View::Shaky, 19)));
}

#[test]
fn pixels_that_get_covered_are_not_visible() {
    let simulation = small(Options { path: Some(Path::Fixed), subject: 0.2, fps: 9.0, ..Options::new(1) });
    let (flow, after) = (simulation.flow(View::Shaky, 9), simulation.moving(View::Shaky, 9));
    let covered: Vec<_> = (0..after.len()).filter(|&i| after[i] && !flow.moving[i]).collect();
    assert!(covered.len() > 100 && covered.iter().all(|&i| !flow.visible[i]));
    assert_eq!(flow.moving, simulation.moving(View::Shaky, 8));
}

/// Carries a vertex from one frame to the next by the poses alone, in `f64`, with each row at its own time.
fn by_poses(simulation: &Simulation, view: View, index: usize, vertex: [f64; 2], depth: f32) -> [f32; 2] {
    let (lens, options): (Lens, _) = (simulation.lens(), simulation.options());
    let pose = |index, row: f64| {
        let time = simulation.time(index).as_secs_f64() + (row - 0.5) * options.rolling_shutter / options.fps;
        simulation.pose_at(view, time)
    };
    let (before, [x, y]) = (pose(index - 1, vertex[1]), lens.ray(vertex.map(|x| x as f32)));
    let point = before.position + before.rotation * Vector3::new(x, y, 1.0).cast() * f64::from(depth.min(1e9));
    (0..20).fold(vertex.map(|x| x as f32), |[_, row], _| {
        let after = pose(index, row.into());
        lens.project((after.rotation.inverse() * (point - after.position)).cast())
    })
}

#[test]
fn the_poses_give_the_motion_at_the_vertices() {
    for options in tour().flat_map(|options| [options.clone(), bent(Options { subject: 0.4, ..options })]) {
        let simulation = small(options);
        for view in [View::Shaky, View::Stable] {
            let (motion, depth) = (simulation.background(view, 20), simulation.depth(view, 19));
            for (i, vertex) in mesh::vertices().enumerate().step_by(37) {
                let to = by_poses(&simulation, view, 20, vertex, depth[i]);
                let error = [0, 1].map(|axis| (to[axis] - vertex[axis] as f32 - motion[i][axis]).abs());
                // The renderer's poses are linear between 24 steps of a readout, which rounds off a rotor's vibration.
                let limit = if simulation.options().rolling_shutter > 0.0 { 0.1 } else { 0.002 };
                assert!(
                    640.0 * error[0].max(error[1]) < limit,
                    "{error:?} at {vertex:?} in {:?}",
                    simulation.options()
                );
            }
        }
    }
}

#[test]
fn the_background_is_the_dense_flow_without_what_moves() {
    for options in tour().map(bent) {
        // At three times the mesh's size, a pixel's centre falls on each vertex.
        let options = Options { width: 3 * mesh::COLUMNS, height: 3 * mesh::ROWS, ..options };
        let busy =
            Simulation::new(Options { subject: 0.3, overlay: true, propeller: true, ..options.clone() }).unwrap();
        let flow = Simulation::new(Options { movers: false, ..options }).unwrap().flow(View::Shaky, 5);
        assert_eq!(share(&flow.moving), 0.0);
        let agrees = |(i, motion): (usize, &[f32; 2])| {
            let dense = flow.vectors[(i / mesh::COLUMNS * 3 + 1) * 3 * mesh::COLUMNS + i % mesh::COLUMNS * 3 + 1];
            (dense[0] - motion[0] * 144.0).hypot(dense[1] - motion[1] * 96.0) < 0.005
        };
        // A ray that grazes an edge may fall either way.
        let differing = busy.background(View::Shaky, 5).iter().enumerate().filter(|&pair| !agrees(pair)).count();
        assert!(differing <= 2, "{differing} vertices differ in {:?}", busy.options());
    }
}

#[test]
fn with_no_shake_the_two_videos_are_equal() {
    for seed in 0..12 {
        let simulation = small(Options { shake: 0.0, ..Options::hard(seed) });
        assert_eq!(simulation.render(View::Shaky, 7).bytes(), simulation.render(View::Stable, 7).bytes());
    }
}

#[test]
fn the_cameras_share_one_position_unless_asked() {
    for six_dof in [false, true] {
        let simulation = small(Options { six_dof, ..Options::new(2) });
        let [shaky, stable] = [View::Shaky, View::Stable].map(|view| simulation.pose(view, 9));
        assert_ne!(shaky.rotation, stable.rotation);
        assert_eq!(shaky.position != stable.position, six_dof);
    }
}

#[test]
fn the_result_depends_on_neither_threads_nor_order() {
    for seed in 0..4 {
        let on = |threads, earlier| {
            let simulation = small(Options::hard(seed));
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                simulation.render(View::Stable, earlier);
                (simulation.render(View::Shaky, 30).bytes().to_vec(), simulation.flow(View::Shaky, 30))
            })
        };
        assert!(on(1, 0) == on(3, 90));
    }
}

/// The vertices' acceleration in pixels of a picture 640 wide: the median over the picture, the mean over the frames.
fn jitter(simulation: &Simulation, view: View, frames: usize) -> f32 {
    let motions: Vec<_> = (1..frames).map(|index| simulation.background(view, index)).collect();
    mean(motions.windows(2).map(|pair| {
        let change = |(a, b): (&[f32; 2], &[f32; 2])| (640.0 * (b[0] - a[0])).hypot(360.0 * (b[1] - a[1]));
        let mut changes: Vec<_> = pair[0].iter().zip(&pair[1]).map(change).collect();
        *changes.select_nth_unstable_by(mesh::CELLS / 2, f32::total_cmp).1
    }))
}

#[test]
fn every_plain_seed_is_shaky_and_has_texture_to_track() {
    for seed in 0..100 {
        let simulation = small(Options::new(seed));
        let [shaky, stable] = [View::Shaky, View::Stable].map(|view| jitter(&simulation, view, 12));
        assert!(stable < 0.15 * shaky, "{stable} against {shaky} in {:?}", simulation.options());
        // A block can be tracked if its brightness changes both across and down.
        let frame = simulation.render(View::Shaky, seed as usize);
        let textured = (0..16 * 9).filter(|block| {
            let pixels = || (0..121).map(move |i| (block / 16 * 12 + i / 11) * WIDTH + block % 16 * 12 + i % 11);
            let slope = |step| mean(pixels().map(|i| f32::from(frame.plane(0)[i].abs_diff(frame.plane(0)[i + step]))));
            slope(1).min(slope(WIDTH)) > 1.0
        });
        assert!(textured.count() > 16 * 9 / 3, "{:?}", simulation.options());
    }
}

#[test]
fn each_mount_shakes_about_as_much_as_its_real_footage() {
    // The least and the most jitter among the clips that each spectrum was fitted to.
    let real = [
        (Mount::Hand, 0.7..3.2),
        (Mount::Walker, 1.3..5.2),
        (Mount::Runner, 4.0..6.7),
        (Mount::Vehicle, 6.4..13.9),
        (Mount::Multirotor, 3.3..4.1),
        (Mount::FixedWing, 0.6..1.1),
    ];
    for (mount, range) in real {
        let hover =
            Options { mount: Some(mount), scene: Some(Scene::Indoors), path: Some(Path::Hover), ..Options::new(0) };
        let simulated = mean((0..8).map(|seed| jitter(&small(Options { seed, ..hover.clone() }), View::Shaky, 60)));
        println!("{mount:?} {simulated}");
        assert!((0.7 * range.start..1.4 * range.end).contains(&simulated), "{mount:?} has a jitter of {simulated}");
    }
}

#[test]
fn a_fixed_camera_sees_only_the_movers_move() {
    let simulation = small(Options { path: Some(Path::Fixed), scene: Some(Scene::Streets), ..Options::new(5) });
    assert!(simulation.background(View::Shaky, 40).as_flattened().iter().all(|shift| shift.abs() < 1e-6));
    assert_ne!(simulation.render(View::Shaky, 0).bytes(), simulation.render(View::Shaky, 40).bytes());
}

#[test]
fn the_subject_covers_the_share_that_was_asked_for() {
    for subject in [0.1, 0.25, 0.45] {
        let covered = mean((0..12).map(|seed| {
            share(&small(Options { subject, movers: false, ..Options::new(seed) }).moving(View::Stable, 30))
        }));

        assert!((f64::from(covered) / subject - 1.0).abs() < 0.15, "{covered} for {subject}");
    }
}

#[test]
fn the_overlay_and_the_propeller_are_masked_wherever_they_show() {
    let clear = Options { movers: false, ..Options::new(6) };
    let behind = small(clear.clone()).render(View::Shaky, 3);
    for options in [Options { overlay: true, ..clear.clone() }, Options { propeller: true, ..clear }] {
        let simulation = small(options);
        let (frame, flow) = (simulation.render(View::Shaky, 3), simulation.flow(View::Shaky, 4));
        let changed: Vec<_> =
            (0..WIDTH * HEIGHT).filter(|&i| frame.plane(0)[i].abs_diff(behind.plane(0)[i]) > 25).collect();
        assert!(changed.len() > 50 && changed.iter().all(|&i| flow.moving[i] && flow.vectors[i] == [0.0; 2]));
    }
}

#[test]
fn lost_frames_leave_gaps_and_repeats_stand_still() {
    let simulation = small(Options { dropped: 0.1, repeated: 0.2, noise: 3.0, fps: 50.0, ..Options::new(8) });
    let gaps = (1..=1000).map(|index| simulation.time(index) - simulation.time(index - 1));
    assert!(gaps.clone().all(|gap| gap > Duration::from_millis(19)));
    assert!((98..=100).contains(&gaps.filter(|&gap| gap > Duration::from_millis(39)).count()));
    let repeats: Vec<_> = (0..=1000).filter(|&index| simulation.is_repeat(index)).collect();
    assert!((190..=200).contains(&repeats.len()));
    let (frames, flow) = step(&simulation, repeats[3]);
    assert!(frames[0].bytes() == frames[1].bytes() && frames[0].time < frames[1].time);
    assert!(flow.vectors.as_flattened().iter().all(|shift| shift.abs() < 1e-3));
}

#[test]
fn the_truth_still_holds_after_a_year_of_flight() {
    for (seed, &scene) in (0..).zip(Scene::value_variants()) {
        let options = bent(Options { scene: Some(scene), path: Some(Path::Cruise), ..Options::new(seed) });
        let (frames, flow) = step(&small(options.clone()), 30 * 86_400 * 365);
        assert_flow_fits(&frames, &flow, 2.5, |i| flow.visible[i], &options);
    }
}

#[test]
fn any_options_within_the_limits_give_finite_truth() {
    for seed in 0..60u64 {
        let end = |bit: u64, ends: [f64; 2]| ends[(seed.wrapping_mul(0x9e37_79b9) >> (bit + 8) & 1) as usize];
        let options = Options {
            width: 16 + seed as usize * 7 % 50,
            height: 16 + seed as usize * 13 % 50,
            fps: end(0, [9.0, 120.0]),
            fov: Some(end(1, [5.0, 110.0])),
            distortion: end(2, [-0.1, 0.3]),
            shake: end(3, [0.0, 5.0]),
            rolling_shutter: end(4, [0.0, 1.0]),
            dropped: end(5, [0.0, 0.5]),
            repeated: end(6, [0.0, 0.5]),
            weather: Some(Weather::value_variants()[seed as usize % 6]),
            ..Options::hard(seed)
        };
        let simulation = Simulation::new(options).unwrap();
        simulation.render(View::Shaky, seed as usize);
        let motions = [simulation.flow(View::Shaky, seed as usize).vectors, simulation.background(View::Shaky, 9)];
        assert!(motions.concat().as_flattened().iter().all(|shift| shift.is_finite()), "{:?}", simulation.options());
    }
}
