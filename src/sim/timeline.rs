//! When each frame is taken, with lost and repeated frames.

use super::Options;
use super::random::Dice;

pub struct Timeline {
    fps: f64,
    dropped: f64,
    repeated: f64,
    dice: Dice,
}

impl Timeline {
    pub fn new(options: &Options) -> Self {
        let dice = Dice::new(options.seed).named("timeline");
        Self { fps: options.fps, dropped: options.dropped, repeated: options.repeated, dice }
    }

    /// A frame's time stamp, in seconds.
    pub fn stamp(&self, index: usize) -> f64 {
        (index as f64 + events(self.dice.at(0), self.dropped, index)) / self.fps
    }

    /// The frame whose picture this one shows: itself, or an earlier one if it is a repeat.
    pub fn picture(&self, index: usize) -> usize {
        let count = |index| events(self.dice.at(1), self.repeated, index);
        (1..=index).rev().find(|&index| count(index) == count(index - 1)).unwrap_or(0)
    }

    /// When the middle row of a frame's picture was taken.
    pub fn moment(&self, index: usize) -> f64 {
        self.stamp(self.picture(index))
    }
}

/// How many events come before a frame. One falls at a random place in every `1 / rate` frames, so that they can be
/// counted without a walk from the start.
fn events(dice: Dice, rate: f64, index: usize) -> f64 {
    let blocks = index as f64 * rate;
    blocks.floor() + f64::from(dice.at(blocks as i64).unit() < blocks.fract())
}
