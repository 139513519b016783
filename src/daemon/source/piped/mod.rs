//! Inputs that come through GStreamer: Argus, a network camera, or a pipeline of the user's own.

pub mod argus;
mod own;
mod rtsp;

use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSink;
use gstreamer_video::VideoInfo;

use super::stamps::Stamps;
use super::{Source, WAIT};
use crate::daemon::camera::{Counts, Stream};
use crate::daemon::clock::{Stop, now};
use crate::daemon::config::{CameraConfig, Fps, Input};
use crate::daemon::error::{Error, Result};
use crate::frame::{Frame, Layout};
use crate::media::gst::{
    Pipeline, add_chain, colour_of, element, init, is_nvmm, layout_of, on_new_pad, pad, ratio, scan, view_of,
};
use crate::media::{Cause, Ratio, deinterlace};

/// How long the first frame may take. A network camera's has to be a keyframe.
const FIRST_FRAME: Duration = Duration::from_secs(12);

pub struct Piped {
    input: Input,
    pipeline: Pipeline,
    sink: AppSink,
    /// A frame that has been looked at, but not yet handed on.
    pending: Option<gst::Sample>,
    caps: gst::Caps,
    info: VideoInfo,
    stream: Stream,
    stamps: Stamps,
}

impl Piped {
    pub fn open(config: &CameraConfig) -> Result<Self> {
        let input = &config.input;
        argus::attend(input)?;
        let (pipeline, sink) = assemble(config)?;
        Self::start(input, pipeline, sink).map_err(|cause| absence(input, &cause))
    }

    fn start(input: &Input, pipeline: Pipeline, sink: AppSink) -> Result<Self, Cause> {
        let change = |state| pipeline.bin.set_state(state).or_else(|error| pipeline.check().and(Err(error.into())));
        // What is not live would run as fast as it can, and must not pass for a camera.
        let is_live = change(gst::State::Paused)? == gst::StateChangeSuccess::NoPreroll;
        sink.set_property("sync", !is_live);
        change(gst::State::Playing)?;
        let deadline = now() + FIRST_FRAME;
        let first = loop {
            match pull(&pipeline, &sink)? {
                Some(first) => break first,
                None if now() > deadline => return Err(Cause(format!("no frame for {FIRST_FRAME:?}"))),
                None => {}
            }
        };
        let (caps, info, stream) = describe(&first, (!is_live).then_some("REPLAY"))?;
        Ok(Self {
            input: input.clone(),
            pipeline,
            sink,
            pending: Some(first),
            caps,
            info,
            stream,
            stamps: Stamps::default(),
        })
    }

    fn next(&mut self, frame: &mut Frame, counts: &Counts) -> Result<bool, Cause> {
        let waiting =
            self.pending.take().map(|pending| self.sink.try_pull_sample(gst::ClockTime::ZERO).unwrap_or(pending));
        let Some(sample) = waiting.map_or_else(|| pull(&self.pipeline, &self.sink), |sample| Ok(Some(sample)))? else {
            return Ok(false);
        };
        if sample.caps() != Some(&self.caps) {
            (self.caps, self.info, self.stream) = describe(&sample, self.stream.badge)?;
            self.pending = Some(sample);
            return Ok(false);
        }
        let whole = sample.buffer().and_then(|buffer| Some((buffer, view_of(buffer, &self.info).ok()?)));
        let Some((buffer, _)) = whole.filter(|(_, view)| frame.copy_from(view).is_ok()) else {
            counts.damaged.add(1);
            return Ok(false);
        };
        deinterlace(&mut frame.view_mut(), scan(&self.info, buffer));
        // GStreamer's system clock is the daemon's. `Stamps` copes with any other.
        let running = sample
            .segment()
            .and_then(|segment| segment.downcast_ref::<gst::ClockTime>()?.to_running_time(buffer.pts()));
        let stamp = running.opt_saturating_add(self.pipeline.bin.base_time()).unwrap_or_default();
        (frame.time, frame.colour) = (self.stamps.capture_time(stamp.into(), now()), self.stream.video.colour);
        Ok(true)
    }
}

impl Source for Piped {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    /// A connection that has been silent for this long is dead, or in a back-off that a new one would not wait for.
    fn stall_limit(&self) -> Duration {
        Duration::from_secs(if matches!(self.input, Input::Network(_)) { 2 } else { 5 })
    }

    fn read(&mut self, frame: &mut Frame, counts: &Counts, _: &Stop) -> Result<bool> {
        self.next(frame, counts).map_err(|cause| absence(&self.input, &cause))
    }
}

fn absence(input: &Input, cause: &Cause) -> Error {
    input.absence(own::discreet(input, cause))
}

/// Opens no device and no connection.
pub fn assemble(config: &CameraConfig) -> Result<(Pipeline, AppSink)> {
    build(config).map_err(|cause| config.input.refusal(own::discreet(&config.input, &cause)))
}

fn build(config: &CameraConfig) -> Result<(Pipeline, AppSink), Cause> {
    init()?;
    let pipeline = Pipeline::new();
    let formats = gst::List::new(["NV12", "I420", "NV16", "Y42B", "Y444", "GRAY8"]);
    let caps = gst::Caps::builder("video/x-raw").field("format", formats).build();
    let sink = AppSink::builder().caps(&caps).max_buffers(1).enable_last_sample(false).build();
    // The newest frame wins. Later versions of the bindings deprecate this name for one that JetPack lacks.
    sink.set_property("drop", true);
    pipeline.bin.add(&sink)?;
    let (bin, end) = (pipeline.bin.upcast_ref(), pad(sink.upcast_ref(), "sink"));
    match &config.input {
        Input::Csi(sensor) => argus::build(bin, *sensor, config, &end)?,
        Input::Network(url) => decode(&rtsp::build(bin, url)?, end),
        Input::Pipeline(text) => decode(&own::build(bin, text)?, end),
        _ => return Err(Cause("it is not read through GStreamer".into())),
    }
    Ok((pipeline, sink))
}

/// Leads the first video that a `decodebin` gives to `end`, in a format that it takes.
fn decode(decodebin: &gst::Element, end: gst::Pad) {
    let weak_end = end.downgrade();
    on_new_pad(decodebin, move |bin, source| {
        let caps = source.current_caps().unwrap_or_else(|| source.query_caps(None));
        let is_video = caps.structure(0).is_some_and(|structure| structure.name() == "video/x-raw");
        let Some(end) = weak_end.upgrade().filter(|end| is_video && !end.is_linked()) else { return Ok(()) };
        let converter = element(if is_nvmm(&caps) { "nvvidconv" } else { "videoconvert" }, &[])?;
        let start = add_chain(bin, std::slice::from_ref(&converter))?;
        pad(&converter, "src").link_maybe_ghosting(&end)?;
        Ok(source.link(&start).map(drop)?)
    });
}

fn pull(pipeline: &Pipeline, sink: &AppSink) -> Result<Option<gst::Sample>, Cause> {
    let sample = sink.try_pull_sample(gst::ClockTime::try_from(WAIT).ok());
    if sample.is_none() {
        // Asked first: an element that fails posts its error, and then ends the stream.
        let ended = sink.is_eos();
        pipeline.check()?;
        if ended {
            return Err(Cause("the stream has ended".into()));
        }
    }
    Ok(sample)
}

fn describe(sample: &gst::Sample, badge: Option<&'static str>) -> Result<(gst::Caps, VideoInfo, Stream), Cause> {
    let caps = sample.caps_owned().ok_or_else(|| Cause("a frame has no description".into()))?;
    let info = VideoInfo::from_caps(&caps)?;
    let layout = layout_of(&info)?;
    let fps = ratio(info.fps()).map(Ratio::to_f64).filter(|fps| Fps::RANGE.contains(fps)).unwrap_or(Fps::USUAL);
    let packed = Layout::packed(layout.format(), layout.width(), layout.height())?;
    let mut stream = Stream::new(packed, colour_of(&info.colorimetry()), fps, badge);
    stream.video.pixel_aspect = ratio(info.par());
    Ok((caps, info, stream))
}
