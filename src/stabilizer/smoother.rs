//! Decides how the virtual camera moves next: TST, or a plain filter where TST gives no number.

use std::collections::VecDeque;

use super::Settings;
use super::basis::{BENDING, MODES, Modes, RIGID};
use super::camera::Camera;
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

pub struct Smoother {
    /// The scene's velocity at the last frames, oldest first.
    history: VecDeque<Modes>,
    /// The motions that led to the frames that are still to be shown.
    waiting: VecDeque<Motion>,
    smoothing: f64,
    input: Vec<f32>,
    output: [f32; MODES],
}

impl Smoother {
    pub fn new(backend: &Backend, smoothing: f64) -> Result<Self> {
        Net::Tst.expect_sizes(backend.sizes(Net::Tst), (MODES * ROW, MODES))?;
        Ok(Self {
            history: vec![Modes::zeros(); HISTORY].into(),
            waiting: VecDeque::with_capacity(AHEAD),
            smoothing,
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

    /// For the oldest waiting frame: the motion that led to it, and how fast the output should move.
    pub fn decide(&mut self, backend: &mut Backend, camera: &Camera) -> Result<(Motion, Modes)> {
        let motion = self.waiting.pop_front().expect("a frame is observed before it is shown");
        let offset = camera.carried(&motion, camera.velocity());
        let mut input = std::mem::take(&mut self.input);
        input.clear();
        input.extend((0..MODES).flat_map(|mode| self.row(mode, camera, &motion, &offset)).map(|value| value as f32));
        self.input = input;
        backend.infer(Net::Tst, &self.input, &mut self.output)?;

        let proposed = Modes::from(self.output.map(f64::from)) * SPEED;
        let change = if proposed.iter().all(|speed| speed.is_finite()) {
            proposed
        } else {
            plain_filter(camera, &offset, &self.history[HISTORY - 1 - self.waiting.len()], motion.interval_s)
        };
        Ok((motion, camera.velocity() + change))
    }

    /// What TST knows of one mode. `offset` is the correction if the virtual camera keeps its velocity.
    fn row(&self, mode: usize, camera: &Camera, motion: &Motion, offset: &Modes) -> impl Iterator<Item = f64> {
        let history = self.history.iter().map(move |velocity| velocity[mode] / SPEED);
        let ahead = history.clone().skip(HISTORY - 1 - self.waiting.len()).chain(std::iter::repeat(0.0)).take(AHEAD);
        let walls = camera.margin().main_walls().iter().map(move |wall| wall[mode] * LENGTH);
        history.chain(ahead).chain(walls).chain([
            camera.margin().limits()[mode] / LENGTH,
            mode.min(BENDING.start) as f64,
            motion.interval_s / TICK_S,
            self.waiting.len() as f64,
            self.smoothing,
            offset[mode] / LENGTH,
            camera.velocity()[mode] / SPEED,
            camera.change()[mode] / SPEED,
        ])
    }
}

/// The change of velocity by a damped spring that stiffens as the margin runs out.
fn plain_filter(camera: &Camera, offset: &Modes, scene_velocity: &Modes, interval_s: f64) -> Modes {
    Modes::from_fn(|mode, _| {
        let used = (offset[mode] / camera.margin().limits()[mode]).abs().min(1.0);
        let at_rest = if RIGID.contains(&mode) { 1.0 } else { 3.0 };
        let turn = ((at_rest + 5.0 * used * used) * interval_s).min(0.4);
        turn * turn * offset[mode] / interval_s + 1.4 * turn * (scene_velocity[mode] - camera.velocity()[mode])
    })
}
