//! Reads the frames of any video file, told apart by its content.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::destination::{duplicate, enlarge_pipe};
use super::interlace::{Scan, deinterlace};
use super::y4m::{self, Y4mReader};
use super::{Cause, Destination, Result, Video};
use crate::frame::Frame;

/// The frames of a video, in the order they are shown: 8-bit, planar and progressive. Memory does not grow with its
/// length.
pub struct Reader {
    path: PathBuf,
    source: Source,
    any_read: bool,
    any_interlaced: bool,
}

enum Source {
    Y4m(Y4mReader<File>),
    #[cfg(feature = "gstreamer")]
    Coded(super::gst::Decoder),
}

impl Reader {
    /// Opens a file, or Y4M on standard input for `-`. Frames come upright, as a player would show them.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(path.as_ref(), true)
    }

    /// Like [`Self::open`], but frames come as they are stored if `destination` can hold their orientation as a tag.
    pub fn open_for(path: impl AsRef<Path>, destination: &Destination) -> Result<Self> {
        Self::new(path.as_ref(), !destination.format().holds_orientation())
    }

    fn new(path: &Path, upright: bool) -> Result<Self> {
        let (source, depth) = Source::open(path, upright).map_err(|cause| cause.reading(path))?;
        if depth > 8 {
            tracing::warn!("the video has {depth} bits a sample, and is reduced to 8");
        }
        Ok(Self { path: path.into(), source, any_read: false, any_interlaced: false })
    }

    pub fn video(&self) -> &Video {
        match &self.source {
            Source::Y4m(y4m) => y4m.video(),
            #[cfg(feature = "gstreamer")]
            Source::Coded(decoder) => &decoder.video,
        }
    }

    /// How the stored frames are turned as they are read.
    pub fn turn(&self) -> crate::Orientation {
        match &self.source {
            Source::Y4m(_) => crate::Orientation::UPRIGHT,
            #[cfg(feature = "gstreamer")]
            Source::Coded(decoder) => decoder.turn,
        }
    }

    /// The container, for its other tracks.
    #[cfg(feature = "gstreamer")]
    pub(super) fn input(&self) -> Option<&std::sync::Arc<super::gst::Input>> {
        match &self.source {
            Source::Y4m(_) => None,
            Source::Coded(decoder) => Some(&decoder.input),
        }
    }

    /// Fills `frame`, which has the format and size of [`Video::layout`] and any strides, with the next picture, its
    /// time and its tags. Returns false at the end. A truncated video, or one without frames, ends in an error.
    pub fn read(&mut self, frame: &mut Frame<impl AsMut<[u8]>>) -> Result<bool> {
        frame.expect(&self.video().layout)?;
        let mut view = frame.view_mut();
        let scan = match &mut self.source {
            Source::Y4m(y4m) => y4m.read(&mut view),
            #[cfg(feature = "gstreamer")]
            Source::Coded(decoder) => decoder.read(&mut view),
        };
        let Some(scan) = scan.map_err(|cause| cause.reading(&self.path))? else {
            return if self.any_read { Ok(false) } else { Err(Cause::new("it has no frames").reading(&self.path)) };
        };
        if scan != Scan::Progressive && !std::mem::replace(&mut self.any_interlaced, true) {
            tracing::warn!("the video is interlaced, and is made progressive at the same frame rate");
        }
        deinterlace(&mut view, scan);
        (frame.time, frame.colour) = (view.time, view.colour);
        self.any_read = true;
        Ok(true)
    }
}

impl Source {
    /// The source, and the bits in its samples.
    fn open(path: &Path, upright: bool) -> Result<(Self, u32), Cause> {
        let standard = path == Path::new(super::STANDARD_STREAM);
        let mut file = if standard { duplicate(io::stdin().as_fd())? } else { File::open(path)? };
        if file.is_terminal() {
            return Err(Cause::new("it is a terminal, not a video"));
        }
        enlarge_pipe(&file);
        let metadata = file.metadata()?;
        let mut magic = Vec::new();
        (&mut file).take(y4m::MAGIC.len() as u64).read_to_end(&mut magic)?;
        if magic.is_empty() {
            return Err(Cause::new("it is empty"));
        }
        if y4m::MAGIC.starts_with(&magic) {
            let reader = Y4mReader::after_magic(file, metadata.is_file().then_some(metadata.len()))?;
            let depth = reader.depth();
            return Ok((Self::Y4m(reader), depth));
        }
        if !metadata.is_file() {
            return Err(Cause::new("it is not a Y4M video, and other formats are read only from files"));
        }
        Self::coded(file, upright)
    }

    #[cfg(feature = "gstreamer")]
    fn coded(file: File, upright: bool) -> Result<(Self, u32), Cause> {
        if super::container::is_truncated(&file)? {
            return Err(Cause::new("it is truncated: the file ends before its container does"));
        }
        let decoder = super::gst::Decoder::new(super::gst::Input::open(file)?, upright)?;
        let depth = decoder.depth;
        Ok((Self::Coded(decoder), depth))
    }

    #[cfg(not(feature = "gstreamer"))]
    fn coded(_: File, _: bool) -> Result<(Self, u32), Cause> {
        Err(Cause::new("it is not a Y4M video, and this build has no GStreamer for other formats"))
    }
}
