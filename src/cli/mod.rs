//! The command line: one file for each subcommand.

mod bench;
mod ctl;
mod doctor;
mod eval;
mod flow;
mod gpu_check;
mod manual;
mod options;
mod prepare;
mod run;
mod signals;
mod sim;
mod stabilize;
mod terminal;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// The exit status for a command line that cannot be parsed.
const USAGE: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Stabilize a video file or a Y4M pipe
    Stabilize(stabilize::Args),
    /// Measure how well a video was stabilized, by any tool
    Eval(eval::Args),
    /// Find the dense optical flow between two pictures
    Flow(flow::Args),
    /// Simulate a shaky video and its stable twin, with the exact truth
    Sim(sim::Args),
    /// Stabilize a camera live, to a loopback device and an RTSP stream
    Run(run::Args),
    /// Time each stage of the stabilizer on this machine
    Bench(bench::Args),
    /// Control a running daemon
    Ctl(ctl::Args),
    /// Build the TensorRT engines ahead of time, so that `run` starts on them
    Prepare(prepare::Args),
    /// Compare the GPU back ends with the CPU on this machine, and time them
    GpuCheck(gpu_check::Args),
    /// List the cameras, GPU, encoders and more, with the command that fixes each problem
    Doctor,
    /// Print the completions for a shell
    Completions(manual::CompletionArgs),
    /// Print the man page
    Manual,
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Stabilize(args) => stabilize::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Flow(args) => flow::run(args),
        Command::Sim(args) => sim::run(args),
        Command::Run(args) => run::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Ctl(args) => ctl::run(args),
        Command::Prepare(args) => prepare::run(args),
        Command::GpuCheck(args) => gpu_check::run(args),
        Command::Doctor => doctor::run(),
        Command::Completions(args) => manual::completions(args, command_line()),
        Command::Manual => manual::page(command_line()),
    }
}

fn command_line() -> clap::Command {
    manual::with_examples(Cli::command())
}

pub fn main() -> ExitCode {
    let command = match command_line().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli.command,
        Err(help) if !help.use_stderr() || help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help.exit()
        }
        Err(error) => {
            terminal::report(&without_usage(&error));
            return ExitCode::from(USAGE);
        }
    };
    terminal::start_log();
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// The cause and any tip, without the paragraphs that clap adds to every error.
fn without_usage(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let wanted = paragraphs.filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more information"));
    wanted.collect::<Vec<_>>().join("; ")
}
