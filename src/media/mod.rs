//! Video files and pipes: Y4M natively, everything else through GStreamer.

#[cfg(feature = "gstreamer")]
mod container;
mod destination;
mod error;
mod format;
#[cfg(feature = "gstreamer")]
pub mod gst;
mod interlace;
mod orientation;
mod reader;
mod sidecar;
mod transfer;
mod video;
mod writer;
mod y4m;

pub use destination::Destination;
pub use error::{Cause, Error, Result};
pub(crate) use interlace::{Scan, deinterlace};
pub use orientation::Orientation;
pub use reader::Reader;
pub use sidecar::Sidecar;
pub use transfer::transfer;
pub use video::{ChromaSite, Ratio, Video};
pub use writer::Writer;
pub use y4m::Y4mWriter;

/// The path that stands for standard input or output.
const STANDARD_STREAM: &str = "-";
