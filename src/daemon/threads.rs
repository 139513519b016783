//! The stages' threads, and their end.

use std::ops::Deref;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;

use super::clock::Stop;
use super::error::{Error, Result};

/// How long a stop waits for a stage that is stuck in a driver or a pipe.
const GRACE: Duration = Duration::from_secs(2);

/// Stops its threads when it is dropped.
pub struct Threads {
    spawner: Spawner,
    /// Each thread holds a sender, so this is disconnected when all have ended.
    running: Receiver<()>,
}

#[derive(Clone)]
pub struct Spawner {
    stop: Stop,
    threads: Arc<Mutex<Vec<Thread>>>,
    running: Sender<()>,
}

impl Threads {
    pub fn new() -> Self {
        let (sender, running) = bounded(0);
        Self { spawner: Spawner { stop: Stop::default(), threads: Arc::default(), running: sender }, running }
    }
}

impl Deref for Threads {
    type Target = Spawner;

    fn deref(&self) -> &Spawner {
        &self.spawner
    }
}

impl Spawner {
    pub fn spawn(&self, name: &str, work: impl FnOnce(&Stop) + Send + 'static) -> Result<()> {
        let (stop, running) = (self.stop.clone(), self.running.clone());
        // Held from before the start, so that a stop either wakes this thread or is seen by it.
        let mut threads = self.threads.lock();
        let handle = thread::Builder::new().name(name.into()).spawn(move || {
            work(&stop);
            drop(running);
        });
        threads.push(handle.map_err(Error::Thread)?.thread().clone());
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop.raise();
        self.threads.lock().iter().for_each(Thread::unpark);
        self.spawner.running = bounded(0).0;
        if self.running.recv_timeout(GRACE).is_err_and(|error| error.is_timeout()) {
            tracing::warn!("a stage is still busy after {GRACE:?}, and is left behind");
        }
    }
}
