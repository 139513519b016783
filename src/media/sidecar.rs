//! The file beside a stabilized video that holds each frame's geometry.

use std::fs::File;
use std::io::Write;

use super::{Cause, Destination, Reader, Result};
use crate::{Frame, Geometry, Orientation, Stabilizer};

/// A line of JSON for each frame. Like the video, it gets its name only once it is whole.
pub struct Sidecar {
    destination: Destination,
    file: File,
    turn: Orientation,
    frames: u64,
    line: Vec<u8>,
}

impl Sidecar {
    /// For the frames of `reader`.
    pub fn new(destination: Destination, reader: &Reader) -> Result<Self> {
        let file = destination.open().map_err(|cause| cause.writing(destination.path()))?;
        Ok(Self { destination, file, turn: reader.turn(), frames: 0, line: Vec::new() })
    }

    pub(super) fn write(&mut self, steady: &Frame, stabilizer: &Stabilizer) -> Result<()> {
        let mut geometry = Geometry::new(self.frames, steady, stabilizer);
        geometry.undo_turn(self.turn);
        self.frames += 1;
        self.line.clear();
        let written = geometry.write_line(&mut self.line).and_then(|()| self.file.write_all(&self.line));
        written.map_err(|error| Cause::from(error).writing(self.destination.path()))
    }

    pub(super) fn finish(self) -> Result<()> {
        let path = self.destination.path().to_owned();
        self.destination.commit().map_err(|cause| cause.writing(&path))
    }
}
