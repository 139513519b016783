//! The frames that wait between being measured and being shown.

use crate::Result;
use crate::frame::{Frame, FrameRef, Layout};

/// A ring of `lookahead + 1` slots. With no look-ahead a frame is shown while the caller still lends it, so nothing
/// is copied.
pub struct Delay {
    copies: Vec<Frame>,
    oldest: usize,
    waiting: usize,
}

impl Delay {
    pub fn new(layout: Layout, lookahead: usize) -> Self {
        let count = if lookahead == 0 { 0 } else { lookahead + 1 };
        Self { copies: (0..count).map(|_| Frame::new(layout)).collect(), oldest: 0, waiting: 0 }
    }

    pub fn slots(&self) -> usize {
        self.copies.len().max(1)
    }

    /// Gives a new frame the free slot. It waits there once it is enqueued.
    pub fn admit(&mut self, frame: &Frame<impl AsRef<[u8]>>) -> Result<usize> {
        let slot = (self.oldest + self.waiting) % self.slots();
        self.copies.get_mut(slot).map_or(Ok(()), |copy| copy.copy_from(frame))?;
        Ok(slot)
    }

    /// Counts the admitted frame as waiting, and says whether the oldest is due.
    pub fn enqueue(&mut self) -> bool {
        self.waiting += 1;
        self.waiting == self.slots()
    }

    /// The oldest waiting frame and its slot.
    pub fn dequeue<'a>(&'a mut self, newest: Option<FrameRef<'a>>) -> Option<(usize, FrameRef<'a>)> {
        self.waiting = self.waiting.checked_sub(1)?;
        let slot = self.oldest;
        self.oldest = (slot + 1) % self.slots();
        Some((slot, self.copies.get(slot).map(Frame::view).or(newest)?))
    }
}
