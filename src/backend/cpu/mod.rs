//! The CPU side of both seams: the reference, and the fallback.

mod network;
mod pixels;

pub use network::CpuNetwork;
pub use pixels::CpuPixels;
pub(crate) use pixels::shrink;
