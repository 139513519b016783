//! The homography that most of the picture agrees on.

use nalgebra::{Complex, SMatrix, SVector};
use wide::f32x8;

use super::basis::Point;

/// How many matches are worked on at once.
pub const LANES: usize = 8;
/// How many pairs of matches propose a motion.
const PROPOSALS: usize = 24;
/// Proposals are tried on every so many runs. Sharing no factor with the runs in a row, it reaches every column.
const STRIDE: usize = 5;
/// How firmly each parameter is held at zero, against matches of weight one. With few matches, or all in one corner,
/// this steps the fit down from a homography to a similarity, and then to a shift.
const STIFFNESS: [f64; 8] = [1e-9, 1e-9, 2e-3, 5e-4, 0.04, 0.04, 0.01, 0.01];

/// A run of places, each in two pictures.
#[derive(Clone, Copy, Debug, Default)]
pub struct Matches {
    pub from: [f32x8; 2],
    pub moved: [f32x8; 2],
    /// From 0 to about 1.
    pub weight: f32x8,
}

/// Shift across and down, zoom, roll, stretch, shear, and perspective across and down. The default moves nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Homography([f32; 8]);

impl Homography {
    /// A rough fit in working space, ignoring matches that stray by much more than `tolerance`. `guess` is tried too.
    pub fn search(matches: &[Matches], guess: Self, tolerance: f32) -> Self {
        let sample = matches.iter().step_by(STRIDE).copied();
        let settle = |start: Self| {
            [2.0, 1.0].into_iter().fold(start, |fit, loose| fit.refined(sample.clone(), loose * tolerance))
        };
        let first = settle(best(proposals(matches), sample.clone(), tolerance));
        // A rigid subject may fit a similarity better than the scene does, so what it leaves gets a chance too.
        let unexplained =
            |run: Matches| Matches { weight: run.weight * (1.0 - first.agreement(&run, tolerance)), ..run };
        let second = settle(best(proposals(matches), sample.clone().map(unexplained), 2.0 * tolerance));
        best([first, second, settle(guess), settle(Self::default())].into_iter(), matches.iter().copied(), tolerance)
    }

    /// The best fit near this one, to all matches.
    pub fn polished(self, matches: &[Matches], tolerance: f32) -> Self {
        (0..3).fold(self, |fit, _| fit.refined(matches.iter().copied(), tolerance))
    }

    /// The RMS distance by which it moves the matches.
    pub fn speed(&self, matches: &[Matches]) -> f32 {
        (total(matches.iter().map(|run| squared(self.displacement(run.from)))) / (LANES * matches.len()) as f32).sqrt()
    }

    #[inline(always)]
    pub fn displacement(&self, [x, y]: [f32x8; 2]) -> [f32x8; 2] {
        let [across, down, zoom, roll, stretch, shear, px, py] = self.0;
        let tilt = px * x + py * y;
        let scale = 1.0 / (1.0 + tilt).fast_max(f32x8::splat(0.1));
        [
            (across + (zoom + stretch - tilt) * x + (shear - roll) * y) * scale,
            (down + (shear + roll) * x + (zoom - stretch - tilt) * y) * scale,
        ]
    }

    /// What it leaves of the matches' motion.
    #[inline(always)]
    pub fn residual(&self, run: &Matches) -> [f32x8; 2] {
        let [x, y] = self.displacement(run.from);
        [run.moved[0] - x, run.moved[1] - y]
    }

    /// One for a match that this homography explains, a half at `tolerance`, and falling to zero.
    #[inline(always)]
    pub fn agreement(&self, run: &Matches, tolerance: f32) -> f32x8 {
        closeness(self.residual(run), tolerance)
    }

    /// One step of least squares, reweighted for the Geman-McClure penalty. Only the step is solved for, so the sums'
    /// rounding errors are a share of what is left, and not of the whole motion.
    fn refined(self, matches: impl Iterator<Item = Matches>, tolerance: f32) -> Self {
        let mut sums = [[f32x8::ZERO; 9]; 8];
        for run in matches {
            let residual = self.residual(&run);
            let weight = run.weight * closeness(residual, tolerance) * closeness(residual, tolerance);
            let ([x, y], one, zero) = (run.from, f32x8::ONE, f32x8::ZERO);
            let (to_x, to_y) = (x + run.moved[0], y + run.moved[1]);
            let across = [one, zero, x, -y, x, y, -to_x * x, -to_x * y, residual[0]];
            let down = [zero, one, y, x, -y, x, -to_y * x, -to_y * y, residual[1]];
            for (row, sums) in sums.iter_mut().enumerate() {
                let (a, b) = (weight * across[row], weight * down[row]);
                (row..9).for_each(|column| sums[column] += a * across[column] + b * down[column]);
            }
        }
        let sum = |row: usize, column: usize| f64::from(sums[row.min(column)][row.max(column)].reduce_add());
        let stiffness = SMatrix::<f64, 8, 8>::from_diagonal(&STIFFNESS.into());
        let now = SVector::from(self.0).cast::<f64>();
        let target = SVector::from_fn(|row, _| sum(row, 8)) - stiffness * now;
        let normal = (SMatrix::<f64, 8, 8>::from_fn(sum) + stiffness).cholesky();
        normal.map_or(self, |normal| Self((now + normal.solve(&target)).cast().into()))
    }
}

#[inline(always)]
pub fn squared([x, y]: [f32x8; 2]) -> f32x8 {
    x * x + y * y
}

/// The sum over all runs and lanes.
#[inline(always)]
pub fn total(runs: impl Iterator<Item = f32x8>) -> f32 {
    runs.fold(f32x8::ZERO, |sum, run| sum + run).reduce_add()
}

/// One for no error, a half at `tolerance`, and falling to zero.
#[inline(always)]
pub fn closeness(error: [f32x8; 2], tolerance: f32) -> f32x8 {
    let scale = tolerance * tolerance;
    scale / (scale + squared(error))
}

/// The candidate with which the greatest weight of matches agrees.
fn best(
    candidates: impl Iterator<Item = Homography>,
    matches: impl Iterator<Item = Matches> + Clone,
    tolerance: f32,
) -> Homography {
    let support = |fit: Homography| total(matches.clone().map(|run| run.weight * fit.agreement(&run, tolerance)));
    candidates.map(|fit| (support(fit), fit)).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default().1
}

/// Similarities through pairs of matches. The pairs are spread by a fixed sequence, so that one input
/// has one result, and each end is the weightiest of a few candidates.
fn proposals(matches: &[Matches]) -> impl Iterator<Item = Homography> {
    let single = move |turn: usize| {
        let index = ((turn.pow(2) as f64 * 0.618_033_988_75).fract() * (LANES * matches.len()) as f64) as usize;
        let (run, lane) = (&matches[index / LANES], index % LANES);
        let complex = |[x, y]: &[f32x8; 2]| Complex::new(x.as_array()[lane], y.as_array()[lane]);
        (run.weight.as_array()[lane], complex(&run.from), complex(&run.moved))
    };
    let pick = move |draw: usize| (4 * draw..4 * draw + 4).map(single).max_by(|a, b| a.0.total_cmp(&b.0));
    (0..PROPOSALS).filter_map(move |index| {
        let ((_, a, a_moved), (_, b, b_moved)) = (pick(2 * index)?, pick(2 * index + 1)?);
        let turn = (b_moved - a_moved) / (b - a);
        let shift = a_moved - turn * a;
        turn.is_finite().then_some(Homography([shift.re, shift.im, turn.re, turn.im, 0.0, 0.0, 0.0, 0.0]))
    })
}

/// Matches at `places` that have not moved, and have no weight. Their number must be a multiple of [`LANES`].
pub fn unmatched(places: impl Iterator<Item = Point>) -> Vec<Matches> {
    let places: Vec<Point> = places.collect();
    let from = |run: &[Point; LANES]| [0, 1].map(|axis| run.map(|place| place[axis] as f32).into());
    places.as_chunks().0.iter().map(|run| Matches { from: from(run), ..Matches::default() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The largest error of the fit to the motions and weights that `measure` gives, against `scene`.
    fn worst_error(scene: Homography, measure: impl Fn([f32x8; 2]) -> ([f32x8; 2], f32x8)) -> f32 {
        let mut matches = unmatched(crate::mesh::vertices().map(|[x, y]| Point::new(x - 0.5, (y - 0.5) * 0.6)));
        matches.iter_mut().for_each(|run| (run.moved, run.weight) = measure(run.from));
        let fit = Homography::search(&matches, Homography::default(), 0.002).polished(&matches, 0.002);
        let error = |run: &Matches| fit.residual(&Matches { moved: scene.displacement(run.from), ..*run });
        matches.iter().flat_map(|run| squared(error(run)).sqrt().to_array()).fold(0.0, f32::max)
    }

    fn one_where(lanes: f32x8, holds: impl Fn(f32) -> bool) -> f32x8 {
        lanes.to_array().map(|value| f32::from(u8::from(holds(value)))).into()
    }

    #[test]
    fn a_subject_over_two_fifths_of_the_picture_is_ignored() {
        let scene = Homography([0.04, -0.02, 0.01, 0.03, 0.002, -0.003, 0.02, -0.01]);
        let worst = worst_error(scene, |place| {
            let (subject, [x, y]) = (one_where(place[0], |x| x.abs() < 0.2), scene.displacement(place));
            ([x + subject * (-0.01 - x), y - subject * y], f32x8::ONE)
        });
        assert!(worst < 1e-4, "{worst}");
    }

    #[test]
    fn one_noisy_patch_gives_a_shift_and_no_wild_perspective() {
        let worst = worst_error(Homography([0.01, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]), |[x, y]| {
            let seen = one_where(squared([x - 0.4, y - 0.2]), |distance| distance < 0.05 * 0.05);
            ([0.01 + (x * 900.0).sin() * 2e-4, (y * 700.0).sin() * 2e-4], seen)
        });
        assert!(worst < 0.003, "{worst}");
    }
}
