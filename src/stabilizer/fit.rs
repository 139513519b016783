//! The homography that most of the picture agrees on.

use nalgebra::{Complex, SMatrix, SVector};

use super::basis::Point;

/// How many pairs of matches propose a motion.
const PROPOSALS: usize = 24;
/// Proposals are compared on every so many matches. Sharing no factor with the mesh's width, it reaches every column.
const STRIDE: usize = 5;
/// How firmly each parameter is held at zero, against matches of weight one. With few matches, or all in one corner,
/// this steps the fit down from a homography to a similarity, and then to a shift.
const STIFFNESS: [f64; 8] = [1e-9, 1e-9, 2e-3, 5e-4, 0.04, 0.04, 0.01, 0.01];

/// One place in two pictures.
#[derive(Clone, Copy, Debug, Default)]
pub struct Match {
    pub from: Point,
    pub to: Point,
    /// From 0 to about 1.
    pub weight: f64,
}

/// Shift across and down, zoom, roll, stretch, shear, and perspective across and down. The default moves nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Homography(SVector<f64, 8>);

impl Homography {
    /// A rough fit to matches in working space, ignoring those that stray by much more than `tolerance`. `guess` is tried too.
    pub fn search(matches: &[Match], guess: Self, tolerance: f64) -> Self {
        let sample = matches.iter().step_by(STRIDE);
        let settle = |start: Self| {
            [2.0, 1.0].into_iter().fold(start, |fit, loose| fit.refined(sample.clone(), loose * tolerance))
        };
        let first = settle(best(proposals(matches), sample.clone().copied(), tolerance));
        // A rigid subject may fit a similarity better than the scene does, so what it leaves gets a chance too.
        let rest = sample
            .clone()
            .map(|pair| Match { weight: pair.weight * (1.0 - first.agreement(pair, tolerance)), ..*pair });
        let second = settle(best(proposals(matches), rest, 2.0 * tolerance));
        best([first, second, settle(guess), settle(Self::default())].into_iter(), sample.clone().copied(), tolerance)
    }

    /// The best fit near this one, to all matches.
    pub fn polished(self, matches: &[Match], tolerance: f64) -> Self {
        (0..3).fold(self, |fit, _| fit.refined(matches.iter(), tolerance))
    }

    /// The RMS distance by which it moves the matches.
    pub fn speed(&self, matches: &[Match]) -> f64 {
        let squares = matches.iter().map(|pair| (self.apply(pair.from) - pair.from).norm_squared());
        (squares.sum::<f64>() / matches.len() as f64).sqrt()
    }

    pub fn apply(&self, point: Point) -> Point {
        let [across, down, zoom, roll, stretch, shear, px, py] = self.0.into();
        let x = across + (1.0 + zoom + stretch) * point.x + (shear - roll) * point.y;
        let y = down + (shear + roll) * point.x + (1.0 + zoom - stretch) * point.y;
        Point::new(x, y) / (1.0 + px * point.x + py * point.y).max(0.1)
    }

    /// One for a match that this homography explains, a half at `tolerance`, and falling to zero.
    pub fn agreement(&self, pair: &Match, tolerance: f64) -> f64 {
        let scale = tolerance * tolerance;
        scale / (scale + (self.apply(pair.from) - pair.to).norm_squared())
    }

    /// One round of least squares, reweighted for the Geman-McClure penalty.
    fn refined<'a>(self, matches: impl Iterator<Item = &'a Match>, tolerance: f64) -> Self {
        let mut normal = SMatrix::<f64, 8, 8>::from_diagonal(&STIFFNESS.into());
        let mut target = SVector::<f64, 8>::zeros();
        for pair in matches {
            let weight = pair.weight * self.agreement(pair, tolerance).powi(2);
            let (x, y, moved) = (pair.from.x, pair.from.y, pair.to - pair.from);
            let across = [1.0, 0.0, x, -y, x, y, -pair.to.x * x, -pair.to.x * y];
            let down = [0.0, 1.0, y, x, -y, x, -pair.to.y * x, -pair.to.y * y];
            for column in 0..8 {
                let (a, b) = (weight * across[column], weight * down[column]);
                target[column] += a * moved.x + b * moved.y;
                (0..8).for_each(|row| normal[(row, column)] += a * across[row] + b * down[row]);
            }
        }
        normal.cholesky().map_or(self, |normal| Self(normal.solve(&target)))
    }
}

/// The candidate with which the greatest weight of matches agrees.
fn best(
    candidates: impl Iterator<Item = Homography>,
    matches: impl Iterator<Item = Match> + Clone,
    tolerance: f64,
) -> Homography {
    let support =
        |fit: Homography| matches.clone().map(|pair| pair.weight * fit.agreement(&pair, tolerance)).sum::<f64>();
    candidates.map(|fit| (support(fit), fit)).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default().1
}

/// Similarities through pairs of matches. The pairs are spread by a fixed sequence, so that one input
/// has one result, and each end is the weightiest of a few candidates.
fn proposals(matches: &[Match]) -> impl Iterator<Item = Homography> {
    let pick = move |draw: usize| {
        let spread =
            |k: usize| (((draw * 4 + k).pow(2) as f64 * 0.618_033_988_75).fract() * matches.len() as f64) as usize;
        (0..4).filter_map(|k| matches.get(spread(k))).max_by(|a, b| a.weight.total_cmp(&b.weight))
    };
    (0..PROPOSALS).filter_map(move |index| {
        let (a, b) = (pick(2 * index)?, pick(2 * index + 1)?);
        let complex = |point: Point| Complex::new(point.x, point.y);
        let turn = complex(b.to - a.to) / complex(b.from - a.from);
        let shift = complex(a.to) - turn * complex(a.from);
        turn.is_finite().then(|| Homography([shift.re, shift.im, turn.re - 1.0, turn.im, 0.0, 0.0, 0.0, 0.0].into()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(map: impl Fn(Point) -> (Point, f64)) -> Vec<Match> {
        let from = crate::mesh::vertices().map(|[x, y]| Point::new(x - 0.5, (y - 0.5) * 0.6));
        from.map(|from| Match { from, to: map(from).0, weight: map(from).1 }).collect()
    }

    #[test]
    fn a_subject_over_two_fifths_of_the_picture_is_ignored() {
        let scene = Homography([0.04, -0.02, 0.01, 0.03, 0.002, -0.003, 0.02, -0.01].into());
        let matches = matches(|p| (if p.x.abs() < 0.2 { p + Point::new(-0.01, 0.0) } else { scene.apply(p) }, 1.0));
        let fit = Homography::search(&matches, Homography::default(), 0.002).polished(&matches, 0.002);
        let worst =
            matches.iter().map(|pair| (fit.apply(pair.from) - scene.apply(pair.from)).norm()).fold(0.0, f64::max);
        assert!(worst < 1e-4, "{worst} with {fit:?}");
    }

    #[test]
    fn one_noisy_patch_gives_a_shift_and_no_wild_perspective() {
        let noise = |p: Point| Point::new((p.x * 900.0).sin(), (p.y * 700.0).sin()) * 2e-4;
        let seen = |p: Point| f64::from(u8::from((p - Point::new(0.4, 0.2)).norm() < 0.05));
        let matches = matches(|p| (p + Point::new(0.01, 0.0) + noise(p), seen(p)));
        let fit = Homography::search(&matches, Homography::default(), 0.002).polished(&matches, 0.002);
        assert!(matches.iter().all(|pair| (fit.apply(pair.from) - pair.from - Point::new(0.01, 0.0)).norm() < 0.003));
    }
}
