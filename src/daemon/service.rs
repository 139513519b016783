//! The daemon's life as a process: start, reload and stop, and what it tells systemd.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded, select};
use sd_notify::NotifyState;

use super::camera::{Camera, Signal};
use super::config::Config;
use super::error::{Error, Result, guarded};
use super::start::{Daemon, check};

/// How often the pipelines are looked at, unless the watchdog wants it sooner.
const LOOK: Duration = Duration::from_secs(1);
/// How long a reload may take to start the pipelines before the watchdog is left to end it.
const LONGEST_START: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Stop,
    /// Load the configuration again. If the new one fails, the old one goes on.
    Reload,
    /// Log the counts.
    Report,
}

/// Runs what `load` gives until a request to stop, or until `requests` is disconnected.
pub fn run(load: impl Fn() -> Result<Config>, requests: &Receiver<Request>) -> Result<()> {
    let mut config = load()?;
    let mut running = start(&config, requests)?;
    while let Some(daemon) = running {
        notify(NotifyState::Ready);
        let next = watch(&daemon, &load, requests);
        if !matches!(next, Ok(Some(_))) {
            notify(NotifyState::Stopping);
        }
        let cameras = daemon.cameras().to_vec();
        drop(daemon);
        cameras.iter().for_each(|camera| tracing::info!("stopped: {camera}"));
        let Some(next) = next? else { break };
        running = match start(&next, requests) {
            Ok(started) => {
                tracing::info!("the configuration is reloaded");
                config = next;
                started
            }
            Err(error) => {
                keep_old(&error);
                start(&config, requests)?
            }
        };
    }
    Ok(())
}

fn keep_old(error: &Error) {
    tracing::warn!("{error}; going on with the old configuration");
}

/// Starting can block, on a pipe for one, and a stop must be heard then too. It gives `None`.
fn start(config: &Config, requests: &Receiver<Request>) -> Result<Option<Daemon>> {
    let ((started, starting), config) = (bounded(1), config.clone());
    let start = move || drop(started.send(guarded(|| Daemon::start(&config))));
    thread::Builder::new().name("start".into()).spawn(start).map_err(Error::Thread)?;
    let begun = Instant::now();
    loop {
        if begun.elapsed() < LONGEST_START {
            notify(NotifyState::Watchdog);
        }
        select! {
            default(look()) => {}
            recv(starting) -> daemon => return daemon.map_err(|error| Error::Panic(error.to_string()))?.map(Some),
            recv(requests) -> request => match request {
                Ok(Request::Stop) | Err(_) => return Ok(None),
                Ok(_) => tracing::warn!("still starting; ask again later"),
            },
        }
    }
}

/// Feeds the watchdog until a stop, or until a reload has found a sound configuration, which it returns.
fn watch(daemon: &Daemon, load: impl Fn() -> Result<Config>, requests: &Receiver<Request>) -> Result<Option<Config>> {
    let look = look();
    let (mut progress, mut status) = (Progress::new(daemon.cameras()), String::new());
    loop {
        match requests.recv_timeout(look) {
            Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Ok(Request::Reload) => match load().and_then(|config| check(&config).map(|_| config)) {
                Ok(config) => return Ok(Some(config)),
                Err(error) => keep_old(&error),
            },
            Ok(Request::Report) => daemon.cameras().iter().for_each(|camera| tracing::info!("running: {camera}")),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Some(reason) = daemon.cameras().iter().find_map(|camera| camera.state().needs_restart) {
            return Err(Error::Restart(reason));
        }
        if progress.made() {
            notify(NotifyState::Watchdog);
        }
        let current = describe(daemon.cameras());
        if current != status {
            status = current;
            notify(NotifyState::Status(&status));
        }
    }
}

fn look() -> Duration {
    sd_notify::watchdog_enabled().map_or(LOOK, |limit| LOOK.min(limit / 4))
}

/// Without systemd there is nobody to tell, and that is no error.
fn notify(state: NotifyState) {
    let _ = sd_notify::notify(&[state]);
}

/// The line that `systemctl status` shows.
fn describe(cameras: &[Arc<Camera>]) -> String {
    let describe = |camera: &Arc<Camera>| match (camera.faults(), camera.backend()) {
        (faults, Some(backend)) if faults.is_empty() => format!("{}: stabilizing on {}", camera.name, backend.name()),
        (faults, None) if faults.is_empty() => match camera.signal() {
            Signal::Missing => format!("{}: starting", camera.name),
            _ => format!("{}: live, not stabilizing", camera.name),
        },
        (faults, _) => format!("{}: {}", camera.name, faults.join(", ")),
    };
    // A line break would begin another assignment.
    cameras.iter().map(describe).collect::<Vec<_>>().join("; ").replace(char::is_control, " ")
}

/// A restart helps only if it costs nothing that still works. So there is progress as long as one camera's capture
/// thread and one of its outputs go round, be it to show "no signal".
struct Progress<'a> {
    cameras: &'a [Arc<Camera>],
    seen: Vec<[u64; 2]>,
}

impl<'a> Progress<'a> {
    fn new(cameras: &'a [Arc<Camera>]) -> Self {
        Self { cameras, seen: vec![[0; 2]; cameras.len()] }
    }

    /// Since it last said so.
    fn made(&mut self) -> bool {
        let mut made = false;
        for (camera, seen) in self.cameras.iter().zip(&mut self.seen) {
            let beats = [camera.capture_pulse.get(), camera.output_pulse.get()];
            if beats[0] != seen[0] && (beats[1] != seen[1] || camera.state().outputs.is_empty()) {
                (*seen, made) = (beats, true);
            }
        }
        made
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;
    use crate::daemon::camera::{OutputHandle, Target};
    use crate::daemon::config::Picture;

    #[test]
    fn progress_takes_both_ends_of_one_camera() {
        let cameras = ["a", "b"].map(|name| Arc::new(Camera::new(name, Settings::default())));
        for camera in &cameras {
            OutputHandle::register(camera, &Arc::default(), Target::Loopback("".into()), Picture::Raw, None, None);
        }
        let mut progress = Progress::new(&cameras);
        cameras[0].capture_pulse.add(1);
        cameras[1].output_pulse.add(1);
        assert!(!progress.made());
        cameras[0].output_pulse.add(1);
        assert!(progress.made());
        cameras[0].output_pulse.add(1);
        assert!(!progress.made());
    }
}
