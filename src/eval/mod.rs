//! Judges a stabilized video against its input, from the pixels alone.
//!
//! Nothing here uses the stabilizer's networks or its fit, so every stabilizer is judged alike. Frames are taken one at
//! a time, and only a few numbers are kept of each. Lengths are pixels of a picture [`WIDTH`] wide.
//!
//! [`ShakeMeter`] measures one video, and [`Evaluator`] compares an output with its input.
//!
//! ```
//! use evenkeel::eval::{MIN_FRAMES, ShakeMeter};
//! use evenkeel::sim::{Options, Simulation, View};
//!
//! let flight = Simulation::new(Options { width: 160, height: 90, ..Options::new(1) })?;
//! let mut meter = ShakeMeter::new(flight.layout(), 30.0)?;
//! for index in 0..MIN_FRAMES {
//!     meter.push(&flight.render(View::Shaky, index))?;
//! }
//! assert!(meter.finish()?.jitter > 0.5);
//! # Ok::<(), evenkeel::eval::Error>(())
//! ```

mod align;
mod bars;
mod corners;
mod fidelity;
mod fit;
mod framing;
mod picture;
mod plot;
mod search;
mod shake;
#[cfg(test)]
mod tests;
mod track;
mod truth;

use serde::Serialize;

pub use self::framing::Framing;
use self::framing::FramingMeter;
pub use self::picture::WIDTH;
pub use self::plot::Plot;
pub use self::shake::{Pose, Shake, ShakeMeter};
pub use self::truth::Truth;
use self::truth::TruthMeter;
use crate::frame::{Frame, Layout};

/// The fewest frames that give figures.
pub const MIN_FRAMES: usize = 16;
/// What tracking measures in a still picture, in pixels. No `_left` figure divides by less.
const NOISE_FLOOR: f64 = 0.05;
/// The share of frames that are aligned with their input.
const SAMPLED: f64 = 1.0 / 3.0;

/// Why there are no figures.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("a picture of {0}x{1} is too narrow to measure: one side may be 8 times the other at most")]
    Shape(usize, usize),
    #[error("there are {0} frames, and measuring needs {MIN_FRAMES}")]
    TooShort(usize),
    #[error("nothing in the {0} can be tracked")]
    Featureless(&'static str),
    #[error("the output and the {other} look unrelated: {matched} of {tried} sampled frames show the same scene")]
    Unrelated { other: &'static str, matched: usize, tried: usize },
    #[error(transparent)]
    Frame(#[from] crate::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every figure. It serializes with those of the output at the top level.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub frames: usize,
    #[serde(flatten)]
    pub output: Shake,
    #[serde(flatten)]
    pub left: Left,
    #[serde(flatten)]
    pub framing: Framing,
    #[serde(flatten)]
    pub truth: Option<Truth>,
    pub input: Shake,
}

/// The output's shake as shares of the input's, allowing for the zoom.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Left {
    pub jitter_left: f64,
    pub jolt_left: f64,
    pub wobble_left: f64,
    pub sway_left: f64,
    pub flow_left: f64,
}

/// Compares a stabilizer's output with its input.
pub struct Evaluator {
    input: ShakeMeter,
    output: ShakeMeter,
    framing: FramingMeter,
    truth: Option<TruthMeter>,
    frames: usize,
}

impl Evaluator {
    /// The two videos may differ in size and format. `rate` is in frames a second.
    pub fn new(input: Layout, output: Layout, rate: f64) -> Result<Self> {
        let (input, output) = (ShakeMeter::new(input, rate)?, ShakeMeter::new(output, rate)?);
        let framing = FramingMeter::new(output.size(), input.size())?;
        Ok(Self { input, output, framing, truth: None, frames: 0 })
    }

    /// Also measures the error against the same scene filmed without shake, in the frames of [`Self::push_truth`].
    pub fn with_truth(mut self, stable: Layout) -> Result<Self> {
        self.truth = Some(TruthMeter::new(self.output.size(), self.input.size(), stable)?);
        Ok(self)
    }

    /// Takes the next frame of the input, and the output frame that shows it.
    pub fn push(&mut self, input: &Frame<impl AsRef<[u8]>>, output: &Frame<impl AsRef<[u8]>>) -> Result<()> {
        let (input, output) = (input.view(), output.view());
        let (first, second) = rayon::join(|| self.input.push(&input), || self.output.push(&output));
        first.and(second)?;
        self.frames += 1;
        if let (true, Some(input), Some(output)) = (self.sampled(), self.input.newest(), self.output.newest()) {
            self.framing.push(output, input)?;
        }
        Ok(())
    }

    /// Takes the stable video's frame for the last [`Self::push`]. Does nothing without [`Self::with_truth`].
    pub fn push_truth(&mut self, stable: &Frame<impl AsRef<[u8]>>) -> Result<()> {
        match (self.sampled(), &mut self.truth, self.output.newest(), self.framing.newest()) {
            (true, Some(truth), Some(output), Some(to_input)) => truth.push(output, to_input, &stable.view()),
            _ => Ok(()),
        }
    }

    /// Whether the newest frame is aligned. Steps of the golden ratio keep time with no vibration.
    fn sampled(&self) -> bool {
        (self.frames.saturating_sub(1) as f64 * 0.618_033_988_749_895).fract() < SAMPLED
    }

    pub fn finish(self) -> Result<Report> {
        let (input, output) = (self.input.measure("input")?, self.output.measure("output")?);
        let framing = self.framing.finish()?;
        let left = |figure: fn(&Shake) -> f64| figure(&output) * framing.crop / figure(&input).max(NOISE_FLOOR);
        let left = Left {
            jitter_left: left(|shake| shake.jitter),
            jolt_left: left(|shake| shake.jolt),
            wobble_left: left(|shake| shake.wobble),
            sway_left: left(|shake| shake.sway),
            flow_left: left(|shake| shake.flow),
        };
        let truth = self.truth.map(|truth| truth.finish(framing.crop)).transpose()?;
        Ok(Report { frames: self.frames, output, left, framing, truth, input })
    }
}
