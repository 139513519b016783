//! Values that are checked as they are read, from the file or from a flag. No error repeats a value's text.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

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
pub(crate) use from_text;
from_text!(Name, Size, Address);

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

/// Frames a second.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Fps(f64);

impl Fps {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Fps {
    type Error = crate::Error;

    fn try_from(fps: f64) -> crate::Result<Self> {
        crate::error::within("fps", fps, 1.0..=240.0).map(|()| Self(fps))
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

/// An IP address and a port, `localhost:PORT`, or a port alone, which is on loopback. No name is looked up, so what is
/// checked is what is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub SocketAddr);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let port = || text.strip_prefix("localhost:").unwrap_or(text).parse().ok();
        let address = text.parse().ok().or_else(|| Some((Ipv4Addr::LOCALHOST, port()?).into()));
        address.map(Self).ok_or_else(|| "it must be an IP address and a port, such as 127.0.0.1:8554".into())
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "i64")]
pub struct Within<const MIN: u32, const MAX: u32>(pub u32);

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
