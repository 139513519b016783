//! `evenkeel gpu-check`: holds the GPU path against the CPU path on this machine, and times both.

use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use evenkeel::backend::cache::Cache;
use evenkeel::backend::check::{self, Difference};
use evenkeel::backend::gpu::Gpu;
use evenkeel::backend::tensorrt::{Builder, TensorRt};
use evenkeel::eval::ShakeMeter;
use evenkeel::models::Models;
use evenkeel::sim::{Options, Simulation, View};
use evenkeel::{BackendKind, Frame, Layout, PixelFormat, Settings, Stabilizer};

use super::bench;

/// How far a GPU back end's mean jitter may be from the CPU's, as a share of it.
const JITTER_LIMIT: f64 = 0.03;
const RATE: f64 = 30.0;

#[derive(clap::Args)]
pub struct Args {
    /// Use few and small frames, as suits a run under compute-sanitizer
    #[arg(long)]
    short: bool,
    /// Check the kernels alone, on a machine that has no TensorRT
    #[arg(long)]
    without_tensorrt: bool,
}

/// How much is checked.
struct Extent {
    /// The sizes at which the kernels are checked in every format.
    sizes: &'static [(usize, usize)],
    clips: u64,
    clip_size: (usize, usize),
    clip_frames: usize,
    timed_sizes: &'static [(usize, usize)],
    timed_frames: usize,
}

const FULL: Extent = Extent {
    sizes: &[(16, 16), (481, 271), (271, 481), (1920, 1080), (3840, 2160)],
    clips: 3,
    clip_size: (480, 270),
    clip_frames: 90,
    timed_sizes: &[(1920, 1080), (3840, 2160)],
    timed_frames: 400,
};

const SHORT: Extent = Extent {
    sizes: &[(64, 36), (67, 131)],
    clips: 1,
    clip_size: (256, 144),
    clip_frames: 20,
    timed_sizes: &[(320, 180)],
    timed_frames: 4,
};

pub fn run(args: Args) -> Result<()> {
    let extent = if args.short { &SHORT } else { &FULL };
    let cache = Cache::from_environment();
    let gpu = Gpu::open(&cache)?;
    let mut report = Report::default();
    report.line(format!("evenkeel {} on {}", env!("CARGO_PKG_VERSION"), gpu.facts()))?;

    kernels(&mut report, &gpu, extent)?;
    let mut kinds = vec![BackendKind::Cuda];
    if args.without_tensorrt {
        report.line("\nskipped  TensorRT, as asked")?;
    } else if engines(&mut report, &gpu, &cache)? {
        kinds.push(BackendKind::Tensorrt);
    }
    let clips = (1..=extent.clips).map(|seed| flight(seed, extent)).collect::<Result<Vec<_>>>()?;
    jitter(&mut report, &kinds, &clips)?;
    kinds.push(BackendKind::Cpu);
    times(&mut report, &kinds, extent)?;

    ensure!(report.failed == 0, "{} of {} checks failed", report.failed, report.checks);
    report.line(format!("\nAll {} checks passed.", report.checks))
}

/// Prints as the checks go, so that a crash leaves what came before it.
#[derive(Default)]
struct Report {
    checks: usize,
    failed: usize,
}

impl Report {
    fn line(&self, text: impl Display) -> Result<()> {
        writeln!(std::io::stdout(), "{text}").context("cannot write the report")
    }

    fn check(&mut self, passed: bool, text: impl Display) -> Result<()> {
        self.checks += 1;
        self.failed += usize::from(!passed);
        self.line(format!("{:9}{text}", if passed { "ok" } else { "FAILED" }))
    }

    fn differences<const N: usize>(
        &mut self,
        what: impl Display,
        all: evenkeel::Result<[Difference; N]>,
    ) -> Result<bool> {
        let passed = all.as_ref().is_ok_and(|all| all.iter().all(Difference::passes));
        let figure = |one: Difference| format!("{} {:.5} (limit {})", one.stage, one.largest, one.limit);
        let text = all.map_or_else(|error| error.to_string(), |all| all.map(figure).join(", "));
        self.check(passed, format!("{what}: {text}"))?;
        Ok(passed)
    }
}

fn kernels(report: &mut Report, gpu: &Gpu, extent: &Extent) -> Result<()> {
    report.line("\nKernels: the largest difference from the CPU, in levels")?;
    for format in PixelFormat::ALL {
        for &(width, height) in extent.sizes {
            let layout = Layout::packed(format, width, height)?;
            report.differences(layout, check::kernels(gpu, layout))?;
        }
    }
    Ok(())
}

/// Returns whether the engines of some target are right.
fn engines(report: &mut Report, gpu: &Gpu, cache: &Cache) -> Result<bool> {
    report.line("\nEngines: the largest difference from the CPU, as a share of one plus its value")?;
    let tensorrt = match TensorRt::find() {
        Ok(tensorrt) => tensorrt,
        Err(error) => return report.check(false, format!("{error} (see --without-tensorrt)")).map(|()| false),
    };
    let (models, cancel) = (&Models::default(), &AtomicBool::new(false));
    let (mut right, mut unusable) = (false, Vec::new());
    for &target in tensorrt.targets() {
        let (what, start) = (format!("{tensorrt}, target {target:?}"), Instant::now());
        match (Builder { tensorrt, target, models, cache, cancel }).engines(gpu) {
            Ok(mut engines) => {
                let what = format!("{what}, ready in {:.1} s", start.elapsed().as_secs_f64());
                right |= report.differences(what, check::engines(gpu, &mut engines, models))?;
            }
            Err(error) => unusable.push(format!("{what}: {error}")),
        }
    }
    // One target is enough, and TensorRT-RTX's default leaves some GPUs out.
    for reason in unusable {
        if right { report.line(format!("skipped  {reason}")) } else { report.check(false, reason) }?;
    }
    Ok(right)
}

fn flight(seed: u64, extent: &Extent) -> Result<Vec<Frame>> {
    let (width, height) = extent.clip_size;
    let simulation = Simulation::new(Options { width, height, fps: RATE, ..Options::new(seed) })?;
    Ok((0..extent.clip_frames).map(|index| simulation.render(View::Shaky, index)).collect())
}

fn jitter(report: &mut Report, kinds: &[BackendKind], clips: &[Vec<Frame>]) -> Result<()> {
    report.line(format!("\nMean jitter of {} simulated flights, after stabilizing", clips.len()))?;
    let mean = |kind| -> Result<f64> {
        Ok(clips.iter().map(|clip| jitter_after(kind, clip)).sum::<Result<f64>>()? / clips.len() as f64)
    };
    let on_cpu = mean(BackendKind::Cpu)?;
    for &kind in kinds {
        match mean(kind) {
            Ok(on_gpu) => {
                let change = on_gpu / on_cpu - 1.0;
                let figures = format!("{on_gpu:.4} px, {:+.2}% from the CPU's {on_cpu:.4}", 100.0 * change);
                let text = format!("{}: {figures} (limit {:.0}%)", kind.name(), 100.0 * JITTER_LIMIT);
                report.check(change.abs() <= JITTER_LIMIT, text)?;
            }
            Err(error) => report.check(false, format!("{}: {error:#}", kind.name()))?,
        }
    }
    Ok(())
}

fn jitter_after(backend: BackendKind, clip: &[Frame]) -> Result<f64> {
    let layout = *clip[0].layout();
    let mut stabilizer = Stabilizer::new(layout, &Settings { backend, ..Settings::default() })?;
    let (mut output, mut meter) = (Frame::new(layout), ShakeMeter::new(layout, RATE)?);
    for frame in clip {
        stabilizer.push(frame, &mut output)?;
        meter.push(&output)?;
    }
    Ok(meter.finish()?.jitter)
}

fn times(report: &mut Report, kinds: &[BackendKind], extent: &Extent) -> Result<()> {
    report.line("\nTimes, from host memory to host memory")?;
    for &(width, height) in extent.timed_sizes {
        for &backend in kinds {
            let (layout, count) = (Layout::packed(PixelFormat::Nv12, width, height)?, extent.timed_frames);
            match bench::measure(layout, &Settings { backend, ..Settings::default() }, count, count / 4) {
                Ok(figures) => report.check(true, format!("{figures}\n"))?,
                Err(error) => report.check(false, format!("{}: {error:#}", backend.name()))?,
            }
        }
    }
    Ok(())
}
