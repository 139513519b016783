//! The least-squares homography through pairs of points.

use nalgebra::{Matrix3, SMatrix, SVector};

/// Takes each pair with its weight. Coordinates should be about 1 in size. `None` if the points don't settle it.
pub fn fit(pairs: impl Iterator<Item = ([f64; 2], [f64; 2], f64)>) -> Option<Matrix3<f64>> {
    let (mut normal, mut target) = (SMatrix::<f64, 8, 8>::zeros(), SVector::<f64, 8>::zeros());
    for ([x, y], [u, v], weight) in pairs {
        let across = [x, y, 1.0, 0.0, 0.0, 0.0, -u * x, -u * y];
        let down = [0.0, 0.0, 0.0, x, y, 1.0, -v * x, -v * y];
        for (terms, value) in [(SVector::from(across), u), (SVector::from(down), v)] {
            normal += terms * terms.transpose() * weight;
            target += terms * value * weight;
        }
    }
    Some(Matrix3::from_row_slice(normal.cholesky()?.solve(&target).push(1.0).as_slice()))
}
