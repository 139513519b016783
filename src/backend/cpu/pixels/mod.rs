//! Shrinking and warping on the CPU, with vector code chosen at run time and rayon's threads.

mod bicubic;
mod coordinates;
#[cfg(test)]
mod plain;
mod shrink;
#[cfg(test)]
mod tests;
mod warp;

use fearless_simd::Level;

pub(crate) use self::shrink::shrink;
use self::warp::Warper;
use crate::Result;
use crate::backend::Pixels;
use crate::backend::taps::ShrinkTaps;
use crate::frame::{FrameMut, FrameRef, Layout};
use crate::mesh::Warp;

/// Pixels for frames of one format and size, with any strides. The bytes don't depend on the number of threads.
pub struct CpuPixels {
    layout: Layout,
    level: Level,
    taps: ShrinkTaps,
    warper: Warper,
}

impl CpuPixels {
    pub fn new(layout: Layout) -> Self {
        Self { layout, level: Level::new(), taps: ShrinkTaps::working(&layout), warper: Warper::new(&layout) }
    }
}

impl Pixels for CpuPixels {
    fn shrink(&mut self, _slot: usize, frame: &FrameRef, working: &mut [f32]) -> Result<()> {
        frame.expect(&self.layout)?;
        shrink(self.level, &self.taps, frame, working);
        Ok(())
    }

    fn warp(&mut self, _slot: usize, frame: &FrameRef, warp: &Warp, output: &mut FrameMut) -> Result<()> {
        frame.expect(&self.layout)?;
        output.expect(&self.layout)?;
        self.warper.run(self.level, frame, warp, output);
        Ok(())
    }
}
