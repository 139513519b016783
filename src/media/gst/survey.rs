//! Finds out what tracks a container has, by demuxing until each has shown its first packets.

use std::sync::Arc;

use crossbeam_channel::{Sender, bounded, select};
use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer::{PadProbeReturn, PadProbeType};
use parking_lot::Mutex;

use super::input::{Track, parser};
use super::{Pipeline, add_chain, element, on_new_pad, pad, time_on};
use crate::media::Cause;

/// Enough to tell a frame rate from, and to get past the headers of audio.
const PACKETS: usize = 32;

struct Survey {
    tracks: Vec<Entry>,
    /// The demuxer has added all its pads.
    complete: bool,
    done: Sender<()>,
}

struct Entry {
    track: Track,
    /// Packets yet to see.
    wanted: usize,
    /// An audio or video track that has had no packet.
    empty: bool,
}

/// Plays `pipeline`, which holds `demuxer`, for as long as it takes. Empty tracks are left out.
pub fn survey(pipeline: &Pipeline, demuxer: &gst::Element) -> Result<Vec<Track>, Cause> {
    let (done, finished) = bounded(1);
    let survey = Arc::new(Mutex::new(Survey { tracks: Vec::new(), complete: false, done }));
    demuxer.connect_no_more_pads({
        let survey = survey.clone();
        move |_| {
            let mut survey = survey.lock();
            survey.complete = true;
            survey.tell_if_done();
        }
    });
    on_new_pad(demuxer, {
        let survey = survey.clone();
        move |bin, pad| watch(&survey, bin, pad)
    });
    pipeline.play()?;
    select! {
        recv(finished) -> _ => {}
        recv(pipeline.ended) -> end => end.unwrap_or(Ok(()))?,
    }
    let tracks = &survey.lock().tracks;
    for entry in tracks.iter().filter(|entry| entry.empty && entry.track.is_audio()) {
        tracing::warn!("the track {} is left out: it has nothing to play", entry.track.pad);
    }
    Ok(tracks.iter().filter(|entry| !entry.empty).map(|entry| entry.track.clone()).collect())
}

impl Survey {
    fn tell_if_done(&self) {
        if self.complete && self.tracks.iter().all(|entry| entry.wanted == 0) {
            let _ = self.done.try_send(());
        }
    }
}

fn watch(survey: &Arc<Mutex<Survey>>, bin: &gst::Bin, source: &gst::Pad) -> Result<(), Cause> {
    let caps = source.current_caps().unwrap_or_else(|| source.query_caps(None));
    let sink = element("fakesink", &[("sync", "false"), ("async", "false")])?;
    let chain: Vec<_> = parser(&caps)?.into_iter().chain([sink.clone()]).collect();
    let start = add_chain(bin, &chain)?;

    let track = Track::new(&source.name(), caps);
    // A subtitle may be an hour in coming, and is only to be named.
    let empty = track.is_video() || track.is_audio();
    let index = {
        let tracks = &mut survey.lock().tracks;
        tracks.push(Entry { track, wanted: if empty { PACKETS } else { 0 }, empty });
        tracks.len() - 1
    };
    let note = |note: fn(&mut Entry, &gst::Pad, &gst::PadProbeInfo)| {
        let survey = survey.clone();
        move |pad: &gst::Pad, info: &mut gst::PadProbeInfo| {
            let mut survey = survey.lock();
            if survey.tracks[index].wanted > 0 {
                note(&mut survey.tracks[index], pad, info);
                survey.tell_if_done();
            }
            PadProbeReturn::Ok
        }
    };
    // Times are taken before the parser, which drops the packets that come before the start.
    start.add_probe(PadProbeType::BUFFER, note(note_time));
    pad(&sink, "sink").add_probe(PadProbeType::BUFFER | PadProbeType::EVENT_DOWNSTREAM, note(note_packet));
    Ok(source.link(&start).map(drop)?)
}

fn note_time(entry: &mut Entry, pad: &gst::Pad, info: &gst::PadProbeInfo) {
    let packet = info.buffer().filter(|buffer| !buffer.flags().contains(gst::BufferFlags::HEADER));
    let Some(packet) = packet else { return };
    let track = &mut entry.track;
    track.times.extend(time_on(pad, packet));
    track.first_stamp = track.first_stamp.into_iter().chain(packet.pts().or(packet.dts())).min();
}

fn note_packet(entry: &mut Entry, pad: &gst::Pad, info: &gst::PadProbeInfo) {
    match info.event().map(|event| event.view()) {
        Some(gst::EventView::Tag(tags)) => entry.track.tags.make_mut().insert(tags.tag(), gst::TagMergeMode::Keep),
        Some(gst::EventView::Eos(_)) => entry.wanted = 0,
        Some(_) => {}
        None => {
            entry.wanted -= 1;
            if let Some(caps) = pad.current_caps().filter(|_| std::mem::take(&mut entry.empty)) {
                entry.track.caps = caps;
            }
        }
    }
}
