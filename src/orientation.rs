//! How a picture is turned or mirrored.

/// One of the eight ways to lay a rectangle down, as the matrix `[a, b, c, d]` of an MP4 track: the stored point
/// (x, y) is shown at (a x + c y, b x + d y).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orientation([i8; 4]);

impl Orientation {
    pub const UPRIGHT: Self = Self([1, 0, 0, 1]);
    /// A quarter turn clockwise.
    pub const RIGHT: Self = Self([0, 1, -1, 0]);
    pub const UPSIDE_DOWN: Self = Self([-1, 0, 0, -1]);
    pub const LEFT: Self = Self([0, -1, 1, 0]);

    /// `None` unless it is one of the eight.
    pub fn from_matrix(matrix: [i8; 4]) -> Option<Self> {
        matches!(matrix, [-1 | 1, 0, 0, -1 | 1] | [0, -1 | 1, -1 | 1, 0]).then_some(Self(matrix))
    }

    pub fn matrix(self) -> [i8; 4] {
        self.0
    }

    /// Whether width and height change places.
    pub fn is_sideways(self) -> bool {
        self.0[0] == 0
    }
}

impl Default for Orientation {
    fn default() -> Self {
        Self::UPRIGHT
    }
}
