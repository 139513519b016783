//! The warp of a whole frame: planes and bands of rows, shared out among threads.

use fearless_simd::{Level, Simd, dispatch};
use rayon::prelude::*;

use super::bicubic::{Group, LANES, Source};
use super::coordinates::{Coordinates, Grid};
use crate::frame::{FrameMut, FrameRef, Layout, Plane};
use crate::mesh::Warp;

/// Output rows that one task makes.
const BAND: usize = 32;
/// Groups that are prepared before any is sampled. One long chain from position to sample would stall the processor.
const RUN: usize = 16;

pub struct Warper {
    /// For the luma, then for the chroma if there is any.
    grids: Vec<Grid>,
}

impl Warper {
    pub fn new(layout: &Layout) -> Self {
        Self { grids: layout.planes().iter().take(2).map(Grid::new).collect() }
    }

    /// Both frames must have the format and size that this was made for.
    pub fn run(&self, level: Level, frame: &FrameRef, warp: &Warp, output: &mut FrameMut) {
        let layout = *output.layout();
        let job = |first_plane: usize| Job { level, frame, warp, grid: &self.grids[first_plane], first_plane, layout };
        let planes = layout.planes();
        let [luma, u, v] = split_planes(output.bytes_mut(), planes);
        let warp_luma = || bands(luma, &planes[0]).enumerate().for_each(|(i, y)| job(0).band::<1, 1>(i, [y]));
        let warp_chroma = || match planes {
            [_, both] => bands(u, both).enumerate().for_each(|(i, uv)| job(1).band::<2, 1>(i, [uv])),
            [_, blue, red] => {
                let pairs = bands(u, blue).zip(bands(v, red));
                pairs.enumerate().for_each(|(i, (u, v))| job(1).band::<1, 2>(i, [u, v]));
            }
            _ => {}
        };
        rayon::join(warp_luma, warp_chroma);
    }
}

/// Each plane's bytes, and empty slices for planes that the format lacks.
fn split_planes<'a>(bytes: &'a mut [u8], planes: &[Plane]) -> [&'a mut [u8]; 3] {
    let ranges = std::array::from_fn(|index| planes.get(index).map_or(0..0, Plane::bytes));
    bytes.get_disjoint_mut(ranges).expect("a layout's planes don't overlap")
}

fn bands<'a>(bytes: &'a mut [u8], plane: &Plane) -> impl IndexedParallelIterator<Item = &'a mut [u8]> + use<'a> {
    bytes.par_chunks_mut(plane.stride * BAND)
}

/// The warp of the planes from `first_plane` on that have one size, and so share positions and weights.
struct Job<'a> {
    level: Level,
    frame: &'a FrameRef<'a>,
    warp: &'a Warp,
    grid: &'a Grid,
    first_plane: usize,
    /// The output's.
    layout: Layout,
}

impl Job<'_> {
    fn band<const CHANNELS: usize, const PLANES: usize>(&self, index: usize, outputs: [&mut [u8]; PLANES]) {
        dispatch!(self.level, simd => self.rows::<_, CHANNELS, PLANES>(simd, index * BAND, outputs));
    }

    #[inline(always)]
    fn rows<S: Simd, const CHANNELS: usize, const PLANES: usize>(
        &self,
        simd: S,
        top: usize,
        mut outputs: [&mut [u8]; PLANES],
    ) {
        let (from, to) = (&self.frame.layout().planes()[self.first_plane..], &self.layout.planes()[self.first_plane..]);
        let sources: [Source<CHANNELS>; PLANES] =
            std::array::from_fn(|i| Source::new(&from[i], self.frame.plane(self.first_plane + i)));
        let (row_bytes, pixels) = (to[0].row_bytes(), LANES / CHANNELS);
        let mut coordinates = Coordinates::new(self.grid, self.warp);
        let mut groups = [Group::new(simd, &sources[0], &[0; LANES], &[0; LANES]); RUN];
        let mut run = [[0; LANES]; RUN];
        for y in top..to[0].height.min(top + BAND) {
            coordinates.set_row(simd, y);
            for start in (0..row_bytes).step_by(RUN * LANES) {
                let bytes = (row_bytes - start).min(RUN * LANES);
                let [xs, ys] = coordinates.xy.each_ref().map(|row| row[start / CHANNELS..].chunks_exact(pixels));
                let groups = &mut groups[..bytes.div_ceil(LANES)];
                for (group, (xs, ys)) in groups.iter_mut().zip(xs.zip(ys)) {
                    *group = Group::new(simd, &sources[0], xs, ys);
                }
                for ((band, source), plane) in outputs.iter_mut().zip(&sources).zip(to) {
                    for (samples, group) in run.iter_mut().zip(&*groups) {
                        *samples = group.sample(source);
                    }
                    band[(y - top) * plane.stride + start..][..bytes].copy_from_slice(&run.as_flattened()[..bytes]);
                }
            }
        }
    }
}
