//! What the rest of the daemon can learn of one camera's pipeline, and ask of it.

mod counts;
mod geometry;
mod health;
mod latency;
mod live;
mod output;
mod stream;

use std::fmt;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

pub use self::counts::{Counter, Counts, OutputCounts};
pub use self::geometry::GeometryFeed;
pub use self::health::Health;
pub use self::latency::Latency;
use self::live::Live;
pub use self::live::Motion;
pub use self::output::{OutputHandle, OutputStatus, Target};
pub use self::stream::Stream;
use crate::{BackendKind, Settings};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Signal {
    /// The camera is absent or silent.
    #[default]
    Missing,
    Live,
    /// The camera sends one picture over and over.
    Frozen,
}

/// One camera. The frame path touches only its atomics, unless something has changed.
pub struct Camera {
    pub name: String,
    pub counts: Counts,
    /// Raised by the capture thread, with or without a frame, and by any output's.
    pub capture_pulse: Counter,
    pub output_pulse: Counter,
    pub live: Live,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub signal: Signal,
    pub stream: Option<Stream>,
    pub backend: Option<BackendKind>,
    pub settings: Settings,
    pub outputs: Vec<Arc<OutputHandle>>,
    pub faults: Vec<String>,
    /// A fault that only a new process can mend.
    pub needs_restart: Option<&'static str>,
}

impl Camera {
    pub fn new(name: &str, settings: Settings) -> Self {
        Self {
            name: name.into(),
            counts: Counts::default(),
            capture_pulse: Counter::default(),
            output_pulse: Counter::default(),
            live: Live::default(),
            state: Mutex::new(State { settings, ..State::default() }),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// For the frame path, which must not wait.
    pub fn try_state(&self) -> Option<MutexGuard<'_, State>> {
        self.state.try_lock()
    }

    pub fn signal(&self) -> Signal {
        self.state().signal
    }

    /// What the input gives, or gave last. `None` if it has never been there.
    pub fn stream(&self) -> Option<Stream> {
        self.state().stream.clone()
    }

    /// `None` while frames pass unstabilized.
    pub fn backend(&self) -> Option<BackendKind> {
        self.state().backend
    }

    pub fn settings(&self) -> Settings {
        self.state().settings.clone()
    }

    pub fn outputs(&self) -> Vec<Arc<OutputHandle>> {
        self.state().outputs.clone()
    }

    /// What is wrong now, a line for each fault, oldest first.
    pub fn faults(&self) -> Vec<String> {
        self.state().faults.clone()
    }
}

/// All counts on one line.
impl fmt::Display for Camera {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "camera={} {}", self.name, self.counts)?;
        self.outputs().iter().try_for_each(|output| write!(f, " {}", output.counts))
    }
}
