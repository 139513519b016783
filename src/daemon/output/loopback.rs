//! A v4l2loopback device, which other programs open as a webcam.
//!
//! Frames are converted straight into the driver's buffers and queued, which alone keeps their capture times. No version
//! from 0.12 to 0.15 needs a buffer dequeued before it is queued again, and before 0.14 that would return the newest one.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use memmap2::MmapMut;

use super::feed::Output;
use crate::Frame;
use crate::daemon::error::{Error, Result};
use crate::daemon::picture::Converter;
use crate::daemon::v4l2::{self, Node, OUTPUT, sys};

const MMAP: u32 = sys::v4l2_memory_V4L2_MEMORY_MMAP;
/// The driver grants its `max_buffers`. Asking for fewer would lower the count for readers too.
const ALL_BUFFERS: u32 = 32;

pub struct Loopback {
    path: PathBuf,
    size: (usize, usize),
    fps: f64,
    converter: Converter,
    /// `None` after a failure.
    device: Option<Device>,
}

struct Device {
    /// Each with its offset. They are unmapped before the node is closed.
    buffers: Vec<(u32, MmapMut)>,
    node: Node,
    stride: usize,
    next: usize,
}

impl Loopback {
    pub fn new(path: &Path, size: (usize, usize), fps: f64) -> Self {
        Self { path: path.into(), size, fps, converter: Converter::new(size.0), device: None }
    }

    pub fn attach(&mut self) -> Result<()> {
        self.device = Some(self.open().map_err(|error| self.failure(&error))?);
        Ok(())
    }

    fn open(&self) -> io::Result<Device> {
        // With exclusive_caps=1 the OUTPUT capability comes and goes, so the driver is known by its name.
        let node = Node::open(&self.path)?;
        if !node.query_capabilities(|_| {})?.driver.starts_with(b"v4l2 loopback") {
            return Err(io::Error::other("it has another driver; is it a v4l2loopback device?"));
        }
        // Version 0.12 lets two writers interleave their frames.
        node.file.try_lock().map_err(|_| io::Error::other("another evenkeel is writing to it"))?;
        let asked @ (_, width, height) = (*b"YUYV", self.size.0, self.size.1);
        let format = node.set_output_format(asked, |format| {
            format.colorspace = sys::v4l2_colorspace_V4L2_COLORSPACE_SRGB;
            format.__bindgen_anon_1.ycbcr_enc = sys::v4l2_ycbcr_encoding_V4L2_YCBCR_ENC_601;
            format.quantization = sys::v4l2_quantization_V4L2_QUANTIZATION_LIM_RANGE;
        })?;
        // While anyone has it open, the device keeps its format and reports success.
        if v4l2::picture(&format) != asked {
            let (has, asked) = (v4l2::describe(v4l2::picture(&format)), v4l2::describe(asked));
            return Err(io::Error::other(format!("it stays at {has}, not {asked}; close the programs that use it")));
        }
        node.set_rate(OUTPUT, self.fps);
        // The reported size is rounded up to whole pages.
        let stride = (format.bytesperline as usize).max(2 * width);
        let granted = node.request_buffers(|ask| (ask.count, ask.type_, ask.memory) = (ALL_BUFFERS, OUTPUT, MMAP))?;
        let mut device = Device { buffers: Vec::new(), node, stride, next: 0 };
        for index in 0..granted.count.clamp(1, ALL_BUFFERS) as usize {
            let (offset, length) = device.locate(index)?;
            if length < stride * height {
                return Err(io::Error::other("its buffers are too small; close the programs that use it"));
            }
            device.buffers.push((offset, device.node.map(offset, length)?));
        }
        device.node.stream_on(|direction| *direction = OUTPUT)?;
        tracing::info!("writing {} to {:?}", v4l2::describe(asked), self.path);
        Ok(device)
    }

    fn send(&mut self, frame: &Frame, time: Duration) -> io::Result<()> {
        let mut device = self.device.take().map_or_else(|| self.open(), Ok)?;
        // Before 0.14 a reader can lower the number of buffers at any time, and higher indices then wrap around.
        let index = device.next % device.buffers.len();
        let (offset, _) = device.locate(index)?;
        let index = device.buffers.iter().position(|buffer| buffer.0 == offset).unwrap_or(index);
        let length = device.stride * self.size.1;
        self.converter.write_yuyv(frame, &mut device.buffers[index].1[..length], device.stride);
        device.node.queue_buffer(|buffer| {
            name(buffer, index);
            (buffer.bytesused, buffer.field) = (length as u32, sys::v4l2_field_V4L2_FIELD_NONE);
            (buffer.timestamp.tv_sec, buffer.timestamp.tv_usec) = (time.as_secs() as _, time.subsec_micros().into());
        })?;
        device.next = index + 1;
        self.device = Some(device);
        Ok(())
    }

    fn failure(&self, error: &io::Error) -> Error {
        let reason = match error.raw_os_error() {
            Some(libc::ENOENT) => format!("{error}; is the v4l2loopback module loaded?"),
            // From 0.14, a device that has a writer is no output to others.
            Some(libc::EBUSY | libc::EINVAL) => "another program is using it".into(),
            _ => error.to_string(),
        };
        Error::Loopback { path: self.path.clone(), reason }
    }
}

impl Device {
    /// A buffer's offset and length.
    fn locate(&self, index: usize) -> io::Result<(u32, usize)> {
        let buffer = self.node.query_buffer(|buffer| name(buffer, index))?;
        // SAFETY: `offset` is the member that MMAP buffers use.
        Ok((unsafe { buffer.m.offset }, buffer.length as usize))
    }
}

fn name(buffer: &mut sys::v4l2_buffer, index: usize) {
    (buffer.index, buffer.type_, buffer.memory) = (index as u32, OUTPUT, MMAP);
}

impl Output for Loopback {
    fn write(&mut self, frame: &Arc<Frame>, time: Duration) -> Result<()> {
        self.send(frame, time).map_err(|error| self.failure(&error))
    }
}
