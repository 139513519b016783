//! Video files and pipes: Y4M natively, everything else through GStreamer.

mod destination;
mod error;
mod reader;
mod transfer;
mod video;
mod writer;
mod y4m;

pub use destination::Destination;
pub use error::{Error, Result};
pub use reader::Reader;
pub use transfer::transfer;
pub use video::{ChromaSite, Ratio, Scan, Video};
pub use writer::Writer;
pub use y4m::Y4mWriter;

/// The path that stands for standard input or output.
const STANDARD_STREAM: &str = "-";
