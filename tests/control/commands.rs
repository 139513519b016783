//! The commands, from `evenkeel ctl` and from curl.

use evenkeel::Geometry;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::common::daemon::eventually;
use crate::common::{evenkeel, fail};
use crate::station::{CAMERA, Station, camera, printed};

/// The share of the sensor's width that the output shows.
fn shown(geometry: &Geometry) -> f64 {
    let [width, height] = geometry.output.map(|side| side as f64);
    let [left, right] = [-0.5, width - 0.5].map(|x| geometry.to_sensor([x, height / 2.0])[0]);
    (right - left) / width
}

#[test]
fn changes_glide_into_the_running_video() {
    let station = Station::playing("");
    let mut frames = station.geometry();
    let mut last = frames.next().unwrap();
    for (words, goal) in
        [("zoom 3", 0.3), ("mode bypass", 1.0 / 3.0), ("zoom 1", 1.0), ("crop 0.7", 1.0), ("mode follow", 0.7)]
    {
        printed(&mut station.ctl(words));
        let has_arrived = frames.by_ref().take(3000).any(|frame| {
            // Nine tenths of a change take half a second, in the frames' own time. A jump would take one frame.
            let (step, seconds) = ((shown(&frame) - shown(&last)).abs(), (frame.time - last.time).as_secs_f64());
            assert!(step < 0.02 + 5.0 * seconds, "{words}: {step} in {seconds} s");
            last = frame;
            (shown(&last) - goal).abs() < 0.01
        });
        assert!(has_arrived, "{words}");
    }
    let status = station.get(CAMERA);
    assert_eq!((&status["frames"]["unstabilized"], &status["outputs"]), (&json!(0), &json!([])));
    assert!(station.daemon.stop(Signal::SIGTERM).contains("camera: set crop=0.7\n"));
}

#[test]
fn a_mask_reaches_the_motion_estimate() {
    let station = Station::playing("");
    let confidence = |is_wanted: fn(f64) -> bool| {
        eventually(|| station.get(CAMERA)["motion"]["confidence"].as_f64().filter(|&trust| is_wanted(trust)))
    };
    confidence(|trust| trust > 0.8);
    assert!(printed(&mut station.ctl("masks 0,0,1,0.5 0,0.5,1,0.5")).ends_with("mask 0,0,1,0.5, mask 0,0.5,1,0.5\n"));
    station.let_pass(3);
    assert_eq!(station.get(CAMERA)["motion"]["confidence"].as_f64().map(|trust| trust < 0.05), Some(true));
    printed(&mut station.ctl("masks --clear"));
    confidence(|trust| trust > 0.8);
}

#[test]
fn a_bad_value_gets_its_range_and_changes_nothing() {
    let station = Station::playing("");
    let before = station.get(CAMERA)["settings"].clone();
    let too_many = format!("\"masks\": {}", json!(vec![json!({ "x": 0, "y": 0, "width": 1, "height": 1 }); 33]));
    for (keys, allowed) in [
        ("\"zoom\": 9", "from 1 to 8"),
        ("\"zoom\": \"2\"", "from 1 to 8"),
        ("\"zoom\": null", "from 1 to 8"),
        ("\"crop\": -1e300", "from 0.7 to 0.98"),
        ("\"mode\": \"hover\"", "follow, lock, bypass"),
        ("\"bitrate\": 99", "from 100 to 100000"),
        ("\"bitrate\": 1e30", "from 100 to 100000"),
        ("\"bitrate\": 500", "has no rtsp, rtp or publish output"),
        ("\"recording\": true", "has no record output"),
        ("\"masks\": [{\"x\": 2, \"y\": 0, \"width\": 1, \"height\": 1}]", "from 0 to 1"),
        ("\"masks\": [{\"x\": 0}]", "x, y, width and height"),
        (&too_many, "from 0 to 32"),
        ("\"zom\": 2", "expected one of mode, smoothing"),
        ("zoom=2", "JSON object"),
    ] {
        let (code, body) = station.ask(CAMERA, &["--data", &format!("{{\"smoothing\": 0.1, {keys}}}")]);
        assert!(code == 400 && body.contains(allowed), "{keys}: {code} {body}");
    }
    for (words, allowed) in [
        ("zoom nan", "from 1 to 8"),
        ("crop 0,8", "from 0.7 to 0.98"),
        ("smoothing -1", "from 0 to 1"),
        ("mode hover", "follow, lock, bypass"),
        ("masks 0,0,1", "four numbers"),
        ("--camera rear zoom 2", "one of camera"),
    ] {
        fail(&mut station.ctl(words), allowed);
    }
    assert_eq!(station.get(CAMERA)["settings"], before);
    assert_eq!(station.set(&before.to_string())["settings"], before);
}

#[test]
fn each_camera_has_its_own_settings_even_while_it_is_absent() {
    let absent = "[[camera]]\nname = 'rear'\ninput = '/dev/v4l/by-id/absent'\nbackend = 'cpu'";
    let station = Station::configured(&camera("front", absent));
    fail(&mut station.ctl("zoom 2"), "--camera must be one of front, rear");
    for _ in 0..20 {
        printed(&mut station.ctl("--camera rear recentre"));
    }
    printed(&mut station.ctl("zoom 2 --camera rear"));
    station.let_pass(1);
    let all: Value = printed(&mut station.ctl("status --json")).parse().unwrap();
    assert_eq!([0, 1].map(|index| all["cameras"][index]["settings"]["zoom"].as_f64()), [Some(1.0), Some(2.0)]);
    let text =
        eventually(|| Some(printed(&mut station.ctl("status"))).filter(|text| text.starts_with("front: healthy")));
    assert!(text.contains("rear: NOT HEALTHY") && text.contains("by-id/absent"), "{text}");
}

#[test]
fn a_reload_keeps_the_address_and_ctl_reads_it_from_the_file() {
    let mut station = Station::configured(&camera("camera", ""));
    let file = station.daemon.folder.path().join("evenkeel.toml");
    std::fs::write(station.daemon.folder.path().join("login"), "pilot:tail wind").unwrap();
    let http = format!("credentials_file = 'login'\n[http]\naddress = '{}'\n", station.address);
    std::fs::write(&file, http + &camera("camera", "zoom = 2")).unwrap();
    let reader = station.geometry();
    station.let_pass(1);
    station.daemon.signal(Signal::SIGHUP);
    station.daemon.wait_for("reloaded");
    drop(reader);
    assert!(printed(evenkeel().args(["ctl", "status", "--config"]).arg(file)).contains("zoom 2"));
}

const TUNED: &str = r#"{"mode": "lock", "smoothing": 1, "crop": 0.75, "zoom": 1.25,
    "masks": [{"x": 0, "y": 0.8, "width": 1, "height": 0.2}, {"x": 1e-7, "y": 0.1, "width": 0.333, "height": 0.1}]}"#;

#[test]
fn the_flags_that_are_shown_keep_the_settings() {
    let tuned = Station::playing("").set(TUNED);
    assert_eq!(Station::playing(tuned["keep"]["flags"].as_str().unwrap()).get(CAMERA)["settings"], tuned["settings"]);
}

#[cfg(feature = "gstreamer")]
#[test]
fn bitrate_and_recording_are_obeyed_and_the_lines_that_are_shown_keep_them() {
    let rtsp = "[[camera.output.rtsp]]\naddress = '127.0.0.1:0'\n";
    let record = "[[camera.output.record]]\nfolder = 'videos'\nquota = '1 GB'\n";
    let station = Station::configured(&camera("camera", &format!("{rtsp}{record}autostart = false")));
    let recorder = |active: bool| eventually(|| (station.get(CAMERA)["outputs"][1]["active"] == active).then_some(()));
    station.let_pass(3);
    for take in 1..=2 {
        let segment = station.daemon.folder.path().join(format!("videos/camera-stabilized-00000{take}.ts"));
        assert!(!segment.exists());
        printed(&mut station.ctl("record start"));
        recorder(true);
        printed(&mut station.ctl("record stop"));
        recorder(false);
        assert_eq!(crate::common::read_frames(&segment)[0].layout().to_string(), "192x108 I420");
    }
    assert!(printed(&mut station.ctl("bitrate 700")).contains("700 kbit/s"));
    let tuned = station.set(TUNED);
    assert_eq!(tuned["outputs"][0]["bitrate"], 700);

    let lines = printed(&mut station.ctl("keep"));
    let lines_for = |table: &str| lines.split("\n\n").find(|paragraph| paragraph.contains(table)).unwrap();
    let [top, stream, recording] = ["[[camera]]", ".rtsp]]", ".record]]"].map(lines_for);
    let again = Station::configured(&camera("camera", &format!("{top}\n{rtsp}{stream}\n{record}{recording}")));
    assert_eq!(again.get(CAMERA)["settings"], tuned["settings"]);
}
