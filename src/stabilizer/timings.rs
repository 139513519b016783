//! How long the stages take.

use std::time::{Duration, Instant};

/// How long each stage took for the last frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    /// Upload, shrinking and the flow network.
    pub flow: Duration,
    pub fit: Duration,
    pub mcc: Duration,
    pub tst: Duration,
    /// Composing the motion and fitting it into the margin.
    pub margin: Duration,
    /// The warp and the download.
    pub warp: Duration,
}

pub(super) struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// The time since the start or the last lap.
    pub fn lap(&mut self) -> Duration {
        let last = std::mem::replace(&mut self.0, Instant::now());
        self.0 - last
    }
}
