//! How a camera stands, as the API, the metrics and the health check all tell it.

use std::time::Duration;

use serde::Serialize;

use super::Keep;
use crate::daemon::camera::{Camera, Latency, Motion, OutputHandle, OutputStatus, Signal};
use crate::daemon::clock::now;
use crate::daemon::config::Picture;
use crate::{Mask, Mode};

/// A pipeline that has stabilized nothing for this long is stuck, whatever its parts say of themselves.
const STUCK: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub name: String,
    /// Whether live frames are being stabilized, and nothing has failed. If not, `faults` says why.
    pub healthy: bool,
    pub faults: Vec<String>,
    /// `live`, `frozen` or `missing`.
    pub signal: &'static str,
    pub input: Option<InputStatus>,
    pub backend: Option<&'static str>,
    pub settings: Tuning,
    /// `None` while no frames are stabilized.
    pub motion: Option<Motion>,
    /// The stabilizer's own time for a frame.
    pub latency_ms: Option<Millis>,
    pub frames: FrameCounts,
    pub outages: u64,
    pub outputs: Vec<Output>,
    pub keep: Keep,
}

#[derive(Clone, Debug, Serialize)]
pub struct InputStatus {
    pub width: usize,
    pub height: usize,
    /// Nominal.
    pub fps: f64,
    /// Of video that is not live, such as SIMULATED.
    pub label: Option<&'static str>,
}

/// What a [`Change`](super::Change) can set.
#[derive(Clone, Debug, Serialize)]
pub struct Tuning {
    pub mode: Mode,
    pub smoothing: f64,
    pub crop: f64,
    pub zoom: f64,
    pub masks: Vec<Mask>,
    /// Of the first output to the network, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bitrate: Option<u32>,
    /// `None` without a record output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<bool>,
}

/// As in [`Counts`](crate::daemon::Counts).
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FrameCounts {
    pub captured: u64,
    pub damaged: u64,
    pub skipped: u64,
    pub frozen: u64,
    pub stabilized: u64,
    pub unstabilized: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Output {
    #[serde(flatten)]
    pub status: OutputStatus,
    pub written: u64,
    pub dropped: u64,
    pub withheld: u64,
    /// From capture until the output has taken the frame.
    pub latency_ms: Option<Millis>,
}

/// Percentiles of the last frames.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Millis {
    pub p50: f64,
    pub p99: f64,
}

impl Millis {
    fn of(latency: &Latency) -> Option<Self> {
        let millis = |time: Duration| time.as_micros() as f64 / 1e3;
        latency.percentiles().map(|times| Self { p50: millis(times.p50), p99: millis(times.p99) })
    }
}

impl Output {
    fn of(handle: &OutputHandle) -> Self {
        let counts = &handle.counts;
        Self {
            status: handle.status(),
            written: counts.written.get(),
            dropped: counts.dropped.get(),
            withheld: counts.withheld.get(),
            latency_ms: Millis::of(&counts.latency),
        }
    }
}

impl Camera {
    pub fn status(&self) -> Status {
        self.status_at(now())
    }

    pub(super) fn status_at(&self, now: Duration) -> Status {
        let (signal, stream, settings, counts) = (self.signal(), self.stream(), self.settings(), &self.counts);
        let limit = stream.as_ref().map_or(STUCK, |stream| stream.patience().max(STUCK));
        let last = self.live.motion();
        let motion = last.filter(|&(time, _)| signal != Signal::Missing && now < time + limit).map(|last| last.1);

        let (mut faults, handles) = (self.faults(), self.outputs());
        // With only raw outputs and no HTTP, no stabilizer is started.
        let is_only_raw = !handles.is_empty() && handles.iter().all(|handle| handle.picture == Picture::Raw);
        let trouble = match (signal, motion, last) {
            // The input has usually said why.
            (Signal::Missing | Signal::Frozen, ..) if !faults.is_empty() => None,
            (Signal::Missing, ..) => Some("no frame has come from the input"),
            (Signal::Frozen, ..) => Some("the picture is frozen"),
            (Signal::Live, None, None) if is_only_raw && self.live.geometry.get().is_none() => None,
            (Signal::Live, None, None) => Some("no frame has been stabilized yet"),
            (Signal::Live, None, Some(_)) => Some("stabilized frames have stopped"),
            (Signal::Live, Some(_), _) => None,
        };
        faults.extend(trouble.map(String::from));

        let outputs: Vec<_> = handles.iter().map(|handle| Output::of(handle)).collect();
        let settings = Tuning {
            mode: settings.mode,
            smoothing: settings.smoothing,
            crop: settings.crop,
            zoom: settings.zoom,
            masks: settings.masks,
            bitrate: handles.iter().find(|handle| handle.target.is_stream()).and_then(|handle| handle.bitrate()),
            recording: outputs.iter().filter_map(|output| output.status.recording).max(),
        };
        Status {
            name: self.name.clone(),
            healthy: faults.is_empty(),
            faults,
            signal: match signal {
                Signal::Live => "live",
                Signal::Frozen => "frozen",
                Signal::Missing => "missing",
            },
            input: stream.map(|stream| {
                let layout = stream.video.layout;
                InputStatus { width: layout.width(), height: layout.height(), fps: stream.fps(), label: stream.badge }
            }),
            backend: self.backend().map(|backend| backend.name()),
            keep: Keep::new(&self.name, &settings, &handles),
            settings,
            motion,
            latency_ms: Millis::of(&counts.stabilizer),
            frames: FrameCounts {
                captured: counts.captured.get(),
                damaged: counts.damaged.get(),
                skipped: counts.skipped.get(),
                frozen: counts.frozen.get(),
                stabilized: counts.stabilized.get(),
                unstabilized: counts.unstabilized.get(),
            },
            outages: counts.outages.get(),
            outputs,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BackendKind, Frame, Layout, PixelFormat, Settings, Stabilizer};

    #[test]
    fn a_pipeline_that_hangs_in_silence_is_not_healthy() {
        let settings = Settings { backend: BackendKind::Cpu, ..Settings::default() };
        let frame = Frame::new(Layout::packed(PixelFormat::Grey, 32, 32).unwrap());
        let stabilizer = Stabilizer::new(*frame.layout(), &settings).unwrap();
        let (camera, second) = (Camera::new("test", settings), Duration::from_secs(1));
        assert_eq!(camera.status_at(second).faults, ["no frame has come from the input"]);
        camera.state().signal = Signal::Live;
        camera.live.publish(0, &frame, None, second);
        assert_eq!(camera.status_at(second).faults, ["no frame has been stabilized yet"]);
        camera.live.publish(1, &frame, Some(&stabilizer), second);
        assert!(camera.status_at(2 * second).healthy);
        let stuck = camera.status_at(3 * second);
        assert!(!stuck.healthy && stuck.motion.is_none());
        assert_eq!(stuck.faults, ["stabilized frames have stopped"]);
    }
}
