//! Where frames come from, and the thread that keeps them coming.

mod capture;
mod device;
mod frozen;
#[cfg(feature = "gstreamer")]
mod piped;
mod playback;
mod stamps;
mod turn;

use std::time::Duration;

pub use self::capture::Capture;
use self::device::Device;
pub use self::device::{Claims, Found, survey};
use self::playback::{Replay, Simulator};
use self::turn::Turned;
use super::camera::{Counts, Stream};
use super::clock::Stop;
use super::config::{CameraConfig, Input};
use super::error::Result;
use crate::Frame;

/// How long a source waits for a frame at a time, which is the longest that it delays a stop.
const WAIT: Duration = Duration::from_millis(100);

/// Fails if a pipeline of the user's own can't be put together. Nothing is opened.
pub fn check(config: &CameraConfig) -> Result<()> {
    match config.input {
        #[cfg(feature = "gstreamer")]
        Input::Pipeline(_) => piped::assemble(config).map(drop),
        _ => Ok(()),
    }
}

fn open(config: &CameraConfig, claims: &Claims) -> Result<Box<dyn Source>> {
    let source: Box<dyn Source> = match &config.input {
        Input::Device(place) => Box::new(Device::open(place, config, claims)?),
        Input::File(path) => Box::new(Replay::open(path)?),
        Input::Simulator => Box::new(Simulator::new(config.wish())?),
        #[cfg(feature = "gstreamer")]
        _ => Box::new(piped::Piped::open(config)?),
        #[cfg(not(feature = "gstreamer"))]
        input => return Err(input.refusal("this build has no `gstreamer` feature")),
    };
    Turned::around(source, config.rotate)
}

trait Source: Send {
    fn stream(&self) -> &Stream;

    /// The size and format in which frames arrive, for the log.
    fn mode(&self) -> String {
        self.stream().video.layout.to_string()
    }

    /// How long it may give no good frame before it is opened afresh. Some cameras take seconds over their first.
    fn stall_limit(&self) -> Duration {
        Duration::from_secs(5)
    }

    /// Fills a frame, with a rising time on the daemon's clock. Returns false if there is none yet, which a camera
    /// does often enough for a stop to be seen. Only then may its stream have changed. After an error it is dropped.
    fn read(&mut self, frame: &mut Frame, counts: &Counts, stop: &Stop) -> Result<bool>;
}
