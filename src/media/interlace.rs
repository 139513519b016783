//! Makes interlaced frames progressive. A warp would blend their two fields into ripples that no player could undo.

use crate::frame::FrameMut;

/// Whether a frame was exposed at once, or as two fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scan {
    #[default]
    Progressive,
    TopFieldFirst,
    BottomFieldFirst,
}

/// Keeps the earlier field. A sample of the later one stays where it lies between those above and below it, as it does
/// in a still picture, and becomes their mean where it stands out, as the teeth of a comb do.
pub fn deinterlace(frame: &mut FrameMut, scan: Scan) {
    let first_late_row = match scan {
        Scan::Progressive => return,
        Scan::TopFieldFirst => 1,
        Scan::BottomFieldFirst => 0,
    };
    let layout = *frame.layout();
    for (index, plane) in layout.planes().iter().enumerate() {
        for row in (first_late_row..plane.height).step_by(2) {
            let (before, rest) = frame.plane_mut(index).split_at_mut(row * plane.stride);
            let (late, after) = rest.split_at_mut(plane.stride.min(rest.len()));
            let above = if row == 0 { &*after } else { &before[(row - 1) * plane.stride..] };
            let below = if after.is_empty() { above } else { &*after };
            for ((sample, &above), &below) in late[..plane.row_bytes()].iter_mut().zip(above).zip(below) {
                if !(above.min(below)..=above.max(below)).contains(sample) {
                    *sample = above.midpoint(below);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Frame, Layout, PixelFormat};

    fn rows_after(scan: Scan, height: usize, level: impl Fn(usize) -> u8) -> Vec<u8> {
        let mut frame = Frame::new(Layout::packed(PixelFormat::I420, 17, height).unwrap());
        frame.rows_mut(0).enumerate().for_each(|(y, row)| row.fill(level(y)));
        deinterlace(&mut frame.view_mut(), scan);
        frame.rows(0).map(|row| row[16]).collect()
    }

    #[test]
    fn a_comb_becomes_its_earlier_field() {
        for height in [16, 17] {
            let comb = |y| if y % 2 == 0 { 50 } else { 200 };
            assert_eq!(rows_after(Scan::TopFieldFirst, height, comb), vec![50; height]);
            assert_eq!(rows_after(Scan::BottomFieldFirst, height, comb), vec![200; height]);
        }
    }

    #[test]
    fn a_still_edge_keeps_its_row() {
        let edge = |y| if y < 7 { 50 } else { 200 };
        assert_eq!(rows_after(Scan::TopFieldFirst, 16, edge), (0..16).map(edge).collect::<Vec<_>>());
    }
}
