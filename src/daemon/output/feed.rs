//! An output's thread. It hands on frames at the output's size and with rising times, or else "no signal".
//!
//! The watch for missing frames is kept here, at the end of the line, so that it covers a hung stabilizer as well as a
//! lost camera.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::daemon::camera::{Health, OutputHandle, Stream, Target};
use crate::daemon::clock::{Stop, now};
use crate::daemon::error::{Result, guarded};
use crate::daemon::picture::{Scaler, caption};
use crate::daemon::wiring::{Tap, Wiring};
use crate::frame::{Colour, Frame, Layout, PixelFormat};

/// However slow the frames have been, a picture is never shown as live for longer than this.
const LONGEST_PATIENCE: Duration = Duration::from_secs(2);
/// How often "no signal" is repeated, so that readers don't time out and new clients get a picture.
const NO_SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a failed output rests.
const RETRY: Duration = Duration::from_secs(1);

pub trait Output: Send + 'static {
    /// While it is not, frames are not even scaled.
    fn is_watched(&mut self) -> bool {
        true
    }

    /// The frame has the output's size, or an odd column or row more. It has been let go of when this returns. After
    /// an error, the next call starts afresh.
    fn write(&mut self, frame: &Arc<Frame>, time: Duration) -> Result<()>;
}

pub struct Feed<O> {
    output: O,
    handle: Arc<OutputHandle>,
    /// How long the next frame may take before the last one counts as stale.
    patience: Duration,
    scaler: Option<Scaler>,
    /// "No signal" is drawn like the last frame, so that an encoder can go on as it is.
    look: (PixelFormat, Colour),
    no_signal: Option<Arc<Frame>>,
    last_time: Duration,
}

impl<O: Output> Feed<O> {
    pub fn spawn(wiring: &Wiring, tap: Tap, handle: Arc<OutputHandle>, output: O) -> Result<()> {
        let feed = Self::new(wiring.stream, handle, output);
        wiring.spawn(&tap.counts.name.clone(), move |stop| feed.run(&tap, stop))
    }

    fn new(stream: &Stream, handle: Arc<OutputHandle>, output: O) -> Self {
        let (look, patience) = ((stream.video.layout.format(), stream.video.colour), stream.patience());
        Self { output, handle, patience, scaler: None, look, no_signal: None, last_time: Duration::ZERO }
    }

    fn run(mut self, tap: &Tap, stop: &Stop) {
        let mut health = Health::new(&tap.camera, format!("the {} output", tap.counts.name));
        // Elsewhere it is the courier that knows.
        let is_last_stage = matches!(self.handle.target, Target::Loopback(_) | Target::Rtsp { .. });
        let (mut deadline, mut last_frame) = (Duration::ZERO, now());
        let mut stopping = false;
        // The last round shows "no signal", or a reader that stays attached would be left with a stale picture.
        while !stopping {
            stopping = stop.is_raised();
            let frame = tap.receive(deadline, stop);
            let arrival = now();
            deadline = arrival + NO_SIGNAL_INTERVAL;
            if frame.is_some() {
                // On a machine that is merely slow, the picture should not flicker. A longer gap was an outage.
                let interval = Some(arrival - last_frame).filter(|&interval| interval < LONGEST_PATIENCE);
                deadline = arrival + (3 * interval.unwrap_or_default()).min(LONGEST_PATIENCE).max(self.patience);
                last_frame = arrival;
            }
            let result = guarded(|| self.show(frame.as_ref(), arrival));
            if is_last_stage {
                self.handle.is_active.store(result.is_ok(), Relaxed);
            }
            match result {
                Ok(()) => {
                    frame.inspect(|frame| tap.delivered(frame));
                    health.works();
                }
                Err(error) => {
                    tap.counts.dropped.add(frame.is_some().into());
                    drop(frame);
                    health.failed(&error, "trying again every second");
                    stop.sleep_until(now() + RETRY);
                }
            }
        }
    }

    fn show(&mut self, frame: Option<&Arc<Frame>>, now: Duration) -> Result<()> {
        if let Some(frame) = frame {
            let layout = frame.layout();
            self.handle.size.get_or_init(|| (layout.width() & !1, layout.height() & !1));
            self.look = (layout.format(), frame.colour);
        }
        let Some((width, height)) = self.handle.size().filter(|_| self.output.is_watched()) else { return Ok(()) };
        let fits = |side: usize, wanted: usize| side == wanted || side & !1 == wanted;
        let picture = match frame {
            Some(frame) if fits(frame.layout().width(), width) && fits(frame.layout().height(), height) => frame,
            Some(frame) => {
                let scaler = self.scaler.take().filter(|scaler| scaler.suits(frame));
                self.scaler.insert(scaler.map_or_else(|| Scaler::new(frame, (width, height)), Ok)?).scale(frame)
            }
            None => {
                let (layout, colour) = (Layout::packed(self.look.0, width, height)?, self.look.1);
                self.no_signal.take_if(|drawn| (*drawn.layout(), drawn.colour) != (layout, colour));
                &*self.no_signal.get_or_insert_with(|| caption::no_signal(layout, colour).into())
            }
        };
        // The first frame after "no signal" was captured before the last "no signal" was shown.
        self.last_time = frame.map_or(now, |frame| frame.time).max(self.last_time + Duration::from_millis(1));
        self.output.write(picture, self.last_time)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use crossbeam_channel::{Sender, bounded};

    use super::*;
    use crate::daemon::camera::Camera;
    use crate::daemon::config::Picture;
    use crate::daemon::error::Error;
    use crate::daemon::wiring::Fan;

    const NO_SIGNAL: u8 = 32;

    fn picture(level: u8, side: usize) -> Arc<Frame> {
        let mut frame = Frame::new(Layout::packed(PixelFormat::Grey, side, side).unwrap());
        frame.bytes_mut().fill(level);
        Arc::new(frame)
    }

    /// Waits until the test takes each picture's level, and fails on level 1.
    struct Probe(Sender<u8>, Duration);

    impl Output for Probe {
        fn write(&mut self, frame: &Arc<Frame>, time: Duration) -> Result<()> {
            assert!(frame.layout().width() == 16 && time > std::mem::replace(&mut self.1, time));
            let _ = self.0.send(frame.bytes()[0]);
            if frame.bytes()[0] == 1 { Err(Error::Config("broken".into())) } else { Ok(()) }
        }
    }

    #[test]
    fn an_output_keeps_its_size_outlives_its_failure_and_says_when_frames_end() {
        let (mut fan, (probe, shown)) = (Fan::default(), bounded(0));
        let tap = fan.tap(&Arc::new(Camera::new("test", Default::default())), "probe".into(), Picture::Raw);
        let handle = OutputHandle::register(
            &tap.camera,
            &tap.counts,
            Target::Loopback("".into()),
            Picture::Raw,
            Some((16, 16)),
            None,
        );
        let stream = Stream::new(*picture(0, 64).layout(), Colour::default(), 30.0, None);
        let (feed, stop) = (Feed::new(&stream, handle, Probe(probe, Duration::ZERO)), Stop::default());
        thread::scope(|scope| {
            scope.spawn(|| feed.run(&tap, &stop));
            assert_eq!(shown.recv(), Ok(NO_SIGNAL));
            for (level, side) in [(1, 16), (2, 100), (3, 24)] {
                fan.send(&picture(level, side), now());
                assert_eq!(shown.iter().find(|&level| level != NO_SIGNAL), Some(level));
            }
            assert_eq!(shown.iter().take(2).collect::<Vec<_>>(), [NO_SIGNAL; 2]);
            fan.send(&picture(4, 16), now());
            assert_eq!(shown.iter().find(|&level| level != NO_SIGNAL), Some(4));
            stop.raise();
            assert_eq!(shown.iter().last(), Some(NO_SIGNAL));
        });
        assert_eq!((tap.counts.written.get(), tap.counts.dropped.get()), (3, 1));
    }
}
