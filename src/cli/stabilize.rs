//! `evenkeel stabilize`: from one file or pipe to another.

use std::path::PathBuf;

use evenkeel::Stabilizer;
use evenkeel::media::{Destination, Reader, Writer, transfer};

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
    #[command(flatten)]
    stabilizer: StabilizerOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.stabilizer.settings()?;
    let destination = signals::guard(|| Ok(Destination::new(&args.output, &args.input)?), Destination::temporary_path)?;
    let reader = Reader::open_for(&args.input, &destination)?;
    let writer = Writer::new(destination, &reader)?;
    let mut stabilizer = Stabilizer::new(reader.video().layout, &settings)?;
    let bar = terminal::progress_bar(reader.video().frames);
    transfer(reader, &mut stabilizer, writer, |frames| bar.set_position(frames))?;
    bar.finish();
    Ok(())
}
