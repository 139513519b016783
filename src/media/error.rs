//! What can go wrong with a video file.

use std::io;
use std::path::Path;

/// An error of reading or writing video. Each prints as one line that names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {name}: {cause}")]
    Read { name: String, cause: String },
    #[error("cannot write {name}: {cause}")]
    Write { name: String, cause: String },
    #[error(transparent)]
    Stabilizer(#[from] crate::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed, before it is known which file to name.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Cause(pub String);

impl Cause {
    pub fn new(words: impl Into<String>) -> Self {
        Self(words.into())
    }

    pub(super) fn reading(self, path: &Path) -> Error {
        Error::Read { name: name(path, "standard input"), cause: self.0 }
    }

    pub(super) fn writing(self, path: &Path) -> Error {
        Error::Write { name: name(path, "standard output"), cause: self.0 }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<crate::Error> for Cause {
    fn from(error: crate::Error) -> Self {
        Self(error.to_string())
    }
}

/// Quoted and escaped, so that no name can break the line or steer the terminal.
fn name(path: &Path, standard: &str) -> String {
    if path == Path::new(super::STANDARD_STREAM) { standard.into() } else { format!("{path:?}") }
}
