//! Words drawn into a picture, so that nothing stale, recorded or simulated passes for live video.

use std::iter::repeat_n;
use std::ops::Range;

use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

use crate::frame::{Colour, Frame, Layout};

const DARK: u8 = 32;
const LIGHT: u8 = 224;
const NEUTRAL: u8 = 128;

/// The sizes that the font comes in, smallest first. Larger text repeats the dots of the last.
const HEIGHTS: [RasterHeight; 4] =
    [RasterHeight::Size16, RasterHeight::Size20, RasterHeight::Size24, RasterHeight::Size32];

/// The picture that outputs show while they get none.
pub fn no_signal(layout: Layout, colour: Colour) -> Frame {
    const TEXT: &str = "NO SIGNAL";
    let (width, height) = (layout.width(), layout.height());
    let mut frame = Frame::new(layout);
    frame.colour = colour;
    darken(&mut frame, 0..width, 0..height);
    let font = Font::within((width / 10).min(height / 2));
    let corner = [width.saturating_sub(font.width(TEXT)) / 2, height.saturating_sub(font.height()) / 2];
    font.write(&mut frame, TEXT, corner);
    frame
}

/// Small labels in the top left corner, one below the other.
pub fn badges(frame: &mut Frame, texts: [Option<&str>; 2]) {
    texts.into_iter().flatten().enumerate().for_each(|(line, text)| badge(frame, text, line));
}

fn badge(frame: &mut Frame, text: &str, line: usize) {
    let font = Font::within(frame.layout().height().min(frame.layout().width()) / 22);
    font.write(frame, text, [0, line * font.height()]);
}

#[derive(Clone, Copy)]
struct Font {
    raster: RasterHeight,
    /// Pixels to each side of a dot.
    dot: usize,
}

impl Font {
    /// The largest whose line is at most this high, or else the smallest.
    fn within(height: usize) -> Self {
        let raster = HEIGHTS.into_iter().rfind(|raster| raster.val() <= height).unwrap_or(HEIGHTS[0]);
        Self { raster, dot: (height / raster.val()).max(1) }
    }

    fn height(self) -> usize {
        self.raster.val() * self.dot
    }

    fn advance(self) -> usize {
        get_raster_width(FontWeight::Bold, self.raster) * self.dot
    }

    /// With half a letter's margin on each side.
    fn width(self, text: &str) -> usize {
        (text.len() + 1) * self.advance()
    }

    fn write(self, frame: &mut Frame, text: &str, [left, top]: [usize; 2]) {
        darken(frame, left..left + self.width(text), top..top + self.height());
        let glyphs = text.chars().filter_map(|letter| get_raster(letter, FontWeight::Bold, self.raster));
        for (start, glyph) in (left + self.advance() / 2..).step_by(self.advance()).zip(glyphs) {
            let inks = glyph.rows().flat_map(|inks| repeat_n(inks, self.dot));
            for (row, inks) in frame.rows_mut(0).skip(top).zip(inks) {
                for (pixels, &ink) in row.get_mut(start..).unwrap_or_default().chunks_mut(self.dot).zip(inks) {
                    pixels.fill(DARK + (u16::from(LIGHT - DARK) * u16::from(ink) / 255) as u8);
                }
            }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_frame, seeded};

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn no_signal_is_light_words_on_grey_at_any_size(frame in any_frame()) {
            let slate = no_signal(*frame.layout(), Colour::default());
            let (luma, chroma) = slate.bytes().split_at(slate.plane(0).len());
            prop_assert!(luma.iter().any(|&level| level > 200) && luma.iter().all(|level| (DARK..=LIGHT).contains(level)));
            prop_assert!(chroma.iter().all(|&level| level == NEUTRAL));
        }

        #[test]
        fn a_badge_changes_only_its_own_line(frame in any_frame(), line in 0..2_usize) {
            let mut marked = frame.clone();
            badge(&mut marked, "UNSTABILIZED", line);
            for (y, (before, after)) in frame.rows(0).zip(marked.rows(0)).enumerate() {
                prop_assert_eq!(before != after, y / HEIGHTS[0].val() == line);
            }
        }
    }
}
