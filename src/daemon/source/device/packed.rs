//! Formats that keep a pixel's components together, taken apart into planes.

use crate::frame::Frame;

/// Packed 4:2:2 to NV16: of each two bytes, the one `LUMA_SHIFT` bits up is luma and the other chroma.
pub fn split<'a, const LUMA_SHIFT: u32>(rows: impl Iterator<Item = &'a [u8]>, v_first: bool, frame: &mut Frame) {
    let (luma, chroma) = (frame.layout().planes()[0], frame.layout().planes()[1]);
    let (lumas, chromas) = frame.bytes_mut().split_at_mut(chroma.offset);
    for ((from, luma), chroma) in rows.zip(lumas.chunks_mut(luma.stride)).zip(chromas.chunks_mut(chroma.stride)) {
        // Shifts of 16-bit words become vector packing instructions on both x86 and Arm.
        let words = || from.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair));
        luma.iter_mut().zip(words()).for_each(|(to, word)| *to = (word >> LUMA_SHIFT) as u8);
        chroma.iter_mut().zip(words()).for_each(|(to, word)| *to = (word >> (8 - LUMA_SHIFT)) as u8);
        if v_first {
            chroma.as_chunks_mut().0.iter_mut().for_each(|[v, u]| std::mem::swap(v, u));
        }
    }
}

/// RGB, or with `RED` at 2 BGR, to NV12 by the BT.601 matrix. Black and white stay at the levels that they had.
pub fn from_rgb<'a, const BYTES: usize, const RED: usize>(mut rows: impl Iterator<Item = &'a [u8]>, frame: &mut Frame) {
    let (luma, chroma) = (frame.layout().planes()[0], frame.layout().planes()[1]);
    let (lumas, chromas) = frame.bytes_mut().split_at_mut(chroma.offset);
    let rgb = |pixel: &[u8; BYTES]| [pixel[RED], pixel[1], pixel[2 - RED]].map(u16::from);
    for (lumas, chroma) in lumas.chunks_mut(2 * luma.stride).zip(chromas.chunks_mut(chroma.stride)) {
        let Some(upper) = rows.next() else { return };
        let pair = [upper, rows.next().unwrap_or(upper)].map(|row| row.as_chunks::<BYTES>().0);
        for (luma, row) in lumas.chunks_mut(luma.stride).zip(pair) {
            for (to, [r, g, b]) in luma.iter_mut().zip(row.iter().map(rgb)) {
                *to = ((77 * r + 150 * g + 29 * b + 128) >> 8) as u8;
            }
        }
        let blocks = pair[0].chunks(2).zip(pair[1].chunks(2));
        for (to, (upper, lower)) in chroma.as_chunks_mut().0.iter_mut().zip(blocks) {
            let block = [&upper[0], &upper[upper.len() - 1], &lower[0], &lower[lower.len() - 1]].map(rgb);
            let [r, g, b] = [0, 1, 2].map(|channel| i32::from(block.iter().map(|pixel| pixel[channel]).sum::<u16>()));
            let level = |sum: i32| (128 + ((sum + 511) >> 10)) as u8;
            *to = [level(128 * b - 43 * r - 85 * g), level(128 * r - 107 * g - 21 * b)];
        }
    }
}
