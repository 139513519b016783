//! Decides how the virtual camera moves next: TST, or a plain filter where TST gives no number.

use std::collections::VecDeque;

use super::Settings;
use super::basis::{BENDING, MODES, Modes, RIGID};
use super::camera::Camera;
use super::controls::Aims;
use super::margin::MAIN_WALLS;
use super::motion::Motion;
use crate::Result;
use crate::backend::Backend;
use crate::models::Net;

/// The frames of the scene's path that TST attends to.
const HISTORY: usize = 58;
/// The frame to be shown, and those after it.
const AHEAD: usize = Settings::MAX_LOOKAHEAD + 1;
/// TST's input has a row for each mode, laid out as [`Smoother::row`] writes it.
const ROW: usize = HISTORY + AHEAD + MAIN_WALLS + 8;
/// TST's lengths are hundredths of the long side, and its times thirtieths of a second.
const LENGTH: f64 = 0.01;
const TICK_S: f64 = 1.0 / 30.0;
const SPEED: f64 = LENGTH / TICK_S;
/// In lock mode: the share of the margin within which the picture stays put, and how quickly it stops.
const FREE_SHARE: f64 = 0.75;
const LOCK_S: f64 = 0.06;

pub struct Smoother {
    /// The scene's velocity at the last frames, oldest first.
    history: VecDeque<Modes>,
    /// The motions that led to the frames that are still to be shown.
    waiting: VecDeque<Motion>,
    input: Vec<f32>,
    output: [f32; MODES],
}

impl Smoother {
    pub fn new(backend: &Backend) -> Result<Self> {
        Net::Tst.expect_sizes(backend.sizes(Net::Tst), (MODES * ROW, MODES))?;
        Ok(Self {
            history: vec![Modes::zeros(); HISTORY].into(),
            waiting: VecDeque::with_capacity(AHEAD),
            input: Vec::with_capacity(MODES * ROW),
            output: [0.0; MODES],
        })
    }

    /// Takes the motion that led to the newest frame.
    pub fn observe(&mut self, motion: Motion, camera: &Camera) {
        self.history.pop_front();
        self.history.push_back(camera.scene_velocity(&motion));
        self.waiting.push_back(motion);
    }

    /// The time that led to the oldest waiting frame.
    pub fn next_interval_s(&self) -> f64 {
        self.waiting.front().map_or(0.0, |motion| motion.interval_s)
    }

    /// For the oldest waiting frame: the motion that led to it, and how fast the output should move.
    pub fn decide(&mut self, backend: &mut Backend, camera: &Camera, aims: &Aims) -> Result<(Motion, Modes)> {
        let motion = self.waiting.pop_front().expect("a frame is observed before it is shown");
        let offset = camera.carried(&motion, camera.velocity());
        let mut input = std::mem::take(&mut self.input);
        input.clear();
        let rows = (0..MODES).flat_map(|mode| self.row(mode, camera, (&motion, &offset), aims.smoothing));
        rows.for_each(|value| input.push(value as f32));
        self.input = input;
        backend.infer(Net::Tst, &self.input, &mut self.output)?;

        let proposed = Modes::from(self.output.map(f64::from)) * SPEED;
        let change = if proposed.iter().all(|speed| speed.is_finite()) {
            proposed
        } else {
            plain_filter(camera, &offset, &self.history[HISTORY - 1 - self.waiting.len()], motion.interval_s)
        };
        let velocity = (camera.velocity() + change).lerp(&held(camera, &change, &offset, motion.interval_s), aims.lock);
        Ok((motion, velocity))
    }

    /// What TST knows of one mode. `offset` is the correction if the virtual camera keeps its velocity.
    fn row(
        &self,
        mode: usize,
        camera: &Camera,
        (motion, offset): (&Motion, &Modes),
        smoothing: f64,
    ) -> impl Iterator<Item = f64> {
        let history = self.history.iter().map(move |velocity| velocity[mode] / SPEED);
        let ahead = history.clone().skip(HISTORY - 1 - self.waiting.len()).chain(std::iter::repeat(0.0)).take(AHEAD);
        let walls = camera.margin().main_walls().iter().map(move |wall| wall[mode] * LENGTH);
        history.chain(ahead).chain(walls).chain([
            camera.margin().limits()[mode] / LENGTH,
            mode.min(BENDING.start) as f64,
            motion.interval_s / TICK_S,
            self.waiting.len() as f64,
            smoothing,
            offset[mode] / LENGTH,
            camera.velocity()[mode] / SPEED,
            camera.change()[mode] / SPEED,
        ])
    }
}

/// The velocity in lock mode: shift and roll stop, except to stay clear of the margin's end. TST's `change` serves the rest.
fn held(camera: &Camera, change: &Modes, offset: &Modes, interval_s: f64) -> Modes {
    let used = camera.margin().used(offset);
    let give = (used - FREE_SHARE).max(0.0) / used.max(FREE_SHARE);
    let (velocity, rate) = (camera.velocity(), 1.0 - (-interval_s / LOCK_S).exp());
    let mut held = velocity + change;
    RIGID.for_each(|mode| held[mode] = velocity[mode] + rate * (give * offset[mode] / (3.0 * LOCK_S) - velocity[mode]));
    held
}

/// The change of velocity by a damped spring that stiffens as the margin runs out. The ablation tunes its numbers.
fn plain_filter(camera: &Camera, offset: &Modes, scene_velocity: &Modes, interval_s: f64) -> Modes {
    Modes::from_fn(|mode, _| {
        let used = (offset[mode] / camera.margin().limits()[mode]).abs().min(1.0);
        let (at_rest, stiffening, damping) = if RIGID.contains(&mode) { (0.2, 0.73, 9.5) } else { (5.0, 6.7, 1.3) };
        let turn = ((at_rest + stiffening * used * used) * interval_s).min(0.4);
        let lag = scene_velocity[mode] - camera.velocity()[mode];
        turn * turn * offset[mode] / interval_s + (damping * turn).min(1.0) * lag
    })
}
