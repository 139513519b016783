//! Encodes frames into a container, beside the input's audio.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded, select};
use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::{AppSrc, AppSrcCallbacks};

use super::{Counter, Input, Pipeline, audio, caps_of, element, info_of, layout_of, pad};
use crate::frame::{Frame, FrameMut, Layout, PixelFormat};
use crate::media::container::Amendments;
use crate::media::format::{Container, Family};
use crate::media::{Cause, Video};

/// The least ticks in a second of an MP4 video track. The default is too coarse for uneven frame times.
const TIMESCALE: u32 = 90_000;

pub struct Encoder {
    pipeline: Pipeline,
    source: AppSrc,
    /// Hears when the source has run dry. Waiting here, and not in the source, lets an error end the wait.
    hungry: Receiver<()>,
    pool: gst::BufferPool,
    /// Of the buffers that the encoder is given.
    layout: Layout,
    video: Video,
    family: Family,
    amendments: Amendments,
    first_time: Option<Duration>,
    written: u64,
    encoded: Counter,
    /// The packets that reach each of the muxer's tracks.
    muxed: Vec<Counter>,
    // The pipeline uses their descriptors, so they are dropped after it.
    file: File,
    _input: Option<Arc<Input>>,
}

impl Encoder {
    pub fn new(file: File, container: &Container, video: &Video, input: Option<Arc<Input>>) -> Result<Self, Cause> {
        super::init()?;
        let (width, height) = (video.layout.width(), video.layout.height());
        let format = coded_format(&video.layout, container.family);
        let video = Video { layout: Layout::packed(format, width, height)?, ..video.clone() };
        let (caps, info) = (caps_of(&video)?, info_of(&video)?);

        let (hunger, hungry) = bounded(1);
        let callbacks = AppSrcCallbacks::builder().need_data(move |_, _| _ = hunger.try_send(())).build();
        let source = AppSrc::builder().caps(&caps).format(gst::Format::Time).callbacks(callbacks).build();
        let encoder = video_encoder(container)?;
        let muxer = element(container.muxer, container.properties)?;
        let fd = file.as_raw_fd().to_string();
        let sink = element("fdsink", &[("fd", &fd), ("sync", "false"), ("async", "false")])?;
        let pipeline = Pipeline::new();
        let chain = [source.upcast_ref(), &encoder, &muxer, &sink];
        pipeline.bin.add_many(chain)?;
        gst::Element::link_many(chain)?;
        if let (Family::Iso, Some(track)) = (container.family, pad(&encoder, "src").peer()) {
            track
                .set_property("trak-timescale", TIMESCALE.next_multiple_of(video.rate.terms().0.min(1_000_000) as u32));
        }

        let mut hidden = Vec::new();
        if let Some(input) = &input {
            for (track, number) in input.tracks.iter().filter(|track| track.is_audio()).zip(1..) {
                hidden.extend(audio::carry((input, track, number), container, pipeline.bin.upcast_ref(), &muxer)?);
            }
            if let Some(setter) = muxer.dynamic_cast_ref::<gst::TagSetter>() {
                setter.merge_tags(&descriptive(&input.video()?.tags), gst::TagMergeMode::Replace);
            }
        }

        let encoded = Counter::new(&pad(&encoder, "src"), |_, _| true);
        let muxed = muxer.sink_pads().iter().map(|track| Counter::new(track, |_, _| true)).collect();

        // No upper limit: the encoder keeps as many frames as it looks ahead.
        let pool = gst::BufferPool::new();
        let mut config = pool.config();
        config.set_params(Some(&caps), info.size() as u32, 0, 0);
        pool.set_config(config)?;
        pool.set_active(true)?;
        pipeline.play()?;
        let amendments = Amendments { orientation: video.orientation, hidden, ..Amendments::default() };
        let (layout, family) = (layout_of(&info)?, container.family);
        Ok(Self {
            pipeline,
            source,
            hungry,
            pool,
            layout,
            video,
            family,
            amendments,
            first_time: None,
            written: 0,
            encoded,
            muxed,
            file,
            _input: input,
        })
    }

    pub fn write(&mut self, frame: &Frame) -> Result<(), Cause> {
        let mut buffer = self.pool.acquire_buffer(None)?;
        let writable = buffer.make_mut();
        writable
            .set_pts(gst::ClockTime::try_from(frame.time).map_err(|_| Cause::new("a frame's time is out of range"))?);
        let period = self.video.rate.time_of(1);
        writable.set_duration(gst::ClockTime::try_from(period).ok());
        self.amendments.video_length = frame.time.saturating_sub(*self.first_time.get_or_insert(frame.time)) + period;
        widen(frame, &mut Frame::from_bytes(self.layout, writable.map_writable()?.as_mut_slice(), frame.time)?);
        select! {
            recv(self.hungry) -> _ => {}
            recv(self.pipeline.ended) -> end => {
                return end.unwrap_or(Ok(())).and(Err(Cause::new("the muxer stopped early")));
            }
        }
        self.written += 1;
        self.source.push_buffer(buffer).map(drop).or_else(|error| self.pipeline.check().and(Err(error.into())))
    }

    pub fn finish(self) -> Result<(), Cause> {
        // If this fails, the bus tells why.
        let _ = self.source.end_of_stream();
        self.pipeline.ended.recv().unwrap_or(Ok(()))?;
        self.pipeline.check()?;
        drop(self.pipeline);
        if let lost @ 1.. = self.written.saturating_sub(self.encoded.get()) {
            return Err(Cause(format!("the encoder lost {lost} frames")));
        }
        if self.muxed.iter().any(|packets| packets.get() == 0) {
            return Err(Cause::new("an audio track of the input could not be read"));
        }
        if self.family == Family::Iso {
            self.amendments.apply(&self.file)?;
        }
        Ok(())
    }
}

/// Constant quality, high enough that a second generation looks like the first.
fn video_encoder(container: &Container) -> Result<gst::Element, Cause> {
    if container.family == Family::WebM {
        let threads = std::thread::available_parallelism().map_or(1, |count| count.get().min(64)).to_string();
        let quality = [("end-usage", "cq"), ("cq-level", "18"), ("target-bitrate", "1000000000")];
        let speed = [("deadline", "1000000"), ("cpu-used", "4"), ("threads", &threads), ("timebase", "1/90000")];
        // At the end of the stream the element can lose frames that the encoder has held back, so it is to hold none.
        return element("vp9enc", &[&quality[..], &speed, &[("lag-in-frames", "0")]].concat());
    }
    // Without a buffer, the element's default bitrate of 2 Mbit/s no longer caps the quality.
    let quality = [("pass", "qual"), ("quantizer", "18"), ("vbv-buf-capacity", "0"), ("speed-preset", "faster")];
    let order = [("option-string", if container.reorders { "" } else { "bframes=0" })];
    element("x264enc", &[&quality[..], &order].concat())
}

/// The nearest format that the encoder takes without losing a sample. H.264 cannot subsample an odd side.
fn coded_format(layout: &Layout, family: Family) -> PixelFormat {
    let (odd_width, odd_height) = (layout.width() % 2 == 1, layout.height() % 2 == 1);
    let format = if layout.format() == PixelFormat::Grey { PixelFormat::I420 } else { layout.format() };
    if family != Family::WebM && format != PixelFormat::I444 && (odd_width || odd_height) {
        tracing::warn!("H.264 holds an odd frame size only as 4:4:4, which some players lack; WebM has no such limit");
        return PixelFormat::I444;
    }
    format
}

/// Copies a planar frame into one with as much chroma or more.
fn widen(from: &Frame, to: &mut FrameMut) {
    let layout = *to.layout();
    for (index, wide) in layout.planes().iter().enumerate() {
        let Some(narrow) = from.layout().planes().get(index) else {
            to.plane_mut(index).fill(128);
            continue;
        };
        let rows = from.rows(index).flat_map(|row| std::iter::repeat_n(row, wide.height.div_ceil(narrow.height)));
        for (to, from) in to.rows_mut(index).zip(rows) {
            if to.len() == from.len() {
                to.copy_from_slice(from);
            } else {
                to.chunks_mut(2).zip(from).for_each(|(pair, &sample)| pair.fill(sample));
            }
        }
    }
}

/// The tags that tell of the recording, and not of its coding.
fn descriptive(tags: &gst::TagList) -> gst::TagList {
    const KEPT: [&str; 9] =
        ["title", "artist", "comment", "description", "copyright", "keywords", "date", "device-", "geo-"];
    let mut kept = gst::TagList::new();
    for (name, value) in tags.iter().filter(|(name, _)| KEPT.iter().any(|start| name.starts_with(start))) {
        let _ = kept.make_mut().add_value(name, &value, gst::TagMergeMode::Append);
    }
    kept
}
