//! The few dozen ways in which the mesh may move.
//!
//! Motion and correction are both held as coefficients of smooth fields, which are orthonormal over the picture: a
//! coefficient is an RMS displacement. Such a field can be read anywhere, so carrying it from frame to frame neither
//! blurs it nor needs a rule for the border, and the margin is a linear limit on it.

use std::ops::Range;

use nalgebra::{SMatrix, SVector, Vector2};

use crate::frame::Layout;
use crate::mesh;

/// The number of fields.
pub const MODES: usize = 48;
/// Shift across, shift down, and roll.
pub const RIGID: Range<usize> = 0..3;
/// What follows zoom, stretch, shear and two perspective modes: all that no homography can do.
pub const BENDING: Range<usize> = 8..MODES;

/// One number for each mode.
pub type Modes = SVector<f64, MODES>;
/// A place or a displacement in working space: landscape, from the picture's centre, in lengths of its long side.
pub type Point = Vector2<f64>;

const TERMS: usize = MODES / 2;
/// The powers of x and y: all up to degree five, and more down the picture, where a rolling shutter ripples.
#[rustfmt::skip]
const POWERS: [(usize, usize); TERMS] = [
    (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3), (4, 0), (3, 1),
    (2, 2), (1, 3), (0, 4), (5, 0), (4, 1), (3, 2), (2, 3), (1, 4), (0, 5), (0, 6), (0, 7), (0, 8),
];

/// One more than the highest power of x.
const ACROSS: usize = 6;

type Square = SMatrix<f64, MODES, MODES>;

/// The modes of one picture shape.
#[derive(Clone)]
pub struct Basis {
    /// The picture's size in working space.
    size: Point,
    portrait: bool,
    /// Column by column, each mode's factors of [`POWERS`]: first across, then down.
    polynomials: Box<Square>,
}

impl Basis {
    pub fn new(layout: &Layout) -> Self {
        let (width, height) = (layout.width() as f64, layout.height() as f64);
        let aspect = width.min(height) / width.max(height);
        let mut basis =
            Self { size: Point::new(1.0, aspect), portrait: layout.is_portrait(), polynomials: generators(aspect) };
        // Gram-Schmidt in the generators' order, so that the first modes stay the rigid ones.
        let lower = (basis.gram(&basis.lattice(24, 32)) / (24.0 * 32.0)).cholesky().expect("independent fields").l();
        *basis.polynomials = lower.solve_lower_triangular_unchecked(&basis.polynomials.transpose()).transpose();
        basis
    }

    /// The picture's size in working space.
    pub fn size(&self) -> Point {
        self.size
    }

    /// The middles of a regular tiling of the picture.
    pub fn lattice(&self, columns: usize, rows: usize) -> Lattice {
        let along = |count: usize, size: f64| (0..count).map(move |i| ((i as f64 + 0.5) / count as f64 - 0.5) * size);
        Lattice { xs: along(columns, self.size.x).collect(), ys: along(rows, self.size.y).collect() }
    }

    /// The corners of the mesh's cells, and the index in [`mesh::corners`] of each.
    pub fn corners(&self) -> (Lattice, Vec<usize>) {
        let mut corners: Vec<_> = mesh::corners().map(|corner| self.to_working(corner)).zip(0..).collect();
        corners.sort_by(|(a, _), (b, _)| a.y.total_cmp(&b.y).then(a.x.total_cmp(&b.x)));
        let columns = 1 + if self.portrait { mesh::ROWS } else { mesh::COLUMNS };
        let xs = corners[..columns].iter().map(|(point, _)| point.x).collect();
        let ys = corners.iter().step_by(columns).map(|(point, _)| point.y).collect();
        (Lattice { xs, ys }, corners.into_iter().map(|(_, index)| index).collect())
    }

    /// From shares of the frame's width and height.
    pub fn to_working(&self, [x, y]: [f64; 2]) -> Point {
        let shares = if self.portrait { Point::new(y, x) } else { Point::new(x, y) };
        shares.add_scalar(-0.5).component_mul(&self.size)
    }

    /// To shares of the frame's width and height.
    pub fn to_shares(&self, point: Point) -> [f64; 2] {
        let shares = point.component_div(&self.size).add_scalar(0.5);
        if self.portrait { [shares.y, shares.x] } else { [shares.x, shares.y] }
    }

    /// The displacement that `modes` stand for.
    pub fn field(&self, modes: &Modes) -> Field {
        let factors = *self.polynomials * modes;
        let factors = std::array::from_fn(|term| Point::new(factors[term], factors[TERMS + term]));
        Field { factors, to_unit: self.size.map(|side| 2.0 / side) }
    }

    /// Every mode's displacement at one place: across, and down.
    pub fn at(&self, point: Point) -> [Modes; 2] {
        let terms = terms(point, self.size);
        [0, TERMS].map(|row| self.polynomials.fixed_rows::<TERMS>(row).tr_mul(&terms))
    }

    /// The sum over `points` of the product of each mode with each other.
    fn gram(&self, lattice: &Lattice) -> Square {
        let mut products = SMatrix::<f64, TERMS, TERMS>::zeros();
        for terms in lattice.points().map(|point| terms(point, self.size)) {
            products.ger(1.0, &terms, &terms, 1.0);
        }
        let halves = [0, TERMS].map(|row| self.polynomials.fixed_rows::<TERMS>(row));
        halves.iter().map(|half| half.tr_mul(&(products * half))).sum()
    }
}

/// The places where some columns cross some rows. Polynomials are far quicker to read and fit there than elsewhere.
#[derive(Clone)]
pub struct Lattice {
    xs: Vec<f64>,
    ys: Vec<f64>,
}

impl Lattice {
    /// Row by row.
    pub fn points(&self) -> impl Iterator<Item = Point> {
        self.ys.iter().flat_map(|&y| self.xs.iter().map(move |&x| Point::new(x, y)))
    }
}

/// A displacement that is known everywhere.
pub struct Field {
    /// Of [`POWERS`].
    factors: [Point; TERMS],
    to_unit: Point,
}

impl Field {
    pub fn at(&self, point: Point) -> Point {
        self.row(point.y)(point.x)
    }

    /// Calls `visit` with the index, the place and the displacement of each point.
    #[inline]
    pub fn over(&self, lattice: &Lattice, mut visit: impl FnMut(usize, Point, Point)) {
        for (row, &y) in lattice.ys.iter().enumerate() {
            let along = self.row(y);
            for (column, &x) in lattice.xs.iter().enumerate() {
                visit(row * lattice.xs.len() + column, Point::new(x, y), along(x));
            }
        }
    }

    #[inline(always)]
    fn row(&self, y: f64) -> impl Fn(f64) -> Point {
        let (powers, mut folded) = (powers(y * self.to_unit.y), [Point::zeros(); ACROSS]);
        for (factor, (across, down)) in self.factors.iter().zip(POWERS) {
            folded[across] += factor * powers[down];
        }
        move |x| folded.iter().rfold(Point::zeros(), |sum, factor| sum * (x * self.to_unit.x) + factor)
    }
}

/// Finds the modes that come closest to displacements on a lattice.
pub struct Projector {
    lattice: Lattice,
    /// The powers of x in each column, and of y in each row.
    powers: [Vec<[f64; 9]>; 2],
    /// From the displacements' moments to the modes.
    solve: Box<Square>,
}

impl Projector {
    /// The lattice needs at least 6 columns and 9 rows, to tell all modes apart.
    pub fn new(basis: &Basis, lattice: Lattice) -> Self {
        let gram = basis.gram(&lattice).cholesky().expect("enough points");
        let along = |places: &[f64], side: f64| places.iter().map(|place| powers(2.0 * place / side)).collect();
        let powers = [along(&lattice.xs, basis.size.x), along(&lattice.ys, basis.size.y)];
        Self { lattice, powers, solve: Box::new(gram.solve(&basis.polynomials.transpose())) }
    }

    pub fn lattice(&self) -> &Lattice {
        &self.lattice
    }

    /// `displacement` is given each point's index and place.
    pub fn project(&self, mut displacement: impl FnMut(usize, Point) -> Point) -> Modes {
        let (Lattice { xs, ys }, mut moments) = (&self.lattice, Modes::zeros());
        for (row, (&y, y_powers)) in ys.iter().zip(&self.powers[1]).enumerate() {
            let mut sums = [Point::zeros(); ACROSS];
            for (column, (&x, x_powers)) in xs.iter().zip(&self.powers[0]).enumerate() {
                let moved = displacement(row * xs.len() + column, Point::new(x, y));
                sums.iter_mut().zip(x_powers).for_each(|(sum, &power)| *sum += moved * power);
            }
            for (term, (across, down)) in POWERS.into_iter().enumerate() {
                moments[term] += sums[across].x * y_powers[down];
                moments[TERMS + term] += sums[across].y * y_powers[down];
            }
        }
        *self.solve * moments
    }
}

#[inline(always)]
fn powers(base: f64) -> [f64; 9] {
    let mut powers = [1.0; 9];
    (1..9).for_each(|power| powers[power] = powers[power - 1] * base);
    powers
}

/// [`POWERS`] of coordinates that run from -1 to 1 across the picture.
fn terms(point: Point, size: Point) -> SVector<f64, TERMS> {
    let (x, y) = (powers(2.0 * point.x / size.x), powers(2.0 * point.y / size.y));
    POWERS.map(|(across, down)| x[across] * y[down]).into()
}

/// Independent fields that span the modes, most rigid first.
fn generators(aspect: f64) -> Box<Square> {
    let [one, x, y, xx, xy, yy] = [0, 1, 2, 3, 4, 5];
    let down = |term| TERMS + term;
    let named: [&[(usize, f64)]; 12] = [
        &[(one, 1.0)],
        &[(down(one), 1.0)],
        &[(y, -aspect), (down(x), 1.0)],
        &[(x, 1.0), (down(y), aspect)],
        &[(down(y), 1.0)],
        &[(y, 1.0)],
        &[(xx, 1.0), (down(xy), aspect)],
        &[(xy, 1.0), (down(yy), aspect)],
        &[(yy, 1.0)],
        &[(down(xx), 1.0)],
        &[(down(xy), 1.0)],
        &[(down(yy), 1.0)],
    ];
    let mut generators = Box::new(Square::zeros());
    for (mode, parts) in named.iter().enumerate() {
        parts.iter().for_each(|&(row, factor)| generators[(row, mode)] = factor);
    }
    for mode in named.len()..MODES {
        generators[(mode / 2 + mode % 2 * TERMS, mode)] = 1.0;
    }
    generators
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PixelFormat;

    fn basis(width: usize, height: usize) -> Basis {
        Basis::new(&Layout::packed(PixelFormat::Grey, width, height).unwrap())
    }

    #[test]
    fn projecting_a_field_returns_its_modes() {
        for basis in [basis(1920, 1080), basis(480, 640), basis(8192, 16)] {
            let modes = Modes::from_fn(|i, _| (i as f64).sin());
            let field = basis.field(&modes);
            let found = Projector::new(&basis, basis.lattice(12, 16)).project(|_, point| field.at(point));
            assert!((found - modes).amax() < 1e-7);
        }
    }

    #[test]
    fn a_shift_and_a_roll_use_the_rigid_modes_alone() {
        let basis = basis(1920, 1080);
        let projector = Projector::new(&basis, basis.lattice(48, 32));
        let modes = projector.project(|_, point| Point::new(0.03 - 0.1 * point.y, -0.02 + 0.1 * point.x));
        let radius = basis.size().norm() / 12f64.sqrt();
        assert!((modes.fixed_rows::<3>(0) - nalgebra::Vector3::new(0.03, -0.02, 0.1 * radius)).amax() < 1e-4);
        assert!(modes.rows_range(RIGID.end..).amax() < 1e-9);
    }
}
