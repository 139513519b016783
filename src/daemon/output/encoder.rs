//! Low-latency H.264, from a Jetson's hardware encoder or from x264.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use gst::prelude::*;
use gstreamer as gst;
use gstreamer_app::{AppSink, AppSinkCallbacks, AppSrc};
use gstreamer_video::UpstreamForceKeyUnitEvent;

use super::convert::Converter;
use crate::daemon::caption;
use crate::daemon::pool::Pool;
use crate::daemon::source::Stream;
use crate::frame::{Frame, Layout, PixelFormat};
use crate::media::gst::{Pipeline, caps_of, element, init};
use crate::media::{Cause, Ratio, Video};

type Result<T> = std::result::Result<T, Cause>;

/// An encoder that keeps a frame for this long has hung.
const HUNG: Duration = Duration::from_secs(20);
/// How soon a client that lost packets has a whole picture again.
const KEYFRAME_SECONDS: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Jetson,
    X264,
}

/// One encoded frame, as a byte stream. A keyframe carries its parameter sets.
pub struct Picture {
    pub buffer: gst::Buffer,
    /// The capture time, on the daemon's clock.
    pub time: gst::ClockTime,
}

pub fn h264() -> gst::Caps {
    gst::Caps::builder("video/x-h264").field("stream-format", "byte-stream").field("alignment", "au").build()
}

/// Everything needed to build an encoder.
#[derive(Clone)]
pub struct Plan {
    pub kind: Kind,
    pub kbits: u32,
    source: Video,
}

impl Plan {
    /// Takes the hardware encoder if it can encode a frame: some Jetsons have the plugin but no hardware behind it.
    pub fn choose(stream: &Stream, kbits: Option<u32>) -> Result<Self> {
        init()?;
        let mut source = stream.video.clone();
        // Files with uneven times may name any rate, which would starve or flood each frame of bits.
        if !(1.0..=240.0).contains(&stream.fps()) {
            source.rate = Ratio::new(30, 1).unwrap_or(Ratio::ONE);
        }
        // 2 Mbit/s at 720p30, which a radio link carries. Faster frames differ less, and need fewer bits each.
        let size = (source.layout.width() * source.layout.height()) as f64 / (1280.0 * 720.0);
        let usual = 2000.0 * size * (source.rate.to_f64() / 30.0).sqrt();
        let hardware =
            Self { kind: Kind::Jetson, kbits: kbits.unwrap_or(usual.clamp(1000.0, 20_000.0) as u32), source };
        if gst::ElementFactory::find("nvv4l2h264enc").is_some() {
            match hardware.try_out() {
                Ok(()) => return Ok(hardware),
                Err(cause) => tracing::warn!("the hardware encoder failed, so x264 takes its place: {cause}"),
            }
        }
        let software = Self { kind: Kind::X264, ..hardware };
        software.try_out().map(|()| software)
    }

    pub fn fps(&self) -> f64 {
        self.source.rate.to_f64()
    }

    fn try_out(&self) -> Result<()> {
        let (done, encoded) = bounded(1);
        let mut encoder = Encoder::new(self, move |_| _ = done.try_send(()))?;
        let sample = caption::no_signal(self.source.layout, self.source.colour).into();
        // Hardware may need a few frames in before one comes out.
        for index in 0..10 {
            encoder.encode(&sample, self.source.rate.time_of(index), false)?;
            if encoded.recv_timeout(Duration::from_millis(300)).is_ok() {
                return Ok(());
            }
        }
        encoder.pipeline.check().and(Err(Cause::new("no test frame came out")))
    }

    /// The converter and encoder, in order.
    fn elements(&self) -> Result<Vec<gst::Element>> {
        let keyframes = ((self.fps() * KEYFRAME_SECONDS).round() as u32).max(2).to_string();
        match self.kind {
            Kind::X264 => {
                let kbits = self.kbits.to_string();
                let fast = [("tune", "zerolatency"), ("speed-preset", "ultrafast"), ("sliced-threads", "true")];
                let rate = [("bitrate", &*kbits), ("vbv-buf-capacity", "250"), ("key-int-max", &keyframes)];
                Ok(vec![element("x264enc", &[fast, rate].concat())?])
            }
            Kind::Jetson => {
                let (bits, buffer) = ((self.kbits * 1000).to_string(), (self.kbits * 250).to_string());
                let properties = [
                    ("control-rate", "1"), // Constant.
                    ("bitrate", &bits),
                    ("vbv-size", &buffer),
                    ("iframeinterval", &keyframes),
                    ("idrinterval", &keyframes),
                    ("num-B-Frames", "0"),
                    ("poc-type", "2"), // Tells decoders that they need not reorder.
                    ("preset-level", "1"),
                    ("maxperf-enable", "true"),
                    ("insert-sps-pps", "true"),
                    ("insert-vui", "true"),
                ];
                // They differ from release to release, so those that the element lacks are left out.
                let codec = element("nvv4l2h264enc", &[])?;
                for (name, value) in properties.iter().filter(|(name, _)| codec.has_property(name)) {
                    codec.set_property_from_str(name, value);
                }
                let device_memory = element("capsfilter", &[("caps", "video/x-raw(memory:NVMM),format=NV12")])?;
                Ok(vec![element("nvvidconv", &[])?, device_memory, codec])
            }
        }
    }
}

pub struct Encoder {
    pipeline: Pipeline,
    input: AppSrc,
    codec: gst::Element,
    /// What the codec is given.
    video: Video,
    /// `None` where the codec reads the stabilizer's frames as they are.
    conversion: Option<(Converter, Pool)>,
    last_time: Duration,
}

impl Encoder {
    /// `deliver` is called for each picture, on a thread of GStreamer's, and must not wait.
    pub fn new(plan: &Plan, mut deliver: impl FnMut(Picture) + Send + 'static) -> Result<Self> {
        let (mut video, mut conversion) = (plan.source.clone(), None);
        if !suits_encoders(&video.layout) {
            let (width, height) = (video.layout.width() & !1, video.layout.height() & !1);
            video.layout = Layout::packed(PixelFormat::Nv12, width, height)?;
            // GStreamer pads every row to four bytes, the last one too.
            let padded = Layout::packed(PixelFormat::Nv12, width.next_multiple_of(4), height)?;
            conversion = Some((Converter::new(width), Pool::new(padded, 1)));
        }

        let input = AppSrc::builder().caps(&caps_of(&video)?).is_live(true).format(gst::Format::Time).build();
        let take = move |sink: &AppSink| {
            let sample = sink.pull_sample().map_err(|_| gst::FlowError::Eos)?;
            // x264enc shifts its timestamps, and its segment with them.
            let segment = sample.segment().and_then(|segment| segment.downcast_ref::<gst::ClockTime>());
            let buffer = sample.buffer_owned().ok_or(gst::FlowError::Error)?;
            let time =
                segment.and_then(|segment| segment.to_running_time(buffer.pts())).ok_or(gst::FlowError::Error)?;
            deliver(Picture { buffer, time });
            Ok(gst::FlowSuccess::Ok)
        };
        let callbacks = AppSinkCallbacks::builder().new_sample(take).build();
        let output = AppSink::builder().caps(&h264()).sync(false).async_(false).callbacks(callbacks).build();
        let chain = [vec![input.clone().upcast()], plan.elements()?, vec![output.upcast()]].concat();
        let (pipeline, codec) = (Pipeline::new(), chain[chain.len() - 2].clone());
        pipeline.bin.add_many(&chain)?;
        gst::Element::link_many(&chain)?;
        pipeline.play()?;
        Ok(Self { pipeline, input, codec, video, conversion, last_time: Duration::ZERO })
    }

    /// Returns when the encoder has let go of the frame, so no queue of frames can build up in front of it.
    pub fn encode(&mut self, frame: &Arc<Frame>, time: Duration, keyframe: bool) -> Result<()> {
        self.pipeline.check()?;
        if self.video.colour != frame.colour {
            (self.video.colour, self.video.colorimetry) = (frame.colour, None);
            self.input.set_caps(Some(&caps_of(&self.video)?));
        }
        let frame = match &mut self.conversion {
            None => frame.clone(),
            Some((converter, pool)) => {
                pool.fill(|nv12| converter.write_nv12(frame, nv12)).ok_or_else(|| Cause::new("it kept a frame"))?.0
            }
        };
        // The first frame is a keyframe anyway, and hardware takes no commands before it.
        if keyframe && !self.last_time.is_zero() {
            self.force_keyframe();
        }
        // The first frame after "no signal" was captured before the last "no signal" was shown.
        self.last_time = time.max(self.last_time + Duration::from_millis(1));
        let (_release, released) = bounded(0);
        let mut buffer = gst::Buffer::from_slice(Loan { frame, _release });
        buffer.make_mut().set_pts(gst::ClockTime::try_from(self.last_time).ok());
        self.input.push_buffer(buffer)?;
        let hung = released.recv_timeout(HUNG).is_err_and(|error| error.is_timeout());
        self.pipeline.check()?;
        if hung { Err(Cause(format!("it has not taken a frame for {HUNG:?}"))) } else { Ok(()) }
    }

    fn force_keyframe(&self) {
        if gst::glib::subclass::SignalId::lookup("force-IDR", self.codec.type_()).is_some() {
            self.codec.emit_by_name::<()>("force-IDR", &[]);
        } else if let Some(pad) = self.codec.static_pad("src") {
            pad.send_event(UpstreamForceKeyUnitEvent::builder().all_headers(true).build());
        }
    }
}

/// A frame inside a GStreamer buffer. When the buffer is freed, the channel is disconnected.
struct Loan {
    frame: Arc<Frame>,
    _release: Sender<()>,
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.frame.bytes()
    }
}

/// Whether a frame is 4:2:0, with the strides that elements assume when they are told none. Not all would listen.
fn suits_encoders(layout: &Layout) -> bool {
    let unpadded = layout.planes().iter().all(|plane| plane.stride == plane.row_bytes() && plane.stride % 4 == 0);
    let even = (layout.width() | layout.height()).is_multiple_of(2);
    matches!(layout.format(), PixelFormat::I420 | PixelFormat::Nv12) && unpadded && even
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::Colour;

    fn stream() -> Stream {
        Stream::new(Layout::packed(PixelFormat::Nv16, 34, 19).unwrap(), Colour::default(), 30.0, None)
    }

    #[test]
    fn a_hardware_encoder_that_cannot_encode_gives_way_to_x264() {
        init().unwrap();
        let useless = element("identity", &[]).unwrap().type_();
        for name in ["nvvidconv", "nvv4l2h264enc"] {
            gst::Element::register(None, name, gst::Rank::NONE, useless).unwrap();
        }
        assert_eq!(Plan::choose(&stream(), None).unwrap().kind, Kind::X264);
    }

    #[test]
    fn each_frame_comes_out_before_the_next_goes_in_with_its_time() {
        init().unwrap();
        let (plan, (deliver, pictures)) = (Plan { kind: Kind::X264, kbits: 500, source: stream().video }, bounded(1));
        let mut encoder = Encoder::new(&plan, move |picture| _ = deliver.send(picture)).unwrap();
        let frame = Arc::new(Frame::new(plan.source.layout));
        for (millis, keyframe) in [(7000, true), (7033, false), (7100, true), (7133, false)] {
            encoder.encode(&frame, Duration::from_millis(millis), keyframe).unwrap();
            let Picture { buffer, time } = pictures.recv().unwrap();
            assert_eq!((time.mseconds(), !buffer.flags().contains(gst::BufferFlags::DELTA_UNIT)), (millis, keyframe));
        }
    }
}
