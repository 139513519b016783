//! What the stabilizer can tell of its own work.

use super::basis::Modes;
use super::camera::Camera;
use super::controls::Aims;
use super::motion::Motion;

/// The time over which shake is averaged.
const MEAN_S: f64 = 1.0;
/// Shake is given in pixels of a picture with this long a side, as `evenkeel eval` gives it.
const SIDE: f64 = 640.0;

/// How things stand at one output frame.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    /// How far the measured motion is trusted, from 0, when there is nothing to see, to 1.
    pub confidence: f64,
    /// The share of the margin that is in use, from 0 to 1, at the edge where most is.
    pub margin_used: f64,
    /// The picture's RMS acceleration over about a second, in pixels of 640 per frame squared, before and after.
    /// Both are the stabilizer's own estimates, so the second lacks whatever it failed to measure.
    pub shake_before: f64,
    pub shake_after: f64,
    last_step: Modes,
}

impl Report {
    pub(super) fn update(&mut self, motion: &Motion, camera: &Camera, aims: &Aims) {
        let step = self.last_step.lerp(&motion.modes, motion.trust);
        let before = SIDE * (step - std::mem::replace(&mut self.last_step, step)).norm();
        let steadied = SIDE * camera.change().norm() * motion.interval_s;
        let rate = (motion.interval_s / MEAN_S).min(1.0);
        self.shake_before += rate * (before - self.shake_before);
        self.shake_after += rate * (before + aims.effect * (steadied - before) - self.shake_after);
        self.confidence = motion.trust;
        self.margin_used = aims.effect * camera.margin().used(camera.correction()).clamp(0.0, 1.0);
    }
}

impl Default for Report {
    fn default() -> Self {
        Self { confidence: 0.0, margin_used: 0.0, shake_before: 0.0, shake_after: 0.0, last_step: Modes::zeros() }
    }
}
