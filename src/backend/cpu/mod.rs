//! The CPU side of both seams: the reference, and the fallback.

mod network;
mod pixels;
mod scout;
mod threads;

pub use network::CpuNetwork;
pub use pixels::CpuPixels;
pub(crate) use pixels::shrink;
pub(super) use scout::Findings;
pub use scout::Scout;
pub use threads::Threads;
