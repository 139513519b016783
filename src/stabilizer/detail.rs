//! Shake that is too local for the modes: the parallax of near things, and the fine ripples of a rolling shutter.
//!
//! It is small, so each vertex takes it out by itself, with a plain filter and within a small fraction of a cell.

use nalgebra::{Vector2, Vector4};

use super::basis::{Basis, Field, Lattice, Point};
use super::motion::Motion;
use crate::mesh::{CELLS, COLUMNS, ROWS};

/// The furthest that a ripple moves a point, as a share of a cell in the sensor. It strains a cell by four times this.
const REACH: f32 = 0.1;
/// How long detail must last to count as the scene's own motion, and how long a ripple takes to leak away.
const DRIFT_S: f32 = 0.2;
const LEAK_S: f32 = 0.2;

/// A displacement at each vertex of the sensor, in working space.
#[derive(Clone, Debug)]
pub struct Detail(pub(super) [Vector2<f32>; CELLS]);

impl Default for Detail {
    fn default() -> Self {
        Self([Vector2::zeros(); CELLS])
    }
}

/// The part of the correction that takes the detail out.
pub struct Ripples {
    vertices: Lattice,
    /// The number of cells in a unit of working space.
    density: Vector2<f32>,
    /// The smaller of the vertices' spacing and the warp's, which differ in a portrait frame.
    cell: Vector2<f32>,
    /// At each vertex of the output: the ripple, then the detail's lasting velocity. The second set is the last frame's.
    states: [Vec<Vector4<f32>>; 2],
    /// Where each vertex came from.
    origins: Vec<Vector2<f32>>,
}

impl Ripples {
    pub fn new(basis: &Basis) -> Self {
        let density = Point::new(COLUMNS as f64, ROWS as f64).component_div(&basis.size());
        let warp_cell = basis.to_working([0.5 + 1.0 / COLUMNS as f64, 0.5 + 1.0 / ROWS as f64]);
        Self {
            cell: density.map(f64::recip).inf(&warp_cell).cast(),
            vertices: basis.lattice(COLUMNS, ROWS),
            density: density.cast(),
            states: [(); 2].map(|()| vec![Vector4::zeros(); CELLS]),
            origins: vec![Vector2::zeros(); CELLS],
        }
    }

    /// Moves on by a frame in which the output moves by `step`. In the last one it had this crop and correction.
    pub fn advance(&mut self, motion: &Motion, step: &Field, (crop, correction): (f64, &Field)) {
        let (interval_s, trust, crop) = (motion.interval_s as f32, motion.trust as f32, crop as f32);
        let (learned, kept) = (1.0 - (-interval_s / DRIFT_S).exp(), (-interval_s / LEAK_S).exp());
        let reach = self.cell * (REACH * crop);
        self.states.swap(0, 1);
        let ([states, last], density) = (&mut self.states, self.density);
        step.over(&self.vertices, |index, vertex, step| self.origins[index] = (vertex - step).cast());
        correction.over(&self.vertices, |index, _, correction| {
            let origin = self.origins[index];
            let state = between(last, origin.component_mul(&density));
            let (ripple, drift) = (state.xy(), Vector2::new(state.z, state.w));
            let detail = between(&motion.detail.0, (origin * crop + correction.cast()).component_mul(&density));
            // The bounds also turn NaN into a number.
            let bounded =
                |vector: Vector2<f32>, bound: Vector2<f32>| vector.zip_map(&bound, |x, most| x.max(-most).min(most));
            let sudden = bounded(trust * detail - drift * interval_s, 4.0 * reach);
            let drift = drift + sudden * (learned / interval_s);
            let ripple = bounded((ripple + sudden * (1.0 - learned)) * kept, reach);
            states[index] = Vector4::new(ripple.x, ripple.y, drift.x, drift.y);
        });
    }

    /// At a place in the output.
    #[inline]
    pub fn at(&self, point: Point) -> Point {
        between(&self.states[0], point.cast().component_mul(&self.density)).xy().cast()
    }
}

/// Reads between the vertices, at a place that is given in cells from the middle. Beyond them it reads the edge.
#[inline(always)]
fn between<const N: usize>(values: &[nalgebra::SVector<f32, N>], place: Vector2<f32>) -> nalgebra::SVector<f32, N> {
    let split = |place: f32, count: usize| {
        let place = (place + (count - 1) as f32 / 2.0).max(0.0).min((count - 1) as f32 - 1e-3);
        (place as i32 as usize, place - (place as i32) as f32)
    };
    let ((column, s), (row, t)) = (split(place.x, COLUMNS), split(place.y, ROWS));
    let four = &values[row * COLUMNS + column..][..COLUMNS + 2];
    let (top, bottom) = (four[0] + (four[1] - four[0]) * s, four[COLUMNS] + (four[COLUMNS + 1] - four[COLUMNS]) * s);
    top + (bottom - top) * t
}
