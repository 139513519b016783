//! How a camera's pictures reach its outputs.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::camera::{Camera, OutputCounts, Stream};
use super::clock::{Stop, now};
use super::config::{Access, Picture};
use super::error::Result;
use super::picture::caption;
use super::pool::Pool;
use super::ring;
use super::threads::Spawner;
use crate::Frame;

/// A captured frame on its way.
#[derive(Clone)]
pub struct Shot {
    pub frame: Arc<Frame>,
    /// How many good frames the input gave before it.
    pub sequence: u64,
    /// When the capture thread had finished with it.
    pub arrival: Duration,
    /// The label of a picture that is not live.
    pub badge: Option<&'static str>,
}

/// What a camera's outputs start from.
#[cfg_attr(not(feature = "gstreamer"), allow(dead_code))]
pub struct Wiring<'a> {
    pub camera: &'a Arc<Camera>,
    /// What the camera gives, or is expected to. Frames may come in any other layout, at any time.
    pub stream: &'a Stream,
    /// Whether this is the first camera of the configuration.
    pub first: bool,
    pub access: &'a Access,
    pub spawner: &'a Spawner,
    pub raw: Fan,
    pub stabilized: Fan,
}

impl Wiring<'_> {
    pub fn tap(&mut self, name: impl Into<String>, picture: Picture) -> Tap {
        let fan = if picture == Picture::Raw { &mut self.raw } else { &mut self.stabilized };
        fan.tap(self.camera, name.into(), picture)
    }

    pub fn spawn(&self, name: &str, work: impl FnOnce(&Stop) + Send + 'static) -> Result<()> {
        self.spawner.spawn(name, work)
    }
}

struct Parcel {
    frame: Arc<Frame>,
    /// When it would have arrived if rings and threads took no time.
    ready: Duration,
}

/// One output's end of a ring. It may hold one frame at a time.
pub struct Tap {
    pub camera: Arc<Camera>,
    pub counts: Arc<OutputCounts>,
    picture: Picture,
    parcels: ring::Receiver<Parcel>,
}

impl Tap {
    /// The newest frame. Sleeps until there is one, but not past the deadline or a stop.
    pub fn receive(&self, deadline: Duration, stop: &Stop) -> Option<Arc<Frame>> {
        let asked = now();
        let parcel = self.parcels.receive(deadline, stop);
        self.camera.output_pulse.add(1);
        let Parcel { frame, ready } = parcel?;
        if self.picture == Picture::Stabilized {
            // A frame that waited for a busy output was not held up by the rings.
            self.camera.counts.handover.record(now().saturating_sub(ready.max(asked)));
        }
        Some(frame)
    }

    /// Counts a frame as written.
    pub fn delivered(&self, frame: &Frame) {
        self.counts.written.add(1);
        self.counts.latency.record(now().saturating_sub(frame.time));
    }
}

/// The end of a ring that is no output: nothing is counted for it, and while it is shut nothing is sent.
pub struct Peek {
    is_open: Arc<AtomicBool>,
    frames: ring::Receiver<Arc<Frame>>,
}

impl Peek {
    pub fn open(&self, is_open: bool) {
        if self.is_open.load(Relaxed) != is_open {
            // What is left from before would be stale.
            self.receive(Duration::ZERO, &Stop::default());
            self.is_open.store(is_open, Relaxed);
        }
    }

    /// As [`Tap::receive`].
    pub fn receive(&self, deadline: Duration, stop: &Stop) -> Option<Arc<Frame>> {
        self.frames.receive(deadline, stop)
    }
}

/// The rings to all outputs of one picture.
#[derive(Default)]
pub struct Fan {
    taps: Vec<(ring::Sender<Parcel>, Arc<OutputCounts>)>,
    peeks: Vec<(ring::Sender<Arc<Frame>>, Arc<AtomicBool>)>,
}

impl Fan {
    pub fn tap(&mut self, camera: &Arc<Camera>, name: String, picture: Picture) -> Tap {
        let counts = Arc::new(OutputCounts { name, ..OutputCounts::default() });
        let (sender, parcels) = ring::ring(ring::LIVE);
        self.taps.push((sender, counts.clone()));
        Tap { camera: camera.clone(), counts, picture, parcels }
    }

    pub fn peek(&mut self) -> Peek {
        let ((sender, frames), is_open) = (ring::ring(ring::LIVE), Arc::<AtomicBool>::default());
        self.peeks.push((sender, is_open.clone()));
        Peek { is_open, frames }
    }

    fn open_peeks(&self) -> impl Iterator<Item = &ring::Sender<Arc<Frame>>> {
        self.peeks.iter().filter(|(_, is_open)| is_open.load(Relaxed)).map(|(ring, _)| ring)
    }

    /// The most frames that the outputs can hold: each a full ring and one in hand. With a pool that is larger, a
    /// stuck output can't starve the rest.
    pub fn held(&self) -> usize {
        (self.taps.len() + self.peeks.len()) * (1 + ring::LIVE)
    }

    pub fn send(&self, frame: &Arc<Frame>, ready: Duration) {
        for (ring, counts) in &self.taps {
            counts.dropped.add(ring.send(Parcel { frame: frame.clone(), ready }));
        }
        self.open_peeks().for_each(|ring| _ = ring.send(frame.clone()));
    }
}

/// Sends captured frames on as they are, or, where they need a label, copies of them.
pub struct Marker {
    fan: Arc<Fan>,
    pool: Pool,
}

impl Marker {
    pub fn new(fan: Arc<Fan>) -> Self {
        Self { pool: Pool::empty(1 + fan.held()), fan }
    }

    pub fn send(&mut self, shot: &Shot, badge: Option<&str>) {
        if self.fan.taps.is_empty() && self.fan.open_peeks().next().is_none() {
            return;
        }
        if shot.badge.or(badge).is_none() {
            return self.fan.send(&shot.frame, shot.arrival);
        }
        let copy = self
            .pool
            .fitted(shot.frame.layout())
            .fill(|copy| copy.copy_from(&shot.frame).map(|()| caption::badges(copy, [shot.badge, badge])));
        if let Some((copy, Ok(()))) = copy {
            self.fan.send(&copy, shot.arrival);
        }
    }
}
