//! Bare RTP.

use std::fs;
use std::net::UdpSocket;

use nix::sys::signal::Signal;

use crate::common::daemon::LIMIT;
use crate::common::{ffmpeg, succeed};
use crate::numbered::{FPS, numbers_in, start};

pub fn output(port: u16) -> String {
    format!("[[camera.output.rtp]]\npeer = 'localhost:{port}'\npicture = 'raw'\n")
}

#[test]
fn the_defaults_suit_a_radio() {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(LIMIT)).unwrap();
    let (daemon, _source) = start(&output(socket.local_addr().unwrap().port()));
    // Each picture's time in 90,000ths of a second, its bytes, and whether it has parameter sets.
    let (mut pictures, mut packet) = (Vec::<(u32, usize, bool)>::new(), [0; 2000]);
    while pictures.len() < 5 * FPS as usize {
        let length = socket.recv(&mut packet).unwrap();
        assert!(length <= 1200 && packet[0] == 0x80 && packet[1] & 0x7f == 96);
        let time = u32::from_be_bytes(packet[4..8].try_into().unwrap());
        if pictures.last().is_none_or(|picture| picture.0 != time) {
            pictures.push((time, 0, false));
        }
        let picture = pictures.last_mut().unwrap();
        (picture.1, picture.2) = (picture.1 + length - 12, picture.2 || packet[12] & 0x1f == 7);
    }
    pictures.pop();
    assert!(pictures[0].2, "it begins with a keyframe");
    let mut keyframe = pictures[0].0;
    for &(time, _, is_keyframe) in &pictures {
        keyframe = if is_keyframe { time } else { keyframe };
        assert!(time.wrapping_sub(keyframe) < 45_000, "a keyframe is overdue: {pictures:?}");
    }
    // Per frame, since a busy machine may send fewer frames.
    let mut sizes: Vec<_> = pictures.chunks_exact(15).map(|run| run.iter().map(|picture| picture.1).sum()).collect();
    sizes.sort_unstable();
    let [usual, most] = [sizes[sizes.len() / 2], sizes[sizes.len() - 1]].map(|bytes: usize| bytes * 16 / 1000);
    assert!((1700..2200).contains(&usual) && most < 3100, "{usual} kbit/s, and {most} in the worst half second");
    assert!(daemon.sockets("udp").iter().all(|local| local.starts_with("0100007F:")));
    daemon.stop(Signal::SIGTERM);
}

#[test]
fn ffmpeg_can_tune_in_late_to_either_codec() {
    for codec in ["h264", "h265"] {
        // The port is closed again until ffmpeg opens it.
        let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (daemon, source) = start(&format!("{}codec = '{codec}'\nbitrate = 300\n", output(port)));
        source.clock.pass(20);
        let file = daemon.folder.path().join("stream.sdp");
        let sdp =
            format!("v=0\nc=IN IP4 127.0.0.1\nm=video {port} RTP/AVP 96\na=rtpmap:96 {}/90000\n", codec.to_uppercase());
        fs::write(&file, sdp).unwrap();
        let mut player = ffmpeg();
        player.args(["-protocol_whitelist", "file,udp,rtp", "-i"]).arg(file);
        let played = succeed(player.args("-vsync passthrough -frames:v 10 -pix_fmt gray -f rawvideo -".split(' ')));
        let numbers = numbers_in(&played.stdout);
        assert!(numbers.last() > Some(&20), "{numbers:?}");
        assert!(!daemon.stop(Signal::SIGTERM).contains("trying again"), "that nobody listens is no fault");
    }
}
