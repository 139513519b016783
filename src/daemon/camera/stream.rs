//! What an input gives.

use std::time::Duration;

use crate::frame::{Colour, Layout};
use crate::media::{Ratio, Video};

/// What holds for every frame of an input.
#[derive(Clone, Debug)]
pub struct Stream {
    pub video: Video,
    /// The label of video that is not live.
    pub badge: Option<&'static str>,
}

impl Stream {
    pub fn new(layout: Layout, colour: Colour, fps: f64, badge: Option<&'static str>) -> Self {
        Self { video: Video { colour, ..Video::new(layout, Ratio::near(fps)) }, badge }
    }

    /// Nominal: the frames' own times are exact.
    pub fn fps(&self) -> f64 {
        self.video.rate.to_f64()
    }

    /// How long the next frame may take before the last one counts as stale.
    pub fn patience(&self) -> Duration {
        Duration::from_secs_f64((3.0 / self.fps()).max(0.4))
    }
}
