//! The thread that keeps frames coming.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};

use super::{Input, Source, Stream, Wish};
use crate::daemon::clock::{Stop, now};
use crate::daemon::error::guarded;
use crate::daemon::handle::{Camera, Signal};
use crate::daemon::health::Health;
use crate::daemon::pool::Pool;
use crate::daemon::{CameraConfig, Error, Result};
use crate::frame::{Colour, Frame, Layout, PixelFormat};

/// How often a lost input is looked for.
const RETRY: Duration = Duration::from_millis(250);
/// The longest that an input which is being opened delays a stop.
const WAIT: Duration = Duration::from_millis(100);
/// What outputs are sized for while nothing is known of the camera.
const USUAL: ((usize, usize), f64) = ((1280, 720), 30.0);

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

enum State {
    /// On a thread of its own, since that can block for any time.
    Opening(Receiver<Result<Box<dyn Source>>>),
    Open(Box<dyn Source>),
    Failed(Error),
    Closed,
}

/// An input that is reopened whenever it fails.
pub struct Capture {
    input: Input,
    wish: Wish,
    camera: Arc<Camera>,
    state: State,
    signal: Signal,
    /// Whether the state has been logged since the input was opened.
    announced: bool,
    last_frame: Duration,
    health: Health,
}

impl Capture {
    pub fn begin(config: &CameraConfig, camera: &Arc<Camera>) -> Self {
        let mut capture = Self {
            input: config.input.clone(),
            wish: config.wish(),
            camera: camera.clone(),
            state: State::Closed,
            signal: Signal::Missing,
            announced: false,
            last_frame: now(),
            health: Health::new(camera, format!("input {}", config.input)),
        };
        capture.open();
        capture
    }

    fn open(&mut self) {
        let ((opened, opening), input, wish) = (bounded(1), self.input.clone(), self.wish);
        let open = move || drop(opened.send(guarded(|| input.open(wish))));
        let thread = std::thread::Builder::new().name("open".into()).spawn(open);
        self.state = thread.map_or_else(|error| State::Failed(Error::Thread(error)), |_| State::Opening(opening));
        self.announced = false;
    }

    /// Waits for the input to open or fail, but not past the deadline.
    pub fn settle(&mut self, deadline: Option<Instant>) {
        let State::Opening(opening) = &self.state else { return };
        match deadline.map_or_else(|| opening.recv().ok(), |deadline| opening.recv_deadline(deadline).ok()) {
            Some(Ok(source)) => (self.state, self.last_frame) = (State::Open(source), now()),
            Some(Err(error)) => self.state = State::Failed(error),
            None => {}
        }
    }

    pub fn is_refused(&self) -> bool {
        matches!(&self.state, State::Failed(error) if !matches!(error, Error::Input { passing: true, .. }))
    }

    pub fn take_refusal(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.state, State::Closed) {
            State::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }

    /// What the input gives, or else the best guess.
    pub fn expected(&self) -> Result<Stream> {
        if let State::Open(source) = &self.state {
            return Ok(source.stream().clone());
        }
        let (width, height) = self.wish.size.unwrap_or(USUAL.0);
        let layout = Layout::packed(PixelFormat::Nv12, width, height)?;
        Ok(Stream::new(layout, Colour::default(), self.wish.fps.unwrap_or(USUAL.1), None))
    }

    /// Hands each frame to `deliver`, until the stop. Those who get them hold at most `held` at a time.
    pub fn run(mut self, held: usize, stop: &Stop, mut deliver: impl FnMut(Shot)) {
        let mut pool = Pool::empty(1 + held);
        while !stop.is_raised() {
            self.camera.capture_pulse.add(1);
            match std::mem::replace(&mut self.state, State::Closed) {
                State::Open(mut source) => {
                    // A source that fails is closed at once, so that a camera can come back under its old number.
                    let read = guarded(|| Ok((self.read(&mut *source, &mut pool, stop)?, source)));
                    self.state = read.map_or_else(State::Failed, |(shot, source)| {
                        shot.into_iter().for_each(&mut deliver);
                        State::Open(source)
                    });
                }
                State::Failed(error) => {
                    self.lose(error);
                    stop.sleep_until(now() + RETRY);
                }
                State::Closed => self.open(),
                opening => {
                    self.state = opening;
                    self.settle(Some(Instant::now() + WAIT));
                }
            }
        }
    }

    fn read(&mut self, source: &mut dyn Source, pool: &mut Pool, stop: &Stop) -> Result<Option<Shot>> {
        let (layout, badge) = (source.stream().video.layout, source.stream().badge);
        if !std::mem::replace(&mut self.announced, true) || !pool.fits(&layout) {
            let (name, fps) = (&self.camera.name, source.stream().fps());
            tracing::info!("{name}: input {}: {} at {fps:.2} fps", self.input, source.mode());
            self.camera.state().stream = Some(source.stream().clone());
        }
        let filled = pool.fitted(&layout).fill(|frame| source.read(frame, &self.camera.counts, stop));
        let (frame, good) = filled.ok_or_else(|| Error::Panic("no frame is free".into()))?;
        let arrival = now();
        if !good? {
            if self.signal != Signal::Missing && arrival > self.last_frame + source.stream().patience() {
                self.lose(self.input.absence("it has stopped sending frames"));
            }
            return Ok(None);
        }
        self.last_frame = arrival;
        let sequence = self.camera.counts.captured.get();
        self.camera.counts.captured.add(1);
        self.show(Signal::Live);
        self.health.works();
        Ok(Some(Shot { frame, sequence, arrival, badge }))
    }

    fn lose(&mut self, error: Error) {
        self.camera.counts.outages.add((self.signal != Signal::Missing).into());
        self.show(Signal::Missing);
        self.health.failed(error, "showing \"no signal\" until it is back");
    }

    fn show(&mut self, signal: Signal) {
        if std::mem::replace(&mut self.signal, signal) != signal {
            self.camera.state().signal = signal;
        }
    }
}
