//! What passes between a camera's frame path and those who control it, with no lock that the frame path waits for.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Serialize;

use super::{Camera, GeometryFeed};
use crate::{Frame, Stabilizer};

/// The stabilizer's own figures, as in [`Report`](crate::stabilizer::Report).
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Motion {
    pub confidence: f64,
    pub margin_used: f64,
    pub shake_before: f64,
    pub shake_after: f64,
}

/// Orders are flags and not a queue, so any number can be given while no frames come.
#[derive(Default)]
pub struct Live {
    pub is_tuned: AtomicBool,
    pub wants_recentring: AtomicBool,
    motion: [AtomicU64; 4],
    /// When a frame was last stabilized, in nanoseconds. Zero is never.
    last_frame: AtomicU64,
    pub geometry: OnceLock<Arc<GeometryFeed>>,
}

impl Live {
    /// Tells of a frame that is about to go to the outputs: from `stabilizer`, or with `None` as it came.
    pub fn publish(&self, sequence: u64, frame: &Frame, stabilizer: Option<&Stabilizer>, now: Duration) {
        if let Some(report) = stabilizer.map(Stabilizer::report) {
            let figures = [report.confidence, report.margin_used, report.shake_before, report.shake_after];
            self.motion.iter().zip(figures).for_each(|(gauge, figure)| gauge.store(figure.to_bits(), Relaxed));
            self.last_frame.store(now.as_nanos() as u64, Release);
        }
        if let Some(feed) = self.geometry.get() {
            feed.offer(sequence, frame, stabilizer);
        }
    }

    /// The last figures, with their time.
    pub fn motion(&self) -> Option<(Duration, Motion)> {
        let time = Some(self.last_frame.load(Acquire)).filter(|&nanos| nanos > 0)?;
        let [confidence, margin_used, shake_before, shake_after] =
            self.motion.each_ref().map(|gauge| f64::from_bits(gauge.load(Relaxed)));
        Some((Duration::from_nanos(time), Motion { confidence, margin_used, shake_before, shake_after }))
    }
}

impl Camera {
    /// Passes on what has been ordered since the last frame. If the settings are in use, they wait for the next.
    pub fn brief(&self, stabilizer: &mut Stabilizer) -> crate::Result<()> {
        if self.live.wants_recentring.swap(false, AcqRel) {
            stabilizer.recentre();
        }
        if self.live.is_tuned.load(Acquire)
            && let Some(state) = self.try_state()
        {
            self.live.is_tuned.store(false, Release);
            stabilizer.adjust(&state.settings)?;
        }
        Ok(())
    }
}
