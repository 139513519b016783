//! `evenkeel run`: stabilizes a live input until it is told to stop.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Context;
use evenkeel::daemon::{self, Access, Config, Credentials, Input, OutputConfig, RtspConfig, Wish};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::options::StabilizerOptions;

const USUAL_RTSP: &str = "127.0.0.1:8554";

#[derive(clap::Args)]
pub struct Args {
    /// A V4L2 camera, a video file to play in a loop, or `sim` for the simulator
    #[arg(long, value_name = "DEVICE|FILE|sim", default_value = "/dev/video0")]
    input: PathBuf,
    /// The camera's or simulator's frame size [default: a camera's best up to 1920x1080]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = size)]
    size: Option<(usize, usize)>,
    /// The camera's or simulator's frame rate [default: the nearest to 30]
    #[arg(long, allow_negative_numbers = true)]
    fps: Option<f64>,
    /// A v4l2loopback device to write to, which other programs open as a webcam
    #[arg(long, value_name = "DEVICE")]
    loopback: Option<PathBuf>,
    /// Serve H.264 at rtsp://ADDRESS:PORT/stabilized [default without --loopback: 127.0.0.1:8554]
    #[arg(long, value_name = "ADDRESS:PORT")]
    rtsp: Option<String>,
    /// A file with one line, USER:PASSWORD, that RTSP clients must know
    #[arg(long, value_name = "FILE")]
    credentials_file: Option<PathBuf>,
    /// Let anyone who can reach the RTSP address watch
    #[arg(long, conflicts_with = "credentials_file")]
    anonymous: bool,
    /// The stream's kbit/s [default: 2000 at 720p30, and by size otherwise]
    #[arg(long, value_name = "KBITS", allow_negative_numbers = true)]
    bitrate: Option<u32>,
    #[command(flatten)]
    stabilizer: StabilizerOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let config = args.config()?;
    let mut signals = Signals::new([SIGTERM, SIGINT]).context("cannot watch for signals")?;
    let (stop, stopped) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || signals.forever().next().map(|_| stop.send(())));
    let counts = daemon::run(config, &stopped)?;
    tracing::info!("stopped: {counts}");
    Ok(())
}

impl Args {
    fn config(self) -> anyhow::Result<Config> {
        let settings = self.stabilizer.settings()?;
        let mut outputs: Vec<_> = self.loopback.into_iter().map(OutputConfig::Loopback).collect();
        if let Some(text) = self.rtsp.as_deref().or(outputs.is_empty().then_some(USUAL_RTSP)) {
            let access = match self.credentials_file {
                Some(path) => Access::Credentials(Credentials::load(&path)?),
                None if self.anonymous => Access::Anonymous,
                None => Access::Local,
            };
            // The text is not echoed, since someone may have put a password in it.
            let address = address(text).context("--rtsp must be an IP address and a port, such as 127.0.0.1:8554")?;
            outputs.push(OutputConfig::Rtsp(RtspConfig { address, access, bitrate: self.bitrate }));
        } else if self.credentials_file.is_some() || self.anonymous || self.bitrate.is_some() {
            anyhow::bail!("--credentials-file, --anonymous and --bitrate need --rtsp");
        }
        Ok(Config {
            input: Input::named(self.input)?,
            wish: Wish { size: self.size, fps: self.fps },
            settings,
            outputs,
        })
    }
}

/// No name is looked up, so what is checked is what is bound.
fn address(text: &str) -> Option<SocketAddr> {
    let local = || Some((Ipv4Addr::LOCALHOST, text.strip_prefix("localhost:").unwrap_or(text).parse().ok()?).into());
    text.parse().ok().or_else(local)
}

fn size(text: &str) -> Result<(usize, usize), &'static str> {
    let sides = text.split_once(['x', 'X']).and_then(|(width, height)| width.parse().ok().zip(height.parse().ok()));
    sides.ok_or("it must look like 1280x720")
}
