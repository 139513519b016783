//! Writes frames in the format that the output's name asks for.

use std::fs::File;

use super::destination::Destination;
use super::error::{Cause, Result};
use super::video::Video;
use super::y4m::Y4mWriter;
use crate::frame::Frame;

/// An output being written. Only [`Writer::finish`] puts it under its name.
pub struct Writer {
    y4m: Y4mWriter<File>,
    destination: Destination,
}

impl Writer {
    pub fn new(destination: Destination, video: &Video) -> Result<Self> {
        let open = || Ok::<_, Cause>(Y4mWriter::new(destination.open()?, video)?);
        let y4m = open().map_err(|cause| cause.writing(destination.path()))?;
        Ok(Self { y4m, destination })
    }

    pub fn write(&mut self, frame: &Frame) -> Result<()> {
        self.y4m.write(frame).map_err(|error| Cause::from(error).writing(self.destination.path()))
    }

    pub fn finish(self) -> Result<()> {
        let path = self.destination.path().to_owned();
        self.destination.commit().map_err(|cause| cause.writing(&path))
    }
}
