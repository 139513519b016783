//! Which encoder is used, and how it is set up for low latency.

use std::time::Duration;

use crossbeam_channel::bounded;
use gst::prelude::*;
use gstreamer as gst;

use super::encoder::Encoder;
use crate::daemon::config::{Codec, Fps};
use crate::daemon::picture::caption;
use crate::media::gst::{element, init};
use crate::media::{Cause, Ratio, Video};

/// How soon a viewer that lost packets has a whole picture again.
pub const KEYFRAME_INTERVAL: Duration = Duration::from_millis(500);
/// The most that one frame may take of the link, and so the longest that the next may have to wait.
const BUFFER_MILLIS: u32 = 250;

impl Codec {
    /// Whole frames, as a byte stream.
    pub(super) fn caps(self) -> gst::Caps {
        let name = if self == Self::H264 { "video/x-h264" } else { "video/x-h265" };
        gst::Caps::builder(name).field("stream-format", "byte-stream").field("alignment", "au").build()
    }

    /// Packets of 1,200 bytes pass through radios and tunnels unsplit. The RTSP server looks for the name `pay0`.
    pub(super) fn packetizer(self) -> Result<gst::Element, Cause> {
        let properties = [("name", "pay0"), ("pt", "96"), ("mtu", "1200"), ("config-interval", "-1")];
        element(if self == Self::H264 { "rtph264pay" } else { "rtph265pay" }, &properties)
    }
}

/// Everything needed to build an encoder, but the frames' layout and the bitrate.
#[derive(Clone)]
pub struct Plan {
    pub codec: Codec,
    pub is_hardware: bool,
    pub video: Video,
}

impl Plan {
    /// Takes the hardware encoder if it can encode a frame: some Jetsons have the plugin but no hardware behind it.
    pub fn choose(codec: Codec, mut video: Video) -> Result<Self, Cause> {
        init()?;
        // Files with uneven times may name any rate, which would starve or flood each frame of bits.
        if !Fps::RANGE.contains(&video.rate.to_f64()) {
            video.rate = Ratio::near(Fps::USUAL);
        }
        let hardware = Self { codec, is_hardware: true, video };
        let software = Self { is_hardware: false, ..hardware.clone() };
        if gst::ElementFactory::find(hardware.name()).is_some() {
            match hardware.try_out() {
                Ok(()) => return Ok(hardware),
                Err(cause) => {
                    tracing::warn!("{} failed, so {} takes its place: {cause}", hardware.name(), software.name())
                }
            }
        }
        software.try_out().map(|()| software)
    }

    /// The name of the GStreamer element.
    pub fn name(&self) -> &'static str {
        match (self.codec, self.is_hardware) {
            (Codec::H264, true) => "nvv4l2h264enc",
            (Codec::H265, true) => "nvv4l2h265enc",
            (Codec::H264, false) => "x264enc",
            (Codec::H265, false) => "x265enc",
        }
    }

    pub fn fps(&self) -> f64 {
        self.video.rate.to_f64()
    }

    /// x265 reads only planar frames, and its bitrate is fixed by options that can't change while it runs.
    pub fn is_x265(&self) -> bool {
        self.codec == Codec::H265 && !self.is_hardware
    }

    fn try_out(&self) -> Result<(), Cause> {
        let (done, encoded) = bounded(1);
        let sample = caption::no_signal(self.video.layout, self.video.colour).into();
        let mut encoder = Encoder::new(self, &sample, 2000, move |_| _ = done.try_send(()))?;
        // Hardware may need a few frames in before one comes out.
        for index in 0..10 {
            encoder.encode(&sample, self.video.rate.time_of(index), || false)?;
            if encoded.recv_timeout(Duration::from_millis(300)).is_ok() {
                return Ok(());
            }
        }
        encoder.check().and(Err(Cause::new("no test frame came out")))
    }

    /// The converter, if any, and the encoder.
    pub fn elements(&self, shortest_side: usize, kbits: u32) -> Result<Vec<gst::Element>, Cause> {
        let keyframes = ((self.fps() * KEYFRAME_INTERVAL.as_secs_f64()).round() as u32).max(2).to_string();
        let software = [("tune", "zerolatency"), ("speed-preset", "ultrafast"), ("key-int-max", &keyframes)];
        let chain = if self.is_hardware {
            self.jetson(&keyframes, kbits)?
        } else if self.is_x265() {
            // A picture must hold one whole coding unit.
            let (buffer, unit) = (kbits * BUFFER_MILLIS / 1000, if shortest_side < 32 { 16 } else { 32 });
            let options =
                format!("vbv-maxrate={kbits}:vbv-bufsize={buffer}:ctu={unit}:repeat-headers=1:open-gop=0:info=0");
            vec![element(self.name(), &[&software[..], &[("option-string", &options)]].concat())?]
        } else {
            let own = [("sliced-threads", "true"), ("vbv-buf-capacity", &BUFFER_MILLIS.to_string())];
            vec![element(self.name(), &[&software[..], &own].concat())?]
        };
        chain.last().into_iter().for_each(|codec| self.set_bitrate(codec, kbits));
        Ok(chain)
    }

    pub fn set_bitrate(&self, codec: &gst::Element, kbits: u32) {
        if codec.has_property("bitrate") {
            codec.set_property_from_str("bitrate", &(if self.is_hardware { 1000 * kbits } else { kbits }).to_string());
        }
    }

    fn jetson(&self, keyframes: &str, kbits: u32) -> Result<Vec<gst::Element>, Cause> {
        let properties = [
            ("control-rate", "1"), // Constant.
            ("vbv-size", &(kbits * BUFFER_MILLIS).to_string()),
            ("iframeinterval", keyframes),
            ("idrinterval", keyframes),
            ("num-B-Frames", "0"),
            ("poc-type", "2"), // Tells decoders that they need not reorder.
            ("preset-level", "1"),
            ("maxperf-enable", "true"),
            ("insert-sps-pps", "true"),
            ("insert-aud", "true"), // MPEG-TS asks for delimiters.
            ("insert-vui", "true"),
        ];
        // They differ from release to release, so those that the element lacks are left out.
        let codec = element(self.name(), &[])?;
        for (name, value) in properties.iter().filter(|(name, _)| codec.has_property(name)) {
            codec.set_property_from_str(name, value);
        }
        let device_memory = element("capsfilter", &[("caps", "video/x-raw(memory:NVMM),format=NV12")])?;
        Ok(vec![element("nvvidconv", &[])?, device_memory, codec])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Layout, PixelFormat};

    #[test]
    fn a_hardware_encoder_that_cannot_encode_gives_way_to_software() {
        init().unwrap();
        let useless = element("identity", &[]).unwrap().type_();
        for name in ["nvvidconv", "nvv4l2h264enc", "nvv4l2h265enc"] {
            gst::Element::register(None, name, gst::Rank::NONE, useless).unwrap();
        }
        let video = Video::new(Layout::packed(PixelFormat::Nv16, 34, 19).unwrap(), Ratio::ONE);
        let chosen = [Codec::H264, Codec::H265].map(|codec| Plan::choose(codec, video.clone()).unwrap().name());
        assert_eq!(chosen, ["x264enc", "x265enc"]);
    }
}
