//! Where frames come from, and the thread that keeps them coming.

mod camera;
mod capture;
mod input;
mod playback;

use std::fmt;
use std::time::Duration;

use self::camera::Camera;
pub use self::capture::{Capture, Shot};
pub use self::input::Input;
use self::playback::{Recording, Simulator};
use super::Result;
use super::clock::Stop;
use super::counts::Counts;
use crate::frame::{Colour, Frame, Layout};
use crate::media::{Ratio, Video};

impl Input {
    fn open(&self, wish: Wish) -> Result<Box<dyn Source>> {
        Ok(match self {
            Self::Camera(path) => Box::new(Camera::open(path, wish)?),
            Self::File(path) => Box::new(Recording::open(path)?),
            Self::Simulator => Box::new(Simulator::new(wish)?),
        })
    }
}

/// What the user asks of a camera or the simulator. What is left open is chosen for them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wish {
    pub size: Option<(usize, usize)>,
    pub fps: Option<f64>,
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts =
            [self.size.map(|(width, height)| format!("{width}x{height}")), self.fps.map(|fps| format!("{fps} fps"))];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" at "))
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

    /// Fills a frame, with a rising time on the daemon's clock. Returns false if there is none yet, which a camera
    /// does often enough for a stop to be seen. After an error the source is dropped.
    fn read(&mut self, frame: &mut Frame, counts: &Counts, stop: &Stop) -> Result<bool>;
}
