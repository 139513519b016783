//! The live pipelines: for each camera, an input, the stabilizer and any number of outputs.
//!
//! ```text
//! capture ──ring──▶ stabilizer ──ring──▶ each output of the stabilized picture
//!         ──ring──▶ each output of the raw picture
//! ```
//!
//! Each stage is a thread. Frames come from fixed pools, and in every ring the newest frame wins. A mistake in the
//! configuration is an error at the start; whatever else fails is logged and retried, while the other stages go on.

mod camera;
mod clock;
pub mod config;
mod control;
mod disk;
mod error;
mod mavlink;
mod output;
mod picture;
mod pipeline;
mod pool;
mod ring;
mod service;
mod source;
mod start;
mod steady;
mod threads;
mod v4l2;
mod wiring;

pub use self::error::{Error, Result};
#[cfg(feature = "gstreamer")]
pub use self::output::working_encoder;
pub use self::service::{Request, run};
pub use self::source::{Found, survey};
pub use self::start::check;
