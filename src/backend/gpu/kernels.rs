//! The kernels' module on the device, and their parameters, which mirror the structs in kernels/.
//!
//! Launches go through cudarc's middle layer, because its launch builder allocates each time.

use std::ffi::CStr;
use std::sync::Arc;

use cudarc::driver::{CudaContext, result, sys};

use super::nvrtc::{Nvrtc, SOURCE};
use super::{Facts, Gpu};
use crate::Result;
use crate::backend::cache::Cache;

/// A warp of 32 threads lies along a row, so that its reads and writes fall into few lines of memory.
const BLOCK: (u32, u32, u32) = (32, 8, 1);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ShrinkAxis {
    pub first: u64,
    pub weights: u64,
    pub taps: i32,
    pub size: i32,
    pub step: i32,
}

#[repr(C)]
pub struct ShrinkJob {
    pub luma: u64,
    pub working: u64,
    pub across: ShrinkAxis,
    pub down: ShrinkAxis,
    pub pitch: i32,
}

#[repr(C)]
pub struct WarpJob {
    pub source: u64,
    pub output: u64,
    pub cells: u64,
    pub columns: i32,
    pub rows: i32,
    pub width: i32,
    pub height: i32,
    pub pitch: i32,
    pub half_pixel_across: f32,
    pub half_pixel_down: f32,
}

// The sizes of the parameters in the compiled kernels.
const _: () = assert!(size_of::<ShrinkJob>() == 88 && size_of::<WarpJob>() == 56);

struct Module {
    handle: sys::CUmodule,
    context: Arc<CudaContext>,
}

impl Module {
    fn load(context: &Arc<CudaContext>, image: &[u8]) -> Result<Self> {
        context.bind_to_thread()?;
        // SAFETY: the image is NVRTC's, which the cache has checked, and the context is current.
        let handle = unsafe { result::module::load_data(image.as_ptr().cast()) }?;
        Ok(Self { handle, context: context.clone() })
    }

    fn function(&self, name: &CStr) -> Result<sys::CUfunction> {
        // SAFETY: the module is loaded.
        Ok(unsafe { result::module::get_function(self.handle, name.into()) }?)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let _ = self.context.synchronize();
        // SAFETY: none of its kernels is queued any more.
        let _ = unsafe { result::module::unload(self.handle) };
    }
}

pub struct Kernels {
    shrink: sys::CUfunction,
    warp_planar: sys::CUfunction,
    warp_interleaved: sys::CUfunction,
    _module: Module,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Kernels {}
// SAFETY: as above, and launching changes nothing in them.
unsafe impl Sync for Kernels {}

impl Kernels {
    pub fn load(context: &Arc<CudaContext>, facts: &Facts, cache: &Cache) -> Result<Self> {
        let nvrtc = Nvrtc::find(facts.cuda / 1000, facts.architecture)?;
        let tools = format!("evenkeel {}, NVRTC {:?}, {facts}", env!("CARGO_PKG_VERSION"), nvrtc.version);
        let compile = || nvrtc.compile(SOURCE, facts.architecture);
        let key = [SOURCE.as_bytes(), tools.as_bytes()];
        let module = cache.get("kernels", &key, compile, |image| Module::load(context, image))?;
        Ok(Self {
            shrink: module.function(c"shrink")?,
            warp_planar: module.function(c"warp_planar")?,
            warp_interleaved: module.function(c"warp_interleaved")?,
            _module: module,
        })
    }
}

impl ShrinkJob {
    /// # Safety
    /// The addresses must be of live device buffers as large as the sizes say.
    pub unsafe fn launch(mut self, gpu: &Gpu) -> Result<()> {
        let threads = (self.across.size as u32, self.down.size as u32);
        // SAFETY: this is the kernel's parameter; the rest is the caller's promise.
        unsafe { launch(gpu, gpu.kernels.shrink, threads, &mut self) }
    }
}

impl WarpJob {
    /// # Safety
    /// The addresses must be of live device buffers as large as the sizes say, for pixels of one or two `channels`.
    pub unsafe fn launch(mut self, gpu: &Gpu, channels: usize) -> Result<()> {
        let kernel = if channels == 1 { gpu.kernels.warp_planar } else { gpu.kernels.warp_interleaved };
        let threads = ((self.width as u32 * channels as u32).div_ceil(4), self.height as u32);
        // SAFETY: this is both kernels' parameter; the rest is the caller's promise.
        unsafe { launch(gpu, kernel, threads, &mut self) }
    }
}

/// # Safety
/// `job` must be the kernel's one parameter, and valid for it. The driver copies it before this returns.
unsafe fn launch<Job>(gpu: &Gpu, kernel: sys::CUfunction, threads: (u32, u32), job: &mut Job) -> Result<()> {
    let grid = (threads.0.div_ceil(BLOCK.0), threads.1.div_ceil(BLOCK.1), 1);
    // SAFETY: passed on to the caller.
    Ok(unsafe { result::launch_kernel(kernel, grid, BLOCK, 0, gpu.stream()?, &mut [std::ptr::from_mut(job).cast()]) }?)
}
