//! The CPU side of both seams: the reference, and the fallback.

mod network;
mod pixels;
mod threads;

pub use network::CpuNetwork;
pub use pixels::CpuPixels;
pub(crate) use pixels::shrink;
pub use threads::Threads;
