//! A camera's memory-mapped buffers, and their way to and from the driver.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use memmap2::MmapMut;
use nix::poll::{PollFd, PollFlags, poll};

use crate::daemon::v4l2::{CAPTURE_PLANES, Node, sys};

const MMAP: u32 = sys::v4l2_memory_V4L2_MEMORY_MMAP;
/// Enough for the driver to go on while we copy. They add no latency, since only the newest is read.
const COUNT: u32 = 4;
/// The most parts that a buffer has in any format that we read.
const MAX_PARTS: usize = 3;

/// A buffer that the driver has finished with.
pub struct Filled<'a> {
    pub parts: &'a [&'a [u8]],
    pub field: u32,
    /// The driver says that the picture is corrupt.
    pub flagged: bool,
    pub stamp: Duration,
    /// How many older buffers were passed over.
    pub skipped: u64,
}

/// A running capture. Closing the node stops it and frees the buffers, even if the camera has gone.
pub struct Buffers {
    /// The parts of each buffer.
    mappings: Vec<Vec<MmapMut>>,
    pub node: Node,
}

impl Buffers {
    pub fn start(node: Node) -> io::Result<Self> {
        let granted =
            node.request_buffers(|ask| (ask.count, ask.type_, ask.memory) = (COUNT, node.capture_type(), MMAP))?;
        let mut buffers = Self { mappings: Vec::new(), node };
        for index in 0..granted.count {
            buffers.mappings.push(buffers.map(index)?);
            buffers.queue(index)?;
        }
        buffers.node.stream_on(|direction| *direction = buffers.node.capture_type())?;
        Ok(buffers)
    }

    /// Waits for a frame and lets `read` see the newest. `None` if the wait ran out.
    pub fn newest<T>(&mut self, wait: Duration, read: impl FnOnce(Filled) -> T) -> io::Result<Option<T>> {
        let mut node = [PollFd::new(self.node.file.as_fd(), PollFlags::POLLIN)];
        // A failure, which can only be a signal, counts as a wait that ran out.
        if poll(&mut node, wait.as_millis() as u16).unwrap_or(0) == 0 {
            return Ok(None);
        }
        let Some(mut newest) = self.dequeue()? else {
            let failed = node[0].revents() != Some(PollFlags::POLLIN);
            return if failed { Err(io::Error::other("the driver stopped streaming")) } else { Ok(None) };
        };
        let mut skipped = 0;
        for _ in 1..self.mappings.len() {
            let Some(newer) = self.dequeue()? else { break };
            self.queue(newest.buffer.index)?;
            (newest, skipped) = (newer, skipped + 1);
        }
        let Described { buffer, parts } = newest;
        let mappings = self.mappings.get(buffer.index as usize);
        let mappings = mappings.ok_or_else(|| io::Error::other("the driver returned a buffer that doesn't exist"))?;
        let mut used = [&[][..]; MAX_PARTS];
        for ((used, mapping), part) in used.iter_mut().zip(mappings).zip(parts) {
            let end = mapping.len().min(part.bytesused as usize);
            *used = mapping.get(part.data_offset as usize..end).unwrap_or_default();
        }
        let micros = buffer.timestamp.tv_sec.saturating_mul(1_000_000).saturating_add(buffer.timestamp.tv_usec);
        let result = read(Filled {
            parts: &used,
            field: buffer.field,
            flagged: buffer.flags & sys::V4L2_BUF_FLAG_ERROR != 0,
            stamp: Duration::from_micros(micros.try_into().unwrap_or(0)),
            skipped,
        });
        self.queue(buffer.index)?;
        Ok(Some(result))
    }

    fn map(&self, index: u32) -> io::Result<Vec<MmapMut>> {
        let parts = self.ask(index, |fill| self.node.query_buffer(fill))?.parts.into_iter();
        // SAFETY: `mem_offset` is the member that MMAP buffers use.
        let map = |part: sys::v4l2_plane| self.node.map(unsafe { part.m.mem_offset }, part.length as usize);
        parts.take_while(|part| part.length > 0).map(map).collect()
    }

    fn queue(&self, index: u32) -> io::Result<()> {
        self.ask(index, |fill| self.node.queue_buffer(fill)).map(drop)
    }

    fn dequeue(&self) -> io::Result<Option<Described>> {
        match self.ask(0, |fill| self.node.dequeue_buffer(fill)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            result => result.map(Some),
        }
    }

    /// Sends a request about one buffer, and gives the answer of either interface in the multi-planar form.
    fn ask(
        &self,
        index: u32,
        request: impl FnOnce(&dyn Fn(&mut sys::v4l2_buffer)) -> io::Result<sys::v4l2_buffer>,
    ) -> io::Result<Described> {
        // SAFETY: zeros are valid for these C structures.
        let mut parts: [sys::v4l2_plane; MAX_PARTS] = unsafe { std::mem::zeroed() };
        let (kind, array) = (self.node.capture_type(), parts.as_mut_ptr());
        let buffer = request(&|buffer| {
            (buffer.index, buffer.type_, buffer.memory) = (index, kind, MMAP);
            if kind == CAPTURE_PLANES {
                (buffer.m.planes, buffer.length) = (array, MAX_PARTS as u32);
            }
        })?;
        if kind != CAPTURE_PLANES {
            (parts[0].length, parts[0].bytesused) = (buffer.length, buffer.bytesused);
            // SAFETY: `offset` is the member that MMAP buffers use.
            parts[0].m.mem_offset = unsafe { buffer.m.offset };
        }
        Ok(Described { buffer, parts })
    }
}

struct Described {
    buffer: sys::v4l2_buffer,
    parts: [sys::v4l2_plane; MAX_PARTS],
}
