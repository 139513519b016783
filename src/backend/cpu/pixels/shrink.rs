//! The area average of the luma: down the columns first, which touches each byte once, then along the shorter result.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x4, f32x16, i32x16, u8x16};
use rayon::prelude::*;

use crate::backend::taps::{ShrinkTaps, Taps};
use crate::frame::{FrameRef, MAX_SIDE, MIN_SIDE};

/// Rows of the result that one task makes.
const BAND: usize = 64;
/// Source columns that are summed at once. Every frame is this wide.
const STRIP: usize = MIN_SIDE;

/// Fills `result`, row by row, from the luma of a frame of the size that `taps` were made for.
pub fn shrink(level: Level, taps: &ShrinkTaps, frame: &FrameRef, result: &mut [f32]) {
    let (columns, rows) = (taps.across.first.len(), taps.down.first.len());
    let width = if taps.transposed { rows } else { columns };
    result.par_chunks_mut(width * BAND).enumerate().for_each(|(index, result)| {
        let band = index * BAND..index * BAND + result.len() / width;
        let (columns, rows) = if taps.transposed { (band, 0..rows) } else { (0..columns, band) };
        dispatch!(level, simd => shrink_part(simd, taps, frame, columns, rows, result));
    });
}

/// `columns` and `rows` count pixels of the result, along the source's axes.
#[inline(always)]
fn shrink_part<S: Simd>(
    simd: S,
    taps: &ShrinkTaps,
    frame: &FrameRef,
    columns: Range<usize>,
    rows: Range<usize>,
    result: &mut [f32],
) {
    let (plane, luma) = (frame.layout().planes()[0], frame.plane(0));
    let needed = taps.across.of(columns.start).0..taps.across.of(columns.end - 1).0 + taps.across.count;
    let (mut sums, mut line) = ([0.0; MAX_SIDE], [0.0; BAND]);
    for (index, row) in rows.clone().enumerate() {
        let (first, weights) = taps.down.of(row);
        for x in needed.clone().step_by(STRIP) {
            let x = x.min(plane.width - STRIP);
            sum_down(simd, &luma[first * plane.stride + x..], plane.stride, weights, &mut sums[x..x + STRIP]);
        }
        if taps.transposed {
            sum_across(simd, &sums, &taps.across, columns.start, &mut line[..columns.len()]);
            result[index..].iter_mut().step_by(rows.len()).zip(line).for_each(|(to, value)| *to = value);
        } else {
            sum_across(simd, &sums, &taps.across, 0, &mut result[index * columns.len()..][..columns.len()]);
        }
    }
}

#[inline(always)]
fn sum_down<S: Simd>(simd: S, luma: &[u8], stride: usize, weights: &[f32], sums: &mut [f32]) {
    let mut total = f32x16::splat(simd, 0.0);
    let mut start = 0;
    for &weight in weights {
        let (low, high) = u8x16::from_slice(simd, &luma[start..start + STRIP]).widen();
        let (low, high) = low.combine(high).widen();
        total = low.combine(high).bitcast::<i32x16<S>>().to_float::<f32x16<S>>().mul_add(weight, total);
        start += stride;
    }
    total.store_slice(sums);
}

/// Fills `result` with the pixels from `start` on. Four at a time share the sums across their lanes.
#[inline(always)]
fn sum_across<S: Simd>(simd: S, sums: &[f32], taps: &Taps, start: usize, result: &mut [f32]) {
    // Up to 4K, a count that the compiler knows halves the time.
    match taps.count {
        4 => sum_across_by(simd, sums, taps, 4, start, result),
        8 => sum_across_by(simd, sums, taps, 8, start, result),
        12 => sum_across_by(simd, sums, taps, 12, start, result),
        count => sum_across_by(simd, sums, taps, count, start, result),
    }
}

#[inline(always)]
fn sum_across_by<S: Simd>(simd: S, sums: &[f32], taps: &Taps, count: usize, start: usize, result: &mut [f32]) {
    let (fours, rest) = result.as_chunks_mut::<4>();
    let (firsts, weights) = (taps.first[start..].as_chunks::<4>().0, &taps.weights[start * count..]);
    for ((four, first), weights) in fours.iter_mut().zip(firsts).zip(weights.chunks_exact(4 * count)) {
        let mut lanes = [f32x4::splat(simd, 0.0); 4];
        for (pixel, lanes) in lanes.iter_mut().enumerate() {
            *lanes = products(simd, &sums[first[pixel] as usize..], &weights[pixel * count..][..count]);
        }
        add_pairs(add_pairs(lanes[0], lanes[1]), add_pairs(lanes[2], lanes[3])).store_array(four);
    }
    for (value, pixel) in rest.iter_mut().zip(start + 4 * fours.len()..) {
        let (first, weights) = taps.of(pixel);
        *value = products(simd, &sums[first..], weights).reduce_sum();
    }
}

/// Four partial sums of one pixel.
#[inline(always)]
fn products<S: Simd>(simd: S, sums: &[f32], weights: &[f32]) -> f32x4<S> {
    let mut total = f32x4::splat(simd, 0.0);
    for (&values, &weights) in sums[..weights.len()].as_chunks::<4>().0.iter().zip(weights.as_chunks().0) {
        total = f32x4::simd_from(simd, values).mul_add(f32x4::load_array(simd, weights), total);
    }
    total
}

#[inline(always)]
fn add_pairs<S: Simd>(left: f32x4<S>, right: f32x4<S>) -> f32x4<S> {
    let (even, odd) = left.deinterleave(right);
    even + odd
}
