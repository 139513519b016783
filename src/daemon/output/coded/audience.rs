//! Hands one encoder's pictures to many viewers, so that a slow one loses only its own. A viewer is the pipeline of an
//! RTSP client, an RTP peer, a server or a recording.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use gst::glib::WeakRef;
use gst::prelude::*;
use gstreamer as gst;
use gstreamer_app::{AppSrc, AppSrcCallbacks};
use parking_lot::{Mutex, MutexGuard};

use super::encoder::Encoded;
use crate::daemon::camera::OutputCounts;
use crate::daemon::config::Codec;

pub struct Audience {
    pub codec: Codec,
    viewers: Mutex<Vec<Viewer>>,
    wants_keyframe: AtomicBool,
    max_backlog: u32,
    counts: Arc<OutputCounts>,
}

struct Viewer {
    /// Dies with the viewer's pipeline.
    queue: WeakRef<AppSrc>,
    /// Pictures in the queue, which GStreamer before 1.20 doesn't count.
    backlog: Arc<AtomicU32>,
    /// It has had every picture since a keyframe.
    in_step: bool,
    /// The time of its first picture.
    origin: Option<gst::ClockTime>,
}

impl Audience {
    /// A viewer that is `max_backlog` pictures behind skips ahead to a keyframe.
    pub fn new(codec: Codec, max_backlog: u32, counts: Arc<OutputCounts>) -> Self {
        Self { codec, viewers: Mutex::default(), wants_keyframe: AtomicBool::new(false), max_backlog, counts }
    }

    /// The first element of a new viewer's pipeline. Its pictures begin with a keyframe at time zero.
    pub fn join(&self) -> AppSrc {
        let backlog = Arc::new(AtomicU32::new(0));
        let (emptied, shortened) = (backlog.clone(), backlog.clone());
        // A flush empties the queue past the probe.
        let callbacks = AppSrcCallbacks::builder().need_data(move |_, _| emptied.store(0, Ordering::Relaxed)).build();
        let caps = self.codec.caps();
        let queue = AppSrc::builder().caps(&caps).is_live(true).format(gst::Format::Time).callbacks(callbacks).build();
        queue.src_pads()[0].add_probe(gst::PadProbeType::BUFFER, move |_, _| {
            let _ = shortened.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1));
            gst::PadProbeReturn::Ok
        });
        self.viewers().push(Viewer { queue: queue.downgrade(), backlog, in_step: false, origin: None });
        self.ask_for_keyframe();
        queue
    }

    pub fn size(&self) -> usize {
        self.viewers().len()
    }

    pub fn ask_for_keyframe(&self) {
        self.wants_keyframe.store(true, Ordering::Relaxed);
    }

    pub fn take_keyframe_request(&self) -> bool {
        self.wants_keyframe.swap(false, Ordering::Relaxed)
    }

    /// Never waits for a viewer. One that has fallen behind gets a keyframe of its own only if it is alone, since all
    /// would pay for that.
    pub fn deliver(&self, picture: &Encoded) {
        let is_keyframe = picture.is_keyframe();
        let mut viewers = self.viewers();
        let is_alone = viewers.len() == 1;
        for viewer in viewers.iter_mut() {
            let Some(queue) = viewer.queue.upgrade() else { continue };
            let backlog = viewer.backlog.load(Ordering::Relaxed);
            viewer.in_step = if viewer.in_step { backlog < self.max_backlog } else { is_keyframe && backlog == 0 };
            if !viewer.in_step {
                self.wants_keyframe.fetch_or(is_alone && backlog == 0, Ordering::Relaxed);
                self.counts.withheld.add(viewer.origin.is_some().into());
                continue;
            }
            // The copy shares the picture's bytes.
            let mut buffer = picture.buffer.copy();
            let time = picture.time.saturating_sub(*viewer.origin.get_or_insert(picture.time));
            buffer.make_mut().set_pts(time);
            buffer.make_mut().set_dts(time);
            viewer.backlog.fetch_add(1, Ordering::Relaxed);
            if queue.push_buffer(buffer).is_err() {
                viewer.backlog.store(0, Ordering::Relaxed);
                viewer.in_step = false;
            }
        }
    }

    fn viewers(&self) -> MutexGuard<'_, Vec<Viewer>> {
        let mut viewers = self.viewers.lock();
        viewers.retain(|viewer| viewer.queue.upgrade().is_some());
        viewers
    }
}

#[cfg(test)]
mod tests {
    use gstreamer_app::AppSink;

    use super::*;

    /// A client's pipeline, whose sink holds one picture until the test takes it.
    fn client(audience: &Audience) -> (gst::Pipeline, AppSink) {
        let queue = audience.join();
        let (pipeline, sink) = (gst::Pipeline::new(), AppSink::builder().sync(false).max_buffers(1).build());
        pipeline.add_many([queue.upcast_ref::<gst::Element>(), sink.upcast_ref()]).unwrap();
        queue.link(&sink).unwrap();
        pipeline.set_state(gst::State::Playing).unwrap();
        (pipeline, sink)
    }

    /// Every tenth is a keyframe.
    fn picture(index: u64) -> Encoded {
        let mut buffer = gst::Buffer::new();
        if !index.is_multiple_of(10) {
            buffer.make_mut().set_flags(gst::BufferFlags::DELTA_UNIT);
        }
        Encoded { buffer, time: gst::ClockTime::from_seconds(index) }
    }

    fn take(sink: &AppSink) -> u64 {
        sink.pull_sample().unwrap().buffer().unwrap().pts().unwrap().seconds()
    }

    fn wait_until_idle(audience: &Audience, viewer: usize) {
        while audience.viewers()[viewer].backlog.load(Ordering::Relaxed) > 0 {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    #[test]
    fn a_stuck_client_loses_only_its_own_pictures_and_resumes_at_a_keyframe() {
        gst::init().unwrap();
        let audience = Audience::new(Codec::H264, 7, Arc::default());
        let [(first, quick), (second, stuck)] = [client(&audience), client(&audience)];
        let show = |index| {
            audience.deliver(&picture(index));
            assert_eq!(take(&quick), index);
            wait_until_idle(&audience, 0);
        };
        (0..45).for_each(show);
        let queued = 45 - audience.counts.withheld.get();
        assert!((7..=10).contains(&queued), "{queued}");
        (0..queued).for_each(|index| assert_eq!(take(&stuck), index));
        wait_until_idle(&audience, 1);
        (45..=50).for_each(show);
        assert_eq!(take(&stuck), 50);

        for pipeline in [first, second] {
            pipeline.set_state(gst::State::Null).unwrap();
        }
        assert_eq!(audience.size(), 0);
    }
}
