//! What the stabilizer did to the picture: how much it shows, how it stretches and bends it, and how true it is.

use serde::Serialize;

use super::Result;
use super::align::Aligner;
use super::fidelity::{bent, detail, mean_difference};
use super::fit::Map;
use super::picture::{Point, Size};
use super::shake::Features;
use crate::statistics::{mean, median, percentile, rms};

/// How far beyond the input a point must lie to count as outside, in pixels.
const OUTSIDE_SLACK: f64 = 3.0;

/// The figures of the map from the output into the input.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Framing {
    /// The share of the input's width that the output spans.
    pub crop: f64,
    /// The share of the input's area that is shown.
    pub cropping_ratio: f64,
    /// The standard deviation of `crop` over the frames.
    pub pumping: f64,
    /// The RMS movement of the map, in pixels.
    pub shift: f64,
    /// The map's smaller stretch over its larger, at the clip's 5th percentile.
    pub distortion: f64,
    /// Pixels between the map and one homography: the picture's 90th percentile, and the clip's 95th.
    pub bend: f64,
    /// The share of the output that lies outside the input.
    pub outside: f64,
    /// The mean error in grey levels against the aligned input, at the clip's 95th percentile.
    pub mismatch: f64,
    /// Fine detail over that of the aligned input: the clip's median.
    pub sharpness: f64,
    /// The share of the sampled frames that could not be aligned.
    pub unmatched: f64,
}

struct Sample {
    map: Map,
    bend: f64,
    mismatch: f64,
    sharpness: f64,
}

pub struct FramingMeter {
    output: Size,
    input: Size,
    aligner: Aligner,
    samples: Vec<Option<Sample>>,
}

impl FramingMeter {
    pub fn new(output: Size, input: Size) -> Result<Self> {
        Ok(Self { output, input, aligner: Aligner::new(output, input)?, samples: Vec::new() })
    }

    pub fn push(&mut self, output: &Features, input: &Features) -> Result<()> {
        let Some(alignment) = self.aligner.align(output, &input.pyramid)? else {
            self.samples.push(None);
            return Ok(());
        };
        let (map, output) = (alignment.map, &output.pyramid.full().rounded());
        let (flat, bent) = (self.aligner.render(|point| map.apply(point))?, self.aligner.render(bent(&alignment))?);
        self.samples.push(Some(Sample {
            map,
            bend: percentile(alignment.pairs.iter().map(|pair| map.miss(pair)), 90.0),
            mismatch: mean_difference(output, &flat, f32::abs).min(mean_difference(output, &bent, f32::abs)),
            sharpness: detail(output) / detail(&flat).max(1e-6),
        }));
        Ok(())
    }

    /// The map of the last frame, if it was aligned.
    pub fn newest(&self) -> Option<Map> {
        Some(self.samples.last()?.as_ref()?.map)
    }

    pub fn finish(&self) -> Result<Framing> {
        self.aligner.check("input")?;
        let samples = || self.samples.iter().flatten();
        let stretches: Vec<_> = samples().map(|sample| sample.map.stretches(self.output)).collect();
        let crops = || stretches.iter().map(|[larger, smaller]| (larger * smaller).abs().sqrt());
        let crop = mean(crops());
        let places = |point: Point| samples().map(move |sample| sample.map.apply(point));
        let movement = |point: Point| {
            let middle = places(point).sum::<Point>() / stretches.len() as f64;
            rms(places(point).map(|place| (place - middle).norm()))
        };
        let outside = |place: Point| f64::from(!self.input.holds(place, OUTSIDE_SLACK));
        Ok(Framing {
            crop,
            cropping_ratio: mean(samples().map(|sample| shown(&sample.map, self.output, self.input))),
            pumping: rms(crops().map(|value| value - crop)),
            shift: rms(self.output.grid().map(movement)),
            distortion: percentile(stretches.iter().map(|[larger, smaller]| smaller / larger), 5.0),
            bend: percentile(samples().map(|sample| sample.bend), 95.0),
            outside: mean(self.output.grid().flat_map(places).map(outside)),
            mismatch: percentile(samples().map(|sample| sample.mismatch), 95.0),
            sharpness: median(samples().map(|sample| sample.sharpness)),
            unmatched: 1.0 - stretches.len() as f64 / self.samples.len() as f64,
        })
    }
}

/// The share of the input's area that the output shows: its outline, clipped to each of the input's edges in turn.
fn shown(map: &Map, output: Size, input: Size) -> f64 {
    let corner = |[x, y]: [f64; 2]| output.extent().component_mul(&Point::new(x, y)).add_scalar(-0.5);
    let corners = [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]];
    let mut outline = corners.map(|share| map.apply(corner(share)) - input.centre()).to_vec();
    for (axis, side) in [(0, -1.0), (0, 1.0), (1, -1.0), (1, 1.0)] {
        let depth = |point: Point| input.extent()[axis] / 2.0 - side * point[axis];
        let clip = |(from, to): (Point, Point)| {
            let crosses = (depth(from) < 0.0) != (depth(to) < 0.0);
            let crossing = crosses.then(|| from.lerp(&to, depth(from) / (depth(from) - depth(to))));
            [(depth(from) >= 0.0).then_some(from), crossing]
        };
        outline = edges(&outline).flat_map(clip).flatten().collect();
    }
    edges(&outline).map(|(from, to)| from.perp(&to)).sum::<f64>().abs() / 2.0 / input.extent().product()
}

fn edges(outline: &[Point]) -> impl Iterator<Item = (Point, Point)> {
    outline.iter().copied().zip(outline.iter().copied().cycle().skip(1))
}
