//! Rough guesses at how an output lies in its source, from a search over zoom, roll and shift in the smallest pictures.

use nalgebra::Complex;
use rayon::prelude::*;

use super::bars::Content;
use super::fit::Map;
use super::picture::{LEVELS, Picture, Point, Pyramid, to_level};
use crate::statistics::correlation;

/// Zooms are the powers of 1.09 in this range: from showing a quarter of the source's width to showing twice of it.
const ZOOM_STEPS: std::ops::RangeInclusive<i32> = -16..=8;
const ROLL_DEGREES: [f64; 7] = [0.0, -8.0, 8.0, -16.0, 16.0, -24.0, 24.0];
const GUESSES: usize = 4;
/// The search shifts the output's centre up to this share of the source's size from the source's centre.
const REACH: f64 = 0.3;
/// At most this many samples along each side of the output are compared.
const SAMPLES: usize = 16;

/// The likeliest maps, best first.
pub fn guesses(output: &Pyramid, content: &Content, source: &Pyramid) -> Vec<Map> {
    let level = LEVELS as i32 - 1;
    let turn = |step, roll: f64| Complex::from_polar(1.09_f64.powi(step), roll.to_radians());
    let turns: Vec<_> = ZOOM_STEPS.flat_map(|step| ROLL_DEGREES.map(|roll| turn(step, roll))).collect();
    let (output, source) = (&output.0[LEVELS - 1], &source.0[LEVELS - 1]);
    let mut found: Vec<_> =
        turns.into_par_iter().filter_map(|turn| Some((best_shift(output, content, source, turn)?, turn))).collect();
    found.sort_by(|((a, _), _), ((b, _), _)| b.total_cmp(a));
    let centre = to_level(output.size().centre(), -level);
    found.iter().take(GUESSES).map(|&((_, to), turn)| Map::similarity(turn, centre, to_level(to, -level))).collect()
}

/// The best correlation at one zoom and roll, and where the output's centre then lies in the source.
fn best_shift(output: &Picture, content: &Content, source: &Picture, turn: Complex<f64>) -> Option<(f64, Point)> {
    // The output, turned onto whole pixels around the source's centre. Its rim is left out, as it may be a black border.
    let (size, origin) = (source.size(), source.size().centre().map(f64::floor));
    let back = Map::similarity(turn.inv(), origin, output.size().centre());
    let rim = 0.15 * content.shorter_side();
    let step = |side: usize| ((side as f64 * turn.norm().min(1.0)) as usize).div_ceil(SAMPLES).max(1);
    let rows = (0..size.height).step_by(step(size.height));
    let places = rows.flat_map(|y| (0..size.width).step_by(step(size.width)).map(move |x| (x, y)));
    let template: Vec<_> = places
        .filter_map(|(x, y)| {
            let point = back.apply(Point::new(x as f64, y as f64));
            Some((x, y, output.at(point).filter(|_| content.holds(to_level(point, 1 - LEVELS as i32), rim))?))
        })
        .collect();
    let [across, down] = (size.extent() * REACH).map(|reach| reach as isize).into();
    let score = |right: isize, down: isize| {
        let pairs = template.iter().filter_map(|&(x, y, value)| {
            let y = y.checked_add_signed(down).filter(|&y| y < size.height)?;
            Some((value, *source.row(y).get(x.checked_add_signed(right)?)?))
        });
        // A small overlap correlates by chance.
        let enough = 3 * pairs.clone().count() >= 2 * template.len().max(SAMPLES);
        enough.then(|| (correlation(pairs), origin + Point::new(right as f64, down as f64)))
    };
    let shifts = (-down..=down).flat_map(|y| (-across..=across).map(move |x| (x, y)));
    shifts.filter_map(|(x, y)| score(x, y)).max_by(|a, b| a.0.total_cmp(&b.0))
}
