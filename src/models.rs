//! The three networks, as ONNX files.
//!
//! Every file has the same interface, in `f32` with fixed shapes: one input named `input` and one output named
//! `output`. What it remembers between frames is in further inputs named `state…`, zero at first; after each run,
//! the output named `next_state…` takes the place of each.

use std::borrow::Cow;
use std::path::Path;

use crate::{Error, Result};

/// The width of the luma that the flow network reads, whatever the frame's shape.
pub const WORKING_WIDTH: usize = 384;
/// The height of the luma that the flow network reads.
pub const WORKING_HEIGHT: usize = 256;

/// The number of values in the flow network's output: four at each vertex.
pub const FLOW_SIZE: usize = 4 * crate::mesh::CELLS;

/// One of the three networks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Net {
    /// Optical flow with confidence.
    Flow,
    /// Motion correction and completion.
    Mcc,
    /// The trajectory smoothing transformer.
    Tst,
}

impl Net {
    pub const ALL: [Self; 3] = [Self::Flow, Self::Mcc, Self::Tst];

    pub fn name(self) -> &'static str {
        ["flow", "mcc", "tst"][self as usize]
    }

    /// Fails unless a file's input and output have the `wanted` numbers of values.
    pub(crate) fn expect_sizes(self, found: (usize, usize), wanted: (usize, usize)) -> Result<()> {
        if found == wanted {
            return Ok(());
        }
        Err(self.error(format!("its input and output have {found:?} values, but {wanted:?} are needed")))
    }

    pub(crate) fn error(self, reason: impl ToString) -> Error {
        Error::Network { network: self.name(), reason: reason.to_string() }
    }
}

/// The ONNX files of the three networks. The default is those built into the library.
#[derive(Clone)]
pub struct Models([Cow<'static, [u8]>; 3]);

impl Models {
    /// Reads `flow.onnx`, `mcc.onnx` and `tst.onnx` from a folder.
    pub fn load(folder: &Path) -> Result<Self> {
        let [flow, mcc, tst] = Net::ALL.map(|net| {
            let path = folder.join(net.name()).with_extension("onnx");
            std::fs::read(&path).map_err(|error| net.error(format!("cannot read {}: {error}", path.display())))
        });
        Ok(Self([flow?, mcc?, tst?].map(Cow::Owned)))
    }

    pub fn onnx(&self, net: Net) -> &[u8] {
        &self.0[net as usize]
    }
}

impl Default for Models {
    fn default() -> Self {
        Self([
            Cow::Borrowed(include_bytes!("../models/flow.onnx")),
            Cow::Borrowed(include_bytes!("../models/mcc.onnx")),
            Cow::Borrowed(include_bytes!("../models/tst.onnx")),
        ])
    }
}

impl std::fmt::Debug for Models {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(Net::ALL.map(|net| (net.name(), self.onnx(net).len()))).finish()
    }
}
