//! Points worth tracking: Shi and Tomasi's corners, spread out so that a small, sharp subject cannot outvote the scene.

use super::picture::{Picture, Point, WIDTH};

const MAX_CORNERS: usize = 300;
const MIN_DISTANCE: f64 = 20.0;
/// A corner has at least this share of the best one's strength.
const MIN_SHARE: f32 = 0.003;
/// Gradients are summed over blocks of this many pixels a side, and a candidate lies where four blocks meet.
const BLOCK: usize = 4;

/// The smaller eigenvalue of the symmetric matrix `[xx, xy, yy]`: how well a window is held in its weakest direction.
#[inline(always)]
pub fn weakest([xx, xy, yy]: [f32; 3]) -> f32 {
    (xx + yy - ((xx - yy).powi(2) + 4.0 * xy * xy).sqrt()) / 2.0
}

/// The strongest first.
pub fn find(picture: &Picture) -> Vec<Point> {
    let blocks: Vec<_> = (0..picture.size().height / BLOCK).map(|row| block_row(picture, row)).collect();
    let strength = |above: &[[f32; 3]], below: &[[f32; 3]]| {
        let sum = |i: usize| above[0][i] + above[1][i] + below[0][i] + below[1][i];
        weakest([sum(0), sum(1), sum(2)])
    };
    let strengths: Vec<Vec<_>> = blocks
        .windows(2)
        .map(|rows| rows[0].windows(2).zip(rows[1].windows(2)).map(|(above, below)| strength(above, below)).collect())
        .collect();
    let least = (strengths.iter().flatten().copied().fold(0.0, f32::max) * MIN_SHARE).max(0.5);
    let mut candidates = Vec::new();
    for (y, rows) in strengths.windows(3).enumerate() {
        for (x, three) in rows[1].windows(3).enumerate() {
            let value = three[1];
            if value >= least && value >= three[0].max(three[2]).max(rows[0][x + 1]).max(rows[2][x + 1]) {
                candidates.push((value, Point::new(x as f64, y as f64).map(|i| (i + 2.0) * BLOCK as f64 - 0.5)));
            }
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut corners: Vec<Point> = Vec::new();
    for (_, point) in candidates {
        if corners.len() < MAX_CORNERS
            && corners.iter().all(|other| (other - point).norm_squared() >= MIN_DISTANCE.powi(2))
        {
            corners.push(point);
        }
    }
    corners
}

/// The products of the Sobel gradients, in levels a pixel, summed over each block of one row of blocks.
fn block_row(picture: &Picture, row: usize) -> Vec<[f32; 3]> {
    let [mut xx, mut xy, mut yy] = [[0.0; WIDTH]; 3];
    for y in row * BLOCK..(row + 1) * BLOCK {
        let [a, b, c] = [-1, 0, 1].map(|down| picture.span(-1, y as isize + down, WIDTH + 2));
        let (a, b, c) = (&a[..WIDTH + 2], &b[..WIDTH + 2], &c[..WIDTH + 2]);
        for x in 0..WIDTH {
            let across = (a[x + 2] - a[x] + 2.0 * (b[x + 2] - b[x]) + c[x + 2] - c[x]) / 8.0;
            let down = (c[x] - a[x] + 2.0 * (c[x + 1] - a[x + 1]) + c[x + 2] - a[x + 2]) / 8.0;
            xx[x] += across * across;
            xy[x] += across * down;
            yy[x] += down * down;
        }
    }
    let block = |sums: &[f32], x: usize| sums[x..x + BLOCK].iter().sum();
    (0..WIDTH).step_by(BLOCK).map(|x| [block(&xx, x), block(&xy, x), block(&yy, x)]).collect()
}
