//! The pipeline that each RTSP client gets: a queue of encoded pictures and an RTP packetizer.
//!
//! The server could share one pipeline among its clients, but before GStreamer 1.18 a client that stops reading then
//! stops them all, and later it is cut off for good. So the clients share only the encoder.

use std::sync::{Arc, OnceLock};

use gst::glib;
use gstreamer as gst;
use gstreamer_app::AppSrc;
use gstreamer_rtsp_server::gst_rtsp::{RTSPLowerTrans, RTSPUrl};
use gstreamer_rtsp_server::prelude::*;
use gstreamer_rtsp_server::subclass::prelude::*;
use gstreamer_rtsp_server::{RTSPMedia, RTSPMediaFactory};

use super::audience::Audience;
use crate::daemon::output::encoder::h264;
use crate::media::Cause;
use crate::media::gst::element;

glib::wrapper! {
    pub struct Factory(ObjectSubclass<State>) @extends RTSPMediaFactory;
}

pub fn new(audience: Arc<Audience>) -> Result<RTSPMediaFactory, Cause> {
    // A missing plugin is better found now than by the first client.
    packetizer()?;
    let factory: Factory = glib::Object::new();
    factory.imp().audience.get_or_init(|| audience);
    // Multicast is the one transport in which a client's `destination` counts. The others go to the client itself.
    factory.set_protocols(RTSPLowerTrans::UDP | RTSPLowerTrans::TCP);
    Ok(factory.upcast())
}

/// Packets of 1,200 bytes pass through radios and tunnels unsplit. The server looks for the name `pay0`.
fn packetizer() -> Result<gst::Element, Cause> {
    let properties = [("name", "pay0"), ("pt", "96"), ("mtu", "1200"), ("config-interval", "-1")];
    element("rtph264pay", &properties)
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
        let queue = AppSrc::builder().caps(&h264()).is_live(true).format(gst::Format::Time).build();
        let (bin, chain) = (gst::Bin::new(), [queue.clone().upcast(), packetizer().ok()?]);
        bin.add_many(&chain).and_then(|()| gst::Element::link_many(&chain)).ok()?;
        self.audience.get()?.join(&queue);
        Some(bin.upcast())
    }

    fn create_pipeline(&self, media: &RTSPMedia) -> Option<gst::Pipeline> {
        let pipeline = self.parent_create_pipeline(media)?;
        // Pictures arrive in real time, so a sink that waited for the clock would only add to the latency. The
        // server turns `sync` back on at each PLAY, so every picture is made overdue instead.
        pipeline.connect_element_added(|_, element| {
            if element.has_property("ts-offset") {
                element.set_property("ts-offset", i64::MIN / 2);
            }
        });
        Some(pipeline)
    }
}
