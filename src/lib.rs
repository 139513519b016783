//! A live video stabilizer: a frame goes in, and the same frame comes out steadied.
//!
//! # In your own capture loop
//!
//! A [`Stabilizer`] takes [`Frame`]s of 8-bit YUV, which may borrow your buffers, and [`Geometry`] leads from each
//! output back to the sensor, where your calibration holds.
//!
//! ```
//! use std::time::Duration;
//!
//! use evenkeel::{Frame, Geometry, Layout, PixelFormat, Settings, Stabilizer};
//!
//! let layout = Layout::packed(PixelFormat::Nv12, 640, 360)?;
//! let mut stabilizer = Stabilizer::new(layout, &Settings { live: true, ..Settings::default() })?;
//! let mut steady = Frame::new(layout);
//! for sequence in 0..3 {
//!     // These two come from your camera.
//!     let (bytes, time) = (vec![128; layout.size()], Duration::from_millis(33 * sequence));
//!
//!     stabilizer.push(&Frame::from_bytes(layout, &bytes, time)?, &mut steady)?;
//!     let [x, y] = Geometry::new(sequence, &steady, &stabilizer).to_sensor([319.5, 179.5]);
//!     assert!((x - 319.5).hypot(y - 179.5) < 0.1, "the middle of a still picture stays where it is");
//! }
//! # Ok::<(), evenkeel::Error>(())
//! ```
//!
//! # More
//!
//! - [`media`] reads and writes video files, [`eval`] measures any stabilizer's work, [`sim`] makes shaky video with its
//!   truth, and [`flow`] finds dense optical flow.
//! - The feature `gstreamer` is on by default, and is needed only for files other than Y4M.
//! - The library never prints. It logs through `tracing`.

// The hidden modules are public for the `evenkeel` command and its tests, and may change in any release.
#[doc(hidden)]
pub mod backend;
#[doc(hidden)]
pub mod daemon;
mod error;
pub mod eval;
pub mod flow;
pub mod frame;
pub mod geometry;
mod homography;
#[doc(hidden)]
pub mod machine;
pub mod media;
pub mod mesh;
pub mod models;
mod orientation;
pub mod sim;
pub mod stabilizer;
#[doc(hidden)]
pub mod statistics;
#[cfg(test)]
mod testing;

pub use backend::BackendKind;
pub use error::{Error, Result};
pub use frame::{Frame, Layout, PixelFormat};
pub use geometry::Geometry;
pub use orientation::Orientation;
pub use stabilizer::{Mask, Mode, Settings, Stabilizer};
