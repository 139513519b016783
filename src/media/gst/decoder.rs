//! Decodes a file's video track into 8-bit planar frames.

use std::sync::Arc;
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSink;
use gstreamer_video::{
    VideoBufferFlags, VideoColorRange, VideoColorimetry, VideoFieldOrder, VideoInfo, VideoInterlaceMode,
};

use super::caps::{CHROMA_SITES, colour_of, direction, is_nvmm, orientation_of, ratio, video_format, view_of};
use super::input::Track;
use super::{
    Counter, Input, Pipeline, add_chain, element, factories, field, is_h26x, layout_of, media_type, on_new_pad, pad,
    running_time,
};
use crate::Orientation;
use crate::frame::{FrameMut, Layout, PixelFormat};
use crate::media::container::iso;
use crate::media::interlace::Scan;
use crate::media::{Cause, Ratio, Video};

/// How often a wait for a frame looks for an error.
const PATIENCE: gst::ClockTime = gst::ClockTime::from_mseconds(50);

pub struct Decoder {
    pipeline: Pipeline,
    sink: AppSink,
    /// The first frame, decoded early to describe the video.
    first: Option<gst::Sample>,
    last_time: Option<Duration>,
    /// The frames that the container holds, where that can be told.
    stored: Option<Counter>,
    decoded: u64,
    pub input: Arc<Input>,
    pub video: Video,
    /// Bits in a sample, as stored.
    pub depth: u32,
    /// What is done to the stored frames.
    pub turn: Orientation,
}

impl Decoder {
    /// With `upright`, frames are turned as a player would turn them. Otherwise the video tells how to.
    pub fn new(input: Input, upright: bool) -> Result<Self, Cause> {
        let track = input.video()?;
        // Before any decoder sets memory aside for it.
        if let (Some(width), Some(height)) = (field::<i32>(&track.caps, "width"), field::<i32>(&track.caps, "height")) {
            Layout::packed(PixelFormat::Grey, width as usize, height as usize)?;
        }
        let tag = track.tags.get::<gst::tags::ImageOrientation>().and_then(|tag| orientation_of(tag.get()));
        let stored = iso::orientation(input.file())?.or(tag).unwrap_or_default();
        let (turn, orientation) = if upright { (stored, Orientation::UPRIGHT) } else { (Orientation::UPRIGHT, stored) };

        let pipeline = Pipeline::new();
        let decoder = element("decodebin", &[])?;
        let sink = AppSink::builder().sync(false).max_buffers(2).enable_last_sample(false).build();
        pipeline.bin.add_many([&decoder, sink.upcast_ref()])?;
        input.feed(track, 0, pipeline.bin.upcast_ref(), pad(&decoder, "sink"))?;
        let packets = input.has_a_packet_per_frame(track).then(|| Counter::new(&pad(&decoder, "sink"), is_shown));
        let (decoded, decoded_caps) = crossbeam_channel::bounded(1);
        let end = pad(sink.upcast_ref(), "sink");
        on_new_pad(&decoder, move |bin, source| {
            let caps = source.current_caps().ok_or_else(|| Cause::new("the decoder does not describe its frames"))?;
            let chain = converters(&caps, turn)?;
            let _ = decoded.try_send(caps);
            let start = add_chain(bin, &chain)?;
            pad(&chain[chain.len() - 1], "src").link(&end)?;
            Ok(source.link(&start).map(drop)?)
        });
        let first = pipeline.play().and_then(|()| pull(&pipeline, &sink)).map_err(|cause| explain(cause, track))?;
        let first = first.ok_or_else(|| Cause::new("it has no frame that can be decoded"))?;

        let caps = first.caps().ok_or_else(|| Cause::new("the decoder does not describe its frames"))?;
        let info = VideoInfo::from_caps(caps)?;
        let layout = layout_of(&info)?;
        let rate = frame_rate(ratio(info.fps()), &track.times).unwrap_or(Ratio::USUAL_RATE);
        let mut video = Video::new(Layout::packed(layout.format(), layout.width(), layout.height())?, rate);
        video.frames = input.duration.map(|duration| (duration.as_secs_f64() * rate.to_f64()).round() as u64);
        video.pixel_aspect = ratio(info.par());
        video.orientation = orientation;
        let site = CHROMA_SITES.iter().find(|site| site.1 == info.chroma_site());
        video.chroma_site = site.map(|site| site.0).unwrap_or_default();
        let decoded = decoded_caps.try_recv().unwrap_or_else(|_| caps.to_owned());
        let stored = VideoInfo::from_caps(&decoded)?.format_info();
        if let Some(tags) =
            if stored.is_rgb() { Some(info.colorimetry()) } else { colour_tags(track, &decoder, &decoded) }
        {
            (video.colour, video.colorimetry) = (colour_of(&tags), Some(tags.to_string()));
        }
        let depth = stored.depth()[0];
        Ok(Self {
            pipeline,
            sink,
            first: Some(first),
            last_time: None,
            stored: packets,
            decoded: 0,
            input: Arc::new(input),
            video,
            depth,
            turn,
        })
    }

    /// Returns how the frame was scanned, or `None` at the end.
    pub fn read(&mut self, frame: &mut FrameMut) -> Result<Option<Scan>, Cause> {
        let sample = match self.first.take() {
            None => pull(&self.pipeline, &self.sink)?,
            first => first,
        };
        let Some(sample) = sample else {
            if let Some(stored) =
                self.stored.take().map(|packets| packets.get()).filter(|&stored| stored > self.decoded)
            {
                tracing::warn!("the video is damaged: only {} of its {stored} frames could be decoded", self.decoded);
            }
            return Ok(None);
        };
        self.decoded += 1;
        let (buffer, caps) = sample.buffer().zip(sample.caps()).ok_or_else(|| Cause::new("a frame has no picture"))?;
        let info = VideoInfo::from_caps(caps)?;
        frame.copy_from(&view_of(buffer, &info)?)?;

        // Bare streams have no times, and damaged ones repeat them. Time still has to advance.
        let stated = sample.segment().and_then(|segment| running_time(segment, buffer));
        let stated = stated.map(|nanos| Duration::from_nanos(nanos.max(0) as u64));
        let next = self.last_time.map_or(Duration::ZERO, |last| last + self.video.rate.time_of(1));
        frame.time = stated.filter(|&time| Some(time) > self.last_time).unwrap_or(next);
        frame.colour = self.video.colour;
        self.last_time = Some(frame.time);
        Ok(Some(scan(&info, buffer)))
    }
}

fn pull(pipeline: &Pipeline, sink: &AppSink) -> Result<Option<gst::Sample>, Cause> {
    loop {
        let sample = sink.try_pull_sample(PATIENCE);
        // Asked first: a demuxer that fails posts its error, and then ends the stream.
        let ended = sample.is_none() && sink.is_eos();
        pipeline.check()?;
        if sample.is_some() || ended {
            return Ok(sample);
        }
    }
}

/// Whether a packet lies within its segment, so that no edit hides it.
fn is_shown(pad: &gst::Pad, packet: &gst::BufferRef) -> bool {
    let (Some(event), Some(time)) = (pad.sticky_event::<gst::event::Segment>(0), packet.pts()) else { return false };
    let segment = event.segment().downcast_ref::<gst::ClockTime>();
    segment.is_some_and(|segment| segment.start() <= Some(time) && segment.stop().is_none_or(|stop| time < stop))
}

fn explain(cause: Cause, track: &Track) -> Cause {
    let kind = media_type(&track.caps);
    if kind != "video/x-raw"
        && factories(gst::ElementFactoryType::DECODER, &gst::Caps::new_empty_simple(kind)).is_empty()
    {
        return Cause(format!("no GStreamer decoder for {kind} is installed"));
    }
    cause
}

/// From whatever a decoder gives to 8-bit planes. Later frames of another size or format are made like the first.
fn converters(caps: &gst::Caps, turn: Orientation) -> Result<Vec<gst::Element>, Cause> {
    let info = VideoInfo::from_caps(caps)?;
    let stored = info.format_info();
    let format = match stored.is_gray() {
        true => PixelFormat::Grey,
        false if stored.h_sub()[1] > 0 => PixelFormat::I420,
        false if stored.w_sub()[1] > 0 => PixelFormat::I422,
        false => PixelFormat::I444,
    };
    Layout::packed(format, info.width() as usize, info.height() as usize)?;
    let filter = |caps: gst::Caps| gst::ElementFactory::make("capsfilter").property("caps", caps).build();
    let raw = |format| gst::Caps::builder("video/x-raw").field("format", video_format(format).to_str());

    let mut chain = Vec::new();
    if is_nvmm(caps) {
        chain.extend([element("nvvidconv", &[])?, filter(raw(PixelFormat::I420).build())?]);
    }
    let mut same = raw(format).field("width", info.width() as i32).field("height", info.height() as i32).build();
    // Unless these are pinned, the converter is free to change the samples' meaning.
    for name in ["colorimetry", "chroma-site"].into_iter().filter(|_| chain.is_empty() && !stored.is_rgb()) {
        if let Some(value) = field::<&str>(caps, name) {
            same.make_mut().set(name, value);
        }
    }
    chain.extend([element("videoconvert", &[])?, element("videoscale", &[])?, filter(same)?]);
    if turn != Orientation::UPRIGHT {
        let flip = element("videoflip", &[("video-direction", direction(turn))])?;
        // Not every version turns every format.
        chain.extend([
            element("videoconvert", &[])?,
            flip,
            element("videoconvert", &[])?,
            filter(raw(format).build())?,
        ]);
    }
    Ok(chain)
}

/// The colour tags that the file states. A decoder makes up the missing ones, so its input is asked first.
fn colour_tags(track: &Track, decodebin: &gst::Element, decoded: &gst::Caps) -> Option<VideoColorimetry> {
    let tags = |caps: &gst::Caps| field::<&str>(caps, "colorimetry")?.parse::<VideoColorimetry>().ok();
    let is_decoder =
        |element: &gst::Element| element.factory().is_some_and(|factory| factory.klass().contains("Decoder"));
    let decoder = decodebin.downcast_ref::<gst::Bin>()?.children().into_iter().find(is_decoder);
    let parsed = decoder.and_then(|decoder| tags(&decoder.static_pad("sink")?.current_caps()?));
    // From 1.18 on, the H.264 and H.265 parsers pass on all that the stream says, but for a full range that
    // stands beside an unspecified tag.
    let parser_knows = is_h26x(&track.caps) && gst::version() >= (1, 18, 0, 0);
    let decoded = tags(decoded).filter(|tags| !parser_knows || colour_of(tags).full_range);
    match (parsed, decoded) {
        (Some(parsed), Some(decoded)) if parsed.range() == VideoColorRange::Unknown => {
            Some(VideoColorimetry::new(decoded.range(), parsed.matrix(), parsed.transfer(), parsed.primaries()))
        }
        _ => parsed.or(decoded).or(tags(&track.caps)),
    }
}

/// The stated rate, unless there is none or the packets' `times` plainly keep another.
fn frame_rate(stated: Option<Ratio>, times: &[i64]) -> Option<Ratio> {
    let mut times = times.to_vec();
    times.sort_unstable();
    // Among the later ones, frames that are stored out of order are still missing.
    times.truncate(times.len() * 3 / 4);
    let Some(period) = times
        .last()
        .zip(times.first())
        .and_then(|(last, first)| (last - first).checked_div(times.len() as i64 - 1))
        .filter(|&period| period > 0)
    else {
        return stated;
    };
    let even = times.windows(2).all(|pair| (pair[1] - pair[0] - period).abs() < period / 8);
    // An interlaced stream may have a packet for each field.
    let agrees =
        |rate: &Ratio| [1e9, 5e8].iter().any(|nanos| (rate.to_f64() * period as f64 / nanos - 1.0).abs() < 0.05);
    stated.filter(|rate| !even || agrees(rate)).or_else(|| {
        let rate = gstreamer_video::guess_framerate(gst::ClockTime::from_nseconds(period as u64));
        rate.map_or(Ratio::new((1e12 / period as f64) as i32, 1000), ratio)
    })
}

pub(crate) fn scan(info: &VideoInfo, buffer: &gst::BufferRef) -> Scan {
    let flags = gstreamer_video::prelude::VideoBufferExt::video_flags(buffer);
    let interlaced = match info.interlace_mode() {
        VideoInterlaceMode::Progressive => false,
        VideoInterlaceMode::Mixed => flags.contains(VideoBufferFlags::INTERLACED),
        _ => true,
    };
    match interlaced {
        false => Scan::Progressive,
        true if flags.contains(VideoBufferFlags::TFF) || info.field_order() == VideoFieldOrder::TopFieldFirst => {
            Scan::TopFieldFirst
        }
        true => Scan::BottomFieldFirst,
    }
}
