//! Dense optical flow between two pictures, at their full size, on the CPU.
//!
//! The stabilizer does not use this. It is the live flow network's model with a vertex at every pixel. The ONNX file
//! holds one level of the pyramid, because all levels have the same weights.

mod colour;
mod field;
mod picture;
mod tiles;

pub use field::{Errors, Field};
pub use picture::Picture;
use rten::{Model, ValueView};
use tiles::{Planes, half, tiles};

/// The most pixels in a picture.
pub const MAX_PIXELS: usize = 1 << 24;
/// The pyramid ends when no side is longer than this, as it does in training.
const SMALLEST: usize = 24;

/// Why there is no flow. Each prints as one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("it is {0}x{1}, but must have from 1 to {MAX_PIXELS} pixels")]
    Size(usize, usize),
    #[error("the sizes differ: {}x{} and {}x{}", .0[0], .0[1], .1[0], .1[1])]
    SizesDiffer([usize; 2], [usize; 2]),
    #[error("{0}")]
    Content(&'static str),
    #[error(transparent)]
    Decoding(#[from] image::ImageError),
    #[error("the deep flow network: {0}")]
    Network(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The flow between two pictures, and how far to trust it.
#[derive(Clone, Debug)]
pub struct Estimate {
    pub field: Field,
    /// For each pixel, from 0 to 1. It is a half where an error of a quarter of a pixel is to be expected.
    pub confidence: Vec<f32>,
}

/// Where each pixel of `before` is in `after`.
pub fn estimate(before: &Picture, after: &Picture) -> Result<Estimate> {
    same_size(before.size(), after.size())?;
    let pair = Planes { size: before.size(), values: picture::pair(before, after) };
    let (flow, confidence) = Network::load()?.coarse_to_fine(&pair)?;
    let (right, down) = flow.values.split_at(confidence.values.len());
    let field = Field::new(pair.size, right.iter().zip(down).map(|(&u, &v)| [u, v]).collect())?;
    Ok(Estimate { field, confidence: confidence.values })
}

struct Network(Model);

impl Network {
    fn load() -> Result<Self> {
        Model::load_static_slice(include_bytes!("../../models/flow-deep.onnx")).map(Self).map_err(network_error)
    }

    /// The flow and its confidence, starting from the flow of the same pair at half the size.
    fn coarse_to_fine(&self, pair: &Planes) -> Result<(Planes, Planes)> {
        let size = pair.size.map(|side| side.div_ceil(2));
        let coarse = if pair.size.iter().all(|&side| side <= SMALLEST) {
            Planes::zeros(2, size)
        } else {
            let [values] = self.run(&[("pair", pair)], ["halved"])?;
            self.coarse_to_fine(&Planes { size, values })?.0
        };
        let (mut flow, mut confidence) = (Planes::zeros(2, pair.size), Planes::zeros(1, pair.size));
        for tile in tiles(pair.size, &coarse) {
            let inputs = [("pair", &pair.crop(tile.window.clone())), ("coarse", &coarse.crop(half(&tile.window)))];
            let [vectors, shares] = self.run(&inputs, ["flow", "confidence"])?;
            flow.paste(&tile, vectors);
            confidence.paste(&tile, shares);
        }
        Ok((flow, confidence))
    }

    /// Runs the part of the graph that `outputs` depend on.
    fn run<const N: usize>(&self, inputs: &[(&str, &Planes)], outputs: [&str; N]) -> Result<[Vec<f32>; N]> {
        let node = |name| self.0.node_id(name).map_err(network_error);
        let inputs = inputs.iter().map(|&(name, Planes { size: [width, height], values })| {
            let value = ValueView::from_shape([1, 2, *height, *width], values.as_slice()).map_err(network_error)?;
            Ok((node(name)?, value.into()))
        });
        let outputs = outputs.into_iter().map(node).collect::<Result<Vec<_>>>()?;
        let results = self.0.run(inputs.collect::<Result<_>>()?, &outputs, None).map_err(network_error)?;
        let results: Vec<_> = results.into_iter().filter_map(|value| Some(value.into_tensor()?.into_data())).collect();
        results.try_into().map_err(|_| network_error("an output has the wrong type"))
    }
}

fn network_error(error: impl ToString) -> Error {
    Error::Network(error.to_string())
}

/// The number of pixels, if it is within the limits.
fn pixels([width, height]: [usize; 2]) -> Result<usize> {
    width.checked_mul(height).filter(|count| (1..=MAX_PIXELS).contains(count)).ok_or(Error::Size(width, height))
}

/// Fails unless two widths and heights are the same.
pub fn same_size(first: [usize; 2], second: [usize; 2]) -> Result<()> {
    if first == second { Ok(()) } else { Err(Error::SizesDiffer(first, second)) }
}
