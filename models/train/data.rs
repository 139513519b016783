//! Makes what the training scripts read, with the library's own simulator and estimator.
//!
//! Files other than videos are bare little-endian `f32`, frame after frame; `clips.py` has their shapes.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use evenkeel::backend::{Backend, Request};
use evenkeel::media::Reader;
use evenkeel::models::Models;
use evenkeel::stabilizer::Timings;
use evenkeel::stabilizer::basis::Basis;
use evenkeel::stabilizer::margin::Margin;
use evenkeel::stabilizer::motion::Estimator;
use evenkeel::{BackendKind, Frame, Layout, PixelFormat};
use rayon::prelude::*;

#[derive(Parser)]
enum Job {
    /// Runs the estimator over videos. Writes MCC's inputs (.mcc) and the trajectory (.path) of each into DIR
    Measure { models: PathBuf, dir: PathBuf, videos: Vec<PathBuf> },
    /// Writes the margin's limits and walls for common picture shapes and every crop (.margins)
    Margins { name: PathBuf },
}

fn main() -> Result<()> {
    match Job::parse() {
        Job::Measure { models, dir, videos } => {
            let models = Models::load(&models)?;
            videos.par_iter().try_for_each(|video| measure(&models, video, &dir))
        }
        Job::Margins { name } => margins(&name),
    }
}

fn measure(models: &Models, video: &Path, dir: &Path) -> Result<()> {
    let mut reader = Reader::open(video)?;
    let (layout, interval_s) = (reader.video().layout, 1.0 / reader.video().rate.to_f64());
    let mut backend = Backend::new(Request { kind: BackendKind::Cpu, layout, slots: 1, models, live: false })?;
    let basis = Basis::new(&layout);
    let mut estimator = Estimator::new(&basis, &backend)?;
    let name = dir.join(video.file_name().unwrap_or_default());
    let (mut inputs, mut path) = (Floats::create(&name, "mcc")?, Floats::create(&name, "path")?);
    let mut frame = Frame::new(layout);
    let mut t = Timings::default();
    while reader.read(&mut frame)? {
        let motion = estimator.measure(&mut backend, (0, &frame.view()), interval_s, &mut t)?;
        inputs.write(estimator.mcc_input().iter().map(|&value| value.into()))?;
        path.write([basis.size().y, interval_s, motion.trust].into_iter().chain(motion.modes.iter().copied()))?;
    }
    inputs.finish()?;
    path.finish()
}

fn margins(name: &Path) -> Result<()> {
    let mut file = Floats::create(name, "margins")?;
    for height in [540, 720, 900] {
        let basis = Basis::new(&Layout::packed(PixelFormat::Grey, 960, height)?);
        for crop in (70..=98).map(|percent| f64::from(percent) / 100.0) {
            let margin = Margin::new(&basis, crop);
            file.write([basis.size().y, crop])?;
            file.write([margin.limits()].into_iter().chain(margin.main_walls()).flatten().copied())?;
        }
    }
    file.finish()
}

struct Floats(BufWriter<File>);

impl Floats {
    fn create(name: &Path, extension: &str) -> Result<Self> {
        Ok(Self(BufWriter::new(File::create(name.with_extension(extension))?)))
    }

    fn write(&mut self, values: impl IntoIterator<Item = f64>) -> Result<()> {
        Ok(values.into_iter().try_for_each(|value| self.0.write_all(&(value as f32).to_le_bytes()))?)
    }

    fn finish(mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}
