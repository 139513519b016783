//! The little of the containers' own structure that GStreamer does not see to.

mod amend;
pub mod iso;
pub mod matroska;
mod truncation;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

pub use amend::Amendments;
pub use truncation::is_truncated;

/// The `N` bytes at `offset`, or `None` if the file ends first.
fn bytes_at<const N: usize>(file: &File, offset: u64) -> io::Result<Option<[u8; N]>> {
    let mut bytes = [0; N];
    match file.read_exact_at(&mut bytes, offset.min(i64::MAX as u64 - N as u64)) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        result => result.map(|()| Some(bytes)),
    }
}
