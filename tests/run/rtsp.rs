//! What RTSP clients get.

use std::net::UdpSocket;
use std::{fs, thread};

use evenkeel::{Layout, PixelFormat};
use nix::sys::signal::Signal;
use tempfile::tempdir;

use crate::client::Client;
use crate::clip;
use crate::common::daemon::{Daemon, LIMIT, eventually, is_blank};
use crate::common::{count, ffmpeg, read_frames, succeed};

#[test]
fn ffmpeg_plays_over_tcp_and_udp_with_the_right_credentials_only() {
    let folder = tempdir().unwrap();
    let (input, credentials) = (folder.path().join("ramps.y4m"), folder.path().join("credentials"));
    let ramps = "nullsrc=s=160x96:r=10:d=0.3,format=yuv420p,geq=lum=50+X+9*mod(floor(Y/8)\\,2):cb=90:cr=170";
    let ramps = format!("{ramps},setrange=pc");
    succeed(ffmpeg().args(["-f", "lavfi", "-i", &ramps, "-color_range", "pc"]).arg(&input));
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
    let log = daemon.stop(Signal::SIGTERM);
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
    let _client =
        Client::play(&daemon.address, &format!("RTP/AVP;unicast;destination=127.0.0.2;client_port={port}-{port}"));

    own.set_read_timeout(Some(LIMIT)).unwrap();
    (0..20).for_each(|_| assert!(own.recv(&mut [0; 2000]).unwrap() <= 1200));
    other.set_nonblocking(true).unwrap();
    assert!(other.recv(&mut [0; 2000]).is_err());
    let sockets = ["tcp", "tcp6", "udp", "udp6"].map(|table| daemon.sockets(table)).concat();
    assert!(sockets.len() >= 4 && sockets.iter().all(|local| local.starts_with("0100007F:")), "{sockets:?}");
    daemon.stop(Signal::SIGTERM);
}

#[test]
fn odd_and_tiny_sizes_stream_in_every_format() {
    let cases = [
        (PixelFormat::I444, 17, 19),
        (PixelFormat::I420, 50, 99),
        (PixelFormat::I422, 16, 24),
        (PixelFormat::I422, 98, 16),
        (PixelFormat::Grey, 62, 34),
    ];
    for (format, width, height) in cases {
        let folder = tempdir().unwrap();
        let daemon = Daemon::serve(clip(&folder, format, width, height), &[]);
        let frame = daemon.first_frame(false);
        assert_eq!(*frame.layout(), Layout::packed(PixelFormat::I420, width & !1, height & !1).unwrap());
        assert!(frame.plane(1).iter().all(|level| level.abs_diff(128) < 32), "padding would show as green");
        daemon.stop(Signal::SIGTERM);
    }
}

#[test]
fn cameras_share_a_port_and_each_stream_has_its_own_picture_size_and_codec() {
    let folder = tempdir().unwrap();
    let [wide, tall] = [("wide", "1600x400"), ("tall", "64x128")].map(|(name, size)| {
        // A white frame around grey, which only the raw picture shows whole.
        let (path, source) = (folder.path().join(format!("{name}.y4m")), format!("color=gray:s={size}:r=5:d=0.4"));
        succeed(ffmpeg().args(["-f", "lavfi", "-i", &source, "-vf", "drawbox=c=white:t=6"]).arg(&path));
        path
    });
    let daemon = Daemon::configured(&format!(
        "[[camera]]\nname = 'wide'\ninput = {wide:?}\nbackend = 'cpu'\n\
         [camera.output.rtsp]\naddress = '0'\n\
         [[camera]]\nname = 'tall'\ninput = {tall:?}\nbackend = 'cpu'\ncrop = 0.7\n\
         [[camera.output.rtsp]]\naddress = '0'\ncodec = 'h265'\n\
         [[camera.output.rtsp]]\naddress = '0'\npicture = 'raw'\nsize = '256x128'\npath = 'side/view'\n"
    ));
    let mut daemon = daemon.serving();
    daemon.wait_for("/side/view");
    let see = |path: &str, transport: &str| {
        eventually(|| {
            let (url, file) = (format!("rtsp://{}{path}", daemon.address), folder.path().join("seen.y4m"));
            let mut player = ffmpeg();
            player.args(["-v", "info", "-rtsp_transport", transport, "-probesize", "32", "-i", &url, "-frames:v", "1"]);
            let said = String::from_utf8(succeed(player.arg(&file)).stderr).unwrap();
            read_frames(&file).pop().filter(|frame| !is_blank(frame)).map(|frame| (frame, said))
        })
    };
    for path in ["/stabilized", "/wide/stabilized"] {
        let (frame, said) = see(path, "tcp");
        assert!(frame.layout().to_string() == "1280x320 I420" && said.contains("Video: h264"), "{frame:?}: {said}");
    }
    for transport in ["tcp", "udp"] {
        let (frame, said) = see("/tall/stabilized", transport);
        assert!(frame.layout().to_string() == "64x128 I420" && said.contains("Video: hevc"), "{frame:?}: {said}");
        assert!(frame.rows(0).nth(64).unwrap().iter().all(|level| level.abs_diff(126) < 10), "it is cropped");
    }
    let (frame, _) = see("/side/view", "udp");
    let row = frame.rows(0).nth(64).unwrap();
    for (x, level) in [(0, 16), (90, 16), (98, 235), (128, 126), (157, 235), (165, 16), (255, 16)] {
        assert!(row[x].abs_diff(level) < 10, "the whole picture belongs between bars: {row:?}");
    }
    daemon.stop(Signal::SIGTERM);
}
