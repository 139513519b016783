//! The pipeline that each RTSP client gets: a queue of encoded pictures and an RTP packetizer.
//!
//! The server could share one pipeline among its clients, but before GStreamer 1.18 a client that stops reading then
//! stops them all, and later it is cut off for good. So the clients share only the encoder.

use std::sync::{Arc, OnceLock};

use gst::glib;
use gstreamer as gst;
use gstreamer_rtsp_server::gst_rtsp::{RTSPLowerTrans, RTSPUrl};
use gstreamer_rtsp_server::prelude::*;
use gstreamer_rtsp_server::subclass::prelude::*;
use gstreamer_rtsp_server::{RTSPMedia, RTSPMediaFactory};

use crate::daemon::output::coded::audience::Audience;
use crate::daemon::output::coded::courier::never_wait;

glib::wrapper! {
    pub struct Factory(ObjectSubclass<State>) @extends RTSPMediaFactory;
}

pub fn new(audience: Arc<Audience>) -> RTSPMediaFactory {
    let factory: Factory = glib::Object::new();
    factory.imp().audience.get_or_init(|| audience);
    // Multicast is the one transport in which a client's `destination` counts. The others go to the client itself.
    factory.set_protocols(RTSPLowerTrans::UDP | RTSPLowerTrans::TCP);
    factory.upcast()
}

#[derive(Default)]
pub struct State {
    audience: OnceLock<Arc<Audience>>,
}

#[glib::object_subclass]
impl ObjectSubclass for State {
    const NAME: &'static str = "EvenkeelMediaFactory";
    type Type = Factory;
    type ParentType = RTSPMediaFactory;
}

impl ObjectImpl for State {}

impl RTSPMediaFactoryImpl for State {
    fn create_element(&self, _: &RTSPUrl) -> Option<gst::Element> {
        let audience = self.audience.get()?;
        let (bin, chain) = (gst::Bin::new(), [audience.join().upcast(), audience.codec.packetizer().ok()?]);
        bin.add_many(&chain).and_then(|()| gst::Element::link_many(&chain)).ok()?;
        Some(bin.upcast())
    }

    fn create_pipeline(&self, media: &RTSPMedia) -> Option<gst::Pipeline> {
        self.parent_create_pipeline(media).inspect(never_wait)
    }

    fn media_configure(&self, media: &RTSPMedia) {
        self.parent_media_configure(media);
        // What was queued between the client's first request and its PLAY is followed by a fresh start.
        let audience = self.audience.get().cloned();
        media.connect_target_state(move |_, state| {
            audience
                .iter()
                .filter(|_| state == gst::ffi::GST_STATE_PLAYING)
                .for_each(|audience| audience.ask_for_keyframe());
        });
    }
}
