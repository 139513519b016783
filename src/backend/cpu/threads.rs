//! The threads of one back end.

use std::sync::Arc;

use rten::{RunOptions, ThreadPool};

/// One pool for both pixels and networks, so that they never compete for the cores. Clones share it.
#[derive(Clone)]
pub struct Threads(Arc<ThreadPool>);

impl Threads {
    /// Zero is one for each core.
    pub fn new(count: usize) -> Self {
        Self(Arc::new(ThreadPool::with_num_threads(count)))
    }

    /// The runtime's pool is one of rayon's, so parallel iterators inside `work` use it.
    pub fn run<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.0.run(work)
    }

    pub(super) fn options(&self) -> RunOptions {
        RunOptions::default().with_thread_pool(Some(self.0.clone()))
    }
}
