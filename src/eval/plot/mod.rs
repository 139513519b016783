//! The camera path before and after, as a chart.

mod canvas;

use self::canvas::{Canvas, Colour, Shape};
use super::{Pose, Report, WIDTH};

const SIZE: [u32; 2] = [1000, 720];
/// The panels' left and right edges, the first one's top, their height, and the step from one to the next.
const LEFT: f64 = 80.0;
const RIGHT: f64 = 975.0;
const TOP: f64 = 75.0;
const HEIGHT: f64 = 165.0;
const PITCH: f64 = 210.0;

const INK: Colour = [40, 40, 40];
const GRID: Colour = [225, 225, 225];
/// Orange and blue, which colour-blind readers can tell apart.
const INPUT: Colour = [230, 130, 20];
const OUTPUT: Colour = [0, 100, 180];

/// How far the picture has moved across and down, and how far it has rolled, against time.
pub struct Plot(Canvas);

impl Plot {
    pub fn new(report: &Report) -> Self {
        let mut plot = Self(Canvas { size: SIZE, shapes: Vec::new() });
        plot.text(
            [LEFT, 22.0],
            0.0,
            format!("Camera path: how far the picture has moved, in pixels of the input at {WIDTH} wide"),
        );
        for (left, name, colour) in [(RIGHT - 215.0, "input", INPUT), (RIGHT - 95.0, "output", OUTPUT)] {
            plot.line(vec![[left, 22.0], [left + 30.0, 22.0]], colour, 3.0);
            plot.text([left + 38.0, 22.0], 0.0, name.into());
        }
        // The output's lengths are scaled to the input's. Angles need no scaling.
        let paths = [(&report.input.path, 1.0), (&report.output.path, report.geometry.crop)];
        let curves = |value: fn(&Pose, f64) -> f64| {
            paths.map(|(path, zoom)| path.iter().map(|pose| [pose.seconds, value(pose, zoom)]).collect())
        };
        plot.panel(0, "to the right (px)", curves(|pose, zoom| pose.across * zoom));
        plot.panel(1, "upwards (px)", curves(|pose, zoom| -pose.down * zoom));
        plot.panel(2, "clockwise (degrees)", curves(|pose, _| pose.roll.to_degrees()));
        plot.text([(LEFT + RIGHT) / 2.0, f64::from(SIZE[1]) - 18.0], 0.5, "time (s)".into());
        plot
    }

    pub fn svg(&self) -> Vec<u8> {
        self.0.svg().into_bytes()
    }

    pub fn png(&self) -> Vec<u8> {
        self.0.png()
    }

    fn panel(&mut self, index: u8, title: &str, curves: [Vec<[f64; 2]>; 2]) {
        let top = TOP + f64::from(index) * PITCH;
        let bottom = top + HEIGHT;
        let values = |axis: usize| curves.iter().flatten().map(move |point| point[axis]);
        let time = Axis { from: 0.0, to: values(0).fold(1e-6, f64::max), pixels: [LEFT, RIGHT] };
        let (low, high) = (values(1).fold(-0.1, f64::min), values(1).fold(0.1, f64::max));
        let room = 0.05 * (high - low);
        let value = Axis { from: low - room, to: high + room, pixels: [bottom, top] };
        self.text([LEFT, top - 12.0], 0.0, title.into());
        for (x, label) in time.ticks(12.0) {
            self.line(vec![[x, top], [x, bottom]], GRID, 1.0);
            self.text([x, bottom + 12.0], 0.5, label);
        }
        for (y, label) in value.ticks(7.0) {
            self.line(vec![[LEFT, y], [RIGHT, y]], GRID, 1.0);
            self.text([LEFT - 8.0, y], 1.0, label);
        }
        self.line(vec![[LEFT, top], [LEFT, bottom], [RIGHT, bottom]], INK, 1.0);
        for (curve, (colour, width)) in curves.iter().zip([(INPUT, 1.3), (OUTPUT, 2.0)]) {
            self.line(curve.iter().map(|&[t, v]| [time.place(t), value.place(v)]).collect(), colour, width);
        }
    }

    fn line(&mut self, points: Vec<[f64; 2]>, colour: Colour, width: f64) {
        self.0.shapes.push((Shape::Line { points, width }, colour));
    }

    fn text(&mut self, at: [f64; 2], anchor: f64, text: String) {
        self.0.shapes.push((Shape::Text { at, anchor, text }, INK));
    }
}

/// A range of values, and the pixels of its ends.
struct Axis {
    from: f64,
    to: f64,
    pixels: [f64; 2],
}

impl Axis {
    fn place(&self, value: f64) -> f64 {
        self.pixels[0] + (value - self.from) / (self.to - self.from) * (self.pixels[1] - self.pixels[0])
    }

    /// The places and labels of round values, about `most` at most.
    fn ticks(&self, most: f64) -> impl Iterator<Item = (f64, String)> {
        let least = (self.to - self.from) / most;
        let decade = 10.0_f64.powf(least.log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|step| step * decade).into_iter().find(|&step| step >= least).unwrap_or(10.0 * decade);
        let decimals = (-step.log10() - 1e-9).ceil() as usize;
        let ticks =
            ((self.from / step).ceil() as i64..=(self.to / step).floor() as i64).map(move |tick| tick as f64 * step);
        ticks.map(move |value| (self.place(value).round(), format!("{value:.decimals$}")))
    }
}
