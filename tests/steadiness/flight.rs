//! Clips with their true motion, and what is left of that motion behind the stabilizer's warps.

use std::ops::Range;
use std::sync::LazyLock;

use evenkeel::mesh::{COLUMNS, OutputPoint, ROWS, Warp};
use evenkeel::sim::{Mount, Options, Path, Scene, Simulation, View};
use evenkeel::{BackendKind, Frame, Settings, Stabilizer};
use nalgebra::Vector2;
use rayon::prelude::*;

/// A place or a displacement, in widths of the picture.
pub type Point = Vector2<f64>;

#[derive(Clone)]
pub struct Clip {
    pub frames: Vec<Frame>,
    /// The background's motion into each frame.
    pub truth: Vec<Vec<[f32; 2]>>,
}

pub fn options(seed: u64, scene: Scene, path: Path, mount: Mount) -> Options {
    let (scene, path, mount) = (Some(scene), Some(path), Some(mount));
    Options { width: 320, height: 180, frames: 75, scene, path, mount, ..Options::new(seed) }
}

pub fn walk() -> Options {
    Options { six_dof: true, ..options(11, Scene::Streets, Path::Walk, Mount::Walker) }
}

/// Rendered once, for all the tests that spoil its pictures.
pub static WALK: LazyLock<Clip> = LazyLock::new(|| Clip::film(walk()));

pub fn on_cpu() -> Settings {
    Settings { backend: BackendKind::Cpu, ..Settings::default() }
}

/// The warp of every frame, in order.
pub fn warps(frames: &[Frame], settings: &Settings) -> Vec<Warp> {
    let mut stabilizer = Stabilizer::new(*frames[0].layout(), settings).unwrap();
    let (mut output, mut warps) = (Frame::new(*frames[0].layout()), Vec::new());
    for frame in frames.iter().map(Some).chain(std::iter::repeat_n(None, settings.lookahead + 1)) {
        let shown = match frame {
            Some(frame) => stabilizer.push(frame, &mut output),
            None => stabilizer.flush(&mut output),
        };
        if shown.unwrap() {
            assert_eq!(output.time, frames[warps.len()].time);
            warps.push(stabilizer.warp().clone());
        }
    }
    assert_eq!(warps.len(), frames.len());
    warps
}

/// The sensor point at the middle of the output, in shares of the picture.
pub fn centre(warp: &Warp) -> Point {
    warp.to_sensor(OutputPoint([0.5; 2])).0.into()
}

/// Where the picture's motion is read, in shares of the picture.
pub fn probes() -> impl Iterator<Item = Point> {
    (0..9 * 12).map(|i| Point::new(0.1 + 0.1 * f64::from(i % 9), 0.115 + 0.07 * f64::from(i / 9)))
}

/// For each frame, how the scene moves at each of the [`probes`] of a picture, in widths of the sensor.
pub struct Velocities(pub Vec<Vec<Point>>);

impl Velocities {
    /// The median acceleration over the picture, at each of the frames.
    pub fn accelerations(&self, frames: Range<usize>) -> impl Iterator<Item = f64> {
        frames.map(|frame| {
            let mut sizes: Vec<f64> =
                self.0[frame].iter().zip(&self.0[frame - 1]).map(|(a, b)| (a - b).norm()).collect();
            sizes.sort_by(f64::total_cmp);
            sizes[sizes.len() / 2]
        })
    }
}

impl Clip {
    pub fn film(options: Options) -> Self {
        let simulation = Simulation::new(options).unwrap();
        let film = |index| (simulation.render(View::Shaky, index), simulation.background(View::Shaky, index));
        let (frames, truth) = (0..simulation.options().frames).into_par_iter().map(film).unzip();
        Self { frames, truth }
    }

    /// The same flight, with the luma of each frame changed.
    pub fn spoiled(&self, mut change: impl FnMut(usize, &mut [u8])) -> Self {
        let mut clip = self.clone();
        clip.frames.iter_mut().enumerate().for_each(|(index, frame)| change(index, frame.plane_mut(0)));
        clip
    }

    /// How the scene moves in the picture that `warps` make.
    pub fn seen_through(&self, warps: &[Warp]) -> Velocities {
        let layout = self.frames[0].layout();
        let to_widths = Point::new(1.0, layout.height() as f64 / layout.width() as f64);
        let look = |frame: usize, point: Point| Point::from(warps[frame].to_sensor(OutputPoint(point.into())).0);
        let velocity = |frame: usize, point: Point| {
            let before = look(frame.max(1) - 1, point);
            (before + self.motion(frame, before) - look(frame, point)).component_mul(&to_widths)
        };
        Velocities((0..warps.len()).map(|frame| probes().map(|point| velocity(frame, point)).collect()).collect())
    }

    /// How the scene moves in the input, within the same crop.
    pub fn raw(&self) -> Velocities {
        self.seen_through(&vec![Warp::crop(0.9); self.frames.len()])
    }

    pub fn stabilized(&self, settings: &Settings) -> Velocities {
        self.seen_through(&warps(&self.frames, settings))
    }

    /// The output's mean acceleration over the input's, from frame `first` on.
    pub fn jitter_left_from(&self, first: usize, output: &Velocities) -> f64 {
        let frames = first..self.frames.len();
        output.accelerations(frames.clone()).sum::<f64>() / self.raw().accelerations(frames).sum::<f64>()
    }

    pub fn jitter_left(&self, settings: &Settings) -> f64 {
        self.jitter_left_from(2, &self.stabilized(settings))
    }

    /// The truth between the vertices.
    fn motion(&self, frame: usize, point: Point) -> Point {
        let split = |share: f64, count: usize| {
            let place = share * count as f64 - 0.5;
            let first = (place as usize).min(count - 2);
            (first, place - first as f64)
        };
        let ((column, s), (row, t)) = (split(point.x, COLUMNS), split(point.y, ROWS));
        let at = |right: usize, below: usize| {
            Point::from(self.truth[frame][(row + below) * COLUMNS + column + right].map(f64::from))
        };
        at(0, 0).lerp(&at(1, 0), s).lerp(&at(0, 1).lerp(&at(1, 1), s), t)
    }
}
