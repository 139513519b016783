//! A running encoder, which takes one frame at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use gst::prelude::*;
use gstreamer as gst;
use gstreamer_app::{AppSink, AppSinkCallbacks, AppSrc};
use gstreamer_video::UpstreamForceKeyUnitEvent;

use super::plan::{KEYFRAME_INTERVAL, Plan};
use crate::daemon::picture::Converter;
use crate::frame::{Colour, Frame, Layout, PixelFormat};
use crate::media::gst::{Pipeline, caps_of, info_of, layout_of};
use crate::media::{Cause, Video};

type Result<T> = std::result::Result<T, Cause>;

/// An encoder that keeps a frame for this long has hung.
const HUNG: Duration = Duration::from_secs(20);
/// Keyframes that are asked for keep this far apart, or a client that reconnects in a loop would cost all their detail.
const KEYFRAME_REST: Duration = Duration::from_millis(100);
/// How much earlier than planned a frame may be stamped.
const JITTER: Duration = Duration::from_millis(10);

/// One encoded frame, as a byte stream. A keyframe carries its parameter sets.
pub struct Encoded {
    pub buffer: gst::Buffer,
    /// The capture time, on the daemon's clock.
    pub time: gst::ClockTime,
}

impl Encoded {
    pub fn is_keyframe(&self) -> bool {
        !self.buffer.flags().contains(gst::BufferFlags::DELTA_UNIT)
    }
}

pub struct Encoder {
    pipeline: Pipeline,
    input: AppSrc,
    codec: gst::Element,
    plan: Plan,
    kbits: u32,
    /// The frames that it was built for.
    source: (Layout, Colour),
    /// `None` where the codec reads frames as they are.
    conversion: Option<(Converter, Layout, Arc<Vec<u8>>)>,
    /// In nanoseconds. Zero until the first has come out.
    last_keyframe: Arc<AtomicU64>,
}

impl Encoder {
    /// `deliver` is called for each picture, on a thread of GStreamer's, and must not wait.
    pub fn new(
        plan: &Plan,
        sample: &Arc<Frame>,
        kbits: u32,
        mut deliver: impl FnMut(Encoded) + Send + 'static,
    ) -> Result<Self> {
        let (from, colour) = (*sample.layout(), sample.colour);
        let (width, height) = (from.width() & !1, from.height() & !1);
        let is_planar = plan.is_x265() || from.format() == PixelFormat::I420;
        let layout = Layout::packed(if is_planar { PixelFormat::I420 } else { PixelFormat::Nv12 }, width, height)?;
        let colorimetry = plan.video.colorimetry.clone().filter(|_| plan.video.colour == colour);
        let video = Video { layout, colour, colorimetry, ..plan.video.clone() };
        // Not every element would heed other strides than GStreamer's own.
        let info = info_of(&video)?;
        let padded = layout_of(&info)?;
        let fits = padded == from && info.size() == from.size();
        let conversion = (!fits).then(|| (Converter::new(width), padded, Arc::new(vec![0; info.size()])));

        let input = AppSrc::builder().caps(&caps_of(&video)?).is_live(true).format(gst::Format::Time).build();
        let last_keyframe = Arc::new(AtomicU64::new(0));
        let keyframe_time = last_keyframe.clone();
        let take = move |sink: &AppSink| {
            let sample = sink.pull_sample().map_err(|_| gst::FlowError::Eos)?;
            // x264enc shifts its timestamps, and its segment with them.
            let segment = sample.segment().and_then(|segment| segment.downcast_ref::<gst::ClockTime>());
            let buffer = sample.buffer_owned().ok_or(gst::FlowError::Error)?;
            let time =
                segment.and_then(|segment| segment.to_running_time(buffer.pts())).ok_or(gst::FlowError::Error)?;
            let picture = Encoded { buffer, time };
            if picture.is_keyframe() {
                keyframe_time.fetch_max(time.nseconds(), Ordering::Relaxed);
            }
            deliver(picture);
            Ok(gst::FlowSuccess::Ok)
        };
        let callbacks = AppSinkCallbacks::builder().new_sample(take).build();
        let output = AppSink::builder().caps(&plan.codec.caps()).sync(false).async_(false).callbacks(callbacks).build();
        let middle = plan.elements(width.min(height), kbits)?;
        let chain = [vec![input.clone().upcast()], middle, vec![output.upcast()]].concat();
        let (pipeline, codec) = (Pipeline::new(), chain[chain.len() - 2].clone());
        pipeline.bin.add_many(&chain)?;
        gst::Element::link_many(&chain)?;
        pipeline.play()?;
        Ok(Self {
            pipeline,
            input,
            codec,
            plan: plan.clone(),
            kbits,
            source: (from, colour),
            conversion,
            last_keyframe,
        })
    }

    /// Takes on a new bitrate. False if it takes a new encoder to go on with this frame at this bitrate.
    pub fn adapt(&mut self, frame: &Frame, kbits: u32) -> bool {
        if self.kbits != kbits && !self.plan.is_x265() {
            self.plan.set_bitrate(&self.codec, kbits);
            self.kbits = kbits;
        }
        self.kbits == kbits && self.source == (*frame.layout(), frame.colour)
    }

    /// Returns when the encoder has let go of the frame, so no queue of frames can build up in front of it.
    /// `wants_keyframe` is called only when its wish can be met.
    pub fn encode(&mut self, frame: &Arc<Frame>, time: Duration, wants_keyframe: impl FnOnce() -> bool) -> Result<()> {
        self.check()?;
        // The first frame is a keyframe anyway, and hardware takes no commands before it.
        let last = Duration::from_nanos(self.last_keyframe.load(Ordering::Relaxed));
        let since = time.saturating_sub(last) + JITTER;
        // The encoder's own interval counts frames, which is too long when they come slowly.
        if since >= KEYFRAME_REST && (wants_keyframe() || since >= KEYFRAME_INTERVAL) && !last.is_zero() {
            self.force_keyframe();
            self.last_keyframe.store(time.as_nanos() as u64, Ordering::Relaxed);
        }
        let (_release, released) = bounded(0);
        let mut buffer = match &mut self.conversion {
            None => gst::Buffer::from_slice(Loan { owner: frame.clone(), bytes: |frame| frame.bytes(), _release }),
            Some((converter, layout, bytes)) => {
                converter.write_420(frame, &mut Frame::from_bytes(*layout, &mut Arc::make_mut(bytes)[..], time)?);
                gst::Buffer::from_slice(Loan { owner: bytes.clone(), bytes: |bytes| bytes, _release })
            }
        };
        buffer.make_mut().set_pts(gst::ClockTime::try_from(time).ok());
        self.input.push_buffer(buffer)?;
        let hung = released.recv_timeout(HUNG).is_err_and(|error| error.is_timeout());
        self.check()?;
        if hung { Err(Cause(format!("it has not taken a frame for {HUNG:?}"))) } else { Ok(()) }
    }

    pub fn check(&self) -> Result<()> {
        self.pipeline.check()
    }

    fn force_keyframe(&self) {
        if gst::glib::subclass::SignalId::lookup("force-IDR", self.codec.type_()).is_some() {
            self.codec.emit_by_name::<()>("force-IDR", &[]);
        } else if let Some(pad) = self.codec.static_pad("src") {
            pad.send_event(UpstreamForceKeyUnitEvent::builder().all_headers(true).build());
        }
    }
}

/// Bytes inside a GStreamer buffer. When the buffer is freed, the channel is disconnected.
struct Loan<T> {
    owner: Arc<T>,
    bytes: fn(&T) -> &[u8],
    _release: Sender<()>,
}

impl<T> AsRef<[u8]> for Loan<T> {
    fn as_ref(&self) -> &[u8] {
        (self.bytes)(&self.owner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::config::Codec;
    use crate::media::Ratio;
    use crate::testing::noise;

    const CODECS: [Codec; 2] = [Codec::H264, Codec::H265];

    /// Encodes each frame, at a time in milliseconds and a bitrate, before the next goes in.
    fn encoder(codec: Codec, layout: Layout) -> impl FnMut(&Arc<Frame>, u64, u32, bool) -> Encoded {
        gst::init().unwrap();
        let plan = Plan { codec, is_hardware: false, video: Video::new(layout, Ratio::new(30, 1).unwrap()) };
        let ((deliver, pictures), mut running) = (bounded(1), None::<Encoder>);
        move |frame, millis, kbits, keyframe| {
            if !running.as_mut().is_some_and(|encoder| encoder.adapt(frame, kbits)) {
                let deliver = deliver.clone();
                running = Some(Encoder::new(&plan, frame, kbits, move |picture| _ = deliver.send(picture)).unwrap());
            }
            running.as_mut().unwrap().encode(frame, Duration::from_millis(millis), || keyframe).unwrap();
            pictures.recv().unwrap()
        }
    }

    #[test]
    fn frames_keep_their_times_and_keyframes_come_when_asked_for_or_due() {
        let frame = Arc::new(Frame::new(Layout::packed(PixelFormat::Nv16, 34, 19).unwrap()));
        for codec in CODECS {
            let mut encode = encoder(codec, *frame.layout());
            let steps = [
                (7000, false, true),
                (7033, true, false),
                (7100, true, true),
                (7400, false, false),
                (7600, false, true),
            ];
            for (millis, asked, is_keyframe) in steps {
                let picture = encode(&frame, millis, 500, asked);
                assert_eq!((picture.time.mseconds(), picture.is_keyframe()), (millis, is_keyframe), "{codec:?}");
            }
        }
    }

    #[test]
    fn the_bitrate_is_kept_and_can_change() {
        let layout = Layout::packed(PixelFormat::I420, 160, 96).unwrap();
        for codec in CODECS {
            let mut encode = encoder(codec, layout);
            for (first, kbits) in [(30, 300), (150, 1200), (270, 300)] {
                let sizes = (first..first + 120).map(|index| {
                    let mut frame = Frame::new(layout);
                    noise(index, frame.bytes_mut());
                    frame.bytes_mut().iter_mut().for_each(|level| *level = 100 + *level / 4);
                    encode(&Arc::new(frame), index * 1000 / 30, kbits, false).buffer.size()
                });
                // The last three seconds.
                let measured = sizes.collect::<Vec<_>>()[30..].iter().sum::<usize>() as f64 * 8.0 / 3000.0;
                assert!((0.75..1.1).contains(&(measured / f64::from(kbits))), "{codec:?}: {measured} for {kbits}");
            }
        }
    }
}
