//! Carries pictures to a peer, a server or a disk, on a thread of its own, so that whatever waits there holds up no one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gst::prelude::*;
use gstreamer as gst;
use gstreamer_app::{AppSink, AppSrc};

use super::audience::Audience;
use crate::daemon::camera::{Health, OutputHandle};
use crate::daemon::clock::{Stop, now};
use crate::daemon::error::guarded;
use crate::media::Cause;
use crate::media::gst::Pipeline;

/// How long a courier may wait for anything before it looks for a stop or a command.
pub const POLL: Duration = Duration::from_millis(100);
/// The rest after a failure.
const RETRY: Duration = Duration::from_millis(250);

pub trait Courier: Send + 'static {
    /// Delivers until the stop, a failure or the end of its task. Unless stopped, it is called again.
    fn deliver(&mut self, post: &mut Post, stop: &Stop) -> Result<(), Cause>;
}

/// What a courier works with.
pub struct Post {
    pub audience: Arc<Audience>,
    pub handle: Arc<OutputHandle>,
    pub health: Health,
}

impl Post {
    pub fn run(mut self, mut courier: impl Courier, stop: &Stop) {
        while !stop.is_raised() {
            let result = guarded(|| Ok(courier.deliver(&mut self, stop)));
            self.handle.is_active.store(false, Relaxed);
            if let Err(cause) = result.unwrap_or_else(|panic| Err(Cause(panic.to_string()))) {
                self.failed(cause);
                stop.sleep_until(now() + RETRY);
            }
        }
    }

    pub fn failed(&mut self, cause: Cause) {
        self.handle.is_active.store(false, Relaxed);
        self.health
            .failed(format_args!("{} to {}: {cause}", self.handle.target.kind(), self.handle.target), "trying again");
    }

    /// Pictures are getting through.
    pub fn works(&mut self) {
        self.handle.is_active.store(true, Relaxed);
        self.health.works();
    }

    /// Joins the audience, with a pipeline that ends in `tail`.
    pub fn join(&self, tail: &[gst::Element]) -> Result<(Pipeline, AppSrc), Cause> {
        let (pipeline, queue) = (Pipeline::new(), self.audience.join());
        let chain = [&[queue.clone().upcast()], tail].concat();
        never_wait(&pipeline.bin);
        pipeline.bin.add_many(&chain)?;
        gst::Element::link_many(&chain)?;
        pipeline.play()?;
        Ok((pipeline, queue))
    }

    /// Joins the audience, to take what `packer` makes of the pictures.
    pub fn packets(&self, packer: gst::Element) -> Result<Packets, Cause> {
        // It holds so little that a backlog forms in the audience's queue, where it is bounded.
        let sink = AppSink::builder().sync(false).async_(false).max_buffers(1).buffer_list(true).build();
        sink.set_property("wait-on-eos", false);
        let (pipeline, queue) = self.join(&[packer, sink.clone().upcast()])?;
        Ok(Packets { pipeline, queue, sink })
    }
}

pub struct Packets {
    pipeline: Pipeline,
    pub queue: AppSrc,
    pub sink: AppSink,
}

impl Packets {
    /// `None` if nothing has come for a moment.
    pub fn next(&self) -> Result<Option<gst::Sample>, Cause> {
        self.pipeline.check()?;
        Ok(self.sink.try_pull_sample(gst::ClockTime::try_from(POLL).ok()))
    }
}

/// A sample's packets, whether it has one or a list.
pub fn packets_of(sample: &gst::Sample) -> impl Iterator<Item = &gst::BufferRef> {
    sample.buffer().into_iter().chain(sample.buffer_list().into_iter().flatten())
}

/// Pictures arrive in real time, so a sink that waited for the clock would only add to the latency. The RTSP elements
/// make their own sinks and turn `sync` back on, so every picture is made overdue instead.
pub fn never_wait(pipeline: &gst::Pipeline) {
    pipeline.connect_deep_element_added(|_, _, element| {
        if element.has_property("ts-offset") && element.has_property("sync") {
            element.set_property("ts-offset", i64::MIN / 2);
        }
    });
}
