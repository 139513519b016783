//! How a stored picture is to be turned or mirrored for display.

/// One of the eight ways to lay a rectangle down, as the matrix `[a, b, c, d]` of an MP4 track: the stored point
/// (x, y) is shown at (a x + c y, b x + d y).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orientation([i8; 4]);

impl Orientation {
    pub const UPRIGHT: Self = Self([1, 0, 0, 1]);

    pub fn matrix(self) -> [i8; 4] {
        self.0
    }
}

impl Default for Orientation {
    fn default() -> Self {
        Self::UPRIGHT
    }
}

/// Each matrix, with GStreamer's tag for it and the direction in which `videoflip` applies it.
#[cfg(feature = "gstreamer")]
const NAMES: [([i8; 4], &str, &str); 8] = [
    ([1, 0, 0, 1], "rotate-0", "identity"),
    ([0, 1, -1, 0], "rotate-90", "90r"),
    ([-1, 0, 0, -1], "rotate-180", "180"),
    ([0, -1, 1, 0], "rotate-270", "90l"),
    ([-1, 0, 0, 1], "flip-rotate-0", "horiz"),
    ([0, -1, -1, 0], "flip-rotate-90", "ur-ll"),
    ([1, 0, 0, -1], "flip-rotate-180", "vert"),
    ([0, 1, 1, 0], "flip-rotate-270", "ul-lr"),
];

#[cfg(feature = "gstreamer")]
impl Orientation {
    pub(super) fn from_matrix(matrix: [i8; 4]) -> Option<Self> {
        NAMES.iter().any(|names| names.0 == matrix).then_some(Self(matrix))
    }

    pub(super) fn from_tag(tag: &str) -> Option<Self> {
        NAMES.iter().find(|names| names.1 == tag).map(|names| Self(names.0))
    }

    pub(super) fn direction(self) -> &'static str {
        NAMES.iter().find(|names| names.0 == self.0).map_or("identity", |names| names.2)
    }
}
