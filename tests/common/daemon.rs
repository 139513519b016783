//! A running `evenkeel run`, and ffmpeg as its RTSP client. Everything stays on loopback.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use evenkeel::Frame;
use nix::sys::signal::Signal;
use tempfile::{TempDir, tempdir};

use super::{evenkeel, ffmpeg, read_frames, succeed};

/// Only ends a hang.
pub const LIMIT: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match poll() {
            Some(found) => return found,
            None => assert!(start.elapsed() < LIMIT, "gave up waiting"),
        }
        thread::sleep(Duration::from_millis(50));
    }
}

pub struct Daemon {
    /// Its standard input is a pipe.
    pub process: Child,
    /// Its working folder.
    pub folder: TempDir,
    /// `ADDRESS:PORT` of its first RTSP output, once [`Self::serving`] has found it.
    pub address: String,
}

impl Daemon {
    pub fn launch(mut command: Command, folder: TempDir) -> Self {
        let log = File::create(folder.path().join("log")).unwrap();
        let process = command.current_dir(&folder).stdin(Stdio::piped()).stderr(log).spawn().unwrap();
        Self { process, folder, address: String::new() }
    }

    pub fn configured(toml: &str) -> Self {
        let (mut command, folder) = (evenkeel(), tempdir().unwrap());
        fs::write(folder.path().join("evenkeel.toml"), toml).unwrap();
        command.args(["run", "--config", "evenkeel.toml"]);
        Self::launch(command, folder)
    }

    pub fn spawn(input: impl AsRef<Path>, flags: &[&str]) -> Self {
        let mut command = evenkeel();
        command.args(["run", "--backend", "cpu", "--rtsp", "127.0.0.1:0", "--input"]).arg(input.as_ref()).args(flags);
        Self::launch(command, tempdir().unwrap())
    }

    pub fn serve(input: impl AsRef<Path>, flags: &[&str]) -> Self {
        Self::spawn(input, flags).serving()
    }

    pub fn serving(mut self) -> Self {
        self.wait_for("kbit/s");
        let log = self.wait_for("serving rtsp://");
        self.address = log.split_once("serving rtsp://").unwrap().1.split_once('/').unwrap().0.into();
        self
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn wait_for(&mut self, words: &str) -> String {
        eventually(|| {
            assert_eq!(self.process.try_wait().unwrap(), None, "{}", self.log());
            Some(self.log()).filter(|log| log.contains(words))
        })
    }

    /// ffmpeg, about to read the stream. `login` is empty, or `USER:PASSWORD@`.
    pub fn player(&self, transport: &str, login: &str) -> Command {
        // ffmpeg's own `-timeout` makes version 4 a server.
        let mut player = Command::new("timeout");
        player.args(["--signal=KILL", &LIMIT.as_secs().to_string(), "ffmpeg"]).args(ffmpeg().get_args());
        player.args(["-rtsp_transport", transport, "-probesize", "32"]);
        player.args(["-i", &format!("rtsp://{login}{}/stabilized", self.address), "-vsync", "passthrough"]);
        player
    }

    /// Decodes some frames, none of which may be damaged.
    pub fn watch(&self, transport: &str, login: &str, frames: usize) -> Vec<Frame> {
        let file = tempfile::Builder::new().suffix(".y4m").tempfile().unwrap();
        let mut player = self.player(transport, login);
        player.args(["-vf", "setpts=N/TB", "-frames:v", &frames.to_string()]);
        let played = succeed(player.arg(file.path()));
        assert_eq!(String::from_utf8_lossy(&played.stderr), "");
        read_frames(file.path())
    }

    /// The first frame that is "no signal", or the first that isn't.
    pub fn first_frame(&self, blank: bool) -> Frame {
        eventually(|| self.watch("tcp", "", 3).into_iter().find(|frame| is_blank(frame) == blank))
    }

    /// Returns the log, once the daemon has ended well.
    pub fn stop(mut self, signal: Signal) -> String {
        self.signal(signal);
        let status = eventually(|| self.process.try_wait().unwrap());
        let log = self.log();
        assert!(status.success() && !log.contains("CRITICAL") && !log.contains("panicked"), "{status}: {log}");
        log
    }

    /// The local address of each socket, in the kernel's notation.
    pub fn sockets(&self, table: &str) -> Vec<String> {
        let links = fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap();
        let own: HashSet<_> = links.filter_map(|link| fs::read_link(link.ok()?.path()).ok()).collect();
        let table = fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default();
        let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| own.contains(Path::new(&format!("socket:[{}]", row[9])))).map(|row| row[1].into()).collect()
    }

    pub fn signal(&self, signal: Signal) {
        super::signal(&self.process, signal);
    }

    /// One figure from the first camera's counts, as they are now.
    pub fn count(&self, name: &str) -> u64 {
        let seen = self.log().len();
        eventually(|| {
            self.signal(Signal::SIGUSR1);
            let line = self.log()[seen..].split_once("running: ")?.1.split_once('\n')?.0.to_owned();
            Some(super::count(&format!("stopped: {line}"), name))
        })
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap().count()
    }

    /// A line of /proc/PID/status, such as `RssAnon` in kB, or `Threads`.
    pub fn usage(&self, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().nth(1)?.parse().ok()).unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn is_blank(frame: &Frame) -> bool {
    frame.rows(0).last().unwrap().iter().all(|level| level.abs_diff(32) < 8)
}
