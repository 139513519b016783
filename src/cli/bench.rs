//! `evenkeel bench`: how long the stabilizer takes on this machine, from host memory to host memory.

use std::fmt;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use evenkeel::daemon::config::Size;
use evenkeel::sim::{Options, Simulation, View};
use evenkeel::statistics::percentile;
use evenkeel::{Frame, Layout, PixelFormat, Settings, Stabilizer, machine};
use serde::Serialize;

use super::options::StabilizerOptions;

const RATE: f64 = 30.0;
/// The different frames that are played back and forth. At 1080p they are too many to stay in most caches.
const CLIP: usize = 8;
const STAGES: [&str; 7] = ["flow", "fit", "mcc", "tst", "margin", "warp", "frame"];

#[derive(clap::Args)]
pub struct Args {
    /// The frames' size
    #[arg(long, value_name = "WIDTHxHEIGHT", default_value = "1920x1080")]
    size: Size,
    /// The frames' pixel format
    #[arg(long, value_enum, default_value_t = PixelFormat::Nv12)]
    format: PixelFormat,
    /// How many frames are timed, after 30 that are not
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    frames: u32,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    stabilizer: StabilizerOptions,
}

pub fn run(args: Args) -> Result<()> {
    let layout = Layout::packed(args.format, args.size.width, args.size.height)?;
    let figures = measure(layout, &args.stabilizer.settings()?, args.frames as usize, 30)?;
    let text = if args.json { serde_json::to_string_pretty(&figures)? } else { figures.to_string() };
    writeln!(std::io::stdout(), "{text}").context("cannot write the figures")
}

#[derive(Serialize)]
pub struct Figures {
    device: String,
    board: Option<String>,
    power_mode: Option<String>,
    backend: &'static str,
    picture: String,
    frames: usize,
    /// Of the whole process, with the clip that it plays.
    peak_memory_mb: Option<f64>,
    /// The last is the whole frame.
    stages: Vec<Stage>,
}

#[derive(Serialize)]
struct Stage {
    name: &'static str,
    p50_ms: f64,
    p99_ms: f64,
    max_ms: f64,
}

/// Times `count` frames of a simulated flight, after `warm_up` others.
pub fn measure(layout: Layout, settings: &Settings, count: usize, warm_up: usize) -> Result<Figures> {
    // Made beforehand: an idle GPU lowers its clock.
    let mut clip = clip(layout)?;
    let (mut stabilizer, mut output) = (Stabilizer::new(layout, settings)?, Frame::new(layout));
    clip.iter().chain([&output]).for_each(|frame| stabilizer.pin(frame));
    let mut times = STAGES.map(|_| Vec::with_capacity(count));
    for index in 0..warm_up + count {
        // Back and forth, so that there is no cut.
        let frame = &mut clip[(index % (2 * CLIP - 2)).abs_diff(CLIP - 1)];
        frame.time = Duration::from_secs_f64(index as f64 / RATE);
        let start = Instant::now();
        stabilizer.push(frame, &mut output)?;
        let (whole, stages) = (start.elapsed(), stabilizer.timings());
        if index >= warm_up {
            let stages = [stages.flow, stages.fit, stages.mcc, stages.tst, stages.margin, stages.warp, whole];
            times.iter_mut().zip(stages).for_each(|(times, time)| times.push(time));
        }
    }
    let stage = |(name, times): (_, Vec<Duration>)| {
        let micros = || times.iter().map(|time| time.as_micros() as f64);
        let [p50_ms, p99_ms, max_ms] = [50.0, 99.0, 100.0].map(|percent| percentile(micros(), percent).round() / 1e3);
        Stage { name, p50_ms, p99_ms, max_ms }
    };
    Ok(Figures {
        device: stabilizer.gpu().map_or_else(machine::processor, ToString::to_string),
        board: machine::board(),
        power_mode: machine::power_mode(),
        backend: stabilizer.backend().name(),
        picture: layout.to_string(),
        frames: count,
        peak_memory_mb: machine::peak_memory().map(|bytes| (bytes / 100_000) as f64 / 10.0),
        stages: STAGES.into_iter().zip(times).map(stage).collect(),
    })
}

/// A small flight, enlarged by repeating its pixels. That costs the stabilizer what any frame does, and is far quicker
/// than rendering at full size.
fn clip(layout: Layout) -> Result<Vec<Frame>> {
    let (width, height) = if layout.is_portrait() { (216, 384) } else { (384, 216) };
    let simulation = Simulation::new(Options { width, height, fps: RATE, ..Options::new(1) })?;
    let enlarged = |index| {
        let (small, mut frame) = (simulation.render(View::Shaky, index), Frame::new(layout));
        frame.bytes_mut().fill(128);
        for (y, row) in frame.rows_mut(0).enumerate() {
            let source = &small.plane(0)[y * height / layout.height() * width..];
            row.iter_mut().enumerate().for_each(|(x, level)| *level = source[x * width / layout.width()]);
        }
        frame
    };
    Ok((0..CLIP).map(enlarged).collect())
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} frames of {}, on the {} back end\n{}", self.frames, self.picture, self.backend, self.device)?;
        self.board.iter().try_for_each(|board| write!(f, ", in {board}"))?;
        self.power_mode.iter().try_for_each(|mode| write!(f, ", power mode {mode}"))?;
        write!(f, "\n\n{:8}{:>9}{:>9}{:>9}", "ms", "p50", "p99", "max")?;
        for Stage { name, p50_ms, p99_ms, max_ms } in &self.stages {
            write!(f, "\n{name:8}{p50_ms:9.3}{p99_ms:9.3}{max_ms:9.3}")?;
        }
        self.peak_memory_mb
            .iter()
            .try_for_each(|peak| write!(f, "\n\nPeak memory: {peak:.0} MB, with {CLIP} frames to play"))
    }
}
