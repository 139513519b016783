//! Video files and pipes: Y4M natively, everything else through GStreamer.
//!
//! A [`Reader`] fills your frames from any video. [`transfer`] runs a whole one through a stabilizer into a [`Writer`],
//! with its sound:
//!
//! ```
//! use evenkeel::media::{Destination, Reader, Writer, transfer};
//! use evenkeel::{Settings, Stabilizer};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (shaky, steady) = (folder.path().join("shaky.y4m"), folder.path().join("steady.y4m"));
//! # std::fs::write(&shaky, [&b"YUV4MPEG2 W16 H16 Cmono\nFRAME\n"[..], &[128; 256]].concat())?;
//! let destination = Destination::new(&steady, &shaky)?;
//! let reader = Reader::open_for(&shaky, &destination)?;
//! let writer = Writer::new(destination, &reader)?;
//! let mut stabilizer = Stabilizer::new(reader.video().layout, &Settings::default())?;
//! let frames = transfer(reader, &mut stabilizer, writer, None, |_| {})?;
//! # assert_eq!(frames, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "gstreamer")]
mod container;
mod destination;
mod error;
mod format;
#[cfg(feature = "gstreamer")]
#[doc(hidden)]
pub mod gst;
mod interlace;
mod reader;
mod sidecar;
mod transfer;
mod video;
mod writer;
mod y4m;

pub use destination::Destination;
pub use error::{Cause, Error, Result};
pub(crate) use interlace::{Scan, deinterlace};
pub use reader::Reader;
pub use sidecar::Sidecar;
pub use transfer::transfer;
pub use video::{ChromaSite, Ratio, Video};
pub use writer::Writer;
pub use y4m::Y4mWriter;

/// The path that stands for standard input or output.
const STANDARD_STREAM: &str = "-";
