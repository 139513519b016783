//! Work that is recorded once and queued by one call, which spares the host hundreds of launches.

use cudarc::driver::{result, sys};

use super::Gpu;
use crate::Result;

pub struct Graph(sys::CUgraphExec);

// SAFETY: the handle may be used from any thread on which its context is current.
unsafe impl Send for Graph {}

impl Graph {
    /// Records what `queue` puts on the stream, with its addresses. None of it runs.
    pub fn record(gpu: &Gpu, queue: impl FnOnce() -> Result<()>) -> Result<Self> {
        let stream = gpu.stream()?;
        // SAFETY: the stream is live, the capture is always ended, and a launchable graph needs its source no more.
        unsafe {
            // In the default mode, another camera's thread could not allocate meanwhile.
            result::stream::begin_capture(stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
            let queued = queue();
            let source = result::stream::end_capture(stream)?;
            let graph =
                queued.and_then(|()| Ok(result::graph::instantiate(source, sys::CUgraphInstantiate_flags_enum(0))?));
            let _ = result::graph::destroy(source);
            graph.map(Self)
        }
    }

    /// # Safety
    /// All that the recorded work uses must live, and be left alone, until it has run.
    pub unsafe fn launch(&self, gpu: &Gpu) -> Result<()> {
        // SAFETY: passed on to the caller.
        Ok(unsafe { result::graph::launch(self.0, gpu.stream()?) }?)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this owns the graph, and the driver keeps one that is running until it ends.
        let _ = unsafe { result::graph::exec_destroy(self.0) };
    }
}
