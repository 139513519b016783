//! The stabilizer: estimate the scene's motion, smooth the trajectory, warp the frame.

// The hidden modules are public for the tool that makes training data.
#[doc(hidden)]
pub mod basis;
mod camera;
mod clock;
mod controls;
mod delay;
mod detail;
mod fit;
#[doc(hidden)]
pub mod margin;
mod mask;
#[doc(hidden)]
pub mod motion;
mod report;
mod rest;
mod settings;
mod smoother;
#[cfg(test)]
mod tests;
mod timings;

pub use mask::Mask;
pub use report::Report;
pub use settings::{Mode, Settings};
pub use timings::Timings;

use self::timings::Stopwatch;
use crate::Result;
use crate::backend::cpu::Scout;
use crate::backend::gpu::Facts;
use crate::backend::{Backend, BackendKind, Request};
use crate::frame::{Frame, FrameRef, Layout};
use crate::mesh::Warp;

/// Steadies one stream of frames. It knows no thread, device or socket, and takes time from its frames.
///
/// ```
/// use evenkeel::{Frame, Layout, PixelFormat, Settings, Stabilizer};
/// use std::time::Duration;
///
/// let layout = Layout::packed(PixelFormat::Nv12, 640, 360)?;
/// let mut stabilizer = Stabilizer::new(layout, &Settings::default())?;
/// let captured = vec![128; layout.size()];
/// let mut steady = Frame::new(layout);
/// for index in 0..3 {
///     let frame = Frame::from_bytes(layout, &captured, Duration::from_millis(33 * index))?;
///     if stabilizer.push(&frame, &mut steady)? {
///         assert_eq!(steady.time, frame.time);
///     }
/// }
/// # Ok::<(), evenkeel::Error>(())
/// ```
pub struct Stabilizer {
    layout: Layout,
    backend: Backend,
    clock: clock::Clock,
    estimator: motion::Estimator,
    smoother: smoother::Smoother,
    camera: camera::Camera,
    controls: controls::Controls,
    delay: delay::Delay,
    report: Report,
    timings: Timings,
}

impl Stabilizer {
    /// Takes the next frame and writes a steadied one, with its capture time and tags, to `output`. Returns false,
    /// and leaves `output` alone, for the first `lookahead` frames.
    pub fn push(&mut self, input: &Frame<impl AsRef<[u8]>>, output: &mut Frame<impl AsMut<[u8]>>) -> Result<bool> {
        input.expect(&self.layout)?;
        output.expect(&self.layout)?;
        let (slot, interval_s) = (self.delay.admit(input)?, self.clock.interval_s(input.time));

        // Flow with confidence, the robust fit and MCC give the scene's motion, which extends the trajectory.
        let motion = self.estimator.measure(&mut self.backend, (slot, &input.view()), interval_s, &mut self.timings)?;
        self.smoother.observe(motion, &self.camera);
        Ok(self.delay.enqueue() && self.show(Some(input.view()), output)?)
    }

    /// Shows the oldest waiting frame, if there is one. With no look-ahead, that is the `newest`.
    fn show(&mut self, newest: Option<FrameRef>, output: &mut Frame<impl AsMut<[u8]>>) -> Result<bool> {
        let Some((slot, frame)) = self.delay.dequeue(newest) else { return Ok(false) };
        let mut watch = Stopwatch::start();

        // TST proposes how the virtual camera moves.
        let aims = self.controls.glide(self.smoother.next_interval_s());
        let (motion, velocity) = self.smoother.decide(&mut self.backend, &self.camera, &aims)?;
        self.timings.tst = watch.lap();

        // Plain code composes that with the scene's motion, and fits the result into the margin.
        self.camera.advance(&motion, &velocity, &aims);
        self.report.update(&motion, &self.camera, &aims);
        let warp = self.camera.aim(&aims);
        self.timings.margin = watch.lap();

        // Each cell of the output is filled through its own homography.
        self.backend.warp(slot, &frame, warp, &mut output.view_mut())?;
        (output.time, output.colour) = (frame.time, frame.colour);
        self.timings.warp = watch.lap();
        Ok(true)
    }

    /// At the end of the stream, writes the next frame that look-ahead held back. Returns false when none is left.
    pub fn flush(&mut self, output: &mut Frame<impl AsMut<[u8]>>) -> Result<bool> {
        output.expect(&self.layout)?;
        self.show(None, output)
    }

    /// A stabilizer for frames with the format and size of `layout`. Their strides may differ.
    pub fn new(layout: Layout, settings: &Settings) -> Result<Self> {
        settings.check()?;
        let (basis, delay) = (basis::Basis::new(&layout), delay::Delay::new(layout, settings.lookahead));
        let Settings { backend: kind, ref models, threads, live, .. } = *settings;
        let backend = Backend::new(Request { kind, layout, slots: delay.slots(), models, threads, live })?;
        let mut estimator = motion::Estimator::new(&basis, &backend)?;
        estimator.ignore(&settings.masks);
        let controls = controls::Controls::new(settings);
        Ok(Self {
            smoother: smoother::Smoother::new(&backend)?,
            camera: camera::Camera::new(&basis, &controls.aims()),
            clock: clock::Clock::default(),
            timings: Timings::default(),
            report: Report::default(),
            layout,
            estimator,
            controls,
            backend,
            delay,
        })
    }

    /// Takes up the crop, zoom, smoothing, mode and masks of `settings`. The picture glides to them in about half a
    /// second. The other settings are fixed when a stabilizer is built. After an error nothing has changed.
    pub fn adjust(&mut self, settings: &Settings) -> Result<()> {
        settings.check()?;
        self.controls.set(settings);
        self.estimator.ignore(&settings.masks);
        Ok(())
    }

    /// Glides the picture back to the middle of the sensor, in about a second.
    pub fn recentre(&mut self) {
        self.controls.recentre();
    }

    /// How things stood at the last output.
    pub fn report(&self) -> Report {
        self.report
    }

    /// The warp that made the last output.
    pub fn warp(&self) -> &Warp {
        self.camera.warp()
    }

    pub fn timings(&self) -> Timings {
        self.timings
    }

    /// Pins a frame's memory for as long as the frame lives, so that a GPU copies it directly, and several times as fast.
    /// It is worth it for frames that are used again and again. Calling it again, or with no GPU, costs nothing.
    pub fn pin(&self, frame: &Frame) {
        self.backend.pin(frame);
    }

    /// See [`Scout`].
    pub(crate) fn scout(&mut self, lead: usize) -> Option<Scout> {
        self.backend.scout(lead)
    }

    /// The GPU in use, if there is one.
    pub fn gpu(&self) -> Option<&Facts> {
        self.backend.gpu()
    }

    /// The back end in use: never `Auto`.
    pub fn backend(&self) -> BackendKind {
        self.backend.kind()
    }
}
