//! Where frames come from, and the thread that keeps them coming.

mod capture;
mod device;
mod frozen;
mod input;
#[cfg(feature = "gstreamer")]
mod piped;
mod playback;
mod stamps;
mod turn;

use std::fmt;
use std::time::Duration;

pub use self::capture::{Capture, Shot};
use self::device::Device;
pub use self::device::{Claims, Found, Fourcc, Place, survey};
pub use self::input::Input;
use self::playback::{Recording, Simulator};
pub use self::turn::Rotation;
use self::turn::Turned;
use super::clock::Stop;
use super::counts::Counts;
use super::{CameraConfig, Result};
use crate::frame::{Colour, Frame, Layout};
use crate::media::{Ratio, Video};

/// How long a source waits for a frame at a time, which is the longest that it delays a stop.
const WAIT: Duration = Duration::from_millis(100);

fn open(config: &CameraConfig, claims: &Claims) -> Result<Box<dyn Source>> {
    let source: Box<dyn Source> = match &config.input {
        Input::Device(place) => Box::new(Device::open(place, config, claims)?),
        Input::File(path) => Box::new(Recording::open(path)?),
        Input::Simulator => Box::new(Simulator::new(config.wish())?),
        #[cfg(feature = "gstreamer")]
        _ => Box::new(piped::Piped::open(config)?),
        #[cfg(not(feature = "gstreamer"))]
        input => return Err(input.refusal("this build has no `gstreamer` feature")),
    };
    Turned::around(source, config.rotate)
}

/// What the user asks of a camera or the simulator. What is left open is chosen for them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wish {
    pub size: Option<(usize, usize)>,
    pub fps: Option<f64>,
    pub format: Option<Fourcc>,
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.size.map(|(width, height)| format!("{width}x{height}"));
        let parts = [size, self.format.map(|format| format.to_string()), self.fps.map(|fps| format!("{fps} fps"))];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

/// What holds for every frame of an input.
#[derive(Clone, Debug)]
pub struct Stream {
    pub video: Video,
    /// The label of video that is not live.
    pub badge: Option<&'static str>,
}

impl Stream {
    pub fn new(layout: Layout, colour: Colour, fps: f64, badge: Option<&'static str>) -> Self {
        let rate = Ratio::new((fps * 1000.0).round() as i32, 1000).unwrap_or(Ratio::ONE);
        Self { video: Video { colour, ..Video::new(layout, rate) }, badge }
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
