//! The flags that several subcommands share.

use std::path::{self, Path, PathBuf};

use anyhow::Context;
use evenkeel::models::Models;
use evenkeel::{BackendKind, Mask, Mode, Settings};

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
    /// What the picture does
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    mode: Mode,
    /// Magnify the middle of the picture, from 1 to 8
    #[arg(long, default_value_t = Settings::default().zoom, allow_negative_numbers = true)]
    zoom: f64,
    /// Keep a rectangle out of the motion estimate, in shares of the picture from its top left; may be repeated
    #[arg(long = "mask", value_name = "X,Y,WIDTH,HEIGHT", value_parser = mask, allow_hyphen_values = true)]
    masks: Vec<Mask>,
    /// Where the work runs
    #[arg(long, value_enum, default_value_t)]
    backend: BackendKind,
    /// CPU threads for stabilizing [default: 2 for each camera of `run`, and otherwise one for each core]
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    pub threads: Option<usize>,
    /// Folder with flow.onnx, mcc.onnx and tst.onnx, in place of the built-in networks
    #[arg(long, value_name = "DIR")]
    models: Option<PathBuf>,
}

impl StabilizerOptions {
    pub fn settings(&self) -> evenkeel::Result<Settings> {
        let models = self.models.as_deref().map(Models::load).transpose()?.unwrap_or_default();
        let Self { crop, lookahead, smoothing, mode, zoom, backend, .. } = *self;
        let (masks, threads) = (self.masks.clone(), self.threads.unwrap_or_default());
        let settings =
            Settings { crop, lookahead, smoothing, mode, zoom, masks, backend, models, threads, live: false };
        settings.check()?;
        Ok(settings)
    }
}

/// Its range is checked with the other settings.
pub fn mask(text: &str) -> Result<Mask, &'static str> {
    let shares: Option<Vec<f64>> = text.split(',').map(|share| share.trim().parse().ok()).collect();
    match shares.as_deref() {
        Some(&[x, y, width, height]) => Ok(Mask { x, y, width, height }),
        _ => Err("it must be four numbers from 0 to 1, such as 0,0.8,1,0.2 for the bottom fifth"),
    }
}

/// Goes to a configuration file's folder, so that its paths mean the same wherever it is used. Returns its full path.
pub fn enter(file: &Path) -> anyhow::Result<PathBuf> {
    let go = |full: PathBuf| std::env::set_current_dir(full.parent().unwrap_or(&full)).map(|()| full);
    path::absolute(file).and_then(go).with_context(|| file.display().to_string())
}
