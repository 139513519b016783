//! The stage between the input and the outputs: the stabilizer, and what takes its place when it fails or hangs.
//!
//! A call into a hung GPU driver can't be interrupted. So the capture thread keeps watch on the stabilizer's, sends
//! frames past it while it is overdue, and in the end replaces it with one that uses the CPU.

#[cfg(test)]
mod tests;
mod worker;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};

use self::worker::Worker;
use super::camera::{Camera, Health};
use super::error::Result;
use super::ring;
use super::threads::Spawner;
use super::wiring::{Fan, Marker, Shot};
use crate::{BackendKind, Layout};

const UNSTABILIZED: &str = "UNSTABILIZED";
/// How long the start waits for a stabilizer that may run anywhere. Bringing up a GPU can take seconds.
const FIRST_BUILD: Duration = Duration::from_millis(300);
/// A GPU that has been overdue for this long, and for this many frames, is given up. Counting frames too means
/// that a pause of the whole process is not held against it.
const HUNG: (Duration, u32) = (Duration::from_secs(2), 5);
/// The same time for one that is still being built, which may mean compiling kernels.
const HUNG_BUILDING: Duration = Duration::from_secs(60);

/// What a worker has promised, where the capture thread can see it.
#[derive(Default)]
struct Promise {
    /// When the work in hand will be done, in nanoseconds; or `IDLE`, or `BROKEN` once it has been found overdue.
    due: AtomicU64,
    building: AtomicBool,
    on_gpu: AtomicBool,
    dismissed: AtomicBool,
    /// The capture time of the last frame that went past the worker, which must show nothing older.
    passed: AtomicU64,
}

impl Promise {
    const IDLE: u64 = 0;
    const BROKEN: u64 = 1;

    fn make(&self, due: Duration) {
        self.due.store(due.as_nanos() as u64, SeqCst);
    }

    /// Whether the work was in time.
    fn fulfil(&self) -> bool {
        self.due.swap(Self::IDLE, SeqCst) != Self::BROKEN
    }

    fn is_broken(&self, now: Duration) -> bool {
        let overdue = |due| (due != Self::IDLE && u128::from(due) < now.as_nanos()).then_some(Self::BROKEN);
        self.due.fetch_update(SeqCst, SeqCst, overdue).is_ok()
    }
}

/// The capture thread's side of the stage.
pub struct Steady {
    camera: Arc<Camera>,
    fan: Arc<Fan>,
    spawner: Spawner,
    shots: ring::Sender<Shot>,
    promise: Arc<Promise>,
    /// Since when, and for how many frames.
    overdue: Option<(Duration, u32)>,
    bypass: Marker,
    health: Health,
    /// A hung GPU stays on the list of faults after the CPU has taken over.
    gpu_health: Health,
}

impl Steady {
    /// The most captured frames that this stage holds: a full ring and one in hand, for a worker and for a hung one.
    pub const HELD: usize = 2 * (1 + ring::LIVE);

    /// Fails if the back end that the settings name, or their models, can't be used.
    pub fn start(camera: &Arc<Camera>, layout: Layout, fan: Fan, spawner: &Spawner) -> Result<Self> {
        let (mut steady, shots) = Self::new(camera, fan, spawner);
        let built = steady.hire(shots, layout, false)?;
        let outcome = match camera.settings().backend {
            BackendKind::Auto => built.recv_timeout(FIRST_BUILD).ok(),
            _ => built.recv().ok(),
        };
        outcome.transpose().map(|_| steady)
    }

    fn new(camera: &Arc<Camera>, fan: Fan, spawner: &Spawner) -> (Self, ring::Receiver<Shot>) {
        let (fan, (shots, receiver)) = (Arc::new(fan), ring::ring(ring::LIVE));
        let steady = Self {
            camera: camera.clone(),
            spawner: spawner.clone(),
            shots,
            promise: Arc::default(),
            overdue: None,
            bypass: Marker::new(fan.clone()),
            health: Health::new(camera, "the stabilizer"),
            gpu_health: Health::new(camera, "the GPU"),
            fan,
        };
        (steady, receiver)
    }

    /// Starts a worker. The channel tells how its first build went.
    fn hire(&mut self, shots: ring::Receiver<Shot>, layout: Layout, cpu_only: bool) -> Result<Receiver<Result<()>>> {
        let (report, built) = bounded(1);
        let worker = Worker::new(&self.camera, self.fan.clone(), self.promise.clone(), cpu_only);
        self.spawner.spawn("stabilizer", move |stop| worker.run(layout, &report, &shots, stop))?;
        Ok(built)
    }

    /// Never waits.
    pub fn offer(&mut self, shot: &Shot) {
        if !self.promise.is_broken(shot.arrival) {
            self.overdue = None;
            self.health.works();
            return self.camera.counts.skipped.add(self.shots.send(shot.clone()));
        }
        self.promise.passed.store(shot.frame.time.as_nanos() as u64, SeqCst);
        self.camera.live.publish(shot.sequence, &shot.frame, None, shot.arrival);
        self.bypass.send(shot, Some(UNSTABILIZED));
        self.camera.counts.unstabilized.add(1);

        let (since, frames) = self.overdue.get_or_insert((shot.arrival, 0));
        *frames += 1;
        let building = self.promise.building.load(SeqCst);
        let hung = *frames > HUNG.1 && shot.arrival > *since + if building { HUNG_BUILDING } else { HUNG.0 };
        if !building {
            self.health.failed("the stabilizer does not answer", "video goes on unstabilized");
        }
        if hung && self.promise.on_gpu.load(SeqCst) {
            self.replace(*shot.frame.layout());
        }
    }

    fn replace(&mut self, layout: Layout) {
        self.gpu_health.failed("the GPU hangs", "the cpu back end takes over until the next start");
        self.promise.dismissed.store(true, SeqCst);
        let (sender, shots) = ring::ring(ring::LIVE);
        let next = Promise { due: Promise::BROKEN.into(), building: true.into(), ..Promise::default() };
        (self.shots, self.promise) = (sender, Arc::new(next));
        if let Err(error) = self.hire(shots, layout, true) {
            self.gpu_health.failed(error, "video goes on unstabilized");
        }
    }
}
