//! What the rest of the daemon can learn of one camera's pipeline, and ask of it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::counts::{Counter, Counts, OutputCounts};
use super::source::Stream;
use super::{Error, Result};
use crate::{BackendKind, Settings};

/// Commands that may wait for the next frame.
const MAX_COMMANDS: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Signal {
    /// The camera is absent or silent.
    #[default]
    Missing,
    Live,
    /// The camera sends one picture over and over.
    Frozen,
}

/// What the stabilizer's thread does before its next frame.
#[derive(Debug)]
pub enum Command {
    /// Take up [`Camera::settings`].
    Tune,
}

/// One camera. The frame path touches only its atomics, unless something has changed.
pub struct Camera {
    pub name: String,
    pub counts: Counts,
    /// Raised by the capture thread, with or without a frame, and by any output's.
    pub(super) capture_pulse: Counter,
    pub(super) output_pulse: Counter,
    pub(super) commands: (Sender<Command>, Receiver<Command>),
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
            commands: bounded(MAX_COMMANDS),
            state: Mutex::new(State { settings, ..State::default() }),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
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

    /// Changes the stabilizer's settings from the next frame on. A bad value changes nothing.
    pub fn tune(&self, change: impl FnOnce(&mut Settings)) -> Result<()> {
        let mut state = self.state();
        let mut settings = state.settings.clone();
        change(&mut settings);
        settings.check()?;
        self.command(Command::Tune)?;
        state.settings = settings;
        Ok(())
    }

    /// Never waits.
    pub(super) fn command(&self, command: Command) -> Result<()> {
        let busy = |_| Error::Config(format!("{MAX_COMMANDS} commands are already waiting for the next frame"));
        self.commands.0.try_send(command).map_err(busy)
    }
}

/// All counts on one line.
impl fmt::Display for Camera {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "camera={} {}", self.name, self.counts)?;
        self.outputs().iter().try_for_each(|output| write!(f, " {output}"))
    }
}
