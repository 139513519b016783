//! A driver's buffer in our memory.

use std::io;

use crate::daemon::v4l2::Node;

pub struct Mapping {
    start: *mut libc::c_void,
    length: usize,
}

// SAFETY: the mapping belongs to this value alone, and to no thread in particular.
unsafe impl Send for Mapping {}

impl Mapping {
    pub fn new(node: &Node, offset: u32, length: usize) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping disturbs no memory of ours.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), length, access, libc::MAP_SHARED, node.fd(), offset.into()) };
        if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(Self { start, length }) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the range is mapped for as long as `self` lives.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast(), self.length) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that mmap returned, and no slice of it is left.
        unsafe { libc::munmap(self.start, self.length) };
    }
}
