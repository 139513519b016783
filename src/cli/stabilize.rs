//! `evenkeel stabilize`: from one file or pipe to another.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, ptr, thread};

use evenkeel::Stabilizer;
use evenkeel::media::{Destination, Reader, Writer, transfer};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::options::StabilizerOptions;
use super::terminal;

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
    let destination = guarded_destination(&args.output, &args.input)?;
    let reader = Reader::open_for(&args.input, &destination)?;
    let writer = Writer::new(destination, &reader)?;
    let mut stabilizer = Stabilizer::new(reader.video().layout, &settings)?;
    let bar = terminal::progress_bar(reader.video().frames);
    transfer(reader, &mut stabilizer, writer, |frames| bar.set_position(frames))?;
    bar.finish();
    Ok(())
}

/// A destination whose temporary file is removed when a signal ends the process.
fn guarded_destination(output: &Path, input: &Path) -> anyhow::Result<Destination> {
    // Caught, a file size limit fails the write like a full disk, and does not kill.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    // Signals queue from here on, so none falls between making the file and guarding it.
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|&signal| !ignored(signal)))?;
    let destination = Destination::new(output, input)?;
    let temporary = destination.temporary_path().map(Path::to_owned);
    thread::spawn(move || {
        for signal in &mut signals {
            // It may be gone already, and nothing else can be done about a failure.
            let _ = temporary.as_ref().map(fs::remove_file);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(destination)
}

/// Whether the parent asked for a signal to be ignored, as `nohup` does.
fn ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
