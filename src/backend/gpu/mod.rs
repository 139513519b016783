//! The CUDA side of the pixel seam, and the device that it shares with the TensorRT engines.

mod graph;
mod kernels;
pub(super) mod memory;
pub mod nvrtc;
mod pixels;

use std::fmt;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute};
use cudarc::driver::{CudaContext, CudaEvent, CudaStream, DriverError};
pub(super) use graph::Graph;
use kernels::Kernels;
pub use pixels::GpuPixels;

use super::cache::Cache;
use crate::{Error, Result};

/// JetPack 5's CUDA, in the driver's notation. An older driver lacks calls, and cudarc panics on a missing one.
const OLDEST_CUDA: i32 = 11040;

/// What tells one GPU from another, as far as compiled code cares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Facts {
    pub name: String,
    /// The compute capability as in `sm_87`.
    pub architecture: i32,
    pub multiprocessors: i32,
    /// The newest CUDA that the driver supports: 12060 is 12.6.
    pub cuda: i32,
}

impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, architecture, multiprocessors, cuda } = self;
        write!(f, "{name} (sm_{architecture}, {multiprocessors} multiprocessors, {})", cuda_name(*cuda))
    }
}

/// The first CUDA device, with the kernels loaded and one stream on which all work is queued. Clones share the stream.
///
/// The context is the device's primary one, which TensorRT uses too, so both see the same memory.
#[derive(Clone)]
pub struct Gpu {
    stream: Arc<CudaStream>,
    /// What a waiting thread sleeps on. Without it the thread spins, which is a little quicker.
    alarm: Option<Arc<CudaEvent>>,
    kernels: Arc<Kernels>,
    facts: Facts,
}

impl Gpu {
    pub fn open(cache: &Cache) -> Result<Self> {
        let cuda = driver_version()?;
        let context = CudaContext::new(0).map_err(|error| match error.0 {
            sys::CUresult::CUDA_ERROR_NO_DEVICE => unavailable("no NVIDIA GPU was found"),
            _ => error.into(),
        })?;
        let (major, minor) = context.compute_capability()?;
        let multiprocessors = context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let facts = Facts { name: context.name()?, architecture: 10 * major + minor, multiprocessors, cuda };
        let kernels = Arc::new(Kernels::load(&context, &facts, cache)?);
        Ok(Self { stream: context.new_stream()?, alarm: None, kernels, facts })
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// The same device with a stream of its own, for another thread.
    pub(super) fn with_new_stream(&self) -> Result<Self> {
        let gpu = Self { stream: self.context().new_stream()?, ..self.clone() };
        if self.alarm.is_some() { gpu.sleeping() } else { Ok(gpu) }
    }

    /// Makes waits sleep, which leaves the core to others.
    pub(super) fn sleeping(self) -> Result<Self> {
        let alarm = self.context().new_event(Some(sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC))?;
        Ok(Self { alarm: Some(Arc::new(alarm)), ..self })
    }

    pub(super) fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    /// The stream, after making the context current: a stabilizer may move from one thread to another.
    pub(super) fn stream(&self) -> Result<sys::CUstream> {
        self.context().bind_to_thread()?;
        Ok(self.stream.cu_stream())
    }

    /// Calls `queue` and waits for the stream. It waits even if that fails, since the device may be using host memory.
    pub(super) fn complete(&self, queue: impl FnOnce() -> Result<()>) -> Result<()> {
        let queued = queue();
        let waited = match &self.alarm {
            Some(alarm) => alarm.record(&self.stream).and_then(|()| alarm.synchronize()),
            None => self.stream.synchronize(),
        };
        queued.and(Ok(waited?))
    }
}

fn driver_version() -> Result<i32> {
    // SAFETY: this only loads NVIDIA's driver library.
    if !unsafe { sys::is_culib_present() } {
        return Err(unavailable("no NVIDIA driver was found (libcuda.so.1)"));
    }
    let mut version = 0;
    // SAFETY: it writes one integer, and may be called before the driver is initialized.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    if version < OLDEST_CUDA {
        let (has, needs) = (cuda_name(version), cuda_name(OLDEST_CUDA));
        return Err(unavailable(format!("the driver has {has}, but {needs} or later is needed")));
    }
    Ok(version)
}

fn cuda_name(version: i32) -> String {
    format!("CUDA {}.{}", version / 1000, version % 1000 / 10)
}

fn unavailable(reason: impl Into<String>) -> Error {
    Error::Unavailable { backend: "cuda", reason: reason.into() }
}

fn failed(reason: impl Into<String>) -> Error {
    Error::Backend { backend: "cuda", reason: reason.into() }
}

impl From<DriverError> for Error {
    /// Asks the driver for the words, since it knows codes that are newer than cudarc's list.
    fn from(error: DriverError) -> Self {
        let words = error.error_string().map_or("no description".into(), |words| words.to_string_lossy());
        failed(format!("CUDA error {}: {words}", error.0 as u32))
    }
}
