//! A daemon that serves HTTP, and curl as its client.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use evenkeel::{Geometry, Layout, PixelFormat};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::common::daemon::{Daemon, LIMIT, eventually};
use crate::common::{evenkeel, succeed, write_shaky_y4m};

pub const CAMERA: &str = "/api/cameras/camera";

pub fn layout() -> Layout {
    Layout::packed(PixelFormat::I420, 192, 108).unwrap()
}

/// A folder with `in.y4m`.
pub fn footage() -> TempDir {
    let folder = tempdir().unwrap();
    write_shaky_y4m(&folder.path().join("in.y4m"), layout(), 90);
    folder
}

/// A `[[camera]]` table that plays `in.y4m`, followed by `more`.
pub fn camera(name: &str, more: &str) -> String {
    format!("[[camera]]\nname = '{name}'\ninput = 'in.y4m'\nbackend = 'cpu'\n{more}\n")
}

pub fn curl(url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["-q", "--silent", "--show-error", "--noproxy", "*", "--max-time", &LIMIT.as_secs().to_string(), url]);
    curl
}

pub struct Station {
    pub daemon: Daemon,
    /// `ADDRESS:PORT`.
    pub address: String,
}

impl Station {
    /// `flags` are split at spaces.
    pub fn in_folder(folder: TempDir, flags: &str) -> Self {
        let mut command = evenkeel();
        command.arg("run").args(flags.split_whitespace());
        let mut daemon = Daemon::launch(command, folder);
        daemon.wait_for("the page is at http://");
        let find = |log: String| Some(log.split_once("the page is at http://")?.1.split_once("/\n")?.0.to_owned());
        Self { address: eventually(|| find(daemon.log())), daemon }
    }

    pub fn playing(flags: &str) -> Self {
        Self::in_folder(footage(), &format!("--http 127.0.0.1:0 --backend cpu --input in.y4m {flags}"))
    }

    pub fn configured(cameras: &str) -> Self {
        let folder = footage();
        fs::write(folder.path().join("evenkeel.toml"), format!("[http]\naddress = '127.0.0.1:0'\n{cameras}")).unwrap();
        Self::in_folder(folder, "--config evenkeel.toml")
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The status code and the body.
    pub fn ask(&self, path: &str, flags: &[&str]) -> (u16, String) {
        let answer = succeed(curl(&self.url(path)).args(["--write-out", "%{http_code}"]).args(flags)).stdout;
        let (body, code) = answer.split_at(answer.len() - 3);
        (str::from_utf8(code).unwrap().parse().unwrap(), String::from_utf8_lossy(body).into())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (code, body) = self.ask(path, &[]);
        assert_eq!(code, 200, "{body}");
        body.parse().unwrap()
    }

    #[track_caller]
    pub fn set(&self, change: &str) -> Value {
        let (code, body) = self.ask(CAMERA, &["--data", change]);
        assert_eq!(code, 200, "{body}");
        body.parse().unwrap()
    }

    /// Waits until the first camera has stabilized this many more frames.
    pub fn let_pass(&self, frames: u64) {
        let count = || self.get("/api/cameras")["cameras"][0]["frames"]["stabilized"].as_u64().unwrap();
        let enough = count() + frames;
        eventually(|| (count() >= enough).then_some(()));
    }

    /// The value of the first sample of a metric.
    pub fn metric(&self, name: &str) -> f64 {
        let (text, start) = (self.ask("/metrics", &[]).1, format!("evenkeel_{name}{{"));
        text.lines().find(|line| line.starts_with(&start)).unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    }

    pub fn ctl(&self, words: &str) -> Command {
        let mut command = evenkeel();
        command.current_dir(&self.daemon.folder).args(["ctl", "--http", &self.address]).args(words.split(' '));
        command
    }

    /// What `evenkeel ctl geometry` prints.
    pub fn geometry(&self) -> impl Iterator<Item = Geometry> + use<> {
        let mut reader = Running(self.ctl("geometry").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        BufReader::new(reader.0.stdout.take().unwrap()).lines().map(move |line| {
            let _ = &reader;
            line.unwrap().parse().unwrap()
        })
    }
}

/// A process that ends with the test.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn printed(command: &mut Command) -> String {
    String::from_utf8(succeed(command).stdout).unwrap()
}
