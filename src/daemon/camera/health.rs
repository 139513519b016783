//! Faults that last, in the log and in the camera's list.

use std::fmt::Display;
use std::sync::Arc;

use super::Camera;

/// One part's state. It logs a fault once, however often the part is retried, and logs its end.
pub struct Health {
    camera: Arc<Camera>,
    part: String,
    fault: Option<String>,
}

impl Health {
    /// `part` begins a sentence, as in "the rtsp output is back".
    pub fn new(camera: &Arc<Camera>, part: impl Into<String>) -> Self {
        Self { camera: camera.clone(), part: part.into(), fault: None }
    }

    pub fn failed(&mut self, fault: impl Display, remedy: &str) {
        let fault = fault.to_string();
        if self.fault.as_ref() != Some(&fault) {
            tracing::warn!("{}: {fault}; {remedy}", self.camera.name);
            self.replace(Some(fault));
        }
    }

    /// Costs nothing unless there was a fault.
    pub fn works(&mut self) {
        if self.fault.is_some() {
            tracing::info!("{}: {} is back", self.camera.name, self.part);
            self.replace(None);
        }
    }

    fn replace(&mut self, fault: Option<String>) {
        let faults = &mut self.camera.state().faults;
        if let Some(index) = faults.iter().position(|listed| Some(listed) == self.fault.as_ref()) {
            faults.remove(index);
        }
        faults.extend(fault.clone());
        self.fault = fault;
    }
}

impl Drop for Health {
    fn drop(&mut self) {
        self.replace(None);
    }
}
