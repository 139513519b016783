//! Reads the frames of any video file, told apart by its content.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::destination::duplicate;
use super::error::{Cause, Result};
use super::video::Video;
use super::y4m::{self, Y4mReader};
use crate::frame::Frame;

/// The frames of a video, in the order they are shown. Memory does not grow with its length.
pub struct Reader {
    path: PathBuf,
    source: Source,
    any_read: bool,
}

enum Source {
    Y4m(Y4mReader<File>),
}

impl Reader {
    /// Opens a file, or Y4M on standard input for `-`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let source = Source::open(path).map_err(|cause| cause.reading(path))?;
        Ok(Self { path: path.into(), source, any_read: false })
    }

    pub fn video(&self) -> &Video {
        match &self.source {
            Source::Y4m(y4m) => y4m.video(),
        }
    }

    /// Fills `frame`, which has the format and size of [`Video::layout`] and any strides, with the next picture, its
    /// time and its tags. Returns false at the end. A truncated video, or one without frames, ends in an error.
    pub fn read(&mut self, frame: &mut Frame<impl AsMut<[u8]>>) -> Result<bool> {
        frame.expect(&self.video().layout)?;
        let mut view = frame.view_mut();
        let more = match &mut self.source {
            Source::Y4m(y4m) => y4m.read(&mut view),
        };
        (frame.time, frame.colour) = (view.time, view.colour);
        self.any_read |= more.clone().map_err(|cause| cause.reading(&self.path))?;
        if !self.any_read {
            return Err(Cause::new("it has no frames").reading(&self.path));
        }
        Ok(matches!(more, Ok(true)))
    }
}

impl Source {
    fn open(path: &Path) -> Result<Self, Cause> {
        let mut file = open_input(path)?;
        if file.is_terminal() {
            return Err(Cause::new("it is a terminal, not a video"));
        }
        let metadata = file.metadata()?;
        let mut magic = Vec::new();
        (&mut file).take(y4m::MAGIC.len() as u64).read_to_end(&mut magic)?;
        if magic.is_empty() {
            return Err(Cause::new("it is empty"));
        }
        if !y4m::MAGIC.starts_with(&magic) {
            return Err(Cause::new("it is not a Y4M video"));
        }
        let reader = Y4mReader::after_magic(file, metadata.is_file().then_some(metadata.len()))?;
        if reader.depth() > 8 {
            tracing::warn!("the video has {} bits a sample, and is reduced to 8", reader.depth());
        }
        Ok(Self::Y4m(reader))
    }
}

fn open_input(path: &Path) -> io::Result<File> {
    if path == Path::new(super::STANDARD_STREAM) {
        return duplicate(io::stdin().as_fd());
    }
    File::open(path)
}
