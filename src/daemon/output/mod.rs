//! Where steadied frames go. Each output has a thread and a ring of its own.

mod access;
mod convert;
#[cfg(feature = "gstreamer")]
mod encoder;
mod loopback;
#[cfg(feature = "gstreamer")]
mod rtsp;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

pub use self::access::{Access, Credentials};
use self::loopback::Loopback;
#[cfg(feature = "gstreamer")]
use self::rtsp::Rtsp;
use super::clock::{Stop, now};
use super::config::values::{Address, Within};
use super::error::{Error, Result, guarded};
use super::health::Health;
use super::wiring::{Picture, Tap, Wiring};
use super::{Input, caption};
use crate::Frame;

/// However slow the frames have been, a picture is never shown as live for longer than this.
const LONGEST_PATIENCE: Duration = Duration::from_secs(2);
/// How often "no signal" is repeated, so that readers don't time out and new clients get a picture.
const NO_SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a failed output rests.
const RETRY: Duration = Duration::from_secs(1);

/// One camera's outputs.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outputs {
    pub loopback: Vec<LoopbackConfig>,
    pub rtsp: Vec<RtspConfig>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoopbackConfig {
    pub device: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RtspConfig {
    /// Port 0 takes any free port, which is logged.
    pub address: Address,
    /// In kbit/s. `None` follows the frame size and rate.
    pub bitrate: Option<Within<100, 100_000>>,
}

/// What the outputs of all cameras have in common.
#[derive(Default)]
pub(super) struct Shared {}

impl Outputs {
    pub(super) fn check(&self, input: &Input, access: &Access) -> Result<()> {
        for LoopbackConfig { device } in &self.loopback {
            let device_is =
                |other: &PathBuf| device.canonicalize().is_ok_and(|own| other.canonicalize().ok() == Some(own));
            if matches!(input, Input::Camera(camera) if device_is(camera)) {
                return Err(Error::Loopback { path: device.clone(), reason: "it is also the input".into() });
            }
        }
        self.rtsp.iter().try_for_each(|rtsp| access.check(rtsp.address.0))
    }

    pub(super) fn start(&self, wiring: &mut Wiring, _: &mut Shared) -> Result<()> {
        let (video, patience) = (&wiring.stream.video, wiring.stream.patience());
        let standby = Standby { picture: caption::no_signal(video.layout, video.colour).into(), patience };
        for config in &self.loopback {
            let output = Box::new(Loopback::open(&config.device, wiring.stream.clone())?);
            let (tap, standby) = (wiring.tap("loopback", Picture::Stabilized), standby.clone());
            wiring.spawn("loopback", move |stop| run(output, &tap, &standby, stop))?;
        }
        #[cfg(feature = "gstreamer")]
        for config in &self.rtsp {
            let (tap, standby) = (wiring.tap("rtsp", Picture::Stabilized), standby.clone());
            let output = Box::new(Rtsp::open(config, wiring.access, wiring.stream, tap.counts.clone())?);
            wiring.spawn("rtsp", move |stop| run(output, &tap, &standby, stop))?;
        }
        match self.rtsp.first() {
            Some(config) if !cfg!(feature = "gstreamer") => {
                Err(Error::Rtsp { address: config.address.0, reason: "this build has no `gstreamer` feature".into() })
            }
            _ => Ok(()),
        }
    }
}

trait Output: Send {
    /// Has let go of the frame when it returns. After an error, the next call starts afresh.
    fn write(&mut self, frame: &Arc<Frame>, time: Duration) -> Result<()>;
}

/// What an output shows when no frame has come for `patience`.
#[derive(Clone)]
struct Standby {
    pub picture: Arc<Frame>,
    pub patience: Duration,
}

/// Feeds an output until the stop. The watch for missing frames is kept here, at the end of the line, so that it
/// covers a hung stabilizer as well as a lost camera.
fn run(mut output: Box<dyn Output>, tap: &Tap, standby: &Standby, stop: &Stop) {
    let mut health = Health::new(&tap.camera, format!("the {} output", tap.counts.name));
    let (mut deadline, mut last_frame) = (Duration::ZERO, now());
    let mut stopping = false;
    // The last round shows "no signal", or a reader that stays attached would be left with a stale picture.
    while !stopping {
        stopping = stop.is_raised();
        let frame = tap.receive(deadline, stop);
        let arrival = now();
        let (picture, time) = frame.as_ref().map_or((&standby.picture, arrival), |frame| (frame, frame.time));
        deadline = arrival + NO_SIGNAL_INTERVAL;
        if frame.is_some() {
            // On a machine that is merely slow, the picture should not flicker.
            deadline = arrival + (3 * (arrival - last_frame)).min(LONGEST_PATIENCE).max(standby.patience);
            last_frame = arrival;
        }
        match guarded(|| output.write(picture, time)) {
            Ok(()) => {
                frame.inspect(|frame| tap.delivered(frame));
                health.works();
            }
            Err(error) => {
                tap.counts.dropped.add(frame.is_some().into());
                health.failed(&error, "trying again every second");
                stop.sleep_until(now() + RETRY);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use crossbeam_channel::{Sender, bounded};

    use super::*;
    use crate::daemon::Camera;
    use crate::daemon::wiring::Fan;
    use crate::{Layout, PixelFormat};

    fn picture(level: u8) -> Arc<Frame> {
        let mut frame = Frame::new(Layout::packed(PixelFormat::Grey, 16, 16).unwrap());
        frame.bytes_mut().fill(level);
        Arc::new(frame)
    }

    /// Waits until the test takes each picture's level, and fails on level 1.
    struct Probe(Sender<u8>);

    impl Output for Probe {
        fn write(&mut self, frame: &Arc<Frame>, _: Duration) -> Result<()> {
            let _ = self.0.send(frame.bytes()[0]);
            if frame.bytes()[0] == 1 { Err(Error::Config("broken".into())) } else { Ok(()) }
        }
    }

    #[test]
    fn an_output_outlives_its_failure_and_says_when_frames_end() {
        let (mut fan, (probe, shown)) = (Fan::default(), bounded(0));
        let tap = fan.tap(&Arc::new(Camera::new("test", Default::default())), "probe".into(), Picture::Raw);
        let standby = Standby { picture: picture(0), patience: Duration::from_millis(10) };
        let (counts, stop) = (&tap.counts, Stop::default());
        thread::scope(|scope| {
            scope.spawn(|| run(Box::new(Probe(probe)), &tap, &standby, &stop));
            assert_eq!(shown.recv(), Ok(0));
            for level in [1, 2] {
                fan.send(&picture(level), now());
                assert_eq!(shown.iter().find(|&level| level != 0), Some(level));
            }
            assert_eq!(shown.iter().take(2).collect::<Vec<_>>(), [0, 0]);
            fan.send(&picture(3), now());
            assert_eq!(shown.iter().find(|&level| level != 0), Some(3));
            stop.raise();
            assert_eq!(shown.iter().last(), Some(0));
        });
        assert_eq!((counts.written.get(), counts.dropped.get()), (2, 1));
    }
}
