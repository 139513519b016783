//! The camera path before and after, as a chart.

use image::codecs::png::PngEncoder;
use image::{RgbImage, imageops};
use plotters::prelude::*;
use plotters::style::register_font;

use super::{Pose, Report, WIDTH};

const SIZE: (u32, u32) = (1000, 720);
/// A PNG is drawn this many times as large and then shrunk, which smooths its lines.
const OVERSAMPLING: u32 = 2;
const FONT: &str = "sans-serif";

const GRID: RGBColor = RGBColor(225, 225, 225);
/// Orange and blue, which colour-blind readers can tell apart.
const CURVES: [(&str, RGBColor); 2] = [("input", RGBColor(230, 130, 20)), ("output", RGBColor(0, 100, 180))];

/// A title, and the value of a pose in a video that shows this share of the input.
type Panel = (&'static str, fn(&Pose, f64) -> f64);
const PANELS: [Panel; 3] = [
    ("to the right (px)", |pose, share| pose.across * share),
    ("upwards (px)", |pose, share| -pose.down * share),
    ("clockwise (degrees)", |pose, _| pose.roll.to_degrees()),
];

/// How far the picture has moved across and down, and how far it has rolled, against time.
pub struct Plot([(Vec<Pose>, f64); 2]);

impl Plot {
    pub fn new(report: &Report) -> Self {
        // The machine may have no fonts. If this one were refused, drawing would say so.
        let _ = register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
        Self([(report.input.path.clone(), 1.0), (report.output.path.clone(), report.framing.crop)])
    }

    pub fn svg(&self) -> Vec<u8> {
        let mut svg = String::new();
        self.draw(SVGBackend::with_string(&mut svg, SIZE), 1).expect("a chart can be drawn in memory");
        svg.into_bytes()
    }

    pub fn png(&self) -> Vec<u8> {
        let size = (OVERSAMPLING * SIZE.0, OVERSAMPLING * SIZE.1);
        let (mut large, mut png) = (RgbImage::new(size.0, size.1), Vec::new());
        self.draw(BitMapBackend::with_buffer(&mut large, size), OVERSAMPLING).expect("a chart can be drawn in memory");
        let image = imageops::thumbnail(&large, SIZE.0, SIZE.1);
        image.write_with_encoder(PngEncoder::new(&mut png)).expect("an RGB image can be encoded into memory");
        png
    }

    fn draw<B: DrawingBackend>(&self, backend: B, scale: u32) -> Result<(), DrawingAreaErrorKind<B::ErrorType>> {
        let (page, font) = (backend.into_drawing_area(), (FONT, 15 * scale));
        page.fill(&WHITE)?;
        let title = format!("Camera path: how far the picture has moved, in pixels of the input at {WIDTH} wide");
        let body = page.margin(10 * scale, 0, 10 * scale, 20 * scale).titled(&title, (FONT, 18 * scale))?;
        for (index, (area, (name, value))) in body.split_evenly((3, 1)).iter().zip(PANELS).enumerate() {
            let curve = |(path, share): &(Vec<Pose>, f64)| {
                path.iter().map(|pose| (pose.seconds, value(pose, *share))).collect()
            };
            let curves: [Vec<_>; 2] = self.0.each_ref().map(curve);
            let bounds = |(end, low, high): (f64, f64, f64), &(time, value): &(f64, f64)| {
                (end.max(time), low.min(value), high.max(value))
            };
            let (end, low, high) = curves.iter().flatten().fold((1e-6, -0.1, 0.1), bounds);
            let room = 0.05 * (high - low);

            let mut chart = ChartBuilder::on(area)
                .margin_top(8 * scale)
                .x_label_area_size(42 * scale)
                .y_label_area_size(70 * scale)
                .build_cartesian_2d(0.0..end, low - room..high + room)?;
            let mut mesh = chart.configure_mesh();
            mesh.max_light_lines(0).bold_line_style(GRID.stroke_width(scale)).axis_style(BLACK.stroke_width(scale));
            mesh.y_labels(7).label_style(font).y_desc(name).x_desc(if index == 2 { "time (s)" } else { "" }).draw()?;
            for (curve, (label, colour)) in curves.into_iter().zip(CURVES) {
                let stroke = colour.stroke_width(2 * scale);
                let sample = move |(x, y)| PathElement::new([(x, y), (x + 20 * scale as i32, y)], stroke);
                chart.draw_series(LineSeries::new(curve, stroke))?.label(label).legend(sample);
            }
            if index == 0 {
                let mut legend = chart.configure_series_labels();
                legend.position(SeriesLabelPosition::UpperLeft).margin(6 * scale).legend_area_size(26 * scale);
                legend.label_font(font).background_style(WHITE.mix(0.8)).draw()?;
            }
        }
        page.present()
    }
}
