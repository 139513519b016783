//! The configuration that would bring a camera up as it is now.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::Tuning;
use crate::Mask;
use crate::daemon::camera::OutputHandle;

#[derive(Clone, Debug, Serialize)]
pub struct Keep {
    /// A paragraph for each table, under a comment that names it.
    pub toml: String,
    /// For `evenkeel run` without a file.
    pub flags: String,
}

impl Keep {
    pub(super) fn new(camera: &str, settings: &Tuning, outputs: &[Arc<OutputHandle>]) -> Self {
        let Tuning { smoothing, crop, zoom, .. } = settings;
        let mode = json!(settings.mode);
        let mode = mode.as_str().unwrap_or_default();
        let mut toml = format!("# In the [[camera]] table named {camera:?}\n");
        toml += &format!("mode = \"{mode}\"\nsmoothing = {smoothing:?}\ncrop = {crop:?}\nzoom = {zoom:?}\nmasks = [");
        let mut flags = format!("--mode {mode} --smoothing {smoothing} --crop {crop} --zoom {zoom}");
        for Mask { x, y, width, height } in &settings.masks {
            toml += &format!("\n  {{ x = {x:?}, y = {y:?}, width = {width:?}, height = {height:?} }},");
            flags += &format!(" --mask {x},{y},{width},{height}");
        }
        toml += if settings.masks.is_empty() { "]\n" } else { "\n]\n" };
        flags.extend(settings.bitrate.map(|kbits| format!(" --bitrate {kbits}")));

        for output in outputs {
            let status = output.status();
            let line = match (status.recording, status.bitrate) {
                (Some(on), _) => format!("autostart = {on}"),
                (None, Some(kbits)) => format!("bitrate = {kbits}"),
                (None, None) => continue,
            };
            // Outputs of a kind are named `rtsp`, `rtsp2` and so on.
            let number = status.name.strip_prefix(status.kind).filter(|number| !number.is_empty());
            let number = number.map(|number| format!(" number {number}")).unwrap_or_default();
            toml += &format!("\n# In its [[camera.output.{}]] table{number}\n{line}\n", status.kind);
        }
        Self { toml, flags }
    }
}
