//! Makes what the training scripts read, with the library's own simulator and estimator.
//!
//! Files other than videos are bare little-endian `f32`, frame after frame; `clips.py` has their shapes.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Parser;
use evenkeel::backend::{Backend, Request};
use evenkeel::media::{Ratio, Reader, Video, Y4mWriter};
use evenkeel::mesh::{COLUMNS, ROWS};
use evenkeel::models::{Models, WORKING_HEIGHT, WORKING_WIDTH};
use evenkeel::sim::{Options, Photos, Simulation, Split, View};
use evenkeel::stabilizer::Timings;
use evenkeel::stabilizer::basis::{Basis, Projector};
use evenkeel::stabilizer::margin::Margin;
use evenkeel::stabilizer::motion::{Estimator, Motion};
use evenkeel::{BackendKind, Frame, Layout, PixelFormat};
use rayon::prelude::*;

/// How many steps of each clip get their dense flow, which is large and needed by the smallest network alone.
const DENSE_STEPS: usize = 2;

#[derive(Parser)]
enum Job {
    /// Renders short clips (.y4m) with the first steps' dense flow (.flow) and the background's motion (.scene)
    Render {
        #[command(flatten)]
        clips: Clips,
        #[arg(long)]
        photos: Option<PathBuf>,
    },
    /// Writes the trajectories of both cameras (.path, .stable), without rendering
    Fly {
        #[command(flatten)]
        clips: Clips,
    },
    /// Runs the estimator over videos. Writes MCC's inputs (.mcc) and the trajectory (.path) of each into DIR
    Measure { models: PathBuf, dir: PathBuf, videos: Vec<PathBuf> },
    /// Writes the margin's limits and walls for common picture shapes and every crop (.margins)
    Margins { name: PathBuf },
}

/// The first seeds of one part of the benchmark.
#[derive(clap::Args)]
struct Clips {
    dir: PathBuf,
    split: Split,
    count: usize,
    frames: usize,
    /// The benchmark's own conditions, in place of a mix of hard ones
    #[arg(long)]
    plain: bool,
}

impl Clips {
    /// Makes each clip that has no `last` file yet.
    fn make(&self, last: &str, make: impl Fn(Options, &Path) -> Result<()> + Sync) -> Result<()> {
        std::fs::create_dir_all(&self.dir)?;
        self.split.seeds().take(self.count).par_bridge().try_for_each(|seed| {
            let options = if self.plain { Options::benchmark(seed) } else { Options::hard(seed) };
            let name = self.dir.join(seed.to_string());
            if name.with_extension(last).exists() {
                Ok(())
            } else {
                make(Options { frames: self.frames, ..options }, &name)
            }
        })
    }
}

fn main() -> Result<()> {
    match Job::parse() {
        Job::Render { clips, photos } => {
            let photos = photos.as_deref().map(Photos::load).transpose()?.map(Arc::new);
            clips.make("scene", |options, name| {
                let photos = photos.clone().filter(|_| options.seed % 2 == 0);
                render(Options { width: WORKING_WIDTH, height: WORKING_HEIGHT, photos, ..options }, name)
            })
        }
        Job::Fly { clips } => clips.make("stable", fly),
        Job::Measure { models, dir, videos } => {
            let models = Models::load(&models)?;
            std::fs::create_dir_all(&dir)?;
            // The networks wait on a pool of their own, and a `par_iter` would start video after video meanwhile.
            videos.iter().par_bridge().try_for_each(|video| measure(&models, video, &dir))
        }
        Job::Margins { name } => margins(&name),
    }
}

fn render(options: Options, name: &Path) -> Result<()> {
    // Routes all begin alike, so each clip is cut from a later moment.
    let first = 30 + options.seed as usize % 97 * 3;
    let video = Video::new(
        Layout::packed(PixelFormat::Grey, options.width, options.height)?,
        Ratio::new(options.fps as i32, 1).context("no frame rate")?,
    );
    let simulation = Simulation::new(options)?;
    let mut writer = Y4mWriter::new(BufWriter::new(File::create(name.with_extension("y4m"))?), &video)?;
    let (mut flow, mut scene) = (Floats::new(name, "flow"), Floats::new(name, "scene"));
    for index in first..first + simulation.options().frames {
        let frame = simulation.render(View::Shaky, index);
        writer.write(&Frame::from_bytes(video.layout, frame.plane(0), frame.time)?)?;
        let shares = simulation.background(View::Shaky, index);
        scene.write(
            shares.iter().flat_map(|&[x, y]| [x * WORKING_WIDTH as f32, y * WORKING_HEIGHT as f32]).map(f64::from),
        );
        if (1..=DENSE_STEPS).contains(&(index - first)) {
            flow.write(simulation.flow(View::Shaky, index).vectors.into_iter().flatten().map(f64::from));
        }
    }
    writer.finish()?;
    flow.finish()?;
    scene.finish()
}

fn fly(options: Options, name: &Path) -> Result<()> {
    let (width, height) = [(640, 360), (640, 360), (640, 480), (360, 640)][options.seed as usize % 4];
    let simulation = Simulation::new(Options { width, height, dropped: 0.0, ..options })?;
    let basis = Basis::new(&simulation.layout());
    // The simulator's vertices are those of the frame, whose rows are columns in working space if it is portrait.
    let portrait = simulation.layout().is_portrait();
    let vertices =
        Projector::new(&basis, if portrait { basis.lattice(ROWS, COLUMNS) } else { basis.lattice(COLUMNS, ROWS) });
    let in_frame = |index: usize| if portrait { index % ROWS * COLUMNS + index / ROWS } else { index };
    for (view, extension) in [(View::Shaky, "path"), (View::Stable, "stable")] {
        let mut file = Floats::new(name, extension);
        for index in 0..simulation.options().frames {
            let moved = simulation.background(view, index);
            let modes = vertices
                .project(|vertex, _| basis.to_working(moved[in_frame(vertex)].map(|share| 0.5 + f64::from(share))));
            file.write_motion(&basis, &Motion::smooth(modes, 1.0, 1.0 / simulation.options().fps));
        }
        file.finish()?;
    }
    Ok(())
}

fn measure(models: &Models, video: &Path, dir: &Path) -> Result<()> {
    let mut reader = Reader::open(video)?;
    let (layout, interval_s) = (reader.video().layout, 1.0 / reader.video().rate.to_f64());
    let mut backend =
        Backend::new(Request { kind: BackendKind::Cpu, layout, slots: 1, models, threads: 1, live: false })?;
    let basis = Basis::new(&layout);
    let mut estimator = Estimator::new(&basis, &backend)?;
    let name = dir.join(video.file_name().unwrap_or_default());
    let (mut inputs, mut path) = (Floats::new(&name, "mcc"), Floats::new(&name, "path"));
    let mut frame = Frame::new(layout);
    while reader.read(&mut frame)? {
        let motion = estimator.measure(&mut backend, (0, &frame.view()), interval_s, &mut Timings::default())?;
        inputs.write(estimator.mcc_input().iter().map(|&value| value.into()));
        path.write_motion(&basis, &motion);
    }
    inputs.finish()?;
    path.finish()
}

fn margins(name: &Path) -> Result<()> {
    let mut file = Floats::new(name, "margins");
    for height in [540, 720, 900] {
        let basis = Basis::new(&Layout::packed(PixelFormat::Grey, 960, height)?);
        for crop in (70..=98).map(|percent| f64::from(percent) / 100.0) {
            let margin = Margin::new(&basis, crop);
            file.write([basis.size().y, crop]);
            file.write([margin.limits()].into_iter().chain(margin.main_walls()).flatten().copied());
        }
    }
    file.finish()
}

/// A file that appears whole or not at all, so that an interrupted job can go on.
struct Floats(PathBuf, Vec<f32>);

impl Floats {
    fn new(name: &Path, extension: &str) -> Self {
        Self(name.with_extension(extension), Vec::new())
    }

    fn write(&mut self, values: impl IntoIterator<Item = f64>) {
        self.1.extend(values.into_iter().map(|value| value as f32));
    }

    fn write_motion(&mut self, basis: &Basis, motion: &Motion) {
        self.write([basis.size().y, motion.interval_s, motion.trust].into_iter().chain(motion.modes.iter().copied()))
    }

    fn finish(self) -> Result<()> {
        let partial = self.0.with_extension("partial");
        std::fs::write(&partial, bytemuck::cast_slice(&self.1))?;
        Ok(std::fs::rename(partial, self.0)?)
    }
}
