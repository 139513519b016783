//! `evenkeel run`, with ffmpeg as its RTSP client. Everything stays on loopback. tests/v4l2.rs has the cameras.

#![cfg(feature = "gstreamer")]

mod common;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use common::{count, evenkeel, fail, ffmpeg, read_frames, succeed, write_shaky_y4m};
use evenkeel::{Frame, Layout, PixelFormat};
use tempfile::{TempDir, tempdir};

/// Only ends a hang.
const LIMIT: Duration = Duration::from_secs(120);

#[track_caller]
fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match poll() {
            Some(found) => return found,
            None => assert!(start.elapsed() < LIMIT, "gave up waiting"),
        }
        thread::sleep(Duration::from_millis(50));
    }
}

struct Daemon {
    process: Child,
    folder: TempDir,
    /// `ADDRESS:PORT`.
    address: String,
}

impl Daemon {
    fn spawn(input: impl AsRef<Path>, flags: &[&str]) -> Self {
        let folder = tempdir().unwrap();
        let mut command = evenkeel();
        command.args(["run", "--rtsp", "127.0.0.1:0", "--input"]).arg(input.as_ref()).args(flags);
        let process = command.stderr(File::create(folder.path().join("log")).unwrap()).spawn().unwrap();
        Self { process, folder, address: String::new() }
    }

    fn serve(input: impl AsRef<Path>, flags: &[&str]) -> Self {
        let mut daemon = Self::spawn(input, flags);
        let log = daemon.wait_for("/stabilized");
        daemon.address = log.split_once("rtsp://").unwrap().1.split_once('/').unwrap().0.into();
        daemon
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    fn wait_for(&mut self, words: &str) -> String {
        eventually(|| {
            assert_eq!(self.process.try_wait().unwrap(), None, "{}", self.log());
            Some(self.log()).filter(|log| log.contains(words))
        })
    }

    /// ffmpeg, about to read the stream. `login` is empty, or `USER:PASSWORD@`.
    fn player(&self, transport: &str, login: &str) -> Command {
        let mut player = ffmpeg();
        player.args(["-rtsp_transport", transport, "-timeout", &LIMIT.as_micros().to_string(), "-probesize", "32"]);
        player.args(["-i", &format!("rtsp://{login}{}/stabilized", self.address), "-vsync", "passthrough"]);
        player
    }

    /// Decodes some frames, none of which may be damaged.
    fn watch(&self, transport: &str, login: &str, frames: usize) -> Vec<Frame> {
        let file = tempfile::Builder::new().suffix(".y4m").tempfile().unwrap();
        let mut player = self.player(transport, login);
        player.args(["-vf", "setpts=N/TB", "-frames:v", &frames.to_string()]);
        let played = succeed(player.arg(file.path()));
        assert_eq!(String::from_utf8_lossy(&played.stderr), "");
        read_frames(file.path())
    }

    /// The first frame that is "no signal", or the first that isn't.
    fn first_frame(&self, blank: bool) -> Frame {
        eventually(|| self.watch("tcp", "", 3).into_iter().find(|frame| is_blank(frame) == blank))
    }

    /// Returns the log, once the daemon has ended well.
    fn stop(mut self, signal: i32) -> String {
        // SAFETY: this only sends a signal, to our own child, which has not been waited for.
        unsafe { libc::kill(self.process.id() as i32, signal) };
        let status = eventually(|| self.process.try_wait().unwrap());
        let log = self.log();
        assert!(status.success() && !log.contains("CRITICAL") && !log.contains("panicked"), "{status}: {log}");
        log
    }

    /// The local address of each socket, in the kernel's notation.
    fn sockets(&self, table: &str) -> Vec<String> {
        let links = fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap();
        let own: HashSet<_> = links.filter_map(|link| fs::read_link(link.ok()?.path()).ok()).collect();
        let table = fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default();
        let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| own.contains(Path::new(&format!("socket:[{}]", row[9])))).map(|row| row[1].into()).collect()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn is_blank(frame: &Frame) -> bool {
    frame.rows(0).last().unwrap().iter().all(|level| level.abs_diff(32) < 8)
}

/// Asks for the stream with a given transport, and then reads no more.
fn play_by_hand(daemon: &Daemon, transport: &str) -> TcpStream {
    let mut socket = TcpStream::connect(&daemon.address).unwrap();
    socket.set_read_timeout(Some(LIMIT)).unwrap();
    let mut ask = |method: &str, path: &str, header: String| {
        let request = format!("{method} rtsp://{}{path} RTSP/1.0\r\nCSeq: 1\r\n{header}\r\n\r\n", daemon.address);
        socket.write_all(request.as_bytes()).unwrap();
        let lines = BufReader::with_capacity(1, &socket).lines().map(Result::unwrap);
        let answer: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        assert_eq!(answer[0], "RTSP/1.0 200 OK");
        answer
    };
    let answer = ask("SETUP", "/stabilized/stream=0", format!("Transport: {transport}"));
    let session = answer.into_iter().find(|line| line.starts_with("Session:")).unwrap();
    ask("PLAY", "/stabilized", session.split(';').next().unwrap().into());
    socket
}

fn clip(folder: &TempDir, format: PixelFormat, width: usize, height: usize) -> PathBuf {
    let path = folder.path().join("clip.y4m");
    write_shaky_y4m(&path, Layout::packed(format, width, height).unwrap(), 6);
    path
}

#[test]
fn ffmpeg_plays_over_tcp_and_udp_with_the_right_credentials_only() {
    let folder = tempdir().unwrap();
    let (input, credentials) = (folder.path().join("ramps.y4m"), folder.path().join("credentials"));
    let ramps = "nullsrc=s=160x96:r=10:d=0.3,format=yuv420p,geq=lum=50+X+9*mod(floor(Y/8)\\,2):cb=90:cr=170";
    succeed(ffmpeg().args(["-f", "lavfi", "-i", ramps, "-color_range", "pc"]).arg(&input));
    fs::write(&credentials, "pilot:tail-wind\n").unwrap();
    let daemon = Daemon::serve(&input, &["--crop", "0.7", "--credentials-file", credentials.to_str().unwrap()]);

    thread::scope(|scope| {
        for transport in ["tcp", "udp"] {
            let daemon = &daemon;
            scope.spawn(move || {
                // More frames than the file has.
                let frames = daemon.watch(transport, "pilot:tail-wind@", 12);
                let frame = frames.iter().rfind(|frame| !is_blank(frame)).unwrap();
                assert_eq!((frames.len(), frame.layout().to_string()), (12, "160x96 I420".into()));
                assert!(frame.colour.full_range);
                let row = frame.rows(0).nth(60).unwrap();
                assert!((row[150] - row[10]).abs_diff(98) <= 8, "140 pixels should show 0.7 of their ramp: {row:?}");
                assert!(frame.plane(1)[3000].abs_diff(90) <= 2 && frame.plane(2)[3000].abs_diff(170) <= 2);
                assert!(frame.plane(0)[0] < 45, "a replay has its badge");
            });
        }
    });
    for login in ["", "pilot:head-wind@", "guest:tail-wind@"] {
        let refusal = daemon.player("tcp", login).args(["-frames:v", "1", "-f", "null", "-"]).output().unwrap();
        assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains("401"), "{refusal:?}");
    }
    let log = daemon.stop(libc::SIGTERM);
    assert!(!log.contains("-wind"), "{log}");
    assert!(count(&log, "captured") > 3 && count(&log, "outages") == 0 && count(&log, "rtsp.written") > 0, "{log}");
}

#[test]
fn rtp_stays_on_the_servers_address_and_goes_only_to_the_client() {
    let folder = tempdir().unwrap();
    let daemon = Daemon::serve(clip(&folder, PixelFormat::I420, 64, 48), &[]);
    let own = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = own.local_addr().unwrap().port();
    let other = UdpSocket::bind(("127.0.0.2", port)).unwrap();
    let _client = play_by_hand(&daemon, &format!("RTP/AVP;unicast;destination=127.0.0.2;client_port={port}-{port}"));

    own.set_read_timeout(Some(LIMIT)).unwrap();
    (0..20).for_each(|_| assert!(own.recv(&mut [0; 2000]).unwrap() <= 1200));
    other.set_nonblocking(true).unwrap();
    assert!(other.recv(&mut [0; 2000]).is_err());
    let sockets = ["tcp", "tcp6", "udp", "udp6"].map(|table| daemon.sockets(table)).concat();
    assert!(sockets.len() >= 4 && sockets.iter().all(|local| local.starts_with("0100007F:")), "{sockets:?}");
    daemon.stop(libc::SIGTERM);
}

#[test]
fn a_client_that_stops_reading_holds_up_neither_the_others_nor_the_stop() {
    let folder = tempdir().unwrap();
    let input = folder.path().join("noise.y4m");
    let noise = "color=gray:s=320x240:r=15:d=0.4,noise=alls=60:allf=t";
    succeed(ffmpeg().args(["-f", "lavfi", "-i", noise]).arg(&input));
    let daemon = Daemon::serve(&input, &["--bitrate", "20000"]);
    let _stuck = play_by_hand(&daemon, "RTP/AVP/TCP;unicast;interleaved=0-1");
    // These frames are several times what the socket can hold.
    assert_eq!(daemon.watch("tcp", "", 45).len(), 45);
    let log = daemon.stop(libc::SIGTERM);
    assert!(count(&log, "rtsp.withheld") > 0, "{log}");
}

#[test]
fn clients_that_hang_up_leave_nothing_behind() {
    let folder = tempdir().unwrap();
    let daemon = Daemon::serve(clip(&folder, PixelFormat::I420, 32, 32), &[]);
    // More than may watch at once.
    for _ in 0..40 {
        drop(play_by_hand(&daemon, "RTP/AVP/TCP;unicast;interleaved=0-1"));
    }
    eventually(|| (fs::read_dir(format!("/proc/{}/fd", daemon.process.id())).unwrap().count() < 30).then_some(()));
    daemon.stop(libc::SIGTERM);
}

#[test]
fn odd_and_tiny_sizes_stream_in_every_format() {
    let cases = [
        (PixelFormat::I444, 17, 19),
        (PixelFormat::I420, 50, 99),
        (PixelFormat::I422, 16, 16),
        (PixelFormat::Grey, 62, 34),
    ];
    for (format, width, height) in cases {
        let folder = tempdir().unwrap();
        let daemon = Daemon::serve(clip(&folder, format, width, height), &[]);
        let frame = daemon.first_frame(false);
        assert_eq!(*frame.layout(), Layout::packed(PixelFormat::I420, width & !1, height & !1).unwrap());
        assert!(frame.plane(1).iter().all(|level| level.abs_diff(128) < 32), "padding would show as green");
        daemon.stop(libc::SIGTERM);
    }
}

#[test]
fn the_simulator_streams_until_an_interrupt() {
    let daemon = Daemon::serve("sim", &["--size", "96x64", "--fps", "10"]);
    assert_eq!(daemon.first_frame(false).layout().to_string(), "96x64 I420");
    assert!(count(&daemon.stop(libc::SIGINT), "stabilized") > 0);
}

#[test]
fn an_input_that_vanishes_shows_no_signal_and_comes_back() {
    let folder = tempdir().unwrap();
    let (input, away) = (folder.path().join("clip.mp4"), folder.path().join("away"));
    succeed(ffmpeg().arg("-i").arg(clip(&folder, PixelFormat::I420, 128, 48)).arg(&input));
    let mut daemon = Daemon::serve(&input, &[]);
    daemon.first_frame(false);
    fs::rename(&input, &away).unwrap();
    daemon.wait_for("No such file");
    daemon.first_frame(true);
    fs::rename(&away, &input).unwrap();
    daemon.wait_for("is back");
    daemon.first_frame(false);
    assert_eq!(count(&daemon.stop(libc::SIGTERM), "outages"), 1);
}

#[test]
fn a_stop_is_heard_while_the_input_is_still_opening() {
    let folder = tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    succeed(Command::new("mkfifo").arg(&pipe));
    let daemon = Daemon::spawn(&pipe, &[]);
    // This returns when the daemon has opened the other end.
    let _silent = File::create(&pipe).unwrap();
    assert_eq!(daemon.stop(libc::SIGTERM), "");
}

#[test]
fn what_is_wrong_at_the_start_is_one_line_of_error() {
    let folder = tempdir().unwrap();
    clip(&folder, PixelFormat::I420, 32, 32);
    fs::write(folder.path().join("empty"), "").unwrap();
    fs::write(folder.path().join("notes"), "tail-wind").unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let in_use = format!("--input clip.y4m --rtsp {}", taken.local_addr().unwrap());
    let cases = [
        ("--input no-such-camera", "\"no-such-camera\": No such file"),
        ("--input /dev/null", "not a V4L2 device"),
        ("--input empty", "it is empty"),
        ("--input rtsp://pilot:tail-wind@127.0.0.1/", "the input is a URL"),
        ("--input clip.y4m --size 64x64", "its own size and rate"),
        ("--input sim --size 9x99999", "from 16 to 8192"),
        ("--input sim --size big", "1280x720"),
        ("--input sim --fps 0", "fps is 0"),
        ("--input sim --bitrate 1", "it is 1, but"),
        ("--input clip.y4m --loopback notes", "not a V4L2 device"),
        ("--input clip.y4m --loopback missing", "module loaded?"),
        ("--input clip.y4m --rtsp pilot:tail-wind@127.0.0.1:1", "an IP address and a port"),
        ("--input clip.y4m --credentials-file notes", "USER:PASSWORD"),
        ("--input clip.y4m --credentials-file pilot:tail-wind", "cannot be read"),
        (&in_use, "already in use"),
        // The input is unusable, so that nothing would be bound even if the refusal were missing.
        ("--input empty --rtsp 0.0.0.0:8554", "--credentials-file FILE, or --anonymous"),
        ("--input empty --rtsp [::]:8554", "--anonymous"),
        ("--input empty --rtsp 0.0.0.0:8554 --anonymous", "it is empty"),
    ];
    for (flags, cause) in cases {
        let line = fail(evenkeel().current_dir(&folder).arg("run").args(flags.split(' ')), cause);
        assert!(!line.contains("tail-wind"), "{line}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("notes")).unwrap(), "tail-wind");
    assert!(!folder.path().join("missing").exists());
}
