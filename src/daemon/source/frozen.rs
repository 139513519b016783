//! Tells a camera that repeats itself from one that looks at a still scene.
//!
//! A sensor's noise makes every frame differ from the last, however still the scene. So only exact repeats count, of
//! the last picture or of the few that a driver's stale buffers hold in turn.

use std::hash::{DefaultHasher, Hasher};
use std::time::Duration;

use crate::Frame;

/// Rows that are looked at. Noise is everywhere, and hashing them all would cost milliseconds.
const ROWS: usize = 48;
/// More pictures than a driver has buffers.
const REMEMBERED: usize = 8;
/// Repeats in a row that it takes, however slow the camera.
const LEAST_REPEATS: u32 = 2;

pub struct Freeze {
    /// Zero turns the watch off.
    limit: Duration,
    seen: [u64; REMEMBERED],
    next: usize,
    last_new: Duration,
    repeats: u32,
}

impl Freeze {
    pub fn new(limit: Duration) -> Self {
        Self { limit, seen: [0; REMEMBERED], next: 0, last_new: Duration::ZERO, repeats: 0 }
    }

    pub fn is_frozen(&mut self, frame: &Frame) -> bool {
        if self.limit.is_zero() {
            return false;
        }
        let rows = || frame.rows(0).step_by(frame.layout().height().div_ceil(ROWS));
        let mut hasher = DefaultHasher::new();
        rows().for_each(|row| hasher.write(row));
        let print = hasher.finish();
        // Darkness and glare clip the noise away, and show nothing that could be out of date.
        let is_blank = || rows().flatten().all(|level| level.abs_diff(frame.bytes()[0]) <= 2);
        if !self.seen.contains(&print) || is_blank() {
            (self.seen[self.next], self.next) = (print, (self.next + 1) % REMEMBERED);
            (self.last_new, self.repeats) = (frame.time, 0);
            return false;
        }
        self.repeats = self.repeats.saturating_add(1);
        self.repeats >= LEAST_REPEATS && frame.time >= self.last_new + self.limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::noise;
    use crate::{Layout, PixelFormat};

    /// The indices of the frozen ones among 20 frames, 100 ms apart.
    fn frozen(limit_ms: u64, mut paint: impl FnMut(u64, &mut [u8])) -> Vec<u64> {
        let mut freeze = Freeze::new(Duration::from_millis(limit_ms));
        let mut frame = Frame::new(Layout::packed(PixelFormat::Grey, 64, 200).unwrap());
        let is_frozen = |&index: &u64| {
            paint(index, frame.bytes_mut());
            frame.time = Duration::from_millis(100 * index);
            freeze.is_frozen(&frame)
        };
        (0..20).filter(is_frozen).collect()
    }

    #[test]
    fn a_repeated_picture_is_frozen_until_a_new_one_comes() {
        let stuck = |index, bytes: &mut [u8]| noise(if (3..=10).contains(&index) { 3 } else { index }, bytes);
        assert_eq!(frozen(500, stuck), [8, 9, 10]);
        assert_eq!(frozen(0, stuck), [0; 0]);
    }

    #[test]
    fn so_are_stale_buffers_that_take_turns() {
        assert_eq!(frozen(1500, |index, bytes| noise(index % 4, bytes)), [18, 19]);
    }

    #[test]
    fn a_still_scene_with_the_least_noise_and_a_covered_lens_are_not() {
        let still = |index, bytes: &mut [u8]| {
            noise(index, bytes);
            bytes.iter_mut().enumerate().for_each(|(x, level)| *level = x as u8 / 2 + u8::from(*level < 8));
        };
        assert_eq!(frozen(500, still), [0; 0]);
        assert_eq!(frozen(500, |_, bytes| bytes.fill(16)), [0; 0]);
    }
}
