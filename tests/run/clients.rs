//! RTSP clients that misbehave, beside one that must lose nothing.

use std::io::{Read, Write};
use std::net::Shutdown;

use nix::sys::signal::Signal;
use rand::{Rng, SeedableRng};

use crate::client::{Client, TCP};
use crate::common::count;
use crate::common::daemon::{Daemon, eventually};
use crate::numbered::{Source, start};
use crate::viewer::Viewer;

struct Scene {
    daemon: Daemon,
    source: Source,
    /// Clients that behave.
    viewers: Vec<Viewer>,
}

impl Scene {
    fn new(settings: &str) -> Self {
        let (daemon, source) = start(settings);
        let mut scene = Self { daemon, source, viewers: Vec::new() };
        scene.add_viewers(1, "tcp");
        scene
    }

    fn add_viewers(&mut self, count: usize, transport: &str) {
        self.viewers.extend((0..count).map(|_| self.source.viewer(&self.daemon, transport)));
    }

    fn settle(&self, frames: u32) {
        let number = self.source.clock.now() + frames;
        self.viewers.iter().for_each(|viewer| viewer.wait_for(number));
    }

    fn finish(self) -> String {
        self.settle(20);
        let log = self.daemon.stop(Signal::SIGTERM);
        self.viewers.iter().for_each(|viewer| viewer.assert_lost_nothing(&log));
        log
    }
}

#[test]
fn a_client_that_stops_reading_costs_the_others_nothing_and_holds_no_more_memory() {
    let scene = Scene::new("bitrate = 6000\n");
    let _stuck = Client::play(&scene.daemon.address, TCP);
    scene.settle(60);
    let before = scene.daemon.usage("RssAnon");
    // About 4 MB of video.
    scene.settle(180);
    let growth = scene.daemon.usage("RssAnon").saturating_sub(before);
    assert!(growth < 2000, "{growth} kB");
    assert!(count(&scene.finish(), "rtsp.withheld") > 100);
}

#[test]
fn twenty_clients_get_every_frame() {
    let mut scene = Scene::new("bitrate = 200\n");
    scene.add_viewers(10, "udp");
    scene.add_viewers(9, "tcp");
    scene.settle(60);
    scene.finish();
}

#[test]
fn a_client_too_many_is_refused_until_another_leaves() {
    let scene = Scene::new("bitrate = 100\n");
    let address = &scene.daemon.address;
    let mut clients: Vec<_> = (1..32).map(|_| Client::play(address, TCP)).collect();
    assert_eq!(Client::connect(address).ask("DESCRIBE"), "RTSP/1.0 503 Service Unavailable");
    clients.pop();
    eventually(|| Client::connect(address).ask("DESCRIBE").contains("200").then_some(()));
    drop(clients);
    scene.finish();
}

#[test]
fn two_hundred_reconnects_leave_memory_and_descriptors_flat() {
    let scene = Scene::new("bitrate = 200\n");
    let daemon = &scene.daemon;
    let descriptors = daemon.descriptors();
    let visit = |manner: usize| {
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let udp = format!("RTP/AVP;unicast;client_port={0}-{0}", socket.local_addr().unwrap().port());
        match manner % 5 {
            0 => drop(Client::play(&daemon.address, TCP)),
            1 => drop(Client::play(&daemon.address, &udp)),
            2 => assert!(Client::play(&daemon.address, TCP).ask("TEARDOWN").contains("200")),
            3 => assert!(Client::play(&daemon.address, &udp).ask("TEARDOWN").contains("200")),
            _ => assert!(Client::connect(&daemon.address).ask("DESCRIBE").contains("200")),
        }
    };
    let memory = [40, 200].map(|visits| {
        (0..visits).for_each(visit);
        eventually(|| (daemon.descriptors() <= descriptors + 2).then_some(()));
        daemon.usage("RssAnon")
    });
    println!("{descriptors} descriptors, then {}; {memory:?} kB", daemon.descriptors());
    assert!(memory[1] < memory[0] + 3000, "{memory:?} kB");
    scene.finish();
}

#[test]
fn malformed_requests_are_turned_away() {
    let scene = Scene::new("bitrate = 200\n");
    let (address, descriptors) = (&scene.daemon.address, scene.daemon.descriptors());
    let url = format!("rtsp://{address}/stabilized");
    let mut noise = vec![0; 20_000];
    rand_pcg::Pcg64Mcg::seed_from_u64(1).fill_bytes(&mut noise);
    let texts = [
        "\r\n\r\n".into(),
        "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".into(),
        "DESCRIBE\r\n\r\n".into(),
        "$\0\u{7f}\u{7f}short".into(),
        format!("DESCRIBE {url} RTSP/9.9\r\nCSeq: 1\r\n\r\n"),
        format!("DESCRIBE {url}/../%00 RTSP/1.0\r\nCSeq: x\r\nno colon\r\n\r\n"),
        format!("DESCRIBE {url}{} RTSP/1.0\r\nCSeq: 1\r\n\r\n", "a".repeat(100_000)),
        format!("PLAY {url} RTSP/1.0\r\nCSeq: 1\r\nSession: none\r\n\r\n"),
        format!("SETUP {url}/stream=0 RTSP/1.0\r\nCSeq: 1\r\nTransport: ;;=\r\n\r\n"),
        format!("SETUP {url}/stream=9 RTSP/1.0\r\nCSeq: 1\r\nTransport: {TCP}\r\n\r\n"),
        format!("ANNOUNCE {url} RTSP/1.0\r\nCSeq: 1\r\nContent-Type: application/sdp\r\nContent-Length: 3\r\n\r\nv=0"),
        format!("SET_PARAMETER {url} RTSP/1.0\r\nCSeq: 1\r\nContent-Length: 2000000000\r\n\r\n"),
        format!("DESCRIBE {url} RTSP/1.0\r\nCSeq"),
    ];
    for request in texts.map(String::into_bytes).into_iter().chain([noise]) {
        let (mut socket, mut answer) = (Client::connect(address).socket, Vec::new());
        // The server may hang up at any point.
        let _ = socket.write_all(&request);
        scene.settle(2);
        let _ = socket.shutdown(Shutdown::Write).and_then(|()| socket.read_to_end(&mut answer));
        let answer = String::from_utf8_lossy(&answer);
        assert!(!answer.contains("Session:"), "{answer}");
    }
    eventually(|| (scene.daemon.descriptors() <= descriptors + 2).then_some(()));
    assert!(Client::play(address, TCP).ask("TEARDOWN").contains("200"));
    scene.finish();
}
