//! From any of the stabilizer's formats to those of the outputs, in loops that the compiler vectorizes.
//!
//! Both outputs share chroma between neighbours, so an odd last column, and for NV12 an odd last row, is left out.

use nalgebra::{Matrix3, Vector3};

use crate::frame::{Colour, Frame, Matrix, PixelFormat};

/// Holds the rows that conversions work in.
pub struct Converter {
    chroma: [Vec<[u8; 2]>; 2],
}

impl Converter {
    pub fn new(width: usize) -> Self {
        Self { chroma: [(); 2].map(|()| vec![[0; 2]; width / 2]) }
    }

    /// Writes limited-range BT.601, which is what readers of a webcam assume, whatever the device says.
    pub fn write_yuyv(&mut self, frame: &Frame, yuyv: &mut [u8], stride: usize) {
        let recolour = Recolour::to_limited_601(frame.colour);
        for (y, (luma, row)) in frame.rows(0).zip(yuyv.chunks_mut(stride)).enumerate() {
            let chroma = chroma_row(frame, y, &mut self.chroma[0]);
            let pairs = row.as_chunks_mut().0.iter_mut().zip(luma.as_chunks().0).zip(chroma);
            match &recolour {
                None => pairs.for_each(|((to, &[y0, y1]), &[u, v])| *to = [y0, u, y1, v]),
                Some(recolour) => pairs.for_each(|((to, &luma), &chroma)| *to = recolour.apply(luma, chroma)),
            }
        }
    }

    /// Keeps the time and colour tags. `nv12` has the size of `frame` rounded down to even, or is wider.
    #[cfg_attr(not(feature = "gstreamer"), allow(dead_code))]
    pub fn write_nv12(&mut self, frame: &Frame, nv12: &mut Frame) {
        let width = frame.layout().width() & !1;
        nv12.rows_mut(0).zip(frame.rows(0)).for_each(|(to, from)| to[..width].copy_from_slice(&from[..width]));
        let [upper, lower] = &mut self.chroma;
        for (y, row) in nv12.rows_mut(1).enumerate() {
            let (upper, lower) = (chroma_row(frame, 2 * y, upper), chroma_row(frame, 2 * y + 1, lower));
            let samples = upper.as_flattened().iter().zip(lower.as_flattened());
            row.iter_mut().zip(samples).for_each(|(to, (&a, &b))| *to = mean(a, b));
        }
        (nv12.time, nv12.colour) = (frame.time, frame.colour);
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
        PixelFormat::I420 | PixelFormat::I422 => {
            spare.iter_mut().zip(row(1).iter().zip(row(2))).for_each(|(to, (&u, &v))| *to = [u, v]);
        }
        PixelFormat::I444 => {
            let pairs = row(1).as_chunks().0.iter().zip(row(2).as_chunks().0);
            spare.iter_mut().zip(pairs).for_each(|(to, (&[u0, u1], &[v0, v1]))| *to = [mean(u0, u1), mean(v0, v1)]);
        }
    }
    spare
}

fn mean(a: u8, b: u8) -> u8 {
    (u16::from(a) + u16::from(b)).div_ceil(2) as u8
}

/// A change of matrix and range, in fixed point. Grey stays grey, so chroma doesn't depend on luma.
struct Recolour {
    gains: [[i16; 3]; 3],
    black: i16,
}

impl Recolour {
    const BITS: u32 = 14;

    /// `None` if there is nothing to change.
    fn to_limited_601(from: Colour) -> Option<Self> {
        let (source, target) = (from_rgb(from), from_rgb(Colour { matrix: Matrix::Bt601, full_range: false }));
        if source == target {
            return None;
        }
        let change = target * source.try_inverse()? * f64::from(1 << Self::BITS);
        let gains = [0, 1, 2].map(|row| [0, 1, 2].map(|column| change[(row, column)].round() as i16));
        Some(Self { gains, black: if from.full_range { 0 } else { 16 } })
    }

    #[inline(always)]
    fn apply(&self, [y0, y1]: [u8; 2], [u, v]: [u8; 2]) -> [u8; 4] {
        let times = |gain: i16, level: u8, zero: i16| i32::from(gain) * i32::from(i16::from(level) - zero);
        let [y, u, v] = self.gains.map(|[_, from_u, from_v]| times(from_u, u, 128) + times(from_v, v, 128));
        let level = |sum: i32, zero: i32| (((sum + (1 << (Self::BITS - 1))) >> Self::BITS) + zero).clamp(0, 255) as u8;
        let luma = |own| level(times(self.gains[0][0], own, self.black) + y, 16);
        [luma(y0), level(u, 128), luma(y1), level(v, 128)]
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
    use crate::daemon::testing::{any_frame, seeded};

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
        #![proptest_config(seeded())]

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
        fn nv12_has_every_sample_in_place(frame in any_frame()) {
            let (width, height) = (frame.layout().width(), frame.layout().height());
            let mut nv12 = Frame::new(Layout::packed(PixelFormat::Nv12, width & !1, height & !1).unwrap());
            Converter::new(width).write_nv12(&frame, &mut nv12);
            for (x, y) in (0..width & !1).flat_map(|x| (0..height & !1).map(move |y| (x, y))) {
                prop_assert_eq!(sample(&nv12, 0, [x, y], [1, 1]), sample(&frame, 0, [x, y], [1, 1]));
                let chroma = |frame| sample(frame, 1 + x % 2, [x & !1, y & !1], [2, 2]);
                prop_assert!((chroma(&nv12) - chroma(&frame)).abs() <= 1.0);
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
