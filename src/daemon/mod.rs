//! The live pipeline: a camera, a file or the simulator, through the stabilizer, to a loopback device and RTSP.
//!
//! ```text
//! capture ──ring──▶ stabilizer ──ring──▶ loopback
//!                              ──ring──▶ encoder ──▶ a queue for each RTSP client
//! ```
//!
//! Each stage is a thread. Frames come from fixed pools, and in every ring the newest frame wins. Whatever is wrong
//! at the start is an error; whatever fails later is logged and retried, while the other stages go on.

mod caption;
mod clock;
mod counts;
mod error;
mod output;
mod pool;
mod ring;
mod source;
mod steady;
#[cfg(test)]
mod testing;
mod v4l2;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, select};

use self::clock::Stop;
pub use self::counts::{Counter, Counts, OutputCounts};
pub use self::error::{Error, Result};
pub use self::output::{Access, Credentials};
use self::output::{Loopback, Output, Standby};
use self::source::{Capture, Stream};
pub use self::source::{Input, Wish};
use self::steady::Steadier;
use crate::Settings;

/// How long a stop waits for a stage that is stuck in a driver or a pipe.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Config {
    pub input: Input,
    pub wish: Wish,
    pub settings: Settings,
    pub outputs: Vec<OutputConfig>,
}

#[derive(Clone, Debug)]
pub enum OutputConfig {
    Loopback(PathBuf),
    Rtsp(RtspConfig),
}

#[derive(Clone, Debug)]
pub struct RtspConfig {
    /// Port 0 takes any free port, which is logged.
    pub address: SocketAddr,
    pub access: Access,
    /// In kbit/s. `None` follows the frame size and rate.
    pub bitrate: Option<u32>,
}

impl OutputConfig {
    fn check(&self, input: &Input) -> Result<()> {
        match (self, input) {
            (Self::Loopback(path), Input::Camera(camera)) if path.canonicalize().ok() == camera.canonicalize().ok() => {
                Err(Error::Loopback { path: path.clone(), reason: "it is also the input".into() })
            }
            (Self::Loopback(_), _) => Ok(()),
            (Self::Rtsp(rtsp), _) => {
                rtsp.bitrate.map_or(Ok(()), |rate| crate::error::within("bitrate", rate.into(), 100.0..=100_000.0))?;
                rtsp.access.check(rtsp.address)
            }
        }
    }

    fn open(&self, stream: &Stream) -> Result<(Box<dyn Output>, Arc<OutputCounts>)> {
        let counts = |name| Arc::new(OutputCounts { name, ..OutputCounts::default() });
        match self {
            Self::Loopback(path) => Ok((Box::new(Loopback::open(path, stream.clone())?), counts("loopback"))),
            #[cfg(feature = "gstreamer")]
            Self::Rtsp(config) => {
                let counts = counts("rtsp");
                Ok((Box::new(output::Rtsp::open(config, stream, counts.clone())?), counts))
            }
            #[cfg(not(feature = "gstreamer"))]
            Self::Rtsp(config) => {
                Err(Error::Rtsp { address: config.address, reason: "this build has no `gstreamer` feature".into() })
            }
        }
    }
}

/// Runs until `stop` has a message or is disconnected.
pub fn run(config: Config, stop: &Receiver<()>) -> Result<Arc<Counts>> {
    // Opening can block, on a pipe for one, and a stop must be heard then too.
    let (opened, opening) = bounded(1);
    let open = move || drop(opened.send(error::guarded(|| Stages::open(&config))));
    thread::Builder::new().name("open".into()).spawn(open).map_err(Error::Thread)?;
    let stages = select! {
        recv(opening) -> stages => stages.map_err(|error| Error::Panic(error.to_string()))??,
        recv(stop) -> _ => return Ok(Arc::default()),
    };
    let mut threads = Threads::new();
    let counts = stages.start(&mut threads)?;
    let _ = stop.recv();
    Ok(counts)
}

/// Everything that can fail at the start.
struct Stages {
    capture: Capture,
    steadier: Steadier,
    outputs: Vec<(Box<dyn Output>, Arc<OutputCounts>)>,
}

impl Stages {
    fn open(config: &Config) -> Result<Self> {
        config.outputs.iter().try_for_each(|output| output.check(&config.input))?;
        let capture = Capture::open(&config.input, config.wish)?;
        let steadier = Steadier::new(capture.stream.clone(), &Settings { live: true, ..config.settings.clone() })?;
        let outputs = config.outputs.iter().map(|output| output.open(&capture.stream)).collect::<Result<_>>()?;
        Ok(Self { capture, steadier, outputs })
    }

    fn start(self, threads: &mut Threads) -> Result<Arc<Counts>> {
        let Self { capture, steadier, outputs } = self;
        let (video, patience) = (&capture.stream.video, capture.stream.patience());
        let all = outputs.iter().map(|(_, counts)| counts.clone()).collect();
        let counts = Arc::new(Counts { outputs: all, ..Counts::default() });
        let standby = Standby { picture: caption::no_signal(video.layout, video.colour).into(), patience };

        let mut rings = Vec::new();
        for (output, counts) in outputs {
            let ((sender, frames), standby) = (ring::ring(ring::LIVE), standby.clone());
            rings.push((sender, counts.clone()));
            threads.spawn(counts.name, move |stop| output::run(output, &frames, &standby, &counts, stop))?;
        }
        let (sender, frames) = ring::ring(ring::LIVE);
        let (for_steadier, for_capture) = (counts.clone(), counts.clone());
        threads.spawn("stabilizer", move |stop| steadier.run(&frames, &rings, &for_steadier, stop))?;
        threads.spawn("capture", move |stop| capture.run(&sender, &for_capture, stop))?;
        Ok(counts)
    }
}

/// The stages' threads, which are stopped when this is dropped.
struct Threads {
    stop: Stop,
    threads: Vec<Thread>,
    /// Each thread holds a copy of the sender, so the receiver is disconnected when all have ended.
    running: (Sender<()>, Receiver<()>),
}

impl Threads {
    fn new() -> Self {
        Self { stop: Stop::default(), threads: Vec::new(), running: bounded(0) }
    }

    fn spawn(&mut self, name: &str, work: impl FnOnce(&Stop) + Send + 'static) -> Result<()> {
        let (stop, running) = (self.stop.clone(), self.running.0.clone());
        let handle = thread::Builder::new().name(name.into()).spawn(move || {
            work(&stop);
            drop(running);
        });
        self.threads.push(handle.map_err(Error::Thread)?.thread().clone());
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop.raise();
        self.threads.iter().for_each(Thread::unpark);
        let (own, running) = std::mem::replace(&mut self.running, bounded(0));
        drop(own);
        if running.recv_timeout(GRACE).is_err_and(|error| error.is_timeout()) {
            tracing::warn!("a stage is still busy after {GRACE:?}, and is left behind");
        }
    }
}
