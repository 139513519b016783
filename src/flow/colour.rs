//! Flow as a picture, in the colour code of the Middlebury benchmark (Baker et al.).

use std::f32::consts::TAU;

use image::RgbImage;
use nalgebra::Vector3;

use super::field::{Field, is_known};

/// The wheel's hues, clockwise from a motion to the right, each at its place out of 55. They are spaced by how well
/// the eye tells them apart.
const WHEEL: [(f32, [f32; 3]); 7] = [
    (0.0, [1.0, 0.0, 0.0]),
    (15.0, [1.0, 1.0, 0.0]),
    (21.0, [0.0, 1.0, 0.0]),
    (25.0, [0.0, 1.0, 1.0]),
    (36.0, [0.0, 0.0, 1.0]),
    (49.0, [1.0, 0.0, 1.0]),
    (55.0, [1.0, 0.0, 0.0]),
];
/// Full colour stands for at least this many pixels, so that a still scene's noise stays white.
const LEAST_RANGE: f32 = 1.0;

impl Field {
    /// Hue is the direction, and saturation the length against the longest but for a few outliers. Unknown is black.
    pub fn colours(&self) -> RgbImage {
        let mut lengths: Vec<f32> = self.vectors().iter().filter(|v| is_known(v)).map(|[u, v]| u.hypot(*v)).collect();
        lengths.push(0.0);
        let rank = lengths.len() * 999 / 1000;
        let range = lengths.select_nth_unstable_by(rank, f32::total_cmp).1.max(LEAST_RANGE);
        let [width, height] = self.size();
        RgbImage::from_fn(width as u32, height as u32, |x, y| {
            let vector = self.vectors()[y as usize * width + x as usize];
            if is_known(&vector) { colour(vector.map(|component| component / range)) } else { [0; 3] }.into()
        })
    }
}

fn colour([u, v]: [f32; 2]) -> [u8; 3] {
    let place = (v.atan2(u) / TAU).rem_euclid(1.0) * WHEEL[6].0;
    let next = WHEEL[..6].partition_point(|&(start, _)| start <= place);
    let ((start, from), (end, to)) = (WHEEL[next - 1], WHEEL[next]);
    let hue = Vector3::from(from).lerp(&to.into(), (place - start) / (end - start));
    Vector3::repeat(1.0).lerp(&hue, u.hypot(v).min(1.0)).map(|share| (share * 255.0).round() as u8).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn right_is_red_down_is_yellow_left_is_cyan_and_up_is_violet() {
        let vectors = [[4.0, 0.0], [0.0, 4.0], [-4.0, 0.0], [0.0, -4.0], [2.0, -1e-9], [0.0, 0.0], [f32::NAN, 0.0]];
        let wanted = [[255, 0, 0], [255, 234, 0], [0, 197, 255], [103, 0, 255], [255, 128, 128], [255; 3], [0; 3]];
        assert_eq!(Field::new([7, 1], vectors.into()).unwrap().colours().as_raw(), wanted.as_flattened());
    }
}
