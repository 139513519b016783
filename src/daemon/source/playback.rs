//! Inputs that could run at any speed, held to their own: a file and the simulator.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Source;
use crate::Frame;
use crate::daemon::camera::{Counts, Stream};
use crate::daemon::clock::{Stop, now};
use crate::daemon::config::{Input, Wish};
use crate::daemon::error::Result;
use crate::media::Reader;
use crate::sim::{Options, Simulation, View};

/// A longer step between a file's timestamps is taken for damage, not for a still picture.
const LONGEST_STEP: Duration = Duration::from_secs(10);

/// Moves frames from their own timeline onto the daemon's clock.
struct Pace {
    interval: Duration,
    /// The last frame's own time, and when it was due.
    last: Option<(Duration, Duration)>,
}

impl Pace {
    fn new(fps: f64) -> Self {
        Self { interval: Duration::from_secs_f64(1.0 / fps).max(Duration::from_micros(1)), last: None }
    }

    /// When a frame is due. Where its own time starts over, it follows the last by the usual interval. A source that
    /// has fallen behind goes on from now, instead of catching up in a burst.
    fn due(&mut self, own: Duration, now: Duration) -> Duration {
        let planned = self.last.map(|(last_own, last_due)| {
            let step = own.saturating_sub(last_own);
            last_due + if step.is_zero() || step > LONGEST_STEP { self.interval } else { step }
        });
        let due = planned.filter(|&due| now <= due + self.interval).unwrap_or(now);
        self.last = Some((own, due));
        due
    }

    fn hold(&mut self, frame: &mut Frame, stop: &Stop) {
        frame.time = self.due(frame.time, now());
        stop.sleep_until(frame.time);
    }
}

pub struct Replay {
    path: PathBuf,
    reader: Reader,
    stream: Stream,
    pace: Pace,
    /// Not a pipe, which can't be played twice and may well be live.
    loops: bool,
}

impl Replay {
    pub fn open(path: &Path) -> Result<Self> {
        let reader = Reader::open(path)?;
        let loops = path != Path::new("-") && path.is_file();
        let stream = Stream { video: reader.video().clone(), badge: loops.then_some("REPLAY") };
        Ok(Self { path: path.into(), reader, pace: Pace::new(stream.fps()), stream, loops })
    }
}

impl Source for Replay {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn read(&mut self, frame: &mut Frame, _: &Counts, stop: &Stop) -> Result<bool> {
        if self.reader.read(frame)? {
            self.pace.hold(frame, stop);
            return Ok(true);
        }
        if !self.loops {
            return Err(Input::File(self.path.clone()).absence("the pipe has ended"));
        }
        self.reader = Reader::open(&self.path)?;
        Ok(false)
    }
}

pub struct Simulator {
    simulation: Simulation,
    stream: Stream,
    index: usize,
    pace: Pace,
}

impl Simulator {
    pub fn new(wish: Wish) -> Result<Self> {
        let usual = Options::default();
        let ((width, height), fps) = (wish.size.unwrap_or((usual.width, usual.height)), wish.fps.unwrap_or(usual.fps));
        let simulation = Simulation::new(Options { width, height, fps, ..usual })?;
        let colour = simulation.render(View::Shaky, 0).colour;
        let stream = Stream::new(simulation.layout(), colour, fps, Some("SIMULATED"));
        Ok(Self { simulation, stream, index: 0, pace: Pace::new(fps) })
    }
}

impl Source for Simulator {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn read(&mut self, frame: &mut Frame, _: &Counts, stop: &Stop) -> Result<bool> {
        frame.copy_from(&self.simulation.render(View::Shaky, self.index))?;
        self.index += 1;
        self.pace.hold(frame, stop);
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When frames of a 25 fps file are due, given their own times and when each was ready.
    fn due(frames: &[(u64, u64)]) -> Vec<u128> {
        let (mut pace, millis) = (Pace::new(25.0), Duration::from_millis);
        frames.iter().map(|&(own, now)| pace.due(millis(own), millis(now)).as_millis()).collect()
    }

    #[test]
    fn a_file_keeps_its_own_steps_and_loops_without_a_jump() {
        let frames = [(700, 1000), (740, 1001), (840, 1041), (700, 1141), (740, 1181), (99_000, 1221)];
        assert_eq!(due(&frames), [1000, 1040, 1140, 1180, 1220, 1260]);
    }

    #[test]
    fn a_short_delay_is_made_up_and_a_long_one_is_not() {
        assert_eq!(due(&[(0, 1000), (40, 1070), (80, 1071), (120, 2000), (160, 2001)]), [1000, 1040, 1080, 2000, 2040]);
    }
}
