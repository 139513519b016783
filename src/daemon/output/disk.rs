//! How full a disk is.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// In bytes. Some network file systems report zeros.
#[derive(Clone, Copy)]
pub struct Space {
    pub total: u64,
    pub free: u64,
}

pub fn space(folder: &Path) -> io::Result<Space> {
    let path = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: the structure is plain integers.
    let mut about: libc::statvfs = unsafe { std::mem::zeroed() };
    // SAFETY: the path ends in a zero, and `about` is a valid place to write to.
    if unsafe { libc::statvfs(path.as_ptr(), &mut about) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let [total, free] = [about.f_blocks, about.f_bavail].map(|blocks| blocks.saturating_mul(about.f_frsize));
    Ok(Space { total, free })
}
