//! One network as an engine, with its tensors on the device.

use super::failed;
use super::shim::{Loaded, Tensor};
use crate::Result;
use crate::backend::gpu::Gpu;
use crate::backend::gpu::memory::{DeviceBuffer, Staging};

/// A `state…` input and its `next_state…` output, as indices of tensors. Their buffers change places after each run,
/// so the state never leaves the device and is never copied.
#[derive(Clone, Copy)]
struct State {
    now: usize,
    next: usize,
}

pub struct Engine {
    /// One for each tensor. Dropping them waits for the device, so they come before the engine that may be running.
    buffers: Vec<DeviceBuffer>,
    loaded: Loaded,
    /// Room for the buffers' addresses, so that a run allocates nothing.
    addresses: Vec<u64>,
    input: usize,
    output: usize,
    states: Vec<State>,
    incoming: Staging<f32>,
    outgoing: Staging<f32>,
}

impl Engine {
    /// Fails unless the engine has the interface that [`crate::models`] describes.
    pub(super) fn new(gpu: &Gpu, loaded: Loaded) -> Result<Self> {
        let tensors = &loaded.tensors;
        let find = |name: &str, is_input: bool| {
            let index = tensors.iter().position(|tensor| tensor.name == name && tensor.is_input == is_input);
            index.ok_or_else(|| failed(format!("the engine has no `{name}`")))
        };
        let (input, output) = (find("input", true)?, find("output", false)?);
        let state = |(now, tensor): (usize, &Tensor)| match find(&format!("next_{}", tensor.name), false)? {
            next if tensors[next].values == tensor.values => Ok(State { now, next }),
            _ => Err(failed(format!("the engine's `{}` changes its size", tensor.name))),
        };
        let remembered = tensors.iter().enumerate().filter(|&(index, tensor)| tensor.is_input && index != input);
        let buffer = |tensor: &Tensor| DeviceBuffer::zeroed(gpu, tensor.values * size_of::<f32>());
        Ok(Self {
            states: remembered.map(state).collect::<Result<_>>()?,
            buffers: tensors.iter().map(buffer).collect::<Result<_>>()?,
            addresses: vec![0; tensors.len()],
            incoming: Staging::new(gpu, tensors[input].values)?,
            outgoing: Staging::new(gpu, tensors[output].values)?,
            input,
            output,
            loaded,
        })
    }

    /// The number of values in the input and in the output.
    pub fn sizes(&self) -> (usize, usize) {
        (self.loaded.tensors[self.input].values, self.loaded.tensors[self.output].values)
    }

    /// Queues a run on values from the host.
    pub fn start(&mut self, gpu: &Gpu, input: &[f32]) -> Result<()> {
        copy(input, self.incoming.host()?)?;
        self.incoming.upload(gpu, &self.buffers[self.input])?;
        self.enqueue(gpu, self.buffers[self.input].address())
    }

    /// Queues a run on values that are on the device already.
    pub fn start_on_device(&mut self, gpu: &Gpu, input: &DeviceBuffer) -> Result<()> {
        self.enqueue(gpu, input.room_for(self.sizes().0 * size_of::<f32>())?)
    }

    fn enqueue(&mut self, gpu: &Gpu, input: u64) -> Result<()> {
        self.addresses.iter_mut().zip(&self.buffers).for_each(|(address, buffer)| *address = buffer.address());
        self.addresses[self.input] = input;
        // SAFETY: each buffer fits its tensor, and none is freed before the device is idle.
        unsafe { self.loaded.enqueue(&self.addresses, gpu.stream()?) }?;
        self.states.iter().for_each(|state| self.buffers.swap(state.now, state.next));
        self.outgoing.download(gpu, &self.buffers[self.output])
    }

    /// Waits for the run, and gives its output.
    pub fn finish(&mut self, output: &mut [f32]) -> Result<()> {
        copy(self.outgoing.host()?, output)
    }

    /// Queues forgetting every run so far.
    pub fn reset(&mut self, gpu: &Gpu) -> Result<()> {
        self.states.iter().try_for_each(|state| self.buffers[state.now].clear(gpu))
    }

    /// Replaces the state input called `name`.
    pub fn set_state(&mut self, gpu: &Gpu, name: &str, values: &[f32]) -> Result<()> {
        let state = self.states.iter().find(|state| self.loaded.tensors[state.now].name == name);
        self.buffers[state.ok_or_else(|| failed(format!("the engine has no `{name}`")))?.now].write(gpu, values)
    }
}

fn copy(from: &[f32], to: &mut [f32]) -> Result<()> {
    if from.len() != to.len() {
        return Err(failed(format!("{} values were given where {} belong", from.len(), to.len())));
    }
    to.copy_from_slice(from);
    Ok(())
}
