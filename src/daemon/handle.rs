//! What the rest of the daemon can learn of one camera's pipeline, and ask of it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};

use super::control::Live;
use super::counts::{Counter, Counts, OutputCounts};
use super::source::Stream;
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
    pub(super) capture_pulse: Counter,
    pub(super) output_pulse: Counter,
    pub(super) live: Live,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub signal: Signal,
    pub stream: Option<Stream>,
    pub backend: Option<BackendKind>,
    pub settings: Settings,
    pub outputs: Vec<Arc<OutputCounts>>,
    pub output_handles: Vec<Arc<super::output::OutputHandle>>,
    pub faults: Vec<String>,
    /// A fault that only a new process can mend.
    pub needs_restart: Option<&'static str>,
}

impl Camera {
    pub(super) fn new(name: &str, settings: Settings) -> Self {
        Self {
            name: name.into(),
            counts: Counts::default(),
            capture_pulse: Counter::default(),
            output_pulse: Counter::default(),
            live: Live::default(),
            state: Mutex::new(State { settings, ..State::default() }),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For the frame path, which must not wait.
    pub(super) fn try_state(&self) -> Option<MutexGuard<'_, State>> {
        match self.state.try_lock() {
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            locked => locked.ok(),
        }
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

    pub fn outputs(&self) -> Vec<Arc<OutputCounts>> {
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
        self.outputs().iter().try_for_each(|output| write!(f, " {output}"))
    }
}
