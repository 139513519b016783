//! `evenkeel run`: stabilizes live inputs until it is told to stop.

mod outputs;

use std::path::PathBuf;

use anyhow::Context;
use evenkeel::Settings;
use evenkeel::daemon::config::{CameraConfig, Config, Fourcc, HostName, HttpConfig, Input, Size};
use evenkeel::daemon::{self, Request};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};
use signal_hook::iterator::Signals;

use self::outputs::OutputFlags;
use super::options::{StabilizerOptions, enter};
use super::signals;

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file with the cameras and their outputs, in place of all flags but --check
    #[arg(long, value_name = "FILE", conflicts_with_all = ["Flags", "OutputFlags", "StabilizerOptions"])]
    config: Option<PathBuf>,
    /// Check the configuration and exit, without opening a camera or a socket
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    stabilizer: StabilizerOptions,
}

#[derive(clap::Args)]
struct Flags {
    /// A V4L2 camera (/dev/video0, serial:NUMBER, usb:PORT), csi:0, an rtsp:// URL, gst:PIPELINE, a video file to
    /// play in a loop, or `sim` for the simulator
    #[arg(long, value_name = "DEVICE|FILE|URL|sim", default_value = "/dev/video0")]
    input: PathBuf,
    /// The camera's or simulator's frame size [default: a camera's best up to 1920x1080]
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    size: Option<Size>,
    /// The camera's or simulator's frame rate [default: the nearest to 30]
    #[arg(long, allow_negative_numbers = true)]
    fps: Option<f64>,
    /// Serve the page, the API for `evenkeel ctl`, /metrics and /healthz, such as at 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS:PORT")]
    http: Option<String>,
    /// A further name under which clients may reach --http; may be repeated
    #[arg(long, value_name = "NAME", requires = "http")]
    http_host: Vec<HostName>,
    /// A V4L2 camera's pixel format, such as MJPG or Y16 [default: the cheapest to read]
    #[arg(long)]
    format: Option<Fourcc>,
    /// Degrees to turn the picture clockwise: 0, 90, 180 or 270
    #[arg(long, value_name = "DEGREES", default_value_t = 0, allow_negative_numbers = true)]
    rotate: i64,
    /// A file with one line, USER:PASSWORD, that clients must know
    #[arg(long, value_name = "FILE")]
    credentials_file: Option<PathBuf>,
    /// Let anyone who can reach the address watch
    #[arg(long, conflicts_with = "credentials_file")]
    anonymous: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let from_flags = args.config.is_none().then(|| args.config()).transpose()?.unwrap_or_default();
    let file = args.config.as_deref().map(enter).transpose()?;
    let load = || file.as_deref().map_or_else(|| Ok(from_flags.clone()), Config::load);
    if args.check {
        daemon::check(&load()?)?;
        tracing::info!("the configuration is sound");
        return Ok(());
    }
    signals::survive_size_limit()?;
    // With flags there is nothing to reload, and a hang-up keeps its usual meaning.
    let watched = [SIGTERM, SIGINT, SIGUSR1].into_iter().chain(args.config.is_some().then_some(SIGHUP));
    let mut signals = Signals::new(watched).context("cannot watch for signals")?;
    let (sender, requests) = crossbeam_channel::bounded(1);
    let request = |signal| match signal {
        SIGHUP => Request::Reload,
        SIGUSR1 => Request::Report,
        _ => Request::Stop,
    };
    std::thread::spawn(move || signals.forever().try_for_each(|signal| sender.send(request(signal))));
    Ok(daemon::run(load, &requests)?)
}

impl Args {
    fn config(&self) -> anyhow::Result<Config> {
        let flags = &self.flags;
        // Parsed here, since clap would repeat a bad value with any password in it.
        let input = match flags.input.to_str() {
            Some(text) => text.parse().map_err(anyhow::Error::msg).context("--input")?,
            None => Input::at(flags.input.clone()),
        };
        let threads = self.stabilizer.threads.unwrap_or(CameraConfig::THREADS);
        let settings = Settings { threads, ..self.stabilizer.settings()? };
        let mut camera = CameraConfig::new(input, settings, self.outputs.outputs(flags.http.is_some())?);
        (camera.size, camera.fps) = (flags.size, flags.fps.map(TryInto::try_into).transpose()?);
        (camera.format, camera.rotate) =
            (flags.format, flags.rotate.try_into().map_err(anyhow::Error::msg).context("--rotate")?);
        let (credentials_file, anonymous) = (flags.credentials_file.clone(), flags.anonymous);
        let address =
            flags.http.as_deref().map(str::parse).transpose().map_err(anyhow::Error::msg).context("--http")?;
        let http = address.map(|address| HttpConfig { address, hosts: flags.http_host.clone() });
        Ok(Config { credentials_file, anonymous, http, mavlink: None, cameras: vec![camera] })
    }
}
