//! Where frames come from, and the thread that keeps them coming.

mod camera;
mod playback;

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use self::camera::Camera;
use self::playback::{Recording, Simulator};
use super::clock::{Stop, now};
use super::counts::Counts;
use super::error::{Error, Health, Result, guarded};
use super::pool::Pool;
use super::ring;
use crate::frame::{Colour, Frame, Layout, PixelFormat};
use crate::media::{Ratio, Video};

/// How often a lost input is looked for.
const RETRY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub enum Input {
    Camera(PathBuf),
    /// Played at its own rate, in a loop. `-` is standard input.
    File(PathBuf),
    Simulator,
}

impl Input {
    /// A character device is a camera, and the word `sim` the simulator. A path that doesn't exist is an error.
    pub fn named(path: PathBuf) -> Result<Self> {
        match path.to_str() {
            Some("sim") => return Ok(Self::Simulator),
            Some("-") => return Ok(Self::File(path)),
            // Not echoed, since it may hold a password.
            Some(url) if url.contains("://") => {
                return Err(Error::Config("the input is a URL, but must be a camera, a file or `sim`".into()));
            }
            _ => {}
        }
        match path.metadata() {
            Ok(about) if about.file_type().is_char_device() => Ok(Self::Camera(path)),
            Ok(_) => Ok(Self::File(path)),
            Err(error) => Err(Error::Input { path, reason: error.to_string() }),
        }
    }

    fn open(&self, wish: Wish) -> Result<Box<dyn Source>> {
        Ok(match self {
            Self::Camera(path) => Box::new(Camera::open(path, wish)?),
            Self::File(path) => Box::new(Recording::open(path, wish)?),
            Self::Simulator => Box::new(Simulator::new(wish)?),
        })
    }

    fn path(&self) -> PathBuf {
        match self {
            Self::Camera(path) | Self::File(path) => path.clone(),
            Self::Simulator => "sim".into(),
        }
    }
}

/// What the user asks of a camera or the simulator. What is left open is chosen for them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wish {
    pub size: Option<(usize, usize)>,
    pub fps: Option<f64>,
}

impl Wish {
    fn check(&self) -> crate::Result<()> {
        self.size.map(|(width, height)| Layout::packed(PixelFormat::Grey, width, height)).transpose()?;
        self.fps.map_or(Ok(()), |fps| crate::error::within("fps", fps, 1.0..=240.0))
    }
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

/// An input that has been opened once, and is reopened whenever it fails.
pub struct Capture {
    input: Input,
    wish: Wish,
    pub stream: Stream,
    source: Option<Box<dyn Source>>,
}

impl Capture {
    pub fn open(input: &Input, wish: Wish) -> Result<Self> {
        wish.check()?;
        let source = input.open(wish)?;
        Ok(Self { input: input.clone(), wish, stream: source.stream().clone(), source: Some(source) })
    }

    pub fn run(mut self, frames: &ring::Sender<Arc<Frame>>, counts: &Counts, stop: &Stop) {
        // One frame to fill, a full ring, and one in the stabilizer's hands.
        let mut pool = Pool::new(self.stream.video.layout, 2 + ring::LIVE);
        let mut health = Health::default();
        if let Some(source) = &self.source {
            tracing::info!("input {:?}: {} at {:.2} fps", self.input.path(), source.mode(), self.stream.fps());
        }
        while !stop.is_raised() {
            let was_open = self.source.is_some();
            match guarded(|| self.next(&mut pool, counts, stop)) {
                Ok(Some(frame)) => {
                    counts.captured.add(1);
                    counts.skipped.add(frames.send(frame));
                    health.works(format_args!("input {:?}", self.input.path()));
                }
                Ok(None) => {}
                Err(error) => {
                    counts.outages.add(was_open.into());
                    health.failed(&error, "showing \"no signal\" until it is back");
                    stop.sleep_until(now() + RETRY);
                }
            }
        }
    }

    /// A source that fails is closed at once, so that a camera which is plugged in again can have its old number.
    fn next(&mut self, pool: &mut Pool, counts: &Counts, stop: &Stop) -> Result<Option<Arc<Frame>>> {
        let mut source = self.source.take().map_or_else(|| self.reopen(), Ok)?;
        let filled = pool.fill(|frame| source.read(frame, counts, stop));
        let (frame, good) = filled.ok_or_else(|| Error::Panic("no frame is free".into()))?;
        let frame = good?.then_some(frame);
        self.source = Some(source);
        Ok(frame)
    }

    fn reopen(&self) -> Result<Box<dyn Source>> {
        let source = self.input.open(self.wish)?;
        let (was, is) = (self.stream.video.layout, source.stream().video.layout);
        if !is.same_picture(&was) {
            return Err(Error::Input { path: self.input.path(), reason: format!("it was {was}, but now is {is}") });
        }
        Ok(source)
    }
}
