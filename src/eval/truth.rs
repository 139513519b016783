//! The error against a stable video of the same scene, which a simulator can give.

use serde::Serialize;

use super::align::Aligner;
use super::fidelity::mean_difference;
use super::fit::Map;
use super::picture::{Scaler, Size};
use super::shake::Features;
use super::{NOISE_FLOOR, Result};
use crate::frame::{FrameRef, Layout};
use crate::statistics::{mean, rms};

/// The mean square error that rounding to whole levels makes. It keeps the PSNR of equal videos finite.
const ROUNDING: f64 = 1.0 / 12.0;

/// How far the output is from the middle of the stable video, at the output's own crop.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Truth {
    /// The RMS distance between where the two show a point, in pixels of the stable video.
    pub truth_error: f64,
    /// That as a share of the input's.
    pub truth_error_left: f64,
    /// The luma's peak signal to noise ratio, in decibels, without alignment.
    pub truth_psnr: f64,
}

struct Sample {
    to_input: Map,
    to_stable: Map,
    square_error: f64,
}

pub struct TruthMeter {
    output: Size,
    input: Size,
    scaler: Scaler,
    aligner: Aligner,
    samples: Vec<Sample>,
}

impl TruthMeter {
    pub fn new(output: Size, input: Size, stable: Layout) -> Result<Self> {
        let scaler = Scaler::new(stable)?;
        Ok(Self { output, input, aligner: Aligner::new(output, scaler.size())?, scaler, samples: Vec::new() })
    }

    pub fn push(&mut self, output: &Features, to_input: Map, stable: &FrameRef) -> Result<()> {
        if let Some(alignment) = self.aligner.align(output, &self.scaler.pyramid(stable)?)? {
            let [larger, smaller] = to_input.stretches(self.output);
            let ideal = Map::crop((larger * smaller).abs().sqrt(), self.output, self.scaler.size());
            let ideal = self.aligner.render(|point| ideal.apply(point))?;
            let square_error = mean_difference(&output.pyramid.full().rounded(), &ideal, |error| error * error);
            self.samples.push(Sample { to_input, to_stable: alignment.map, square_error });
        }
        Ok(())
    }

    /// `crop` is the output's mean.
    pub fn finish(self, crop: f64) -> Result<Truth> {
        self.aligner.check("stable video")?;
        let stable = self.scaler.size();
        // The error of a video whose map into the stable one should be `ideal`.
        let error = |ideal: &dyn Fn(&Sample) -> Map| {
            rms(self.samples.iter().map(|sample| {
                let ideal = ideal(sample);
                rms(self.output.grid().map(|point| (sample.to_stable.apply(point) - ideal.apply(point)).norm()))
            }))
        };
        let truth_error = error(&|_| Map::crop(crop, self.output, stable));
        let before = error(&|sample| Map(Map::crop(1.0, self.input, stable).0 * sample.to_input.0));
        let square_error = mean(self.samples.iter().map(|sample| sample.square_error)).max(ROUNDING);
        Ok(Truth {
            truth_error,
            truth_error_left: truth_error / before.max(NOISE_FLOOR),
            truth_psnr: 10.0 * (255.0 * 255.0 / square_error).log10(),
        })
    }
}
