//! Puts one camera's stages together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::camera::Camera;
use super::config::{Access, CameraConfig};
use super::control::Served;
use super::error::Result;
use super::output;
use super::source::{Capture, Claims};
use super::steady::Steady;
use super::threads::Threads;
use super::wiring::{Fan, Marker, Wiring};

/// How long an input that is slow to open may keep back the outputs, which would like to know its size.
const OPENING: Duration = Duration::from_secs(2);

/// A camera whose input has been tried once.
pub struct Opening<'a> {
    config: &'a CameraConfig,
    first: bool,
    camera: Arc<Camera>,
    capture: Capture,
}

impl<'a> Opening<'a> {
    /// Opens all inputs at once. One that is absent is waited for later. One that refuses what is asked of it is an
    /// error only if all do, since no camera may take the others down.
    pub fn all(configs: &'a [CameraConfig]) -> Result<Vec<Self>> {
        let claims = Claims::default();
        let begin = |(index, config): (usize, &'a CameraConfig)| {
            let camera = Arc::new(Camera::new(config.name.as_str(), config.settings()?));
            Ok(Self { capture: Capture::begin(config, &camera, &claims), config, first: index == 0, camera })
        };
        let mut openings = configs.iter().enumerate().map(begin).collect::<Result<Vec<_>>>()?;
        let deadline = Instant::now() + OPENING;
        for opening in &mut openings {
            opening.capture.settle((configs.len() > 1 || opening.config.input.needs_gstreamer()).then_some(deadline));
        }
        if openings.iter().all(|opening| opening.capture.is_refused()) {
            openings.iter_mut().try_for_each(|opening| opening.capture.take_refusal())?;
        }
        Ok(openings)
    }

    pub fn start(
        self,
        access: &Access,
        shared: &mut output::Shared,
        served: Option<&mut Vec<Served>>,
        threads: &Threads,
    ) -> Result<Arc<Camera>> {
        let Self { config, first, camera, capture } = self;
        let stream = capture.expected()?;
        let (raw, stabilized) = (Fan::default(), Fan::default());
        let mut wiring = Wiring { camera: &camera, stream: &stream, first, access, spawner: threads, raw, stabilized };
        config.output.start(&mut wiring, shared)?;
        if let Some(served) = served {
            served.push(Served::start(&mut wiring, config.rotate.orientation())?);
        }
        let Wiring { raw, stabilized, .. } = wiring;

        let held = raw.held() + Steady::HELD;
        // A camera that is only passed through leaves the processor to the others.
        let steadies = stabilized.held() > 0 || raw.held() == 0;
        let steady = steadies.then(|| Steady::start(&camera, stream.video.layout, stabilized, threads));
        let mut steady = steady.transpose()?;
        let mut raw = Marker::new(Arc::new(raw));
        threads.spawn("capture", move |stop| {
            capture.run(held, stop, |shot| {
                steady.iter_mut().for_each(|steady| steady.offer(&shot));
                raw.send(&shot, None);
            });
        })?;
        Ok(camera)
    }
}
