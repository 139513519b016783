//! The 48×32 mesh: where motion is measured, and how the output looks into the sensor.
//!
//! Positions are shares of the picture's width and height, so one mesh serves every plane and size. The centre of
//! pixel `x` in a plane `w` wide is at `(x + 0.5) / w`.

use nalgebra::{Matrix2, Matrix3, Vector2, Vector3};

pub const COLUMNS: usize = 48;
pub const ROWS: usize = 32;
/// The number of cells, and of vertices: motion is measured at one vertex in the middle of each cell.
pub const CELLS: usize = COLUMNS * ROWS;
/// The number of cell corners.
pub const CORNERS: usize = (COLUMNS + 1) * (ROWS + 1);

/// The vertices, row by row.
pub fn vertices() -> impl Iterator<Item = [f64; 2]> {
    (0..CELLS).map(|i| [((i % COLUMNS) as f64 + 0.5) / COLUMNS as f64, ((i / COLUMNS) as f64 + 0.5) / ROWS as f64])
}

/// The cell corners, row by row.
pub fn corners() -> impl Iterator<Item = [f64; 2]> {
    (0..CORNERS).map(|i| [(i % (COLUMNS + 1)) as f64 / COLUMNS as f64, (i / (COLUMNS + 1)) as f64 / ROWS as f64])
}

/// A point of the stabilized picture, as shares of its width and height.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutputPoint(pub [f64; 2]);

/// A point of the camera's picture, as shares of its width and height.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SensorPoint(pub [f64; 2]);

/// One cell's homography `[a, b, c, d, e, f, g, h]`, from `(s, t)`, which run from 0 to 1 across the cell, to the
/// sensor point `(a s + b t + c, d s + e t + f) / (g s + h t + 1)`.
pub type Cell = [f32; 8];

/// The map from the output into the sensor. Cells are regular in the output, so a pixel finds its cell by division.
#[derive(Clone, Debug, PartialEq)]
pub struct Warp {
    cells: Vec<Cell>,
}

impl Warp {
    /// The warp that agrees with `map` at every cell corner.
    pub fn from_fn(mut map: impl FnMut(OutputPoint) -> SensorPoint) -> Self {
        Self::from_corners(&corners().map(|corner| map(OutputPoint(corner))).collect::<Vec<_>>())
    }

    pub(crate) fn from_corners(corners: &[SensorPoint]) -> Self {
        let mut warp = Self { cells: vec![Cell::default(); CELLS] };
        warp.set_corners(corners);
        warp
    }

    /// Shows the middle of the sensor: `share` of its width and height.
    pub fn crop(share: f64) -> Self {
        Self::from_fn(|point| SensorPoint(point.0.map(|x| 0.5 + (x - 0.5) * share)))
    }

    /// Takes where each of [`corners`] looks.
    pub(crate) fn set_corners(&mut self, corners: &[SensorPoint]) {
        for (i, cell) in self.cells.iter_mut().enumerate() {
            let top = i + i / COLUMNS;
            let bottom = top + COLUMNS + 1;
            *cell = square_to_quad([top, top + 1, bottom + 1, bottom].map(|corner| corners[corner].0));
        }
    }

    /// Never allocates.
    pub fn copy_from(&mut self, other: &Self) {
        self.cells.copy_from_slice(&other.cells);
    }

    /// The cells, row by row.
    pub fn cells(&self) -> &[Cell] {
        &self.cells
    }

    /// The sensor point that an output point shows.
    pub fn to_sensor(&self, point: OutputPoint) -> SensorPoint {
        let (x, y) = (point.0[0] * COLUMNS as f64, point.0[1] * ROWS as f64);
        let (column, row) = ((x as usize).min(COLUMNS - 1), (y as usize).min(ROWS - 1));
        let (s, t) = (x - column as f64, y - row as f64);
        let [a, b, c, d, e, f, g, h] = self.cells[row * COLUMNS + column].map(f64::from);
        SensorPoint([a * s + b * t + c, d * s + e * t + f].map(|x| x / (g * s + h * t + 1.0)))
    }

    /// The output point that shows a sensor point, if any does.
    ///
    /// The cells' images tile what is shown, so this walks from a guess to the one that holds the point, and inverts
    /// its homography.
    pub fn to_output(&self, point: SensorPoint) -> Option<OutputPoint> {
        // Shares of a cell by which rounding may move a point that lies on a seam, which belongs to the cell after it,
        // or on the picture's edge.
        const SEAM: f64 = 5e-5;
        const EDGE: f64 = 2e-3;
        let look = |x, y| Vector2::from(self.to_sensor(OutputPoint([x, y])).0);
        let axes = Matrix2::from_columns(&[look(1.0, 0.5) - look(0.0, 0.5), look(0.5, 1.0) - look(0.5, 0.0)]);
        let guess = (axes.try_inverse()? * (Vector2::from(point.0) - look(0.5, 0.5))).add_scalar(0.5);
        let counts = [COLUMNS, ROWS];
        let mut cell = [0, 1].map(|axis| ((guess[axis] * counts[axis] as f64) as usize).min(counts[axis] - 1));
        for _ in 0..COLUMNS + ROWS {
            let [a, b, c, d, e, f, g, h] = self.cells[cell[1] * COLUMNS + cell[0]].map(f64::from);
            let inverse = Matrix3::new(a, b, c, d, e, f, g, h, 1.0).try_inverse()?;
            let place = inverse * Vector3::new(point.0[0], point.0[1], 1.0);
            // Compared before the division, which changes signs far from the cell.
            let next = [0, 1].map(|axis| {
                let step = isize::from(place[axis] > (1.0 - SEAM) * place.z)
                    - isize::from(place[axis] < -2.0 * SEAM * place.z);
                cell[axis].saturating_add_signed(step).min(counts[axis] - 1)
            });
            if std::mem::replace(&mut cell, next) == next {
                let within = [0, 1].map(|axis| place[axis] / place.z);
                let is_shown = place.z > 0.0 && within.iter().all(|share| (-EDGE..=1.0 + EDGE).contains(share));
                return is_shown
                    .then(|| OutputPoint([0, 1].map(|axis| (cell[axis] as f64 + within[axis]) / counts[axis] as f64)));
            }
        }
        None
    }
}

/// The homography that takes the unit square's corners, clockwise from the origin, to `quad`.
fn square_to_quad(quad: [[f64; 2]; 4]) -> Cell {
    let [p0, p1, p2, p3] = quad.map(Vector2::from);
    let (right, bottom, skew) = (p1 - p2, p3 - p2, p0 - p1 + p2 - p3);
    let area = right.perp(&bottom);
    let (g, h) = (skew.perp(&bottom) / area, right.perp(&skew) / area);
    let (across, down) = (p1 * (1.0 + g) - p0, p3 * (1.0 + h) - p0);
    [across.x, down.x, p0.x, across.y, down.y, p0.y, g, h].map(|x| x as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_reproduce_a_homography_between_their_corners() {
        let map = |OutputPoint([x, y])| {
            SensorPoint([0.8 * x + 0.05 * y + 0.1, 0.9 * y - 0.03 * x + 0.06].map(|v| v / (1.0 + 0.2 * x - 0.1 * y)))
        };
        let warp = Warp::from_fn(map);
        for point in vertices().chain(corners()).map(OutputPoint) {
            let (got, wanted) = (warp.to_sensor(point).0, map(point).0);
            assert!((got[0] - wanted[0]).hypot(got[1] - wanted[1]) < 2e-7, "{point:?}");
        }
    }
}
