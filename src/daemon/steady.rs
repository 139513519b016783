//! The stage between the input and the outputs: the stabilizer, and what takes its place when it fails.

use std::sync::Arc;
use std::time::Duration;

use super::clock::{Stop, now};
use super::counts::{Counts, OutputCounts};
use super::error::{Health, Result, guarded};
use super::pool::Pool;
use super::source::Stream;
use super::{caption, ring};
use crate::{BackendKind, Frame, Settings, Stabilizer};

/// How long frames pass unstabilized before the CPU back end gets another try.
const RETRY: Duration = Duration::from_secs(5);

/// [`Stabilizer::push`], as a value, so that tests can make it fail.
type Push = Box<dyn FnMut(&Frame, &mut Frame) -> Result<bool> + Send>;
type Build = Box<dyn FnMut(BackendKind) -> Result<Push> + Send>;

#[derive(Debug, PartialEq)]
enum Outcome {
    Stabilized,
    Unstabilized,
    /// There is nothing to show for this frame.
    Withheld,
}

pub struct Steadier {
    stream: Stream,
    build: Build,
    push: Option<Push>,
    retry_at: Duration,
    health: Health,
    /// The capture times of the last frame, and of the first since the last gap.
    last: Duration,
    fresh_from: Duration,
}

impl Steadier {
    pub fn new(stream: Stream, settings: &Settings) -> Result<Self> {
        let (layout, base) = (stream.video.layout, settings.clone());
        let build = move |backend| {
            let mut stabilizer = Stabilizer::new(layout, &Settings { backend, ..base.clone() })?;
            Ok(Box::new(move |input: &Frame, output: &mut Frame| Ok(stabilizer.push(input, output)?)) as Push)
        };
        Self::with(stream, settings.backend, Box::new(build))
    }

    fn with(stream: Stream, backend: BackendKind, mut build: Build) -> Result<Self> {
        let (push, zero) = (Some(build(backend)?), Duration::ZERO);
        Ok(Self { stream, build, push, retry_at: zero, health: Health::default(), last: zero, fresh_from: zero })
    }

    /// Steadies the newest frame and hands it to every output, until the stop.
    pub fn run(
        mut self,
        input: &ring::Receiver<Arc<Frame>>,
        outputs: &[(ring::Sender<Arc<Frame>>, Arc<OutputCounts>)],
        counts: &Counts,
        stop: &Stop,
    ) {
        // One frame to fill, and for each output one in hand and a full ring: a stuck output can't starve the rest.
        let mut pool = Pool::new(self.stream.video.layout, 1 + outputs.len() * (1 + ring::LIVE));
        while let Some(frame) = input.receive(Duration::MAX, stop) {
            let Some((steadied, outcome)) = pool.fill(|output| self.step(&frame, output, now())) else {
                counts.skipped.add(1);
                continue;
            };
            match outcome {
                Outcome::Stabilized => counts.stabilized.add(1),
                Outcome::Unstabilized => counts.unstabilized.add(1),
                Outcome::Withheld => continue,
            }
            for (ring, counts) in outputs {
                counts.dropped.add(ring.send(steadied.clone()));
            }
        }
    }

    fn step(&mut self, input: &Frame, output: &mut Frame, now: Duration) -> Outcome {
        if input.time > self.last + super::output::LONGEST_PATIENCE.max(self.stream.patience()) {
            self.fresh_from = input.time;
        }
        self.last = input.time;
        let outcome = match self.stabilize(input, output, now) {
            // Look-ahead may still hold frames from before an outage.
            Some(true) if output.time >= self.fresh_from => Outcome::Stabilized,
            None if output.copy_from(input).is_ok() => Outcome::Unstabilized,
            _ => return Outcome::Withheld,
        };
        let badges = [self.stream.badge, (outcome == Outcome::Unstabilized).then_some("UNSTABILIZED")];
        for (line, text) in badges.into_iter().flatten().enumerate() {
            caption::badge(output, text, line);
        }
        outcome
    }

    /// `None` while there is no working stabilizer.
    fn stabilize(&mut self, input: &Frame, output: &mut Frame, now: Duration) -> Option<bool> {
        let mut push = match self.push.take() {
            Some(push) => Some(push),
            None if now >= self.retry_at => None,
            None => return None,
        };
        let is_fallback = push.is_none();
        // The stabilizer moves into the guard, so that a broken one is also dropped there.
        let result = guarded(|| {
            let mut push = push.take().map_or_else(|| (self.build)(BackendKind::Cpu), Ok)?;
            Ok((push(input, output)?, push))
        });
        if is_fallback {
            self.retry_at = now + RETRY;
        }
        match result {
            Ok((shown, push)) => {
                self.health.works("stabilization, on the cpu back end,");
                self.push = Some(push);
                Some(shown)
            }
            Err(error) => {
                self.health.failed(&error, "video goes on unstabilized until the cpu back end takes over");
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::daemon::Error;
    use crate::{Layout, PixelFormat};

    fn stream() -> Stream {
        let layout = Layout::packed(PixelFormat::Grey, 96, 32).unwrap();
        Stream::new(layout, Default::default(), 30.0, None)
    }

    fn step(steadier: &mut Steadier, millis: u64) -> (Outcome, Frame) {
        let (mut input, mut output) = (Frame::new(stream().video.layout), Frame::new(stream().video.layout));
        input.bytes_mut().fill(99);
        input.time = Duration::from_millis(millis);
        (steadier.step(&input, &mut output, input.time), output)
    }

    /// A stabilizer whose GPU back end panics, and whose CPU back end fails the first `failures` times.
    fn failing(failures: usize) -> (Steadier, Arc<Mutex<Vec<BackendKind>>>) {
        let built = Arc::new(Mutex::new(Vec::new()));
        let log = built.clone();
        let build = move |backend| {
            log.lock().unwrap().push(backend);
            let works = log.lock().unwrap().len() > 1 + failures;
            Ok(Box::new(move |input: &Frame, output: &mut Frame| {
                assert_eq!(backend, BackendKind::Cpu, "the GPU fell off the bus");
                output.time = input.time;
                works.then_some(true).ok_or(Error::Config("broken".into()))
            }) as Push)
        };
        (Steadier::with(stream(), BackendKind::Cuda, Box::new(build)).unwrap(), built)
    }

    #[test]
    fn a_failed_gpu_gives_way_to_the_cpu_and_no_frame_is_lost() {
        let (mut steadier, built) = failing(0);
        let (outcome, frame) = step(&mut steadier, 10);
        assert_eq!((outcome, frame.time), (Outcome::Unstabilized, Duration::from_millis(10)));
        assert_ne!(frame.rows(0).next().unwrap(), [99; 96], "the badge");
        assert_eq!(frame.rows(0).last().unwrap(), [99; 96]);
        assert_eq!(step(&mut steadier, 40).0, Outcome::Stabilized);
        assert_eq!(*built.lock().unwrap(), [BackendKind::Cuda, BackendKind::Cpu]);
    }

    #[test]
    fn a_failed_cpu_back_end_is_retried_after_a_while() {
        let (mut steadier, built) = failing(1);
        for millis in [10, 40, 70, 5000] {
            assert_eq!(step(&mut steadier, millis).0, Outcome::Unstabilized);
        }
        assert_eq!(built.lock().unwrap().len(), 2);
        assert_eq!(step(&mut steadier, 5050).0, Outcome::Stabilized);
    }

    #[test]
    fn frames_that_look_ahead_held_through_an_outage_are_not_shown() {
        let mut steadier = Steadier::new(stream(), &Settings { lookahead: 2, ..Settings::default() }).unwrap();
        let shown = [0, 33, 66, 9000, 9033, 9066].into_iter().filter_map(|millis| {
            let (outcome, frame) = step(&mut steadier, millis);
            (outcome == Outcome::Stabilized).then_some(frame.time.as_millis())
        });
        assert_eq!(shown.collect::<Vec<_>>(), [0, 9000]);
    }
}
