//! What goes to standard error: the log, one line for an error, and a progress bar where there is a terminal.

use std::fmt;
use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, format};
use tracing_subscriber::registry::LookupSpan;

/// Draws only on a terminal. Log lines go through it, so that they do not tear a bar.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Sends the log to standard error.
pub fn start_log() {
    tracing_subscriber::fmt().event_format(Plain).with_writer(|| AboveBars).init();
}

/// Prints an error on one line, whatever its message holds.
pub fn report(message: &str) {
    let lines: Vec<_> = message.split(char::is_control).map(str::trim).filter(|line| !line.is_empty()).collect();
    // With standard error closed there is nobody left to tell.
    let _ = AboveBars.write_all(format!("error: {}\n", lines.join(" ")).as_bytes());
}

/// With escapes for whatever could begin another line or steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|sign| if sign.is_control() { sign.escape_debug().to_string() } else { sign.into() }).collect()
}

/// A bar that counts frames, up to `total` if that is known. Unless it is finished, dropping it wipes it.
pub fn progress_bar(total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => "{wide_bar} {pos}/{len} frames, {rate} fps, {eta} left",
        None => "{pos} frames, {rate} fps, {elapsed}",
    };
    let rate = |state: &ProgressState, out: &mut dyn fmt::Write| _ = write!(out, "{:.0}", state.per_sec());
    let style = ProgressStyle::with_template(template).expect("the template is valid").with_key("rate", rate);
    let bar = ProgressBar::with_draw_target(total, indicatif::ProgressDrawTarget::hidden());
    BARS.add(bar.with_style(style).with_finish(ProgressFinish::AndClear))
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `warning: message`, as compilers write it. The journal adds its own times.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<S, N>, mut out: format::Writer, event: &Event) -> fmt::Result {
        match *event.metadata().level() {
            Level::ERROR => out.write_str("error: ")?,
            Level::WARN => out.write_str("warning: ")?,
            _ => {}
        }
        let mut message = String::new();
        context.format_fields(format::Writer::new(&mut message), event)?;
        writeln!(out, "{}", printable(&message))
    }
}
