//! Robust fits to tracked points. Unlike the stabilizer's, they prefer no motion to another, since they measure it.

use nalgebra::{Complex, Matrix2, Matrix3};

use super::picture::{Point, Size, WIDTH};
use crate::homography;
use crate::statistics::median;

/// How many pairs of tracks propose a similarity.
const PROPOSALS: usize = 48;
/// A track this near to a homography belongs to it.
pub const TOLERANCE: f64 = 5.0;

/// One place in two pictures.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub from: Point,
    pub to: Point,
}

/// A homography between the pixels of two pictures.
#[derive(Clone, Copy, Debug)]
pub struct Map(pub Matrix3<f64>);

impl Map {
    /// Zooms and turns by the complex factor `turn`, and takes `from` to `to`.
    pub fn similarity(turn: Complex<f64>, from: Point, to: Point) -> Self {
        let linear = Matrix2::new(turn.re, -turn.im, turn.im, turn.re);
        Self(linear.to_homogeneous().append_translation(&(to - linear * from)))
    }

    /// Shows the middle `share` of the width of `source`.
    pub fn crop(share: f64, output: Size, source: Size) -> Self {
        Self::similarity(share.into(), output.centre(), source.centre())
    }

    pub fn apply(&self, point: Point) -> Point {
        let mapped = self.0 * point.push(1.0);
        mapped.xy() / mapped.z
    }

    pub fn miss(&self, pair: &Pair) -> f64 {
        (self.apply(pair.from) - pair.to).norm()
    }

    /// The larger and the smaller stretch of the affine map that is nearest to this one over a picture.
    pub fn stretches(&self, size: Size) -> [f64; 2] {
        let (mut spread, mut mapped) = (Matrix2::zeros(), Matrix2::zeros());
        for point in size.grid() {
            let offset = point - size.centre();
            spread += offset * offset.transpose();
            mapped += self.apply(point) * offset.transpose();
        }
        let [[a, c], [b, d]] = (mapped * spread.try_inverse().unwrap_or_default()).into();
        let (turning, mirroring) = (f64::hypot(a + d, c - b), f64::hypot(a - d, c + b));
        [(turning + mirroring) / 2.0, (turning - mirroring) / 2.0]
    }
}

/// The similarity with the least median miss, refitted to the tracks that agree with it.
pub fn similarity(pairs: &[Pair]) -> Option<Map> {
    // A fixed sequence, so that one video has one result.
    let pick =
        |draw: usize, step: f64| pairs.get(((draw as f64 * step).fract() * pairs.len() as f64) as usize).copied();
    let proposals = (1..=PROPOSALS).filter_map(|i| least_squares(&[pick(i, 0.754_877_666)?, pick(i, 0.569_840_291)?]));
    let scored = proposals.map(|map| (median(pairs.iter().map(|pair| map.miss(pair))), map));
    let (typical, best) = scored.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let agreeing: Vec<_> = pairs.iter().copied().filter(|pair| best.miss(pair) <= 3.7 * typical + 1e-3).collect();
    least_squares(&agreeing)
}

fn least_squares(pairs: &[Pair]) -> Option<Map> {
    let mean = |end: fn(&Pair) -> Point| pairs.iter().map(end).sum::<Point>() / pairs.len() as f64;
    let (from, to) = (mean(|pair| pair.from), mean(|pair| pair.to));
    let offsets = || pairs.iter().map(|pair| (pair.from - from, pair.to - to));
    let turn = offsets().map(|(a, b)| Complex::new(a.dot(&b), a.perp(&b))).sum::<Complex<f64>>()
        / offsets().map(|(a, _)| a.norm_squared()).sum::<f64>();
    turn.is_finite().then(|| Map::similarity(turn, from, to))
}

/// The homography of the tracks within [`TOLERANCE`] of it, found by narrowing down from a similarity.
pub fn homography(pairs: &[Pair]) -> Option<Map> {
    let start = similarity(pairs)?;
    [8.0, 4.0, 2.0, 1.0, 1.0].into_iter().try_fold(start, |map, loose| {
        let reach = loose * TOLERANCE;
        let scale = Matrix3::new_scaling(1.0 / WIDTH as f64);
        let weighted = pairs.iter().filter(|pair| map.miss(pair) < reach).map(|pair| {
            let weight = if loose > 1.0 { (1.0 - (map.miss(pair) / reach).powi(2)).powi(2) } else { 1.0 };
            ((pair.from / WIDTH as f64).into(), (pair.to / WIDTH as f64).into(), weight)
        });
        Some(Map(scale.try_inverse()? * homography::fit(weighted)? * scale))
    })
}
