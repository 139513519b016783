//! The GPU path, as far as it can be tested without a GPU. No test here runs anything on one: docs/gpu.md says what
//! is real and what is a stand-in.

#[path = "../common/mod.rs"]
mod common;

mod backend;
mod command;
mod kernels;
mod rig;
mod tensorrt;
