//! The weights of the shrink, as flat arrays that the CPU code and the CUDA kernel both read.

use crate::frame::Layout;
use crate::models::{WORKING_HEIGHT, WORKING_WIDTH};

/// How one axis of the source is averaged into fewer (or more) pixels.
///
/// Pixel `i` is the sum of `weights[i * count + k] * source[first[i] + k]` for `k` below `count`. All of those source
/// pixels exist, so a reader needs no clamp.
#[derive(Clone, Debug)]
pub struct Taps {
    pub count: usize,
    pub first: Vec<u32>,
    pub weights: Vec<f32>,
}

impl Taps {
    /// Each of `pixels` covers its own share of `source`, and a whole source pixel at least, which makes enlarging
    /// bilinear. `count` is padded with zero weights to a multiple of `multiple`, which `source` must have room for.
    pub fn new(pixels: usize, source: usize, multiple: usize) -> Self {
        let step = source as f64 / pixels as f64;
        let half = step.max(1.0) / 2.0;
        let covered = |pixel: usize| {
            let centre = (pixel as f64 + 0.5) * step;
            ((centre - half).max(0.0), (centre + half).min(source as f64))
        };
        let longest = (0..pixels).map(covered).map(|(from, to)| (to.ceil() - from.floor()) as usize).max();
        let count = longest.unwrap_or(1).next_multiple_of(multiple);
        let mut taps = Self { count, first: Vec::with_capacity(pixels), weights: Vec::with_capacity(pixels * count) };
        for (from, to) in (0..pixels).map(covered) {
            let first = (from as usize).min(source - count);
            let share = |x: usize| (to.min(x as f64 + 1.0) - from.max(x as f64)).max(0.0) / (to - from);
            taps.first.push(first as u32);
            taps.weights.extend((first..first + count).map(|x| share(x) as f32));
        }
        taps
    }

    /// For enlarging, by [`catmull_rom`].
    pub fn cubic(pixels: usize, source: usize) -> Self {
        let mut taps = Self { count: 4, first: Vec::new(), weights: vec![0.0; 4 * pixels] };
        for (pixel, weights) in taps.weights.chunks_mut(4).enumerate() {
            let around = catmull_rom((pixel as f64 + 0.5) / pixels as f64, source);
            let first = around[0].0.min(source - 4);
            around.iter().for_each(|&(x, weight)| weights[x - first] += weight as f32);
            taps.first.push(first as u32);
        }
        taps
    }

    /// The first source pixel and the weights of one pixel.
    #[inline]
    pub fn of(&self, pixel: usize) -> (usize, &[f32]) {
        (self.first[pixel] as usize, &self.weights[pixel * self.count..][..self.count])
    }
}

/// Catmull-Rom taps around `position`, which is a share of `size`, clamped to the ends.
pub fn catmull_rom(position: f64, size: usize) -> [(usize, f64); 4] {
    let x = position * size as f64 - 0.5;
    let t = x - x.floor();
    let weights =
        [((2.0 - t) * t - 1.0) * t, (3.0 * t - 5.0) * t * t + 2.0, ((4.0 - 3.0 * t) * t + 1.0) * t, (t - 1.0) * t * t];
    std::array::from_fn(|i| ((x.floor() + i as f64 - 1.0).clamp(0.0, size as f64 - 1.0) as usize, weights[i] / 2.0))
}

/// The taps along both axes of a frame's luma.
#[derive(Clone, Debug)]
pub struct ShrinkTaps {
    /// Along the source's rows. Its `count` is a multiple of four.
    pub across: Taps,
    /// Along the source's columns.
    pub down: Taps,
    /// Whether `across` gives the result's rows and `down` its columns.
    pub transposed: bool,
}

impl ShrinkTaps {
    /// From the luma of `layout` to the flow network's input.
    pub fn working(layout: &Layout) -> Self {
        if layout.is_portrait() {
            return Self { transposed: true, ..Self::upright(layout, WORKING_HEIGHT, WORKING_WIDTH) };
        }
        Self::upright(layout, WORKING_WIDTH, WORKING_HEIGHT)
    }

    /// From the luma of `layout` to any size.
    pub fn upright(layout: &Layout, width: usize, height: usize) -> Self {
        let (across, down) = (Taps::new(width, layout.width(), 4), Taps::new(height, layout.height(), 1));
        Self { across, down, transposed: false }
    }
}
