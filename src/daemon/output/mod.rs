//! Where frames go. Each output has a ring and a thread of its own, so a slow or broken one loses only its own frames.
//!
//! ```text
//! ring ─▶ feed: "no signal", scaling ─┬─▶ loopback
//!                                     └─▶ encoder ─▶ audience ─▶ RTSP clients, or a courier: RTP, publish, record
//! ```

#[cfg(feature = "gstreamer")]
mod coded;
mod feed;
mod loopback;

#[cfg(feature = "gstreamer")]
pub use self::coded::working_encoder;
use self::feed::Feed;
use self::loopback::Loopback;
use super::camera::{OutputHandle, Target};
use super::config::{Outputs, Picture};
use super::error::Result;
use super::wiring::{Tap, Wiring};

/// What the outputs of all cameras have in common.
pub(super) struct Shared {
    /// With one output in all, there is nothing to go on for if it can't start.
    has_one_output: bool,
    #[cfg(feature = "gstreamer")]
    servers: coded::Servers,
}

impl Shared {
    pub fn new<'a>(cameras: impl Iterator<Item = &'a Outputs>) -> Self {
        Self {
            has_one_output: cameras.map(Outputs::len).sum::<usize>() == 1,
            #[cfg(feature = "gstreamer")]
            servers: coded::Servers::default(),
        }
    }
}

impl Outputs {
    pub(super) fn start(&self, wiring: &mut Wiring, shared: &mut Shared) -> Result<()> {
        let camera = wiring.stream.video.layout;
        for (index, config) in self.loopback.iter().enumerate() {
            let size = config.size.map_or((camera.width() & !1, camera.height()), |size| size.0);
            let mut loopback = Loopback::new(&config.device, size, wiring.stream.fps());
            loopback.attach().or_else(|error| if shared.has_one_output { Err(error) } else { Ok(()) })?;
            let tap = tap(wiring, "loopback", index, config.picture);
            let target = Target::Loopback(config.device.clone());
            let handle = OutputHandle::register(&tap.camera, &tap.counts, target, config.picture, Some(size), None);
            Feed::spawn(wiring, tap, handle, loopback)?;
        }
        #[cfg(feature = "gstreamer")]
        coded::start(self, wiring, &mut shared.servers)?;
        Ok(())
    }
}

/// Outputs of one kind are named `rtsp`, `rtsp2` and so on.
fn tap(wiring: &mut Wiring, kind: &str, index: usize, picture: Picture) -> Tap {
    wiring.tap(if index == 0 { kind.into() } else { format!("{kind}{}", index + 1) }, picture)
}
