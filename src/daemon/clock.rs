//! The daemon's one clock, and waits that a stop cuts short.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// `CLOCK_MONOTONIC`, the clock of V4L2's timestamps. `Instant` reads it too, but hides its value.
pub fn now() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).expect("every Linux has this clock").into()
}

/// Tells threads to end. Whoever raises it then unparks them.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Release);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    /// Parks until `poll` has something, the deadline has passed or the stop is raised.
    pub fn wait_for<T>(&self, deadline: Duration, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
        while !self.is_raised() {
            if let Some(found) = poll() {
                return Some(found);
            }
            thread::park_timeout(deadline.checked_sub(now())?);
        }
        None
    }

    pub fn sleep_until(&self, deadline: Duration) {
        self.wait_for(deadline, || None::<()>);
    }
}
