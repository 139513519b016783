//! Records to MPEG-TS, which plays up to wherever it was cut off, in segments that each begin with a keyframe.

mod folder;
mod syncer;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gstreamer as gst;

use self::folder::Folder;
use super::courier::{Courier, POLL, Post, packets_of};
use crate::daemon::clock::{Stop, now};
use crate::daemon::config::RecordConfig;
use crate::media::Cause;
use crate::media::gst::element;

const USUAL_SEGMENT_SECONDS: u32 = 60;
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

pub struct Recorder {
    pub config: RecordConfig,
    /// How the names of its files begin.
    pub stem: String,
}

impl Courier for Recorder {
    fn deliver(&mut self, post: &mut Post, stop: &Stop) -> Result<(), Cause> {
        if !post.handle.wants_recording.load(Relaxed) {
            post.health.works();
            stop.sleep_until(now() + POLL);
            return Ok(());
        }
        let mut folder = Folder::open(&self.config.folder, &self.stem, self.config.quota.0)?;
        let result = self.record(&mut folder, post, stop);
        result.and(folder.close().map_err(Cause::from))
    }
}

impl Recorder {
    fn record(&self, folder: &mut Folder, post: &mut Post, stop: &Stop) -> Result<(), Cause> {
        let seconds = self.config.segment_seconds.map_or(USUAL_SEGMENT_SECONDS, |seconds| seconds.0);
        // Keyframes come a little early or late.
        let length = gst::ClockTime::from_mseconds(1000 * u64::from(seconds) - 100);
        let packets = post.packets(element("mpegtsmux", &[("alignment", "0")])?)?;
        let (mut began, mut synced, mut bytes) = (None, now(), Vec::new());
        let mut is_ending = false;
        loop {
            if !is_ending && (stop.is_raised() || !post.handle.wants_recording.load(Relaxed)) {
                // What is still queued comes out first.
                let _ = packets.queue.end_of_stream();
                is_ending = true;
            }
            let Some(sample) = packets.next()? else {
                if is_ending && (packets.sink.is_eos() || began.is_none()) {
                    return Ok(());
                }
                continue;
            };
            for packet in packets_of(&sample) {
                let time = packet.pts().unwrap_or_default();
                let is_due = began.is_none_or(|began| time >= began + length || folder.is_segment_full());
                if is_due && !packet.flags().contains(gst::BufferFlags::DELTA_UNIT) {
                    folder.write(&bytes)?;
                    bytes.clear();
                    folder.begin_segment(&tables(&sample)?)?;
                    began = Some(time);
                }
                if began.is_some() {
                    bytes.extend_from_slice(&packet.map_readable()?);
                }
            }
            folder.write(&bytes)?;
            bytes.clear();
            if now() >= synced + SYNC_INTERVAL && folder.begin_sync()? {
                synced = now();
                post.works();
            } else if began.is_some() {
                post.handle.is_active.store(true, Relaxed);
            }
        }
    }
}

/// The tables that tell a player what the file holds.
fn tables(sample: &gst::Sample) -> Result<Vec<u8>, Cause> {
    let header = sample.caps().and_then(|caps| caps.structure(0)?.get::<gst::ArrayRef>("streamheader").ok());
    let mut bytes = Vec::new();
    for table in header.iter().flat_map(|header| header.iter()).filter_map(|value| value.get::<gst::Buffer>().ok()) {
        bytes.extend_from_slice(&table.map_readable()?);
    }
    Ok(bytes)
}
