//! Surfaces: the procedural patterns, each made once in a process, and how a solid wears one.

use std::sync::OnceLock;

use super::random::Dice;
use super::texture::{Rgb, Texture, grey, rgb};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// Grey detail at every scale, with a mean of 1.
    Grain,
    Leaves,
    Fields,
    Meadow,
    Paving,
    Bricks,
    Windows,
    Offices,
    Planks,
    Cartons,
    Patches,
    Waves,
    Clouds,
}

pub const PATTERNS: usize = Pattern::Clouds as usize + 1;

#[derive(Clone, Copy, Debug)]
pub struct Paint {
    pub pattern: Pattern,
    /// Repeats in a metre.
    pub density: f32,
    pub tint: Rgb,
    /// Repeats in a metre of the grain that is laid over the pattern; 0 for none.
    pub grain: f32,
    /// Where in the pattern the solid's middle is, in metres, so that no two look the same.
    pub shift: [f64; 2],
    /// What a thermal camera sees, from 0 to 1.
    pub heat: f32,
    /// It shines by itself.
    pub lamp: bool,
}

impl Paint {
    /// `metres` is the size of one repeat.
    pub fn new(pattern: Pattern, metres: f32, tint: Rgb) -> Self {
        Self { pattern, density: 1.0 / metres, tint, grain: 0.0, shift: [0.0; 2], heat: 0.3, lamp: false }
    }

    /// One colour, a little weathered.
    pub fn plain(tint: Rgb) -> Self {
        Self::new(Pattern::Grain, 9.0, tint)
    }

    pub fn grained(self, metres: f32) -> Self {
        Self { grain: 1.0 / metres, ..self }
    }

    pub fn shifted(self, dice: &mut Dice) -> Self {
        Self { shift: [dice.range(0.0, 50.0), dice.range(0.0, 50.0)], ..self }
    }

    pub fn warm(self, heat: f32) -> Self {
        Self { heat, ..self }
    }
}

impl Pattern {
    #[inline]
    pub fn texture(self) -> &'static Texture {
        static MADE: [OnceLock<Texture>; PATTERNS] = [const { OnceLock::new() }; PATTERNS];
        MADE[self as usize].get_or_init(|| {
            let side = if matches!(self, Self::Fields | Self::Grain) { 512 } else { 256 };
            let (dice, at) = (Dice::new(self as u64), |i: usize| (i as f64 + 0.5) / side as f64);
            Texture::new((0..side * side).map(|i| self.texel(dice, at(i % side), at(i / side))).collect())
        })
    }

    /// On a wall, `y` is up.
    fn texel(self, dice: Dice, x: f64, y: f64) -> Rgb {
        let rough = |from, to| fractal(dice, x, y, from, to, 0.85);
        match self {
            Self::Grain => {
                let (mut stone, edge) = cells(dice, x, y, 64);
                let speck = if stone.chance(0.12) { stone.size(-0.3, 0.3) * ramp(edge, 0.1, 0.3) } else { 0.0 };
                grey(1.0 + 0.13 * fractal(dice, x, y, 4, 256, 1.0) + speck)
            }
            Self::Leaves => {
                let (mut leaf, edge) = cells(dice, x, y, 32);
                let light = (0.9 + 0.17 * rough(4, 32)) * leaf.size(0.65, 1.35) * (0.6 + 0.55 * ramp(edge, 0.0, 0.35));
                rgb(leaf.size(0.85, 1.15), 1.0, 0.9) * light
            }
            Self::Fields => {
                let (mut field, edge) = cells(dice, x + 0.003 * f64::from(rough(8, 16)), y, 8);
                let crops = [rgb(0.36, 0.5, 0.22), rgb(0.7, 0.63, 0.35), rgb(0.47, 0.38, 0.27), rgb(0.46, 0.56, 0.26)];
                let crop = field.pick(&crops) * field.size(0.85, 1.15);
                let angle = field.range(0.0, 3.1);
                let furrows = ((x * angle.cos() + y * angle.sin()) * 650.0).sin() as f32 * field.size(0.0, 0.1);
                let hedge = rgb(0.17, 0.27, 0.14) * (1.0 + 0.25 * rough(64, 256));
                hedge.mix(crop * (1.0 + furrows + 0.05 * rough(16, 128)), ramp(edge, 0.03, 0.07))
            }
            Self::Meadow => {
                let bare = ramp(fractal(dice.at(1), x, y, 4, 128, 0.75), 0.2, 1.0);
                rgb(0.34, 0.46, 0.21).mix(rgb(0.55, 0.48, 0.33), bare) * (1.0 + 0.1 * rough(8, 128))
            }
            Self::Paving | Self::Bricks | Self::Planks => {
                let (columns, rows, joint) = match self {
                    Self::Paving => (8, 8, 0.55),
                    Self::Bricks => (8, 24, 1.2),
                    _ => (2, 16, 0.45),
                };
                let (mut piece, [s, t]) = tile(dice, x, y, columns, rows, 0.5);
                let inside = (s.min(1.0 - s) / columns as f32).min(t.min(1.0 - t) / rows as f32);
                let colour = rgb(piece.size(0.95, 1.05), 1.0, piece.size(0.95, 1.05)) * piece.size(0.78, 1.15);
                grey(joint).mix(colour, ramp(inside, 0.001, 0.006)) * (1.0 + 0.07 * rough(4, 128))
            }
            Self::Windows | Self::Offices => {
                let (mut room, [s, t]) = tile(dice, x, y, 4, 4, 0.0);
                let half = if self == Self::Windows { 0.22 } else { 0.44 };
                let inside = (half - (s - 0.5).abs()).min(0.26 - (t - 0.55).abs());
                let sky = rgb(0.25, 0.33, 0.43) * (room.size(0.4, 1.3) + 0.6 * t);
                let glass = if t > room.size(0.55, 1.3) { rgb(0.8, 0.77, 0.68) } else { sky };
                let wall = grey(if t < 0.06 { 0.75 } else { 0.95 } + 0.05 * rough(4, 128));
                let framed = grey(1.15).mix(glass, ramp(inside.min((s - 0.5).abs() + 0.015), 0.02, 0.035));
                wall.mix(framed, ramp(inside, -0.01, 0.01))
            }
            Self::Cartons => {
                let (mut carton, [s, t]) = tile(dice, x, y, 8, 4, 0.37);
                let (top, gap) = (carton.size(0.45, 0.92), carton.size(0.03, 0.12));
                let colour = if carton.chance(0.6) {
                    rgb(0.72, 0.56, 0.37) * carton.size(0.7, 1.2)
                } else {
                    bright(&mut carton)
                };
                let label = (s - carton.size(0.3, 0.7)).abs() < 0.14 && (t - 0.3).abs() < 0.06;
                let goods = grey(0.12)
                    .mix(if label { grey(0.95) } else { colour }, ramp((s.min(1.0 - s) - gap).min(top - t), 0.0, 0.03));
                (if t < 0.09 { rgb(0.85, 0.42, 0.12) } else { goods }) * (1.0 + 0.05 * rough(8, 128))
            }
            Self::Patches => {
                let (mut patch, edge) = cells(dice, x + 0.01 * f64::from(rough(8, 32)), y, 8);
                bright(&mut patch).mix(grey(0.8), 0.5) * (0.55 + 0.55 * ramp(edge, 0.02, 0.12) + 0.13 * rough(8, 128))
            }
            Self::Waves => {
                let swell = fractal(dice, 2.0 * x, y, 4, 64, 0.85);
                (grey(1.0) + rgb(0.2, 0.13, 0.1) * swell).mix(rgb(4.0, 2.2, 1.8), 0.7 * ramp(swell, 1.5, 2.6))
            }
            Self::Clouds => rgb(fractal(dice, x, y, 4, 128, 0.58), fractal(dice, x + 0.01, y, 4, 128, 0.65), 0.0),
        }
    }
}

/// A colour for clothes, cars and goods.
pub fn bright(dice: &mut Dice) -> Rgb {
    let hues =
        [rgb(0.75, 0.16, 0.13), rgb(0.16, 0.3, 0.65), rgb(0.9, 0.75, 0.2), rgb(0.2, 0.5, 0.35), grey(0.92), grey(0.25)];
    dice.pick(&hues) * dice.size(0.8, 1.1)
}

/// 0 below `low`, 1 above `high`, and linear between.
#[inline]
pub fn ramp(x: f32, low: f32, high: f32) -> f32 {
    ((x - low) / (high - low)).clamp(0.0, 1.0)
}

/// Tiling noise with a variance of about 1, in octaves from `coarse` to `fine` cells across, each `gain` of the last.
fn fractal(dice: Dice, x: f64, y: f64, coarse: i64, fine: i64, gain: f64) -> f32 {
    let (mut sum, mut power, mut weight, mut cells) = (0.0, 0.0, 1.0, coarse);
    while cells <= fine {
        sum += weight * (dice.at(cells).field(x * cells as f64 + 0.37, y * cells as f64 + 0.61, cells) - 0.5);
        power += weight * weight;
        (weight, cells) = (weight * gain, cells * 2);
    }
    (sum / (0.215 * f64::sqrt(power))) as f32
}

/// Tiling Voronoi cells, `count` across: the cell's dice, and about how far inside it the point is.
fn cells(dice: Dice, x: f64, y: f64, count: i64) -> (Dice, f32) {
    let (x, y) = (x * count as f64 + 8.0, y * count as f64 + 8.0);
    let (mut owner, mut best, mut second) = (dice, f64::MAX, f64::MAX);
    for (i, j) in (0..9).map(|n| (x as i64 + n % 3 - 1, y as i64 + n / 3 - 1)) {
        let mut cell = dice.at((i & (count - 1)) + count * (j & (count - 1)));
        let distance = (i as f64 + cell.unit() - x).powi(2) + (j as f64 + cell.unit() - y).powi(2);
        second = second.min(distance.max(best));
        if distance < best {
            (owner, best) = (cell, distance);
        }
    }
    (owner, (second.sqrt() - best.sqrt()) as f32)
}

/// Courses of tiles, with every other one moved along by `stagger`: the tile's dice, and the place within it.
fn tile(dice: Dice, x: f64, y: f64, columns: i64, rows: i64, stagger: f64) -> (Dice, [f32; 2]) {
    let y = y * rows as f64;
    let x = x * columns as f64 + stagger * (y as i64 % 2) as f64;
    (dice.at(x as i64 % columns).at(y as i64), [x.fract() as f32, y.fract() as f32])
}
