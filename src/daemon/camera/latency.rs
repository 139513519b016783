//! How long recent frames took.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use crate::statistics::percentile;

/// Frames that are remembered: about half a minute's.
const WINDOW: usize = 1024;

/// Recording neither locks nor allocates.
#[derive(Debug)]
pub struct Latency {
    micros: [AtomicU32; WINDOW],
    count: AtomicUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percentiles {
    pub p50: Duration,
    pub p99: Duration,
}

impl Default for Latency {
    fn default() -> Self {
        Self { micros: [const { AtomicU32::new(0) }; WINDOW], count: AtomicUsize::new(0) }
    }
}

impl Latency {
    pub fn record(&self, time: Duration) {
        let index = self.count.fetch_add(1, Relaxed) % WINDOW;
        self.micros[index].store(time.as_micros().try_into().unwrap_or(u32::MAX), Relaxed);
    }

    /// `None` before the first frame.
    pub fn percentiles(&self) -> Option<Percentiles> {
        let recorded = self.micros.iter().take(self.count.load(Relaxed));
        let micros: Vec<_> = recorded.map(|micros| f64::from(micros.load(Relaxed))).collect();
        let at = |percent| Duration::from_micros(percentile(micros.iter().copied(), percent).round() as u64);
        (!micros.is_empty()).then(|| Percentiles { p50: at(50.0), p99: at(99.0) })
    }

    /// Adds ` NAME.p50_us=… NAME.p99_us=…` to a line of counts.
    pub fn write(&self, f: &mut fmt::Formatter<'_>, name: impl fmt::Display) -> fmt::Result {
        let Some(Percentiles { p50, p99 }) = self.percentiles() else { return Ok(()) };
        write!(f, " {name}.p50_us={} {name}.p99_us={}", p50.as_micros(), p99.as_micros())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_of_the_last_frames() {
        let (latency, millis) = (Latency::default(), Duration::from_millis);
        assert_eq!(latency.percentiles(), None);
        (0..=200).rev().for_each(|time| latency.record(millis(time)));
        assert_eq!(latency.percentiles(), Some(Percentiles { p50: millis(100), p99: millis(198) }));
        (0..WINDOW).for_each(|_| latency.record(millis(7)));
        assert_eq!(latency.percentiles(), Some(Percentiles { p50: millis(7), p99: millis(7) }));
    }
}
