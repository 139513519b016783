//! What became of the frames.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Latency;

/// A number that only rises.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Ordering::Relaxed);
    }
}

/// The counts of one camera.
#[derive(Debug, Default)]
pub struct Counts {
    /// Good frames from the input.
    pub captured: Counter,
    /// Frames that the driver flagged, or that were short or could not be decoded.
    pub damaged: Counter,
    /// Frames that gave way to a newer one before the stabilizer was free.
    pub skipped: Counter,
    /// Frames that were labelled as frozen.
    pub frozen: Counter,
    /// How often the input failed or fell silent.
    pub outages: Counter,
    pub stabilized: Counter,
    /// Frames passed on as they came, for want of a working stabilizer.
    pub unstabilized: Counter,
    /// The stabilizer's own time for a frame.
    pub stabilizer: Latency,
    /// What rings and threads add to that, from the end of capture until an output has the frame in hand.
    pub handover: Latency,
}

#[derive(Debug, Default)]
pub struct OutputCounts {
    pub name: String,
    pub written: Counter,
    /// Frames that this output was too slow for, or failed to take.
    pub dropped: Counter,
    /// Frames that single clients were too slow for, summed over the clients.
    pub withheld: Counter,
    /// From a frame's capture time until this output has taken it.
    pub latency: Latency,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { captured, damaged, skipped, frozen, outages, stabilized, unstabilized, .. } = self;
        write!(f, "captured={} damaged={} skipped={}", captured.get(), damaged.get(), skipped.get())?;
        write!(f, " frozen={} outages={}", frozen.get(), outages.get())?;
        write!(f, " stabilized={} unstabilized={}", stabilized.get(), unstabilized.get())?;
        self.stabilizer.write(f, "stabilizer")?;
        self.handover.write(f, "handover")
    }
}

impl fmt::Display for OutputCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, written, dropped, withheld, latency } = self;
        write!(f, "{name}.written={} {name}.dropped={}", written.get(), dropped.get())?;
        if withheld.get() > 0 {
            write!(f, " {name}.withheld={}", withheld.get())?;
        }
        latency.write(f, name)
    }
}
