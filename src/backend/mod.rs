//! Where the heavy work runs: two seams, pixels and networks, each with a CPU and a GPU side.

pub mod cpu;
pub mod taps;

use crate::frame::{FrameMut, FrameRef, Layout};
use crate::mesh::Warp;
use crate::models::{Models, Net, WORKING_HEIGHT, WORKING_WIDTH};
use crate::{Error, Result};

/// Which hardware does the work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum BackendKind {
    /// The first of tensorrt, cuda and cpu that works
    #[default]
    Auto,
    /// CUDA kernels and TensorRT engines
    Tensorrt,
    /// CUDA kernels, with the networks on the CPU
    Cuda,
    /// Vector code and threads
    Cpu,
}

/// Work on whole frames. A frame is shrunk first and warped later, both times under the same `slot`, so that a GPU
/// needs it uploaded only once.
pub trait Pixels: Send {
    /// Averages the luma over each working pixel's area, into levels from 0 to 255. Portrait frames are transposed.
    fn shrink(&mut self, slot: usize, frame: &FrameRef, working: &mut [f32]) -> Result<()>;

    /// Fills every plane of `output` by bicubic sampling.
    fn warp(&mut self, slot: usize, frame: &FrameRef, warp: &Warp, output: &mut FrameMut) -> Result<()>;
}

/// One ONNX file, with the state that it carries from run to run (see [`crate::models`]).
pub trait Network: Send {
    /// The number of values in the input and in the output.
    fn sizes(&self) -> (usize, usize);

    fn run(&mut self, input: &[f32], output: &mut [f32]) -> Result<()>;
}

/// What a back end is built for.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub kind: BackendKind,
    pub layout: Layout,
    /// How many frames may wait between being shrunk and being warped.
    pub slots: usize,
    pub models: &'a Models,
    /// Start at once, and change to the TensorRT engines when they are built. Otherwise wait for them.
    pub live: bool,
}

/// Pixels and networks, put together.
pub struct Backend {
    pixels: Box<dyn Pixels>,
    networks: Vec<Box<dyn Network>>,
    working: Vec<f32>,
}

impl Backend {
    pub fn new(request: Request) -> Result<Self> {
        if !matches!(request.kind, BackendKind::Auto | BackendKind::Cpu) {
            return Err(Error::Backend { backend: "GPU", reason: "not in this build".into() });
        }
        let network = |net| Ok(Box::new(cpu::CpuNetwork::new(net, request.models)?) as Box<dyn Network>);
        Ok(Self {
            pixels: Box::new(cpu::CpuPixels::new(request.layout)),
            networks: Net::ALL.into_iter().map(network).collect::<Result<_>>()?,
            working: vec![0.0; WORKING_WIDTH * WORKING_HEIGHT],
        })
    }

    /// The back end in use: never `Auto`.
    pub fn kind(&self) -> BackendKind {
        BackendKind::Cpu
    }

    /// The number of values in a network's input and in its output.
    pub fn sizes(&self, net: Net) -> (usize, usize) {
        self.networks[net as usize].sizes()
    }

    /// Shrinks a new frame and runs the flow network on it.
    pub fn flow(&mut self, slot: usize, frame: &FrameRef, flow: &mut [f32]) -> Result<()> {
        self.pixels.shrink(slot, frame, &mut self.working)?;
        self.networks[Net::Flow as usize].run(&self.working, flow)
    }

    /// Runs MCC or TST.
    pub fn infer(&mut self, net: Net, input: &[f32], output: &mut [f32]) -> Result<()> {
        self.networks[net as usize].run(input, output)
    }

    /// Warps the frame that [`Self::flow`] last saw in `slot`.
    pub fn warp(&mut self, slot: usize, frame: &FrameRef, warp: &Warp, output: &mut FrameMut) -> Result<()> {
        self.pixels.warp(slot, frame, warp, output)
    }
}
