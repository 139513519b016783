//! A detector looks at the stabilized video, and its box is mapped back to the sensor, where the calibration holds.
//!
//! ```sh
//! evenkeel stabilize shaky.mp4 steady.y4m --geometry geometry.jsonl
//! cargo run --release --example detector_box steady.y4m geometry.jsonl
//! ```

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use evenkeel::media::Reader;
use evenkeel::{Frame, Geometry};

/// `[left, top, right, bottom]`, in pixels.
type Bounds = [f64; 4];

/// Stands in for a network: the box around all that is nearly white.
fn detect(frame: &Frame) -> Option<Bounds> {
    let bright = frame.rows(0).enumerate().flat_map(|(y, row)| {
        row.iter().enumerate().filter(|&(_, &level)| level > 225).map(move |(x, _)| [x, y, x, y].map(|at| at as f64))
    });
    bright.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])
}

/// Tells `found` of each detection: the frame's number, and the box in the output and on the sensor.
pub fn track(video: &Path, geometry: &Path, mut found: impl FnMut(u64, Bounds, Bounds)) -> Result<()> {
    let mut reader = Reader::open(video)?;
    let mut frame = Frame::new(reader.video().layout);
    for line in BufReader::new(File::open(geometry)?).lines() {
        let geometry: Geometry = line?.parse()?;
        ensure!(reader.read(&mut frame)?, "the video has fewer frames than the geometry");
        let size = [frame.layout().width(), frame.layout().height()];
        ensure!(
            size == geometry.output,
            "the geometry is of another size; see docs/reference/geometry.md on turned video"
        );
        if let Some(bounds) = detect(&frame) {
            found(geometry.sequence, bounds, geometry.box_to_sensor(bounds));
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [video, geometry] = &arguments[..] else { bail!("usage: detector_box STEADY_VIDEO GEOMETRY") };
    track(video.as_ref(), geometry.as_ref(), |frame, output, sensor| {
        println!("frame {frame}: {output:.0?} in the output is {sensor:.1?} on the sensor");
    })
}
