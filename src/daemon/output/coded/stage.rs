//! Keeps an encoder going for an audience, through changes of format, frame rate and bitrate, and through failures.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::audience::Audience;
use super::encoder::Encoder;
use super::plan::Plan;
use crate::Frame;
use crate::daemon::camera::OutputHandle;
use crate::daemon::error::{Error, Result};
use crate::daemon::output::feed::Output;
use crate::media::{Cause, Ratio};

/// The time over which the frame rate is measured.
const WINDOW: Duration = Duration::from_secs(2);

pub struct Stage {
    plan: Plan,
    audience: Arc<Audience>,
    handle: Arc<OutputHandle>,
    /// `None` until the first viewer comes, and after a failure.
    encoder: Option<Encoder>,
    has_failed: bool,
    /// When the count began, and the frames since.
    window: (Duration, u32),
}

impl Stage {
    pub fn new(plan: Plan, audience: Arc<Audience>, handle: Arc<OutputHandle>) -> Self {
        Self { plan, audience, handle, encoder: None, has_failed: false, window: (Duration::ZERO, 0) }
    }

    fn encode(&mut self, frame: &Arc<Frame>, time: Duration) -> Result<(), Cause> {
        if self.has_failed {
            // Hardware that worked at the start may have stopped for good.
            self.plan = Plan::choose(self.plan.codec, self.plan.video.clone())?;
        }
        self.follow_rate(time);
        let kbits = self.handle.bitrate().ok_or_else(|| Cause::new("it has no bitrate"))?;
        let running = self.encoder.take().and_then(|mut encoder| encoder.adapt(frame, kbits).then_some(encoder));
        let start = || {
            let audience = self.audience.clone();
            Encoder::new(&self.plan, frame, kbits, move |picture| audience.deliver(&picture))
        };
        let mut encoder = running.map_or_else(start, Ok)?;
        encoder.encode(frame, time, || self.audience.take_keyframe_request())?;
        self.encoder = Some(encoder);
        Ok(())
    }

    /// Encoders share out the bitrate by the rate that they were told. A camera that comes back faster than that
    /// would overrun the link.
    fn follow_rate(&mut self, time: Duration) {
        self.window.1 += 1;
        let elapsed = time.saturating_sub(self.window.0);
        if elapsed >= WINDOW {
            let fps = f64::from(self.window.1) / elapsed.as_secs_f64();
            if let Some(rate) = Ratio::new(fps.round() as i32, 1).filter(|_| fps > 1.15 * self.plan.fps() + 1.0) {
                (self.plan.video.rate, self.encoder) = (rate, None);
            }
            self.window = (time, 0);
        }
    }
}

impl Output for Stage {
    fn is_watched(&mut self) -> bool {
        let viewers = self.audience.size();
        self.handle.clients.store(viewers, Relaxed);
        viewers > 0
    }

    fn write(&mut self, frame: &Arc<Frame>, time: Duration) -> Result<()> {
        let result = self.encode(frame, time);
        self.has_failed = result.is_err();
        result.map_err(Error::Encoder)
    }
}
