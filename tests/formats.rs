//! Cameras of many kinds, several to a daemon, on the kernel's test driver. tests/rig/formats.sh acts in an emulated
//! machine, and this file judges what it left behind.

#![cfg(target_arch = "x86_64")]

mod common;

use std::fs;

use common::rig::{boot, guest};

/// Y, U and V in the middle of each of the eight colour bars of a YUYV frame, below the camera's text. The bars stand
/// side by side, or in a portrait frame lie on top of each other.
fn bars(frame: &[u8], width: usize) -> Vec<[u8; 3]> {
    let height = frame.len() / 2 / width;
    let middle = |bar: usize, side: usize| (2 * bar + 1) * side / 16;
    let place = |bar| if width > height { (middle(bar, width), height - 4) } else { (4, middle(bar, height)) };
    (0..8).map(place).map(|(x, y)| [0, 1, 3].map(|byte| frame[2 * (y * width + (x & !1)) + byte])).collect()
}

#[track_caller]
fn assert_alike(name: &str, shown: &[[u8; 3]], expected: &[[u8; 3]]) {
    let alike = shown.as_flattened().iter().zip(expected.as_flattened()).all(|(a, b)| a.abs_diff(*b) <= 3);
    assert!(alike, "{name}: {shown:?}, not {expected:?}");
}

#[test]
fn every_kind_of_camera_gives_its_picture_and_a_failing_one_leaves_the_others_alone() {
    let folder = tempfile::tempdir().unwrap();
    boot(&mut guest("formats.sh", folder.path()), 0);
    let frame = |name: &str| fs::read(folder.path().join(format!("{name}.yuyv"))).unwrap();
    let log = |name: &str| fs::read_to_string(folder.path().join(format!("{name}.log"))).unwrap();
    println!("{}{}{}", log("first"), log("second"), log("usb"));

    let expected = bars(&frame("bars"), 320);
    assert!(expected.is_sorted_by(|left, right| left[0] > right[0]), "the bars fall from white to black");
    for name in ["I420", "UYVY", "VYUY", "NV16", "NM12", "YM12", "RGB", "BGR"] {
        assert_alike(name, &bars(&frame(name), 320), &expected);
    }
    assert_alike("turned", &bars(&frame("turned"), 180), &expected);
    assert_eq!(frame("interlaced").len(), 2 * 720 * 576);
    assert_alike("interlaced", &bars(&frame("interlaced"), 720), &expected);
    assert_alike("mirrored", &bars(&frame("mirrored"), 320), &expected.iter().copied().rev().collect::<Vec<_>>());
    for name in ["GREY", "Y16"] {
        let shown = bars(&frame(name), 320);
        assert!(
            shown.is_sorted_by(|a, b| a[0] > b[0] + 8) && shown.iter().all(|bar| bar[1..] == [128; 2]),
            "{shown:?}"
        );
    }
    // The outputs of a camera that was absent keep their size when it turns out to have another.
    assert_eq!([frame("absent").len(), frame("appeared").len()], [2 * 320 * 180; 2]);

    let said = [
        ("first", "NM12: input \"/dev/video4\": 320x180 NM12 from /dev/video4 at 1.00 fps"),
        ("second", "720x576 YUYV interlaced"),
        ("second", "wrong: input \"/dev/video5\": it cannot give 322x180; it has "),
        ("second", "absent: input \"/dev/video99\": No such file"),
        ("second", "absent: input \"/dev/video99\" is back"),
        ("contrast", "contrast: 127"),
        ("brightness", "`brightness` is 999, but must be from 0 to 255"),
        ("test_pattern", "must be one of 0 (75_colorbar), 1 (100_colorbar)"),
        ("exposure", "it has no control \"exposure\", only [brightness, contrast, "),
        ("usb", "serial: input serial:A100: 320x180 NV12 from /dev/video1 "),
        ("usb", "port: input usb:1-2: 320x180 NV12 from /dev/video0 "),
    ];
    for (name, words) in said {
        assert!(log(name).contains(words), "{name} lacks {words:?}: {}", log(name));
    }
    assert!(!log("first").contains("repeats one picture"), "counters that move are not frozen");
}
