//! Interlaced cameras: how their two fields arrive, and how a whole picture is made of them.

use crate::daemon::v4l2::sys;
use crate::frame::Frame;
use crate::media::{Scan, deinterlace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fields {
    /// Rows in their places.
    Woven(Scan),
    /// One field after the other in each buffer. The first is used.
    Stacked { bottom_first: bool },
    /// One field to a buffer, and the format's height is a field's.
    Single,
}

impl Fields {
    pub fn of(format: &sys::v4l2_pix_format) -> Self {
        match format.field {
            // The order is the television standard's: only NTSC sends the bottom field first.
            sys::v4l2_field_V4L2_FIELD_INTERLACED if format.height == 480 => Self::Woven(Scan::BottomFieldFirst),
            sys::v4l2_field_V4L2_FIELD_INTERLACED_BT => Self::Woven(Scan::BottomFieldFirst),
            sys::v4l2_field_V4L2_FIELD_INTERLACED | sys::v4l2_field_V4L2_FIELD_INTERLACED_TB => {
                Self::Woven(Scan::TopFieldFirst)
            }
            sys::v4l2_field_V4L2_FIELD_SEQ_TB => Self::Stacked { bottom_first: false },
            sys::v4l2_field_V4L2_FIELD_SEQ_BT => Self::Stacked { bottom_first: true },
            sys::v4l2_field_V4L2_FIELD_TOP
            | sys::v4l2_field_V4L2_FIELD_BOTTOM
            | sys::v4l2_field_V4L2_FIELD_ALTERNATE => Self::Single,
            _ => Self::Woven(Scan::Progressive),
        }
    }

    /// Completes a frame whose first rows hold what a buffer held. `field` is that buffer's.
    pub fn mend(self, frame: &mut Frame, field: u32) {
        match self {
            Self::Woven(scan) => deinterlace(&mut frame.view_mut(), scan),
            Self::Stacked { bottom_first } => spread(frame, bottom_first),
            Self::Single => spread(frame, field == sys::v4l2_field_V4L2_FIELD_BOTTOM),
        }
    }
}

/// Moves the field in the upper half of each plane to its own rows, and fills those between with their mean. Keeping
/// each field's place means that alternating fields don't bob.
fn spread(frame: &mut Frame, bottom: bool) {
    let (layout, parity) = (*frame.layout(), usize::from(bottom));
    for (index, plane) in layout.planes().iter().enumerate() {
        let (bytes, row) = (frame.plane_mut(index), |y: usize| y * plane.stride..y * plane.stride + plane.row_bytes());
        for y in (parity..plane.height).step_by(2).rev() {
            bytes.copy_within(row(y / 2), row(y).start);
        }
        for y in (1 - parity..plane.height).step_by(2) {
            let above = y.checked_sub(1).unwrap_or(1);
            bytes.copy_within(row(above), row(y).start);
            if let Ok([own, below]) = bytes.get_disjoint_mut([row(y), row(y + 1)]) {
                own.iter_mut().zip(below).for_each(|(own, below)| *own = own.midpoint(*below));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Layout, PixelFormat};

    #[test]
    fn either_field_of_a_ramp_gives_the_same_ramp() {
        for (field, parity) in [(sys::v4l2_field_V4L2_FIELD_TOP, 0), (sys::v4l2_field_V4L2_FIELD_BOTTOM, 1)] {
            let mut frame = Frame::new(Layout::packed(PixelFormat::Nv12, 17, 20).unwrap());
            frame.rows_mut(0).take(10).zip(0..).for_each(|(row, y)| row.fill(10 * (2 * y + parity)));
            Fields::Single.mend(&mut frame, field);
            let levels: Vec<_> = frame.rows(0).map(|row| row[16]).collect();
            assert_eq!(levels, (0..20).map(|y: u8| 10 * y.clamp(parity, 18 + parity)).collect::<Vec<_>>());
        }
    }
}
