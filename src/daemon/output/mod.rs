//! Where steadied frames go. Each output has a thread and a ring of its own.

mod access;
mod convert;
#[cfg(feature = "gstreamer")]
mod encoder;
mod loopback;
#[cfg(feature = "gstreamer")]
mod rtsp;

use std::sync::Arc;
use std::time::Duration;

pub use self::access::{Access, Credentials};
pub use self::loopback::Loopback;
#[cfg(feature = "gstreamer")]
pub use self::rtsp::Rtsp;
use super::clock::{Stop, now};
use super::counts::OutputCounts;
use super::error::{Health, Result, guarded};
use super::ring;
use crate::Frame;

/// However slow the frames have been, a picture is never shown as live for longer than this.
pub const LONGEST_PATIENCE: Duration = Duration::from_secs(2);
/// How often "no signal" is repeated, so that readers don't time out and new clients get a picture.
const NO_SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a failed output rests.
const RETRY: Duration = Duration::from_secs(1);

pub trait Output: Send {
    /// Has let go of the frame when it returns. After an error, the next call starts afresh.
    fn write(&mut self, frame: &Arc<Frame>, time: Duration) -> Result<()>;
}

/// What an output shows when no frame has come for `patience`.
#[derive(Clone)]
pub struct Standby {
    pub picture: Arc<Frame>,
    pub patience: Duration,
}

/// Feeds an output until the stop. The watch for missing frames is kept here, at the end of the line, so that it
/// covers a hung stabilizer as well as a lost camera.
pub fn run(
    mut output: Box<dyn Output>,
    frames: &ring::Receiver<Arc<Frame>>,
    standby: &Standby,
    counts: &OutputCounts,
    stop: &Stop,
) {
    let mut health = Health::default();
    let (mut deadline, mut last_frame) = (Duration::ZERO, now());
    let mut stopping = false;
    // The last round shows "no signal", or a reader that stays attached would be left with a stale picture.
    while !stopping {
        stopping = stop.is_raised();
        let frame = frames.receive(deadline, stop);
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
                counts.written.add(frame.is_some().into());
                health.works(format_args!("the {} output", counts.name));
            }
            Err(error) => {
                counts.dropped.add(frame.is_some().into());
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
    use crate::daemon::Error;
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
        let ((sender, frames), (probe, shown)) = (ring::ring(ring::LIVE), bounded(0));
        let standby = Standby { picture: picture(0), patience: Duration::from_millis(10) };
        let (counts, stop) = (OutputCounts::default(), Stop::default());
        thread::scope(|scope| {
            scope.spawn(|| run(Box::new(Probe(probe)), &frames, &standby, &counts, &stop));
            assert_eq!(shown.recv(), Ok(0));
            for level in [1, 2] {
                sender.send(picture(level));
                assert_eq!(shown.iter().find(|&level| level != 0), Some(level));
            }
            assert_eq!(shown.iter().take(2).collect::<Vec<_>>(), [0, 0]);
            sender.send(picture(3));
            assert_eq!(shown.iter().find(|&level| level != 0), Some(3));
            stop.raise();
            assert_eq!(shown.iter().last(), Some(0));
        });
        assert_eq!((counts.written.get(), counts.dropped.get()), (2, 1));
    }
}
