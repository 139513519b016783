//! Tiling, mip-mapped textures, and the user's photographs.

use std::path::Path;
use std::{fmt, fs, ops};

use image::imageops::FilterType;
use wide::f32x4;

use super::SimError;
use super::solid::{larger, smaller};

/// Red, green and blue from 0 to 1, as displayed, and a spare lane that makes it one vector register.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rgb(f32x4);

#[inline(always)]
pub const fn rgb(red: f32, green: f32, blue: f32) -> Rgb {
    Rgb(f32x4::from_array([red, green, blue, 0.0]))
}

#[inline(always)]
pub const fn grey(level: f32) -> Rgb {
    Rgb(f32x4::from_array([level; 4]))
}

impl Rgb {
    #[inline(always)]
    pub fn mix(self, other: Self, share: f32) -> Self {
        Self(self.0 + (other.0 - self.0) * share)
    }

    #[inline(always)]
    pub fn channels(self) -> [f32; 4] {
        self.0.to_array()
    }

    #[inline(always)]
    pub fn clipped(self) -> Self {
        Self(self.0.fast_max(f32x4::ZERO).fast_min(f32x4::ONE))
    }

    /// By BT.709.
    #[inline(always)]
    pub fn luma(self) -> f32 {
        let [red, green, blue, _] = self.channels();
        0.2126 * red + 0.7152 * green + 0.0722 * blue
    }
}

impl ops::Add for Rgb {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl ops::Mul for Rgb {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0)
    }
}

impl ops::Mul<f32> for Rgb {
    type Output = Self;
    #[inline(always)]
    fn mul(self, gain: f32) -> Self {
        self * grey(gain)
    }
}

/// What a pixel covers of a surface, in metres: a row of up to four round taps along the longer axis of its ellipse.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub centre: [f64; 2],
    step: [f32; 2],
    width: f32,
    taps: i32,
}

impl Footprint {
    /// `across` and `down` are the steps to the next pixel and the next row.
    #[inline]
    pub fn new(centre: [f64; 2], across: [f32; 2], down: [f32; 2]) -> Self {
        let square = |[x, y]: [f32; 2]| x * x + y * y;
        let squares = [square(across), square(down)];
        let long = if squares[0] > squares[1] { across } else { down };
        let length = larger(squares[0], squares[1]).sqrt() + 1e-9;
        // The ellipse's width over its length. One that is too thin is blurred across, which is better than aliasing.
        let area = (across[0] * down[1] - across[1] * down[0]).abs();
        let roundness = smaller(larger(area / (larger(squares[0], squares[1]) + 1e-18), 0.25), 1.0);
        let extra = usize::from(roundness < 0.67) + usize::from(roundness < 0.4) + usize::from(roundness < 0.29);
        let spread = (1.0 - roundness) * [0.0, 1.0, 1.0 / 2.0, 1.0 / 3.0][extra];
        Self { centre, step: [long[0] * spread, long[1] * spread], width: length * roundness, taps: extra as i32 + 1 }
    }

    /// The footprint's size along one axis.
    #[inline]
    pub fn reach(&self, axis: usize) -> f32 {
        self.width + self.step[axis].abs() * self.taps as f32
    }
}

pub struct Texture {
    /// The side of the first level is 2 to this power.
    power: u32,
    levels: Vec<Vec<Rgb>>,
}

impl Texture {
    /// `texels` is a square, row by row, whose side is a power of two.
    pub fn new(texels: Vec<Rgb>) -> Self {
        let power = texels.len().ilog2() / 2;
        let mut levels = vec![texels];
        for side in (0..power).rev().map(|power| 1usize << power) {
            let fine = &levels[levels.len() - 1];
            // A tent leaves far less aliasing than the mean of four texels.
            let taps =
                |at: usize| (0..4).map(move |i| ((2 * at + i + 2 * side - 1) % (2 * side), [1.0, 3.0, 3.0, 1.0][i]));
            let texel = |i: usize| {
                let all = taps(i / side).flat_map(|(y, a)| taps(i % side).map(move |(x, b)| (y * 2 * side + x, a * b)));
                all.fold(Rgb::default(), |sum, (at, weight)| sum + fine[at] * (weight / 64.0))
            };
            levels.push((0..side * side).map(texel).collect());
        }
        Self { power, levels }
    }

    /// The mean over a footprint, where the texture repeats `density` times in a metre.
    #[inline]
    pub fn sample(&self, footprint: &Footprint, density: f32) -> Rgb {
        // A float's bits are a piecewise linear logarithm.
        let texels = footprint.width * density * (1u32 << self.power) as f32;
        let level = smaller(larger(texels.to_bits() as f32 / (1 << 23) as f32 - 127.0, 0.0), self.power as f32 - 0.01);
        let (fine, coarse_share) = (level as u32, level - level as u32 as f32);
        // In fixed point, 2^32 to a tile, so that wrapping is free.
        let scale = f64::from(density) * 4_294_967_296.0;
        let start = |i: usize| {
            let (centre, step) = ((footprint.centre[i] * scale) as i64, (f64::from(footprint.step[i]) * scale) as i64);
            (centre.wrapping_sub(step.wrapping_mul(i64::from(footprint.taps) - 1) >> 1) as u32, step as u32)
        };
        let ((x, across), (y, down)) = (start(0), start(1));
        let (texels, power) = (&self.levels[fine as usize][..], self.power.wrapping_sub(fine) & 15);
        let coarse = &self.levels[fine as usize + 1][..];
        let (mut sum, mut at) = (Rgb::default(), [x, y]);
        for _ in 0..footprint.taps {
            let mut colour = Self::bilinear(texels, power, at);
            if coarse_share > 0.0 {
                colour = colour.mix(Self::bilinear(coarse, power.wrapping_sub(1), at), coarse_share);
            }
            (sum, at) = (sum + colour, [at[0].wrapping_add(across), at[1].wrapping_add(down)]);
        }
        sum * (1.0 / footprint.taps as f32)
    }

    #[inline(always)]
    fn bilinear(texels: &[Rgb], power: u32, at: [u32; 2]) -> Rgb {
        let mask = (1usize << power).wrapping_sub(1);
        let split = |at: u32| {
            let place = (u64::from(at) << power).wrapping_sub(1 << 31);
            let first = (place >> 32) as usize;
            (first & mask, first.wrapping_add(1) & mask, (place as u32 >> 8) as i32 as f32 / (1 << 24) as f32)
        };
        let ((left, right, s), (top, bottom, t)) = (split(at[0]), split(at[1]));
        let row = |y: usize| texels[y << power | left].mix(texels[y << power | right], s);
        row(top).mix(row(bottom), t)
    }
}

/// A folder of photographs as textures. Load it once and share it among simulations.
pub struct Photos(pub(super) Vec<Texture>);

impl Photos {
    /// Each takes 5.6 MB, so a larger folder is thinned evenly to this many.
    pub const MOST: usize = 128;
    const SIDE: u32 = 512;

    /// Reads the folder's JPEG and PNG files, in the order of their names, and keeps the middle square of each.
    pub fn load(folder: &Path) -> Result<Self, SimError> {
        let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<_> = entries.map_err(|error| SimError::file("read", folder, error))?;
        files.retain(|file| {
            file.is_file() && image::ImageFormat::from_path(file).is_ok_and(|format| format.reading_enabled())
        });
        files.sort();
        if files.is_empty() {
            return Err(SimError::file("take photographs from", folder, "it has no JPEG or PNG file"));
        }
        let count = files.len().min(Self::MOST);
        let load = |file: &Path| {
            let photo = image::open(file).map_err(|error| SimError::file("read", file, error))?;
            let side = photo.width().min(photo.height());
            let middle = photo.crop_imm((photo.width() - side) / 2, (photo.height() - side) / 2, side, side);
            // A texture's rows run up a wall.
            let square = middle.resize_exact(Self::SIDE, Self::SIDE, FilterType::CatmullRom).flipv().into_rgb32f();
            Ok(Texture::new(square.pixels().map(|pixel| rgb(pixel[0], pixel[1], pixel[2])).collect()))
        };
        (0..count).map(|i| load(&files[i * files.len() / count])).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Debug for Photos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Photos({})", self.0.len())
    }
}
