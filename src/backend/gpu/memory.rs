//! Memory on the device, and pinned memory on the host from which copies run without the CPU.
//!
//! These stand on cudarc's middle layer. Its own buffers tie themselves to one stream, while an engine's are made on
//! one thread's stream and used on another's.

use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::{CudaContext, CudaEvent, result};

use super::{Gpu, failed};
use crate::Result;

/// Bytes on the device, aligned to 256 as TensorRT demands.
pub struct DeviceBuffer {
    address: u64,
    bytes: usize,
    context: Arc<CudaContext>,
}

impl DeviceBuffer {
    pub fn zeroed(gpu: &Gpu, bytes: usize) -> Result<Self> {
        gpu.context().bind_to_thread()?;
        // SAFETY: the context is current, and the memory is cleared before anything can read it.
        let address = unsafe { result::malloc_sync(bytes) }?;
        let buffer = Self { address, bytes, context: gpu.context().clone() };
        buffer.clear(gpu)?;
        Ok(buffer)
    }

    pub fn holding<T: Pod>(gpu: &Gpu, values: &[T]) -> Result<Self> {
        let buffer = Self::zeroed(gpu, size_of_val(values))?;
        buffer.write(gpu, values)?;
        Ok(buffer)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Queues filling it with zeros.
    pub fn clear(&self, gpu: &Gpu) -> Result<()> {
        // SAFETY: the range is this buffer, whose drop waits for queued work.
        Ok(unsafe { result::memset_d8_async(self.address, 0, self.bytes, gpu.stream()?) }?)
    }

    /// Copies from ordinary memory and waits: not for the frame path.
    pub fn write<T: Pod>(&self, gpu: &Gpu, values: &[T]) -> Result<()> {
        // SAFETY: the range is checked, and `values` outlives the wait.
        unsafe { result::memcpy_htod_async(self.room_for(size_of_val(values))?, values, gpu.stream()?) }?;
        gpu.wait()
    }

    /// The address, if `bytes` fit there.
    pub fn room_for(&self, bytes: usize) -> Result<u64> {
        if bytes > self.bytes {
            return Err(failed(format!("a copy of {bytes} bytes does not fit a buffer of {}", self.bytes)));
        }
        Ok(self.address)
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // Both calls fail only in a broken context, which runs nothing any more and has been reported.
        let _ = self.context.synchronize();
        // SAFETY: this owns the memory, and no queued work is left to use it.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

/// Pinned memory through which values go to or come from the device.
pub struct Staging<T> {
    values: NonNull<[T]>,
    /// Marks the end of the last copy. An event that was never recorded counts as passed.
    copied: CudaEvent,
}

// SAFETY: it owns its memory, as a `Box` does.
unsafe impl<T: Send> Send for Staging<T> {}

impl<T: Pod> Staging<T> {
    pub fn new(gpu: &Gpu, length: usize) -> Result<Self> {
        let copied = gpu.context().new_event(None)?;
        // SAFETY: making the event made the context current. No flags: write-combined memory is slow to read.
        let start = unsafe { result::malloc_host(length * size_of::<T>(), 0) }?;
        let start = NonNull::new(start.cast::<T>()).ok_or_else(|| failed("the driver gave no pinned memory"))?;
        // SAFETY: the allocation is this long, and aligned for any type.
        unsafe { start.write_bytes(0, length) };
        Ok(Self { values: NonNull::slice_from_raw_parts(start, length), copied })
    }

    /// The values, once the last copy is over. An error of the work that was queued before it shows here.
    pub fn host(&mut self) -> Result<&mut [T]> {
        self.copied.synchronize()?;
        // SAFETY: no copy is under way, and the borrow keeps another from being queued.
        Ok(unsafe { self.values.as_mut() })
    }

    /// Queues a copy to the start of `target`.
    pub fn upload(&mut self, gpu: &Gpu, target: &DeviceBuffer) -> Result<()> {
        let (address, stream) = (target.room_for(self.bytes())?, gpu.stream()?);
        // SAFETY: the range is checked. The host's side is out of reach until the event, and both drops wait.
        unsafe { result::memcpy_htod_async(address, self.values.as_ref(), stream) }?;
        Ok(self.copied.record(&gpu.stream)?)
    }

    /// Queues a copy from the start of `source`.
    pub fn download(&mut self, gpu: &Gpu, source: &DeviceBuffer) -> Result<()> {
        let (address, stream) = (source.room_for(self.bytes())?, gpu.stream()?);
        // SAFETY: as for `upload`.
        unsafe { result::memcpy_dtoh_async(self.values.as_mut(), address, stream) }?;
        Ok(self.copied.record(&gpu.stream)?)
    }

    fn bytes(&self) -> usize {
        self.values.len() * size_of::<T>()
    }
}

impl<T> Drop for Staging<T> {
    fn drop(&mut self) {
        let _ = self.copied.synchronize();
        // SAFETY: this owns the memory, and no copy is under way.
        let _ = unsafe { result::free_host(self.values.as_ptr().cast()) };
    }
}
