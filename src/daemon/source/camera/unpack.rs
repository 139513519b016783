//! The one copy out of a driver's buffer, into a frame that the stabilizer takes.

use std::time::Duration;

use super::mjpeg;
use crate::daemon::v4l2::{self, sys};
use crate::frame::{Colour, Frame, Layout, Matrix, PixelFormat};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packing {
    Planes,
    Yuyv,
    Uyvy,
    Jpeg,
}

/// The formats that we read, the most welcome first, and what each becomes.
pub const FORMATS: [([u8; 4], Packing, PixelFormat); 9] = [
    (*b"NV12", Packing::Planes, PixelFormat::Nv12),
    (*b"YU12", Packing::Planes, PixelFormat::I420),
    (*b"YUYV", Packing::Yuyv, PixelFormat::Nv16),
    (*b"UYVY", Packing::Uyvy, PixelFormat::Nv16),
    (*b"NV16", Packing::Planes, PixelFormat::Nv16),
    (*b"422P", Packing::Planes, PixelFormat::I422),
    (*b"MJPG", Packing::Jpeg, PixelFormat::I422),
    (*b"JPEG", Packing::Jpeg, PixelFormat::I422),
    (*b"GREY", Packing::Planes, PixelFormat::Grey),
];

pub struct Unpacker {
    /// Of the frames that come out.
    pub layout: Layout,
    pub colour: Colour,
    reading: Reading,
}

enum Reading {
    Planes(Layout),
    Pairs { stride: usize, luma_first: bool },
    Jpeg(mjpeg::Decoder),
}

impl Unpacker {
    pub fn new(format: &sys::v4l2_pix_format) -> crate::Result<Self> {
        let picture @ (fourcc, width, height) = v4l2::picture(format);
        let unreadable = |why| crate::Error::Frame(format!("cannot read {}{why}", v4l2::describe(picture)));
        let &(_, packing, pixels) =
            FORMATS.iter().find(|(known, ..)| *known == fourcc).ok_or_else(|| unreadable(""))?;
        if (sys::v4l2_field_V4L2_FIELD_SEQ_TB..=sys::v4l2_field_V4L2_FIELD_ALTERNATE).contains(&format.field) {
            return Err(unreadable(" with separate fields"));
        }
        let layout = Layout::packed(pixels, width, height)?;
        // Some drivers report no stride, and mean no padding.
        let stride = |least: usize| least.max(format.bytesperline as usize);
        let reading = match packing {
            Packing::Planes => Reading::Planes(strided(layout, stride(width))?),
            Packing::Jpeg => Reading::Jpeg(mjpeg::Decoder::default()),
            _ => Reading::Pairs { stride: stride(width.div_ceil(2) * 4), luma_first: packing == Packing::Yuyv },
        };
        // JPEG has its own convention, whatever the driver says.
        let colour = if packing == Packing::Jpeg { mjpeg::COLOUR } else { colour(format) };
        Ok(Self { layout, colour, reading })
    }

    /// Fills a frame of `self.layout`. Returns false if the bytes are too few, or can't be decoded.
    pub fn unpack(&mut self, bytes: &[u8], frame: &mut Frame) -> bool {
        let whole = match &mut self.reading {
            Reading::Planes(layout) => {
                Frame::from_bytes(*layout, bytes, Duration::ZERO).and_then(|source| frame.copy_from(&source)).is_ok()
            }
            Reading::Pairs { stride, luma_first: true } => split::<0>(bytes, *stride, frame),
            Reading::Pairs { stride, luma_first: false } => split::<8>(bytes, *stride, frame),
            Reading::Jpeg(decoder) => decoder.decode(bytes, frame).is_some(),
        };
        frame.colour = self.colour;
        whole
    }
}

/// V4L2 gives the luma's stride alone. Chroma rows are padded in proportion, and planes follow without a gap.
fn strided(layout: Layout, stride: usize) -> crate::Result<Layout> {
    let (mut offsets, mut strides, mut end) = (Vec::new(), Vec::new(), 0);
    for plane in layout.planes() {
        let stride = (stride * plane.channels / layout.width().div_ceil(plane.width)).max(plane.row_bytes());
        offsets.push(end);
        strides.push(stride);
        end += stride * plane.height;
    }
    layout.with_strides(&offsets, &strides)
}

/// Packed 4:2:2 to NV16: of each two bytes, the one `LUMA_SHIFT` bits up is luma and the other chroma.
fn split<const LUMA_SHIFT: u32>(bytes: &[u8], stride: usize, frame: &mut Frame) -> bool {
    let (luma, chroma) = (frame.layout().planes()[0], frame.layout().planes()[1]);
    if bytes.len() < stride * (luma.height - 1) + 2 * chroma.row_bytes() {
        return false;
    }
    let (lumas, chromas) = frame.bytes_mut().split_at_mut(chroma.offset);
    for ((from, luma), chroma) in
        bytes.chunks(stride).zip(lumas.chunks_mut(luma.stride)).zip(chromas.chunks_mut(chroma.stride))
    {
        // Shifts of 16-bit words become vector packing instructions on both x86 and Arm.
        let words = || from.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair));
        luma.iter_mut().zip(words()).for_each(|(to, word)| *to = (word >> LUMA_SHIFT) as u8);
        chroma.iter_mut().zip(words()).for_each(|(to, word)| *to = (word >> (8 - LUMA_SHIFT)) as u8);
    }
    true
}

/// The tags, with the defaults that videodev2.h derives from the colour space.
fn colour(format: &sys::v4l2_pix_format) -> Colour {
    // SAFETY: both members of the union are a `u32`.
    let encoding = unsafe { format.__bindgen_anon_1.ycbcr_enc };
    let matrix = match (encoding, format.colorspace) {
        (sys::v4l2_ycbcr_encoding_V4L2_YCBCR_ENC_DEFAULT, space) => match space {
            sys::v4l2_colorspace_V4L2_COLORSPACE_REC709
            | sys::v4l2_colorspace_V4L2_COLORSPACE_DCI_P3
            | sys::v4l2_colorspace_V4L2_COLORSPACE_SMPTE240M => Matrix::Bt709,
            sys::v4l2_colorspace_V4L2_COLORSPACE_BT2020 => Matrix::Bt2020,
            _ => Matrix::Bt601,
        },
        // SMPTE 240M is within a level or two of BT.709.
        (
            sys::v4l2_ycbcr_encoding_V4L2_YCBCR_ENC_709
            | sys::v4l2_ycbcr_encoding_V4L2_YCBCR_ENC_XV709
            | sys::v4l2_ycbcr_encoding_V4L2_YCBCR_ENC_SMPTE240M,
            _,
        ) => Matrix::Bt709,
        (
            sys::v4l2_ycbcr_encoding_V4L2_YCBCR_ENC_BT2020 | sys::v4l2_ycbcr_encoding_V4L2_YCBCR_ENC_BT2020_CONST_LUM,
            _,
        ) => Matrix::Bt2020,
        _ => Matrix::Bt601,
    };
    let full_range = match format.quantization {
        sys::v4l2_quantization_V4L2_QUANTIZATION_DEFAULT => {
            format.colorspace == sys::v4l2_colorspace_V4L2_COLORSPACE_JPEG
        }
        quantization => quantization == sys::v4l2_quantization_V4L2_QUANTIZATION_FULL_RANGE,
    };
    Colour { matrix, full_range }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::daemon::testing::{noise, seeded};

    fn format(fourcc: &[u8; 4], width: usize, height: usize, stride: usize) -> sys::v4l2_pix_format {
        let mut format: sys::v4l2_pix_format =
            v4l::Format::new(width as u32, height as u32, v4l::FourCC::new(fourcc)).into();
        format.bytesperline = stride as u32;
        format
    }

    /// Unpacks noise of exactly the length needed, having checked that a byte less is refused.
    fn unpack(format: &sys::v4l2_pix_format, length: usize) -> (Vec<u8>, Frame) {
        let (mut bytes, mut unpacker) = (vec![0; length], Unpacker::new(format).unwrap());
        noise(length as u64, &mut bytes);
        let mut frame = Frame::new(unpacker.layout);
        assert!(!unpacker.unpack(&bytes[1..], &mut frame));
        assert!(unpacker.unpack(&bytes, &mut frame));
        (bytes, frame)
    }

    fn samples(frame: &Frame, plane: usize) -> impl Iterator<Item = (usize, usize, u8)> {
        frame.rows(plane).enumerate().flat_map(|(y, row)| row.iter().enumerate().map(move |(x, &level)| (x, y, level)))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn packed_samples_land_in_place(width in 16..90_usize, height in 16..24_usize, pad in 0..9_usize, uyvy: bool) {
            let (row, fourcc) = (width.div_ceil(2) * 4, if uyvy { b"UYVY" } else { b"YUYV" });
            let stride = row + pad;
            let (bytes, frame) = unpack(&format(fourcc, width, height, stride), stride * (height - 1) + row);
            for (plane, byte) in [(0, usize::from(uyvy)), (1, usize::from(!uyvy))] {
                prop_assert!(samples(&frame, plane).all(|(x, y, level)| level == bytes[y * stride + 2 * x + byte]));
            }
        }

        #[test]
        fn planes_follow_the_luma_stride(half in 8..40_usize, rows in 8..12_usize, pad in 0..9_usize) {
            let (width, height, stride) = (2 * half, 2 * rows, 2 * (half + pad));
            let luma = stride * height;
            let (bytes, frame) = unpack(&format(b"NV12", width, height, stride), luma * 3 / 2 - 2 * pad);
            prop_assert!(samples(&frame, 0).all(|(x, y, level)| level == bytes[y * stride + x]));
            prop_assert!(samples(&frame, 1).all(|(x, y, level)| level == bytes[luma + y * stride + x]));
            let (bytes, frame) = unpack(&format(b"YU12", width, height, stride), luma * 3 / 2 - pad);
            prop_assert!(samples(&frame, 2).all(|(x, y, level)| level == bytes[luma * 5 / 4 + y * stride / 2 + x]));
        }
    }

    #[test]
    fn colour_tags_take_the_kernels_defaults() {
        let colour = |fourcc, space, quantization| {
            let format = sys::v4l2_pix_format { colorspace: space, quantization, ..format(fourcc, 16, 16, 0) };
            let Colour { matrix, full_range } = Unpacker::new(&format).unwrap().colour;
            (matrix, full_range)
        };
        let (rec709, jpeg, srgb, default, full, limited) = (3, 7, 8, 0, 1, 2);
        assert_eq!(colour(b"YUYV", srgb, default), (Matrix::Bt601, false));
        assert_eq!(colour(b"YUYV", rec709, full), (Matrix::Bt709, true));
        assert_eq!(colour(b"YUYV", jpeg, default), (Matrix::Bt601, true));
        assert_eq!(colour(b"MJPG", rec709, limited), (Matrix::Bt601, true));
    }
}
