//! Lines and text on white, written as SVG or PNG. Pixel centres lie at whole coordinates.

use image::codecs::png::PngEncoder;
use image::{Rgb, RgbImage};
use nalgebra::Vector2;
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

pub type Colour = [u8; 3];

const FONT_HEIGHT: RasterHeight = RasterHeight::Size16;
const ADVANCE: usize = get_raster_width(FontWeight::Regular, FONT_HEIGHT);

pub enum Shape {
    Line {
        points: Vec<[f64; 2]>,
        width: f64,
    },
    /// `anchor` is the share of the text that lies left of `at`. The text is the plot's own, and needs no escaping.
    Text {
        at: [f64; 2],
        anchor: f64,
        text: String,
    },
}

pub struct Canvas {
    pub size: [u32; 2],
    pub shapes: Vec<(Shape, Colour)>,
}

/// Where a text begins.
fn left_of(x: f64, anchor: f64, text: &str) -> f64 {
    (x - anchor * (text.len() * ADVANCE) as f64).round()
}

impl Canvas {
    pub fn svg(&self) -> String {
        let [width, height] = self.size;
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
             font-family='monospace' font-size='12'>\n<rect width='{width}' height='{height}' fill='white'/>\n"
        );
        for (shape, [red, green, blue]) in &self.shapes {
            let colour = format!("#{red:02x}{green:02x}{blue:02x}");
            svg += &match shape {
                Shape::Line { points, width } => {
                    let points: String =
                        points.iter().map(|[x, y]| format!("{:.1},{:.1} ", x + 0.5, y + 0.5)).collect();
                    let stroke = format!("stroke='{colour}' stroke-width='{width}' stroke-linejoin='round'");
                    format!("<polyline fill='none' {stroke} points='{}'/>\n", points.trim_end())
                }
                Shape::Text { at: [x, y], anchor, text } => {
                    format!("<text x='{}' y='{}' fill='{colour}'>{text}</text>\n", left_of(*x, *anchor, text), y + 4.0)
                }
            };
        }
        svg + "</svg>\n"
    }

    pub fn png(&self) -> Vec<u8> {
        let mut image = RgbImage::from_pixel(self.size[0], self.size[1], Rgb([255; 3]));
        for (shape, colour) in &self.shapes {
            let mut paint = |x: f64, y: f64, cover: f64| {
                if let Some(Rgb(pixel)) = image.get_pixel_mut_checked(x as u32, y as u32) {
                    for (old, &new) in pixel.iter_mut().zip(colour) {
                        *old = (f64::from(*old) + cover * (f64::from(new) - f64::from(*old))).round() as u8;
                    }
                }
            };
            match shape {
                Shape::Line { points, width } => {
                    points.windows(2).for_each(|ends| stroke(ends[0].into(), ends[1].into(), *width, &mut paint));
                }
                Shape::Text { at: [x, y], anchor, text } => write(left_of(*x, *anchor, text), *y, text, &mut paint),
            }
        }
        let mut png = Vec::new();
        image.write_with_encoder(PngEncoder::new(&mut png)).expect("an RGB image can be encoded into memory");
        png
    }
}

/// Covers each pixel by its distance from the segment.
fn stroke(from: Vector2<f64>, to: Vector2<f64>, width: f64, paint: &mut impl FnMut(f64, f64, f64)) {
    let (low, high, along) = (from.inf(&to).add_scalar(-width), from.sup(&to).add_scalar(width + 1.0), to - from);
    for y in low.y as u32..high.y as u32 {
        for x in low.x as u32..high.x as u32 {
            let point = Vector2::new(f64::from(x), f64::from(y));
            let share = ((point - from).dot(&along) / along.norm_squared().max(1e-12)).clamp(0.0, 1.0);
            paint(point.x, point.y, ((width + 1.0) / 2.0 - (point - from - along * share).norm()).clamp(0.0, 1.0));
        }
    }
}

fn write(left: f64, middle: f64, text: &str, paint: &mut impl FnMut(f64, f64, f64)) {
    let glyphs = text.chars().filter_map(|letter| get_raster(letter, FontWeight::Regular, FONT_HEIGHT));
    for (index, glyph) in glyphs.enumerate() {
        for (y, row) in glyph.rows().enumerate() {
            for (x, &ink) in row.iter().enumerate() {
                let top = middle - (FONT_HEIGHT.val() / 2) as f64;
                paint(left + (index * ADVANCE + x) as f64, top + y as f64, f64::from(ink) / 255.0);
            }
        }
    }
}
