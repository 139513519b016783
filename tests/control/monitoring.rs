//! `/healthz` and `/metrics`.

use std::fs::File;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use evenkeel::media::{Ratio, Video, Y4mWriter};
use serde_json::Value;
use tempfile::tempdir;

use crate::common::daemon::eventually;
use crate::common::{shaky_frame, succeed};
use crate::station::{CAMERA, Station, camera, layout, printed};

#[test]
fn health_follows_the_frames() {
    // The camera is a pipe, which the test feeds or starves.
    let (folder, is_fed) = (tempdir().unwrap(), Arc::new(AtomicBool::new(false)));
    let pipe = folder.path().join("pipe");
    succeed(Command::new("mkfifo").arg(&pipe));
    let feeding = is_fed.clone();
    thread::spawn(move || {
        let video = Video::new(layout(), Ratio::new(30, 1).unwrap());
        let mut writer = Y4mWriter::new(File::create(pipe).unwrap(), &video).unwrap();
        for index in 0.. {
            eventually(|| feeding.load(Relaxed).then_some(()));
            writer.write(&shaky_frame(layout(), index)).ok()?;
        }
        Some(())
    });
    let station = Station::in_folder(folder, "--http 0 --backend cpu --input pipe");
    let answer = |code| eventually(|| Some(station.ask("/healthz", &[])).filter(|answer| answer.0 == code)).1;
    assert_eq!(station.ask("/healthz", &[]).0, 503);
    for _ in 0..2 {
        is_fed.store(true, Relaxed);
        assert_eq!(answer(200).trim(), r#"{"faults":{"camera":[]},"healthy":true}"#);
        is_fed.store(false, Relaxed);
        assert!(answer(503).contains("stopped"), "{}", answer(503));
        // An old picture is no preview.
        eventually(|| (station.ask(&format!("{CAMERA}/preview.jpg"), &[]).0 == 503).then_some(()));
    }
}

/// The official parser, which refuses what is malformed. It prints each sample as `[type, name, labels, value]`.
const PARSER: &str = "import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
families = list(parse(sys.argv[1]))
assert len({family.name for family in families}) == len(families) and all(family.documentation for family in families)
print(json.dumps([[family.type, *sample[:3]] for family in families for sample in family.samples]))";

#[test]
fn prometheus_reads_the_metrics() {
    let rtsp = if cfg!(feature = "gstreamer") { "[[camera.output.rtsp]]\naddress = '127.0.0.1:0'" } else { "" };
    let absent = "[[camera]]\nname = 'rear'\ninput = '/dev/v4l/by-id/absent'\nbackend = 'cpu'";
    let station = Station::configured(&(camera("camera", rtsp) + absent));
    station.let_pass(30);
    let captured = || station.get(CAMERA)["frames"]["captured"].as_f64().unwrap();
    let (before, text, after) = (captured(), station.ask("/metrics", &[]).1, captured());
    let samples: Value = printed(Command::new("/usr/bin/python3").args(["-c", PARSER, &text])).parse().unwrap();
    let find = |name: &str, camera: &str| {
        let is_it = |sample: &&Value| sample[1] == format!("evenkeel_{name}") && sample[2]["camera"] == camera;
        let sample = samples.as_array().unwrap().iter().find(is_it)?;
        Some((sample[0].as_str().unwrap(), sample[3].as_f64().unwrap()))
    };
    assert!(matches!(find("frames_captured_total", "camera"), Some(("counter", n)) if (before..=after).contains(&n)));
    assert!(matches!(find("stabilizer_seconds", "camera"), Some(("summary", seconds)) if seconds > 0.0));
    assert_eq!([find("signal", "rear"), find("healthy", "rear")], [Some(("gauge", 0.0)); 2]);
    assert_eq!(find("margin_used_ratio", "rear"), None);
    assert_eq!(find("output_clients", "camera").is_some(), !rtsp.is_empty());
    eventually(|| {
        let motion = station.get(CAMERA)["motion"].clone();
        (motion["shake_after"].as_f64()? < motion["shake_before"].as_f64()? / 2.0).then_some(())
    });
}
