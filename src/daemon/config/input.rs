//! How an input is named.

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use super::values::from_text;
use super::{CameraConfig, SecretUrl};
use crate::daemon::error::{Error, Result};

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Input {
    /// A V4L2 camera.
    Device(Place),
    /// A Jetson's CSI camera, by Argus's sensor number.
    Csi(u8),
    Network(SecretUrl),
    /// The beginning of a GStreamer pipeline, as `gst-launch-1.0` takes it.
    Pipeline(String),
    /// Played at its own rate, in a loop. `-` is standard input.
    File(PathBuf),
    Simulator,
}
from_text!(Input);

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Path(PathBuf),
    /// A USB device's serial number.
    Serial(String),
    /// A USB port as the kernel names it: the bus, and the port of each hub.
    Port(String),
}

impl Place {
    pub fn port(text: &str) -> Option<Self> {
        let (bus, ports) = text.split_once('-')?;
        ports.split('.').chain([bus]).all(|number| number.parse::<u8>().is_ok()).then(|| Self::Port(text.into()))
    }
}

impl FromStr for Input {
    type Err = String;

    /// No error repeats the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, rest) = text.split_once(':').map_or(("", text), |(kind, rest)| (kind, rest.trim()));
        let exists = || Path::new(text).exists();
        match kind.to_ascii_lowercase().as_str() {
            "" if text == "sim" => Ok(Self::Simulator),
            "" | "serial" | "usb" | "gst" if rest.trim().is_empty() => Err("it is empty".into()),
            "serial" => Ok(Self::Device(Place::Serial(rest.into()))),
            "usb" => Place::port(rest).map(Self::Device).ok_or_else(|| "a USB port looks like usb:1-2.3".into()),
            "csi" => rest.parse().map(Self::Csi).map_err(|_| "a CSI camera is csi:0, csi:1 and so on".into()),
            "gst" => Ok(Self::Pipeline(rest.into())),
            "rtsp" | "rtsps" => text.parse().map(Self::Network).map_err(String::from),
            _ if text.contains(" ! ") && !exists() => Err("a GStreamer pipeline must begin with `gst:`".into()),
            _ if rest.starts_with("//") || (!kind.is_empty() && rest.contains('@') && !exists()) => {
                Err("a URL must begin with rtsp:// or rtsps://; others can be read by a `gst:` pipeline".into())
            }
            _ => Ok(Self::at(text.into())),
        }
    }
}

impl Input {
    /// A name under /dev stays a camera's whatever is found there, so that no file can stand in for one.
    pub fn at(path: PathBuf) -> Self {
        let holds_files = ["/dev/stdin", "/dev/fd", "/dev/shm"].iter().any(|folder| path.starts_with(folder));
        let is_device = path.metadata().is_ok_and(|about| about.file_type().is_char_device());
        match is_device || (path.starts_with("/dev") && !holds_files) {
            true => Self::Device(Place::Path(path)),
            false => Self::File(path),
        }
    }

    /// Fails on a key that this kind of input would ignore, and on a file that is not there.
    pub fn check(&self, config: &CameraConfig) -> Result<()> {
        let (is_device, is_csi) = (matches!(self, Self::Device(_)), matches!(self, Self::Csi(_)));
        let has_modes = is_device || is_csi || *self == Self::Simulator;
        if !has_modes && (config.size.is_some() || config.fps.is_some()) {
            return Err(self.refusal("it comes at its own size and rate, so `size` and `fps` can't be set"));
        }
        if !is_device && config.format.is_some() {
            return Err(self.refusal("only a V4L2 camera has a `format`"));
        }
        if !is_device && !is_csi && !config.controls.is_empty() {
            return Err(self.refusal("only V4L2 and CSI cameras have `controls`"));
        }
        if self.needs_gstreamer() && !cfg!(feature = "gstreamer") {
            return Err(self.refusal("this build has no `gstreamer` feature"));
        }
        match self {
            Self::File(path) if path != Path::new("-") => {
                path.metadata().map(drop).map_err(|error| self.refusal(error))
            }
            _ => Ok(()),
        }
    }

    /// Whether only one reader can have it.
    pub fn is_exclusive(&self) -> bool {
        matches!(self, Self::Device(_) | Self::Csi(_))
    }

    /// These also may take seconds to open.
    pub fn needs_gstreamer(&self) -> bool {
        matches!(self, Self::Csi(_) | Self::Network(_) | Self::Pipeline(_))
    }

    /// How long one picture may repeat before it is called frozen. Zero is for ever.
    pub fn usual_freeze_limit(&self) -> Duration {
        match self {
            Self::Device(_) | Self::Csi(_) => Duration::from_millis(500),
            // An encoder drops a still scene's noise, which shows again only in its keyframes.
            Self::Network(_) | Self::Pipeline(_) => Duration::from_secs(3),
            Self::File(_) | Self::Simulator => Duration::ZERO,
        }
    }

    /// The input is there, but can't do what is asked.
    pub fn refusal(&self, reason: impl fmt::Display) -> Error {
        Error::Input { input: self.to_string(), reason: reason.to_string(), passing: false }
    }

    /// The input is not there, or fails in a way that may pass.
    pub fn absence(&self, reason: impl fmt::Display) -> Error {
        Error::Input { input: self.to_string(), reason: reason.to_string(), passing: true }
    }
}

/// Never shows a password.
impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Device(Place::Path(path)) | Self::File(path) => write!(f, "{path:?}"),
            Self::Device(Place::Serial(serial)) => write!(f, "serial:{}", serial.escape_debug()),
            Self::Device(Place::Port(port)) => write!(f, "usb:{port}"),
            Self::Csi(sensor) => write!(f, "csi:{sensor}"),
            Self::Network(url) => write!(f, "{url}"),
            Self::Pipeline(_) => f.write_str("pipeline"),
            Self::Simulator => f.write_str("sim"),
        }
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_has_its_prefix() {
        let cases = [
            ("/dev/video99", Input::Device(Place::Path("/dev/video99".into()))),
            ("/dev/v4l/by-path/usb-0:1", Input::Device(Place::Path("/dev/v4l/by-path/usb-0:1".into()))),
            ("Serial: 00:A1", Input::Device(Place::Serial("00:A1".into()))),
            ("usb:1-2.3", Input::Device(Place::Port("1-2.3".into()))),
            ("csi:1", Input::Csi(1)),
            ("gst:a ! b", Input::Pipeline("a ! b".into())),
            ("flight 12:30.mp4", Input::File("flight 12:30.mp4".into())),
            ("./sim", Input::File("./sim".into())),
        ];
        for (text, input) in cases {
            assert_eq!(text.parse(), Ok(input));
        }
    }

    #[test]
    fn a_password_is_shown_neither_in_a_name_nor_in_an_error() {
        for start in ["rtsp://", "RTSP://", "http://", "", "gst:rtspsrc location=rtsp://", "a ! b=rtsp://", "usb:"] {
            let shown = format!("{:?}", format!("{start}pilot:tail-wind@127.0.0.1/a").parse::<Input>());
            assert!(!shown.contains("wind"), "{shown}");
        }
    }
}
