//! A container and its tracks.
//!
//! Each track that is wanted gets a demuxer of its own, which reads the file at that track's pace and drops the rest.
//! So nothing queues and nothing deadlocks, however the file is interleaved and however far an encoder lags.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Sender, bounded, select};
use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer::{PadProbeReturn, PadProbeType};

use super::{Pipeline, add_chain, element, factories, field, media_type, on_new_pad, pad, running_time, segment_of};
use crate::media::Cause;

/// Bytes at the start of a file from which its type is told.
const HEAD: u64 = 256 * 1024;
/// Packets of video whose times give the frame rate, where the container states none.
const RATE_PACKETS: usize = 64;

#[derive(Clone, Debug)]
pub struct Track {
    /// The name of the demuxer's pad.
    pub pad: String,
    /// As they are after the track's [`parser`].
    pub caps: gst::Caps,
    pub tags: gst::TagList,
    /// The running times of the first few packets, in nanoseconds, as stored.
    pub times: Vec<i64>,
}

impl Track {
    pub fn is_video(&self) -> bool {
        is_video(&self.caps)
    }

    pub fn is_audio(&self) -> bool {
        media_type(&self.caps).starts_with("audio/") || self.pad.starts_with("audio")
    }
}

fn is_video(caps: &gst::Caps) -> bool {
    ["video/", "image/"].iter().any(|kind| media_type(caps).starts_with(kind))
}

pub struct Input {
    file: File,
    /// `None` for a bare video stream.
    demuxer: Option<gst::ElementFactory>,
    pub tracks: Vec<Track>,
    pub duration: Option<Duration>,
}

impl Input {
    pub fn open(file: File) -> Result<Self, Cause> {
        super::init()?;
        let mut head = vec![0; file.metadata()?.len().min(HEAD) as usize];
        file.read_exact_at(&mut head, 0)?;
        let (likelihood, caps) = gst::SliceTypeFind::type_find(head);
        let caps = caps.filter(|_| likelihood >= gst::TypeFindProbability::Possible);
        let caps = caps.ok_or_else(|| Cause::new("it is not a video in any known format"))?;
        // Playlists and session descriptions have demuxers too, which would fetch whatever they name.
        let local = |factory: &gst::ElementFactory| {
            !factory.klass().contains("Adaptive") && !factory.klass().contains("Network")
        };
        let demuxer = factories(gst::ElementFactoryType::DEMUXER, &caps).into_iter().find(local);
        let mut input = Self { file, demuxer, tracks: Vec::new(), duration: None };
        if input.demuxer.is_some() {
            input.survey()?;
        } else if media_type(&caps).starts_with("video/") {
            input.tracks.push(Track { pad: "src".into(), caps, tags: gst::TagList::new(), times: Vec::new() });
        } else {
            return Err(Cause(format!("it is not a video, but {}", media_type(&caps))));
        }
        Ok(input)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// The track that is stabilized.
    pub fn video(&self) -> Result<&Track, Cause> {
        self.tracks.iter().find(|track| track.is_video()).ok_or_else(|| Cause::new("it has no video track"))
    }

    /// Adds to `bin` a source of one track's packets, and links it to `sink`.
    pub fn feed(&self, track: &Track, bin: &gst::Bin, sink: gst::Pad) -> Result<(), Cause> {
        let source = self.add_source(bin)?;
        if self.demuxer.is_none() {
            return Ok(pad(&source, "src").link(&sink).map(drop)?);
        }
        let (wanted, known) =
            (track.pad.clone(), self.tracks.iter().map(|track| track.pad.clone()).collect::<Vec<_>>());
        let complete = Arc::new(AtomicBool::new(false));
        source.connect_no_more_pads({
            let complete = complete.clone();
            move |_| complete.store(true, Ordering::Relaxed)
        });
        on_new_pad(&source, move |_, pad| {
            if complete.load(Ordering::Relaxed) && !known.iter().any(|name| *name == pad.name()) {
                return Err(Cause::new("its tracks change in the middle of the file"));
            }
            if pad.name() != wanted {
                pad.add_probe(PadProbeType::BUFFER | PadProbeType::BUFFER_LIST, |_, _| PadProbeReturn::Drop);
                return Ok(());
            }
            // Gaps tell that other tracks are ahead, which matters only where tracks share a demuxer.
            pad.add_probe(PadProbeType::EVENT_DOWNSTREAM, |_, info| match info.event().map(|event| event.type_()) {
                Some(gst::EventType::Gap) => PadProbeReturn::Drop,
                _ => PadProbeReturn::Ok,
            });
            Ok(pad.link(&sink).map(drop)?)
        });
        Ok(())
    }

    /// Returns the demuxer, or the file source where there is none.
    fn add_source(&self, bin: &gst::Bin) -> Result<gst::Element, Cause> {
        // By descriptor: GStreamer takes only UTF-8 names, and a name can come to mean another file.
        let source = element("filesrc", &[("location", &format!("/proc/self/fd/{}", self.file.as_raw_fd()))])?;
        bin.add(&source)?;
        let Some(demuxer) = &self.demuxer else { return Ok(source) };
        let demuxer = demuxer.create().build()?;
        bin.add(&demuxer)?;
        source.link(&demuxer)?;
        Ok(demuxer)
    }

    /// Demuxes until every track has shown its first packets. Tracks without any are left out.
    fn survey(&mut self) -> Result<(), Cause> {
        let pipeline = Pipeline::new();
        let demuxer = self.add_source(pipeline.bin.upcast_ref())?;
        let (done, finished) = bounded(1);
        let survey = Arc::new(Mutex::new(Survey { tracks: Vec::new(), waiting: 0, complete: false, done }));
        demuxer.connect_no_more_pads({
            let survey = survey.clone();
            move |_| update(&survey, |survey| survey.complete = true)
        });
        on_new_pad(&demuxer, {
            let survey = survey.clone();
            move |bin, pad| watch(&survey, bin, pad)
        });
        pipeline.play()?;
        select! {
            recv(finished) -> _ => {}
            recv(pipeline.ended) -> end => end.unwrap_or(Ok(()))?,
        }
        self.duration =
            demuxer.src_pads().iter().find_map(|pad| pad.query_duration::<gst::ClockTime>()).map(Into::into);
        drop(pipeline);
        update(&survey, |survey| self.tracks = survey.tracks.drain(..).flatten().collect());
        Ok(())
    }
}

struct Survey {
    tracks: Vec<Option<Track>>,
    /// Tracks that have more to show.
    waiting: usize,
    /// The demuxer has added all its pads.
    complete: bool,
    done: Sender<()>,
}

fn update<T>(survey: &Mutex<Survey>, change: impl FnOnce(&mut Survey) -> T) -> T {
    let mut survey = survey.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let result = change(&mut survey);
    if survey.complete && survey.waiting == 0 {
        let _ = survey.done.try_send(());
    }
    result
}

/// Enters a new pad's track into the survey, once packets come from it.
fn watch(survey: &Arc<Mutex<Survey>>, bin: &gst::Bin, source: &gst::Pad) -> Result<(), Cause> {
    let caps = source.current_caps().unwrap_or_else(|| source.query_caps(None));
    let sink = element("fakesink", &[("sync", "false"), ("async", "false")])?;
    let chain: Vec<_> = parser(&caps)?.into_iter().chain([sink.clone()]).collect();
    source.link(&add_chain(bin, &chain)?)?;

    let track = Track { pad: source.name().into(), caps, tags: gst::TagList::new(), times: Vec::new() };
    let packets = if track.is_video() { RATE_PACKETS } else { usize::from(track.is_audio()) };
    let index = update(survey, |survey| {
        survey.waiting += usize::from(packets > 0);
        // A subtitle may be an hour in coming, and is only to be named.
        survey.tracks.push((packets == 0).then(|| track.clone()));
        survey.tracks.len() - 1
    });
    let (survey, state) = (survey.clone(), Mutex::new((track, 0)));
    pad(&sink, "sink").add_probe(PadProbeType::BUFFER | PadProbeType::EVENT_DOWNSTREAM, move |pad, info| {
        let (track, seen) = &mut *state.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if *seen >= packets {
            return PadProbeReturn::Remove;
        }
        match (info.buffer(), info.event().map(|event| event.view())) {
            (Some(buffer), _) => {
                *seen += 1;
                track.caps = pad.current_caps().unwrap_or_else(|| track.caps.clone());
                track.times.extend(segment_of(pad).and_then(|segment| running_time(&segment, buffer)));
                update(&survey, |survey| survey.tracks[index] = Some(track.clone()));
            }
            (_, Some(gst::EventView::Tag(tags))) => track.tags.make_mut().insert(tags.tag(), gst::TagMergeMode::Keep),
            (_, Some(gst::EventView::Eos(_))) => *seen = packets,
            _ => {}
        }
        if *seen == packets {
            update(&survey, |survey| survey.waiting -= 1);
        }
        PadProbeReturn::Ok
    });
    Ok(())
}

/// For audio that some containers store unframed: the element that frames it, and tells what it is exactly.
pub fn parser(caps: &gst::Caps) -> Result<Option<gst::Element>, Cause> {
    let name = match media_type(caps) {
        "audio/mpeg" if field(caps, "mpegversion") == Some(1) => "mpegaudioparse",
        "audio/mpeg" => "aacparse",
        "audio/x-ac3" | "audio/x-eac3" | "audio/x-private1-ac3" => "ac3parse",
        "audio/x-dts" => "dcaparse",
        _ => return Ok(None),
    };
    element(name, &[]).map(Some)
}
