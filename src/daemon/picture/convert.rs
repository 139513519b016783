//! From any of the stabilizer's formats to those of the outputs, in loops that the compiler vectorizes.
//!
//! Both outputs share chroma between neighbours, so an odd last column, and for 4:2:0 an odd last row, is left out.

use nalgebra::{Matrix3, Vector3};

use crate::frame::{Colour, Frame, FrameMut, Matrix, PixelFormat};

/// Holds the rows that conversions work in.
pub struct Converter {
    rows: [Vec<[u8; 2]>; 3],
}

impl Converter {
    pub fn new(width: usize) -> Self {
        Self { rows: [(); 3].map(|()| vec![[0; 2]; width / 2]) }
    }

    /// Writes limited-range BT.601, which is what readers of a webcam assume, whatever the device says.
    pub fn write_yuyv(&mut self, frame: &Frame, yuyv: &mut [u8], stride: usize) {
        let recolour = Recolour::to_limited_601(frame.colour);
        let [spare, new_luma, new_chroma] = &mut self.rows;
        for (y, (mut luma, row)) in frame.rows(0).zip(yuyv.chunks_mut(stride)).enumerate() {
            let mut chroma = chroma_row(frame, y, spare);
            if let Some(recolour) = &recolour {
                recolour.row(luma.as_chunks().0, chroma, new_luma, new_chroma);
                (luma, chroma) = (new_luma.as_flattened(), &new_chroma[..]);
            }
            interleave(luma, chroma.as_flattened(), row.as_chunks_mut().0);
        }
    }

    /// `to` is NV12 or I420, and has the size of `frame` rounded down to even.
    #[cfg_attr(not(feature = "gstreamer"), allow(dead_code))]
    pub fn write_420(&mut self, frame: &Frame, to: &mut FrameMut) {
        to.rows_mut(0).zip(frame.rows(0)).for_each(|(to, from)| to.copy_from_slice(&from[..to.len()]));
        let [upper, lower, _] = &mut self.rows;
        let is_interleaved = to.layout().format() == PixelFormat::Nv12;
        for plane in 1..to.layout().planes().len() {
            for (y, row) in to.rows_mut(plane).enumerate() {
                let (upper, lower) = (chroma_row(frame, 2 * y, upper), chroma_row(frame, 2 * y + 1, lower));
                if is_interleaved {
                    let samples = upper.as_flattened().iter().zip(lower.as_flattened());
                    row.iter_mut().zip(samples).for_each(|(to, (&a, &b))| *to = mean(a, b));
                } else {
                    let pick = |pair: &[u8; 2]| (u16::from_le_bytes(*pair) >> (8 * (plane - 1))) as u8;
                    row.iter_mut().zip(upper.iter().zip(lower)).for_each(|(to, (a, b))| *to = mean(pick(a), pick(b)));
                }
            }
        }
    }
}

/// U and V for each two pixels of luma row `y`: borrowed where the frame has them so, and else put in `spare`.
fn chroma_row<'a>(frame: &'a Frame, y: usize, spare: &'a mut [[u8; 2]]) -> &'a [[u8; 2]] {
    let format = frame.layout().format();
    let y = if matches!(format, PixelFormat::I420 | PixelFormat::Nv12) { y / 2 } else { y };
    let row = |plane| &frame.plane(plane)[y * frame.layout().planes()[plane].stride..];
    match format {
        PixelFormat::Nv12 | PixelFormat::Nv16 => return &row(1).as_chunks().0[..spare.len()],
        PixelFormat::Grey => spare.fill([128; 2]),
        PixelFormat::I420 | PixelFormat::I422 => interleave(row(1), row(2), spare),
        PixelFormat::I444 => {
            let pairs = row(1).as_chunks().0.iter().zip(row(2).as_chunks().0);
            spare.iter_mut().zip(pairs).for_each(|(to, (&[u0, u1], &[v0, v1]))| *to = [mean(u0, u1), mean(v0, v1)]);
        }
    }
    spare
}

fn interleave(first: &[u8], second: &[u8], pairs: &mut [[u8; 2]]) {
    pairs.iter_mut().zip(first.iter().zip(second)).for_each(|(to, (&a, &b))| *to = [a, b]);
}

fn mean(a: u8, b: u8) -> u8 {
    (u16::from(a) + u16::from(b)).div_ceil(2) as u8
}

/// A change of matrix and range. Grey stays grey, so chroma doesn't depend on luma.
///
/// It is held as a correction to each level, measured from 128. Corrections are small, so all the work fits 16-bit lanes.
struct Recolour {
    /// In 1024ths, and less than a quarter.
    gains: [[i16; 3]; 3],
    /// Of mid-grey's luma, in 64ths of a level.
    shift: i16,
}

impl Recolour {
    /// `None` if there is nothing to change.
    fn to_limited_601(from: Colour) -> Option<Self> {
        let (source, target) = (from_rgb(from), from_rgb(Colour { matrix: Matrix::Bt601, full_range: false }));
        if source == target {
            return None;
        }
        let change = target * source.try_inverse()?;
        let mid_grey = 16.0 + change[(0, 0)] * if from.full_range { 128.0 } else { 112.0 };
        let correction = (change - Matrix3::identity()) * 1024.0;
        let gains = [0, 1, 2].map(|row| [0, 1, 2].map(|column| correction[(row, column)].round() as i16));
        Some(Self { gains, shift: ((mid_grey - 128.0) * 64.0).round() as i16 })
    }

    fn row(&self, luma: &[[u8; 2]], chroma: &[[u8; 2]], new_luma: &mut [[u8; 2]], new_chroma: &mut [[u8; 2]]) {
        let Self { gains: [[yy, yu, yv], [_, uu, uv], [_, vu, vv]], shift } = *self;
        let split = |pair| {
            let word = u16::from_le_bytes(pair);
            ((word & 0xff) as i16 - 128, (word >> 8) as i16 - 128)
        };
        let times = |gain: i16, level: i16| gain.wrapping_mul(level) >> 4;
        let correct = |level: i16, correction: i16| (level + 128 + ((correction + 32) >> 6)).clamp(0, 255) as u16;
        let rows = luma.iter().zip(chroma).zip(new_luma.iter_mut().zip(new_chroma));
        for ((&luma, &chroma), (new_luma, new_chroma)) in rows {
            let ((left, right), (u, v)) = (split(luma), split(chroma));
            let y = |level| correct(level, times(yy, level) + times(yu, u) + times(yv, v) + shift);
            *new_luma = (y(left) | y(right) << 8).to_le_bytes();
            let (u, v) = (correct(u, times(uu, u) + times(uv, v)), correct(v, times(vu, u) + times(vv, v)));
            *new_chroma = (u | v << 8).to_le_bytes();
        }
    }
}

/// From RGB between 0 and 1 to levels above black and from neutral.
fn from_rgb(colour: Colour) -> Matrix3<f64> {
    let (red, blue) = match colour.matrix {
        Matrix::Bt601 | Matrix::Unknown => (0.299, 0.114),
        Matrix::Bt709 => (0.2126, 0.0722),
        Matrix::Bt2020 => (0.2627, 0.0593),
    };
    let (luma_span, chroma_span) = if colour.full_range { (255.0, 255.0) } else { (219.0, 224.0) };
    let luma = Vector3::new(red, 1.0 - red - blue, blue);
    let difference = |primary: Vector3<f64>, weight: f64| (primary - luma) * (chroma_span / 2.0 / (1.0 - weight));
    Matrix3::from_columns(&[luma * luma_span, difference(Vector3::z(), blue), difference(Vector3::x(), red)])
        .transpose()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Layout;
    use crate::testing::{any_frame, seeded};

    /// The plain twin: the mean Y, U or V over a block of pixels.
    fn sample(frame: &Frame, component: usize, [x, y]: [usize; 2], [width, height]: [usize; 2]) -> f64 {
        let (layout, planes) = (frame.layout(), frame.layout().planes());
        let plane = planes[component.min(planes.len() - 1)];
        let (across, down) = (layout.width().div_ceil(plane.width), layout.height().div_ceil(plane.height));
        let channel = usize::from(component == 2 && plane.channels == 2);
        let at = |x, y| frame.bytes()[plane.offset + y / down * plane.stride + x / across * plane.channels + channel];
        let sum: f64 = (0..width * height).map(|i| f64::from(at(x + i % width, y + i / width))).sum();
        if component > 0 && planes.len() == 1 { 128.0 } else { sum / (width * height) as f64 }
    }

    fn yuyv(frame: &Frame, stride: usize) -> Vec<u8> {
        let mut bytes = vec![0; stride * frame.layout().height()];
        Converter::new(frame.layout().width()).write_yuyv(frame, &mut bytes, stride);
        bytes
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn yuyv_has_every_sample_in_place(frame in any_frame(), pad in 0..9_usize) {
            let row = frame.layout().width() / 2 * 4;
            for (y, bytes) in yuyv(&frame, row + pad).chunks(row + pad).enumerate() {
                for (i, &level) in bytes[..row].iter().enumerate() {
                    let expected = match i % 2 {
                        0 => sample(&frame, 0, [i / 2, y], [1, 1]),
                        _ => sample(&frame, 1 + i / 2 % 2, [i / 4 * 2, y], [2, 1]),
                    };
                    prop_assert!((f64::from(level) - expected).abs() <= 0.5);
                }
            }
        }

        #[test]
        fn recolouring_agrees_with_floating_point(mut frame in any_frame(), matrix in 0..3_usize, full_range: bool) {
            let plain = yuyv(&frame, 160);
            frame.colour = Colour { matrix: [Matrix::Bt601, Matrix::Bt709, Matrix::Bt2020][matrix], full_range };
            let change = from_rgb(Colour::default()) * from_rgb(frame.colour).try_inverse().unwrap();
            let zero = |black| Vector3::new(black, 128.0, 128.0);
            for (from, to) in plain.chunks(4).zip(yuyv(&frame, 160).chunks(4)).take(frame.layout().width() / 2) {
                for pixel in [[0, 1, 3], [2, 1, 3]] {
                    let [from, to] = [from, to].map(|pair| Vector3::from(pixel.map(|byte| f64::from(pair[byte]))));
                    let exact = change * (from - zero(if full_range { 0.0 } else { 16.0 })) + zero(16.0);
                    prop_assert!((to - exact.map(|level| level.clamp(0.0, 255.0))).amax() < 0.75);
                }
            }
        }

        #[test]
        fn nv12_and_i420_have_every_sample_in_place(frame in any_frame(), planar: bool) {
            let (width, height) = (frame.layout().width(), frame.layout().height());
            let format = if planar { PixelFormat::I420 } else { PixelFormat::Nv12 };
            let mut result = Frame::new(Layout::packed(format, width & !1, height & !1).unwrap());
            Converter::new(width).write_420(&frame, &mut result.view_mut());
            for (x, y) in (0..width & !1).flat_map(|x| (0..height & !1).map(move |y| (x, y))) {
                prop_assert_eq!(sample(&result, 0, [x, y], [1, 1]), sample(&frame, 0, [x, y], [1, 1]));
                let chroma = |frame| sample(frame, 1 + x % 2, [x & !1, y & !1], [2, 2]);
                prop_assert!((chroma(&result) - chroma(&frame)).abs() <= 1.0);
            }
        }
    }

    #[test]
    fn colour_bars_become_their_bt601_values() {
        let cases = [
            (Matrix::Bt709, false, [63, 102, 240], [81, 90, 240]),   // Red.
            (Matrix::Bt709, false, [173, 42, 26], [145, 54, 34]),    // Green.
            (Matrix::Bt2020, false, [29, 240, 119], [41, 240, 110]), // Blue.
            (Matrix::Bt601, true, [76, 85, 255], [81, 90, 240]),
            (Matrix::Bt601, true, [0, 128, 128], [16, 128, 128]),
            (Matrix::Bt709, true, [255, 128, 128], [235, 128, 128]),
        ];
        for (matrix, full_range, levels, [y, u, v]) in cases {
            let mut frame = Frame::new(Layout::packed(PixelFormat::I420, 16, 16).unwrap());
            (0..3).for_each(|plane| frame.plane_mut(plane).fill(levels[plane]));
            frame.colour = Colour { matrix, full_range };
            let bytes = yuyv(&frame, 32);
            assert!(bytes.iter().zip([y, u, y, v]).all(|(a, b)| a.abs_diff(b) <= 1), "{levels:?}: {:?}", &bytes[..4]);
        }
    }
}
