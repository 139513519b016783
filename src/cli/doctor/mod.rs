//! `evenkeel doctor`: what this machine has, what is wrong with it, and the command that mends each problem.

mod gpu;
mod system;
mod video;

use std::io::{self, Write};

use anyhow::{Context, Result};
use evenkeel::machine;

use super::terminal::printable;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Good,
    /// Something is missing that not everyone needs.
    Note,
    Problem,
}

#[derive(Debug)]
struct Finding {
    verdict: Verdict,
    text: String,
    /// A command.
    fix: Option<String>,
}

impl Finding {
    fn good(text: impl Into<String>) -> Self {
        Self { verdict: Verdict::Good, text: text.into(), fix: None }
    }

    fn note(text: impl Into<String>, fix: Option<&str>) -> Self {
        Self { verdict: Verdict::Note, text: text.into(), fix: fix.map(Into::into) }
    }

    fn problem(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { verdict: Verdict::Problem, text: text.into(), fix: Some(fix.into()) }
    }
}

pub fn run() -> Result<()> {
    let board = machine::board();
    let is_jetson = board.as_ref().is_some_and(|board| board.contains("NVIDIA") || board.contains("Jetson"));
    let name = board.map(|board| format!("{board}, ")).unwrap_or_default();
    let sections: [(&str, &dyn Fn() -> Vec<Finding>); 7] = [
        ("Machine", &|| vec![Finding::good(format!("{name}{}", machine::processor()))]),
        ("Power mode", &|| system::power_mode(is_jetson)),
        ("Groups", &system::groups),
        ("Cameras", &|| video::cameras(is_jetson)),
        ("Loopback", &video::loopback),
        ("Encoders", &video::encoders),
        ("GPU", &|| gpu::findings(is_jetson)),
    ];
    let mut problems = 0;
    for (title, examine) in sections {
        let findings = examine();
        problems += findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count();
        print(title, &findings).context("cannot write the report")?;
    }
    anyhow::ensure!(problems == 0, "{problems} of the findings above need fixing");
    Ok(())
}

fn print(title: &str, findings: &[Finding]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{title}")?;
    for Finding { verdict, text, fix } in findings {
        // A camera chooses its own name, which must not steer the terminal.
        let text = text.lines().map(printable).collect::<Vec<_>>().join("\n           ");
        writeln!(out, "  {:8} {text}", ["ok", "note", "PROBLEM"][*verdict as usize])?;
        fix.iter().try_for_each(|fix| writeln!(out, "           $ {fix}"))?;
    }
    Ok(())
}
