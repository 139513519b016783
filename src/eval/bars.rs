//! Black bars around a picture, as a letterbox has. They say nothing of how it lies in its source.

use std::ops::Range;

use super::picture::{Picture, Point};

/// The brightest level that a bar has after compression.
const BLACK: f32 = 8.0;

/// The rectangle inside any bars.
pub struct Content {
    columns: Range<usize>,
    rows: Range<usize>,
}

impl Content {
    pub fn of(picture: &Picture) -> Self {
        let size = picture.size();
        let rows = trimmed(size.height, |y| picture.row(y).iter().any(|&value| value > BLACK));
        Self { columns: trimmed(size.width, |x| rows.clone().any(|y| picture.row(y)[x] > BLACK)), rows }
    }

    pub fn shorter_side(&self) -> f64 {
        self.columns.len().min(self.rows.len()) as f64
    }

    /// Whether `point` lies at least `depth` inside.
    pub fn holds(&self, point: Point, depth: f64) -> bool {
        let within = |range: &Range<usize>, at: f64| range.start as f64 + depth <= at && at < range.end as f64 - depth;
        within(&self.columns, point.x) && within(&self.rows, point.y)
    }

    /// A picture of the same size, behind the same bars.
    pub fn frame(&self, picture: &Picture) -> Picture {
        Picture::from_rows(picture.size(), |y, row| {
            if self.rows.contains(&y) {
                row[self.columns.clone()].copy_from_slice(&picture.row(y)[self.columns.clone()]);
            }
        })
    }
}

/// From the first line that is lit to the last.
fn trimmed(count: usize, lit: impl Fn(usize) -> bool) -> Range<usize> {
    (0..count).find(|&line| lit(line)).unwrap_or(0)..(0..count).rfind(|&line| lit(line)).map_or(0, |last| last + 1)
}
