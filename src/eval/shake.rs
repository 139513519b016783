//! How much one video shakes.

use std::collections::VecDeque;
use std::f64::consts::TAU;

use nalgebra::{Complex, Vector3};
use serde::Serialize;

use super::picture::{Point, Pyramid, Scaler, Size};
use super::track::{MIN_TRACKS, track};
use super::{Error, MIN_FRAMES, Result, corners, fit};
use crate::frame::{Frame, Layout};
use crate::statistics::{mean, median, percentile, rms};

/// In seconds: the Gaussian that halves a swing of 0.75 Hz. What it leaves of the path counts as intended.
const SWAY_SIGMA: f64 = 0.25;
/// The number of lowest frequencies that `stability` counts.
const LOW_BAND: usize = 5;

/// The figures of one video.
#[derive(Clone, Debug, Serialize)]
pub struct Shake {
    /// The acceleration of tracked points, in pixels a frame²: the picture's median, and the clip's mean.
    pub jitter: f64,
    /// The picture's median again, at the clip's 98th percentile.
    pub jolt: f64,
    /// The picture's 90th percentile, and the clip's mean.
    pub wobble: f64,
    /// The RMS of the camera path above about 0.75 Hz.
    pub sway: f64,
    /// The share of the path's power that lies in its five lowest frequencies.
    pub stability: f64,
    /// The speed of tracked points, in pixels a frame: the picture's median, and the clip's mean.
    pub flow: f64,
    /// The share of frames that could be tracked.
    pub tracked: f64,
    /// One pose for each frame but the first.
    #[serde(skip)]
    pub path: Vec<Pose>,
}

/// How far the picture has moved, in pixels right and down, and radians clockwise.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pose {
    pub seconds: f64,
    pub across: f64,
    pub down: f64,
    pub roll: f64,
}

/// The motion around one frame.
struct Sample {
    jitter: f64,
    wobble: f64,
    speed: f64,
}

/// A frame's picture, and the points to track from it.
pub(super) struct Features {
    pub pyramid: Pyramid,
    pub corners: Vec<Point>,
}

/// Measures the shake of one video, frame by frame.
pub struct ShakeMeter {
    scaler: Scaler,
    rate: f64,
    /// The last frames, oldest first.
    recent: VecDeque<Features>,
    frames: usize,
    samples: Vec<Sample>,
    /// Across, down and roll since the second frame.
    path: Vec<Vector3<f64>>,
    step: Vector3<f64>,
}

impl ShakeMeter {
    /// `rate` is in frames a second.
    pub fn new(layout: Layout, rate: f64) -> Result<Self> {
        let (min, max) = (0.001, 1e6);
        if !(min..=max).contains(&rate) {
            return Err(crate::Error::Setting { name: "the frame rate", value: rate, min, max }.into());
        }
        let (scaler, step) = (Scaler::new(layout)?, Vector3::zeros());
        Ok(Self { scaler, rate, recent: VecDeque::new(), frames: 0, samples: Vec::new(), path: vec![step], step })
    }

    pub fn push(&mut self, frame: &Frame<impl AsRef<[u8]>>) -> Result<()> {
        let pyramid = self.scaler.pyramid(&frame.view())?;
        self.recent.push_back(Features { corners: corners::find(pyramid.full()), pyramid });
        self.frames += 1;
        if self.recent.len() == 3 {
            self.track_middle();
            self.recent.pop_front();
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Shake> {
        self.measure("video")
    }

    pub(super) fn size(&self) -> Size {
        self.scaler.size()
    }

    pub(super) fn newest(&self) -> Option<&Features> {
        self.recent.back()
    }

    /// Tracks the middle one of three frames into the other two. Where that fails, the path goes straight on.
    fn track_middle(&mut self) {
        let [before, now, after] = [0, 1, 2].map(|index| &self.recent[index]);
        // The hardest jolts smear the fine detail away. Leaving their frames out would flatter the video.
        let mut attempts = [0, 1]
            .into_iter()
            .map(|finest| track(&now.pyramid, [&before.pyramid, &after.pyramid], &now.corners, finest));
        if let Some(tracks) = attempts.find(|tracks| tracks.len() >= MIN_TRACKS) {
            let ahead: Vec<_> = tracks.iter().map(|&[_, ahead]| ahead).collect();
            let accelerations = || tracks.iter().map(|[back, ahead]| (back.to + ahead.to - 2.0 * ahead.from).norm());
            let speed = median(ahead.iter().map(|pair| (pair.to - pair.from).norm()));
            self.samples.push(Sample {
                jitter: median(accelerations()),
                wobble: percentile(accelerations(), 90.0),
                speed,
            });
            if let Some(map) = fit::similarity(&ahead) {
                let centre = self.size().centre();
                self.step = (map.apply(centre) - centre).push(map.0.m21.atan2(map.0.m11));
            }
        }
        self.path.push(self.path[self.path.len() - 1] + self.step);
    }

    /// `name` is what an error calls the video.
    pub(super) fn measure(&self, name: &'static str) -> Result<Shake> {
        if self.frames < MIN_FRAMES {
            return Err(Error::TooShort(self.frames));
        }
        if self.samples.is_empty() {
            return Err(Error::Featureless(name));
        }
        // Roll counts by how far it moves a pixel at the RMS distance from the centre.
        let radius = self.size().extent().norm() / 12.0_f64.sqrt();
        let path: Vec<_> = self.path[1..].iter().map(|pose| pose.xy().push(pose.z * radius)).collect();
        let share = |part: fn(&Vector3<f64>) -> f64| low_band_share(&path.iter().map(part).collect::<Vec<_>>());
        let all = |figure: fn(&Sample) -> f64| self.samples.iter().map(figure);
        let pose = |(pose, frame): (&Vector3<f64>, u32)| Pose {
            seconds: f64::from(frame) / self.rate,
            across: pose.x,
            down: pose.y,
            roll: pose.z,
        };
        Ok(Shake {
            jitter: mean(all(|sample| sample.jitter)),
            jolt: percentile(all(|sample| sample.jitter), 98.0),
            wobble: mean(all(|sample| sample.wobble)),
            sway: sway(&path, SWAY_SIGMA * self.rate),
            stability: (share(|pose| pose.xy().norm()) + share(|pose| pose.z)) / 2.0,
            flow: mean(all(|sample| sample.speed)),
            tracked: self.samples.len() as f64 / path.len() as f64,
            path: self.path.iter().zip(1..).map(pose).collect(),
        })
    }
}

/// The RMS of what a Gaussian of `sigma` frames takes away. Each end is continued by turning the path about it, so
/// that a steady pan has no sway.
fn sway(path: &[Vector3<f64>], sigma: f64) -> f64 {
    let last = path.len() as isize - 1;
    let reach = ((4.0 * sigma) as isize).min(last);
    let weights: Vec<_> = (-reach..=reach).map(|offset| (-0.5 * (offset as f64 / sigma).powi(2)).exp()).collect();
    let total: f64 = weights.iter().sum();
    let at = |index: isize| {
        let end = index.clamp(0, last);
        2.0 * path[end as usize] - path[(2 * end - index) as usize]
    };
    rms((0..=last).map(|index| {
        let smooth: Vector3<f64> = weights.iter().zip(index - reach..).map(|(&weight, index)| weight * at(index)).sum();
        (at(index) - smooth / total).norm()
    }))
}

/// The share of the one-sided spectrum, without the mean, that lies in the lowest frequencies. One for a still signal.
fn low_band_share(signal: &[f64]) -> f64 {
    let (count, level) = (signal.len(), mean(signal.iter().copied()));
    let power = |cycles: usize| {
        let turn = |index: usize| Complex::cis(TAU * (cycles * index) as f64 / count as f64);
        signal.iter().enumerate().map(|(index, value)| turn(index) * (value - level)).sum::<Complex<f64>>().norm_sqr()
    };
    // By Parseval's theorem. The highest frequency of an even count has no twin on the other side.
    let unpaired = if count.is_multiple_of(2) { power(count / 2) } else { 0.0 };
    let total = (count as f64 * signal.iter().map(|value| (value - level).powi(2)).sum::<f64>() + unpaired) / 2.0;
    if total < 1e-3 { 1.0 } else { (1..=LOW_BAND).map(power).sum::<f64>() / total }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sway_ignores_a_pan_and_halves_a_swing_of_three_quarters_of_a_hertz() {
        let path = |swing: f64| -> Vec<_> {
            let pose = |t: f64| Vector3::new(40.0 * t, swing * (TAU * 0.75 * t).sin(), 0.0);
            (0..=600).map(|frame| pose(f64::from(frame) / 30.0)).collect()
        };
        assert!(sway(&path(0.0), SWAY_SIGMA * 30.0) < 1e-9);
        assert!((sway(&path(2.0_f64.sqrt()), SWAY_SIGMA * 30.0) - 0.5).abs() < 0.005);
    }

    #[test]
    fn stability_is_the_power_in_the_five_lowest_frequencies() {
        for count in [100, 101] {
            let wave = |cycles: f64, index: i32| (TAU * cycles * f64::from(index) / f64::from(count)).sin();
            let signal: Vec<_> = (0..count).map(|index| 7.0 + 2.0 * wave(5.0, index) + wave(6.0, index)).collect();
            assert!((low_band_share(&signal) - 0.8).abs() < 1e-9);
        }
    }
}
