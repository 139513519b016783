//! The limits on a correction: no pixel from outside the sensor, little bending, and no fold.
//!
//! A correction `c` makes the output point `p` show the sensor point `crop · p + c(p)`.

use super::basis::{BENDING, Basis, MODES, Modes, Point, RIGID};
use crate::mesh::{self, COLUMNS, ROWS};

/// How many of the walls TST is told of: two at each corner, and one in the middle of each edge.
pub const MAIN_WALLS: usize = 12;

/// The most zoom, stretch, shear and perspective, and the most of each bending mode, in lengths of the long side.
/// More would be seen as pumping or rubber.
const SHAPE_LIMITS: [f64; 6] = [0.007, 0.005, 0.005, 0.008, 0.008, 0.0018];
/// The most of all bending modes together.
const BENDING_LIMIT: f64 = 0.004;
/// The most that one mode, and all that are not rigid, may stretch or skew any cell. At 1, counting the detail, a
/// cell could fold.
const MODE_STRAIN: f64 = 0.08;
const TOTAL_STRAIN: f64 = 0.5;
/// Kept free of the sensor's edge, as a share of the margin, for the rounding in the warp's cells.
const CLEARANCE: f64 = 1e-3;

/// The room that a crop leaves.
pub struct Margin {
    /// One for each cell corner on the border: the correction is inside while its product with each is at most 1.
    /// Cell edges stay straight, so all else is inside too.
    walls: Vec<Modes>,
    limits: Modes,
    /// The most strain that a unit of each mode causes.
    strains: Modes,
    crop: f64,
}

impl Margin {
    pub fn new(basis: &Basis, crop: f64) -> Self {
        let (half, room) = (basis.size() / 2.0, basis.size() * (1.0 - crop) / 2.0 * (1.0 - CLEARANCE));
        let corners: Vec<Point> = mesh::corners().map(|corner| basis.to_working(corner)).collect();
        let mut walls = Vec::new();
        for (corner, axis) in corners.iter().flat_map(|corner| [(corner, 0), (corner, 1)]) {
            if corner[axis].abs() == half[axis] {
                let main = [0.0, half[1 - axis]].contains(&corner[1 - axis].abs());
                walls.push((!main, basis.at(*corner)[axis] * corner[axis].signum() / room[axis]));
            }
        }
        walls.sort_by_key(|&(minor, _)| minor);
        let walls = walls.into_iter().map(|(_, wall)| wall).collect();
        let mut margin = Self { walls, limits: Modes::zeros(), strains: strains(basis, &corners) / crop, crop };
        margin.set_crop(crop);
        margin
    }

    pub fn crop(&self) -> f64 {
        self.crop
    }

    pub fn set_crop(&mut self, crop: f64) {
        let last = std::mem::replace(&mut self.crop, crop);
        self.walls.iter_mut().for_each(|wall| *wall *= (1.0 - last) / (1.0 - crop));
        self.strains *= last / crop;
        let reach = self.walls.iter().fold(Modes::zeros(), |most, wall| most.sup(&wall.abs()));
        self.limits = Modes::from_fn(|mode, _| match mode.checked_sub(RIGID.end) {
            None => 1.0 / reach[mode],
            Some(shape) => SHAPE_LIMITS[shape.min(5)].min(MODE_STRAIN / self.strains[mode]).min(0.6 / reach[mode]),
        });
    }

    /// The share of the margin that a correction uses, where it uses most.
    pub fn used(&self, modes: &Modes) -> f64 {
        self.nearest_wall(modes).0
    }

    /// The walls that matter most.
    pub fn main_walls(&self) -> &[Modes] {
        &self.walls[..MAIN_WALLS]
    }

    /// How far each mode may go on its own.
    pub fn limits(&self) -> &Modes {
        &self.limits
    }

    /// An allowed correction close to `wanted`, whatever that is. At a wall the rigid modes give way, since moving
    /// the others would bend the picture.
    pub fn fit(&self, wanted: &Modes) -> Modes {
        let mut modes = Modes::from_fn(|mode, _| {
            let limit = if RIGID.contains(&mode) { 1.0 } else { self.limits[mode] };
            if wanted[mode].is_nan() { 0.0 } else { wanted[mode].clamp(-limit, limit) }
        });
        let bending = modes.rows_range(BENDING).norm();
        modes.rows_range_mut(BENDING).unscale_mut((bending / BENDING_LIMIT).max(1.0));
        let strain: f64 = (RIGID.end..MODES).map(|mode| modes[mode].abs() * self.strains[mode]).sum();
        modes.rows_range_mut(RIGID.end..).unscale_mut((strain / TOTAL_STRAIN).max(1.0));

        for _ in 0..8 {
            let (used, wall) = self.nearest_wall(&modes);
            if used <= 1.0 + 1e-6 {
                break;
            }
            let normal = wall.rows_range(RIGID);
            modes.rows_range_mut(RIGID).axpy((1.0 - used) / normal.norm_squared(), &normal, 1.0);
        }
        // No correction is always allowed, so scaling ends inside even if the pushing didn't.
        modes / self.used(&modes).max(1.0)
    }

    /// The share of the margin that is used where most of it is, and the wall there.
    fn nearest_wall(&self, modes: &Modes) -> (f64, &Modes) {
        let used = self.walls.iter().map(|wall| (wall.dot(modes), wall));
        used.max_by(|a, b| a.0.total_cmp(&b.0)).expect("a picture has a border")
    }
}

/// For each mode, the largest row sum of its gradient over any cell, measured in cells.
fn strains(basis: &Basis, corners: &[Point]) -> Modes {
    let fields: Vec<[Modes; 2]> = corners.iter().map(|&corner| basis.at(corner)).collect();
    let mut most = Modes::zeros();
    for corner in (0..mesh::CELLS).map(|cell| cell + cell / COLUMNS) {
        for (axis, size) in basis.size().iter().enumerate() {
            let change = |step: usize| (fields[corner + step][axis] - fields[corner][axis]).abs();
            most = most.sup(&((change(1) * COLUMNS as f64 + change(COLUMNS + 1) * ROWS as f64) / *size));
        }
    }
    most
}
