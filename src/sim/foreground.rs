//! What sits in front of the scene and stays with the camera: a burnt-in overlay, a propeller, and rain or snow.

use std::f32::consts::{PI, TAU};

use super::paint::ramp;
use super::random::Dice;
use super::texture::{Rgb, grey};
use super::{Options, Scene, Weather};

/// The digits, three cells wide and five tall, row by row.
const DIGITS: [u16; 10] = [0o75557, 0o26227, 0o71747, 0o71317, 0o55711, 0o74717, 0o74757, 0o71122, 0o75757, 0o75717];

/// Takes a pixel's index, a colour and how much of the pixel it covers.
pub trait Brush: FnMut(usize, Rgb, f32) {}
impl<F: FnMut(usize, Rgb, f32)> Brush for F {}

pub struct Foreground<'a> {
    pub options: &'a Options,
    pub time: f64,
}

impl Foreground<'_> {
    fn dice(&self, name: &str) -> Dice {
        Dice::new(self.options.seed).named(name)
    }

    fn size(&self) -> [f32; 2] {
        [self.options.width as f32, self.options.height as f32]
    }

    /// Calls `visit` with the index and the centre of each pixel of a rectangle that is inside the picture.
    fn each_pixel(&self, low: [f32; 2], high: [f32; 2], mut visit: impl FnMut(usize, f32, f32)) {
        let (width, height) = (self.options.width, self.options.height);
        for y in low[1] as usize..(high[1].ceil() as usize).min(height) {
            for x in low[0] as usize..(high[0].ceil() as usize).min(width) {
                visit(y * width + x, x as f32 + 0.5, y as f32 + 0.5);
            }
        }
    }

    /// Rows of changing figures along the edges, a reticle, and sometimes a bar across the top.
    pub fn overlay(&self, mut brush: impl Brush) {
        if !self.options.overlay {
            return;
        }
        let (mut dice, [width, height]) = (self.dice("overlay"), self.size());
        let cell = (width.min(height) * dice.size(0.007, 0.014)).round().max(1.0);
        let mut fill = |x: f32, y: f32, across: f32, down: f32, level: f32| {
            let (x, y) = (x.round(), y.round());
            self.each_pixel([x, y], [x + across * cell, y + down * cell], |pixel, _, _| brush(pixel, grey(level), 1.0));
        };
        if dice.chance(0.3) {
            fill(0.0, 0.0, width / cell, 0.04 * height / cell + 7.0, 0.05);
        }
        for line in 0..dice.pick(&[4, 6, 8, 12]) {
            let (figures, rate) = (dice.pick(&[4, 6, 9]), dice.scale(0.2, 30.0));
            let number = dice.bits() % 1_000_000_000 + (self.time * rate) as u64;
            let inset = 0.04 * height + (line / 4) as f32 * 8.0 * cell;
            let left = if line % 2 == 0 { 0.04 * width } else { 0.96 * width - figures as f32 * 4.0 * cell }.round();
            let top = if line % 4 < 2 { inset } else { height - inset - 5.0 * cell }.round();
            // A dark shadow goes under each figure, as on a flight display.
            for (offset, level) in [(1.0, 0.0), (0.0, 1.0)] {
                for (place, dot) in (0..figures).flat_map(|place| (0..15).map(move |dot| (place, dot))) {
                    if DIGITS[(number / 10u64.pow(figures - 1 - place) % 10) as usize] >> (14 - dot) & 1 == 1 {
                        let (x, y) = ((place * 4 + dot % 3) as f32 * cell, (dot / 3) as f32 * cell);
                        fill(left + x + offset, top + y + offset, 1.0, 1.0, level);
                    }
                }
            }
        }
        for side in [-12.0, 4.0] {
            fill(width / 2.0 + side * cell, height / 2.0, 8.0, 0.5, 1.0);
            fill(width / 2.0, height / 2.0 + side * cell, 0.5, 8.0, 1.0);
        }
    }

    /// Two smeared blades that turn about a hub near a top corner, or one in each.
    pub fn propeller(&self, mut brush: impl Brush) {
        if !self.options.propeller {
            return;
        }
        let (mut dice, [width, height]) = (self.dice("propeller"), self.size());
        let (radius, squash) = (width * dice.size(0.25, 0.42), dice.size(0.45, 0.8));
        let (out, top) = (width * dice.size(0.38, 0.5), height * dice.size(0.05, 0.25));
        let (smear, colour) = (dice.size(0.05, 0.5), grey(dice.size(0.03, 0.3)));
        for &side in dice.pick(&[&[-1.0f32][..], &[1.0], &[-1.0, 1.0]]) {
            let (hub, turns) = (width / 2.0 + side * out, dice.range(60.0, 140.0));
            self.each_pixel([hub - radius, 0.0], [hub + radius, top + radius * squash], |pixel, x, y| {
                let moment = self.time + self.options.rolling_shutter / self.options.fps * f64::from(y / height - 0.5);
                let (x, y) = ((x - hub) / radius, (y - top) / (radius * squash));
                let angle = (y.atan2(x) + side * TAU * (moment * turns).fract() as f32).rem_euclid(PI) - PI / 2.0;
                let out = x.hypot(y);
                let half = 0.32 * (1.0 - out * out).max(0.0).sqrt();
                let blade = ramp(half - angle.abs(), -smear, smear) * ramp(out, 1.0, 0.95) * (1.0 - 0.6 * smear);
                let arm = ramp(y.abs(), 0.06, 0.045) * ramp(side * x, 0.0, 0.1);
                let cover = blade.max(arm).max(ramp(out, 0.14, 0.12));
                if cover > 0.0 {
                    brush(pixel, colour, cover);
                }
            });
        }
    }

    /// Streaks or flakes, too near and fast to be seen twice. Like noise, they are no part of the truth.
    pub fn precipitation(&self, mut brush: impl Brush) {
        let [width, height] = self.size();
        let (length, radius, strength) = match self.options.weather {
            _ if self.options.scene == Some(Scene::Indoors) || self.options.thermal => return,
            Some(Weather::Rain) => (0.05 * height, 0.002 * height + 0.6, 0.2),
            Some(Weather::Snow) => (0.008 * height, 0.005 * height + 0.6, 0.6),
            _ => return,
        };
        let (slant, mut dice) = (self.dice("wind").size(-0.3, 0.3), self.dice("drops").at(self.time.to_bits() as i64));
        for _ in 0..160 {
            let (x, y, length) = (dice.size(0.0, width), dice.size(0.0, height), length * dice.size(0.5, 1.5));
            self.each_pixel([x - length, y - length], [x + length, y + length], |pixel, a, b| {
                let cover = ramp((a - x - slant * (b - y)).abs(), radius, 0.0) * ramp((b - y).abs(), length, 0.0);
                brush(pixel, grey(0.9), strength * cover);
            });
        }
    }
}
