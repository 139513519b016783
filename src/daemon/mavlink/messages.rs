//! What a camera says of itself.

use std::time::Duration;

use mavlink::dialects::common::*;

use crate::Settings;
use crate::daemon::camera::{Camera, OutputHandle, Stream, Target};
use crate::daemon::clock::now;
use crate::daemon::config::{Codec, Fps};
use crate::daemon::disk;

const MIB: f32 = (1 << 20) as f32;

/// Messages that wait to be sent, each with its sequence number.
#[derive(Default)]
pub struct Outbox {
    messages: Vec<(u8, MavMessage)>,
    sequence: u8,
}

impl Outbox {
    pub fn take(&mut self) -> Vec<(u8, MavMessage)> {
        std::mem::take(&mut self.messages)
    }
}

impl Extend<MavMessage> for Outbox {
    fn extend<I: IntoIterator<Item = MavMessage>>(&mut self, messages: I) {
        for message in messages {
            self.messages.push((self.sequence, message));
            self.sequence = self.sequence.wrapping_add(1);
        }
    }
}

pub fn heartbeat() -> MavMessage {
    MavMessage::HEARTBEAT(HEARTBEAT_DATA {
        custom_mode: 0,
        mavtype: MavType::MAV_TYPE_CAMERA,
        autopilot: MavAutopilot::MAV_AUTOPILOT_INVALID,
        base_mode: MavModeFlag::empty(),
        system_status: MavState::MAV_STATE_ACTIVE,
        mavlink_version: 3,
    })
}

pub fn camera_information(camera: &Camera, has_streams: bool) -> MavMessage {
    // Older versions of Mission Planner ask for streams only if the camera can record.
    let mut flags = CameraCapFlags::CAMERA_CAP_FLAGS_CAPTURE_VIDEO | CameraCapFlags::CAMERA_CAP_FLAGS_HAS_BASIC_ZOOM;
    flags.set(CameraCapFlags::CAMERA_CAP_FLAGS_HAS_VIDEO_STREAM, has_streams);
    let layout = camera.stream().map(|stream| stream.video.layout);
    let version =
        [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"), env!("CARGO_PKG_VERSION_PATCH"), "0"];
    MavMessage::CAMERA_INFORMATION(CAMERA_INFORMATION_DATA {
        time_boot_ms: boot_millis(),
        vendor_name: text("evenkeel"),
        model_name: text(&camera.name),
        firmware_version: u32::from_le_bytes(version.map(|part| part.parse().unwrap_or(0))),
        focal_length: f32::NAN,
        sensor_size_h: f32::NAN,
        sensor_size_v: f32::NAN,
        resolution_h: layout.map_or(0, |layout| layout.width() as u16),
        resolution_v: layout.map_or(0, |layout| layout.height() as u16),
        flags,
        ..Default::default()
    })
}

pub fn camera_settings(zoom: f64) -> MavMessage {
    MavMessage::CAMERA_SETTINGS(CAMERA_SETTINGS_DATA {
        time_boot_ms: boot_millis(),
        mode_id: CameraMode::CAMERA_MODE_VIDEO,
        zoomLevel: (100.0 * zoom.log(*Settings::ZOOM.end())) as f32,
        focusLevel: f32::NAN,
        ..Default::default()
    })
}

/// `recording` is how long it has been.
pub fn capture_status(camera: &Camera, recording: Option<Duration>) -> MavMessage {
    MavMessage::CAMERA_CAPTURE_STATUS(CAMERA_CAPTURE_STATUS_DATA {
        time_boot_ms: boot_millis(),
        video_status: recording.is_some().into(),
        recording_time_ms: recording.unwrap_or_default().as_millis() as u32,
        available_capacity: space(camera).map_or(0.0, |space| space.free as f32 / MIB),
        ..Default::default()
    })
}

pub fn storage_information(camera: &Camera) -> MavMessage {
    let space = space(camera);
    let [total, free] = space.map_or([0; 2], |space| [space.total, space.free]).map(|bytes| bytes as f32 / MIB);
    MavMessage::STORAGE_INFORMATION(STORAGE_INFORMATION_DATA {
        time_boot_ms: boot_millis(),
        storage_id: 1,
        storage_count: 1,
        status: space.map_or(StorageStatus::STORAGE_STATUS_NOT_SUPPORTED, |_| StorageStatus::STORAGE_STATUS_READY),
        total_capacity: total,
        used_capacity: total - free,
        available_capacity: free,
        storage_usage: StorageUsageFlag::empty(),
        ..Default::default()
    })
}

/// `id` counts from 1.
pub fn stream_status(camera: &Camera, stream: &OutputHandle, id: u8) -> VIDEO_STREAM_STATUS_DATA {
    let (width, height) = stream.size().unwrap_or_default();
    let mut flags = VideoStreamStatusFlags::empty();
    flags.set(VideoStreamStatusFlags::VIDEO_STREAM_STATUS_FLAGS_RUNNING, stream.status().active);
    VIDEO_STREAM_STATUS_DATA {
        stream_id: id,
        flags,
        framerate: camera.stream().as_ref().map_or(Fps::USUAL, Stream::fps) as f32,
        resolution_h: width as u16,
        resolution_v: height as u16,
        bitrate: 1000 * stream.bitrate().unwrap_or(0),
        ..Default::default()
    }
}

pub fn stream_information(
    stream: &OutputHandle,
    status: VIDEO_STREAM_STATUS_DATA,
    count: u8,
    (mavtype, uri): (VideoStreamType, String),
) -> MavMessage {
    let VIDEO_STREAM_STATUS_DATA { stream_id, flags, framerate, resolution_h, resolution_v, bitrate, .. } = status;
    MavMessage::VIDEO_STREAM_INFORMATION(VIDEO_STREAM_INFORMATION_DATA {
        stream_id,
        count,
        mavtype,
        flags,
        framerate,
        resolution_h,
        resolution_v,
        bitrate,
        // QGroundControl tells streams apart by their names.
        name: text(&format!("{} ({})", stream.picture.name(), stream.counts.name)),
        uri: text(&uri),
        encoding: match stream.codec {
            Some(Codec::H265) => VideoStreamEncoding::VIDEO_STREAM_ENCODING_H265,
            _ => VideoStreamEncoding::VIDEO_STREAM_ENCODING_H264,
        },
        ..Default::default()
    })
}

/// Of the disk that is recorded to. Its folder is made only when recording begins.
fn space(camera: &Camera) -> Option<disk::Space> {
    camera.outputs().iter().find_map(|output| {
        let Target::Record(folder) = &output.target else { return None };
        std::path::absolute(folder).ok()?.ancestors().find_map(|folder| disk::space(folder).ok())
    })
}

/// Ground stations read on until a zero, so there always is one.
fn text<const N: usize, T: From<[u8; N]>>(words: &str) -> T {
    let mut bytes = [0; N];
    bytes.iter_mut().take(N - 1).zip(words.bytes()).for_each(|(to, from)| *to = from);
    bytes.into()
}

fn boot_millis() -> u32 {
    now().as_millis() as u32
}
