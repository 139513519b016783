//! A camera's memory-mapped buffers, and their way to and from the driver.

use std::io;
use std::ptr::null_mut;
use std::time::Duration;

use crate::daemon::v4l2::{CAPTURE, Node, sys};

const MMAP: u32 = sys::v4l2_memory_V4L2_MEMORY_MMAP;
/// Enough for the driver to go on while we copy. They add no latency, since only the newest is read.
const COUNT: u32 = 4;

struct Mapping {
    start: *mut libc::c_void,
    length: usize,
}

// SAFETY: the mapping belongs to this value alone, and to no thread in particular.
unsafe impl Send for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that mmap returned, and no slice of it outlives `Buffers::newest`.
        unsafe { libc::munmap(self.start, self.length) };
    }
}

/// A buffer that the driver has finished with.
pub struct Filled<'a> {
    pub bytes: &'a [u8],
    /// The driver says that the picture is corrupt.
    pub flagged: bool,
    pub stamp: Duration,
    /// How many older buffers were passed over.
    pub skipped: u64,
}

/// A running capture. Closing the node stops it and frees the buffers, even if the camera has gone.
pub struct Buffers {
    mappings: Vec<Mapping>,
    node: Node,
}

impl Buffers {
    pub fn start(node: Node) -> io::Result<Self> {
        let granted = node.request_buffers(|ask| (ask.count, ask.type_, ask.memory) = (COUNT, CAPTURE, MMAP))?;
        let mut buffers = Self { mappings: Vec::new(), node };
        for index in 0..granted.count {
            buffers.mappings.push(buffers.map(index)?);
            buffers.queue(index)?;
        }
        buffers.node.stream_on(|direction| *direction = CAPTURE)?;
        Ok(buffers)
    }

    /// Waits for a frame and lets `read` see the newest. `None` if the wait ran out.
    pub fn newest<T>(&mut self, wait: Duration, read: impl FnOnce(Filled) -> T) -> io::Result<Option<T>> {
        let mut poll = libc::pollfd { fd: self.node.fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: `poll` is one valid entry. A failure, which can only be a signal, counts as a wait that ran out.
        if unsafe { libc::poll(&mut poll, 1, wait.as_millis() as i32) } <= 0 {
            return Ok(None);
        }
        let Some(mut buffer) = self.dequeue()? else {
            let failed = poll.revents & !libc::POLLIN != 0;
            return if failed { Err(io::Error::other("the driver stopped streaming")) } else { Ok(None) };
        };
        let mut skipped = 0;
        for _ in 1..self.mappings.len() {
            let Some(newer) = self.dequeue()? else { break };
            self.queue(buffer.index)?;
            (buffer, skipped) = (newer, skipped + 1);
        }
        let mapping = self.mappings.get(buffer.index as usize);
        let mapping = mapping.ok_or_else(|| io::Error::other("the driver returned a buffer that doesn't exist"))?;
        let length = mapping.length.min(buffer.bytesused as usize);
        let micros = buffer.timestamp.tv_sec.saturating_mul(1_000_000).saturating_add(buffer.timestamp.tv_usec);
        let result = read(Filled {
            // SAFETY: the range is mapped, and the driver leaves a buffer alone until it is queued again.
            bytes: unsafe { std::slice::from_raw_parts(mapping.start.cast(), length) },
            flagged: buffer.flags & sys::V4L2_BUF_FLAG_ERROR != 0,
            stamp: Duration::from_micros(micros.try_into().unwrap_or(0)),
            skipped,
        });
        self.queue(buffer.index)?;
        Ok(Some(result))
    }

    fn map(&self, index: u32) -> io::Result<Mapping> {
        let buffer = self.node.query_buffer(|buffer| name(buffer, index))?;
        let (length, access) = (buffer.length as usize, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: `offset` is the member that MMAP buffers use, and a new mapping disturbs no memory of ours.
        let start =
            unsafe { libc::mmap(null_mut(), length, access, libc::MAP_SHARED, self.node.fd(), buffer.m.offset.into()) };
        if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(Mapping { start, length }) }
    }

    fn queue(&self, index: u32) -> io::Result<()> {
        self.node.queue_buffer(|buffer| name(buffer, index)).map(drop)
    }

    fn dequeue(&self) -> io::Result<Option<sys::v4l2_buffer>> {
        match self.node.dequeue_buffer(|buffer| name(buffer, 0)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            result => result.map(Some),
        }
    }
}

fn name(buffer: &mut sys::v4l2_buffer, index: u32) {
    (buffer.index, buffer.type_, buffer.memory) = (index, CAPTURE, MMAP);
}
