//! One camera as a MAVLink component: the commands that it takes, and what it sends unasked.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use mavlink::MavHeader;
use mavlink::dialects::common::MavCmd::{self, *};
use mavlink::dialects::common::MavResult::{self, *};
use mavlink::dialects::common::{COMMAND_ACK_DATA, MavMessage, MavSeverity};

use super::TICK;
use super::messages::{self, Outbox};
use super::reporter::Reporter;
use super::streams::Advertiser;
use crate::Settings;
use crate::daemon::camera::{Camera, OutputHandle};
use crate::daemon::clock;
use crate::daemon::control::Change;
use crate::daemon::error::Result;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// For this long after the start, that no frame has come yet is no news.
const SETTLING: Duration = Duration::from_secs(3);
/// One step of the zoom multiplies it by this.
const ZOOM_STEP: f64 = 1.25;

// The messages that can be asked for.
const CAMERA_INFORMATION: u32 = 259;
const CAMERA_SETTINGS: u32 = 260;
const STORAGE_INFORMATION: u32 = 261;
const CAPTURE_STATUS: u32 = 262;
const STREAM_INFORMATION: u32 = 269;
const STREAM_STATUS: u32 = 270;

pub struct Command {
    pub id: MavCmd,
    pub parameters: [f32; 2],
    pub sender: MavHeader,
    pub is_broadcast: bool,
    /// Ours, on the link that it came by.
    pub own_address: Option<IpAddr>,
}

/// What follows the acknowledgement, or why the command is refused.
type Answer = std::result::Result<Vec<MavMessage>, MavResult>;

pub struct Component {
    pub id: u8,
    pub outbox: Outbox,
    camera: Arc<Camera>,
    streams: Vec<Arc<OutputHandle>>,
    advertiser: Advertiser,
    reporter: Reporter,
    started: Duration,
    next_heartbeat: Duration,
    /// Doublings a second, while a zoom button is held.
    zoom_rate: f64,
    told_zoom: f64,
    recording_since: Option<Duration>,
    /// Whether the ground station wants the capture status with each heartbeat while recording.
    repeats_status: bool,
}

impl Component {
    pub fn new(id: u8, camera: &Arc<Camera>, advertiser: &Advertiser) -> Result<Self> {
        Ok(Self {
            id,
            outbox: Outbox::default(),
            camera: camera.clone(),
            streams: advertiser.streams(camera)?,
            advertiser: advertiser.clone(),
            reporter: Reporter::new(&camera.name),
            started: clock::now(),
            next_heartbeat: Duration::ZERO,
            zoom_rate: 0.0,
            told_zoom: camera.settings().zoom,
            recording_since: None,
            repeats_status: false,
        })
    }

    pub fn tick(&mut self, now: Duration) {
        // It stops at either end, in case the command to stop is lost.
        let zoom = self.camera.settings().zoom * (self.zoom_rate * TICK.as_secs_f64()).exp2();
        if self.zoom_rate != 0.0 && (self.set_zoom(zoom).is_err() || !Settings::ZOOM.contains(&zoom)) {
            self.zoom_rate = 0.0;
        }
        // The page and `evenkeel ctl` change these too.
        if self.camera.settings().zoom != self.told_zoom {
            let settings = self.settings();
            self.outbox.extend([settings]);
        }
        let is_writing = |output: &Arc<OutputHandle>| output.status().recording.is_some() && output.status().active;
        let is_recording = self.camera.outputs().iter().any(is_writing);
        let is_beat = now + TICK / 2 >= self.next_heartbeat;
        if is_recording != self.recording_since.is_some() || is_beat && is_recording && self.repeats_status {
            self.recording_since = is_recording.then(|| self.recording_since.unwrap_or(now));
            self.outbox.extend([self.capture_status(now)]);
        }
        if is_beat {
            self.outbox.extend([messages::heartbeat()]);
            if now >= self.started + SETTLING {
                self.outbox.extend(self.reporter.update(self.camera.status().faults, now));
            }
            self.next_heartbeat = now + HEARTBEAT_INTERVAL;
        }
    }

    #[allow(deprecated, reason = "ground stations still send the older requests")]
    pub fn obey(&mut self, command: &Command, now: Duration) {
        let [first, second] = command.parameters;
        let mut request = |message, index: f32| self.request(message, index as usize, command, now);
        let answer = match command.id {
            MAV_CMD_REQUEST_MESSAGE => request(first as u32, second),
            MAV_CMD_REQUEST_CAMERA_INFORMATION => request(CAMERA_INFORMATION, 0.0),
            MAV_CMD_REQUEST_CAMERA_SETTINGS => request(CAMERA_SETTINGS, 0.0),
            MAV_CMD_REQUEST_STORAGE_INFORMATION => request(STORAGE_INFORMATION, 0.0),
            MAV_CMD_REQUEST_CAMERA_CAPTURE_STATUS => request(CAPTURE_STATUS, 0.0),
            MAV_CMD_REQUEST_VIDEO_STREAM_INFORMATION => request(STREAM_INFORMATION, first),
            MAV_CMD_REQUEST_VIDEO_STREAM_STATUS => request(STREAM_STATUS, first),
            MAV_CMD_SET_CAMERA_ZOOM => self.zoom(first, second.into()),
            MAV_CMD_VIDEO_START_CAPTURE => self.record(true).inspect(|_| self.repeats_status = second > 0.0),
            MAV_CMD_VIDEO_STOP_CAPTURE => self.record(false),
            // Streams always run, for others may be watching, and video is the only mode.
            MAV_CMD_VIDEO_START_STREAMING | MAV_CMD_VIDEO_STOP_STREAMING => Ok(Vec::new()),
            MAV_CMD_SET_CAMERA_MODE if second == 1.0 => Ok(Vec::new()),
            _ => Err(MAV_RESULT_UNSUPPORTED),
        };
        // A refusal of what was meant for the autopilot would pass for the autopilot's.
        if command.is_broadcast && answer == Err(MAV_RESULT_UNSUPPORTED) {
            return;
        }
        self.outbox.extend([MavMessage::COMMAND_ACK(COMMAND_ACK_DATA {
            command: command.id,
            result: answer.as_ref().err().copied().unwrap_or(MAV_RESULT_ACCEPTED),
            target_system: command.sender.system_id as _,
            target_component: command.sender.component_id,
            ..Default::default()
        })]);
        self.outbox.extend(answer.unwrap_or_default());
    }

    /// Index 0 asks for every stream.
    fn request(&mut self, message: u32, index: usize, command: &Command, now: Duration) -> Answer {
        let (camera, count) = (&self.camera, self.streams.len());
        let streams = self.streams.iter().zip(1..).filter(|&(_, id)| [0, usize::from(id)].contains(&index));
        let streams = streams.map(|(stream, id)| (stream, messages::stream_status(camera, stream, id)));
        let inform = |(stream, status): (&Arc<OutputHandle>, _)| {
            messages::stream_information(stream, status, count as u8, self.advertiser.uri(stream, command.own_address))
        };
        let answer = match message {
            CAMERA_INFORMATION => vec![messages::camera_information(camera, count > 0)],
            STORAGE_INFORMATION => vec![messages::storage_information(camera)],
            STREAM_INFORMATION => streams.map(inform).collect(),
            STREAM_STATUS => streams.map(|(_, status)| MavMessage::VIDEO_STREAM_STATUS(status)).collect(),
            CAPTURE_STATUS => vec![self.capture_status(now)],
            CAMERA_SETTINGS => vec![messages::camera_settings(camera.settings().zoom)],
            _ => return Err(MAV_RESULT_UNSUPPORTED),
        };
        if answer.is_empty() { Err(MAV_RESULT_DENIED) } else { Ok(answer) }
    }

    /// The kinds are a step, a rate, and a share of the whole range, on which equal steps look alike.
    fn zoom(&mut self, kind: f32, value: f64) -> Answer {
        let (zoom, pace) = (self.camera.settings().zoom, value.clamp(-1.0, 1.0));
        let (zoom, rate) = match kind {
            _ if !value.is_finite() => return Err(MAV_RESULT_DENIED),
            0.0 => (zoom * ZOOM_STEP.powf(pace), 0.0),
            1.0 => (zoom, pace),
            2.0 if (0.0..=100.0).contains(&value) => (Settings::ZOOM.end().powf(value / 100.0), 0.0),
            _ => return Err(MAV_RESULT_DENIED),
        };
        self.set_zoom(zoom).map_err(|_| MAV_RESULT_FAILED)?;
        self.zoom_rate = rate;
        Ok(vec![self.settings()])
    }

    fn set_zoom(&self, zoom: f64) -> Result<()> {
        let zoom = zoom.clamp(*Settings::ZOOM.start(), *Settings::ZOOM.end());
        self.camera.apply(&Change { zoom: Some(zoom), ..Change::default() })
    }

    /// The status follows when frames really reach the disk, or no longer do.
    fn record(&mut self, on: bool) -> Answer {
        self.camera.apply(&Change { recording: Some(on), ..Change::default() }).map(|()| Vec::new()).map_err(|error| {
            self.outbox.extend(self.reporter.say(MavSeverity::MAV_SEVERITY_WARNING, &error.to_string()));
            MAV_RESULT_DENIED
        })
    }

    fn settings(&mut self) -> MavMessage {
        self.told_zoom = self.camera.settings().zoom;
        messages::camera_settings(self.told_zoom)
    }

    fn capture_status(&self, now: Duration) -> MavMessage {
        messages::capture_status(&self.camera, self.recording_since.map(|since| now - since))
    }
}
