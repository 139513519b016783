//! From a configuration to running pipelines and servers.

use std::sync::Arc;

use super::camera::Camera;
use super::config::{Access, Config};
use super::error::Result;
use super::pipeline::Opening;
use super::threads::Threads;
use super::{control, mavlink, output, source};

/// Finds what can be found without opening a device or a socket. Returns who may connect.
pub fn check(config: &Config) -> Result<Access> {
    config.check(source::check)
}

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
        let access = check(config)?;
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
