//! The few dozen ways in which the mesh may move.
//!
//! Motion and correction are both held as coefficients of smooth fields, which are orthonormal over the picture: a
//! coefficient is an RMS displacement. Such a field can be read anywhere, so carrying it from frame to frame neither
//! blurs it nor needs a rule for the border, and the margin is a linear limit on it.

use std::ops::Range;

use nalgebra::{SMatrix, SVector, Vector2};

use crate::frame::Layout;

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

    /// The middles of a regular tiling of the picture, row by row.
    pub fn lattice(&self, columns: usize, rows: usize) -> Vec<Point> {
        let along = |index: usize, count: usize| (index as f64 + 0.5) / count as f64 - 0.5;
        let point = |i| Point::new(along(i % columns, columns), along(i / columns, rows)).component_mul(&self.size);
        (0..columns * rows).map(point).collect()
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

    /// The displacement that `modes` stand for, as a function of the place.
    pub fn field(&self, modes: &Modes) -> impl Fn(Point) -> Point + use<> {
        let factors = *self.polynomials * modes;
        let [across, down] = [0, TERMS].map(|row| factors.fixed_rows::<TERMS>(row).into_owned());
        let size = self.size;
        move |point| {
            let terms = terms(point, size);
            Point::new(across.dot(&terms), down.dot(&terms))
        }
    }

    /// Every mode's displacement at one place: across, and down.
    pub fn at(&self, point: Point) -> [Modes; 2] {
        let terms = terms(point, self.size);
        [0, TERMS].map(|row| self.polynomials.fixed_rows::<TERMS>(row).tr_mul(&terms))
    }

    /// The sum over `points` of the product of each mode with each other.
    fn gram(&self, points: &[Point]) -> Square {
        let mut products = SMatrix::<f64, TERMS, TERMS>::zeros();
        for terms in points.iter().map(|&point| terms(point, self.size)) {
            products.ger(1.0, &terms, &terms, 1.0);
        }
        let halves = [0, TERMS].map(|row| self.polynomials.fixed_rows::<TERMS>(row));
        halves.iter().map(|half| half.tr_mul(&(products * half))).sum()
    }
}

/// Finds the modes that come closest to displacements at a fixed set of places.
pub struct Projector {
    points: Vec<Point>,
    terms: Vec<SVector<f64, TERMS>>,
    /// From the displacements' moments to the modes.
    solve: Box<Square>,
}

impl Projector {
    /// `points` must be at least 6 by 9, to tell all modes apart.
    pub fn new(basis: &Basis, points: Vec<Point>) -> Self {
        let gram = basis.gram(&points).cholesky().expect("enough points");
        let terms = points.iter().map(|&point| terms(point, basis.size)).collect();
        Self { points, terms, solve: Box::new(gram.solve(&basis.polynomials.transpose())) }
    }

    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// `displacement` is given each point's index and place.
    pub fn project(&self, mut displacement: impl FnMut(usize, Point) -> Point) -> Modes {
        let mut moments = Modes::zeros();
        for (index, (&point, terms)) in self.points.iter().zip(&self.terms).enumerate() {
            let moved = displacement(index, point);
            moments.fixed_rows_mut::<TERMS>(0).axpy(moved.x, terms, 1.0);
            moments.fixed_rows_mut::<TERMS>(TERMS).axpy(moved.y, terms, 1.0);
        }
        *self.solve * moments
    }
}

/// [`POWERS`] of coordinates that run from -1 to 1 across the picture.
fn terms(point: Point, size: Point) -> SVector<f64, TERMS> {
    let place = 2.0 * point.component_div(&size);
    let (mut x, mut y) = ([1.0; 9], [1.0; 9]);
    for power in 1..9 {
        (x[power], y[power]) = (x[power - 1] * place.x, y[power - 1] * place.y);
    }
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
            let found = Projector::new(&basis, basis.lattice(12, 16)).project(|_, point| field(point));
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
