//! What can go wrong in the daemon.

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

/// An error of the daemon. Each prints as one line that names the cause, and never a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `passing` if it may mend without a change to the configuration.
    #[error("input {input}: {reason}")]
    Input { input: String, reason: String, passing: bool },
    #[error("loopback device {path:?}: {reason}")]
    Loopback { path: PathBuf, reason: String },
    #[error("RTSP on {address}: {reason}")]
    Rtsp { address: SocketAddr, reason: String },
    #[error("HTTP on {address}: {reason}")]
    Http { address: SocketAddr, reason: String },
    #[error(
        "{0} would be open to other machines: set `credentials_file`, or let anyone in with `anonymous = true` \
         (as flags: --credentials-file FILE, or --anonymous)"
    )]
    Unprotected(SocketAddr),
    #[error("the credentials file {0}")]
    Credentials(String),
    #[error("the encoder: {0}")]
    Encoder(crate::media::Cause),
    #[error("{0}")]
    Config(String),
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    #[error("{0}, which takes a new process")]
    Restart(&'static str),
    #[error("internal fault: {0}")]
    Panic(String),
    #[error(transparent)]
    Stabilizer(#[from] crate::Error),
    #[error(transparent)]
    Media(#[from] crate::media::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Turns a panic into an error, so that a fault in one stage, or in a library under it, leaves the video running.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Panic(text.unwrap_or("a panic").into()))
    })
}
