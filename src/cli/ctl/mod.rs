//! `evenkeel ctl`: the commands of the HTTP API, from a shell.

mod client;
mod show;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use evenkeel::daemon::config::{Config, Credentials, HttpConfig};
use evenkeel::{Mask, Mode};
use serde_json::{Value, json};

use self::client::Client;
use super::options;

const EXAMPLES: &str = "Examples:
  evenkeel ctl status
  evenkeel ctl mode lock
  evenkeel ctl --camera front zoom 2
  evenkeel ctl masks 0,0.8,1,0.2
  evenkeel ctl --http 192.168.1.10:8080 --credentials-file credentials record start
  sudo evenkeel ctl --config /etc/evenkeel/evenkeel.toml status";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The camera's name, which is needed if there are several
    #[arg(long, global = true, value_name = "NAME")]
    camera: Option<String>,
    /// Where the daemon serves HTTP [default: 127.0.0.1:8080]
    #[arg(long, global = true, value_name = "HOST:PORT")]
    http: Option<String>,
    /// A file with one line, USER:PASSWORD, if the daemon has one
    #[arg(long, global = true, value_name = "FILE")]
    credentials_file: Option<PathBuf>,
    /// The daemon's configuration, to take the address and the credentials from
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the daemon's answer as JSON
    #[arg(long, global = true)]
    json: bool,
}

/// Numbers go to the daemon as they were typed, since its refusal has the range.
#[derive(clap::Subcommand)]
enum Command {
    /// Show the settings, the figures and the faults
    Status,
    /// Follow the camera, lock the view, or bypass the stabilizer
    Mode {
        #[arg(ignore_case = true)]
        mode: Mode,
    },
    /// Set the smoothing, from 0 to 1
    #[command(allow_negative_numbers = true)]
    Smoothing { value: String },
    /// Set the share of the picture that is shown, from 0.7 to 0.98
    #[command(allow_negative_numbers = true)]
    Crop { value: String },
    /// Set the zoom, from 1 to 8
    #[command(allow_negative_numbers = true)]
    Zoom { value: String },
    /// Glide the view back to the middle of the sensor
    #[command(alias = "recenter")]
    Recentre,
    /// Set the kbit/s of the camera's streams, from 100 to 100000
    #[command(allow_negative_numbers = true)]
    Bitrate { kbits: String },
    /// Start or stop recording
    Record { action: Action },
    /// Replace the rectangles that are kept out of the motion estimate
    #[command(arg_required_else_help = true)]
    Masks {
        /// In shares of the raw picture, from its top left
        #[arg(value_name = "X,Y,WIDTH,HEIGHT", value_parser = options::mask, required_unless_present = "clear")]
        masks: Vec<Mask>,
        /// Remove them all
        #[arg(long, conflicts_with = "masks")]
        clear: bool,
    },
    /// Print the configuration lines that keep the present settings
    Keep,
    /// Print each frame's geometry as a line of JSON, until interrupted
    Geometry,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    Start,
    Stop,
}

impl Command {
    fn change(&self) -> Option<Value> {
        let number = |text: &str| text.parse::<i64>().map_or_else(|_| json!(text.parse::<f64>().ok()), Value::from);
        Some(match self {
            Self::Mode { mode } => json!({ "mode": mode }),
            Self::Smoothing { value } => json!({ "smoothing": number(value) }),
            Self::Crop { value } => json!({ "crop": number(value) }),
            Self::Zoom { value } => json!({ "zoom": number(value) }),
            Self::Recentre => json!({ "recentre": true }),
            Self::Bitrate { kbits } => json!({ "bitrate": number(kbits) }),
            Self::Record { action } => json!({ "recording": *action == Action::Start }),
            Self::Masks { masks, .. } => json!({ "masks": masks }),
            Self::Status | Self::Keep | Self::Geometry => return None,
        })
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.obey(&mut io::stdout().lock()) {
        // A reader such as `head` has had enough.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) => {
            Ok(())
        }
        result => result,
    }
}

impl Args {
    fn obey(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let client = self.client()?;
        let all = client.call("/api/cameras", None)?;
        let cameras = all["cameras"].as_array().context("what answers there is not evenkeel")?;
        let names: Vec<_> = cameras.iter().map(|camera| show::text(&camera["name"])).collect();
        let chosen = match &self.camera {
            Some(name) => names.iter().position(|known| known == name),
            None if matches!(self.command, Command::Status) => return self.print(&all, cameras, out),
            None => (names.len() == 1).then_some(0),
        };
        let Some(chosen) = chosen else { bail!("--camera must be one of {}", names.join(", ")) };
        let (path, status) = (format!("/api/cameras/{}", names[chosen]), &cameras[chosen]);
        match (&self.command, self.command.change()) {
            (Command::Geometry, _) => client.follow(&format!("{path}/geometry"), out),
            (Command::Keep, _) if self.json => Ok(writeln!(out, "{}", status["keep"])?),
            (Command::Keep, _) => Ok(show::keep(status, out)?),
            (_, None) => self.print(status, std::slice::from_ref(status), out),
            (_, Some(change)) => match client.call(&path, Some(&change))? {
                status if self.json => Ok(writeln!(out, "{status}")?),
                status => Ok(writeln!(out, "{}: {}", names[chosen], show::settings(&status))?),
            },
        }
    }

    fn print(&self, answer: &Value, cameras: &[Value], out: &mut impl Write) -> anyhow::Result<()> {
        if self.json {
            return Ok(writeln!(out, "{answer}")?);
        }
        Ok(cameras.iter().try_for_each(|camera| show::status(camera, out))?)
    }

    fn client(&self) -> anyhow::Result<Client> {
        let config = self.config.as_deref().map(Config::load).transpose()?;
        let folder = self.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let address = match (&self.http, &config) {
            (Some(address), _) => address.clone(),
            (None, Some(config)) => {
                config.http.as_ref().context("the configuration has no [http] table")?.address.0.to_string()
            }
            (None, None) => HttpConfig::default().address.0.to_string(),
        };
        let file =
            self.credentials_file.clone().or(config.and_then(|config| Some(folder.join(config.credentials_file?))));
        Client::new(&address, file.as_deref().map(Credentials::load).transpose()?.as_ref())
    }
}
