//! Words drawn into a picture, so that nothing stale, recorded or simulated passes for live video.

use std::ops::Range;

use crate::frame::{Colour, Frame, Layout};

const DARK: u8 = 32;
const LIGHT: u8 = 224;
const NEUTRAL: u8 = 128;

/// A letter with the gap after it, and a line with its margins, in dots.
const LETTER_WIDTH: usize = 6;
const LINE_HEIGHT: usize = 11;

/// The picture that outputs show while they get none.
pub fn no_signal(layout: Layout, colour: Colour) -> Frame {
    const TEXT: &str = "NO SIGNAL";
    let (width, height) = (layout.width(), layout.height());
    let mut frame = Frame::new(layout);
    frame.colour = colour;
    darken(&mut frame, 0..width, 0..height);
    let dot = (width / 2 / line_width(TEXT)).min(height / LINE_HEIGHT).max(1);
    let corner = [width.saturating_sub(line_width(TEXT) * dot) / 2, height.saturating_sub(LINE_HEIGHT * dot) / 2];
    write(&mut frame, TEXT, corner, dot);
    frame
}

/// Small labels in the top left corner, one below the other.
pub fn badges(frame: &mut Frame, texts: [Option<&str>; 2]) {
    texts.into_iter().flatten().enumerate().for_each(|(line, text)| badge(frame, text, line));
}

fn badge(frame: &mut Frame, text: &str, line: usize) {
    let dot = (frame.layout().height().min(frame.layout().width()) / 240).max(1);
    write(frame, text, [0, line * LINE_HEIGHT * dot], dot);
}

fn line_width(text: &str) -> usize {
    text.len() * LETTER_WIDTH + 3
}

fn write(frame: &mut Frame, text: &str, [left, top]: [usize; 2], dot: usize) {
    darken(frame, left..left + line_width(text) * dot, top..top + LINE_HEIGHT * dot);
    for (y, row) in frame.rows_mut(0).skip(top + 2 * dot).take(7 * dot).enumerate() {
        let bits = text.bytes().flat_map(|letter| (0..LETTER_WIDTH).map(move |x| glyph(letter)[y / dot] << x & 0x10));
        for (pixels, bit) in row[left + 2 * dot..].chunks_mut(dot).zip(bits) {
            pixels.fill(if bit == 0 { DARK } else { LIGHT });
        }
    }
}

/// Fills a rectangle, as far as it lies in the frame, with dark grey.
fn darken(frame: &mut Frame, columns: Range<usize>, rows: Range<usize>) {
    let layout = *frame.layout();
    for (index, plane) in layout.planes().iter().enumerate() {
        let (across, down) = (layout.width().div_ceil(plane.width), layout.height().div_ceil(plane.height));
        let bytes =
            columns.start / across * plane.channels..columns.end.div_ceil(across).min(plane.width) * plane.channels;
        for row in frame.rows_mut(index).take(rows.end.div_ceil(down)).skip(rows.start / down) {
            row[bytes.clone()].fill(if index == 0 { DARK } else { NEUTRAL });
        }
    }
}

/// Seven rows of five dots, for the letters that captions use.
fn glyph(letter: u8) -> [u8; 7] {
    match letter {
        b'A' => [0x04, 0x0a, 0x11, 0x11, 0x1f, 0x11, 0x11],
        b'B' => [0x1e, 0x11, 0x11, 0x1e, 0x11, 0x11, 0x1e],
        b'D' => [0x1e, 0x11, 0x11, 0x11, 0x11, 0x11, 0x1e],
        b'E' => [0x1f, 0x10, 0x10, 0x1e, 0x10, 0x10, 0x1f],
        b'F' => [0x1f, 0x10, 0x10, 0x1e, 0x10, 0x10, 0x10],
        b'G' => [0x0e, 0x11, 0x10, 0x13, 0x11, 0x11, 0x0e],
        b'I' => [0x0e, 0x04, 0x04, 0x04, 0x04, 0x04, 0x0e],
        b'L' => [0x10, 0x10, 0x10, 0x10, 0x10, 0x10, 0x1f],
        b'M' => [0x11, 0x1b, 0x15, 0x15, 0x11, 0x11, 0x11],
        b'N' => [0x11, 0x11, 0x19, 0x15, 0x13, 0x11, 0x11],
        b'O' => [0x0e, 0x11, 0x11, 0x11, 0x11, 0x11, 0x0e],
        b'P' => [0x1e, 0x11, 0x11, 0x1e, 0x10, 0x10, 0x10],
        b'R' => [0x1e, 0x11, 0x11, 0x1e, 0x14, 0x12, 0x11],
        b'S' => [0x0f, 0x10, 0x10, 0x0e, 0x01, 0x01, 0x1e],
        b'T' => [0x1f, 0x04, 0x04, 0x04, 0x04, 0x04, 0x04],
        b'U' => [0x11, 0x11, 0x11, 0x11, 0x11, 0x11, 0x0e],
        b'Y' => [0x11, 0x11, 0x0a, 0x04, 0x04, 0x04, 0x04],
        b'Z' => [0x1f, 0x01, 0x02, 0x04, 0x08, 0x10, 0x1f],
        _ => [0; 7],
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::daemon::testing::{any_frame, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_signal_is_light_words_on_grey_at_any_size(frame in any_frame()) {
            let slate = no_signal(*frame.layout(), Colour::default());
            let (luma, chroma) = slate.bytes().split_at(slate.plane(0).len());
            prop_assert!(luma.contains(&LIGHT) && luma.iter().all(|level| [DARK, LIGHT].contains(level)));
            prop_assert!(chroma.iter().all(|&level| level == NEUTRAL));
        }

        #[test]
        fn a_badge_changes_only_its_own_line(frame in any_frame(), line in 0..2_usize) {
            let mut marked = frame.clone();
            badge(&mut marked, "UNSTABILIZED", line);
            for (y, (before, after)) in frame.rows(0).zip(marked.rows(0)).enumerate() {
                prop_assert_eq!(before != after, y / LINE_HEIGHT == line);
            }
        }
    }
}
