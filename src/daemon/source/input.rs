//! How an input is named.

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Deserialize;

use super::Wish;
use crate::daemon::config::values::from_text;
use crate::daemon::{Error, Result};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Input {
    Camera(PathBuf),
    /// Played at its own rate, in a loop. `-` is standard input.
    File(PathBuf),
    Simulator,
}
from_text!(Input);

impl FromStr for Input {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "" => Err("it is empty".into()),
            "sim" => Ok(Self::Simulator),
            url if url.contains("://") => Err("the input is a URL, but must be a camera, a file or `sim`".into()),
            path => Ok(Self::at(path.into())),
        }
    }
}

impl Input {
    /// A name under /dev stays a camera's whatever is found there, so that no file can stand in for one.
    pub fn at(path: PathBuf) -> Self {
        let holds_files = ["/dev/stdin", "/dev/fd", "/dev/shm"].iter().any(|folder| path.starts_with(folder));
        let is_device = path.metadata().is_ok_and(|about| about.file_type().is_char_device());
        if is_device || (path.starts_with("/dev") && !holds_files) { Self::Camera(path) } else { Self::File(path) }
    }

    pub(in crate::daemon) fn check(&self, wish: Wish) -> Result<()> {
        let Self::File(path) = self else { return Ok(()) };
        if path != Path::new("-") {
            path.metadata().map_err(|error| self.refusal(error))?;
        }
        if wish != Wish::default() {
            return Err(self.refusal(format_args!("a file plays at its own size and rate, so it cannot give {wish}")));
        }
        Ok(())
    }

    /// Whether only one reader can have it.
    pub(in crate::daemon) fn is_exclusive(&self) -> bool {
        matches!(self, Self::Camera(_))
    }

    /// Whether opening it may take seconds.
    pub(in crate::daemon) fn is_slow(&self) -> bool {
        false
    }

    /// The input is there, but can't do what is asked.
    pub(super) fn refusal(&self, reason: impl fmt::Display) -> Error {
        Error::Input { input: self.to_string(), reason: reason.to_string(), passing: false }
    }

    /// The input is not there, or fails in a way that may pass.
    pub(super) fn absence(&self, reason: impl fmt::Display) -> Error {
        Error::Input { input: self.to_string(), reason: reason.to_string(), passing: true }
    }
}

/// Never shows a password.
impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Camera(path) | Self::File(path) => write!(f, "{path:?}"),
            Self::Simulator => f.write_str("sim"),
        }
    }
}
