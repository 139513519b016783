//! What holds for every frame of a video.

use std::fmt;
use std::time::Duration;

use crate::Orientation;
use crate::frame::{Colour, Layout};

/// A positive fraction: frames a second, or a pixel's width over its height.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ratio {
    numerator: i32,
    denominator: i32,
}

impl Ratio {
    pub const ONE: Self = Self { numerator: 1, denominator: 1 };
    /// What other tools assume of a video that gives no rate.
    pub(super) const USUAL_RATE: Self = Self { numerator: 25, denominator: 1 };

    /// `None` unless both terms are positive. Formats use zeros for "unknown".
    pub const fn new(numerator: i32, denominator: i32) -> Option<Self> {
        if numerator > 0 && denominator > 0 { Some(Self { numerator, denominator }) } else { None }
    }

    /// A whole number as it is, and any other to a thousandth. One for what is not positive.
    pub fn near(value: f64) -> Self {
        let denominator = if value.fract() == 0.0 { 1 } else { 1000 };
        Self::new((value * f64::from(denominator)).round() as i32, denominator).unwrap_or(Self::ONE)
    }

    /// The numerator and the denominator.
    pub fn terms(self) -> (i32, i32) {
        (self.numerator, self.denominator)
    }

    pub fn to_f64(self) -> f64 {
        f64::from(self.numerator) / f64::from(self.denominator)
    }

    /// When frame `index` begins, at this many frames a second. Rounding does not accumulate.
    pub fn time_of(self, index: u64) -> Duration {
        let nanos = u128::from(index) * self.denominator as u128 * 1_000_000_000 / self.numerator as u128;
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.numerator, self.denominator)
    }
}

/// Where a subsampled chroma sample lies among its luma samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ChromaSite {
    #[default]
    Centre,
    Left,
    TopLeft,
}

/// A video's description.
#[derive(Clone, Debug, PartialEq)]
pub struct Video {
    /// Packed, and planar or grey.
    pub layout: Layout,
    /// Frames a second. Where frames come at uneven times, this is nominal and their own times are exact.
    pub rate: Ratio,
    /// The number of frames, as far as it can be told without reading them all. Good for a progress bar.
    pub frames: Option<u64>,
    pub colour: Colour,
    /// All the colour tags, with the primaries and the transfer function, in GStreamer's notation.
    pub colorimetry: Option<String>,
    /// `None` where the file does not say.
    pub pixel_aspect: Option<Ratio>,
    /// How the frames are to be turned for display.
    pub orientation: Orientation,
    pub chroma_site: ChromaSite,
    /// The `X` parameters of a Y4M header, which pass through as they are.
    pub y4m_extensions: Vec<String>,
}

impl Video {
    /// Upright video with square pixels and no colour tags.
    pub fn new(layout: Layout, rate: Ratio) -> Self {
        Self {
            layout,
            rate,
            frames: None,
            colour: Colour::default(),
            colorimetry: None,
            pixel_aspect: Some(Ratio::ONE),
            orientation: Orientation::UPRIGHT,
            chroma_site: ChromaSite::default(),
            y4m_extensions: Vec::new(),
        }
    }
}
