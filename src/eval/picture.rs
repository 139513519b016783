//! Grey pictures of one width, and their pyramids. Pixel centres lie at whole coordinates.

use fearless_simd::Level;
use nalgebra::Vector2;

use super::{Error, Result};
use crate::backend::cpu::shrink;
use crate::backend::taps::{ShrinkTaps, Taps};
use crate::frame::{FrameRef, Layout};

/// Every video is measured at this width.
pub const WIDTH: usize = 640;
/// Each level of a pyramid has half the width of the one before.
pub const LEVELS: usize = 5;
/// How far a picture's edge pixels are repeated, so that a window near the edge is read like any other.
pub const BORDER: usize = 20;
const MAX_ASPECT: usize = 8;

pub type Point = Vector2<f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub fn extent(self) -> Point {
        Point::new(self.width as f64, self.height as f64)
    }

    pub fn centre(self) -> Point {
        self.extent().add_scalar(-1.0) / 2.0
    }

    /// Whether `point` lies no more than `slack` beyond the outermost pixel centres.
    pub fn holds(self, point: Point, slack: f64) -> bool {
        (point - self.centre()).abs() <= self.centre().add_scalar(slack)
    }

    /// Points spread evenly from corner to corner.
    pub fn grid(self) -> impl Iterator<Item = Point> + Clone {
        let at =
            move |x: i32, y: i32| self.centre().component_mul(&Point::new(f64::from(x) / 16.0, f64::from(y) / 9.0));
        (0..=18).flat_map(move |y| (0..=32).map(move |x| at(x, y)))
    }
}

/// Grey levels from 0 for black to 255 for white.
pub struct Picture {
    size: Size,
    values: Vec<f32>,
}

impl Picture {
    /// Has `fill` write each row, which begins black, given its index.
    pub fn from_rows(size: Size, mut fill: impl FnMut(usize, &mut [f32])) -> Self {
        let stride = size.width + 2 * BORDER;
        let mut values = vec![0.0; stride * (size.height + 2 * BORDER)];
        for (y, row) in values.chunks_mut(stride).skip(BORDER).take(size.height).enumerate() {
            let (left, rest) = row.split_at_mut(BORDER);
            let (row, right) = rest.split_at_mut(size.width);
            fill(y, row);
            left.fill(row[0]);
            right.fill(row[size.width - 1]);
        }
        let (first, last) = (BORDER * stride, (BORDER + size.height - 1) * stride);
        for y in 0..BORDER {
            values.copy_within(first..first + stride, y * stride);
            values.copy_within(last..last + stride, last + (y + 1) * stride);
        }
        Self { size, values }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn row(&self, y: usize) -> &[f32] {
        self.span(0, y as isize, self.size.width)
    }

    /// `count` values from a place that may lie in the border.
    #[inline(always)]
    pub fn span(&self, x: isize, y: isize, count: usize) -> &[f32] {
        let start = (y + BORDER as isize) * (self.size.width + 2 * BORDER) as isize + x + BORDER as isize;
        &self.values[start as usize..][..count]
    }

    /// The bilinear value at a point inside the picture.
    pub fn at(&self, point: Point) -> Option<f32> {
        self.size.holds(point, 0.5).then(|| {
            let corner = point.map(f64::floor);
            let between = |from: f32, to: f32, share: f64| from + (to - from) * share as f32;
            let [top, bottom] = [0, 1].map(|down| self.span(corner.x as isize, corner.y as isize + down, 2));
            let [top, bottom] = [top, bottom].map(|pair| between(pair[0], pair[1], point.x - corner.x));
            between(top, bottom, point.y - corner.y)
        })
    }

    /// In whole levels, so that it carries the same rounding noise as a warped picture that it is compared with.
    pub fn rounded(&self) -> Self {
        Self { size: self.size, values: self.values.iter().map(|value| f32::from((value + 0.5) as u8)).collect() }
    }

    /// Half the size, through the filter [1 3 3 1] / 8.
    fn halved(&self) -> Self {
        let size = Size { width: self.size.width / 2, height: self.size.height / 2 };
        let mut sums = vec![0.0; 2 * size.width + 2];
        Self::from_rows(size, |y, row| {
            let [a, b, c, d] = [-1, 0, 1, 2].map(|down| self.span(-1, 2 * y as isize + down, sums.len()));
            for (sum, (((a, b), c), d)) in sums.iter_mut().zip(a.iter().zip(b).zip(c).zip(d)) {
                *sum = (a + d) + 3.0 * (b + c);
            }
            let pairs = sums.as_chunks::<2>().0;
            for (value, ([a, b], [c, d])) in row.iter_mut().zip(pairs.iter().zip(&pairs[1..])) {
                *value = ((a + d) + 3.0 * (b + c)) / 64.0;
            }
        })
    }
}

/// A picture at full size, then ever smaller.
pub struct Pyramid(pub Vec<Picture>);

impl Pyramid {
    pub fn new(picture: Picture) -> Self {
        let mut levels = vec![picture];
        while levels.len() < LEVELS {
            levels.push(levels[levels.len() - 1].halved());
        }
        Self(levels)
    }

    pub fn full(&self) -> &Picture {
        &self.0[0]
    }
}

/// Where a point of one level lies `levels` levels up the pyramid, or down it if that is negative.
pub fn to_level(point: Point, levels: i32) -> Point {
    (point.add_scalar(0.5) * 0.5_f64.powi(levels)).add_scalar(-0.5)
}

/// Turns the frames of one video into pictures.
pub struct Scaler {
    layout: Layout,
    size: Size,
    taps: ShrinkTaps,
    luma: Vec<f32>,
}

impl Scaler {
    pub fn new(layout: Layout) -> Result<Self> {
        let (width, height) = (layout.width(), layout.height());
        if width.max(height) > MAX_ASPECT * width.min(height) {
            return Err(Error::Shape(width, height));
        }
        let size = Size { width: WIDTH, height: (height * WIDTH + width / 2) / width };
        let taps = if width < WIDTH {
            // Anything softer would count against the sharpness of an output that is merely small.
            ShrinkTaps {
                across: Taps::cubic(size.width, width),
                down: Taps::cubic(size.height, height),
                transposed: false,
            }
        } else {
            ShrinkTaps::upright(&layout, size.width, size.height)
        };
        Ok(Self { layout, size, taps, luma: vec![0.0; size.width * size.height] })
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn pyramid(&mut self, frame: &FrameRef) -> Result<Pyramid> {
        frame.expect(&self.layout)?;
        shrink(Level::new(), &self.taps, frame, &mut self.luma);
        let (black, gain) = if frame.colour.full_range { (0.0, 1.0) } else { (16.0, 255.0 / 219.0) };
        Ok(Pyramid::new(Picture::from_rows(self.size, |y, row| {
            for (value, luma) in row.iter_mut().zip(&self.luma[y * WIDTH..]) {
                *value = ((luma - black) * gain).clamp(0.0, 255.0);
            }
        })))
    }
}
