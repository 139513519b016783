//! Corrects, in place, what GStreamer's MP4 and MOV muxers cannot write or write wrongly.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::bytes_at;
use super::iso::{field, find, matrix, movie, tracks, word};
use crate::Orientation;

/// One, in the 16.16 fixed point of a track's matrix.
const UNIT: i32 = 1 << 16;
const MAX_SAMPLE_RATE: u32 = 768_000;

/// What the muxer does not know.
#[derive(Default)]
pub struct Amendments {
    pub orientation: Orientation,
    /// From the start of the first frame to the end of the last.
    pub video_length: Duration,
    /// For each audio track, how much of its start is not to be heard.
    pub hidden: Vec<Duration>,
}

impl Amendments {
    pub fn apply(&self, file: &File) -> io::Result<()> {
        let movie = movie(file)?.ok_or_else(|| io::Error::other("the muxer wrote no index"))?;
        let index = Index { file, movie };
        index.orient(self.orientation)?;
        for track in tracks(file, &index.movie, b"vide")? {
            index.lengthen(&track, self.video_length)?;
        }
        for (track, &hidden) in tracks(file, &index.movie, b"soun")?.iter().zip(&self.hidden) {
            index.hide_start(track, hidden)?;
            index.mend_opus(track)?;
        }
        Ok(())
    }
}

struct Index<'a> {
    file: &'a File,
    movie: Range<u64>,
}

impl Index<'_> {
    fn orient(&self, orientation: Orientation) -> io::Result<()> {
        let Some(start) = matrix(self.file, &self.movie)? else { return Ok(()) };
        let [a, b, c, d] = orientation.matrix().map(i32::from);
        let (width, height) = (word(self.file, start + 36)? as i32, word(self.file, start + 40)? as i32);
        // The shift that brings the turned picture back to the origin.
        let shift = |across: i32, down: i32| (across.min(0) * width).wrapping_add(down.min(0) * height).wrapping_neg();
        let words = [a * UNIT, b * UNIT, 0, c * UNIT, d * UNIT, 0, shift(a, c), shift(b, d)];
        self.file.write_all_at(words.map(i32::to_be_bytes).as_flattened(), start)
    }

    /// The muxer ends a track by its decoding times. With reordered frames at uneven times, that hides the last ones.
    fn lengthen(&self, track: &Range<u64>, length: Duration) -> io::Result<()> {
        let Some(edit) = self.last_edit(track)? else { return Ok(()) };
        let missing = self.ticks(length, &self.movie, &[b"mvhd"])?.saturating_sub(word(self.file, edit)?);
        self.change(edit, |ticks| ticks + missing)?;
        // The low words of the track's length and of the movie's.
        let whole =
            self.change(field(self.file, track, &[b"tkhd"], [20, 32])?, |ticks| ticks.saturating_add(missing))?;
        self.change(field(self.file, &self.movie, &[b"mvhd"], [16, 28])?, |ticks| ticks.max(whole)).map(drop)
    }

    fn hide_start(&self, track: &Range<u64>, hidden: Duration) -> io::Result<()> {
        let Some(edit) = self.last_edit(track)? else { return Ok(()) };
        let (shorter, later) =
            (self.ticks(hidden, &self.movie, &[b"mvhd"])?, self.ticks(hidden, track, &[b"mdia", b"mdhd"])?);
        self.change(edit, |length| length.saturating_sub(shorter))?;
        self.change(edit + 4, |start| start.saturating_add(later)).map(drop)
    }

    /// GStreamer 1.22 writes the Opus header's numbers little-endian, so that players skip 0.3 s of sound.
    fn mend_opus(&self, track: &Range<u64>) -> io::Result<()> {
        let inside = |outer: Option<Range<u64>>, fields: u64, kind| {
            outer.map_or(Ok(None), |outer| find(self.file, outer.start + fields..outer.end, &[kind]))
        };
        let descriptions = find(self.file, track.clone(), &[b"mdia", b"minf", b"stbl", b"stsd"])?;
        let Some(header) = inside(inside(descriptions, 8, b"Opus")?, 28, b"dOps")? else { return Ok(()) };
        match bytes_at(self.file, header.start + 2)? {
            // The samples to skip, the rate and the gain.
            Some([s0, s1, r0, r1, r2, r3, g0, g1]) if u32::from_be_bytes([r0, r1, r2, r3]) > MAX_SAMPLE_RATE => {
                self.file.write_all_at(&[s1, s0, r3, r2, r1, r0, g1, g0], header.start + 2)
            }
            _ => Ok(()),
        }
    }

    /// The edit that plays the whole track: a length, a start and a rate, of 32 bits each.
    fn last_edit(&self, track: &Range<u64>) -> io::Result<Option<u64>> {
        Ok(find(self.file, track.clone(), &[b"edts", b"elst"])?.map(|edits| edits.end - 12))
    }

    /// A time in the timescale of the header at `path`.
    fn ticks(&self, time: Duration, within: &Range<u64>, path: &[&[u8; 4]]) -> io::Result<u32> {
        let timescale = word(self.file, field(self.file, within, path, [12, 20])?)?;
        Ok((time.as_secs_f64() * f64::from(timescale)).round() as u32)
    }

    /// Returns the word's new value.
    fn change(&self, offset: u64, change: impl FnOnce(u32) -> u32) -> io::Result<u32> {
        let value = change(word(self.file, offset)?);
        self.file.write_all_at(&value.to_be_bytes(), offset).map(|()| value)
    }
}
