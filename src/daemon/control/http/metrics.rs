//! `/metrics`, in Prometheus's text format.

use std::fmt::Write;

use serde_json::json;

use crate::daemon::control::{Millis, Output, Served, Status};

pub const KIND: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Each metric's lines must stand together, so they are gathered by name.
#[derive(Default)]
struct Metrics(Vec<(&'static str, String)>);

type Labels<'a> = [(&'a str, &'a str)];

impl Metrics {
    /// A name says its type: `_total` is a counter, and `_seconds` a summary.
    fn add(&mut self, name: &'static str, help: &str, labels: &Labels, value: Option<f64>) {
        let Some(value) = value.filter(|value| value.is_finite()) else { return };
        let index = self.0.iter().position(|known| known.0 == name).unwrap_or_else(|| {
            let kind = match name.rsplit('_').next() {
                Some("total") => "counter",
                Some("seconds") => "summary",
                _ => "gauge",
            };
            self.0.push((name, format!("# HELP evenkeel_{name} {help}\n# TYPE evenkeel_{name} {kind}\n")));
            self.0.len() - 1
        });
        let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<_> = labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escape(text))).collect();
        let _ = writeln!(self.0[index].1, "evenkeel_{name}{{{}}} {value}", labels.join(","));
    }

    fn latency(&mut self, name: &'static str, help: &str, labels: &Labels, millis: Option<Millis>) {
        for (quantile, millis) in [("0.5", millis.map(|times| times.p50)), ("0.99", millis.map(|times| times.p99))] {
            self.add(name, help, &[labels, &[("quantile", quantile)]].concat(), millis.map(|millis| millis / 1e3));
        }
    }

    fn camera(&mut self, status: &Status, previews: u64) {
        let Status { frames, motion, settings, .. } = status;
        let camera = ("camera", status.name.as_str());
        let count = |count: u64| Some(count as f64);
        for (name, help, value) in [
            ("healthy", "Whether live frames are stabilized and nothing has failed.", flag(status.healthy)),
            ("signal", "Whether the input is live, and neither missing nor frozen.", flag(status.signal == "live")),
            ("faults", "Faults that last.", count(status.faults.len() as u64)),
            ("outages_total", "Times that the input failed or fell silent.", count(status.outages)),
            ("frames_captured_total", "Good frames from the input.", count(frames.captured)),
            ("frames_damaged_total", "Frames that were flagged, short or undecodable.", count(frames.damaged)),
            ("frames_skipped_total", "Frames that the stabilizer was too slow for.", count(frames.skipped)),
            ("frames_frozen_total", "Frames that were labelled as frozen.", count(frames.frozen)),
            ("frames_stabilized_total", "Frames that were stabilized.", count(frames.stabilized)),
            ("frames_unstabilized_total", "Frames that passed a failed stabilizer.", count(frames.unstabilized)),
            ("previews_total", "Pictures that were made for the page.", count(previews)),
            ("confidence_ratio", "How far the measured motion is trusted.", motion.map(|now| now.confidence)),
            ("margin_used_ratio", "The share of the margin that is in use.", motion.map(|now| now.margin_used)),
            ("shake_before_pixels", "The input's acceleration, of 640 pixels.", motion.map(|now| now.shake_before)),
            ("shake_after_pixels", "The output's acceleration, of 640 pixels.", motion.map(|now| now.shake_after)),
            ("smoothing_ratio", "The smoothing that is set.", Some(settings.smoothing)),
            ("crop_ratio", "The crop that is set.", Some(settings.crop)),
            ("zoom_ratio", "The zoom that is set.", Some(settings.zoom)),
        ] {
            self.add(name, help, &[camera], value);
        }
        let (mode, backend) = (json!(settings.mode), ("backend", status.backend.unwrap_or("none")));
        let labels = [camera, ("mode", mode.as_str().unwrap_or_default()), backend];
        self.add("camera_info", "The mode and the back end.", &labels, Some(1.0));
        self.latency("stabilizer_seconds", "The stabilizer's time for a recent frame.", &[camera], status.latency_ms);
        status.outputs.iter().for_each(|output| self.output(&[camera, ("output", &output.status.name)], output));
    }

    fn output(&mut self, labels: &Labels, output: &Output) {
        let (status, count) = (&output.status, |count: u64| Some(count as f64));
        for (name, help, value) in [
            ("output_active", "Whether frames get to the device, the network or the disk.", flag(status.active)),
            ("output_frames_written_total", "Frames that the output took.", count(output.written)),
            ("output_frames_dropped_total", "Frames that the output missed.", count(output.dropped)),
            ("output_frames_withheld_total", "Frames that slow clients missed, summed.", count(output.withheld)),
            ("output_clients", "RTSP clients.", status.clients.map(|clients| clients as f64)),
            ("output_bytes_per_second", "The bitrate that is set.", status.bitrate.map(|kbits| 125.0 * kbits as f64)),
        ] {
            self.add(name, help, labels, value);
        }
        self.latency("output_latency_seconds", "From capture to the output, of late.", labels, output.latency_ms);
    }

    fn text(self) -> String {
        self.0.into_iter().map(|(_, lines)| lines).collect()
    }
}

fn flag(is_set: bool) -> Option<f64> {
    Some(u8::from(is_set).into())
}

pub fn write(cameras: &[Served]) -> String {
    let mut metrics = Metrics::default();
    metrics.add("build_info", "The program's version.", &[("version", env!("CARGO_PKG_VERSION"))], Some(1.0));
    cameras.iter().for_each(|served| metrics.camera(&served.camera.status(), served.preview.made.get()));
    metrics.text()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text() {
        let mut metrics = Metrics::default();
        metrics.add("faults", "Help.", &[("camera", "a\"} 1\nb\\")], Some(2.0));
        assert_eq!(metrics.text().lines().last(), Some(r#"evenkeel_faults{camera="a\"} 1\nb\\"} 2"#));
    }
}
