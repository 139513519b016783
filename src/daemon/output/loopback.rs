//! A v4l2loopback device, which other programs open as a webcam.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::Output;
use super::convert::Converter;
use crate::Frame;
use crate::daemon::source::Stream;
use crate::daemon::v4l2::{self, Node, OUTPUT, sys};
use crate::daemon::{Error, Result};

pub struct Loopback {
    path: PathBuf,
    stream: Stream,
    converter: Converter,
    /// `None` after a failure.
    device: Option<Device>,
}

struct Device {
    node: Node,
    stride: usize,
    yuyv: Vec<u8>,
}

impl Loopback {
    pub fn open(path: &Path, stream: Stream) -> Result<Self> {
        let converter = Converter::new(stream.video.layout.width());
        let mut loopback = Self { path: path.into(), stream, converter, device: None };
        loopback.device = Some(loopback.attach().map_err(|error| loopback.failure(&error))?);
        Ok(loopback)
    }

    fn attach(&self) -> io::Result<Device> {
        // With exclusive_caps=1 the OUTPUT capability comes and goes, so we don't ask for it but try.
        let node = Node::open(&self.path)?;
        // Version 0.12 lets two writers interleave their frames.
        node.file.try_lock().map_err(|_| io::Error::other("another evenkeel is writing to it"))?;
        let asked @ (_, width, height) =
            (*b"YUYV", self.stream.video.layout.width() & !1, self.stream.video.layout.height());
        let format = node.set_format(OUTPUT, asked, |format| {
            format.colorspace = sys::v4l2_colorspace_V4L2_COLORSPACE_SRGB;
            format.__bindgen_anon_1.ycbcr_enc = sys::v4l2_ycbcr_encoding_V4L2_YCBCR_ENC_601;
            format.quantization = sys::v4l2_quantization_V4L2_QUANTIZATION_LIM_RANGE;
        });
        let format = format.map_err(|error| match error.raw_os_error() {
            Some(libc::EBUSY) => io::Error::other("another program is using it"),
            Some(libc::EINVAL | libc::ENOTTY) => io::Error::other("it takes no video; is it a v4l2loopback device?"),
            _ => error,
        })?;
        // While anyone has it open, the device keeps its format and reports success.
        if v4l2::picture(&format) != asked {
            let (has, asked) = (v4l2::describe(v4l2::picture(&format)), v4l2::describe(asked));
            return Err(io::Error::other(format!("it stays at {has}, not {asked}; close the programs that use it")));
        }
        node.set_rate(OUTPUT, self.stream.fps());
        // Without this, version 0.12 never takes a writer again. Later versions refuse it, and don't need it.
        let _ = node.stream_on(|direction| *direction = OUTPUT);
        // The reported size is rounded up to whole pages.
        let stride = (format.bytesperline as usize).max(2 * width);
        tracing::info!("writing {} to {:?}", v4l2::describe(asked), self.path);
        Ok(Device { node, stride, yuyv: vec![0; stride * height] })
    }

    fn send(&mut self, frame: &Frame) -> io::Result<()> {
        let mut device = self.device.take().map_or_else(|| self.attach(), Ok)?;
        self.converter.write_yuyv(frame, &mut device.yuyv, device.stride);
        // Each write is one frame, so the rest of a short one must not follow.
        if device.node.file.write(&device.yuyv)? != device.yuyv.len() {
            return Err(io::Error::other("it took only part of a frame"));
        }
        self.device = Some(device);
        Ok(())
    }

    fn failure(&self, error: &io::Error) -> Error {
        let hint = if error.kind() == io::ErrorKind::NotFound { "; is the v4l2loopback module loaded?" } else { "" };
        Error::Loopback { path: self.path.clone(), reason: format!("{error}{hint}") }
    }
}

impl Output for Loopback {
    fn write(&mut self, frame: &Arc<Frame>, _: Duration) -> Result<()> {
        self.send(frame).map_err(|error| self.failure(&error))
    }
}
