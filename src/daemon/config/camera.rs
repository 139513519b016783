//! A `[[camera]]` table.

use std::fmt;
use std::path::PathBuf;

use clap::ValueEnum;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::values::{Fps, Name, Seconds, Size};
use super::{Controls, Fourcc, Input, Outputs, Rotation};
use crate::daemon::error::{Error, Result};
use crate::models::Models;
use crate::{BackendKind, Mask, Mode, Settings};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CameraConfig {
    #[serde(default)]
    pub name: Name,
    pub input: Input,
    pub size: Option<Size>,
    pub fps: Option<Fps>,
    pub format: Option<Fourcc>,
    #[serde(default)]
    pub rotate: Rotation,
    #[serde(default)]
    pub controls: Controls,
    /// How long one picture may repeat before it is labelled. Zero is for ever.
    pub frozen_after: Option<Seconds>,

    #[serde(default, deserialize_with = "crop")]
    crop: Option<f64>,
    #[serde(default, deserialize_with = "lookahead")]
    lookahead: Option<usize>,
    #[serde(default, deserialize_with = "smoothing")]
    smoothing: Option<f64>,
    #[serde(default, deserialize_with = "choice")]
    mode: Option<Mode>,
    #[serde(default, deserialize_with = "zoom")]
    zoom: Option<f64>,
    #[serde(default, deserialize_with = "masks")]
    masks: Option<Vec<Mask>>,
    #[serde(default, deserialize_with = "choice")]
    backend: Option<BackendKind>,
    #[serde(default, deserialize_with = "threads")]
    threads: Option<usize>,
    models: Option<PathBuf>,
    /// What holds where the keys above are left out: the defaults, or the stabilizer's flags.
    #[serde(skip, default = "usual_settings")]
    base: Settings,

    #[serde(default)]
    pub output: Outputs,
}

/// What the user asks of a camera or the simulator. What is left open is chosen for them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wish {
    pub size: Option<(usize, usize)>,
    pub fps: Option<f64>,
    pub format: Option<Fourcc>,
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.size.map(|(width, height)| format!("{width}x{height}"));
        let parts = [size, self.format.map(|format| format.to_string()), self.fps.map(|fps| format!("{fps} fps"))];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

fn usual_settings() -> Settings {
    Settings { threads: CameraConfig::THREADS, ..Settings::default() }
}

impl CameraConfig {
    /// For stabilizing, unless the user says otherwise. A robot needs its other cores for other things.
    pub const THREADS: usize = 2;

    pub fn new(input: Input, settings: Settings, output: Outputs) -> Self {
        Self {
            name: Name::default(),
            input,
            size: None,
            fps: None,
            format: None,
            rotate: Rotation::None,
            controls: Controls::new(),
            frozen_after: None,
            crop: None,
            lookahead: None,
            smoothing: None,
            mode: None,
            zoom: None,
            masks: None,
            backend: None,
            threads: None,
            models: None,
            base: settings,
            output,
        }
    }

    pub fn settings(&self) -> Result<Settings> {
        let base = self.base.clone();
        Ok(Settings {
            crop: self.crop.unwrap_or(base.crop),
            lookahead: self.lookahead.unwrap_or(base.lookahead),
            smoothing: self.smoothing.unwrap_or(base.smoothing),
            mode: self.mode.unwrap_or(base.mode),
            zoom: self.zoom.unwrap_or(base.zoom),
            masks: self.masks.clone().unwrap_or(base.masks),
            backend: self.backend.unwrap_or(base.backend),
            threads: self.threads.unwrap_or(base.threads),
            models: self.models.as_deref().map(Models::load).transpose()?.unwrap_or(base.models),
            ..base
        })
    }

    pub fn wish(&self) -> Wish {
        Wish { size: self.size.map(|size| (size.width, size.height)), fps: self.fps.map(Fps::get), format: self.format }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.output.check_input(&self.input)?;
        self.input.check(self)?;
        Ok(self.settings()?.check()?)
    }

    pub(super) fn check_against(&self, other: &Self) -> Result<()> {
        if self.name == other.name {
            return Err(Error::Config("an earlier camera has this name; give each a `name` of its own".into()));
        }
        if self.input == other.input && self.input.is_exclusive() {
            return Err(Error::Config(format!("{} is also the input of an earlier camera", self.input)));
        }
        Ok(())
    }
}

/// Readers of the stabilizer's settings that check each where it stands, so that the error has its line.
macro_rules! settings {
    ($($name:ident: $type:ty),*) => {$(
        fn $name<'de, D: Deserializer<'de>>(from: D) -> Result<Option<$type>, D::Error> {
            let $name = <$type>::deserialize(from)?;
            let settings = Settings { $name, ..Settings::default() };
            settings.check().map_err(D::Error::custom)?;
            Ok(Some(settings.$name))
        }
    )*};
}
settings!(crop: f64, lookahead: usize, smoothing: f64, zoom: f64, masks: Vec<Mask>, threads: usize);

/// One of the words that the flag of the same name takes.
fn choice<'de, D: Deserializer<'de>, T: ValueEnum>(from: D) -> Result<Option<T>, D::Error> {
    T::from_str(&String::deserialize(from)?, true).map(Some).map_err(|_| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
        D::Error::custom(format!("it must be one of {}", names.join(", ")))
    })
}
