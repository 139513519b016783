//! Live control: one set of commands for every way in, and the HTTP server with its page, metrics and geometry.
//!
//! The frame path never waits for anything here. It reads two flags and stores a few numbers, and hands over pictures
//! or geometry only while someone is reading them.

mod change;
mod http;
mod keep;
mod preview;
mod status;

use std::sync::Arc;

pub use self::change::Change;
pub(super) use self::http::{Listener, Server};
use self::keep::Keep;
use self::preview::Preview;
use self::status::{Millis, Output, Status, Tuning};
use super::camera::{Camera, GeometryFeed};
use super::error::Result;
use super::wiring::Wiring;
use crate::Orientation;

/// A camera, with what HTTP serves of it.
pub(super) struct Served {
    camera: Arc<Camera>,
    preview: Preview,
    geometry: Arc<GeometryFeed>,
}

impl Served {
    /// `turn` is what was done to the camera's picture.
    pub fn start(wiring: &mut Wiring, turn: Orientation) -> Result<Self> {
        let (preview, geometry) = (Preview::start(wiring)?, GeometryFeed::start(wiring.camera, wiring.spawner, turn)?);
        Ok(Self { camera: wiring.camera.clone(), preview, geometry })
    }
}

/// Lets the video's threads go first on a busy machine.
fn give_way() {
    // SAFETY: the call takes no pointer. On Linux it applies to the calling thread alone.
    unsafe { libc::nice(5) };
}
