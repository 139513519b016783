//! The boxes of MP4 and MOV files (ISO/IEC 14496-12).

use std::fs::File;
use std::io;
use std::ops::Range;
use std::time::Duration;

use super::bytes_at;
use crate::Orientation;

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
pub(super) fn find(file: &File, mut within: Range<u64>, path: &[&[u8; 4]]) -> io::Result<Option<Range<u64>>> {
    for kind in path {
        let found = atoms(file, within).find(|atom| atom.as_ref().map_or(true, |atom| atom.kind == **kind));
        let Some(atom) = found.transpose()? else { return Ok(None) };
        within = atom.content;
    }
    Ok(Some(within))
}

/// The content of every track whose handler is `handler`.
pub(super) fn tracks(file: &File, movie: &Range<u64>, handler: &[u8; 4]) -> io::Result<Vec<Range<u64>>> {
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

pub(super) fn word(file: &File, offset: u64) -> io::Result<u32> {
    bytes_at(file, offset)?.map(u32::from_be_bytes).ok_or_else(|| io::Error::other("its index is damaged"))
}

/// Where a field lies in the box at `path`: `offsets` has its place in version 0 and in version 1, with 64-bit times.
pub(super) fn field(file: &File, within: &Range<u64>, path: &[&[u8; 4]], offsets: [u64; 2]) -> io::Result<u64> {
    let content = find(file, within.clone(), path)?.ok_or_else(|| io::Error::other("its index is damaged"))?;
    Ok(content.start + offsets[usize::from(word(file, content.start)? >> 24 == 1)])
}

pub(super) fn movie(file: &File) -> io::Result<Option<Range<u64>>> {
    if is_iso(file)? { find(file, 0..file.metadata()?.len(), &[b"moov"]) } else { Ok(None) }
}

/// If this is such a file: the bytes that state the movie's length, and the length unless they are zeros.
pub fn movie_length(file: &File) -> io::Result<Option<(Range<u64>, Option<Duration>)>> {
    let Some(movie) = movie(file)? else { return Ok(None) };
    let place = |offsets| field(file, &movie, &[b"mvhd"], offsets);
    let (timescale, bytes) = (word(file, place([12, 20])?)?, place([16, 24])?..place([20, 32])?);
    let ticks =
        bytes.clone().step_by(4).try_fold(0, |high, at| word(file, at).map(|low| high << 32 | u64::from(low)))?;
    Ok(Some((bytes, Duration::from_secs(ticks).checked_div(timescale).filter(|length| !length.is_zero()))))
}

/// Whether this is such a file, and its video has no edit list, so that every frame is shown.
pub fn is_unedited(file: &File) -> io::Result<bool> {
    let Some(movie) = movie(file)? else { return Ok(false) };
    let Some(track) = tracks(file, &movie, b"vide")?.into_iter().next() else { return Ok(false) };
    Ok(find(file, track, &[b"edts", b"elst"])?.is_none())
}

/// Where the first video track's matrix lies: nine words, then the width and the height.
pub(super) fn matrix(file: &File, movie: &Range<u64>) -> io::Result<Option<u64>> {
    tracks(file, movie, b"vide")?.first().map(|track| field(file, track, &[b"tkhd"], [40, 52])).transpose()
}

/// How the video is to be shown, if this is such a file. GStreamer 1.22 overlooks mirroring.
pub fn orientation(file: &File) -> io::Result<Option<Orientation>> {
    let Some(start) = movie(file)?.map(|movie| matrix(file, &movie)).transpose()?.flatten() else { return Ok(None) };
    let sign = |index: u64| word(file, start + 4 * index).map(|value| (value as i32).signum() as i8);
    Ok(Orientation::from_matrix([sign(0)?, sign(1)?, sign(3)?, sign(4)?]))
}
