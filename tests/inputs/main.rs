//! The daemon's inputs that need no driver, and its configuration file. Everything stays on loopback.

#![cfg(feature = "gstreamer")]

#[path = "../common/mod.rs"]
mod common;

mod configuration;
mod network;
mod pipelines;

use common::daemon::{Daemon, eventually};
use evenkeel::Frame;

/// A camera whose raw picture is served where a player looks for it.
fn camera(keys: &str) -> String {
    let output = "[[camera.output.rtsp]]\naddress = '127.0.0.1:0'\npicture = 'raw'\npath = '/stabilized'\n";
    format!("[[camera]]\nbackend = 'cpu'\n{keys}\n{output}")
}

/// The first frame for which `wanted` holds.
fn frame_where(daemon: &Daemon, wanted: impl Fn(&Frame) -> bool) -> Frame {
    eventually(|| daemon.watch("tcp", "", 3).into_iter().find(&wanted))
}

/// For a picture that is light in its top left corner.
fn is_labelled(frame: &Frame) -> bool {
    frame.bytes()[0] < 50 && !common::daemon::is_blank(frame)
}
