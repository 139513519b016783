//! The thread that keeps frames coming.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};

use super::frozen::Freeze;
use super::{Claims, Source, WAIT};
use crate::daemon::camera::{Camera, Health, Signal, Stream};
use crate::daemon::clock::{Stop, now};
use crate::daemon::config::{CameraConfig, Fps};
use crate::daemon::error::{Error, Result, guarded};
use crate::daemon::pool::Pool;
use crate::daemon::wiring::Shot;
use crate::frame::{Colour, Layout, PixelFormat};

/// How often a lost input is looked for.
const RETRY: Duration = Duration::from_millis(250);
/// The longest interval between frames that is taken for slow video, and not for a gap.
const SLOWEST: Duration = Duration::from_millis(600);
/// What outputs are sized for while nothing is known of the camera.
const USUAL_SIZE: (usize, usize) = (1280, 720);

enum State {
    /// Being opened, or being closed after a failure.
    Changing(Receiver<Result<Box<dyn Source>>>),
    Open(Box<dyn Source>),
    Failed(Error),
    Closed,
}

impl State {
    /// Opening and closing can block for any time, so they have a thread of their own.
    fn aside(work: impl FnOnce() -> Result<Box<dyn Source>> + Send + 'static) -> Self {
        let (done, outcome) = bounded(1);
        let thread = std::thread::Builder::new().name("open".into()).spawn(move || drop(done.send(guarded(work))));
        thread.map_or_else(|error| Self::Failed(Error::Thread(error)), |_| Self::Changing(outcome))
    }
}

/// An input that is reopened whenever it fails.
pub struct Capture {
    config: Arc<CameraConfig>,
    claims: Claims,
    camera: Arc<Camera>,
    state: State,
    signal: Signal,
    /// Whether the input's mode has been logged since it was opened.
    announced: bool,
    last_frame: Duration,
    /// Before the last frame. In the dark, a camera may be much slower than it says.
    last_interval: Duration,
    freeze: Freeze,
    health: Health,
}

impl Capture {
    pub fn begin(config: &CameraConfig, camera: &Arc<Camera>, claims: &Claims) -> Self {
        let mut capture = Self {
            config: Arc::new(config.clone()),
            claims: claims.clone(),
            freeze: Freeze::new(config.frozen_after.map_or(config.input.usual_freeze_limit(), |limit| limit.0)),
            camera: camera.clone(),
            state: State::Closed,
            signal: Signal::Missing,
            announced: false,
            last_frame: now(),
            last_interval: Duration::ZERO,
            health: Health::new(camera, format!("input {}", config.input)),
        };
        capture.open();
        capture
    }

    fn open(&mut self) {
        let (config, claims) = (self.config.clone(), self.claims.clone());
        self.state = State::aside(move || super::open(&config, &claims));
        self.announced = false;
    }

    /// Waits for the input to open or fail, but not past the deadline.
    pub fn settle(&mut self, deadline: Option<Instant>) {
        let State::Changing(opening) = &self.state else { return };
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
        let wish = self.config.wish();
        let (width, height) = self.config.rotate.size(wish.size.unwrap_or(USUAL_SIZE));
        let layout = Layout::packed(PixelFormat::Nv12, width, height)?;
        Ok(Stream::new(layout, Colour::default(), wish.fps.unwrap_or(Fps::USUAL), None))
    }

    /// Hands each frame to `deliver`, until the stop. Those who get them hold at most `held` at a time.
    pub fn run(mut self, held: usize, stop: &Stop, mut deliver: impl FnMut(Shot)) {
        let mut pool = Pool::empty(1 + held);
        self.last_frame = now();
        while !stop.is_raised() {
            self.camera.capture_pulse.add(1);
            #[cfg(feature = "gstreamer")]
            if self.signal != Signal::Live && super::piped::argus::has_left_us(&self.config.input) {
                self.camera.state().needs_restart = Some("the Argus daemon has been restarted");
            }
            match std::mem::replace(&mut self.state, State::Closed) {
                State::Open(mut source) => match guarded(|| self.read(&mut *source, &mut pool, stop)) {
                    Ok(shot) => {
                        shot.into_iter().for_each(&mut deliver);
                        self.state = State::Open(source);
                    }
                    // Closed at once, so that a camera which is plugged in again can have its old number.
                    Err(error) => {
                        self.lose(&error);
                        self.state = State::aside(move || {
                            drop(source);
                            Err(error)
                        });
                    }
                },
                State::Failed(error) => {
                    self.lose(&error);
                    stop.sleep_until(now() + RETRY);
                }
                State::Closed => self.open(),
                changing => {
                    self.state = changing;
                    self.settle(Some(Instant::now() + WAIT));
                }
            }
        }
    }

    fn read(&mut self, source: &mut dyn Source, pool: &mut Pool, stop: &Stop) -> Result<Option<Shot>> {
        let (layout, badge) = (source.stream().video.layout, source.stream().badge);
        if !std::mem::replace(&mut self.announced, true) || !pool.fits(&layout) {
            let (name, fps) = (&self.camera.name, source.stream().fps());
            tracing::info!("{name}: input {}: {} at {fps:.2} fps", self.config.input, source.mode());
            self.camera.state().stream = Some(source.stream().clone());
        }
        let filled = pool.fitted(&layout).fill(|frame| source.read(frame, &self.camera.counts, stop));
        let (frame, good) = filled.ok_or_else(|| Error::Panic("no frame is free".into()))?;
        let arrival = now();
        if !good? {
            let (silence, patience) = (arrival - self.last_frame, source.stream().patience());
            let limit = source.stall_limit().max(patience);
            if silence > limit {
                return Err(self.config.input.absence(format_args!("no good frame for {limit:.0?}")));
            } else if silence > patience.max(3 * self.last_interval) && self.signal != Signal::Missing {
                self.lose(&self.config.input.absence("its frames have stopped"));
            }
            return Ok(None);
        }
        (self.last_interval, self.last_frame) = ((arrival - self.last_frame).min(SLOWEST), arrival);
        let sequence = self.camera.counts.captured.get();
        self.camera.counts.captured.add(1);
        if badge.is_none() && self.freeze.is_frozen(&frame) {
            if self.signal != Signal::Frozen {
                self.health.failed(self.config.input.absence("it repeats one picture"), "labelling it as frozen");
            }
            self.camera.counts.frozen.add(1);
            self.show(Signal::Frozen);
            return Ok(Some(Shot { frame, sequence, arrival, badge: Some("FROZEN") }));
        }
        self.show(Signal::Live);
        self.health.works();
        Ok(Some(Shot { frame, sequence, arrival, badge }))
    }

    fn lose(&mut self, error: &Error) {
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
