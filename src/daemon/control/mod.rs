//! Live control: one set of commands for every way in, and the HTTP server with its page, metrics and geometry.
//!
//! The frame path never waits for anything here. It reads two flags and stores a few numbers, and hands over pictures
//! or geometry only while someone is reading them.

mod change;
mod config;
mod geometry;
mod http;
mod keep;
mod live;
mod preview;
mod status;

use std::sync::Arc;

pub use self::change::Change;
pub use self::config::{HostName, HttpConfig};
use self::geometry::GeometryFeed;
pub(super) use self::http::{Listener, Server};
pub use self::keep::Keep;
pub(super) use self::live::Live;
pub use self::live::Motion;
use self::preview::Preview;
pub use self::status::{FrameCounts, InputStatus, Millis, Output, Status, Tuning};
use super::wiring::Wiring;
use super::{Camera, Result};

/// A camera, with what HTTP serves of it.
pub(super) struct Served {
    camera: Arc<Camera>,
    preview: Preview,
    geometry: Arc<GeometryFeed>,
}

impl Served {
    /// `turn` is what was done to the camera's picture, as [`Geometry::undo_turn`](crate::Geometry::undo_turn) takes it.
    pub fn start(wiring: &mut Wiring, turn: [i8; 4]) -> Result<Self> {
        let (preview, geometry) = (Preview::start(wiring)?, GeometryFeed::start(wiring, turn)?);
        Ok(Self { camera: wiring.camera.clone(), preview, geometry })
    }
}

/// Lets the video's threads go first on a busy machine.
fn give_way() {
    // SAFETY: the call takes no pointer. On Linux it applies to the calling thread alone.
    unsafe { libc::nice(5) };
}
