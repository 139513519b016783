//! Fits frames of any size into an output's fixed size, with black bars where the shapes differ.
//!
//! A step interpolates linearly and at most halves a side, so every source pixel counts, and eight results always lie
//! within 16 source bytes, where a byte swizzle does the work of a gather.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u16x8};

use crate::Result;
use crate::frame::{Frame, Layout, MIN_SIDE, Plane};

/// Weights are in 256ths.
const ONE: u16 = 256;

pub struct Scaler {
    level: Level,
    /// What it was built for: the frames' layout, and whether their black is zero.
    source: (Layout, bool),
    steps: Vec<Step>,
}

impl Scaler {
    pub fn new(sample: &Frame, (width, height): (usize, usize)) -> Result<Self> {
        let mut from = *sample.layout();
        let shown = fit((from.width(), from.height()), (width, height));
        let mut steps = Vec::new();
        while from.width() > 2 * shown.0 || from.height() > 2 * shown.1 {
            let half = |side: usize, least: usize| (2 * side.div_ceil(4)).max(least);
            let size = (half(from.width(), shown.0), half(from.height(), shown.1));
            let to = Layout::packed(from.format(), size.0, size.1)?;
            steps.push(Step::new(&from, Frame::new(to), size));
            from = to;
        }
        let mut canvas = Frame::new(Layout::packed(from.format(), width, height)?);
        canvas.bytes_mut().fill(128);
        canvas.plane_mut(0).fill(if sample.colour.full_range { 0 } else { 16 });
        steps.push(Step::new(&from, canvas, shown));
        Ok(Self { level: Level::new(), source: (*sample.layout(), sample.colour.full_range), steps })
    }

    pub fn suits(&self, frame: &Frame) -> bool {
        self.source == (*frame.layout(), frame.colour.full_range)
    }

    /// The result keeps the frame's format, time and tags.
    pub fn scale<'a>(&'a mut self, frame: &'a Arc<Frame>) -> &'a Arc<Frame> {
        let level = self.level;
        self.steps.iter_mut().fold(frame, |from, Step { planes, result }| {
            let to = Arc::make_mut(result);
            for (index, plane) in planes.iter_mut().enumerate() {
                dispatch!(level, simd => plane.scale(simd, from, to, index));
            }
            (to.time, to.colour) = (from.time, from.colour);
            result
        })
    }
}

/// The largest even size that has the shape of `picture` and lies within `room`.
pub fn fit(picture: (usize, usize), room: (usize, usize)) -> (usize, usize) {
    let scale = (room.0 as f64 / picture.0 as f64).min(room.1 as f64 / picture.1 as f64);
    let side =
        |side: usize, room: usize| (2 * (side as f64 * scale / 2.0).round() as usize).min(room & !1).max(MIN_SIDE);
    (side(picture.0, room.0), side(picture.1, room.1))
}

struct Step {
    planes: Vec<PlaneStep>,
    result: Arc<Frame>,
}

impl Step {
    /// Fills the middle of `canvas`, as much of it as `shown` says.
    fn new(from: &Layout, canvas: Frame, shown: (usize, usize)) -> Self {
        let to = *canvas.layout();
        let corner = ((to.width() - shown.0) / 4 * 2, (to.height() - shown.1) / 4 * 2);
        let planes = from.planes().iter().zip(to.planes()).map(|(source, plane)| {
            let (across, down) = (to.width().div_ceil(plane.width), to.height().div_ceil(plane.height));
            PlaneStep::new(source, (corner.0 / across, corner.1 / down), (shown.0 / across, shown.1 / down))
        });
        Self { planes: planes.collect(), result: Arc::new(canvas) }
    }
}

/// Eight bytes of a result's row.
struct Block {
    start: usize,
    /// For each byte, where its left and right neighbours lie, counted from `start`.
    neighbours: [u8; 16],
    /// Of the right neighbour.
    weights: [u16; 8],
}

struct PlaneStep {
    /// The first byte and the first row that are written.
    corner: (usize, usize),
    row_bytes: usize,
    rows: Vec<(usize, u16)>,
    blocks: Vec<[Block; 2]>,
    /// A row after the vertical pass, and after the horizontal one. Both are padded for whole vectors.
    blended: Vec<u8>,
    finished: Vec<[u8; 16]>,
}

impl PlaneStep {
    fn new(source: &Plane, (left, top): (usize, usize), (width, height): (usize, usize)) -> Self {
        let (channels, row_bytes) = (source.channels, width * source.channels);
        let column = |byte: usize| {
            let (pixel, weight) = tap((byte / channels).min(width - 1), source.width, width);
            (pixel * channels + byte % channels, weight)
        };
        let block = |first: usize| {
            let start = column(first).0;
            let neighbours =
                std::array::from_fn(|lane| (column(first + lane / 2).0 - start + lane % 2 * channels) as u8);
            Block { start, neighbours, weights: std::array::from_fn(|lane| column(first + lane).1) }
        };
        Self {
            corner: (left * channels, top),
            row_bytes,
            rows: (0..height).map(|row| tap(row, source.height, height)).collect(),
            blocks: (0..row_bytes).step_by(16).map(|first| [block(first), block(first + 8)]).collect(),
            blended: vec![0; source.row_bytes() + 16],
            finished: vec![[0; 16]; row_bytes.div_ceil(16)],
        }
    }

    #[inline(always)]
    fn scale<S: Simd>(&mut self, simd: S, from: &Frame, to: &mut Frame, index: usize) {
        let (source, bytes) = (from.layout().planes()[index], from.plane(index));
        let source_row = |row: usize| &bytes[row.min(source.height - 1) * source.stride..][..source.row_bytes()];
        for (row, &(first, weight)) in to.rows_mut(index).skip(self.corner.1).zip(&self.rows) {
            blend(source_row(first), source_row(first + 1), weight, &mut self.blended);
            for (finished, [left, right]) in self.finished.iter_mut().zip(&self.blocks) {
                *finished = *left.gather(simd, &self.blended).narrow(right.gather(simd, &self.blended));
            }
            row[self.corner.0..][..self.row_bytes].copy_from_slice(&self.finished.as_flattened()[..self.row_bytes]);
        }
    }
}

#[inline(always)]
fn blend(upper: &[u8], lower: &[u8], weight: u16, blended: &mut [u8]) {
    for (to, (&upper, &lower)) in blended.iter_mut().zip(upper.iter().zip(lower)) {
        let upper = u16::from(upper).wrapping_mul(ONE.wrapping_sub(weight));
        *to = (upper.wrapping_add(u16::from(lower).wrapping_mul(weight)).wrapping_add(ONE / 2) >> 8) as u8;
    }
}

impl Block {
    #[inline(always)]
    fn gather<S: Simd>(&self, simd: S, row: &[u8]) -> u16x8<S> {
        let window = u8x16::from_slice(simd, &row[self.start..self.start + 16]);
        let pairs: u16x8<S> = window.swizzle_dyn(u8x16::from_slice(simd, &self.neighbours)).bitcast();
        let weights = u16x8::from_slice(simd, &self.weights);
        ((pairs & 0xff) * (u16x8::splat(simd, ONE) - weights) + (pairs >> 8) * weights + ONE / 2) >> 8
    }
}

/// The source pixel at or before the centre of result pixel `index`, and the weight of the one after it.
fn tap(index: usize, from: usize, to: usize) -> (usize, u16) {
    let one = usize::from(ONE);
    let position = (((2 * index + 1) * from).saturating_sub(to) * one / (2 * to)).min((from - 1) * one);
    (position / one, (position % one) as u16)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::PixelFormat;
    use crate::testing::{any_frame, seeded};

    fn scaled(frame: &Frame, size: (usize, usize)) -> Frame {
        Frame::clone(Scaler::new(frame, size).unwrap().scale(&Arc::new(frame.clone())))
    }

    /// The plain twin: a sample between pixels, where `x` and `y` run from 0 to 1 over the plane.
    fn sample(frame: &Frame, index: usize, channel: usize, x: f64, y: f64) -> f64 {
        let plane = frame.layout().planes()[index];
        let place = |share: f64, side: usize| (share * side as f64 - 0.5).clamp(0.0, side as f64 - 1.0);
        let (x, y) = (place(x, plane.width), place(y, plane.height));
        let at = |x: f64, y: f64| frame.plane(index)[y as usize * plane.stride + x as usize * plane.channels + channel];
        let row = |y| f64::from(at(x.floor(), y)) * (1.0 - x.fract()) + f64::from(at(x.ceil(), y)) * x.fract();
        row(y.floor()) * (1.0 - y.fract()) + row(y.ceil()) * y.fract()
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn one_step_agrees_with_floating_point(frame in any_frame(), scale in 0.55..2.5_f64) {
            let side = |side: usize| ((side as f64 * scale) as usize).next_multiple_of(2).max(16);
            let (width, height) = (frame.layout().width(), frame.layout().height());
            let size = fit((width, height), (side(width), side(height)));
            prop_assume!(fit((width, height), size) == size && width <= 2 * size.0 && height <= 2 * size.1);
            let result = scaled(&frame, size);
            for (index, plane) in result.layout().planes().iter().enumerate() {
                for (y, row) in result.rows(index).enumerate() {
                    for (byte, &level) in row.iter().enumerate() {
                        let x = ((byte / plane.channels) as f64 + 0.5) / plane.width as f64;
                        let exact = sample(&frame, index, byte % plane.channels, x, (y as f64 + 0.5) / plane.height as f64);
                        prop_assert!((f64::from(level) - exact).abs() < 3.0, "{level} for {exact}");
                    }
                }
            }
        }

        #[test]
        fn any_size_holds_the_picture_between_black_bars(
            mut frame in any_frame(), width in 8..60_usize, height in 8..60_usize, full_range: bool
        ) {
            frame.bytes_mut().fill(200);
            frame.colour.full_range = full_range;
            let (size, result) = ((2 * width, 2 * height), scaled(&frame, (2 * width, 2 * height)));
            let shown = fit((frame.layout().width(), frame.layout().height()), size);
            let count = |level| result.plane(0).iter().filter(|&&found| found == level).count();
            prop_assert_eq!(count(200), shown.0 * shown.1);
            prop_assert_eq!(count(if full_range { 0 } else { 16 }), size.0 * size.1 - shown.0 * shown.1);
            prop_assert_eq!(result.plane(0)[height * size.0 + width], 200);
            prop_assert!(result.bytes()[size.0 * size.1..].iter().all(|level| [128, 200].contains(level)));
        }
    }

    #[test]
    fn fine_stripes_become_grey_and_not_moire() {
        let mut frame = Frame::new(Layout::packed(PixelFormat::Grey, 1000, 500).unwrap());
        frame.bytes_mut().iter_mut().step_by(2).for_each(|level| *level = 200);
        assert!(scaled(&frame, (120, 60)).bytes().iter().all(|&level| level == 100));
    }
}
