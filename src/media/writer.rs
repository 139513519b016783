//! Writes frames in the format that the output's name asks for, and says what that format cannot hold.

use std::fs::File;
use std::time::Duration;

use super::format::Format;
use super::{Cause, Destination, Ratio, Reader, Result, Y4mWriter};
use crate::frame::Frame;

/// An output being written. Only [`Writer::finish`] puts it under its name.
pub struct Writer {
    sink: Sink,
    destination: Destination,
    /// Only for a format without times, and until the first frame that is off the beat.
    beat: Option<Beat>,
}

enum Sink {
    Y4m(Y4mWriter<File>),
    #[cfg(feature = "gstreamer")]
    Coded(Box<super::gst::Encoder>),
}

/// When a format that knows only a rate will show the frames.
struct Beat {
    rate: Ratio,
    /// When the first frame is due: with the audio, if there is any.
    start: Option<Duration>,
    frames: u64,
}

impl Writer {
    /// A writer for frames like those of `reader`, which also carries its audio over.
    pub fn new(destination: Destination, reader: &Reader) -> Result<Self> {
        let format = destination.format();
        let sink = Sink::new(&destination, reader).map_err(|cause| cause.writing(destination.path()))?;
        let start = None;
        #[cfg(feature = "gstreamer")]
        let start = start.or(reader.input().and_then(|input| other_tracks(input, format)));
        let beat = (!format.holds_times()).then_some(Beat { rate: reader.video().rate, start, frames: 0 });
        Ok(Self { sink, destination, beat })
    }

    pub fn write(&mut self, frame: &Frame) -> Result<()> {
        if let Some(Beat { rate, .. }) = self.beat.take_if(|beat| !beat.keeps(frame.time)) {
            let (format, rate) = (self.destination.format().name(), rate.to_f64());
            tracing::warn!("{format} cannot hold the frames' own times: they will play evenly, {rate:.3} a second");
        }
        let written = match &mut self.sink {
            Sink::Y4m(y4m) => y4m.write(frame).map_err(Cause::from),
            #[cfg(feature = "gstreamer")]
            Sink::Coded(encoder) => encoder.write(frame),
        };
        self.destination.start_saving();
        written.map_err(|cause| cause.writing(self.destination.path()))
    }

    pub fn finish(self) -> Result<()> {
        let path = self.destination.path().to_owned();
        let finished = match self.sink {
            Sink::Y4m(y4m) => y4m.finish().map(drop).map_err(Cause::from),
            #[cfg(feature = "gstreamer")]
            Sink::Coded(encoder) => encoder.finish(),
        };
        finished.and_then(|()| self.destination.commit()).map_err(|cause| cause.writing(&path))
    }
}

impl Sink {
    fn new(destination: &Destination, reader: &Reader) -> Result<Self, Cause> {
        match destination.format() {
            Format::Y4m => {
                if reader.video().colour.matrix == crate::frame::Matrix::Bt2020 {
                    tracing::warn!("Y4M cannot hold the BT.2020 colour tags: whatever reads it must be told of them");
                }
                Ok(Self::Y4m(Y4mWriter::new(destination.open()?, reader.video())?))
            }
            #[cfg(feature = "gstreamer")]
            Format::Container(container) => {
                let encoder =
                    super::gst::Encoder::new(destination.open()?, container, reader.video(), reader.input().cloned());
                Ok(Self::Coded(Box::new(encoder?)))
            }
            #[cfg(not(feature = "gstreamer"))]
            Format::Container(container) => {
                Err(Cause(format!("this build has no GStreamer to write {}", container.name)))
            }
        }
    }
}

/// Warns of the tracks that `format` is not given. Returns when the audio starts, if there is any to keep in step with.
#[cfg(feature = "gstreamer")]
fn other_tracks(input: &super::gst::Input, format: Format) -> Option<Duration> {
    let video = input.video().ok()?;
    let (audio, others): (Vec<_>, Vec<_>) =
        input.tracks.iter().filter(|track| track.pad != video.pad).partition(|track| track.is_audio());
    for track in others {
        tracing::warn!("the track {} is left out: only the first video track and the audio are written", track.pad);
    }
    let start = input.start(audio.first()?);
    if matches!(format, Format::Y4m) {
        tracing::warn!("the audio is left out: Y4M cannot hold any");
        return None;
    }
    Some(Duration::from_nanos(start.max(0) as u64))
}

impl Beat {
    /// Whether the next frame, due at `time`, will be shown within a frame and a half of it.
    fn keeps(&mut self, time: Duration) -> bool {
        let shown = self.start.get_or_insert(time).saturating_add(self.rate.time_of(self.frames));
        self.frames += 1;
        shown.abs_diff(time) <= self.rate.time_of(3) / 2
    }
}
