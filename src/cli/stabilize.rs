//! `evenkeel stabilize`: from one file or pipe to another.

use std::path::PathBuf;

use evenkeel::Stabilizer;
use evenkeel::media::{Destination, Reader, Sidecar, Writer, transfer};

use super::options::StabilizerOptions;
use super::{signals, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The shaky video: Y4M, MP4, MKV, MOV, AVI, WebM and others, or - for Y4M on standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The steady video, in the format that its extension names, or - for Y4M on standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Also write each frame's map from the output to the input, as JSON lines; - is standard output
    #[arg(long, value_name = "FILE")]
    geometry: Option<PathBuf>,
    #[command(flatten)]
    stabilizer: StabilizerOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.stabilizer.settings()?;
    let destinations = || {
        let video = Destination::new(&args.output, &args.input)?;
        let geometry = args.geometry.as_deref().map(|path| video.beside(path, &args.input)).transpose()?;
        Ok((video, geometry))
    };
    let (destination, geometry) = signals::guard_all(destinations, |(video, geometry)| {
        geometry.iter().chain([video]).filter_map(Destination::temporary_path).collect()
    })?;
    let reader = Reader::open_for(&args.input, &destination)?;
    let writer = Writer::new(destination, &reader)?;
    let sidecar = geometry.map(|geometry| Sidecar::new(geometry, &reader)).transpose()?;
    let mut stabilizer = Stabilizer::new(reader.video().layout, &settings)?;
    let bar = terminal::progress_bar(reader.video().frames);
    transfer(reader, &mut stabilizer, writer, sidecar, |frames| bar.set_position(frames))?;
    bar.finish();
    Ok(())
}
