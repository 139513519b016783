//! The GPU path, as far as it can be tested without a GPU. No test here runs anything on one: docs/reference/gpu.md says what
//! is real and what is a stand-in.

#[path = "../common/mod.rs"]
mod common;

mod allocations;
mod backend;
mod budget;
mod command;
#[cfg(feature = "gstreamer")]
mod daemon;
mod kernels;
mod onnx;
mod rig;
mod tensorrt;
