//! Helpers that the integration tests share.

// Each test binary uses its own few.
#![allow(dead_code)]

pub mod daemon;
pub mod rig;

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, Output};

use evenkeel::media::{Ratio, Reader, Video, Y4mWriter};
use evenkeel::{Frame, Layout};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proptest::test_runner::{Config, RngSeed};

/// The binary under test.
pub fn evenkeel() -> Command {
    Command::new(env!("CARGO_BIN_EXE_evenkeel"))
}

/// ffmpeg, quiet and free to overwrite.
pub fn ffmpeg() -> Command {
    let mut command = Command::new("ffmpeg");
    command.args(["-nostdin", "-v", "error", "-y"]);
    command
}

/// Runs a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    output
}

/// Runs a command that must fail with one line of error, which holds `cause`. Returns that line.
#[track_caller]
pub fn fail(command: &mut Command, cause: &str) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{command:?}: {}\n{log}", output.status);
    // Which back end was chosen may be logged before an error that shows only later.
    let lines: Vec<_> = log.lines().filter(|line| line.starts_with("error: ") || !line.contains("back end")).collect();
    assert!(matches!(lines[..], [line] if line.starts_with("error: ") && line.contains(cause)), "{command:?}: {log}");
    lines[0].into()
}

pub fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// For a property test that does the same on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Frame `index` of a textured scene under a shaking camera, at 30 frames a second.
pub fn shaky_frame(layout: Layout, index: u64) -> Frame {
    let t = index as f32;
    let (dx, dy) = (2.0 * (1.9 * t).sin() + 0.3 * t, 1.5 * (2.7 * t).cos());
    let mut frame = Frame::new(layout);
    frame.time = Ratio::new(30, 1).unwrap().time_of(index);
    for (number, plane) in layout.planes().iter().enumerate() {
        let scale = layout.width() as f32 / plane.row_bytes() as f32;
        let contrast = if number == 0 { 30.0 } else { 8.0 };
        for (row, samples) in frame.rows_mut(number).enumerate() {
            for (column, sample) in samples.iter_mut().enumerate() {
                let (x, y) = (column as f32 * scale + dx, (row * layout.height() / plane.height) as f32 + dy);
                let waves = (0.31 * x + (0.11 * y).sin()).sin() + (0.23 * y + 0.05 * x).cos() + (0.07 * (x - y)).sin();
                *sample = (128.0 + contrast * waves) as u8;
            }
        }
    }
    frame
}

/// Writes the first `frames` of [`shaky_frame`] as Y4M.
pub fn write_shaky_y4m(path: &Path, layout: Layout, frames: u64) {
    let video = Video::new(layout, Ratio::new(30, 1).unwrap());
    let mut writer = Y4mWriter::new(File::create(path).unwrap(), &video).unwrap();
    (0..frames).for_each(|index| writer.write(&shaky_frame(layout, index)).unwrap());
}

/// Every frame of a short video.
pub fn read_frames(path: &Path) -> Vec<Frame> {
    let mut reader = Reader::open(path).unwrap();
    let mut frame = Frame::new(reader.video().layout);
    std::iter::from_fn(|| reader.read(&mut frame).unwrap().then(|| frame.clone())).collect()
}

/// One figure from the line of counts that ends the log of `evenkeel run`.
#[track_caller]
pub fn count(log: &str, name: &str) -> u64 {
    let counts = log.lines().find_map(|line| line.strip_prefix("stopped: ")).unwrap_or_default();
    let value = counts.split(' ').find_map(|count| count.strip_prefix(name)?.strip_prefix('=')?.parse().ok());
    value.unwrap_or_else(|| panic!("no count of {name} in:\n{log}"))
}
