//! Containers and codecs, through GStreamer. Elements are made and set up in code, so a file's name is never parsed.

mod audio;
mod caps;
mod decoder;
mod encoder;
mod input;
mod survey;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use caps::{caps_of, colour_of, info_of, is_nvmm, layout_of, ratio, view_of};
use crossbeam_channel::{Receiver, unbounded};
pub(super) use decoder::Decoder;
pub(crate) use decoder::scan;
pub(super) use encoder::Encoder;
use gstreamer::prelude::*;
use gstreamer::{self as gst, glib};
pub(super) use input::Input;

use super::Cause;

/// What a probe returns to drop its data. The bindings free the data, and after `Drop` GStreamer 1.22 tries to as well.
const DISCARD: gst::PadProbeReturn = gst::PadProbeReturn::Handled;

/// Starts GStreamer, once.
pub fn init() -> Result<(), Cause> {
    gst::init().map_err(|error| Cause(format!("GStreamer did not start: {error}")))
}

/// An element, with properties written as `gst-launch-1.0` would take their values.
pub fn element(name: &str, properties: &[(&str, &str)]) -> Result<gst::Element, Cause> {
    let missing = || Cause(format!("the GStreamer element {name} is not installed"));
    let factory = gst::ElementFactory::find(name).ok_or_else(missing)?;
    let builder =
        properties.iter().fold(factory.create(), |builder, (key, value)| builder.property_from_str(key, value));
    Ok(builder.build()?)
}

/// A bus error as one line: its message, and the details without the place in GStreamer's source.
pub fn describe(error: &gst::message::Error) -> Cause {
    Cause(one_line(&error.error(), error.debug().as_deref()))
}

fn one_line(error: &glib::Error, debug: Option<&str>) -> String {
    let flatten = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").trim_end_matches('.').to_owned();
    match debug.and_then(|debug| debug.split_once('\n')) {
        Some((_place, details)) => format!("{} ({})", flatten(error.message()), flatten(details)),
        None => flatten(error.message()),
    }
}

macro_rules! causes {
    ($($error:ty),*) => {$(
        impl From<$error> for Cause {
            fn from(error: $error) -> Self {
                Self(format!("GStreamer: {error}"))
            }
        }
    )*};
}
causes!(glib::BoolError, gst::FlowError, gst::PadLinkError, gst::StateChangeError);

/// A pipeline that stops when it is dropped.
pub(crate) struct Pipeline {
    pub bin: gst::Pipeline,
    /// Hears of each error, and of the end of the stream.
    ended: Receiver<Result<(), Cause>>,
}

impl Pipeline {
    pub fn new() -> Self {
        let bin = gst::Pipeline::new();
        let (end, ended) = unbounded();
        // Every message is dropped here, or an unread bus would grow with the video.
        bin.bus().expect("a pipeline has a bus").set_sync_handler(move |_, message| {
            match message.view() {
                gst::MessageView::Error(error) => _ = end.send(Err(describe(error))),
                gst::MessageView::Warning(warning) if is_hang_up(warning) => {
                    _ = end.send(Err(Cause::new("the server closed the connection")));
                }
                gst::MessageView::Eos(_) => _ = end.send(Ok(())),
                _ => {}
            }
            gst::BusSyncReply::Drop
        });
        Self { bin, ended }
    }

    pub fn play(&self) -> Result<(), Cause> {
        self.start().or_else(|error| self.check().and(Err(error)))
    }

    fn start(&self) -> Result<(), Cause> {
        // A demuxer has no links yet by which the pipeline could start it last. If it pushes into an element that
        // is not running, it stops for good, without a word.
        let is_demuxer =
            |element: &gst::Element| element.factory().is_some_and(|factory| factory.klass().contains("Demux"));
        let demuxers: Vec<_> = self.bin.children().into_iter().filter(is_demuxer).collect();
        self.bin.set_state(gst::State::Ready)?;
        demuxers.iter().for_each(|demuxer| _ = demuxer.set_locked_state(true));
        let started = self.bin.set_state(gst::State::Playing);
        demuxers.iter().for_each(|demuxer| _ = demuxer.set_locked_state(false));
        started?;
        demuxers.iter().try_for_each(|demuxer| demuxer.set_state(gst::State::Playing).map(drop))?;
        Ok(())
    }

    /// Fails if an error has been posted.
    pub fn check(&self) -> Result<(), Cause> {
        self.ended.try_iter().collect()
    }
}

/// rtspclientsink 1.18 only warns when it loses its server, and then swallows all that it is given.
fn is_hang_up(warning: &gst::message::Warning) -> bool {
    warning.src().is_some_and(|source| source.type_().name() == "GstRTSPClientSink")
        && warning.error().matches(gst::ResourceError::Read)
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let _ = self.bin.set_state(gst::State::Null);
    }
}

/// Adds elements to a bin, links them in a row and brings them to the bin's state. Returns the first one's sink pad.
pub(crate) fn add_chain(bin: &gst::Bin, chain: &[gst::Element]) -> Result<gst::Pad, Cause> {
    bin.add_many(chain)?;
    gst::Element::link_many(chain)?;
    chain.iter().rev().try_for_each(|element| element.sync_state_with_parent())?;
    Ok(pad(&chain[0], "sink"))
}

pub(crate) fn pad(element: &gst::Element, name: &str) -> gst::Pad {
    element.static_pad(name).expect("filters, sources and sinks have their one pad of each kind")
}

/// Calls `link` with each pad that `element` adds, and the bin around it. A failure stops the pipeline.
pub(crate) fn on_new_pad(
    element: &gst::Element,
    link: impl Fn(&gst::Bin, &gst::Pad) -> Result<(), Cause> + Send + Sync + 'static,
) {
    element.connect_pad_added(move |element, pad| {
        let Some(bin) = element.parent().and_downcast::<gst::Bin>() else { return };
        if let Err(cause) = link(&bin, pad) {
            element.post_message(gst::message::Error::new(gst::StreamError::Failed, &cause.0)).ok();
        }
    });
}

/// The installed elements of a kind that take `caps`, best first.
fn factories(kind: gst::ElementFactoryType, caps: &gst::Caps) -> Vec<gst::ElementFactory> {
    let all = gst::ElementFactory::factories_with_type(kind, gst::Rank::MARGINAL);
    let mut fitting: Vec<_> = all.into_iter().filter(|factory| factory.can_sink_any_caps(caps)).collect();
    fitting.sort_by_key(|factory| (std::cmp::Reverse(factory.rank()), factory.name()));
    fitting
}

/// The media type of caps, such as `video/x-h264`.
fn media_type(caps: &gst::CapsRef) -> &str {
    caps.structure(0).map_or("", |structure| structure.name().as_str())
}

fn is_h26x(caps: &gst::CapsRef) -> bool {
    matches!(media_type(caps), "video/x-h264" | "video/x-h265")
}

fn field<'a, T: glib::value::FromValue<'a>>(caps: &'a gst::CapsRef, name: &str) -> Option<T> {
    caps.structure(0)?.get(name).ok()
}

/// When a buffer is played, in nanoseconds from the start of the file. Negative for what an edit list hides.
fn running_time(segment: &gst::Segment, buffer: &gst::BufferRef) -> Option<i64> {
    let time = segment.downcast_ref::<gst::ClockTime>()?.to_running_time_full(buffer.pts().or(buffer.dts()))?;
    i64::try_from(time).ok()
}

/// The [`running_time`] of a buffer that is passing `pad`.
fn time_on(pad: &gst::Pad, buffer: &gst::BufferRef) -> Option<i64> {
    running_time(pad.sticky_event::<gst::event::Segment>(0)?.segment(), buffer)
}

/// Counts buffers that pass a pad, since elements lose them without a word.
struct Counter(Arc<AtomicU64>);

impl Counter {
    fn new(pad: &gst::Pad, counts: fn(&gst::Pad, &gst::BufferRef) -> bool) -> Self {
        let count = Arc::new(AtomicU64::new(0));
        let counter = Self(count.clone());
        pad.add_probe(gst::PadProbeType::BUFFER, move |pad, info| {
            count.fetch_add(info.buffer().is_some_and(|buffer| counts(pad, buffer)).into(), Ordering::Relaxed);
            gst::PadProbeReturn::Ok
        });
        counter
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
