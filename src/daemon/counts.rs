//! What became of the frames.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A number that one thread raises and any may read.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn add(&self, count: u64) {
        self.0.fetch_add(count, Ordering::Relaxed);
    }
}

/// The counts of one run. They print as one line.
#[derive(Debug, Default)]
pub struct Counts {
    /// Good frames from the input.
    pub captured: Counter,
    /// Frames that the driver flagged, or that were short or could not be decoded.
    pub damaged: Counter,
    /// Frames that gave way to a newer one before the stabilizer was free.
    pub skipped: Counter,
    /// How often the input failed.
    pub outages: Counter,
    pub stabilized: Counter,
    /// Frames passed on as they came, for want of a working stabilizer.
    pub unstabilized: Counter,
    pub outputs: Vec<Arc<OutputCounts>>,
}

#[derive(Debug, Default)]
pub struct OutputCounts {
    pub name: &'static str,
    pub written: Counter,
    /// Frames that this output was too slow for, or failed to take.
    pub dropped: Counter,
    /// Frames that single clients were too slow for, summed over the clients.
    pub withheld: Counter,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { captured, damaged, skipped, outages, stabilized, unstabilized, outputs } = self;
        write!(f, "captured={} damaged={} skipped={}", captured.get(), damaged.get(), skipped.get())?;
        write!(f, " outages={} stabilized={} unstabilized={}", outages.get(), stabilized.get(), unstabilized.get())?;
        for output in outputs {
            let OutputCounts { name, written, dropped, withheld } = &**output;
            write!(f, " {name}.written={} {name}.dropped={}", written.get(), dropped.get())?;
            if withheld.get() > 0 {
                write!(f, " {name}.withheld={}", withheld.get())?;
            }
        }
        Ok(())
    }
}
