//! Parts of the picture that the user keeps out of the motion estimate.

use super::basis::{Basis, Point};
use crate::Result;
use crate::error::within;
use crate::mesh::{COLUMNS, ROWS};

/// A rectangle of the camera's picture, in shares of its width and height from the top left corner.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mask {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Mask {
    /// It may reach past the right and bottom edges.
    pub(super) fn check(&self) -> Result<()> {
        let parts = [("a mask's x", self.x), ("a mask's y", self.y)];
        let sides = [("a mask's width", self.width), ("a mask's height", self.height)];
        parts.into_iter().chain(sides).try_for_each(|(name, share)| within(name, share, 0.0..=1.0))
    }
}

/// Whether any mask touches the cell around a vertex.
pub fn hides(masks: &[Mask], basis: &Basis, vertex: Point) -> bool {
    let reach = basis.size().component_div(&Point::new(2.0 * COLUMNS as f64, 2.0 * ROWS as f64));
    let ([left, top], [right, bottom]) = (basis.to_shares(vertex - reach), basis.to_shares(vertex + reach));
    masks
        .iter()
        .any(|mask| left < mask.x + mask.width && mask.x < right && top < mask.y + mask.height && mask.y < bottom)
}
