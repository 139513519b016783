//! `evenkeel run` against real V4L2 drivers, in an emulated machine. A boot is costly, so one does everything:
//! tests/rig/cameras.sh acts, and this file judges what it left behind.

#![cfg(target_arch = "x86_64")]

mod common;

use std::fs;

use common::rig::{boot, guest};
use common::{count, ffmpeg, succeed};

const WIDTH: usize = 320;
const HEIGHT: usize = 180;

/// The mean difference, in levels, between a row of colour bars and the same row as shown at `crop`. Where in the
/// margin the stabilizer holds the picture is its own business.
fn difference(shown: &[u8], bars: &[u8], crop: f64) -> f64 {
    assert_eq!((shown.len(), bars.len()), (2 * WIDTH * HEIGHT, 2 * WIDTH * HEIGHT));
    // This row is below the camera's counters.
    let [shown, bars] = [shown, bars].map(|frame| frame[2 * WIDTH * 140..][..2 * WIDTH].as_chunks::<4>().0);
    let from = |left: usize| {
        let pairs = shown.iter().enumerate().map(|(x, pair)| (pair, bars[left + ((x as f64 + 0.5) * crop) as usize]));
        let levels = pairs.flat_map(|(a, b)| a.iter().zip(b).map(|(a, b)| f64::from(a.abs_diff(b))));
        levels.sum::<f64>() / (2 * WIDTH) as f64
    };
    (0..=((1.0 - crop) * (WIDTH / 2) as f64) as usize).map(from).fold(f64::MAX, f64::min)
}

#[test]
fn a_camera_reaches_a_loopback_reader_through_restarts_and_faults() {
    let folder = tempfile::tempdir().unwrap();
    let bars = [
        ("bars.MJPG", "-pix_fmt yuvj422p -q:v 2 -f mjpeg"),
        ("bars.UYVY", "-pix_fmt uyvy422 -f rawvideo"),
        ("bars.yuyv", "-pix_fmt yuyv422 -f rawvideo"),
    ];
    for (name, flags) in bars {
        let source = "-f lavfi -i pal75bars=s=320x180 -frames:v 1".split(' ');
        succeed(ffmpeg().args(source).args(flags.split(' ')).arg(folder.path().join(name)));
    }
    // A frame of the right length, with a stretch of its scan overwritten as by a lost packet.
    let mut corrupt = fs::read(folder.path().join("bars.MJPG")).unwrap();
    let middle = corrupt.len() * 2 / 3;
    corrupt[middle..middle + 64].fill(0xff);
    fs::write(folder.path().join("corrupt.MJPG"), corrupt).unwrap();
    boot(&mut guest("cameras.sh", folder.path()), 0);

    let frame = |name: &str| fs::read(folder.path().join(format!("{name}.yuyv"))).unwrap();
    let log = |name: &str| fs::read_to_string(folder.path().join(format!("{name}.log"))).unwrap();

    // The picture is the camera's, cropped if it is stabilized, and in limited-range BT.601 whatever the camera sent.
    let from_vivid = ["stabilized", "first", "second", "replugged", "recoloured"].map(|name| (name, "camera"));
    for (name, source) in from_vivid.into_iter().chain([("MJPG", "bars"), ("UYVY", "bars")]) {
        let [cropped, whole] = [0.9, 1.0].map(|crop| difference(&frame(name), &frame(source), crop));
        println!("{name}: {cropped:.2} levels from the cropped source, {whole:.2} from the whole");
        let (near, far) = if name == "stabilized" { (cropped, whole) } else { (whole, cropped) };
        assert!(near < 2.0 && far > 5.0, "{name}");
    }
    assert!(frame("first") != frame("second"), "the camera's counters should move");
    assert_eq!(frame("ffmpeg").len(), 2 * WIDTH * HEIGHT);

    // Without a camera there are words on grey, and nothing of the last picture.
    for (name, levels) in [("unplugged", 31..=225), ("stalled", 42..=209)] {
        let frame = frame(name);
        let is_grey = |pixel: &[u8]| levels.contains(&pixel[0]) && pixel[1] == 128;
        let ground = frame.chunks(2).filter(|pixel| pixel[0] == frame[0]).count();
        assert!((WIDTH * HEIGHT * 9 / 10..WIDTH * HEIGHT - 500).contains(&ground), "{name}: {ground}");
        assert!(frame.chunks(2).all(is_grey), "{name}");
    }

    let said = [
        ("no-such-mode", "it cannot give 322x180; it has "),
        ("no-such-mode", ": 320x180 at 1, "),
        ("not-a-loopback", "is it a v4l2loopback device?"),
        ("busy", "another program is using it"),
        ("second-writer", "another evenkeel is writing to it"),
        ("other-size", "it stays at 320x180 YUYV, not 640x360 YUYV"),
        ("first", "320x180 NV12 from /dev/video0 at 5.00 fps"),
        ("first", "320x180 NV12 from /dev/video1 at 5.00 fps"),
        ("first", "input \"/dev/video0\" is back"),
        ("reader", "Video Capture"),
        ("reader", "'YUYV'"),
        ("MJPG", "320x180 MJPG"),
        ("UYVY", "320x180 UYVY"),
    ];
    for (name, words) in said {
        assert!(log(name).contains(words), "{name}: {}", log(name));
    }
    for name in ["first", "restarted", "MJPG", "UYVY"] {
        println!("{}", log(name));
        assert!(count(&log(name), "loopback.written") > 0);
    }
    assert!(count(&log("first"), "outages") > 0);
    assert!(["first", "MJPG", "UYVY"].iter().all(|name| count(&log(name), "damaged") > 0));
}
