//! The flags of every subcommand that builds a stabilizer.

use std::path::PathBuf;

use evenkeel::models::Models;
use evenkeel::{BackendKind, Settings};

#[derive(clap::Args)]
pub struct StabilizerOptions {
    /// Share of the width and height that is shown, from 0.7 to 0.98
    #[arg(long, default_value_t = Settings::default().crop, allow_negative_numbers = true)]
    crop: f64,
    /// Frames to wait for before showing one, from 0 to 15
    #[arg(long, default_value_t = Settings::default().lookahead, allow_negative_numbers = true)]
    lookahead: usize,
    /// From 0, which follows the camera closely, to 1, which holds the picture as still as the crop allows
    #[arg(long, default_value_t = Settings::default().smoothing, allow_negative_numbers = true)]
    smoothing: f64,
    /// Where the work runs
    #[arg(long, value_enum, default_value_t)]
    backend: BackendKind,
    /// CPU threads for stabilizing [default: 2 for each camera of `run`, and otherwise one for each core]
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    threads: Option<usize>,
    /// Folder with flow.onnx, mcc.onnx and tst.onnx, in place of the built-in networks
    #[arg(long, value_name = "DIR")]
    models: Option<PathBuf>,
}

impl StabilizerOptions {
    pub fn settings(&self) -> evenkeel::Result<Settings> {
        let models = self.models.as_deref().map(Models::load).transpose()?.unwrap_or_default();
        let Self { crop, lookahead, smoothing, backend, .. } = *self;
        let threads = self.threads.unwrap_or_default();
        let settings = Settings { crop, lookahead, smoothing, backend, models, threads, ..Settings::default() };
        settings.check()?;
        Ok(settings)
    }
}
