//! An H.264 stream over RTSP: one encoder for any number of clients.

mod audience;
mod factory;
mod server;

use std::sync::Arc;
use std::time::Duration;

use self::audience::Audience;
use self::server::Server;
use super::encoder::{Encoder, Kind, Plan};
use super::{Access, Output, RtspConfig};
use crate::Frame;
use crate::daemon::source::Stream;
use crate::daemon::{Error, OutputCounts, Result};

pub struct Rtsp {
    plan: Plan,
    audience: Arc<Audience>,
    /// `None` until the first client comes, and after a failure.
    encoder: Option<Encoder>,
    _server: Server,
}

impl Rtsp {
    pub fn open(config: &RtspConfig, access: &Access, stream: &Stream, counts: Arc<OutputCounts>) -> Result<Self> {
        let plan = Plan::choose(stream, config.bitrate.map(|kbits| kbits.0)).map_err(Error::Encoder)?;
        let audience = Arc::new(Audience::new(plan.fps(), counts));
        let server = Server::start(config.address.0, access, &audience)?;
        let encoder = if plan.kind == Kind::Jetson { "the hardware encoder" } else { "x264" };
        tracing::info!("serving rtsp://{}{} with {encoder} at {} kbit/s", server.address, server::PATH, plan.kbits);
        Ok(Self { plan, audience, encoder: None, _server: server })
    }
}

impl Output for Rtsp {
    fn write(&mut self, frame: &Arc<Frame>, time: Duration) -> Result<()> {
        // Encoding can cost more than stabilizing, so it waits for somebody to watch.
        if self.audience.size() == 0 {
            return Ok(());
        }
        let start = || {
            let audience = self.audience.clone();
            Encoder::new(&self.plan, move |picture| audience.deliver(&picture))
        };
        let mut encoder = self.encoder.take().map_or_else(start, Ok).map_err(Error::Encoder)?;
        encoder.encode(frame, time, self.audience.take_keyframe_request()).map_err(Error::Encoder)?;
        self.encoder = Some(encoder);
        Ok(())
    }
}
