//! Where the heavy work runs: two seams, pixels and networks, each with a CPU and a GPU side.

pub mod cache;
pub mod check;
pub mod cpu;
pub mod gpu;
mod library;
mod start;
pub mod taps;
pub mod tensorrt;

use cache::Cache;
use cpu::{CpuNetwork, CpuPixels, Findings, Scout, Threads};
use gpu::GpuPixels;
use start::Pending;
use tensorrt::{Engines, TensorRt};

use crate::frame::{Frame, FrameMut, FrameRef, Layout};
use crate::mesh::Warp;
use crate::models::{Models, Net, WORKING_HEIGHT, WORKING_WIDTH};
use crate::{Error, Result};

/// The number of values in the flow network's input.
const WORKING_SIZE: usize = WORKING_WIDTH * WORKING_HEIGHT;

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

impl BackendKind {
    /// As it is written on the command line.
    pub fn name(self) -> &'static str {
        ["auto", "tensorrt", "cuda", "cpu"][self as usize]
    }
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
    /// For the CPU side. Zero is one for each core.
    pub threads: usize,
    /// Start at once, and change to the TensorRT engines when they are built. Otherwise wait for them.
    pub live: bool,
}

/// Pixels and networks, put together.
///
/// The CPU side is always there. When the GPU fails under `auto` or in a live stream, the work steps down from
/// `tensorrt` to `cuda` to `cpu` and the call is repeated there, so no frame is lost. Otherwise the failure is an error.
pub struct Backend {
    layout: Layout,
    threads: Threads,
    pixels: CpuPixels,
    networks: Vec<CpuNetwork>,
    working: Vec<f32>,
    scouted: Option<Findings>,
    pending: Option<Pending>,
    gpu: Option<GpuSide>,
    steps_down: bool,
}

struct GpuSide {
    engines: Option<Engines>,
    pixels: GpuPixels,
}

impl Backend {
    pub fn new(request: Request) -> Result<Self> {
        let Request { kind, layout, models, threads, live, .. } = request;
        let threads = Threads::new(threads);
        let mut backend = Self {
            layout,
            pixels: CpuPixels::new(layout),
            networks: Net::ALL.into_iter().map(|net| CpuNetwork::new(net, models, &threads)).collect::<Result<_>>()?,
            working: vec![0.0; WORKING_SIZE],
            threads,
            scouted: None,
            pending: None,
            gpu: None,
            steps_down: kind == BackendKind::Auto || live,
        };
        match (kind, backend.start_gpu(&request)) {
            (BackendKind::Auto, outcome) => backend.announce(outcome),
            // The user hears of the back end that they named, whichever part of it is missing.
            (_, Err(Error::Unavailable { reason, .. })) => Err(Error::Unavailable { backend: kind.name(), reason })?,
            (_, outcome) => outcome?,
        }
        Ok(backend)
    }

    /// Gets as far towards the back end that was asked for as it can.
    fn start_gpu(&mut self, request: &Request) -> Result<()> {
        if request.kind == BackendKind::Cpu {
            return Ok(());
        }
        let cache = Cache::from_environment();
        let side = self.gpu.insert(GpuSide { engines: None, pixels: start::pixels(request, &cache)? });
        let gpu = side.pixels.gpu();
        match (request.kind, request.live) {
            (BackendKind::Cuda, _) => {}
            (_, false) => side.engines = Some(Pending::start(gpu, request.models, &cache)?.wait()?),
            (kind, true) => {
                // Even loading TensorRT takes a while, so only a user who insists on it waits to hear that it is there.
                if kind == BackendKind::Tensorrt {
                    TensorRt::find()?;
                }
                self.pending = Some(Pending::start(gpu, request.models, &cache)?);
            }
        }
        Ok(())
    }

    /// Says which back end is in use, and why no better one is.
    fn announce(&self, outcome: Result<()>) {
        let device = self.gpu().map(|facts| format!(" on {facts}")).unwrap_or_default();
        let using = format!("using the {} back end{device}", self.kind().name());
        match outcome {
            Ok(()) if self.pending.is_some() => tracing::info!("{using} until the TensorRT engines are ready"),
            Ok(()) => tracing::info!("{using}"),
            Err(Error::Unavailable { reason, .. }) => tracing::info!("{using}: {reason}"),
            Err(error) => tracing::warn!("{using} after a failure of {error}"),
        }
    }

    /// The back end in use: never `Auto`.
    pub fn kind(&self) -> BackendKind {
        match self.gpu {
            Some(GpuSide { engines: Some(_), .. }) => BackendKind::Tensorrt,
            Some(_) => BackendKind::Cuda,
            None => BackendKind::Cpu,
        }
    }

    /// The GPU in use, if there is one.
    pub fn gpu(&self) -> Option<&gpu::Facts> {
        self.gpu.as_ref().map(|side| side.pixels.gpu().facts())
    }

    /// Lets the GPU, if there is one, copy from and to a frame by itself.
    pub fn pin(&self, frame: &Frame) {
        self.gpu.iter().for_each(|side| side.pixels.pin(frame));
    }

    /// The number of values in a network's input and in its output.
    pub fn sizes(&self, net: Net) -> (usize, usize) {
        self.networks[net as usize].sizes()
    }

    /// Leaves flow to the result, for as long as that lives. A GPU needs none.
    pub fn scout(&mut self, lead: usize) -> Option<Scout> {
        self.gpu.is_none().then(|| {
            let (scout, findings) = Scout::new(self.layout, self.networks[Net::Flow as usize].clone(), lead);
            self.networks[Net::Flow as usize].reset();
            self.scouted = Some(findings);
            scout
        })
    }

    /// Shrinks a new frame and runs the flow network on it.
    pub fn flow(&mut self, slot: usize, frame: &FrameRef, flow: &mut [f32]) -> Result<()> {
        frame.expect(&self.layout)?;
        if let Some(Ok(found)) = self.scouted.as_ref().map(Findings::recv) {
            return found.map(|found| flow.copy_from_slice(&found));
        }
        self.adopt_engines();
        self.attempt(|backend| {
            match &mut backend.gpu {
                Some(GpuSide { engines: Some(engines), pixels }) => return engines.flow(pixels, slot, frame, flow),
                Some(side) => side.pixels.shrink(slot, frame, &mut backend.working)?,
                None => backend.threads.run(|| backend.pixels.shrink(slot, frame, &mut backend.working))?,
            }
            backend.networks[Net::Flow as usize].run(&backend.working, flow)
        })
    }

    /// Runs MCC or TST.
    pub fn infer(&mut self, net: Net, input: &[f32], output: &mut [f32]) -> Result<()> {
        self.attempt(|backend| match &mut backend.gpu {
            Some(GpuSide { engines: Some(engines), pixels }) => engines.run(pixels.gpu(), net, input, output),
            _ => backend.networks[net as usize].run(input, output),
        })
    }

    /// Warps the frame that [`Self::flow`] last saw in `slot`.
    pub fn warp(&mut self, slot: usize, frame: &FrameRef, warp: &Warp, output: &mut FrameMut) -> Result<()> {
        self.attempt(|backend| match &mut backend.gpu {
            Some(side) => side.pixels.warp(slot, frame, warp, output),
            None => backend.threads.run(|| backend.pixels.warp(slot, frame, warp, output)),
        })
    }

    /// Changes to the engines, between two frames, if their thread has finished.
    fn adopt_engines(&mut self) {
        let Some(built) = self.pending.as_mut().and_then(Pending::poll) else { return };
        self.pending = None;
        let Some(side) = &mut self.gpu else { return };
        let outcome = built.and_then(|mut engines| {
            engines.take_over(side.pixels.gpu(), &self.networks)?;
            side.engines = Some(engines);
            Ok(())
        });
        self.announce(outcome);
    }

    fn attempt(&mut self, mut work: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            match work(self) {
                Err(error @ Error::Backend { .. }) if self.steps_down && self.gpu.is_some() => self.step_down(error),
                outcome => return outcome,
            }
        }
    }

    fn step_down(&mut self, error: Error) {
        if self.gpu.as_mut().and_then(|side| side.engines.take()).is_some() {
            // What the engines remembered is out of reach, and what these remember is from long ago.
            self.networks.iter_mut().for_each(CpuNetwork::reset);
        } else {
            self.gpu = None;
            self.pending.iter().for_each(Pending::cancel);
        }
        self.announce(Err(error));
    }
}
