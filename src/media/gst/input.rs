//! A container and its tracks.
//!
//! Each track that is wanted gets a demuxer of its own, which reads the file at that track's pace and drops the rest.
//! So nothing queues and nothing deadlocks, however the file is interleaved and however far an encoder lags.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer::{PadProbeReturn, PadProbeType};

use super::survey::survey;
use super::{DISCARD, Pipeline, element, factories, field, is_h26x, media_type, on_new_pad, pad};
use crate::media::Cause;
use crate::media::container::{iso, matroska};

type TimeSegment = gst::FormattedSegment<gst::ClockTime>;

/// Bytes at the start of a file from which its type is told.
const HEAD: u64 = 256 * 1024;
/// Several times that of any codec.
const LONGEST_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Track {
    /// The name of the demuxer's pad.
    pub pad: String,
    /// As they are after the track's [`parser`].
    pub caps: gst::Caps,
    pub tags: gst::TagList,
    /// The running times of the first few packets, in nanoseconds, in the order they are stored.
    pub times: Vec<i64>,
    /// The least time stamp among them.
    pub first_stamp: Option<gst::ClockTime>,
    /// How much later its stamps are than what they stamp is heard.
    delay: gst::ClockTime,
}

impl Track {
    pub fn new(pad: &str, caps: gst::Caps) -> Self {
        let (tags, delay) = (gst::TagList::new(), gst::ClockTime::ZERO);
        Self { pad: pad.into(), caps, tags, times: Vec::new(), first_stamp: None, delay }
    }

    pub fn is_video(&self) -> bool {
        ["video/", "image/"].iter().any(|kind| media_type(&self.caps).starts_with(kind))
    }

    pub fn is_audio(&self) -> bool {
        media_type(&self.caps).starts_with("audio/") || self.pad.starts_with("audio")
    }
}

pub struct Input {
    file: File,
    /// `None` for a bare video stream.
    demuxer: Option<gst::ElementFactory>,
    pub tracks: Vec<Track>,
    pub duration: Option<Duration>,
    /// The earliest time stamp of any track, which is to be time zero. Demuxers take the first that they come across,
    /// and clip what is earlier. `None` for MP4 and MOV, whose edits place each track.
    origin: Option<gst::ClockTime>,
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
        let mut input = Self { file, demuxer, tracks: Vec::new(), duration: None, origin: None };
        if input.demuxer.is_some() {
            input.find_tracks()?;
        } else if media_type(&caps).starts_with("video/") {
            input.tracks.push(Track::new("src", caps));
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

    /// Elsewhere a packet may be a piece of a frame, a header, or a reference that is never shown.
    pub fn has_a_packet_per_frame(&self, track: &Track) -> bool {
        let framed = self.is_read_by("qtdemux") || self.is_read_by("matroskademux");
        framed && !matches!(media_type(&track.caps), "video/x-vp8" | "video/x-theora")
    }

    pub fn is_read_by(&self, name: &str) -> bool {
        self.demuxer.as_ref().is_some_and(|demuxer| demuxer.name() == name)
    }

    /// When a track begins, in nanoseconds. Negative if an edit list or a delay hides its first packets.
    pub fn start(&self, track: &Track) -> i64 {
        match self.origin.zip(track.first_stamp) {
            Some((origin, first)) => (first - origin).nseconds() as i64 - track.delay.nseconds() as i64,
            None => track.times.iter().copied().min().unwrap_or(0),
        }
    }

    /// Adds to `bin` a source of one track's packets, `lead` nanoseconds late, and links it to `sink`.
    pub fn feed(&self, track: &Track, lead: i64, bin: &gst::Bin, sink: gst::Pad) -> Result<(), Cause> {
        let source = self.add_source(bin)?;
        let endless = track.is_video() && iso::is_unedited(&self.file)?;
        let origin = self.origin.map(|origin| origin + track.delay);
        let timing = Timing { origin, lead: gst::ClockTime::from_nseconds(lead as u64), endless };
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
                pad.add_probe(PadProbeType::BUFFER | PadProbeType::BUFFER_LIST, |_, _| DISCARD);
                return Ok(());
            }
            mend_events(pad, timing);
            Ok(pad.link(&sink).map(drop)?)
        });
        Ok(())
    }

    /// Returns the demuxer, or the file's source where there is none.
    fn add_source(&self, bin: &gst::Bin) -> Result<gst::Element, Cause> {
        // By descriptor: GStreamer takes only UTF-8 names, and a name can come to mean another file.
        let source = element("filesrc", &[("location", &format!("/proc/self/fd/{}", self.file.as_raw_fd()))])?;
        bin.add(&source)?;
        let Some(demuxer) = &self.demuxer else { return Ok(source) };
        // qtdemux 1.22 holds a packet's time in the media against the length of the edited movie, so it cuts the end off
        // a track whose start is hidden: most of the sound of a trimmed clip. With no length, it follows the edits.
        if let Some((bytes, _)) = iso::movie_length(&self.file)? {
            blank(&pad(&source, "src"), bytes);
        }
        let demuxer = demuxer.create().build()?;
        bin.add(&demuxer)?;
        source.link(&demuxer)?;
        Ok(demuxer)
    }

    fn find_tracks(&mut self) -> Result<(), Cause> {
        let pipeline = Pipeline::new();
        let demuxer = self.add_source(pipeline.bin.upcast_ref())?;
        self.tracks = survey(&pipeline, &demuxer)?;
        let queried = demuxer.src_pads().iter().find_map(|pad| pad.query_duration::<gst::ClockTime>());
        self.duration = queried.map(Into::into);
        match iso::movie_length(&self.file)? {
            Some((_, length)) => self.duration = length.or(self.duration),
            None => self.origin = self.tracks.iter().filter_map(|track| track.first_stamp).min(),
        }
        if self.is_read_by("matroskademux") {
            self.find_delays()?;
        }
        Ok(())
    }

    /// matroskademux heeds a codec's delay only for Opus, and FFmpeg states one for AAC, AC-3 and MP3 too.
    fn find_delays(&mut self) -> Result<(), Cause> {
        for (number, delay) in matroska::audio_delays(&self.file)?.into_iter().enumerate() {
            let track = self.tracks.iter_mut().find(|track| track.pad == format!("audio_{number}"));
            if let Some(track) = track.filter(|track| media_type(&track.caps) != "audio/x-opus") {
                // Rounded as the stamps are, so that the first packet that is heard starts at zero.
                track.delay =
                    gst::ClockTime::from_mseconds((delay.min(LONGEST_DELAY).as_secs_f64() * 1e3).round() as u64);
            }
        }
        Ok(())
    }
}

/// Makes a range of the file read as zeros.
fn blank(source: &gst::Pad, range: Range<u64>) {
    source.add_probe(PadProbeType::PULL | PadProbeType::BUFFER, move |_, info| {
        let Some(buffer) = info.buffer_mut() else { return PadProbeReturn::Ok };
        let offset = buffer.offset();
        let (start, end) = (range.start.max(offset), range.end.min(offset.saturating_add(buffer.size() as u64)));
        if start < end
            && let Ok(mut bytes) = buffer.make_mut().map_writable()
        {
            bytes[(start - offset) as usize..(end - offset) as usize].fill(0);
        }
        PadProbeReturn::Ok
    });
}

/// Prepares a demuxer's pad for playing alone.
fn mend_events(pad: &gst::Pad, timing: Timing) {
    pad.add_probe(PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
        let Some(event) = info.event_mut() else { return PadProbeReturn::Ok };
        match event.view() {
            // Gaps tell that other tracks are ahead, which matters only where tracks share a demuxer.
            gst::EventView::Gap(_) => return DISCARD,
            gst::EventView::Segment(segment) => {
                if let Some(segment) = segment.segment().downcast_ref() {
                    *event = gst::event::Segment::new(&timing.apply(segment.clone()));
                }
            }
            // The stream's own colour tags are to win, as in other players. qtdemux 1.22 also misreads the range.
            gst::EventView::Caps(caps) if is_h26x(caps.caps()) => {
                let mut caps = caps.caps_owned();
                caps.make_mut().iter_mut().for_each(|structure| structure.remove_field("colorimetry"));
                *event = gst::event::Caps::new(&caps);
            }
            _ => {}
        }
        PadProbeReturn::Ok
    });
}

/// How a track's segments differ from those that the demuxer gives it.
#[derive(Clone, Copy)]
struct Timing {
    origin: Option<gst::ClockTime>,
    lead: gst::ClockTime,
    /// qtdemux ends a track without edits by its decoding times, which clips the last of reordered frames.
    endless: bool,
}

impl Timing {
    /// The first segment opens earlier, so that what came before its start is no longer clipped. Later ones just move.
    fn apply(self, mut segment: TimeSegment) -> TimeSegment {
        let (start, base) = (segment.start().unwrap_or_default(), segment.base().unwrap_or_default());
        let start = self.origin.filter(|_| base.is_zero()).unwrap_or(start);
        let earlier = if base.is_zero() { self.lead.min(start) } else { gst::ClockTime::ZERO };
        segment.set_start(start - earlier);
        segment.set_base(base + self.lead - earlier);
        segment.set_stop(segment.stop().filter(|_| !self.endless));
        segment
    }
}

/// For audio that some containers store unframed: the element that frames it, and tells what it is exactly.
pub fn parser(caps: &gst::Caps) -> Result<Option<gst::Element>, Cause> {
    let name = match media_type(caps) {
        "audio/mpeg" if field(caps, "mpegversion") == Some(1) => "mpegaudioparse",
        "audio/mpeg" => "aacparse",
        "audio/x-ac3" | "audio/x-eac3" | "audio/x-private1-ac3" => "ac3parse",
        "audio/x-dts" => "dcaparse",
        // qtdemux 1.22 stamps every packet of 96 kHz PCM with zero. The parser counts samples.
        "audio/x-raw" => return element("rawaudioparse", &[("use-sink-caps", "true")]).map(Some),
        _ => return Ok(None),
    };
    element(name, &[]).map(Some)
}
