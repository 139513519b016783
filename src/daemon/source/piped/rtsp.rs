//! A network camera.

use gstreamer as gst;
use gstreamer::prelude::*;

use crate::daemon::config::SecretUrl;
use crate::media::Cause;
use crate::media::gst::{element, on_new_pad, pad};

/// Adds the source and a `decodebin`, which it returns.
pub fn build(bin: &gst::Bin, url: &SecretUrl) -> Result<gst::Element, Cause> {
    // TCP opens no port and loses no packet, so it needs no jitter buffer. The short timeout, in microseconds, keeps a
    // connection attempt from outlasting the camera's return.
    let source = element("rtspsrc", &[("protocols", "tcp"), ("latency", "0"), ("tcp-timeout", "2000000")])?;
    source.set_property("location", url.location());
    if let Some(credentials) = url.credentials() {
        source.set_property("user-id", credentials.user());
        source.set_property("user-pw", credentials.password());
    }
    // Sound and metadata are not even set up.
    source.connect("select-stream", false, |arguments| {
        let caps = arguments.get(2).and_then(|caps| caps.get::<gst::Caps>().ok());
        let is_video =
            caps.is_some_and(|caps| caps.structure(0).is_some_and(|about| about.get("media") == Ok("video")));
        Some(is_video.to_value())
    });
    let decoder = element("decodebin", &[])?;
    bin.add_many([&source, &decoder])?;
    bin.connect_deep_element_added(|_, _, element| {
        // A Jetson's decoder otherwise runs at the lowest clock that keeps up.
        if element.find_property("enable-max-performance").is_some() {
            element.set_property("enable-max-performance", true);
        }
    });
    let start = pad(&decoder, "sink");
    on_new_pad(&source, move |_, video| if start.is_linked() { Ok(()) } else { Ok(video.link(&start).map(drop)?) });
    Ok(decoder)
}
