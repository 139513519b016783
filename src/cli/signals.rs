//! Removes an unfinished output when a signal ends the process.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io, ptr, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

/// Makes an output, and sees to it that its temporary file or folder is removed when a signal ends the process.
pub fn guard<T>(make: impl FnOnce() -> anyhow::Result<T>, temporary: fn(&T) -> Option<&Path>) -> anyhow::Result<T> {
    guard_all(make, |output| temporary(output).into_iter().collect())
}

/// The same for several outputs.
pub fn guard_all<T>(
    make: impl FnOnce() -> anyhow::Result<T>,
    temporary: impl FnOnce(&T) -> Vec<&Path>,
) -> anyhow::Result<T> {
    survive_size_limit()?;
    // Signals queue from here on, so none falls between making the file and guarding it.
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|&signal| !ignored(signal)))?;
    let output = make()?;
    let temporary: Vec<_> = temporary(&output).into_iter().map(Path::to_owned).collect();
    thread::spawn(move || {
        for signal in &mut signals {
            // It may be gone already, and nothing else can be done about a failure.
            temporary.iter().for_each(|path| drop(fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))));
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(output)
}

/// From now on a limit on file sizes fails the write, as a full disk does, and doesn't kill.
pub fn survive_size_limit() -> io::Result<()> {
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map(drop)
}

/// Whether the parent asked for a signal to be ignored, as `nohup` does.
fn ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
