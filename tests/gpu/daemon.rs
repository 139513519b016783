//! The live video, when the stand-in GPU fails or hangs under it.

use std::fs;
use std::process::Command;

use evenkeel::{Layout, PixelFormat};
use nix::sys::signal::Signal;

use crate::common::daemon::{Daemon, eventually};
use crate::common::{fail, succeed, write_shaky_y4m};
use crate::rig::{Machine, cached};

/// Runs on the GPU, lets `fault` strike, and waits until the CPU has stabilized some frames. Returns the last counts.
fn survive(fault: &str, says: &str) -> String {
    let machine = Machine::stand_in();
    write_shaky_y4m(&machine.path("in.y4m"), Layout::packed(PixelFormat::I420, 96, 54).unwrap(), 30);
    let mut command = machine.evenkeel(&format!("{fault}@{}", machine.path("strike").display()));
    command.args(["run", "--backend", "cuda", "--input"]).arg(machine.path("in.y4m"));
    command.args(["--rtsp", "127.0.0.1:0", "--record"]).arg(machine.path("film")).args(["--quota", "1GB"]);
    let mut daemon = Daemon::launch(command, tempfile::tempdir().unwrap()).serving();
    eventually(|| (daemon.count("stabilized") > 15).then_some(()));

    fs::write(machine.path("strike"), "").unwrap();
    daemon.wait_for(says);
    let before = daemon.count("stabilized");
    eventually(|| (daemon.count("stabilized") > before + 5).then_some(()));
    daemon.first_frame(false);
    let log = daemon.stop(Signal::SIGTERM);

    let mut probe = Command::new("ffprobe");
    probe.args(["-v", "error", "-show_entries", "packet=pts_time", "-of", "default=nw=1:nk=1"]);
    let film = cached(&machine.path("film")).into_iter().find(|path| path.extension().is_some_and(|end| end == "ts"));
    let times = String::from_utf8(succeed(probe.arg(film.unwrap())).stdout).unwrap();
    let times: Vec<f64> = times.lines().skip(10).map(|time| time.parse().unwrap()).collect();
    let gap = times.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
    println!("{fault}: the longest gap in the video is {:.0} ms", 1000.0 * gap);
    log
}

#[test]
fn after_a_gpu_error_the_cpu_takes_over_and_it_is_said() {
    survive("lost", "the cuda back end has failed; the cpu back end takes over");
}

#[test]
fn video_goes_past_a_hung_gpu_until_the_cpu_takes_over() {
    let log = survive("hang", "the GPU hangs; the cpu back end takes over");
    assert!(log.contains("video goes on unstabilized") && crate::common::count(&log, "unstabilized") > 5, "{log}");
}

#[test]
fn prepare_builds_the_engines_once_and_fails_if_it_cannot_keep_them() {
    let machine = Machine::stand_in();
    let prepare = || String::from_utf8(succeed(machine.evenkeel("").arg("prepare")).stderr).unwrap();
    assert!(prepare().contains("building"));
    assert_eq!(prepare(), format!("the engines are ready in {}\n", machine.path("cache").display()));
    fail(machine.evenkeel("no-tensorrt").arg("prepare"), "libnvinfer");
    fail(machine.evenkeel("").env("CACHE_DIRECTORY", "/dev/null/cache").arg("prepare"), "cannot keep the engines");
}
