//! `evenkeel run` and its outputs, with real clients and servers. Everything stays on loopback. tests/v4l2.rs has the
//! cameras, and tests/loopback.rs the loopback device.

#![cfg(feature = "gstreamer")]

mod client;
mod clients;
#[path = "../common/mod.rs"]
mod common;
mod link;
mod numbered;
mod publish;
mod record;
mod relay;
mod rtp;
mod rtsp;
mod start;
mod viewer;

use std::path::PathBuf;

use common::write_shaky_y4m;
use evenkeel::{Layout, PixelFormat};
use tempfile::TempDir;

fn clip(folder: &TempDir, format: PixelFormat, width: usize, height: usize) -> PathBuf {
    let path = folder.path().join("clip.y4m");
    write_shaky_y4m(&path, Layout::packed(format, width, height).unwrap(), 6);
    path
}
