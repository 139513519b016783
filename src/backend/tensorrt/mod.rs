//! The TensorRT side of the network seam: three engines, built on the device and cached.

mod engine;
mod shim;

use std::sync::atomic::{AtomicBool, Ordering};

use engine::Engine;
pub use shim::{Options, Target, TensorRt};

use super::WORKING_SIZE;
use super::cache::Cache;
use super::cpu::CpuNetwork;
use super::gpu::{Facts, Gpu, GpuPixels};
use crate::frame::FrameRef;
use crate::models::{Models, Net};
use crate::{Error, Result};

/// The most scratch memory that one layer may ask for. The default is all there is, which on a Jetson is also the
/// memory of everything else.
const WORKSPACE_BYTES: u64 = 256 << 20;

/// What engines are made with.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    pub tensorrt: TensorRt,
    pub target: Target,
    pub models: &'a Models,
    pub cache: &'a Cache,
    /// Ends the work early when it is set.
    pub cancel: &'a AtomicBool,
}

impl Builder<'_> {
    /// Hands `load` a network's plan for the GPU with these `facts`, from the cache if a sound one is there.
    pub fn plan<T>(&self, net: Net, facts: &Facts, load: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
        let Self { tensorrt, target, cancel, .. } = *self;
        let (onnx, options) = (self.models.onnx(net), Options { target, workspace_bytes: WORKSPACE_BYTES });
        // The shim's own choices, such as the precision, change only with evenkeel's version.
        let tools = format!("evenkeel {}, {tensorrt}, {facts}, {options:?}", env!("CARGO_PKG_VERSION"));
        let build = || {
            if cancel.load(Ordering::Relaxed) {
                return Err(failed("the build was cancelled"));
            }
            tracing::info!("building the {} engine of the tensorrt back end, once; it can take minutes", net.name());
            tensorrt.build(onnx, options, cancel)
        };
        self.cache.get(net.name(), &[onnx, tools.as_bytes()], build, load).map_err(|error| about(net, error))
    }

    pub fn engines(&self, gpu: &Gpu) -> Result<Engines> {
        gpu.context().bind_to_thread()?;
        let engine = |net| {
            let loaded = self.plan(net, gpu.facts(), |plan| self.tensorrt.load(plan))?;
            Engine::new(gpu, loaded, net != Net::Flow).map_err(|error| about(net, error))
        };
        Ok(Engines { engines: Net::ALL.into_iter().map(engine).collect::<Result<_>>()?, _made_on: gpu.clone() })
    }
}

/// The three networks on the GPU. Every call waits for its work, so they may move from stream to stream.
pub struct Engines {
    engines: Vec<Engine>,
    /// Keeps their first stream alive: TensorRT does not say when it has finished with a stream that it was given.
    _made_on: Gpu,
}

impl Engines {
    /// Shrinks a frame and runs the flow network on the result where it lies, on the device.
    pub fn flow(&mut self, pixels: &GpuPixels, slot: usize, frame: &FrameRef, flow: &mut [f32]) -> Result<()> {
        let engine = &mut self.engines[Net::Flow as usize];
        let working = engine.input().room_for(WORKING_SIZE * size_of::<f32>())?;
        // SAFETY: the room is checked, and taking in waits for the stream.
        let ran = unsafe { pixels.take_in(slot, frame, working, || engine.start(pixels.gpu())) };
        ran.and_then(|()| engine.read(flow)).map_err(|error| about(Net::Flow, error))
    }

    pub fn run(&mut self, gpu: &Gpu, net: Net, input: &[f32], output: &mut [f32]) -> Result<()> {
        let engine = &mut self.engines[net as usize];
        engine.infer(gpu, input).and_then(|()| engine.read(output)).map_err(|error| about(net, error))
    }

    /// Forgets every run so far.
    pub fn reset(&mut self, gpu: &Gpu) -> Result<()> {
        self.engines.iter_mut().try_for_each(|engine| engine.reset(gpu))
    }

    /// Goes on from where the same networks on the CPU have got to, so that the picture shows no jolt.
    pub fn take_over(&mut self, gpu: &Gpu, networks: &[CpuNetwork]) -> Result<()> {
        for (engine, network) in self.engines.iter_mut().zip(networks) {
            network.states().try_for_each(|(name, values)| engine.set_state(gpu, name, &values))?;
        }
        Ok(())
    }
}

pub(super) fn failed(reason: impl Into<String>) -> Error {
    Error::Backend { backend: "tensorrt", reason: reason.into() }
}

fn about(net: Net, error: Error) -> Error {
    match error {
        Error::Backend { reason, .. } => failed(format!("{}: {reason}", net.name())),
        other => other,
    }
}
