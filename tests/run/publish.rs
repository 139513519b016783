//! Publishing, to GStreamer's server and to MediaMTX.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread;

use gstreamer_rtsp_server::prelude::*;
use gstreamer_rtsp_server::{self as rtsp, glib};
use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::common::daemon::eventually;
use crate::common::ffmpeg;
use crate::numbered::{Clock, numbers_in, start};
use crate::viewer::{DECODER, Viewer};

pub fn output(url: &str) -> String {
    format!("[[camera.output.publish]]\nurl = '{url}'\npicture = 'raw'\n")
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// RTSP over TCP on loopback, and nothing else. Anyone may read, and `drone:tail-wind` may publish.
pub struct MediaMtx(Child, #[allow(dead_code)] TempDir);

impl MediaMtx {
    pub fn start(port: u16) -> Option<Self> {
        let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("build/mediamtx/bin/mediamtx");
        if !program.exists() {
            println!("NOT RUN: this needs MediaMTX, which `make mediamtx` installs where micromamba is at hand");
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        let settings = format!(
            "{{rtspAddress: '127.0.0.1:{port}', rtspTransports: [tcp], rtmp: no, hls: no, webrtc: no, srt: no, \
             authInternalUsers: [{{user: any, permissions: [{{action: read}}]}}, \
             {{user: drone, pass: tail-wind, permissions: [{{action: publish}}]}}], paths: {{all_others: {{}}}}}}"
        );
        fs::write(folder.path().join("mediamtx.yml"), settings).unwrap();
        let log = File::create(folder.path().join("log")).unwrap();
        let server = Self(Command::new(program).current_dir(&folder).stdout(log).spawn().unwrap(), folder);
        eventually(|| TcpStream::connect(("127.0.0.1", port)).ok());
        Some(server)
    }
}

impl Drop for MediaMtx {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs a server that takes `/drone`, until it has decoded some frames. Returns their numbers.
fn receive(port: u16, clock: &Clock) -> Vec<u32> {
    let (server, factory, viewer) =
        (rtsp::RTSPServer::new(), rtsp::RTSPMediaFactory::new(), Arc::new(Viewer::default()));
    server.set_address("127.0.0.1");
    server.set_service(&port.to_string());
    factory.set_transport_mode(rtsp::RTSPTransportMode::RECORD);
    factory.set_latency(0);
    factory.set_launch(&format!("( {DECODER} )"));
    let shared = (viewer.clone(), clock.clone());
    factory.connect_media_configure(move |_, media| shared.0.watch(media.element().downcast_ref().unwrap(), &shared.1));
    server.mount_points().unwrap().add_factory("/drone", factory);
    let main_loop = glib::MainLoop::new(Some(&glib::MainContext::new()), false);
    let listening = server.create_source(rtsp::gio::Cancellable::NONE).unwrap();
    listening.attach(Some(&main_loop.context()));
    let running = main_loop.clone();
    let thread = thread::spawn(move || running.run());
    eventually(|| (viewer.seen().len() >= 30).then_some(()));
    listening.destroy();
    server.client_filter(Some(&mut |_, _| rtsp::RTSPFilterResult::Remove));
    main_loop.quit();
    thread.join().unwrap();
    viewer.numbers()
}

#[test]
fn a_dead_or_silent_server_costs_only_its_own_output_which_recovers() {
    let port = free_port();
    let url = format!("rtsp://127.0.0.1:{port}/drone");
    let (mut daemon, source) = start(&format!("{}bitrate = 300\n", output(&url)));
    let viewer = source.viewer(&daemon, "tcp");
    daemon.wait_for(&format!("publish to {url}: "));
    let descriptors = daemon.descriptors();
    for round in 1..=2 {
        // It takes connections, and never answers.
        let silent = eventually(|| TcpListener::bind(("127.0.0.1", port)).ok());
        let held = [silent.accept().unwrap(), silent.accept().unwrap()];
        drop((silent, held));

        let begun = source.clock.now();
        assert!(receive(port, &source.clock)[0] + 15 > begun, "nothing stale is sent");
        eventually(|| (daemon.log().matches("the publish output is back").count() >= round).then_some(()));
    }
    eventually(|| (daemon.descriptors() <= descriptors + 2).then_some(()));
    let log = daemon.stop(Signal::SIGTERM);
    viewer.assert_lost_nothing(&log);
}

#[test]
fn mediamtx_serves_what_is_published_with_the_right_password_and_after_its_restart() {
    let port = free_port();
    let Some(mut server) = MediaMtx::start(port) else { return };
    let url = |login: &str, path: &str| format!("rtsp://{login}127.0.0.1:{port}/{path}");
    let (mut daemon, source) = start(&format!(
        "{}bitrate = 300\n{}bitrate = 300\ncodec = 'h265'\n{}",
        output(&url("drone:tail%2Dwind@", "h264?token=cross-wind")),
        output(&url("drone:tail-wind@", "h265")),
        output(&url("drone:head-wind@", "refused?token=cross-wind")),
    ));
    daemon.wait_for("wants another user name and password");
    for _ in 0..2 {
        for path in ["h264", "h265"] {
            let begun = source.clock.now();
            eventually(|| {
                let mut player = ffmpeg();
                player.args(["-rtsp_transport", "tcp", "-probesize", "32", "-i", &url("", path), "-frames:v", "3"]);
                let played = player.args(["-pix_fmt", "gray", "-f", "rawvideo", "-"]).output().unwrap();
                numbers_in(&played.stdout).pop().filter(|&number| number >= begun)
            });
        }
        drop(server);
        server = MediaMtx::start(port).unwrap();
    }
    let log = daemon.stop(Signal::SIGTERM);
    assert!(!log.contains("wind"), "{log}");
}
