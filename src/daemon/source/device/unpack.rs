//! The one copy out of a driver's buffer, into a frame that the stabilizer takes.

use super::fields::Fields;
use super::thermal::ToneMap;
use super::{mjpeg, packed};
use crate::daemon::config::{FORMATS, Packing};
use crate::daemon::v4l2::{self, Format, sys};
use crate::frame::{Colour, Frame, Layout, Matrix, Plane};

pub struct Unpacker {
    /// Of the frames that come out.
    pub layout: Layout,
    pub colour: Colour,
    packing: Packing,
    fields: Fields,
    /// Where the driver's planes lie: in which of a buffer's parts, and where in that.
    planes: Vec<(usize, Plane)>,
    jpeg: mjpeg::Decoder,
    tones: ToneMap,
}

impl Unpacker {
    pub fn new(Format { pixels: format, strides }: &Format) -> crate::Result<Self> {
        let picture @ (fourcc, width, height) = v4l2::picture(format);
        let unreadable = || crate::Error::Frame(format!("cannot read {}", v4l2::describe(picture)));
        let &(_, packing, pixels) = FORMATS.iter().find(|(known, ..)| *known == fourcc).ok_or_else(unreadable)?;
        let (sent, fields) = (Layout::packed(pixels, width, height)?, Fields::of(format));
        let one = |row_bytes| vec![Plane { width: row_bytes, channels: 1, ..sent.planes()[0] }];
        let planes = match packing {
            Packing::Planes => sent.planes().to_vec(),
            Packing::Pairs { .. } => one(width.div_ceil(2) * 4),
            Packing::Rgb | Packing::Bgr => one(3 * width),
            Packing::Bgrx => one(4 * width),
            Packing::Words => one(2 * width),
            Packing::Jpeg => Vec::new(),
        };
        let is_limited = format.quantization == sys::v4l2_quantization_V4L2_QUANTIZATION_LIM_RANGE;
        let colour = match packing {
            // JPEG has its own convention, whatever the driver says.
            Packing::Jpeg => mjpeg::COLOUR,
            Packing::Words => Colour { full_range: true, ..Colour::default() },
            Packing::Rgb | Packing::Bgr | Packing::Bgrx => Colour { matrix: Matrix::Bt601, full_range: !is_limited },
            _ => colour(format),
        };
        // A JPEG has a whole picture or, from a few old cards, two fields that we don't take apart.
        let fields = if packing == Packing::Jpeg && fields == Fields::Single { Err(unreadable())? } else { fields };
        let layout = Layout::packed(pixels, width, if fields == Fields::Single { 2 * height } else { height })?;
        let planes = place(&planes, strides);
        Ok(Self { layout, colour, packing, fields, planes, jpeg: mjpeg::Decoder::default(), tones: ToneMap::default() })
    }

    /// Fills a frame of `self.layout` from the parts of a buffer that holds `field`. Returns false if the bytes are
    /// too few, or can't be decoded.
    pub fn unpack(&mut self, parts: &[&[u8]], field: u32, frame: &mut Frame) -> bool {
        let is_whole =
            |&(part, plane): &(usize, Plane)| parts.get(part).is_some_and(|bytes| bytes.len() >= plane.bytes().end);
        if parts.is_empty() || !self.planes.iter().all(is_whole) {
            return false;
        }
        let rows = |index: usize| {
            let (part, plane) = self.planes[index];
            parts[part][plane.bytes()].chunks(plane.stride).map(move |row| &row[..plane.row_bytes()])
        };
        match self.packing {
            Packing::Planes => (0..self.planes.len()).for_each(|index| {
                frame.rows_mut(index).zip(rows(index)).for_each(|(to, from)| to.copy_from_slice(from));
            }),
            Packing::Pairs { luma_first: true, v_first } => packed::split::<0>(rows(0), v_first, frame),
            Packing::Pairs { luma_first: false, v_first } => packed::split::<8>(rows(0), v_first, frame),
            Packing::Rgb => packed::from_rgb::<3, 0>(rows(0), frame),
            Packing::Bgr => packed::from_rgb::<3, 2>(rows(0), frame),
            Packing::Bgrx => packed::from_rgb::<4, 2>(rows(0), frame),
            Packing::Words => self.tones.map(rows(0), frame.rows_mut(0), self.layout.size()),
            Packing::Jpeg if self.jpeg.decode(parts[0], frame).is_none() => return false,
            Packing::Jpeg => {}
        }
        self.fields.mend(frame, field);
        frame.colour = self.colour;
        true
    }
}

/// Each plane has a part of the buffer and a stride of its own, or they share one part. Then V4L2 gives the luma's
/// stride alone: chroma rows are padded in proportion, and planes follow without a gap.
fn place(planes: &[Plane], strides: &[usize]) -> Vec<(usize, Plane)> {
    let mut end = 0;
    let place = |(index, plane): (usize, &Plane)| {
        let shared = || strides.first().unwrap_or(&0) * plane.channels / planes[0].width.div_ceil(plane.width);
        let (part, offset, stride) = strides.get(index).map_or_else(|| (0, end, shared()), |&own| (index, 0, own));
        // Some drivers report no stride, and mean no padding.
        let stride = stride.max(plane.row_bytes());
        end = offset + stride * plane.height;
        (part, Plane { offset, stride, ..*plane })
    };
    planes.iter().enumerate().map(place).collect()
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
    use crate::testing::{noise, seeded};

    fn format(fourcc: &[u8; 4], width: usize, height: usize, stride: usize) -> Format {
        let pixels = v4l::Format::new(width as u32, height as u32, v4l::FourCC::new(fourcc)).into();
        Format { pixels, strides: vec![stride] }
    }

    /// Unpacks noise of exactly the length needed, having checked that a byte less is refused.
    fn unpack(format: &Format, length: usize) -> (Vec<u8>, Frame) {
        let (mut bytes, mut unpacker) = (vec![0; length], Unpacker::new(format).unwrap());
        noise(length as u64, &mut bytes);
        let mut frame = Frame::new(unpacker.layout);
        assert!(!unpacker.unpack(&[&bytes[1..]], 0, &mut frame));
        assert!(unpacker.unpack(&[&bytes], 0, &mut frame));
        (bytes, frame)
    }

    fn samples(frame: &Frame, plane: usize) -> impl Iterator<Item = (usize, usize, u8)> {
        frame.rows(plane).enumerate().flat_map(|(y, row)| row.iter().enumerate().map(move |(x, &level)| (x, y, level)))
    }

    proptest! {
        #![proptest_config(seeded(64))]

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
        fn rgb_agrees_with_the_matrix(width in 16..40_usize, height in 16..20_usize, pad in 0..9_usize, kind in 0..3_usize) {
            let (fourcc, size, order) = [(b"RGB3", 3, [0, 1, 2]), (b"BGR3", 3, [2, 1, 0]), (b"XR24", 4, [2, 1, 0])][kind];
            let stride = size * width + pad;
            let (bytes, frame) = unpack(&format(fourcc, width, height, stride), stride * height - pad);
            let yuv = |x: usize, y: usize| {
                let [r, g, b] = order.map(|byte| f64::from(bytes[y.min(height - 1) * stride + x.min(width - 1) * size + byte]));
                let luma = 0.299 * r + 0.587 * g + 0.114 * b;
                [luma, 128.0 + (b - luma) / 1.772, 128.0 + (r - luma) / 1.402]
            };
            prop_assert!(samples(&frame, 0).all(|(x, y, level)| (f64::from(level) - yuv(x, y)[0]).abs() < 1.0));
            let mean = |x: usize, y: usize| (0..4).map(|i| yuv(x / 2 * 2 + i % 2, 2 * y + i / 2)[1 + x % 2]).sum::<f64>() / 4.0;
            prop_assert!(samples(&frame, 1).all(|(x, y, level)| (f64::from(level) - mean(x, y)).abs() < 1.0));
        }

        #[test]
        fn any_format_in_any_field_order_is_read_or_refused(
            index in 0..FORMATS.len(), field in 0..10_u32, size in (16..40_usize, 16..40_usize), stride in 0..200_usize, length in 0..9000_usize,
        ) {
            let mut format = format(&FORMATS[index].0, size.0, size.1, stride);
            format.pixels.field = field;
            if let Ok(mut unpacker) = Unpacker::new(&format) {
                let mut frame = Frame::new(unpacker.layout);
                let enough = vec![0; 20_000];
                unpacker.unpack(&[&enough[..length]], field, &mut frame);
                prop_assert_eq!(unpacker.unpack(&[&enough], field, &mut frame), FORMATS[index].1 != Packing::Jpeg);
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
            let mut format = format(fourcc, 16, 16, 0);
            (format.pixels.colorspace, format.pixels.quantization) = (space, quantization);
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
