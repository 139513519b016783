//! How a camera is mounted.

use serde::Deserialize;

use crate::Orientation;

/// Clockwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "i64")]
pub enum Rotation {
    #[default]
    None,
    Right,
    Half,
    Left,
}

impl TryFrom<i64> for Rotation {
    type Error = String;

    fn try_from(degrees: i64) -> Result<Self, String> {
        match degrees {
            0 => Ok(Self::None),
            90 => Ok(Self::Right),
            180 => Ok(Self::Half),
            270 | -90 => Ok(Self::Left),
            _ => Err(format!("it is {degrees}, but must be 0, 90, 180 or 270")),
        }
    }
}

impl Rotation {
    pub fn orientation(self) -> Orientation {
        [Orientation::UPRIGHT, Orientation::RIGHT, Orientation::UPSIDE_DOWN, Orientation::LEFT][self as usize]
    }

    pub fn size(self, (width, height): (usize, usize)) -> (usize, usize) {
        if self.orientation().is_sideways() { (height, width) } else { (width, height) }
    }
}
