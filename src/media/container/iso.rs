//! The boxes of MP4 and MOV files (ISO/IEC 14496-12).

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::bytes_at;
use crate::media::Orientation;

/// One, in the 16.16 fixed point of a track's matrix.
const UNIT: i32 = 1 << 16;

pub(super) struct Atom {
    pub kind: [u8; 4],
    /// Where its content lies, by its own account: this may reach past the end of the file.
    pub content: Range<u64>,
}

pub(super) fn is_iso(file: &File) -> io::Result<bool> {
    Ok(matches!(bytes_at(file, 4)?.as_ref(), Some(b"ftyp" | b"moov" | b"mdat" | b"wide" | b"free" | b"skip")))
}

/// The boxes that follow each other in `within`, up to the first thing that cannot be one.
pub(super) fn atoms(file: &File, mut within: Range<u64>) -> impl Iterator<Item = io::Result<Atom>> {
    let mut next = move || {
        let Some([a, b, c, d, kind @ ..]) = bytes_at::<8>(file, within.start)?.filter(|_| !within.is_empty()) else {
            return Ok(None);
        };
        let (header, size) = match u32::from_be_bytes([a, b, c, d]) {
            0 => (8, within.end - within.start),
            1 => (16, bytes_at(file, within.start + 8)?.map_or(u64::MAX, u64::from_be_bytes)),
            size => (8, size.into()),
        };
        let content = within.start + header..within.start.saturating_add(size);
        within.start = content.end;
        Ok((size >= header).then_some(Atom { kind, content }))
    };
    std::iter::from_fn(move || next().transpose())
}

/// The content of the first box down a path of kinds.
fn find(file: &File, mut within: Range<u64>, path: &[&[u8; 4]]) -> io::Result<Option<Range<u64>>> {
    for kind in path {
        let found = atoms(file, within).find(|atom| atom.as_ref().map_or(true, |atom| atom.kind == **kind));
        let Some(atom) = found.transpose()? else { return Ok(None) };
        within = atom.content;
    }
    Ok(Some(within))
}

/// The content of every track whose handler is `handler`.
fn tracks(file: &File, movie: &Range<u64>, handler: &[u8; 4]) -> io::Result<Vec<Range<u64>>> {
    let mut tracks = Vec::new();
    for atom in atoms(file, movie.clone()) {
        let Atom { kind, content } = atom?;
        if kind == *b"trak"
            && let Some(description) = find(file, content.clone(), &[b"mdia", b"hdlr"])?
            && bytes_at(file, description.start + 8)? == Some(*handler)
        {
            tracks.push(content);
        }
    }
    Ok(tracks)
}

fn word(file: &File, offset: u64) -> io::Result<u32> {
    bytes_at(file, offset)?.map(u32::from_be_bytes).ok_or_else(|| io::Error::other("its index is damaged"))
}

/// Where a field lies in the box at `path`: `offsets` has its place in version 0 and in version 1, with 64-bit times.
fn field(file: &File, within: &Range<u64>, path: &[&[u8; 4]], offsets: [u64; 2]) -> io::Result<u64> {
    let content = find(file, within.clone(), path)?.ok_or_else(|| io::Error::other("its index is damaged"))?;
    Ok(content.start + offsets[usize::from(word(file, content.start)? >> 24 == 1)])
}

fn movie(file: &File) -> io::Result<Option<Range<u64>>> {
    if is_iso(file)? { find(file, 0..file.metadata()?.len(), &[b"moov"]) } else { Ok(None) }
}

/// Where the first video track's matrix lies: nine words, then the width and the height.
fn matrix(file: &File, movie: &Range<u64>) -> io::Result<Option<u64>> {
    tracks(file, movie, b"vide")?.first().map(|track| field(file, track, &[b"tkhd"], [40, 52])).transpose()
}

/// How the video is to be shown, if this is such a file. GStreamer 1.22 overlooks mirroring.
pub fn orientation(file: &File) -> io::Result<Option<Orientation>> {
    let Some(start) = movie(file)?.map(|movie| matrix(file, &movie)).transpose()?.flatten() else { return Ok(None) };
    let sign = |index: u64| word(file, start + 4 * index).map(|value| (value as i32).signum() as i8);
    Ok(Orientation::from_matrix([sign(0)?, sign(1)?, sign(3)?, sign(4)?]))
}

/// Puts into a file from GStreamer's muxer what that cannot write: the orientation, and for each audio track how much
/// of its start is `hidden`.
pub fn amend(file: &File, orientation: Orientation, hidden: &[Duration]) -> io::Result<()> {
    let movie = movie(file)?.ok_or_else(|| io::Error::other("the muxer wrote no index"))?;
    let put = |offset: u64, value: u32| file.write_all_at(&value.to_be_bytes(), offset);
    if let Some(start) = matrix(file, &movie)? {
        let [a, b, c, d] = orientation.matrix().map(i32::from);
        let (width, height) = (word(file, start + 36)? as i32, word(file, start + 40)? as i32);
        // The shift that brings the turned picture back to the origin.
        let shift = |across: i32, down: i32| -(across.min(0) * width + down.min(0) * height);
        for (index, value) in
            [(0, a * UNIT), (1, b * UNIT), (3, c * UNIT), (4, d * UNIT), (6, shift(a, c)), (7, shift(b, d))]
        {
            put(start + 4 * index, value as u32)?;
        }
    }
    for (track, hidden) in tracks(file, &movie, b"soun")?.iter().zip(hidden).filter(|(_, hidden)| !hidden.is_zero()) {
        let ticks = |within, path: &[&[u8; 4]]| {
            let timescale = word(file, field(file, within, path, [12, 20])?)?;
            io::Result::Ok((hidden.as_secs_f64() * f64::from(timescale)).round() as u32)
        };
        // The muxer's last edit plays the whole track: a duration, a start and a rate, of 32 bits each.
        let Some(edits) = find(file, track.clone(), &[b"edts", b"elst"])? else { continue };
        let (duration, start) = (edits.end - 12, edits.end - 8);
        put(duration, word(file, duration)?.saturating_sub(ticks(&movie, &[b"mvhd"])?))?;
        put(start, word(file, start)?.saturating_add(ticks(track, &[b"mdia", b"mdhd"])?))?;
    }
    Ok(())
}
