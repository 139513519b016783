//! Lucas and Kanade's tracker, from coarse to fine. Each row of a window is one vector.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use rayon::prelude::*;

use super::corners::weakest;
use super::fit::Pair;
use super::picture::{BORDER, Picture, Point, Pyramid, to_level};

/// The fewest tracks that say how a picture moved.
pub const MIN_TRACKS: usize = 12;
/// A window's width and height.
const SIDE: usize = 16;
const AREA: f32 = (SIDE * SIDE) as f32;
const MAX_STEPS: usize = 20;
/// The least mean square gradient, in a window's weakest direction, that can be followed.
const MIN_TEXTURE: f32 = 0.05;
/// A track counts if tracking back ends this near to where it began, in pixels of the finest level.
const MAX_RETURN: f64 = 1.0;

/// Where each of `points` lies in each of `targets`, for those that track there and back in all of them.
/// Tracking ends at level `finest` of the pyramids.
pub fn track<const N: usize>(
    source: &Pyramid,
    targets: [&Pyramid; N],
    points: &[Point],
    finest: usize,
) -> Vec<[Pair; N]> {
    let level = Level::new();
    let follow = |from: &Pyramid, to: &Pyramid, point| dispatch!(level, simd => follow(simd, from, to, point, finest));
    let both_ways = |&from: &Point| {
        let mut pairs = [Pair { from, to: from }; N];
        for (pair, target) in pairs.iter_mut().zip(targets) {
            pair.to = follow(source, target, from)?;
            follow(target, source, pair.to)
                .filter(|back| (back - from).norm() < MAX_RETURN * f64::from(1 << finest))?;
        }
        Some(pairs)
    };
    points.par_iter().with_min_len(16).filter_map(both_ways).collect()
}

#[inline(always)]
fn follow<S: Simd>(simd: S, source: &Pyramid, target: &Pyramid, point: Point, finest: usize) -> Option<Point> {
    let mut motion = Point::zeros();
    for (level, (source, target)) in source.0.iter().zip(&target.0).enumerate().skip(finest).rev() {
        let start = to_level(point, level as i32);
        motion *= 2.0;
        // A coarse level has only to come near, and one that fails leaves the job to the next.
        let precision = if level == finest { 0.005 } else { 0.1 };
        let mut found = None;
        if let Some(template) = Template::new(simd, source, start) {
            found = template.find(simd, target, start + motion, precision);
        }
        match found {
            Some(end) => motion = end - start,
            None if level == finest => return None,
            None => {}
        }
    }
    Some(point + motion * f64::from(1 << finest)).filter(|&end| target.full().size().holds(end, 0.0))
}

/// The bilinear samples of a window, row by row.
struct Window<'a, S: Simd> {
    picture: &'a Picture,
    /// The whole pixel at or before the first sample of the next row, and how far past it the samples lie.
    pixel: [isize; 2],
    fraction: [f32; 2],
    above: f32x16<S>,
}

impl<'a, S: Simd> Window<'a, S> {
    /// `None` if `centre` is too far outside the picture. One row more than a window's may be read on either side.
    #[inline(always)]
    fn new(simd: S, picture: &'a Picture, centre: Point) -> Option<Self> {
        if !picture.size().holds(centre, (BORDER - SIDE / 2 - 4) as f64) {
            return None;
        }
        let [x, y] = [centre.x, centre.y].map(|middle| middle - (SIDE - 1) as f64 / 2.0);
        let (pixel, fraction) =
            ([x.floor() as isize, y.floor() as isize], [(x - x.floor()) as f32, (y - y.floor()) as f32]);
        let mut window = Self { picture, pixel, fraction, above: f32x16::splat(simd, 0.0) };
        window.next_row();
        Some(window)
    }

    #[inline(always)]
    fn next_row(&mut self) -> f32x16<S> {
        let (above, row) = (self.above, self.picture.span(self.pixel[0], self.pixel[1], SIDE + 1));
        let (left, right) = (f32x16::from_slice(above.simd, &row[..SIDE]), f32x16::from_slice(above.simd, &row[1..]));
        self.above = (right - left).mul_add(self.fraction[0], left);
        self.pixel[1] += 1;
        (self.above - above).mul_add(self.fraction[1], above)
    }
}

/// A window to look for.
struct Template<S: Simd> {
    /// Across and down, less their means, which makes a change of brightness cancel.
    gradients: [[f32x16<S>; 2]; SIDE],
    /// The sums of the gradients' products with the window itself.
    own: [f32; 2],
    /// The sums of the gradients' products with each other: `[xx, xy, yy]`.
    tensor: [f32; 3],
}

impl<S: Simd> Template<S> {
    #[inline(always)]
    fn new(simd: S, picture: &Picture, centre: Point) -> Option<Self> {
        let zero = f32x16::splat(simd, 0.0);
        let mut left = Window::new(simd, picture, centre + Point::new(-1.0, -1.0))?;
        let mut middle = Window::new(simd, picture, centre + Point::new(0.0, -1.0))?;
        let mut right = Window::new(simd, picture, centre + Point::new(1.0, -1.0))?;
        // Scharr's filter: a difference one way, and these weights the other.
        let (outer, inner) = (3.0 / 32.0, 10.0 / 32.0);
        let (mut values, mut slopes, mut smooth) = ([zero; SIDE + 2], [zero; SIDE + 2], [zero; SIDE + 2]);
        for y in 0..SIDE + 2 {
            let (a, b, c) = (left.next_row(), middle.next_row(), right.next_row());
            (values[y], slopes[y], smooth[y]) = (b, c - a, (a + c).mul_add(outer, b * inner));
        }
        let (mut gradients, mut sums) = ([[zero; 2]; SIDE], [zero; 2]);
        for (y, [across, down]) in gradients.iter_mut().enumerate() {
            *across = (slopes[y] + slopes[y + 2]).mul_add(outer, slopes[y + 1] * inner);
            *down = smooth[y + 2] - smooth[y];
            sums = [sums[0] + *across, sums[1] + *down];
        }
        let means = [sums[0].reduce_sum() / AREA, sums[1].reduce_sum() / AREA];
        let [mut xx, mut xy, mut yy, mut own_x, mut own_y] = [zero; 5];
        for ([across, down], &value) in gradients.iter_mut().zip(&values[1..]) {
            let (x, y) = (*across - means[0], *down - means[1]);
            (xx, xy, yy) = (x.mul_add(x, xx), x.mul_add(y, xy), y.mul_add(y, yy));
            (*across, *down, own_x, own_y) = (x, y, x.mul_add(value, own_x), y.mul_add(value, own_y));
        }
        let (tensor, own) =
            ([xx.reduce_sum(), xy.reduce_sum(), yy.reduce_sum()], [own_x.reduce_sum(), own_y.reduce_sum()]);
        (weakest(tensor) >= MIN_TEXTURE * AREA).then_some(Self { gradients, own, tensor })
    }

    /// Gauss-Newton steps from `place` to where the window fits best.
    #[inline(always)]
    fn find(&self, simd: S, picture: &Picture, mut place: Point, precision: f64) -> Option<Point> {
        let [xx, xy, yy] = self.tensor.map(f64::from);
        let mut last = Point::zeros();
        for _ in 0..MAX_STEPS {
            let mut window = Window::new(simd, picture, place)?;
            let [mut x, mut y] = [f32x16::splat(simd, 0.0); 2];
            for [across, down] in &self.gradients {
                let seen = window.next_row();
                (x, y) = (across.mul_add(seen, x), down.mul_add(seen, y));
            }
            let (x, y) = (f64::from(self.own[0] - x.reduce_sum()), f64::from(self.own[1] - y.reduce_sum()));
            let mut step = Point::new(yy * x - xy * y, xx * y - xy * x) / (xx * yy - xy * xy);
            // Fine texture makes the smoothed gradients overshoot.
            if step.dot(&last) < 0.0 {
                step /= 2.0;
            }
            place += step;
            if step.norm() < precision {
                break;
            }
            last = step;
        }
        Some(place)
    }
}
