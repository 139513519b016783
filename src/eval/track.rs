//! Lucas and Kanade's tracker, from coarse to fine. Rows of a window are arrays that the compiler makes vectors of.

use fearless_simd::{Level, dispatch};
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
/// A track counts if tracking back ends this near to where it began.
const MAX_RETURN: f64 = 1.0;

type Row = [f32; SIDE];

/// Where each of `points` lies in each of `targets`, for those that track there and back in all of them.
pub fn track<const N: usize>(source: &Pyramid, targets: [&Pyramid; N], points: &[Point]) -> Vec<[Pair; N]> {
    let level = Level::new();
    let follow = |from: &Pyramid, to: &Pyramid, point| dispatch!(level, _simd => follow(from, to, point));
    let both_ways = |&from: &Point| {
        let mut pairs = [Pair { from, to: from }; N];
        for (pair, target) in pairs.iter_mut().zip(targets) {
            pair.to = follow(source, target, from)?;
            follow(target, source, pair.to).filter(|back| (back - from).norm() < MAX_RETURN)?;
        }
        Some(pairs)
    };
    points.par_iter().with_min_len(16).filter_map(both_ways).collect()
}

#[inline(always)]
fn follow(source: &Pyramid, target: &Pyramid, point: Point) -> Option<Point> {
    let mut motion = Point::zeros();
    for (level, (source, target)) in source.0.iter().zip(&target.0).enumerate().rev() {
        let start = to_level(point, level as i32);
        motion *= 2.0;
        // A coarse level has only to come near, and one that fails leaves the job to the next.
        let precision = if level == 0 { 0.005 } else { 0.1 };
        let mut found = None;
        if let Some(template) = Template::new(source, start) {
            found = template.find(target, start + motion, precision);
        }
        match found {
            Some(end) => motion = end - start,
            None if level == 0 => return None,
            None => {}
        }
    }
    Some(point + motion).filter(|&end| target.full().size().holds(end, 0.0))
}

/// The bilinear samples of a square around `centre`, unless that is too far outside the picture.
#[inline(always)]
fn window<const N: usize>(picture: &Picture, centre: Point) -> Option<[[f32; N]; N]> {
    if !picture.size().holds(centre, (BORDER - N / 2 - 2) as f64) {
        return None;
    }
    let corner = centre.add_scalar(-((N - 1) as f64) / 2.0);
    let (left, top) = (corner.x.floor(), corner.y.floor());
    let (across, down) = ((corner.x - left) as f32, (corner.y - top) as f32);
    let (mut samples, mut above) = ([[0.0; N]; N], [0.0; N]);
    for y in 0..=N {
        let row = picture.span(left as isize, top as isize + y as isize, N + 1);
        let below: [f32; N] = std::array::from_fn(|x| row[x] + (row[x + 1] - row[x]) * across);
        if y > 0 {
            samples[y - 1] = std::array::from_fn(|x| above[x] + (below[x] - above[x]) * down);
        }
        above = below;
    }
    Some(samples)
}

/// The sum of the products of two windows.
#[inline(always)]
fn dot(a: &[Row; SIDE], b: &[Row; SIDE]) -> f32 {
    let mut lanes = [0.0; SIDE];
    for (a, b) in a.iter().zip(b) {
        lanes = std::array::from_fn(|x| lanes[x] + a[x] * b[x]);
    }
    let fours: [f32; 4] = std::array::from_fn(|x| lanes.as_chunks::<4>().0.iter().map(|four| four[x]).sum());
    fours.iter().sum()
}

/// A window to look for.
struct Template {
    /// Across and down, less their means, which makes a change of brightness cancel.
    gradients: [[Row; SIDE]; 2],
    /// The products of the gradients with the window itself.
    own: [f32; 2],
    /// The sums of the gradients' products: `[xx, xy, yy]`.
    tensor: [f32; 3],
}

impl Template {
    #[inline(always)]
    fn new(picture: &Picture, centre: Point) -> Option<Self> {
        let wide = window::<{ SIDE + 2 }>(picture, centre)?;
        let (mut values, mut gradients) = ([[0.0; SIDE]; SIDE], [[[0.0; SIDE]; SIDE]; 2]);
        for (y, rows) in wide.windows(3).enumerate() {
            let (a, b, c) = (&rows[0], &rows[1], &rows[2]);
            // Scharr's filter.
            let slope = |before: f32, middle: f32, after: f32| (before + after) * (3.0 / 32.0) + middle * (10.0 / 32.0);
            values[y] = std::array::from_fn(|x| b[x + 1]);
            gradients[0][y] = std::array::from_fn(|x| slope(a[x + 2] - a[x], b[x + 2] - b[x], c[x + 2] - c[x]));
            gradients[1][y] = std::array::from_fn(|x| slope(c[x] - a[x], c[x + 1] - a[x + 1], c[x + 2] - a[x + 2]));
        }
        for gradient in &mut gradients {
            let mean = dot(gradient, &[[1.0; SIDE]; SIDE]) / AREA;
            gradient.as_flattened_mut().iter_mut().for_each(|value| *value -= mean);
        }
        let [across, down] = &gradients;
        let tensor = [dot(across, across), dot(across, down), dot(down, down)];
        let own = [dot(across, &values), dot(down, &values)];
        (weakest(tensor) >= MIN_TEXTURE * AREA).then_some(Self { gradients, own, tensor })
    }

    /// Gauss-Newton steps from `place` to where the window fits best.
    #[inline(always)]
    fn find(&self, picture: &Picture, mut place: Point, precision: f64) -> Option<Point> {
        let [xx, xy, yy] = self.tensor.map(f64::from);
        let mut last = Point::zeros();
        for _ in 0..MAX_STEPS {
            let seen = window::<SIDE>(picture, place)?;
            let x = f64::from(self.own[0] - dot(&self.gradients[0], &seen));
            let y = f64::from(self.own[1] - dot(&self.gradients[1], &seen));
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
