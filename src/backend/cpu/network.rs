//! An ONNX file, run by `rten`.

use std::sync::Arc;

use rten::{Dimension, Model, NodeId, Value, ValueOrView, ValueView};

use super::Threads;
use crate::Result;
use crate::backend::Network;
use crate::models::{Models, Net};

#[derive(Clone)]
pub struct CpuNetwork {
    net: Net,
    model: Arc<Model>,
    input_shape: Vec<usize>,
    output_size: usize,
    /// `input`, then the states.
    inputs: Vec<NodeId>,
    /// `output`, then the next states in the same order.
    outputs: Vec<NodeId>,
    states: Vec<Value>,
    threads: Threads,
}

impl CpuNetwork {
    pub fn new(net: Net, models: &Models, threads: &Threads) -> Result<Self> {
        let model = Model::load(models.onnx(net).to_vec()).map_err(|error| net.error(error))?;
        let find = |name: &str| model.find_node(name).ok_or_else(|| net.error(format!("it has no `{name}`")));
        let shape = |id| fixed_shape(&model, id).ok_or_else(|| net.error("its shapes are not fixed"));
        let (input, output) = (find("input")?, find("output")?);
        let (mut inputs, mut outputs, mut states) = (vec![input], vec![output], Vec::new());
        for &id in model.input_ids().iter().filter(|&&id| id != input) {
            let name = model.node_info(id).and_then(|info| info.name()).unwrap_or_default();
            let shape = shape(id)?;
            let zeros = vec![0f32; shape.iter().product()];
            inputs.push(id);
            outputs.push(find(&format!("next_{name}"))?);
            states.push(Value::from_shape(shape.as_slice(), zeros).map_err(|error| net.error(error))?);
        }
        let (input_shape, output_size) = (shape(input)?, shape(output)?.iter().product());
        Ok(Self {
            net,
            model: Arc::new(model),
            input_shape,
            output_size,
            inputs,
            outputs,
            states,
            threads: threads.clone(),
        })
    }

    pub(super) fn threads(&self) -> Threads {
        self.threads.clone()
    }

    /// The name and the values of each state input, as the next run would see them.
    pub fn states(&self) -> impl Iterator<Item = (&str, Vec<f32>)> {
        let names = self.inputs[1..].iter().map(|&id| self.model.node_info(id).and_then(|info| info.name()));
        let values =
            self.states.iter().map(|state| state.as_tensor_view::<f32>().map(|view| view.iter().copied().collect()));
        names.zip(values).filter_map(|(name, values)| name.zip(values))
    }

    /// Forgets every run so far.
    pub fn reset(&mut self) {
        for state in &mut self.states {
            if let Value::FloatTensor(tensor) = state {
                tensor.fill(0.0);
            }
        }
    }
}

impl Network for CpuNetwork {
    fn sizes(&self) -> (usize, usize) {
        (self.input_shape.iter().product(), self.output_size)
    }

    fn run(&mut self, input: &[f32], output: &mut [f32]) -> Result<()> {
        let net = self.net;
        let input = ValueView::from_shape(self.input_shape.as_slice(), input).map_err(|error| net.error(error))?;
        let values = std::iter::once(input).chain(self.states.iter().map(Value::as_view)).map(ValueOrView::from);
        let inputs = self.inputs.iter().copied().zip(values).collect();
        let mut results =
            self.model.run(inputs, &self.outputs, Some(self.threads.options())).map_err(|error| net.error(error))?;
        let result = results.remove(0).into_tensor::<f32>().map(|tensor| tensor.into_data());
        let result = result.filter(|values| values.len() == output.len());
        output.copy_from_slice(&result.ok_or_else(|| net.error("its output has the wrong type or size"))?);
        self.states = results;
        Ok(())
    }
}

fn fixed_shape(model: &Model, id: NodeId) -> Option<Vec<usize>> {
    let fixed = |dimension| if let Dimension::Fixed(size) = dimension { Some(size) } else { None };
    model.node_info(id)?.shape()?.into_iter().map(fixed).collect()
}
