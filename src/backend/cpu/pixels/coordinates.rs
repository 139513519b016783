//! Where each pixel of an output row looks in the source plane.
//!
//! Working a whole row out first lets the sampler run across cell borders, so narrow cells cost it nothing.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8};

use crate::frame::{MAX_SIDE, Plane};
use crate::mesh::{COLUMNS, Cell, ROWS, Warp};

/// Entries that may be written or read past a row's end.
const SLACK: usize = 16;
/// One pixel, in the fixed point of [`Coordinates`].
const ONE: f32 = 65536.0;

/// The cell that pixel `index` of `size` lies in, and how far across that cell.
fn locate(index: usize, size: usize, cells: usize) -> (usize, f32) {
    let position = (index as f64 + 0.5) / size as f64 * cells as f64;
    (position as usize, position.fract() as f32)
}

/// How the mesh's columns divide a plane's rows.
pub struct Grid {
    size: [usize; 2],
    /// The first pixel of each column of cells, then the width.
    starts: [usize; COLUMNS + 1],
    /// For each pixel, its `s` in its cell.
    across: Vec<f32>,
}

impl Grid {
    pub fn new(plane: &Plane) -> Self {
        let (columns, mut across): (Vec<_>, Vec<_>) = (0..plane.width).map(|x| locate(x, plane.width, COLUMNS)).unzip();
        across.resize(plane.width + SLACK, 0.0);
        let starts = std::array::from_fn(|column| columns.partition_point(|&c| c < column));
        Self { size: [plane.width, plane.height], starts, across }
    }
}

/// A cell's homography in fixed-point pixels, as `origin + (per_s s + per_t t) / (g s + h t + 1)`. Splitting the origin
/// off keeps the rounding of `f32` far below a grey level, even in the largest frames.
#[derive(Clone, Copy, Default)]
struct PixelCell {
    origin: [f32; 2],
    per_s: [f32; 2],
    per_t: [f32; 2],
    g: f32,
    h: f32,
}

impl PixelCell {
    #[inline(always)]
    fn new(&[a, b, c, d, e, f, g, h]: &Cell, size: [f32; 2]) -> Self {
        let [across, down] = size.map(|pixels| pixels * ONE);
        Self {
            origin: [c * across - ONE / 2.0, f * down - ONE / 2.0],
            per_s: [(a - c * g) * across, (d - f * g) * down],
            per_t: [(b - c * h) * across, (e - f * h) * down],
            g,
            h,
        }
    }
}

/// One output row's source positions, in 65536ths of a pixel from the first pixel's centre.
pub struct Coordinates<'a> {
    pub xy: [[i32; MAX_SIDE + SLACK]; 2],
    grid: &'a Grid,
    warp: &'a Warp,
    /// The row of the mesh that `cells` holds.
    mesh_row: Option<usize>,
    cells: [PixelCell; COLUMNS],
}

impl<'a> Coordinates<'a> {
    #[inline(always)]
    pub fn new(grid: &'a Grid, warp: &'a Warp) -> Self {
        Self { xy: [[0; MAX_SIDE + SLACK]; 2], grid, warp, mesh_row: None, cells: [PixelCell::default(); COLUMNS] }
    }

    /// Moves to output row `y`. The last position is repeated past the row's end.
    #[inline(always)]
    pub fn set_row<S: Simd>(&mut self, simd: S, y: usize) {
        let Grid { size: [width, height], ref starts, ref across } = *self.grid;
        let size = [width as f32, height as f32];
        let (mesh_row, t) = locate(y, height, ROWS);
        if self.mesh_row.replace(mesh_row) != Some(mesh_row) {
            for (to, cell) in self.cells.iter_mut().zip(&self.warp.cells()[mesh_row * COLUMNS..]) {
                *to = PixelCell::new(cell, size);
            }
        }
        let t = f32x8::splat(simd, t);
        // Two pixels outside, every tap is the edge's already. The limit keeps the conversion to integers in range.
        let (low, high) = (-2.0 * ONE, size.map(|pixels| (pixels + 1.0) * ONE));
        let [xs, ys] = &mut self.xy;
        for (&cell, ends) in self.cells.iter().zip(starts.windows(2)) {
            // The last vector runs into the next cell, which then writes over it.
            let span = ends[0]..ends[0] + (ends[1] - ends[0]).next_multiple_of(8);
            let (offsets, divisor) = ([t * cell.per_t[0], t * cell.per_t[1]], t.mul_add(cell.h, 1.0));
            let rows = xs[span.clone()].as_chunks_mut().0.iter_mut().zip(ys[span.clone()].as_chunks_mut().0);
            for (&s, (x, y)) in across[span].as_chunks().0.iter().zip(rows) {
                let s = f32x8::load_array(simd, s);
                let scale = s.mul_add(cell.g, divisor).recip();
                for (axis, to) in [x, y].into_iter().enumerate() {
                    let position = s.mul_add(cell.per_s[axis], offsets[axis]).mul_add(scale, cell.origin[axis]);
                    position.max(low).min(high[axis]).to_int::<i32x8<S>>().store_array(to);
                }
            }
        }
        for row in &mut self.xy {
            let last = row[width - 1];
            row[width..width + SLACK].fill(last);
        }
    }
}
