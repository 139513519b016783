//! What a user can ask of the stabilizer, and the limits.

use std::ops::RangeInclusive;

use crate::Result;
use crate::backend::BackendKind;
use crate::error::within;
use crate::models::Models;

/// How a [`Stabilizer`](super::Stabilizer) is to work.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The share of the width and height that is shown. The rest is the margin that absorbs shake.
    pub crop: f64,
    /// How many frames the output waits for, so that it can see them coming.
    pub lookahead: usize,
    /// From 0, which follows the camera closely, to 1, which holds the picture as still as the margin allows.
    pub smoothing: f64,
    pub backend: BackendKind,
    pub models: Models,
    /// Start at once, and change to the TensorRT engines when they are built. Otherwise building the stabilizer
    /// waits for them, and the same input always gives the same output.
    pub live: bool,
}

impl Settings {
    pub const CROP: RangeInclusive<f64> = 0.7..=0.98;
    pub const MAX_LOOKAHEAD: usize = 15;

    /// Fails on the first value that is out of range.
    pub fn check(&self) -> Result<()> {
        within("crop", self.crop, Self::CROP)?;
        within("smoothing", self.smoothing, 0.0..=1.0)?;
        within("lookahead", self.lookahead as f64, 0.0..=Self::MAX_LOOKAHEAD as f64)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            crop: 0.9,
            lookahead: 0,
            smoothing: 0.8,
            backend: BackendKind::Auto,
            models: Models::default(),
            live: false,
        }
    }
}
