//! Syncs files on a thread of its own. A sync can take seconds, and meanwhile frames should reach the kernel, where they
//! outlive the process.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Sender, bounded};

/// With this many waiting, the writer waits too.
const MAX_WAITING: usize = 16;

pub struct Syncer {
    files: Sender<Arc<File>>,
    /// Ends at the first failure.
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Syncer {
    pub fn new() -> io::Result<Self> {
        let (files, waiting) = bounded::<Arc<File>>(MAX_WAITING);
        let sync = |file: Arc<File>| match file.sync_data() {
            // Some file systems can't sync a folder, and don't need to.
            Err(_) if file.metadata()?.is_dir() => Ok(()),
            result => result,
        };
        let thread =
            thread::Builder::new().name("sync".into()).spawn(move || waiting.into_iter().try_for_each(sync))?;
        Ok(Self { files, thread: Some(thread) })
    }

    pub fn is_idle(&self) -> bool {
        self.files.is_empty()
    }

    /// Fails if an earlier sync did.
    pub fn sync(&mut self, file: Arc<File>) -> io::Result<()> {
        self.files.send(file).or_else(|_| self.finish())
    }

    /// Waits for all that was asked for.
    pub fn finish(&mut self) -> io::Result<()> {
        self.files = bounded(0).0;
        self.thread.take().and_then(|thread| thread.join().ok()).unwrap_or(Ok(()))
    }
}
