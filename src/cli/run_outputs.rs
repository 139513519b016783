//! The flags of `evenkeel run` that choose its outputs.

use std::path::PathBuf;

use anyhow::Context;
use evenkeel::daemon::config::values::Within;
use evenkeel::daemon::output::{LoopbackConfig, Outputs, RtspConfig};

const USUAL_RTSP: &str = "127.0.0.1:8554";

#[derive(clap::Args)]
pub struct OutputFlags {
    /// A v4l2loopback device to write to, which other programs open as a webcam
    #[arg(long, value_name = "DEVICE")]
    loopback: Option<PathBuf>,
    /// Serve H.264 at rtsp://ADDRESS:PORT/stabilized [default without --loopback: 127.0.0.1:8554]
    #[arg(long, value_name = "ADDRESS:PORT")]
    rtsp: Option<String>,
    /// The stream's kbit/s [default: 2000 at 720p30, and by size otherwise]
    #[arg(long, value_name = "KBITS", allow_negative_numbers = true)]
    bitrate: Option<Within<100, 100_000>>,
}

impl OutputFlags {
    pub fn outputs(&self) -> anyhow::Result<Outputs> {
        let mut outputs = Outputs::default();
        outputs.loopback.extend(self.loopback.clone().map(|device| LoopbackConfig { device }));
        if let Some(text) = self.rtsp.as_deref().or(self.loopback.is_none().then_some(USUAL_RTSP)) {
            // Parsed here, since clap would repeat a bad value with any password in it.
            let address = text.parse().map_err(anyhow::Error::msg).context("--rtsp")?;
            outputs.rtsp.push(RtspConfig { address, bitrate: self.bitrate });
        } else if self.bitrate.is_some() {
            anyhow::bail!("--bitrate needs --rtsp");
        }
        Ok(outputs)
    }
}
