//! A fixed set of frames that are filled by one thread and read by others.

use std::sync::Arc;

use crate::frame::{Frame, Layout};

/// A frame is free again when its last reader has dropped it. Only a change of layout allocates, and nothing locks.
pub struct Pool {
    size: usize,
    frames: Vec<Arc<Frame>>,
}

impl Pool {
    pub fn new(layout: Layout, size: usize) -> Self {
        Self { size, frames: (0..size).map(|_| Arc::new(Frame::new(layout))).collect() }
    }

    /// A pool that has no frames until it is [`Self::fitted`].
    pub fn empty(size: usize) -> Self {
        Self { size, frames: Vec::new() }
    }

    pub fn fits(&self, layout: &Layout) -> bool {
        self.frames.first().is_some_and(|frame| frame.layout() == layout)
    }

    /// The pool, with new frames if `layout` is not that of the old ones.
    pub fn fitted(&mut self, layout: &Layout) -> &mut Self {
        if !self.fits(layout) {
            *self = Self::new(*layout, self.size);
        }
        self
    }

    /// Lets `write` fill a frame that nobody reads, and returns that frame with the result. `None` if all are in use.
    pub fn fill<T>(&mut self, write: impl FnOnce(&mut Frame) -> T) -> Option<(Arc<Frame>, T)> {
        let free = self.frames.iter_mut().find(|frame| Arc::strong_count(frame) == 1)?;
        let result = write(Arc::get_mut(free)?);
        Some((free.clone(), result))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::PixelFormat;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn a_frame_that_is_held_is_never_refilled(size in 1..5_usize, steps in any::<[Option<usize>; 30]>()) {
            let mut pool = Pool::new(Layout::packed(PixelFormat::Grey, 16, 16).unwrap(), size);
            let mut held = Vec::new();
            for (mark, step) in (0..).zip(steps) {
                match step {
                    Some(index) if !held.is_empty() => drop(held.swap_remove(index % held.len())),
                    _ => {
                        let filled = pool.fill(|frame| frame.bytes_mut().fill(mark));
                        prop_assert_eq!(filled.is_some(), held.len() < size);
                        held.extend(filled.map(|(frame, ())| (frame, mark)));
                    }
                }
                prop_assert!(held.iter().all(|(frame, mark)| frame.bytes() == [*mark; 256]));
            }
        }
    }
}
