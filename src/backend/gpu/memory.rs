//! Memory on the device, and pinned memory on the host, which the device copies without the CPU.
//!
//! These stand on cudarc's middle layer. Its own buffers tie themselves to one stream, while an engine's are made on
//! one thread's stream and used on another's. Copies are only queued, so they belong inside [`Gpu::complete`].

use std::ops::{Deref, DerefMut};
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
use cudarc::driver::{CudaContext, result, sys};

use super::{Gpu, failed};
use crate::Result;
use crate::frame::Plane;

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
        buffer.write(gpu, 0, values)?;
        Ok(buffer)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Fills it with zeros, and waits.
    pub fn clear(&self, gpu: &Gpu) -> Result<()> {
        // SAFETY: the range is this buffer.
        gpu.complete(|| Ok(unsafe { result::memset_d8_async(self.address, 0, self.bytes, gpu.stream()?) }?))
    }

    /// Copies to `offset` bytes from the start, and waits.
    pub fn write<T: Pod>(&self, gpu: &Gpu, offset: usize, values: &[T]) -> Result<()> {
        let address = self.room_for(offset + size_of_val(values))? + offset as u64;
        // SAFETY: the range is checked, and `values` outlives the wait.
        gpu.complete(|| Ok(unsafe { result::memcpy_htod_async(address, values, gpu.stream()?) }?))
    }

    /// # Safety
    /// `values` must live, and not change, until the stream has been waited for.
    pub unsafe fn upload<T: Pod>(&self, gpu: &Gpu, values: &[T]) -> Result<()> {
        // SAFETY: the range is checked; the rest is the caller's promise.
        Ok(unsafe { result::memcpy_htod_async(self.room_for(size_of_val(values))?, values, gpu.stream()?) }?)
    }

    /// # Safety
    /// `values` must live, and not be used, until the stream has been waited for.
    pub unsafe fn download<T: Pod>(&self, gpu: &Gpu, values: &mut [T]) -> Result<()> {
        // SAFETY: the range is checked; the rest is the caller's promise.
        Ok(unsafe { result::memcpy_dtoh_async(values, self.room_for(size_of_val(values))?, gpu.stream()?) }?)
    }

    /// Queues a copy of all of `source`.
    pub fn copy_from(&self, gpu: &Gpu, source: &Self) -> Result<()> {
        // SAFETY: the range is checked, and both buffers' drops wait for queued work.
        Ok(unsafe {
            result::memcpy_dtod_async(self.room_for(source.bytes)?, source.address, source.bytes, gpu.stream()?)
        }?)
    }

    /// Copies the rows of `plane`, which lies in `bytes`, to rows that are `pitch` apart.
    ///
    /// # Safety
    /// As for [`Self::upload`].
    pub unsafe fn upload_rows(&self, gpu: &Gpu, pitch: usize, plane: &Plane, bytes: &[u8]) -> Result<()> {
        let copy = sys::CUDA_MEMCPY2D {
            srcMemoryType: CU_MEMORYTYPE_HOST,
            srcHost: bytes[plane.bytes()].as_ptr().cast(),
            srcPitch: plane.stride,
            ..self.rows(pitch, plane)?
        };
        // SAFETY: both ranges are checked; the rest is the caller's promise.
        Ok(unsafe { sys::cuMemcpy2DAsync_v2(&copy, gpu.stream()?) }.result()?)
    }

    /// The reverse of [`Self::upload_rows`].
    ///
    /// # Safety
    /// As for [`Self::download`].
    pub unsafe fn download_rows(&self, gpu: &Gpu, pitch: usize, plane: &Plane, bytes: *mut [u8]) -> Result<()> {
        assert!(plane.bytes().end <= bytes.len());
        let start = bytes.cast::<u8>().wrapping_add(plane.offset);
        let copy = sys::CUDA_MEMCPY2D {
            dstMemoryType: CU_MEMORYTYPE_HOST,
            dstHost: start.cast(),
            dstPitch: plane.stride,
            ..self.rows(pitch, plane)?
        };
        // SAFETY: both ranges are checked; the rest is the caller's promise.
        Ok(unsafe { sys::cuMemcpy2DAsync_v2(&copy, gpu.stream()?) }.result()?)
    }

    /// A copy of a plane's rows that has this buffer at both ends. The driver ignores the fields of other kinds of memory.
    fn rows(&self, pitch: usize, plane: &Plane) -> Result<sys::CUDA_MEMCPY2D> {
        let address = self.room_for(pitch * plane.height)?;
        Ok(sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: CU_MEMORYTYPE_DEVICE,
            srcHost: null(),
            srcDevice: address,
            srcArray: null_mut(),
            srcPitch: pitch,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: CU_MEMORYTYPE_DEVICE,
            dstHost: null_mut(),
            dstDevice: address,
            dstArray: null_mut(),
            dstPitch: pitch,
            WidthInBytes: plane.row_bytes(),
            Height: plane.height,
        })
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

/// Values in pinned memory.
pub struct Pinned<T> {
    values: NonNull<[T]>,
    context: Arc<CudaContext>,
}

// SAFETY: it owns its memory, as a `Box` does.
unsafe impl<T: Send> Send for Pinned<T> {}

impl<T: Pod> Pinned<T> {
    pub fn zeroed(gpu: &Gpu, length: usize) -> Result<Self> {
        gpu.context().bind_to_thread()?;
        // SAFETY: the context is current. No flags: write-combined memory is slow to read.
        let start = unsafe { result::malloc_host(length * size_of::<T>(), 0) }?;
        let start = NonNull::new(start.cast::<T>()).ok_or_else(|| failed("the driver gave no pinned memory"))?;
        // SAFETY: the allocation is this long, and aligned for any type.
        unsafe { start.write_bytes(0, length) };
        Ok(Self { values: NonNull::slice_from_raw_parts(start, length), context: gpu.context().clone() })
    }
}

impl<T> Deref for Pinned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: this owns the values, and whoever queues a copy of them waits for it.
        unsafe { self.values.as_ref() }
    }
}

impl<T> DerefMut for Pinned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { self.values.as_mut() }
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        let _ = self.context.bind_to_thread();
        // SAFETY: this owns the memory, and no copy is under way.
        let _ = unsafe { result::free_host(self.values.as_ptr().cast()) };
    }
}

/// Keeps someone else's bytes pinned until it is dropped.
pub struct Registration {
    address: usize,
    context: Arc<CudaContext>,
}

impl Registration {
    /// # Safety
    /// `bytes` must outlive the result.
    pub unsafe fn new(gpu: &Gpu, bytes: &[u8]) -> Result<Self> {
        gpu.context().bind_to_thread()?;
        // SAFETY: registering changes none of the bytes; the rest is the caller's promise.
        unsafe { sys::cuMemHostRegister_v2(bytes.as_ptr().cast_mut().cast(), bytes.len(), 0) }.result()?;
        Ok(Self { address: bytes.as_ptr() as usize, context: gpu.context().clone() })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _ = self.context.bind_to_thread();
        // SAFETY: this address was registered.
        let _ = unsafe { sys::cuMemHostUnregister(self.address as *mut _) };
    }
}
