//! Starts and stops, and inputs that come and go.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::Command;

use evenkeel::PixelFormat;
use nix::sys::signal::Signal;
use tempfile::tempdir;

use crate::clip;
use crate::common::daemon::Daemon;
use crate::common::{count, evenkeel, fail, ffmpeg, succeed};

#[test]
fn the_simulator_streams_until_an_interrupt() {
    let daemon = Daemon::serve("sim", &["--size", "96x64", "--fps", "10"]);
    assert_eq!(daemon.first_frame(false).layout().to_string(), "96x64 I420");
    assert!(count(&daemon.stop(Signal::SIGINT), "stabilized") > 0);
}

#[test]
fn an_input_that_vanishes_shows_no_signal_and_comes_back() {
    let folder = tempdir().unwrap();
    let (input, away) = (folder.path().join("clip.mp4"), folder.path().join("away"));
    succeed(ffmpeg().arg("-i").arg(clip(&folder, PixelFormat::I420, 128, 48)).arg(&input));
    let mut daemon = Daemon::serve(&input, &[]);
    daemon.first_frame(false);
    fs::rename(&input, &away).unwrap();
    daemon.wait_for("No such file");
    daemon.first_frame(true);
    fs::rename(&away, &input).unwrap();
    daemon.wait_for("is back");
    daemon.first_frame(false);
    assert_eq!(count(&daemon.stop(Signal::SIGTERM), "outages"), 1);
}

#[test]
fn a_stop_is_heard_while_the_input_is_still_opening() {
    let folder = tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    succeed(Command::new("mkfifo").arg(&pipe));
    let daemon = Daemon::spawn(&pipe, &[]);
    // This returns when the daemon has opened the other end.
    let _silent = File::create(&pipe).unwrap();
    assert_eq!(daemon.stop(Signal::SIGTERM), "");
}

#[test]
fn what_is_wrong_at_the_start_is_one_line_of_error() {
    let folder = tempdir().unwrap();
    clip(&folder, PixelFormat::I420, 32, 32);
    fs::write(folder.path().join("empty"), "").unwrap();
    fs::write(folder.path().join("notes"), "tail-wind").unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let in_use = format!("--input clip.y4m --rtsp {}", taken.local_addr().unwrap());
    let cases = [
        ("--input no-such-camera", "\"no-such-camera\": No such file"),
        ("--input /dev/null", "not a V4L2 device"),
        ("--input empty", "it is empty"),
        ("--input ftp://pilot:tail-wind@127.0.0.1/", "must begin with rtsp://"),
        ("--input clip.y4m --size 64x64", "its own size and rate"),
        ("--input sim --size 9x99999", "from 16 to 8192"),
        ("--input sim --size big", "1280x720"),
        ("--input sim --fps 0", "fps is 0"),
        ("--input sim --bitrate 1", "it is 1, but"),
        ("--input clip.y4m --loopback notes", "not a V4L2 device"),
        ("--input clip.y4m --loopback missing", "module loaded?"),
        ("--input clip.y4m --rtsp pilot:tail-wind@127.0.0.1:1", "an IP address and a port"),
        ("--input clip.y4m --credentials-file notes", "USER:PASSWORD"),
        ("--input clip.y4m --credentials-file pilot:tail-wind", "cannot be read"),
        ("--input clip.y4m --publish rtsp://pilot:tail-wind/a", "--publish: it must look like rtsp://"),
        ("--input clip.y4m --rtp pilot:tail-wind@127.0.0.1:1", "--rtp: it must be one host and a port"),
        ("--input clip.y4m --record flights", "--quota"),
        ("--input clip.y4m --output-size 641x360", "even"),
        (&in_use, "already in use"),
        // The input is unusable, so that nothing would be bound even if the refusal were missing.
        ("--input empty --rtsp 0.0.0.0:8554", "--credentials-file FILE, or --anonymous"),
        ("--input empty --rtsp [::]:8554", "--anonymous"),
        ("--input empty --rtsp 0.0.0.0:8554 --anonymous", "it is empty"),
    ];
    for (flags, cause) in cases {
        let line = fail(evenkeel().current_dir(&folder).arg("run").args(flags.split(' ')), cause);
        assert!(!line.contains("tail-wind"), "{line}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("notes")).unwrap(), "tail-wind");
    assert!(!folder.path().join("missing").exists());
}
