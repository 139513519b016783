//! `evenkeel sim`: a shaky video, its stable twin, and the truth.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use clap::value_parser;
use evenkeel::sim::{self, Light, Mount, Options, Outputs, Photos, Recorder, Scene, Simulation, Split, Weather};
use image::codecs::jpeg::JpegEncoder;

use super::{signals, terminal};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// The folder for shaky.y4m, stable.y4m and the truth
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Decides everything that no other flag does
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[arg(long, value_name = "N", default_value_t = Options::default().frames as u32)]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000_000))]
    frames: u32,
    #[arg(long, value_name = "PIXELS", default_value_t = Options::default().width)]
    width: usize,
    #[arg(long, value_name = "PIXELS", default_value_t = Options::default().height)]
    height: usize,
    /// Take textures from the JPEG and PNG files in this folder
    #[arg(long, value_name = "FOLDER")]
    photos: Option<PathBuf>,
    /// Leave out the dense flow and its masks, which are most of the bytes
    #[arg(long)]
    no_flow: bool,
    /// Write only the poses and the background's motion, and render nothing
    #[arg(long)]
    trajectory_only: bool,
    /// Write each pair of this part of the benchmark to DIR/SEED
    #[arg(long, value_name = "PART", conflicts_with_all = ["seed", "photos", "Conditions"])]
    benchmark: Option<Split>,
    /// Write only this pair of the benchmark's part, counted from 0
    #[arg(long, value_name = "N", requires = "benchmark")]
    pair: Option<usize>,
    /// Write only DIR/scenes.jpg, a picture of every scene
    #[arg(long, conflicts_with_all = ["frames", "width", "height", "no_flow", "trajectory_only", "benchmark"])]
    #[arg(conflicts_with = "Conditions")]
    contact_sheet: bool,
    #[command(flatten)]
    conditions: Conditions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Conditions")]
struct Conditions {
    /// Start from a mix of hard conditions, drawn from the seed; the other flags override it
    #[arg(long)]
    hard: bool,
    #[arg(long)]
    scene: Option<Scene>,
    /// The motion that the stable camera follows
    #[arg(long)]
    path: Option<sim::Path>,
    /// What carries the camera, which decides the shake's spectrum
    #[arg(long)]
    mount: Option<Mount>,
    #[arg(long)]
    light: Option<Light>,
    #[arg(long)]
    weather: Option<Weather>,
    /// 0 to 5, where 1 is typical of real footage [default: 1]
    #[arg(long, value_name = "STRENGTH")]
    shake: Option<f64>,
    /// Let the shake move the camera as well as turn it
    #[arg(long)]
    six_dof: bool,
    /// 9 to 120 [default: 30]
    #[arg(long)]
    fps: Option<f64>,
    /// The field of view across the longer side, 5 to 110
    #[arg(long, value_name = "DEGREES")]
    fov: Option<f64>,
    /// -0.1 (pincushion) to 0.3 (barrel)
    #[arg(long, value_name = "K")]
    distortion: Option<f64>,
    /// The readout's share of the frame interval, 0 to 1
    #[arg(long, value_name = "SHARE")]
    rolling_shutter: Option<f64>,
    /// The open shutter's share of the frame interval, 0 to 1
    #[arg(long, value_name = "SHARE")]
    blur: Option<f64>,
    /// Sensor noise, 0 to 50
    #[arg(long, value_name = "GREY_LEVELS")]
    noise: Option<f64>,
    /// The size of exposure changes, 0 to 3
    #[arg(long, value_name = "STOPS")]
    exposure: Option<f64>,
    /// Film with a thermal camera
    #[arg(long)]
    thermal: bool,
    /// The share of frames that are followed by a lost one, 0 to 0.5
    #[arg(long, value_name = "SHARE")]
    dropped: Option<f64>,
    /// The share of frames that repeat the last picture, 0 to 0.5
    #[arg(long, value_name = "SHARE")]
    repeated: Option<f64>,
    /// Burn in figures and a reticle
    #[arg(long)]
    overlay: bool,
    /// Put a propeller in view
    #[arg(long)]
    propeller: bool,
    /// Let a large moving subject cover this share of the picture, 0 to 0.5
    #[arg(long, value_name = "SHARE")]
    subject: Option<f64>,
    /// Leave out vehicles, people, boats and birds, and still the water
    #[arg(long)]
    no_movers: bool,
}

impl Conditions {
    fn options(&self, seed: u64) -> Options {
        let base = if self.hard { Options::hard(seed) } else { Options::new(seed) };
        Options {
            scene: self.scene.or(base.scene),
            path: self.path.or(base.path),
            mount: self.mount.or(base.mount),
            light: self.light.or(base.light),
            weather: self.weather.or(base.weather),
            shake: self.shake.unwrap_or(base.shake),
            six_dof: self.six_dof || base.six_dof,
            fps: self.fps.unwrap_or(base.fps),
            fov: self.fov.or(base.fov),
            distortion: self.distortion.unwrap_or(base.distortion),
            rolling_shutter: self.rolling_shutter.unwrap_or(base.rolling_shutter),
            blur: self.blur.unwrap_or(base.blur),
            noise: self.noise.unwrap_or(base.noise),
            exposure: self.exposure.unwrap_or(base.exposure),
            thermal: self.thermal || base.thermal,
            dropped: self.dropped.unwrap_or(base.dropped),
            repeated: self.repeated.unwrap_or(base.repeated),
            overlay: self.overlay || base.overlay,
            propeller: self.propeller || base.propeller,
            subject: self.subject.unwrap_or(base.subject),
            movers: !self.no_movers,
            ..base
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let photos = args.photos.as_deref().map(Photos::load).transpose()?.map(Arc::new);
    if args.contact_sheet {
        return write_sheet(&Options { photos, ..Options::new(args.seed) }, &args.folder);
    }
    let clips = match args.benchmark {
        Some(split) => {
            pairs(split, args.pair)?.into_iter().map(|seed| (seed.to_string(), Options::benchmark(seed))).collect()
        }
        None => vec![(String::new(), args.conditions.options(args.seed))],
    };
    let (width, height, frames) = (args.width, args.height, args.frames as usize);
    let simulate = |(subfolder, options)| {
        anyhow::Ok((subfolder, Simulation::new(Options { width, height, frames, photos: photos.clone(), ..options })?))
    };
    let simulations = clips.into_iter().map(simulate).collect::<Result<Vec<_>, _>>()?;
    let outputs = match (args.trajectory_only, args.no_flow) {
        (true, _) => Outputs::Trajectory,
        (false, true) => Outputs::Videos,
        (false, false) => Outputs::All,
    };
    let recorder =
        signals::guard(|| Ok(Recorder::new(&args.folder, outputs)?), |recorder| Some(recorder.temporary_path()))?;
    let bar = terminal::progress_bar(Some(u64::from(args.frames) * simulations.len() as u64));
    for (subfolder, simulation) in &simulations {
        recorder.record(simulation, subfolder, || bar.inc(1))?;
    }
    bar.finish();
    Ok(())
}

/// The seeds of a part of the benchmark, or of one of its pairs.
fn pairs(split: Split, pair: Option<usize>) -> anyhow::Result<Vec<u64>> {
    let Some(pair) = pair else { return Ok(split.seeds().collect()) };
    let last = split.seeds().count() - 1;
    Ok(vec![split.seeds().nth(pair).with_context(|| format!("pair is {pair}, but must be from 0 to {last}"))?])
}

fn write_sheet(options: &Options, folder: &Path) -> anyhow::Result<()> {
    let (path, mut jpeg) = (folder.join("scenes.jpg"), Vec::new());
    JpegEncoder::new_with_quality(&mut jpeg, 68).encode_image(&sim::contact_sheet(options)?)?;
    fs::create_dir_all(folder).and_then(|()| fs::write(&path, jpeg)).with_context(|| format!("cannot write {path:?}"))
}
