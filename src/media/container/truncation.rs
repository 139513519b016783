//! Tells a file that was cut short from the sizes that it states. Demuxers just stop where the bytes do.

use std::fs::File;
use std::io;

use super::matroska::{CLUSTER, SEGMENT, element_at};
use super::{bytes_at, iso};

const TS_SYNC: u8 = 0x47;

/// Whether an MP4, MOV, Matroska, AVI, FLV, Ogg or MPEG-TS file ends too early. Other formats pass.
pub fn is_truncated(file: &File) -> io::Result<bool> {
    let length = file.metadata()?.len();
    match bytes_at(file, 0)?.as_ref() {
        Some(b"RIFF") => riff(file, length),
        Some(b"\x1A\x45\xDF\xA3") => matroska(file, length),
        Some(b"FLV\x01") => flv(file, length),
        Some(b"OggS") => ogg(file, length),
        _ if iso::is_iso(file)? => boxes(file, length),
        _ => transport_stream(file, length),
    }
}

fn boxes(file: &File, length: u64) -> io::Result<bool> {
    let (mut index, mut samples) = (false, false);
    for atom in iso::atoms(file, 0..length) {
        let atom = atom?;
        match &atom.kind {
            b"moov" => index = true,
            b"mdat" => samples = true,
            // A fragment's samples follow it.
            b"moof" => samples = false,
            // Still images in the same boxes have this for an index.
            b"meta" => index |= atom.content.end <= length,
            // Some cameras append data of their own, which only looks like a box that is too long.
            _ => continue,
        }
        if atom.content.end > length {
            return Ok(true);
        }
    }
    Ok(!(index && samples))
}

/// A long AVI file is several RIFF chunks.
fn riff(file: &File, length: u64) -> io::Result<bool> {
    let mut offset = 0;
    while let Some([b'R', b'I', b'F', b'F', size @ ..]) = bytes_at::<8>(file, offset)? {
        let size = u32::from_le_bytes(size);
        // Written to a pipe, with the size left open.
        if size == u32::MAX {
            return Ok(false);
        }
        offset += 8 + u64::from(size);
        if offset > length {
            return Ok(true);
        }
        offset = offset.next_multiple_of(2);
    }
    Ok(offset == 0)
}

fn matroska(file: &File, length: u64) -> io::Result<bool> {
    let mut offset = 0;
    while offset < length {
        let Some(element) = element_at(file, offset)? else { return Ok(true) };
        match element.id {
            // Their children are walked in their place.
            SEGMENT | CLUSTER if element.is_open => offset = element.content.start,
            SEGMENT => return Ok(element.content.end > length),
            _ => offset = element.content.end,
        }
    }
    Ok(offset > length)
}

/// Each tag is an 11-byte header with its size, the data, and a 4-byte trailer.
fn flv(file: &File, length: u64) -> io::Result<bool> {
    let mut offset = 13;
    while let Some([_, high, middle, low]) = bytes_at(file, offset)? {
        offset += 15 + u64::from(u32::from_be_bytes([0, high, middle, low]));
    }
    Ok(offset != length)
}

/// Each page is a 27-byte header, a table of sizes, and the data. The last one is flagged.
fn ogg(file: &File, length: u64) -> io::Result<bool> {
    let (mut offset, mut last) = (0, false);
    while let Some([b'O', b'g', b'g', b'S', _, flags, .., count]) = bytes_at::<27>(file, offset)? {
        let mut sizes = [0; 255];
        let sizes = &mut sizes[..count.into()];
        std::os::unix::fs::FileExt::read_at(file, sizes, offset + 27)?;
        offset += 27 + u64::from(count) + sizes.iter().map(|&size| u64::from(size)).sum::<u64>();
        last = flags & 4 != 0;
    }
    Ok(offset > length || !last)
}

/// A transport stream states no length, but is made of whole packets: of 188 bytes, or of 192 from a camcorder.
fn transport_stream(file: &File, length: u64) -> io::Result<bool> {
    let Some(head) = bytes_at::<1024>(file, 0)? else { return Ok(false) };
    let is_packet_size = |size: &usize| head[size - 188..].iter().step_by(*size).all(|&byte| byte == TS_SYNC);
    Ok([188, 192].into_iter().find(is_packet_size).is_some_and(|size| !length.is_multiple_of(size as u64)))
}
