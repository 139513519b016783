//! Brings the GPU path up: nothing comes from here that has not passed its self-check.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use super::cache::Cache;
use super::gpu::{Gpu, GpuPixels};
use super::tensorrt::{Builder, Engines, TensorRt, failed};
use super::{Request, check};
use crate::Result;
use crate::models::Models;

pub fn pixels(request: &Request, cache: &Cache) -> Result<GpuPixels> {
    let gpu = if request.live { Gpu::open(cache)?.sleeping()? } else { Gpu::open(cache)? };
    check::verdict("cuda", &check::kernels(&gpu, check::small(&request.layout)?)?)?;
    GpuPixels::new(&gpu, request.layout, request.slots)
}

/// Engines for the first target that works.
fn engines(gpu: &Gpu, models: &Models, cache: &Cache, cancel: &AtomicBool) -> Result<Engines> {
    let tensorrt = TensorRt::find()?;
    let attempt = |target| {
        let mut engines = Builder { tensorrt, target, models, cache, cancel }.engines(gpu)?;
        check::verdict("tensorrt", &check::engines(gpu, &mut engines, models)?)?;
        Ok(engines)
    };
    let targets = tensorrt.targets();
    targets[1..].iter().fold(attempt(targets[0]), |best, &next| best.or_else(|error| attempt(next).or(Err(error))))
}

/// Engines that a thread is loading or building, and checking.
pub struct Pending {
    thread: Option<JoinHandle<Result<Engines>>>,
    cancel: Arc<AtomicBool>,
}

impl Pending {
    pub fn start(gpu: &Gpu, models: &Models, cache: &Cache) -> Result<Self> {
        let cancel = Arc::new(AtomicBool::new(false));
        let (gpu, models, cache, flag) = (gpu.with_new_stream()?, models.clone(), cache.clone(), cancel.clone());
        // TensorRT's compiler is mostly run on a main thread, whose stack is four times that of a Rust thread.
        let thread = thread::Builder::new().name("engines".into()).stack_size(8 << 20);
        let thread = thread.spawn(move || engines(&gpu, &models, &cache, &flag));
        Ok(Self { thread: Some(thread.map_err(|error| failed(format!("cannot start a thread: {error}")))?), cancel })
    }

    /// The outcome, once, when it is there. Never waits.
    pub fn poll(&mut self) -> Option<Result<Engines>> {
        self.thread.as_ref()?.is_finished().then(|| self.wait())
    }

    pub fn wait(&mut self) -> Result<Engines> {
        let outcome = self.thread.take().and_then(|thread| thread.join().ok());
        outcome.unwrap_or_else(|| Err(failed("the thread that builds the engines panicked")))
    }

    pub fn cancel(&self) {
        self.cancel.store(true, Ordering::Relaxed);
    }
}

impl Drop for Pending {
    /// Waits for the thread: a process that exits tears TensorRT down under any build that is still running.
    fn drop(&mut self) {
        self.cancel();
        let _ = self.wait();
    }
}
