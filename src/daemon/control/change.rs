//! The commands, which HTTP, `evenkeel ctl` and MAVLink share.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Release;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::daemon::camera::Camera;
use crate::daemon::config::Bitrate;
use crate::daemon::error::{Error, Result};
use crate::{Mask, Mode, Settings};

/// What to change on one camera. What is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub mode: Option<Mode>,
    pub smoothing: Option<f64>,
    pub crop: Option<f64>,
    pub zoom: Option<f64>,
    /// In place of all that there are.
    pub masks: Option<Vec<Mask>>,
    pub recentre: bool,
    /// In kbit/s, of every output to the network.
    pub bitrate: Option<i64>,
    pub recording: Option<bool>,
}

impl Change {
    /// Reads a JSON object. An error says what the key at fault allows.
    pub fn from_json(text: &[u8]) -> Result<Self> {
        let malformed =
            |error| Error::Config(format!("a change must be a JSON object such as {{\"zoom\": 2}}: {error}"));
        let keys: Map<_, _> = serde_json::from_slice(text).map_err(malformed)?;
        for (key, value) in &keys {
            let allowed = allowed(key)?;
            // JSON writers turn NaN into null, which must not pass for "no change".
            if value.is_null() || Self::deserialize(json!({ key: value })).is_err() {
                return Err(Error::Config(format!("{key} must be {allowed}")));
            }
        }
        Self::deserialize(Value::Object(keys)).map_err(malformed)
    }

    /// The range of each number, for a page's sliders.
    pub(super) fn limits() -> Value {
        let ranges =
            [Settings::CROP, Settings::ZOOM, Settings::SMOOTHING, Bitrate::RANGE, 0.0..=Settings::MAX_MASKS as f64];
        let [crop, zoom, smoothing, bitrate, masks] = ranges.map(|range| [*range.start(), *range.end()]);
        json!({ "crop": crop, "zoom": zoom, "smoothing": smoothing, "bitrate": bitrate, "masks": masks })
    }

    fn write_to(&self, settings: &mut Settings) {
        settings.mode = self.mode.unwrap_or(settings.mode);
        settings.smoothing = self.smoothing.unwrap_or(settings.smoothing);
        settings.crop = self.crop.unwrap_or(settings.crop);
        settings.zoom = self.zoom.unwrap_or(settings.zoom);
        self.masks.iter().for_each(|masks| settings.masks.clone_from(masks));
    }

    /// As `key=value`, for the log.
    fn describe(&self) -> String {
        let Value::Object(keys) = json!(self) else { return String::new() };
        let is_given = |(key, value): &(String, Value)| !value.is_null() && (key != "recentre" || self.recentre);
        keys.into_iter().filter(is_given).map(|(key, value)| format!(" {key}={value}")).collect()
    }
}

fn allowed(key: &str) -> Result<String> {
    let span = |range: RangeInclusive<f64>| format!("number from {} to {}", range.start(), range.end());
    Ok(match key {
        "mode" => "one of follow, lock, bypass".into(),
        "smoothing" => format!("a {}", span(Settings::SMOOTHING)),
        "crop" => format!("a {}", span(Settings::CROP)),
        "zoom" => format!("a {}", span(Settings::ZOOM)),
        "bitrate" => format!("a whole {}", span(Bitrate::RANGE)),
        "masks" => format!("a list of up to {} objects, with x, y, width and height from 0 to 1", Settings::MAX_MASKS),
        "recentre" | "recording" => "true or false".into(),
        _ => {
            let keys = "mode, smoothing, crop, zoom, masks, recentre, bitrate, recording";
            return Err(Error::Config(format!("unknown key {key:?}, expected one of {keys}")));
        }
    })
}

impl Camera {
    /// Makes all of a change, or after an error none of it. The picture glides from the next frame on. Never waits.
    pub fn apply(&self, change: &Change) -> Result<()> {
        let mut trial = Settings::default();
        change.write_to(&mut trial);
        trial.check()?;
        change.recording.map(|_| self.each_recorder(|_| ())).transpose()?;
        // The last step that can fail.
        change.bitrate.map(|kbits| self.set_bitrate(kbits)).transpose()?;
        change.recording.map(|on| self.set_recording(on)).transpose()?;
        change.write_to(&mut self.state().settings);
        self.live.is_tuned.store(true, Release);
        self.live.wants_recentring.fetch_or(change.recentre, Release);
        if *change != Change::default() {
            tracing::info!("{}: set{}", self.name, change.describe());
        }
        Ok(())
    }
}
