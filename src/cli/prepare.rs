//! `evenkeel prepare`: builds the TensorRT engines ahead of time, so that the daemon finds them in the cache.

use std::path::PathBuf;

use anyhow::Context;
use evenkeel::backend::cache::Cache;
use evenkeel::daemon::config::{CameraConfig, Config};
use evenkeel::{BackendKind, Layout, PixelFormat, Settings, Stabilizer};

#[derive(clap::Args)]
pub struct Args {
    /// The daemon's configuration, if its cameras have networks of their own
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let all = match args.config {
        Some(path) => {
            Config::load(&super::options::enter(&path)?)?.cameras.iter().map(CameraConfig::settings).collect()
        }
        None => Ok(vec![Settings::default()]),
    };
    // Building takes minutes, so first find out that the result can be kept.
    let cache = Cache::from_environment();
    let folder = cache.writable().context("cannot keep the engines")?;
    // The engines and kernels serve frames of every size and format.
    let layout = Layout::packed(PixelFormat::Nv12, 640, 360)?;
    for settings in all? {
        Stabilizer::new(layout, &Settings { backend: BackendKind::Tensorrt, live: false, ..settings })?;
    }
    tracing::info!("the engines are ready in {}", folder.display());
    Ok(())
}
