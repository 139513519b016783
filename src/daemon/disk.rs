//! How full a disk is.

use std::io;
use std::path::Path;

use nix::sys::statvfs::statvfs;

/// In bytes. Some network file systems report zeros.
#[derive(Clone, Copy)]
pub struct Space {
    pub total: u64,
    pub free: u64,
}

pub fn space(folder: &Path) -> io::Result<Space> {
    let about = statvfs(folder)?;
    let [total, free] =
        [about.blocks(), about.blocks_available()].map(|blocks| blocks.saturating_mul(about.fragment_size()));
    Ok(Space { total, free })
}
