//! Whether an output frame shows what its source does, once the two are aligned.

use super::align::Alignment;
use super::picture::{Picture, Point};

/// The mean of `term` over the differences of two pictures of one size.
pub fn mean_difference(a: &Picture, b: &Picture, term: impl Fn(f32) -> f32) -> f64 {
    mean_over(a, |y| sum(a.row(y).iter().zip(b.row(y)).map(|(a, b)| term(a - b))))
}

/// The mean size of the second derivative, taken along the diagonals.
pub fn detail(picture: &Picture) -> f64 {
    let width = picture.size().width;
    mean_over(picture, |y| {
        let [above, below] = [-1, 1].map(|down| picture.span(-1, y as isize + down, width + 2));
        let around = above.windows(3).zip(below.windows(3)).map(|(a, b)| a[0] + a[2] + b[0] + b[2]);
        sum(around.zip(picture.row(y)).map(|(around, centre)| (around - 4.0 * centre).abs()))
    })
}

fn mean_over(picture: &Picture, row_sum: impl Fn(usize) -> f64) -> f64 {
    (0..picture.size().height).map(row_sum).sum::<f64>() / picture.size().extent().product()
}

fn sum(values: impl Iterator<Item = f32>) -> f64 {
    values.sum::<f32>().into()
}

/// The homography, bent to follow the nearest tracks, as a mesh stabilizer's map does.
pub fn bent(Alignment { map, pairs }: &Alignment) -> impl Fn(Point) -> Point {
    let misses: Vec<_> = pairs.iter().map(|pair| (pair.from, pair.to - map.apply(pair.from))).collect();
    move |point| {
        let (mut sum, mut total) = (Point::zeros(), 0.0);
        for &(place, miss) in &misses {
            let weight = ((place - point).norm_squared() + 400.0).powi(-3);
            (sum, total) = (sum + weight * miss, total + weight);
        }
        map.apply(point) + sum / total
    }
}
