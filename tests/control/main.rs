//! Live control, with real clients: curl, `evenkeel ctl`, Prometheus's parser and Chromium. All stays on loopback.

mod browser;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod monitoring;
mod page;
mod safety;
mod station;
mod streams;
