//! GStreamer as a client, as in QGroundControl and Mission Planner. It notes the numbers of the frames that it decodes.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use gst::prelude::*;
use gstreamer as gst;
use gstreamer_app::{AppSink, AppSinkCallbacks, AppSrc};

use crate::common::count;
use crate::common::daemon::eventually;
use crate::numbered::{Clock, IN_THE_PIPE, missing, number_of};

pub const DECODER: &str = "rtph264depay name=depay0 ! video/x-h264,stream-format=byte-stream,alignment=au \
                           ! avdec_h264 max-threads=1 output-corrupt=0 ! appsink name=sink sync=0 async=0";

/// A frame's number, and the clock's when it had been decoded.
pub type Sighting = (u32, u32);

#[derive(Default)]
pub struct Viewer {
    pipeline: Option<gst::Pipeline>,
    seen: Arc<Mutex<Vec<Sighting>>>,
    pub last: Arc<AtomicU32>,
}

impl Viewer {
    pub fn of_rtsp(url: &str, transport: &str, clock: &Clock) -> Self {
        let patience = "timeout=0 tcp-timeout=120000000 buffer-mode=none latency=0";
        Self::new(&format!("rtspsrc location={url} protocols={transport} {patience}"), clock)
    }

    /// It decodes what is pushed into the source.
    pub fn of_packets(clock: &Clock) -> (Self, AppSrc) {
        let caps = "application/x-rtp,media=video,clock-rate=90000,encoding-name=H264";
        let viewer = Self::new(&format!("appsrc name=source is-live=1 format=time caps={caps}"), clock);
        let source = viewer.pipeline.as_ref().unwrap().by_name("source").and_downcast().unwrap();
        (viewer, source)
    }

    fn new(source: &str, clock: &Clock) -> Self {
        gst::init().unwrap();
        let pipeline: gst::Pipeline = gst::parse::launch(&format!("{source} ! {DECODER}")).unwrap().downcast().unwrap();
        let mut viewer = Self::default();
        viewer.watch(pipeline.upcast_ref(), clock);
        viewer.pipeline.insert(pipeline).set_state(gst::State::Playing).unwrap();
        viewer
    }

    /// Notes what the [`DECODER`] in a bin decodes.
    pub fn watch(&self, bin: &gst::Bin, clock: &Clock) {
        // After a loss, nothing counts as a picture until a keyframe has come whole.
        if gst::version() >= (1, 20, 0, 0) {
            bin.by_name("depay0").unwrap().set_property("wait-for-keyframe", true);
        }
        let (seen, last, clock) = (self.seen.clone(), self.last.clone(), clock.clone());
        let note = move |sink: &AppSink| {
            let sample = sink.pull_sample().map_err(|_| gst::FlowError::Eos)?;
            if let Some(number) = number_of(&sample.buffer().unwrap().map_readable().unwrap()) {
                seen.lock().unwrap().push((number, clock.now()));
                last.store(number, Relaxed);
            }
            Ok(gst::FlowSuccess::Ok)
        };
        let sink: AppSink = bin.by_name("sink").and_downcast().unwrap();
        sink.set_callbacks(AppSinkCallbacks::builder().new_sample(note).build());
    }

    pub fn seen(&self) -> Vec<Sighting> {
        self.seen.lock().unwrap().clone()
    }

    pub fn numbers(&self) -> Vec<u32> {
        self.seen().into_iter().map(|sighting| sighting.0).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, number: u32) {
        eventually(|| (self.last.load(Relaxed) >= number).then_some(()));
    }

    /// A busy machine may drop frames before the encoder. Those are counted, and no others may be missing.
    #[track_caller]
    pub fn assert_lost_nothing(&self, log: &str) {
        // Until it was live, the clock did not wait for it.
        let mut numbers = self.seen();
        numbers.drain(..numbers.iter().position(|(number, now)| *now <= number + IN_THE_PIPE).unwrap() + 10);
        let numbers: Vec<_> = numbers.into_iter().map(|sighting| sighting.0).collect();
        assert!(missing(&numbers) <= count(log, "rtsp.dropped"), "{numbers:?}\n{log}");
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        let _ = self.pipeline.as_ref().map(|pipeline| pipeline.set_state(gst::State::Null));
    }
}
