//! The elements of Matroska and WebM files (RFC 9559).

use std::fs::File;
use std::io;
use std::ops::Range;
use std::time::Duration;

use super::bytes_at;

pub(super) const SEGMENT: u64 = 0x1853_8067;
pub(super) const CLUSTER: u64 = 0x1F43_B675;
const TRACKS: u64 = 0x1654_AE6B;
const TRACK_ENTRY: u64 = 0xAE;
const TRACK_TYPE: u64 = 0x83;
const CODEC_DELAY: u64 = 0x56AA;
const AUDIO: u64 = 2;

pub(super) struct Element {
    pub id: u64,
    /// Where its content lies, by its own account: this may reach past the end of the file.
    pub content: Range<u64>,
    /// A live recording leaves some sizes open.
    pub is_open: bool,
}

/// `None` if the file ends in its header.
pub(super) fn element_at(file: &File, offset: u64) -> io::Result<Option<Element>> {
    let Some((id, id_bytes)) = variable_integer(file, offset)? else { return Ok(None) };
    let Some((size, size_bytes)) = variable_integer(file, offset + id_bytes)? else { return Ok(None) };
    let (start, marker) = (offset + id_bytes + size_bytes, 1 << (7 * size_bytes));
    Ok(Some(Element { id, content: start..start + (size - marker), is_open: size == 2 * marker - 1 }))
}

/// For each audio track, the time that its decoder is led in for, which its stamps include.
pub fn audio_delays(file: &File) -> io::Result<Vec<Duration>> {
    let Some(segment) = find(file, 0..file.metadata()?.len(), SEGMENT)? else { return Ok(Vec::new()) };
    let (mut rest, mut delays) = (find(file, segment, TRACKS)?.unwrap_or_default(), Vec::new());
    while let Some(track) = find(file, rest.clone(), TRACK_ENTRY)? {
        rest.start = track.end;
        if number(file, &track, TRACK_TYPE)? == AUDIO {
            delays.push(Duration::from_nanos(number(file, &track, CODEC_DELAY)?));
        }
    }
    Ok(delays)
}

/// The content of the first such element in `within`.
fn find(file: &File, mut within: Range<u64>, id: u64) -> io::Result<Option<Range<u64>>> {
    while !within.is_empty()
        && let Some(element) = element_at(file, within.start)?
    {
        if element.id == id {
            return Ok(Some(element.content));
        }
        within.start = element.content.end;
    }
    Ok(None)
}

/// Zero if there is no such element.
fn number(file: &File, within: &Range<u64>, id: u64) -> io::Result<u64> {
    let bytes = find(file, within.clone(), id)?.filter(|bytes| bytes.end - bytes.start <= 8).unwrap_or_default();
    Ok(big_endian(file, bytes)?.unwrap_or(0))
}

/// An EBML number with its marker bit, and its length in bytes: one more than its leading zeros.
fn variable_integer(file: &File, offset: u64) -> io::Result<Option<(u64, u64)>> {
    let Some([first @ 1..=255]) = bytes_at(file, offset)? else { return Ok(None) };
    let bytes = u64::from(first.leading_zeros()) + 1;
    Ok(big_endian(file, offset..offset + bytes)?.map(|value| (value, bytes)))
}

fn big_endian(file: &File, bytes: Range<u64>) -> io::Result<Option<u64>> {
    let mut value = 0;
    for offset in bytes {
        let Some([byte]) = bytes_at(file, offset)? else { return Ok(None) };
        value = value << 8 | u64::from(byte);
    }
    Ok(Some(value))
}
