//! The lens, and the camera's pose while a frame's rows are read out.

use nalgebra::{Matrix3, Rotation3, Vector3};
use wide::f32x4;

use super::solid::Vec3;

/// Where the camera is, in metres, and how it is turned. The world's z is up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pose {
    pub position: Vector3<f64>,
    /// From the camera's axes (x right, y down, z forward) to the world's.
    pub rotation: Rotation3<f64>,
}

/// A pinhole with radial distortion by the division model, which has a closed form both ways.
#[derive(Clone, Copy, Debug)]
pub struct Lens {
    /// The width and the height, over the focal length.
    pub(super) span: [f32; 2],
    /// The coefficient for radii in focal lengths.
    bend: f32,
}

impl Lens {
    pub(super) fn new(width: usize, height: usize, fov_degrees: f64, distortion: f64) -> Self {
        let pixel = 2.0 * (fov_degrees.to_radians() / 2.0).tan() / width.max(height) as f64;
        let span = [width, height].map(|side| (side as f64 * pixel) as f32);
        Self { span, bend: 4.0 * distortion as f32 / (span[0] * span[0] + span[1] * span[1]) }
    }

    /// The `x` and `y` of the ray `(x, y, 1)` through a point, which is given in shares of the width and height.
    pub fn ray(&self, point: [f32; 2]) -> [f32; 2] {
        self.rays(point.map(f32x4::splat)).map(|lanes| lanes.as_array()[0])
    }

    #[inline]
    pub(super) fn rays(&self, point: [f32x4; 2]) -> [f32x4; 2] {
        let (x, y) = ((point[0] - 0.5) * self.span[0], (point[1] - 0.5) * self.span[1]);
        let gain = 1.0 / (1.0 - self.bend * (x * x + y * y));
        [x * gain, y * gain]
    }

    /// Where a point in the camera's axes appears. One behind the camera lands far outside the picture.
    #[inline]
    pub fn project(&self, point: Vec3) -> [f32; 2] {
        let inverse = 1.0 / point.z.max(0.01 * (point.x.abs() + point.y.abs()) + 1e-9);
        let (x, y) = (point.x * inverse, point.y * inverse);
        let gain = 2.0 / (1.0 + (1.0 + 4.0 * self.bend * (x * x + y * y)).max(0.0).sqrt());
        [0.5 + x * gain / self.span[0], 0.5 + y * gain / self.span[1]]
    }
}

/// The camera while one row is read.
#[derive(Clone, Copy)]
pub struct Eye {
    /// From the anchor.
    pub origin: Vec3,
    pub axes: Matrix3<f32>,
    /// Seconds after the middle row.
    pub delay: f32,
}

impl Eye {
    /// A point (`weight` 1) or a direction (`weight` 0) in the camera's axes.
    #[inline]
    pub fn sees(&self, point: Vec3, weight: f32) -> Vec3 {
        self.axes.tr_mul(&(point - self.origin * weight))
    }
}

/// Poses are exact at this many steps of the readout, and linear between.
const STEPS: usize = 24;
/// Steps above and below the picture, for points that leave it.
const SPARE: usize = 4;

/// The camera during one frame. Positions count from an anchor nearby, so that `f32` is enough on an endless flight.
pub struct Shot {
    pub lens: Lens,
    /// The readout's length in seconds.
    pub readout: f32,
    eyes: Vec<Eye>,
}

impl Shot {
    /// `pose` takes seconds after the middle row.
    pub fn new(lens: Lens, anchor: Vector3<f64>, readout: f64, pose: impl Fn(f64) -> Pose) -> Self {
        let eye = |step: usize| {
            let delay = readout * ((step as f64 - SPARE as f64) / STEPS as f64 - 0.5);
            let Pose { position, rotation } = pose(delay);
            Eye { origin: (position - anchor).cast(), axes: rotation.into_inner().cast(), delay: delay as f32 }
        };
        let last = if readout > 0.0 { STEPS + 2 * SPARE } else { 0 };
        Self { lens, readout: readout as f32, eyes: (0..=last).map(eye).collect() }
    }

    /// `row` is a share of the height.
    #[inline]
    pub fn eye(&self, row: f32) -> Eye {
        if let [eye] = self.eyes[..] {
            return eye;
        }
        let at = (row * STEPS as f32 + SPARE as f32).clamp(0.0, (STEPS + 2 * SPARE) as f32 - 1e-3);
        let (a, b, t) = (&self.eyes[at as usize], &self.eyes[at as usize + 1], at - at as usize as f32);
        Eye {
            origin: a.origin + (b.origin - a.origin) * t,
            axes: a.axes + (b.axes - a.axes) * t,
            delay: a.delay + (b.delay - a.delay) * t,
        }
    }

    /// How far the camera gets from where it is at the middle row.
    pub fn travel(&self) -> f32 {
        let middle = self.eye(0.5).origin;
        self.eyes.iter().map(|eye| (eye.origin - middle).norm()).fold(0.0, f32::max)
    }

    /// Where a moving point (see [`Eye::sees`]) appears, and its depth. With a rolling shutter the row decides the
    /// pose and the pose the row, so this iterates from the guess `row`.
    #[inline]
    pub fn find(&self, point: Vec3, weight: f32, velocity: Vec3, mut row: f32) -> ([f32; 2], f32) {
        let mut rounds = if self.eyes.len() == 1 { 1 } else { 12 };
        loop {
            let eye = self.eye(row);
            let seen = eye.sees(point + velocity * eye.delay, weight);
            let place = self.lens.project(seen);
            rounds -= 1;
            if rounds == 0 || (place[1] - row).abs() < 5e-5 {
                return (place, seen.z);
            }
            row = place[1];
        }
    }
}
