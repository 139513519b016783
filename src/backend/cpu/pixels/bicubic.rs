//! Catmull-Rom sampling of sixteen samples at a time, in 16-bit lanes.
//!
//! A stabilizer's warp zooms in a little and rolls a little, so eight neighbouring samples find all their taps in one
//! 16-byte window of each of four or five source rows, and a byte swizzle does the work of a gather. Steeper rolls take more
//! rows. What is left (the plane's edges, wild warps) is gathered tap by tap, and gives the same bytes.

use fearless_simd::prelude::*;
use fearless_simd::{i16x16, i32x8, u8x16, u8x32, u16x16};

use crate::frame::Plane;

/// Samples made at once: two blocks of eight, each with a window of its own.
pub const LANES: usize = 16;
const WINDOW: usize = 16;
/// The tallest rectangle: enough for a roll of 25 degrees.
const MAX_ROWS: usize = 7;

/// One plane to read, of `CHANNELS` interleaved samples a pixel.
#[derive(Clone, Copy)]
pub struct Source<'a, const CHANNELS: usize> {
    bytes: &'a [u8],
    stride: usize,
    size: [u32; 2],
}

impl<'a, const CHANNELS: usize> Source<'a, CHANNELS> {
    pub fn new(plane: &Plane, bytes: &'a [u8]) -> Self {
        // `Group::swizzled` reads unchecked on the strength of this.
        assert!(plane.channels == CHANNELS && bytes.len() == plane.bytes().len());
        Self { bytes, stride: plane.stride, size: [plane.width as u32, plane.height as u32] }
    }
}

/// Where sixteen samples come from along one axis: the first of four taps, and their weights in 16384ths.
#[derive(Clone, Copy)]
struct Axis<S: Simd> {
    first: i16x16<S>,
    weights: [i16x16<S>; 4],
}

impl<S: Simd> Axis<S> {
    #[inline(always)]
    fn new<const CHANNELS: usize>(simd: S, positions: &[i32]) -> Self {
        let low: i16x16<S> = i32x8::from_slice(simd, &positions[..8]).bitcast();
        let (fraction, whole) = if CHANNELS == 1 {
            low.deinterleave(i32x8::from_slice(simd, &positions[8..16]).bitcast::<i16x16<S>>())
        } else {
            (permute(low, [0, 0, 2, 2, 4, 4, 6, 6]), permute(low, [1, 1, 3, 3, 5, 5, 7, 7]))
        };
        let fraction: u16x16<S> = fraction.bitcast();
        let (t, linear, half) = ((fraction >> 1).bitcast(), fraction >> 2, (fraction >> 3).bitcast::<i16x16<S>>());
        // The outer weights are -t (1 - t)² / 2 and -t² (1 - t) / 2. All four add up to one exactly.
        let outer = mul_q15(t, half) - half;
        let fourth = mul_q15(t, outer);
        let first = outer - fourth;
        let third = linear.bitcast::<i16x16<S>>() + first - fourth - fourth;
        Self { first: whole - 1, weights: [first, i16x16::splat(simd, 1 << 14) - outer - third, third, fourth] }
    }

    /// The weighted sum of four taps, at half their scale, which leaves room for the overshoot.
    #[inline(always)]
    fn filter(&self, [a, b, c, d]: [i16x16<S>; 4]) -> i16x16<S> {
        let [wa, wb, wc, wd] = self.weights;
        (mul_q15(a, wa) + mul_q15(b, wb)) + (mul_q15(c, wc) + mul_q15(d, wd))
    }
}

/// All that is known about sixteen samples before any is read. It serves every plane of one size.
#[derive(Clone, Copy)]
pub struct Group<S: Simd, const CHANNELS: usize> {
    across: Axis<S>,
    down: Axis<S>,
    windows: Windows<S>,
}

/// For each block, a rectangle `WINDOW` bytes wide that holds all of its taps.
#[derive(Clone, Copy)]
struct Windows<S: Simd> {
    /// The rectangles' height, or zero if the taps don't fit into any.
    rows: usize,
    /// The size of the planes that the rectangles lie inside.
    size: [u32; 2],
    /// The rectangles' first column and row, in every lane of their block.
    left: i16x16<S>,
    top: i16x16<S>,
}

impl<S: Simd, const CHANNELS: usize> Group<S, CHANNELS> {
    /// From the positions, in 65536ths of a pixel, of the `LANES / CHANNELS` pixels that the samples belong to.
    #[inline(always)]
    pub fn new(simd: S, source: &Source<CHANNELS>, xs: &[i32], ys: &[i32]) -> Self {
        let (across, down) = (Axis::new::<CHANNELS>(simd, xs), Axis::new::<CHANNELS>(simd, ys));
        let ([width, height], pixels) = (source.size.map(|side| side as i16), (WINDOW / CHANNELS) as i16);
        let left = permute(across.first, [0; 8]).min(width - pixels).max(0);
        let top = down.first.min(permute(down.first, [4, 5, 6, 7, 0, 1, 2, 3]));
        let top = top.min(permute(top, [2, 3, 0, 1, 6, 7, 4, 5]));
        let top = top.min(permute(top, [1, 0, 3, 2, 5, 4, 7, 6])).min(height - MAX_ROWS as i16).max(0);
        // Read as unsigned, a tap before the rectangle is far beyond it.
        let beyond = (across.first - left).bitcast::<u16x16<S>>().saturating_sub(pixels as u16 - 4);
        let first_row: u16x16<S> = (down.first - top).bitcast();
        let mut rows = 0;
        if width >= pixels && height >= MAX_ROWS as i16 {
            if (beyond | (first_row >> 1)).simd_eq(0).all_true() {
                rows = 4 + usize::from(first_row.simd_eq(0).any_false());
            } else if (beyond | first_row.saturating_sub(MAX_ROWS as u16 - 4)).simd_eq(0).all_true() {
                rows = MAX_ROWS;
            }
        }
        Self { across, down, windows: Windows { rows, size: source.size, left, top } }
    }

    #[inline(always)]
    pub fn sample(&self, source: &Source<CHANNELS>) -> [u8; LANES] {
        let rows = if self.windows.rows > 0 && self.windows.size == source.size {
            self.swizzled(source)
        } else {
            let simd = self.across.first.simd;
            let mut rows = [self.across.first; 4];
            for (row, [a, b, c, d]) in rows.iter_mut().zip(gather(source, *self.across.first, *self.down.first)) {
                *row = self.across.filter([a.simd_into(simd), b.simd_into(simd), c.simd_into(simd), d.simd_into(simd)]);
            }
            rows
        };
        to_bytes(self.down.filter(rows))
    }

    /// Each lane's four rows, filtered across.
    #[inline(always)]
    fn swizzled(&self, source: &Source<CHANNELS>) -> [i16x16<S>; 4] {
        let Windows { rows: height, left, top, .. } = &self.windows;
        let corners = [0, 8].map(|lane| {
            let start = usize::from(top[lane] as u16).wrapping_mul(source.stride);
            source.bytes.as_ptr().wrapping_add(start).wrapping_add(usize::from(left[lane] as u16) * CHANNELS)
        });
        let read = |row: usize| {
            // SAFETY: whatever the positions, `new` clamped a rectangle `MAX_ROWS` high into a plane of the size that
            // `sample` checked, and `Source::new` saw that `bytes` holds the whole plane.
            corners.map(|corner| unsafe { *corner.add(row.wrapping_mul(source.stride)).cast::<[u8; WINDOW]>() })
        };
        let mut rows = [self.row(read(0)), self.row(read(1)), self.row(read(2)), self.row(read(3))];
        if *height > 4 {
            rows = self.move_down(rows, read(4), 4);
        }
        if *height > 5 {
            for row in 5..MAX_ROWS {
                rows = self.move_down(rows, read(row), row);
            }
        }
        rows
    }

    /// Takes in row `row` of the rectangles, for the lanes that reach down to it.
    #[inline(always)]
    fn move_down(&self, [a, b, c, d]: [i16x16<S>; 4], bytes: [[u8; WINDOW]; 2], row: usize) -> [i16x16<S>; 4] {
        let lower = (self.down.first - self.windows.top).simd_gt(row as i16 - 4);
        [lower.select(b, a), lower.select(c, b), lower.select(d, c), lower.select(self.row(bytes), d)]
    }

    /// One row of the rectangles, filtered across.
    #[inline(always)]
    fn row(&self, [low, high]: [[u8; WINDOW]; 2]) -> i16x16<S> {
        let (left, simd) = (self.windows.left, self.windows.left.simd);
        let window = u8x16::load_array(simd, low).combine(u8x16::load_array(simd, high)) ^ 0x80;
        let channel = i16x16::from_fn(simd, |lane| ((lane % CHANNELS) << 8 | 0x80) as i16);
        let swizzle = ((self.across.first - left) << (8 + CHANNELS.ilog2())) + channel;
        let step = (CHANNELS << 8) as i16;
        self.across.filter([
            pick_high_bytes(window, swizzle),
            pick_high_bytes(window, swizzle + step),
            pick_high_bytes(window, swizzle + 2 * step),
            pick_high_bytes(window, swizzle + 3 * step),
        ])
    }
}

/// Every lane's taps by row and column, clamped to the plane, as `(level - 128) * 256`.
#[inline(never)]
fn gather<const CHANNELS: usize>(
    source: &Source<CHANNELS>,
    left: [i16; LANES],
    top: [i16; LANES],
) -> [[[i16; LANES]; 4]; 4] {
    let four = |first: i16, size: usize| [0, 1, 2, 3].map(|i| ((i32::from(first) + i).max(0) as usize).min(size - 1));
    let [width, height] = source.size.map(|side| side as usize);
    let mut taps = [[[0; LANES]; 4]; 4];
    for lane in 0..LANES {
        let columns = four(left[lane], width).map(|x| x * CHANNELS + lane % CHANNELS);
        for (taps, y) in taps.iter_mut().zip(four(top[lane], height)) {
            let row = &source.bytes[y * source.stride..][..width * CHANNELS];
            for (tap, x) in taps.iter_mut().zip(columns) {
                tap[lane] = i16::from_le_bytes([0, row[x] ^ 0x80]);
            }
        }
    }
    taps
}

/// Rounds `(level - 128) * 64`, which is what filtering twice leaves, to a level.
#[inline(always)]
fn to_bytes<S: Simd>(value: i16x16<S>) -> [u8; LANES] {
    let (low, high) = ((value + 32) >> 6).split();
    *(low.saturating_narrow(high).bitcast::<u8x16<S>>() ^ 0x80)
}

/// Gives each lane's high byte from the window of its block, and clears the low byte, whose index must be 0x80.
#[inline(always)]
fn pick_high_bytes<S: Simd>(window: u8x32<S>, swizzle: i16x16<S>) -> i16x16<S> {
    let picked: i16x16<S> = window.swizzle_dyn_within_blocks(swizzle.bitcast::<u8x32<S>>()).bitcast();
    // `pshufb` and `tbl` give a zero for that index by themselves.
    #[cfg(target_arch = "x86_64")]
    let cleared = window.simd.level().as_sse4_2().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    let cleared = cfg!(target_arch = "aarch64");
    if cleared { picked } else { picked & !0xff }
}

/// Reorders the lanes of each block.
#[inline(always)]
fn permute<S: Simd>(value: i16x16<S>, order: [u8; 8]) -> i16x16<S> {
    value.swizzle_dyn_within_blocks(u8x32::from_fn(value.simd, |byte| order[byte / 2 % 8] * 2 + byte as u8 % 2))
}

/// `a * b / 32768`, rounded: one instruction on x86 and on Arm, which `fearless_simd` has no name for.
#[inline(always)]
fn mul_q15<S: Simd>(a: i16x16<S>, b: i16x16<S>) -> i16x16<S> {
    let simd = a.simd;
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = simd.level().as_avx2() {
        use std::arch::x86_64::{__m256i, _mm256_mulhrs_epi16};
        fearless_simd::kernel!(
            #[inline(always)]
            fn multiply(avx2: Avx2, a: __m256i, b: __m256i) -> __m256i {
                _mm256_mulhrs_epi16(a, b)
            }
        );
        return multiply(avx2, a.into(), b.into()).simd_into(simd);
    }
    #[cfg(target_arch = "aarch64")]
    if let Some(neon) = simd.level().as_neon() {
        use std::arch::aarch64::{int16x8_t, vqrdmulhq_s16};
        fearless_simd::kernel!(
            #[inline(always)]
            fn multiply(neon: Neon, a: int16x8_t, b: int16x8_t) -> int16x8_t {
                vqrdmulhq_s16(a, b)
            }
        );
        let ((a_low, a_high), (b_low, b_high)) = (a.split(), b.split());
        let low = fearless_simd::i16x8::simd_from(simd, multiply(neon, a_low.into(), b_low.into()));
        return low.combine(fearless_simd::i16x8::simd_from(simd, multiply(neon, a_high.into(), b_high.into())));
    }
    let (low, high) = a.widening_mul(b);
    ((low + (1 << 14)) >> 15).narrow((high + (1 << 14)) >> 15)
}
