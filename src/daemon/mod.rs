//! The live pipelines: for each camera, an input, the stabilizer and any number of outputs.
//!
//! ```text
//! capture ──ring──▶ stabilizer ──ring──▶ each output of the stabilized picture
//!         ──ring──▶ each output of the raw picture
//! ```
//!
//! Each stage is a thread. Frames come from fixed pools, and in every ring the newest frame wins. A mistake in the
//! configuration is an error at the start; whatever else fails is logged and retried, while the other stages go on.

mod caption;
mod clock;
pub mod config;
pub mod control;
mod counts;
mod error;
mod handle;
mod health;
mod latency;
mod mavlink;
pub mod output;
mod pipeline;
mod pool;
mod ring;
mod service;
mod source;
mod steady;
#[cfg(test)]
mod testing;
mod threads;
mod v4l2;
mod wiring;

use std::sync::Arc;

pub use self::config::{CameraConfig, Config};
pub use self::counts::{Counter, Counts, OutputCounts};
pub use self::error::{Error, Result};
pub use self::handle::{Camera, Signal};
pub use self::latency::{Latency, Percentiles};
pub use self::mavlink::MavlinkConfig;
pub use self::output::{Access, Credentials};
use self::pipeline::Opening;
pub use self::service::{Request, run};
pub use self::source::{Found, Fourcc, Input, Place, Rotation, Stream, survey};
use self::threads::Threads;
pub use self::wiring::Picture;

/// Every camera's pipeline, running until this is dropped.
pub struct Daemon {
    cameras: Vec<Arc<Camera>>,
    // Dropped in this order, so that servers outlive the outputs that write to them.
    _http: Option<control::Server>,
    _threads: Threads,
    _shared: output::Shared,
}

impl Daemon {
    pub fn start(config: &Config) -> Result<Self> {
        let access = config.check()?;
        let mut shared = output::Shared::new(config.cameras.iter().map(|camera| &camera.output));
        let threads = Threads::new();
        let has_outputs = config.cameras.iter().any(|camera| !camera.output.is_empty());
        let listener =
            config.http.as_ref().map(|http| control::Listener::bind(http, &access, has_outputs)).transpose()?;
        let mut served = listener.is_some().then(Vec::new);
        let openings = Opening::all(&config.cameras)?;
        let start = |opening: Opening| opening.start(&access, &mut shared, served.as_mut(), &threads);
        let cameras = openings.into_iter().map(start).collect::<Result<Vec<_>>>()?;
        config.mavlink.iter().try_for_each(|config| mavlink::start(config, &access, &cameras, &threads))?;
        let http = listener.zip(served).map(|(listener, served)| listener.serve(served, &threads)).transpose()?;
        Ok(Self { cameras, _http: http, _threads: threads, _shared: shared })
    }

    pub fn cameras(&self) -> &[Arc<Camera>] {
        &self.cameras
    }
}
