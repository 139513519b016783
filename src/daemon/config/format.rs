//! The V4L2 pixel formats that a camera may be asked for.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::values::from_text;
use crate::PixelFormat;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packing {
    Planes,
    Pairs {
        luma_first: bool,
        v_first: bool,
    },
    Rgb,
    Bgr,
    /// With a fourth byte that is not used.
    Bgrx,
    Jpeg,
    /// Sixteen bits of grey, little-endian.
    Words,
}

/// The formats that we read, the most welcome first, and what each becomes.
pub const FORMATS: [([u8; 4], Packing, PixelFormat); 23] = [
    (*b"NV12", Packing::Planes, PixelFormat::Nv12),
    (*b"NM12", Packing::Planes, PixelFormat::Nv12),
    (*b"YU12", Packing::Planes, PixelFormat::I420),
    (*b"YM12", Packing::Planes, PixelFormat::I420),
    (*b"YUYV", Packing::Pairs { luma_first: true, v_first: false }, PixelFormat::Nv16),
    (*b"UYVY", Packing::Pairs { luma_first: false, v_first: false }, PixelFormat::Nv16),
    (*b"YVYU", Packing::Pairs { luma_first: true, v_first: true }, PixelFormat::Nv16),
    (*b"VYUY", Packing::Pairs { luma_first: false, v_first: true }, PixelFormat::Nv16),
    (*b"NV16", Packing::Planes, PixelFormat::Nv16),
    (*b"NM16", Packing::Planes, PixelFormat::Nv16),
    (*b"422P", Packing::Planes, PixelFormat::I422),
    (*b"YM16", Packing::Planes, PixelFormat::I422),
    (*b"RGB3", Packing::Rgb, PixelFormat::Nv12),
    (*b"BGR3", Packing::Bgr, PixelFormat::Nv12),
    (*b"XR24", Packing::Bgrx, PixelFormat::Nv12),
    (*b"AR24", Packing::Bgrx, PixelFormat::Nv12),
    (*b"MJPG", Packing::Jpeg, PixelFormat::I422),
    (*b"JPEG", Packing::Jpeg, PixelFormat::I422),
    (*b"GREY", Packing::Planes, PixelFormat::Grey),
    (*b"Y16 ", Packing::Words, PixelFormat::Grey),
    (*b"Y14 ", Packing::Words, PixelFormat::Grey),
    (*b"Y12 ", Packing::Words, PixelFormat::Grey),
    (*b"Y10 ", Packing::Words, PixelFormat::Grey),
];

/// A pixel format that we can read, by its V4L2 code or its usual name.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Fourcc(pub [u8; 4]);
from_text!(Fourcc);

impl Fourcc {
    pub fn names(formats: impl IntoIterator<Item = [u8; 4]>) -> String {
        formats.into_iter().map(|fourcc| Self(fourcc).to_string()).collect::<Vec<_>>().join(", ")
    }
}

impl FromStr for Fourcc {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_uppercase();
        let others =
            [("I420", "YU12"), ("MJPEG", "MJPG"), ("RGB", "RGB3"), ("BGR", "BGR3"), ("GRAY", "GREY"), ("YUY2", "YUYV")];
        let code = others.iter().find(|(name, _)| *name == text).map_or(&*text, |(_, code)| code);
        let known = FORMATS.into_iter().map(|(fourcc, ..)| fourcc);
        let found = known.clone().find(|fourcc| fourcc.trim_ascii() == code.as_bytes());
        found.map(Self).ok_or_else(|| format!("it must be one of {}", Self::names(known)))
    }
}

impl fmt::Display for Fourcc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.trim_ascii().escape_ascii().fmt(f)
    }
}
