//! One network as an engine, with its tensors on the device.

use super::failed;
use super::shim::Loaded;
use crate::Result;
use crate::backend::gpu::memory::{DeviceBuffer, Pinned};
use crate::backend::gpu::{Gpu, Graph};

/// What TensorRT demands of a tensor's address.
const ALIGNMENT: usize = 256;

pub struct Engine {
    /// One whole run. Without it, each is queued launch by launch.
    graph: Option<Graph>,
    run: Run,
}

/// What a run uses. No address ever changes, so it can be recorded.
struct Run {
    // Dropping a buffer waits for the device, so these come before the engine that may be running.
    input: DeviceBuffer,
    output: DeviceBuffer,
    /// All `state…` inputs, and all `next_state…` outputs in the same places, so that one copy carries them on.
    states: Option<[DeviceBuffer; 2]>,
    /// The name, the offset and the number of values of each state.
    places: Vec<(String, usize, usize)>,
    /// The input on its way from the host, unless it is made on the device.
    incoming: Option<Pinned<f32>>,
    outgoing: Pinned<f32>,
    /// Of each tensor.
    addresses: Vec<u64>,
    loaded: Loaded,
}

impl Engine {
    /// Fails unless the engine has the interface that [`crate::models`] describes.
    pub(super) fn new(gpu: &Gpu, loaded: Loaded, fed_by_host: bool) -> Result<Self> {
        let mut run = Run::new(gpu, loaded, fed_by_host)?;
        // TensorRT finishes setting up in the first run, which can't be recorded.
        // SAFETY: nothing touches the pinned values before the wait.
        gpu.complete(|| unsafe { run.queue(gpu) })?;
        // SAFETY: recording runs nothing.
        let graph = Graph::record(gpu, || unsafe { run.queue(gpu) });
        let graph = graph.inspect_err(|error| tracing::warn!("an engine is slower, with no CUDA graph: {error}")).ok();
        let mut engine = Self { graph, run };
        engine.reset(gpu)?;
        Ok(engine)
    }

    /// Where the input of an engine that the host doesn't feed must be written.
    pub fn input(&self) -> &DeviceBuffer {
        &self.run.input
    }

    /// Runs on values from the host, and waits.
    pub fn infer(&mut self, gpu: &Gpu, input: &[f32]) -> Result<()> {
        copy(input, self.run.incoming.as_deref_mut().unwrap_or_default())?;
        // SAFETY: this waits.
        gpu.complete(|| unsafe { self.start(gpu) })
    }

    /// Queues a run.
    ///
    /// # Safety
    /// The stream must be waited for before the engine is used again.
    pub unsafe fn start(&mut self, gpu: &Gpu) -> Result<()> {
        // SAFETY: the graph uses what `run` owns; the rest is the caller's promise.
        unsafe {
            match &self.graph {
                Some(graph) => graph.launch(gpu),
                None => self.run.queue(gpu),
            }
        }
    }

    /// Gives the output of the last run.
    pub fn read(&self, output: &mut [f32]) -> Result<()> {
        copy(&self.run.outgoing, output)
    }

    /// Forgets every run so far.
    pub fn reset(&mut self, gpu: &Gpu) -> Result<()> {
        self.run.states.iter().try_for_each(|[now, _]| now.clear(gpu))
    }

    /// Replaces the state input called `name`.
    pub fn set_state(&mut self, gpu: &Gpu, name: &str, values: &[f32]) -> Result<()> {
        let place = self.run.places.iter().find(|place| place.0 == name && place.2 == values.len());
        let (place, [now, _]) = place.zip(self.run.states.as_ref()).ok_or_else(|| missing(name))?;
        now.write(gpu, place.1, values)
    }
}

impl Run {
    fn new(gpu: &Gpu, loaded: Loaded, fed_by_host: bool) -> Result<Self> {
        let tensors = &loaded.tensors;
        let find = |name: &str, is_input: bool| {
            tensors
                .iter()
                .position(|tensor| tensor.name == name && tensor.is_input == is_input)
                .ok_or_else(|| missing(name))
        };
        let ends = [find("input", true)?, find("output", false)?];
        let [inputs, outputs] = ends.map(|index| tensors[index].values);
        let buffer = |values: usize| DeviceBuffer::zeroed(gpu, values * size_of::<f32>());
        let (input, output) = (buffer(inputs)?, buffer(outputs)?);

        let (mut places, mut size) = (Vec::new(), 0);
        for tensor in tensors.iter().filter(|tensor| tensor.is_input && tensor.name != "input") {
            places.push((tensor.name.clone(), size, tensor.values));
            size += (tensor.values * size_of::<f32>()).next_multiple_of(ALIGNMENT);
        }
        let states =
            if size > 0 { Some([DeviceBuffer::zeroed(gpu, size)?, DeviceBuffer::zeroed(gpu, size)?]) } else { None };

        let mut addresses = vec![None; tensors.len()];
        (addresses[ends[0]], addresses[ends[1]]) = (Some(input.address()), Some(output.address()));
        for ((name, offset, values), buffers) in places.iter().zip(states.iter().cycle()) {
            let pair = [find(name, true)?, find(&format!("next_{name}"), false)?];
            if tensors[pair[1]].values != *values {
                return Err(failed(format!("the engine's `{name}` changes its size")));
            }
            pair.iter()
                .zip(buffers)
                .for_each(|(&index, buffer)| addresses[index] = Some(buffer.address() + *offset as u64));
        }
        let addresses =
            addresses.into_iter().collect::<Option<_>>().ok_or_else(|| failed("the engine has an output too many"))?;
        let (incoming, outgoing) =
            (fed_by_host.then(|| Pinned::zeroed(gpu, inputs)).transpose()?, Pinned::zeroed(gpu, outputs)?);
        Ok(Self { input, output, states, places, incoming, outgoing, addresses, loaded })
    }

    /// # Safety
    /// The pinned values must be left alone until the stream has been waited for.
    unsafe fn queue(&mut self, gpu: &Gpu) -> Result<()> {
        // SAFETY: each address has room for its tensor, and no buffer is freed before the device is idle.
        unsafe {
            self.incoming.iter().try_for_each(|incoming| self.input.upload(gpu, incoming))?;
            self.loaded.enqueue(&self.addresses, gpu.stream()?)?;
            self.output.download(gpu, &mut self.outgoing)?;
        }
        self.states.iter().try_for_each(|[now, next]| now.copy_from(gpu, next))
    }
}

fn missing(name: &str) -> crate::Error {
    failed(format!("the engine has no `{name}`"))
}

fn copy(from: &[f32], to: &mut [f32]) -> Result<()> {
    if from.len() != to.len() {
        return Err(failed(format!("{} values were given where {} belong", from.len(), to.len())));
    }
    to.copy_from_slice(from);
    Ok(())
}
