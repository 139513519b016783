//! V4L2 ioctls with their types checked, for cameras and for the loopback device.
//!
//! The structures and request numbers are the `v4l` crate's. Its higher layer is not used: it panics on a card name
//! that is cut inside a character, on an unknown colour space and when a failed stream is dropped, it doesn't report
//! the YCbCr matrix, and it trusts the driver's buffer index.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use memmap2::{MmapMut, MmapOptions};
pub use v4l::v4l_sys as sys;
use v4l::v4l2::vidioc;

pub const CAPTURE: u32 = sys::v4l2_buf_type_V4L2_BUF_TYPE_VIDEO_CAPTURE;
pub const CAPTURE_PLANES: u32 = sys::v4l2_buf_type_V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE;
pub const OUTPUT: u32 = sys::v4l2_buf_type_V4L2_BUF_TYPE_VIDEO_OUTPUT;

/// Ends the lists of a driver that ignores the index.
pub const MAX_ENTRIES: u32 = 256;

/// A pixel format's code, a width and a height.
type Picture = ([u8; 4], usize, usize);

/// A camera's format, through either interface.
pub struct Format {
    pub pixels: sys::v4l2_pix_format,
    /// One for each part of a buffer.
    pub strides: Vec<usize>,
}

/// An open video node. It never blocks.
pub struct Node {
    pub file: File,
    /// What this node can do, which may be less than its whole device can.
    pub capabilities: u32,
}

macro_rules! ioctls {
    ($($name:ident: $request:ident($argument:ty);)*) => {$(
        /// Sends zeros as changed by `fill`, and returns the driver's answer.
        pub fn $name(&self, fill: impl FnOnce(&mut $argument)) -> io::Result<$argument> {
            // SAFETY: the argument is a C structure or integer, for which zeros are valid.
            let mut argument: $argument = unsafe { std::mem::zeroed() };
            fill(&mut argument);
            loop {
                // SAFETY: the descriptor is open, and this is the type that videodev2.h gives for the request.
                match unsafe { v4l::v4l2::ioctl(self.file.as_raw_fd(), vidioc::$request, (&raw mut argument).cast()) } {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    result => return result.map(|()| argument),
                }
            }
        }
    )*};
}

impl Node {
    pub fn open(path: &Path) -> io::Result<Self> {
        let not_video = || io::Error::other("it is not a V4L2 device");
        if !path.metadata()?.file_type().is_char_device() {
            return Err(not_video());
        }
        let file = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        let mut node = Self { file, capabilities: 0 };
        let answer = node.query_capabilities(|_| {}).map_err(|error| match error.raw_os_error() {
            Some(libc::ENOTTY | libc::EINVAL) => not_video(),
            _ => error,
        })?;
        let per_node = answer.capabilities & sys::V4L2_CAP_DEVICE_CAPS != 0;
        node.capabilities = if per_node { answer.device_caps } else { answer.capabilities };
        Ok(node)
    }

    /// A driver's buffer, or a part of one, in our memory. It is ours only while it is not queued.
    pub fn map(&self, offset: u32, length: usize) -> io::Result<MmapMut> {
        // SAFETY: the driver keeps a buffer for as long as it is mapped, and leaves it alone unless it is queued.
        unsafe { MmapOptions::new().offset(offset.into()).len(length).map_mut(&self.file) }
    }

    ioctls! {
        query_capabilities: VIDIOC_QUERYCAP(sys::v4l2_capability);
        enumerate_format: VIDIOC_ENUM_FMT(sys::v4l2_fmtdesc);
        enumerate_size: VIDIOC_ENUM_FRAMESIZES(sys::v4l2_frmsizeenum);
        enumerate_interval: VIDIOC_ENUM_FRAMEINTERVALS(sys::v4l2_frmivalenum);
        get_any_format: VIDIOC_G_FMT(sys::v4l2_format);
        set_any_format: VIDIOC_S_FMT(sys::v4l2_format);
        set_parameters: VIDIOC_S_PARM(sys::v4l2_streamparm);
        request_buffers: VIDIOC_REQBUFS(sys::v4l2_requestbuffers);
        query_buffer: VIDIOC_QUERYBUF(sys::v4l2_buffer);
        queue_buffer: VIDIOC_QBUF(sys::v4l2_buffer);
        dequeue_buffer: VIDIOC_DQBUF(sys::v4l2_buffer);
        query_control: VIDIOC_QUERY_EXT_CTRL(sys::v4l2_query_ext_ctrl);
        query_menu: VIDIOC_QUERYMENU(sys::v4l2_querymenu);
        set_controls: VIDIOC_S_EXT_CTRLS(sys::v4l2_ext_controls);
        get_parameters: VIDIOC_G_PARM(sys::v4l2_streamparm);
        stream_on: VIDIOC_STREAMON(u32);
    }

    /// The interface through which this node captures, if it does at all.
    pub fn capture_type(&self) -> u32 {
        if self.capabilities & sys::V4L2_CAP_VIDEO_CAPTURE_MPLANE != 0 { CAPTURE_PLANES } else { CAPTURE }
    }

    pub fn capture_format(&self) -> io::Result<Format> {
        self.get_any_format(|format| format.type_ = self.capture_type()).map(Format::from)
    }

    /// The driver answers with the nearest that it can do.
    pub fn set_capture_format(&self, picture: Picture, field: u32) -> io::Result<Format> {
        self.set_format(self.capture_type(), picture, |pixels| pixels.field = field).map(Format::from)
    }

    /// The rate of a camera that has no say in the matter, if it knows it.
    pub fn capture_rate(&self) -> Option<f64> {
        let answer = self.get_parameters(|parameters| parameters.type_ = self.capture_type());
        // SAFETY: every member of the union is plain integers.
        rate(unsafe { answer.ok()?.parm.capture.timeperframe })
    }

    /// The same for progressive frames that we write, with what `fill` adds.
    pub fn set_output_format(
        &self,
        picture: Picture,
        fill: impl FnOnce(&mut sys::v4l2_pix_format),
    ) -> io::Result<sys::v4l2_pix_format> {
        let answer = self.set_format(OUTPUT, picture, |pixels| {
            pixels.field = sys::v4l2_field_V4L2_FIELD_NONE;
            // Tells the kernel that the colour fields after this one are in use.
            pixels.priv_ = sys::V4L2_PIX_FMT_PRIV_MAGIC;
            fill(pixels);
        });
        answer.map(single_planar)
    }

    fn set_format(
        &self,
        direction: u32,
        (fourcc, width, height): Picture,
        fill: impl FnOnce(&mut sys::v4l2_pix_format),
    ) -> io::Result<sys::v4l2_format> {
        self.set_any_format(|format| {
            // Both interfaces begin with these three, and the field.
            let mut pixels = single_planar(*format);
            (pixels.width, pixels.height, pixels.pixelformat) =
                (width as u32, height as u32, u32::from_le_bytes(fourcc));
            fill(&mut pixels);
            (format.type_, format.fmt.pix) = (direction, pixels);
        })
    }

    /// Returns the rate that the driver chose, or `None` if it has no say in the matter.
    pub fn set_rate(&self, direction: u32, fps: f64) -> Option<f64> {
        let answer = self.set_parameters(|parameters| {
            parameters.type_ = direction;
            // The capture and output members have their interval in the same place.
            parameters.parm.capture.timeperframe = interval(fps);
        });
        // SAFETY: every member of the union is plain integers.
        rate(unsafe { answer.ok()?.parm.capture.timeperframe })
    }
}

impl From<sys::v4l2_format> for Format {
    fn from(format: sys::v4l2_format) -> Self {
        let mut pixels = single_planar(format);
        if format.type_ != CAPTURE_PLANES {
            return Self { strides: vec![pixels.bytesperline as usize], pixels };
        }
        // SAFETY: any bytes are a valid `pix_mp`, and both members of the union in it are a `u8`.
        let (planar, encoding) = unsafe { (format.fmt.pix_mp, format.fmt.pix_mp.__bindgen_anon_1.ycbcr_enc) };
        (pixels.colorspace, pixels.quantization) = (planar.colorspace, planar.quantization.into());
        pixels.__bindgen_anon_1.ycbcr_enc = encoding.into();
        let parts = planar.plane_fmt.into_iter().take(planar.num_planes.into());
        Self { strides: parts.map(|part| part.bytesperline as usize).collect(), pixels }
    }
}

/// A driver's name for something, which ends at a zero or with its field.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}

fn single_planar(format: sys::v4l2_format) -> sys::v4l2_pix_format {
    // SAFETY: any bytes are a valid `pix`, whichever member the driver filled.
    unsafe { format.fmt.pix }
}

fn interval(fps: f64) -> sys::v4l2_fract {
    // Some drivers compare fractions without reducing them, so whole rates are sent as 1/n.
    let numerator = if fps.fract() == 0.0 { 1 } else { 1001 };
    sys::v4l2_fract { numerator, denominator: (fps * f64::from(numerator)).round() as u32 }
}

/// Frames a second, unless the driver left the interval empty.
pub fn rate(interval: sys::v4l2_fract) -> Option<f64> {
    Some(f64::from(interval.denominator) / f64::from(interval.numerator)).filter(|fps| fps.is_normal())
}

/// The size and format that a driver answered with.
pub fn picture(format: &sys::v4l2_pix_format) -> Picture {
    (format.pixelformat.to_le_bytes(), format.width as usize, format.height as usize)
}

pub fn describe((fourcc, width, height): Picture) -> String {
    format!("{width}x{height} {}", fourcc.trim_ascii().escape_ascii())
}
