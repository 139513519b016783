//! The stabilizer's thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossbeam_channel::Sender;

use super::{Promise, UNSTABILIZED};
use crate::daemon::camera::{Camera, Health};
use crate::daemon::clock::{Stop, now};
use crate::daemon::error::{Result, guarded};
use crate::daemon::picture::caption;
use crate::daemon::pool::Pool;
use crate::daemon::ring;
use crate::daemon::wiring::{Fan, Shot};
use crate::{BackendKind, Frame, Layout, Settings, Stabilizer};

/// How long frames pass unstabilized before a failed CPU back end gets another try.
pub const RETRY: Duration = Duration::from_secs(5);
/// The least time that a frame is given on a GPU. With a frame interval on top, video goes on within 200 ms.
pub const GPU_ALLOWANCE: Duration = Duration::from_millis(100);
/// A CPU is late because the machine is busy, and a picture that flips between steady and raw would not help.
const CPU_ALLOWANCE: Duration = Duration::from_secs(10);
/// After a gap this long, what look-ahead still holds is stale.
const OUTAGE: Duration = Duration::from_secs(2);

pub struct Worker {
    camera: Arc<Camera>,
    fan: Arc<Fan>,
    promise: Arc<Promise>,
    /// With the layout that it was built for.
    stabilizer: Option<(Stabilizer, Layout)>,
    /// Set by the first failure.
    cpu_only: bool,
    retry_at: Duration,
    backend: Option<BackendKind>,
    /// The time that frames have lately taken.
    usual: Duration,
    /// The capture times of the last frame, and of the first since the last outage.
    last: Duration,
    fresh_from: Duration,
    health: Health,
    gpu_health: Health,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Stabilized,
    Unstabilized,
    /// There is nothing to show for this frame.
    Withheld,
}

impl Worker {
    pub(super) fn new(camera: &Arc<Camera>, fan: Arc<Fan>, promise: Arc<Promise>, cpu_only: bool) -> Self {
        Self {
            camera: camera.clone(),
            fan,
            promise,
            stabilizer: None,
            cpu_only,
            retry_at: Duration::ZERO,
            backend: None,
            usual: Duration::ZERO,
            last: Duration::ZERO,
            fresh_from: Duration::ZERO,
            health: Health::new(camera, "stabilization"),
            gpu_health: Health::new(camera, "the GPU"),
        }
    }

    /// Builds for `layout` and reports on that. Then steadies the newest frame for every output, until the stop.
    pub fn run(mut self, layout: Layout, report: &Sender<Result<()>>, shots: &ring::Receiver<Shot>, stop: &Stop) {
        let _ = report.send(self.build(layout));
        let mut pool = Pool::empty(1 + self.fan.held());
        // Of the last frames, by capture time: look-ahead gives back an earlier frame than it takes.
        let mut sequences = [(Duration::ZERO, 0); 1 + Settings::MAX_LOOKAHEAD];
        while !self.promise.dismissed.load(SeqCst)
            && let Some(shot) = shots.receive(Duration::MAX, stop)
        {
            sequences.rotate_right(1);
            sequences[0] = (shot.frame.time, shot.sequence);
            let begun = now();
            let filled = pool.fitted(shot.frame.layout()).fill(|output| self.step(&shot, output, begun));
            let (counts, took) = (&self.camera.counts, now() - begun);
            let Some((frame, outcome)) = filled else {
                counts.skipped.add(1);
                continue;
            };
            if outcome == Outcome::Withheld || frame.time.as_nanos() <= self.promise.passed.load(SeqCst).into() {
                continue;
            }
            let (_, sequence) = *sequences.iter().find(|(time, _)| *time == frame.time).unwrap_or(&sequences[0]);
            let stabilizer = self.stabilizer.as_ref().filter(|_| outcome == Outcome::Stabilized);
            self.camera.live.publish(sequence, &frame, stabilizer.map(|(stabilizer, _)| stabilizer), begun + took);
            self.fan.send(&frame, shot.arrival + took);
            if outcome == Outcome::Stabilized {
                counts.stabilized.add(1);
                counts.stabilizer.record(took);
            } else {
                counts.unstabilized.add(1);
            }
        }
    }

    fn build(&mut self, layout: Layout) -> Result<()> {
        let settings = self.camera.settings();
        let backend = if self.cpu_only { BackendKind::Cpu } else { settings.backend };
        self.promise.building.store(true, SeqCst);
        self.promise.on_gpu.store(backend != BackendKind::Cpu, SeqCst);
        self.promise.make(now() + GPU_ALLOWANCE);
        let old = self.stabilizer.take();
        let built = guarded(|| {
            drop(old);
            Ok(Stabilizer::new(layout, &Settings { backend, live: true, ..settings })?)
        });
        self.promise.fulfil();
        self.promise.building.store(false, SeqCst);
        self.backend = None;
        self.stabilizer = Some((built?, layout));
        Ok(())
    }

    pub fn step(&mut self, shot: &Shot, output: &mut Frame, now: Duration) -> Outcome {
        let input = &*shot.frame;
        if input.time > self.last + OUTAGE {
            self.fresh_from = input.time;
        }
        self.last = input.time;
        let outcome = match self.stabilize(input, output, now) {
            Some(true) if output.time >= self.fresh_from => Outcome::Stabilized,
            None if output.copy_from(input).is_ok() => Outcome::Unstabilized,
            _ => return Outcome::Withheld,
        };
        caption::badges(output, [shot.badge, (outcome == Outcome::Unstabilized).then_some(UNSTABILIZED)]);
        outcome
    }

    /// Whether there is a frame to show. `None` while there is no working stabilizer.
    fn stabilize(&mut self, input: &Frame, output: &mut Frame, now: Duration) -> Option<bool> {
        if now < self.retry_at {
            return None;
        }
        let fits = self.stabilizer.as_ref().is_some_and(|(_, layout)| layout.same_picture(input.layout()));
        let built = if fits { Ok(()) } else { self.build(*input.layout()) };
        match built.and_then(|()| self.push(input, output)) {
            Ok(shown) => {
                self.health.works();
                Some(shown)
            }
            Err(error) => {
                self.health.failed(&error, "video goes on unstabilized until the cpu back end takes over");
                self.retry_at = if self.cpu_only { now + RETRY } else { now };
                self.cpu_only = true;
                self.camera.state().backend = None;
                None
            }
        }
    }

    fn push(&mut self, input: &Frame, output: &mut Frame) -> Result<bool> {
        let Some((mut stabilizer, layout)) = self.stabilizer.take() else { return Ok(false) };
        let on_gpu = stabilizer.backend() != BackendKind::Cpu;
        self.promise.on_gpu.store(on_gpu, SeqCst);
        let least = if on_gpu { GPU_ALLOWANCE } else { CPU_ALLOWANCE };
        let begun = now();
        self.promise.make(begun + least.max(4 * self.usual));
        // The stabilizer moves into the guard, so that a broken one is also dropped there.
        let pushed = guarded(|| {
            [input, output].into_iter().for_each(|frame| stabilizer.pin(frame));
            self.camera.brief(&mut stabilizer)?;
            Ok((stabilizer.push(input, output)?, stabilizer))
        });
        let in_time = self.promise.fulfil();
        // One long stall must not make the next one welcome.
        self.usual = (7 * self.usual + (now() - begun).min(least.max(4 * self.usual))) / 8;
        let (shown, stabilizer) = pushed?;
        if !self.promise.dismissed.load(SeqCst) {
            self.note(stabilizer.backend());
        }
        self.stabilizer = Some((stabilizer, layout));
        Ok(shown && in_time)
    }

    /// A back end steps down by itself when the GPU fails.
    fn note(&mut self, backend: BackendKind) {
        let Some(before) = self.backend.replace(backend).map_or(Some(backend), |old| (old != backend).then_some(old))
        else {
            return;
        };
        self.camera.state().backend = Some(backend);
        if before != backend && backend != BackendKind::Tensorrt {
            let fault = format_args!("the {} back end has failed", before.name());
            self.gpu_health.failed(fault, &format!("the {} back end takes over", backend.name()));
        }
    }
}
