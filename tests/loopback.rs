//! The loopback output and `evenkeel doctor`, against real drivers in an emulated machine: tests/rig/loopback.sh acts,
//! and this file judges. `LOOPBACK_MODULES` may list other versions of v4l2loopback.ko, built for the rig's kernel.

#![cfg(target_arch = "x86_64")]

mod common;

use std::collections::HashSet;
use std::{env, fs};

use common::rig::{boot, guest};

#[test]
fn readers_get_capture_times_and_outlast_restarts() {
    let folder = tempfile::tempdir().unwrap();
    let modules: Vec<_> = env::var_os("LOOPBACK_MODULES").iter().flat_map(env::split_paths).collect();
    boot(guest("loopback.sh", folder.path()).args(&modules), 0);

    for number in 0..=modules.len() {
        let file = |name: &str| fs::read(folder.path().join(number.to_string()).join(name)).unwrap();
        let log = |name: &str| String::from_utf8(file(&format!("{name}.log"))).unwrap();
        assert!(
            ["Video Capture", "96/54", "'YUYV'"].iter().all(|words| log("reader").contains(words)),
            "{}",
            log("reader")
        );
        assert!(log("second-writer").contains("another evenkeel is writing to it"));
        assert!(["stabilized.yuyv", "restarted.yuyv"].iter().all(|name| file(name).len() == 96 * 54 * 2));
        assert!(["first", "killed", "restarted"].iter().all(|name| !log(name).contains("loopback device")));

        // The two outputs write a frame at different times, so only its capture time can be the same in both.
        assert!(log("shared-stamps").trim().parse::<u32>().unwrap() >= 3);
        // The camera draws its clock into each frame. A buffer that is filled in place of another would repeat one.
        let frames = file("raw.yuyv");
        let different = frames.chunks(320 * 180 * 2).collect::<HashSet<_>>().len();
        assert!(different >= 6, "{different}");
        println!("v4l2loopback {}: {different} of 8 frames differ", log("version").trim());
    }

    let said = [
        ("doctor-before", "sudo modprobe v4l2loopback"),
        ("doctor", "/dev/video0"),
        ("doctor", "320x180"),
        ("doctor", "/dev/video10, /dev/video11"),
        ("doctor-nobody", "permission denied"),
    ];
    for (name, words) in said {
        let log = fs::read_to_string(folder.path().join(format!("{name}.log"))).unwrap();
        assert!(log.contains(words), "{name}: {log}");
    }
    println!("{}", fs::read_to_string(folder.path().join("doctor-nobody.log")).unwrap());
}
