//! What a user can ask of the stabilizer, and the limits.

use std::ops::RangeInclusive;

use super::Mask;
use crate::Result;
use crate::backend::BackendKind;
use crate::error::within;
use crate::models::Models;

/// What the picture does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Take out the shake, and follow the camera's intended motion
    #[default]
    Follow,
    /// Hold the view still, as on a tripod, for as long as the margin allows
    Lock,
    /// Show the camera's whole picture, with its shake
    Bypass,
}

/// How a [`Stabilizer`](super::Stabilizer) is to work.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The share of the width and height that is shown. The rest is the margin that absorbs shake.
    pub crop: f64,
    /// How many frames the output waits for, so that it can see them coming.
    pub lookahead: usize,
    /// From 0, which follows the camera closely, to 1, which holds the picture as still as the margin allows.
    pub smoothing: f64,
    pub mode: Mode,
    /// Magnifies the middle of the cropped picture, from 1 to 8. What it leaves out absorbs shake too.
    pub zoom: f64,
    /// Parts of the camera's picture that are kept out of the motion estimate.
    pub masks: Vec<Mask>,
    pub backend: BackendKind,
    pub models: Models,
    /// The most CPU threads that work at once. Zero is one for each core.
    pub threads: usize,
    /// Start at once, and change to the TensorRT engines when they are built. Otherwise building the stabilizer
    /// waits for them, and the same input always gives the same output.
    pub live: bool,
}

impl Settings {
    pub const CROP: RangeInclusive<f64> = 0.7..=0.98;
    pub const SMOOTHING: RangeInclusive<f64> = 0.0..=1.0;
    pub const ZOOM: RangeInclusive<f64> = 1.0..=8.0;
    pub const MAX_LOOKAHEAD: usize = 15;
    pub const MAX_MASKS: usize = 32;
    pub const MAX_THREADS: usize = 256;

    /// Fails on the first value that is out of range.
    pub fn check(&self) -> Result<()> {
        within("crop", self.crop, Self::CROP)?;
        within("smoothing", self.smoothing, Self::SMOOTHING)?;
        within("zoom", self.zoom, Self::ZOOM)?;
        within("the number of masks", self.masks.len() as f64, 0.0..=Self::MAX_MASKS as f64)?;
        self.masks.iter().try_for_each(Mask::check)?;
        within("threads", self.threads as f64, 0.0..=Self::MAX_THREADS as f64)?;
        within("lookahead", self.lookahead as f64, 0.0..=Self::MAX_LOOKAHEAD as f64)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            crop: 0.9,
            lookahead: 0,
            smoothing: 0.8,
            mode: Mode::Follow,
            zoom: 1.0,
            masks: Vec::new(),
            backend: BackendKind::Auto,
            models: Models::default(),
            threads: 0,
            live: false,
        }
    }
}
