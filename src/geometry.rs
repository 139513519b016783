//! What the stabilizer did to one frame, for programs that need the camera's own pixel positions.
//!
//! Positions here are in pixels, as calibration tools count them: the centre of the top left pixel is `(0, 0)`.

use std::io::{self, Write};
use std::str::FromStr;
use std::time::Duration;

use nalgebra::Matrix3;
use serde::{Deserialize, Serialize};

use crate::mesh::{self, COLUMNS, CORNERS, OutputPoint, ROWS, SensorPoint, Warp};
use crate::{Frame, Orientation, Stabilizer, homography};

/// Of the JSON lines. It rises when a key changes its meaning or goes, and not for a new key.
pub const VERSION: u32 = 1;

/// The link between one stabilized frame and the sensor.
///
/// ```
/// use evenkeel::{Frame, Geometry, Layout, PixelFormat, Settings, Stabilizer};
///
/// let layout = Layout::packed(PixelFormat::Grey, 640, 360)?;
/// let (mut stabilizer, mut steady) = (Stabilizer::new(layout, &Settings::default())?, Frame::new(layout));
/// stabilizer.push(&Frame::new(layout), &mut steady)?;
///
/// let geometry = Geometry::new(0, &steady, &stabilizer);
/// let [x, y] = geometry.to_output(geometry.to_sensor([100.0, 50.0])).unwrap();
/// assert!((x - 100.0).hypot(y - 50.0) < 0.01);
/// assert_eq!(geometry.to_output([0.0, 0.0]), None, "the crop leaves out the sensor's corner");
/// # Ok::<(), evenkeel::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Geometry {
    /// The frame's number in the input, from 0.
    pub sequence: u64,
    /// When it was captured.
    pub time: Duration,
    /// How far the measured motion was trusted, from 0 to 1. The map is exact whatever this is.
    pub confidence: f64,
    /// The width and height of the camera's picture.
    pub sensor: [usize; 2],
    /// The same of the output. Set it to work in the pixels of a scaled copy.
    pub output: [usize; 2],
    warp: Warp,
}

impl Geometry {
    /// Of `steady`, which `stabilizer` has just written.
    pub fn new<B>(sequence: u64, steady: &Frame<B>, stabilizer: &Stabilizer) -> Self {
        Self::of_warp(sequence, steady, stabilizer.report().confidence, stabilizer.warp().clone())
    }

    /// Of a frame that `warp` made from one of the same size.
    #[doc(hidden)]
    pub fn of_warp<B>(sequence: u64, steady: &Frame<B>, confidence: f64, warp: Warp) -> Self {
        let size = [steady.layout().width(), steady.layout().height()];
        Self { sequence, time: steady.time, confidence, sensor: size, output: size, warp }
    }

    /// Becomes [`Self::of_warp`], without allocating.
    pub(crate) fn renew<B>(&mut self, sequence: u64, steady: &Frame<B>, confidence: f64, warp: &Warp) {
        let size = [steady.layout().width(), steady.layout().height()];
        (self.sequence, self.time, self.confidence) = (sequence, steady.time, confidence);
        (self.sensor, self.output) = (size, size);
        self.warp.copy_from(warp);
    }

    /// Takes the sensor's side back to before the picture was turned or mirrored on its way to the stabilizer.
    pub fn undo_turn(&mut self, turn: Orientation) {
        if turn == Orientation::UPRIGHT {
            return;
        }
        let [a, b, c, d] = turn.matrix().map(f64::from);
        self.warp = Warp::from_fn(|corner| {
            let [x, y] = self.warp.to_sensor(corner).0.map(|share| share - 0.5);
            SensorPoint([a * x + b * y + 0.5, c * x + d * y + 0.5])
        });
        if turn.is_sideways() {
            self.sensor.reverse();
        }
    }

    /// The point of the sensor that a point of the output shows.
    pub fn to_sensor(&self, output: [f64; 2]) -> [f64; 2] {
        to_pixels(self.warp.to_sensor(OutputPoint(to_shares(output, self.output))).0, self.sensor)
    }

    /// Where the output shows a point of the sensor. `None` if the crop leaves it out.
    pub fn to_output(&self, sensor: [f64; 2]) -> Option<[f64; 2]> {
        Some(to_pixels(self.warp.to_output(SensorPoint(to_shares(sensor, self.sensor)))?.0, self.output))
    }

    /// The smallest box on the sensor that holds a box of the output. Both are `[left, top, right, bottom]`. What lies
    /// beyond the output's edges is left out.
    pub fn box_to_sensor(&self, [left, top, right, bottom]: [f64; 4]) -> [f64; 4] {
        let shares = |corner| to_shares(corner, self.output).map(|share| share.clamp(0.0, 1.0));
        let ([left, top], [right, bottom]) = (shares([left, top]), shares([right, bottom]));
        // A side stays straight within a cell, so the extremes are where it crosses from one to the next.
        let stops = |from: f64, to: f64, cells: usize| {
            (0..=cells).map(move |line| (line as f64 / cells as f64).max(from.min(to)).min(from.max(to)))
        };
        let across = stops(left, right, COLUMNS).flat_map(|x| [[x, top], [x, bottom]]);
        let down = stops(top, bottom, ROWS).flat_map(|y| [[left, y], [right, y]]);
        let outline = across.chain(down).map(|point| to_pixels(self.warp.to_sensor(OutputPoint(point)).0, self.sensor));
        outline.fold([f64::MAX, f64::MAX, f64::MIN, f64::MIN], |[left, top, right, bottom], [x, y]| {
            [left.min(x), top.min(y), right.max(x), bottom.max(y)]
        })
    }

    /// The homography from the output to the sensor that is nearest to the mesh, row by row. It lacks the bending.
    pub fn homography(&self) -> [[f64; 3]; 3] {
        let pairs = mesh::corners().map(|corner| (corner, self.warp.to_sensor(OutputPoint(corner)).0, 1.0));
        let shares = homography::fit(pairs).unwrap_or(Matrix3::repeat(f64::NAN));
        let ([width, height], [across, down]) = (self.sensor.map(|x| x as f64), self.output.map(|x| 1.0 / x as f64));
        let pixels = Matrix3::new(width, 0.0, -0.5, 0.0, height, -0.5, 0.0, 0.0, 1.0)
            * shares
            * Matrix3::new(across, 0.0, across / 2.0, 0.0, down, down / 2.0, 0.0, 0.0, 1.0);
        (pixels / pixels.m33).transpose().into()
    }

    /// Writes one line of JSON, which `str::parse` reads back. docs/reference/geometry.md has the format.
    pub fn write_line(&self, mut to: impl Write) -> io::Result<()> {
        let round = |value: f64, steps: f64| (value * steps).round() / steps;
        let look = |corner| to_pixels(self.warp.to_sensor(OutputPoint(corner)).0, self.sensor);
        let points = mesh::corners().map(|corner| look(corner).map(|pixels| round(pixels, 100.0))).collect();
        let line = Line {
            version: VERSION,
            sequence: self.sequence,
            time_ns: self.time.as_nanos().try_into().unwrap_or(u64::MAX),
            confidence: round(self.confidence, 1000.0),
            sensor: self.sensor,
            output: self.output,
            homography: self.homography(),
            mesh: Mesh { columns: COLUMNS, rows: ROWS, points },
        };
        serde_json::to_writer(&mut to, &line)?;
        to.write_all(b"\n")
    }
}

fn to_shares(pixels: [f64; 2], size: [usize; 2]) -> [f64; 2] {
    [0, 1].map(|axis| (pixels[axis] + 0.5) / size[axis] as f64)
}

fn to_pixels(shares: [f64; 2], size: [usize; 2]) -> [f64; 2] {
    [0, 1].map(|axis| shares[axis] * size[axis] as f64 - 0.5)
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    sequence: u64,
    time_ns: u64,
    confidence: f64,
    sensor: [usize; 2],
    output: [usize; 2],
    homography: [[f64; 3]; 3],
    mesh: Mesh,
}

#[derive(Serialize, Deserialize)]
struct Mesh {
    columns: usize,
    rows: usize,
    points: Vec<[f64; 2]>,
}

/// Why a line could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    #[error("not a line of geometry: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the geometry has version {0}, but this program reads version {VERSION}")]
    Version(u32),
    #[error("the geometry must have sizes above zero, and a mesh of {COLUMNS}x{ROWS} cells with {CORNERS} points")]
    Shape,
}

impl FromStr for Geometry {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // Read by itself first, since another version need not have the other keys.
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        let Head { version } = serde_json::from_str(text)?;
        if version != VERSION {
            return Err(ParseError::Version(version));
        }
        let Line { sequence, time_ns, confidence, sensor, output, mesh, .. } = serde_json::from_str(text)?;
        let is_empty = sensor.contains(&0) || output.contains(&0);
        if is_empty || (mesh.columns, mesh.rows, mesh.points.len()) != (COLUMNS, ROWS, CORNERS) {
            return Err(ParseError::Shape);
        }
        let looks: Vec<_> = mesh.points.iter().map(|&point| SensorPoint(to_shares(point, sensor))).collect();
        let warp = Warp::from_corners(&looks);
        Ok(Self { sequence, time: Duration::from_nanos(time_ns), confidence, sensor, output, warp })
    }
}
