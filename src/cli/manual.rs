//! The examples under `--help`, `evenkeel completions` and `evenkeel manual`, all from the one command line.

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

/// By subcommand, and first for the program itself. `ctl` has its own.
const EXAMPLES: &[(&str, &[&str])] = &[
    ("", &["doctor", "run --input sim", "run --input /dev/video0 --loopback /dev/video10", "stabilize in.mp4 out.mp4"]),
    ("stabilize", &["stabilize in.mp4 out.mp4", "stabilize in.mp4 out.mp4 --crop 0.8 --lookahead 5"]),
    ("eval", &["eval in.mp4 out.mp4 --plot path.png", "eval clip/shaky.y4m out.y4m --truth clip/stable.y4m --json"]),
    ("flow", &["flow a.png b.png a-to-b.flo --colour a-to-b.png"]),
    ("sim", &["sim clip", "sim clip --seed 7 --frames 300 --scene forest --mount multirotor"]),
    (
        "run",
        &[
            "run --input sim",
            "run --input /dev/video0 --loopback /dev/video10",
            "run --rtsp 0.0.0.0:8554 --credentials-file credentials",
            "run --rtp 192.168.1.20:5600 --record flights --quota 20GB",
            "run --config /etc/evenkeel/evenkeel.toml --check",
        ],
    ),
    ("prepare", &["prepare", "prepare --config /etc/evenkeel/evenkeel.toml"]),
    ("bench", &["bench", "bench --size 1280x720 --backend cpu --json"]),
    ("gpu-check", &["gpu-check", "gpu-check --without-tensorrt"]),
    ("doctor", &["doctor"]),
    ("completions", &["completions bash >~/.local/share/bash-completion/completions/evenkeel"]),
    ("manual", &["manual | man -l -"]),
];

#[derive(clap::Args)]
pub struct CompletionArgs {
    shell: Shell,
}

pub fn with_examples(command: Command) -> Command {
    let add = |command: Command, name: &str| match EXAMPLES.iter().find(|examples| examples.0 == name) {
        Some((_, lines)) => command.after_help(format!("Examples:\n  evenkeel {}", lines.join("\n  evenkeel "))),
        None => command,
    };
    add(command, "").mut_subcommands(|subcommand| {
        let name = subcommand.get_name().to_owned();
        add(subcommand, &name)
    })
}

pub fn completions(args: CompletionArgs, mut command: Command) -> Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "evenkeel", &mut script);
    io::stdout().write_all(&script).context("cannot write the completions")
}

/// One page, with a section for each subcommand.
pub fn page(command: Command) -> Result<()> {
    let (mut command, mut page) = (command.disable_help_subcommand(true), Vec::new());
    command.build();
    let man = Man::new(command.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    describe(&command, &mut page)?;
    io::stdout().write_all(&page).context("cannot write the page")
}

fn describe(command: &Command, page: &mut Vec<u8>) -> Result<()> {
    let (man, mut sections) = (Man::new(command.clone()), Vec::new());
    man.render_synopsis_section(&mut sections)?;
    man.render_description_section(&mut sections)?;
    man.render_options_section(&mut sections)?;
    if let Some(examples) = command.get_after_help() {
        let lines = examples.to_string().replace("Examples:\n", "").replace('\\', "\\e").replace('-', "\\-");
        writeln!(sections, ".SH EXAMPLES\n.nf\n{lines}\n.fi")?;
    }
    let sections = String::from_utf8(sections)?;
    match command.get_bin_name().filter(|name| name.contains(' ')) {
        Some(name) => write!(page, ".SH \"{}\"\n{}", name.to_uppercase(), sections.replace(".SH ", ".SS "))?,
        None => page.extend(sections.bytes()),
    }
    command.get_subcommands().try_for_each(|subcommand| describe(subcommand, page))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subcommand_has_examples_and_they_parse() {
        let command = crate::cli::command_line();
        assert!(command.get_subcommands().all(|subcommand| subcommand.get_after_help().is_some()));
        for line in EXAMPLES.iter().flat_map(|examples| examples.1) {
            let words = line.split(' ').take_while(|word| !word.starts_with(['>', '|']));
            command.clone().try_get_matches_from(["evenkeel"].into_iter().chain(words)).expect(line);
        }
    }
}
