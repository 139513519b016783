//! Values that are checked as they are read, from the file or from a flag. No error repeats a value's text.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, RangeInclusive};
use std::str::FromStr;
use std::time::Duration;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, de};

use crate::{Layout, PixelFormat};

/// Lets a type that parses from text be read from a TOML string, with `#[serde(try_from = "String")]`.
macro_rules! from_text {
    ($($type:ty),*) => {$(
        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse().map_err(Into::into)
            }
        }
    )*};
}
pub(super) use from_text;
from_text!(Name, Size, EvenSize);

/// A camera's name, which is safe in a URL, a file name and a log.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Name {
    fn default() -> Self {
        Self("camera".into())
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        let name = (plain && (1..=32).contains(&text.len())).then(|| Self(text.into()));
        name.ok_or_else(|| "it must be 1 to 32 of a-z, A-Z, 0-9, `_` and `-`".into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let side = |text: &str| text.trim().parse().ok();
        let sides = text.split_once(['x', 'X', '×']).and_then(|(width, height)| side(width).zip(side(height)));
        let (width, height) = sides.ok_or("it must look like 1280x720")?;
        Layout::packed(PixelFormat::Grey, width, height).map_err(|error| error.to_string())?;
        Ok(Self { width, height })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

/// A width and a height that subsampled chroma can have.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct EvenSize(pub (usize, usize));

impl FromStr for EvenSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Size { width, height } = text.parse()?;
        if (width | height).is_multiple_of(2) {
            Ok(Self((width, height)))
        } else {
            Err("both sides must be even".into())
        }
    }
}

/// Frames a second.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Fps(f64);

impl Fps {
    pub const RANGE: RangeInclusive<f64> = 1.0..=240.0;
    /// What is asked of a camera, and assumed of a stream, when nobody says.
    pub const USUAL: f64 = 30.0;

    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Fps {
    type Error = crate::Error;

    fn try_from(fps: f64) -> crate::Result<Self> {
        crate::error::within("fps", fps, Self::RANGE).map(|()| Self(fps))
    }
}

/// Up to an hour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = crate::Error;

    fn try_from(seconds: f64) -> crate::Result<Self> {
        crate::error::within("the time", seconds, 0.0..=3600.0).map(|()| Self(Duration::from_secs_f64(seconds.abs())))
    }
}

/// A camera's own settings. Only the camera knows their names and ranges.
pub type Controls = BTreeMap<String, Control>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "it must be a whole number, true, false, or text in quotes")]
pub enum Control {
    Number(i64),
    Switch(bool),
    Text(String),
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Switch(on) => on.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "i64")]
pub struct Within<const MIN: u32, const MAX: u32>(pub u32);

impl<const MIN: u32, const MAX: u32> Within<MIN, MAX> {
    pub const RANGE: RangeInclusive<f64> = MIN as f64..=MAX as f64;
}

impl<const MIN: u32, const MAX: u32> TryFrom<i64> for Within<MIN, MAX> {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        let within = u32::try_from(number).ok().filter(|number| (MIN..=MAX).contains(number));
        within.map(Self).ok_or_else(|| format!("it is {number}, but must be from {MIN} to {MAX}"))
    }
}

impl<const MIN: u32, const MAX: u32> FromStr for Within<MIN, MAX> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<i64>().map_err(|_| format!("it must be a whole number from {MIN} to {MAX}"))?.try_into()
    }
}

/// Bytes on a disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota(pub u64);

impl FromStr for Quota {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const UNITS: [(&str, u64); 6] = [
            ("MB", 1_000_000),
            ("GB", 1_000_000_000),
            ("TB", 1_000_000_000_000),
            ("MIB", 1 << 20),
            ("GIB", 1 << 30),
            ("TIB", 1 << 40),
        ];
        let text = text.trim().to_ascii_uppercase();
        let bytes =
            |(unit, size): (&str, u64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * size as f64);
        let bytes = UNITS.into_iter().find_map(bytes).filter(|bytes| (1e6..=1e15).contains(bytes));
        bytes.map(|bytes| Self(bytes as u64)).ok_or("it must be from \"1 MB\" to \"1000 TB\", such as \"20 GB\"")
    }
}

impl<'de> Deserialize<'de> for Quota {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        // A bare number gets the same advice as a string without a unit.
        String::deserialize(source).unwrap_or_default().parse().map_err(de::Error::custom)
    }
}

/// One `[table]`, or any number of `[[table]]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Many<T>(pub Vec<T>);

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for Many<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> FromIterator<T> for Many<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        struct Tables<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Tables<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(table)).map(|one| vec![one])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, tables: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(tables))
            }
        }

        source.deserialize_any(Tables(PhantomData)).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_needs_its_unit() {
        assert_eq!(
            ["20 GB", "1.5gb", " 2 MiB"].map(|text| text.parse::<Quota>().unwrap().0),
            [20e9 as u64, 15e8 as u64, 2 << 20]
        );
        assert!(["20", "0 GB", "-1 GB", "nan GB", "1,5 GB", "GB"].iter().all(|text| text.parse::<Quota>().is_err()));
    }
}
