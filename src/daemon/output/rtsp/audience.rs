//! Hands one encoder's pictures to many clients, so that a slow client loses only its own.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gst::glib::WeakRef;
use gst::prelude::*;
use gstreamer as gst;
use gstreamer_app::{AppSrc, AppSrcCallbacks};

use crate::daemon::counts::OutputCounts;
use crate::daemon::output::encoder::Picture;

/// A client this far behind skips ahead to a keyframe.
const BACKLOG_SECONDS: f64 = 0.25;

pub struct Audience {
    viewers: Mutex<Vec<Viewer>>,
    wants_keyframe: AtomicBool,
    max_backlog: u32,
    counts: Arc<OutputCounts>,
}

struct Viewer {
    /// Dies with the client's pipeline.
    queue: WeakRef<AppSrc>,
    /// Pictures queued since the queue was last empty.
    backlog: Arc<AtomicU32>,
    /// It has had every picture since a keyframe.
    in_step: bool,
    /// The time of its first picture.
    origin: Option<gst::ClockTime>,
}

impl Audience {
    pub fn new(fps: f64, counts: Arc<OutputCounts>) -> Self {
        let max_backlog = ((fps * BACKLOG_SECONDS) as u32).max(3);
        Self { viewers: Mutex::default(), wants_keyframe: AtomicBool::new(false), max_backlog, counts }
    }

    pub fn join(&self, queue: &AppSrc) {
        let backlog = Arc::new(AtomicU32::new(0));
        let emptied = backlog.clone();
        queue.set_callbacks(
            AppSrcCallbacks::builder().need_data(move |_, _| emptied.store(0, Ordering::Relaxed)).build(),
        );
        self.viewers().push(Viewer { queue: queue.downgrade(), backlog, in_step: false, origin: None });
        self.ask_for_keyframe();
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

    /// Never waits for a client. One that falls behind gets no keyframe of its own, since all would pay for that.
    pub fn deliver(&self, picture: &Picture) {
        let is_keyframe = !picture.buffer.flags().contains(gst::BufferFlags::DELTA_UNIT);
        for viewer in self.viewers().iter_mut() {
            let Some(queue) = viewer.queue.upgrade() else { continue };
            let backlog = viewer.backlog.load(Ordering::Relaxed);
            viewer.in_step = if viewer.in_step { backlog < self.max_backlog } else { is_keyframe && backlog == 0 };
            if !viewer.in_step {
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
        let mut viewers = self.viewers.lock().unwrap_or_else(PoisonError::into_inner);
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
        let queue = AppSrc::builder().is_live(true).format(gst::Format::Time).build();
        let (pipeline, sink) = (gst::Pipeline::new(), AppSink::builder().sync(false).max_buffers(1).build());
        pipeline.add_many([queue.upcast_ref::<gst::Element>(), sink.upcast_ref()]).unwrap();
        queue.link(&sink).unwrap();
        audience.join(&queue);
        pipeline.set_state(gst::State::Playing).unwrap();
        (pipeline, sink)
    }

    /// Every tenth is a keyframe.
    fn picture(index: u64) -> Picture {
        let mut buffer = gst::Buffer::new();
        if !index.is_multiple_of(10) {
            buffer.make_mut().set_flags(gst::BufferFlags::DELTA_UNIT);
        }
        Picture { buffer, time: gst::ClockTime::from_seconds(index) }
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
        let audience = Audience::new(30.0, Arc::default());
        let [(first, quick), (second, stuck)] = [client(&audience), client(&audience)];
        let show = |index| {
            audience.deliver(&picture(index));
            assert_eq!(take(&quick), index);
            wait_until_idle(&audience, 0);
        };
        (0..45).for_each(show);
        let queued = 45 - audience.counts.withheld.get();
        assert!((7..=9).contains(&queued), "{queued}");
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
