//! The stabilizer.

mod settings;

use std::time::Duration;

pub use settings::Settings;

use crate::Result;
use crate::backend::cpu::CpuPixels;
use crate::backend::{BackendKind, Pixels};
use crate::frame::{Frame, Layout};
use crate::mesh::Warp;

/// How long each stage took for the last frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    /// Upload, shrinking and the flow network.
    pub flow: Duration,
    pub fit: Duration,
    pub mcc: Duration,
    pub tst: Duration,
    /// Composing the motion and fitting it into the margin.
    pub margin: Duration,
    /// The warp and the download.
    pub warp: Duration,
}

/// Steadies one stream of frames.
pub struct Stabilizer {
    pixels: CpuPixels,
    warp: Warp,
}

impl Stabilizer {
    /// A stabilizer for frames with the format and size of `layout`. Their strides may differ.
    pub fn new(layout: Layout, settings: &Settings) -> Result<Self> {
        settings.check()?;
        Ok(Self { pixels: CpuPixels::new(layout), warp: Warp::crop(settings.crop) })
    }

    /// Takes the next frame and writes a steadied one, with its capture time and tags, to `output`. Returns false,
    /// and leaves `output` alone, for the first `lookahead` frames.
    pub fn push(&mut self, input: &Frame<impl AsRef<[u8]>>, output: &mut Frame<impl AsMut<[u8]>>) -> Result<bool> {
        self.pixels.warp(0, &input.view(), &self.warp, &mut output.view_mut())?;
        (output.time, output.colour) = (input.time, input.colour);
        Ok(true)
    }

    /// At the end of the stream, writes the next frame that look-ahead held back. Returns false when none is left.
    pub fn flush(&mut self, _output: &mut Frame<impl AsMut<[u8]>>) -> Result<bool> {
        Ok(false)
    }

    /// The warp that made the last output.
    pub fn warp(&self) -> &Warp {
        &self.warp
    }

    pub fn timings(&self) -> Timings {
        Timings::default()
    }

    /// The back end in use: never `Auto`.
    pub fn backend(&self) -> BackendKind {
        BackendKind::Cpu
    }
}
