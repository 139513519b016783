//! `evenkeel gpu-check`: holds the GPU path against the CPU path on this machine, and times both.

use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use evenkeel::backend::cache::Cache;
use evenkeel::backend::check::{self, Difference};
use evenkeel::backend::gpu::Gpu;
use evenkeel::backend::tensorrt::{Builder, TensorRt};
use evenkeel::eval::ShakeMeter;
use evenkeel::models::Models;
use evenkeel::sim::{Options, Simulation, View};
use evenkeel::{BackendKind, Frame, Layout, PixelFormat, Settings, Stabilizer};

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
    timed_size: (usize, usize),
    timed_frames: usize,
}

const FULL: Extent = Extent {
    sizes: &[(16, 16), (481, 271), (271, 481), (1920, 1080), (3840, 2160)],
    clips: 3,
    clip_size: (480, 270),
    clip_frames: 90,
    timed_size: (1920, 1080),
    timed_frames: 200,
};

const SHORT: Extent = Extent {
    sizes: &[(64, 36), (67, 131)],
    clips: 1,
    clip_size: (256, 144),
    clip_frames: 20,
    timed_size: (320, 180),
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
    times(&mut report, &kinds, &clips[0], extent)?;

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

const COLUMNS: [&str; 7] = ["flow", "fit", "mcc", "tst", "margin", "warp", "frame"];

fn times(report: &mut Report, kinds: &[BackendKind], clip: &[Frame], extent: &Extent) -> Result<()> {
    let layout = Layout::packed(PixelFormat::Nv12, extent.timed_size.0, extent.timed_size.1)?;
    let (count, heads) = (extent.timed_frames, COLUMNS.map(|name| format!("{name:>8}")).concat());
    report.line(format!("\nMilliseconds for {layout}, host to host: medians of {count} frames"))?;
    report.line(format!("{:18}{heads}  slowest", ""))?;
    for &kind in kinds {
        match time(kind, layout, clip, count) {
            Ok(mut columns) => {
                columns.iter_mut().for_each(|column| column.sort());
                let cell = |time: Duration| format!("{:8.2}", 1e3 * time.as_secs_f64());
                let medians = columns.each_ref().map(|column| cell(column[count / 2])).concat();
                report.check(true, format!("{:9}{medians} {}", kind.name(), cell(columns[6][count - 1])))?;
            }
            Err(error) => report.check(false, format!("{}: {error:#}", kind.name()))?,
        }
    }
    Ok(())
}

/// The times of `count` frames, one list for each of [`COLUMNS`].
fn time(backend: BackendKind, layout: Layout, clip: &[Frame], count: usize) -> Result<[Vec<Duration>; 7]> {
    let mut stabilizer = Stabilizer::new(layout, &Settings { backend, ..Settings::default() })?;
    // Made beforehand: an idle GPU lowers its clock.
    let mut frames: Vec<_> = clip.iter().take(8).map(|frame| enlarged(frame, layout)).collect();
    let (mut output, mut columns) = (Frame::new(layout), COLUMNS.map(|_| Vec::new()));
    let (last, warm_up) = (frames.len() - 1, count / 4);
    for index in 0..warm_up + count {
        // Back and forth, so that there is no cut.
        let frame = &mut frames[(index % (2 * last)).abs_diff(last)];
        frame.time = Duration::from_secs_f64(index as f64 / RATE);
        let start = Instant::now();
        stabilizer.push(frame, &mut output)?;
        let (whole, stages) = (start.elapsed(), stabilizer.timings());
        let times = [stages.flow, stages.fit, stages.mcc, stages.tst, stages.margin, stages.warp, whole];
        if index >= warm_up {
            columns.iter_mut().zip(times).for_each(|(column, time)| column.push(time));
        }
    }
    Ok(columns)
}

/// A grey copy with repeated pixels. It costs the stabilizer what any frame does, and is far quicker than rendering.
fn enlarged(small: &Frame, layout: Layout) -> Frame {
    let rows: Vec<_> = small.rows(0).collect();
    let mut frame = Frame::new(layout);
    frame.bytes_mut().fill(128);
    for (y, row) in frame.rows_mut(0).enumerate() {
        let source = rows[y * rows.len() / layout.height()];
        row.iter_mut().enumerate().for_each(|(x, level)| *level = source[x * source.len() / layout.width()]);
    }
    frame
}
