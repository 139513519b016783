//! The configuration file, several cameras, and reloading.

use std::fs;
use std::path::Path;

use nix::sys::signal::Signal;

use crate::camera;
use crate::common::daemon::{Daemon, eventually};
use crate::common::{evenkeel, fail, succeed};

const SIMULATOR: &str = "input = 'sim'\nsize = '96x64'\nfps = 10";

#[test]
fn the_example_is_sound_with_every_key_that_it_shows() {
    let folder = tempfile::tempdir().unwrap();
    let example = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("systemd/evenkeel.toml")).unwrap();
    let whole = example.lines().map(|line| line.strip_prefix('#').filter(|key| !key.starts_with(' ')).unwrap_or(line));
    fs::write(folder.path().join("credentials"), "pilot:tail-wind").unwrap();
    let file = folder.path().join("evenkeel.toml");
    for text in [example.clone(), whole.collect::<Vec<_>>().join("\r\n")] {
        fs::write(&file, text).unwrap();
        succeed(evenkeel().args(["run", "--check", "--config"]).arg(&file));
    }
    fail(evenkeel().args(["run", "--check", "--crop", "0.8", "--config"]).arg(&file), "cannot be used with");
}

#[test]
fn a_check_names_what_is_wrong() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let named = |name: &str, input: &str| format!("[[camera]]\nname = '{name}'\ninput = '{input}'\n");
    let open = named("a", "sim") + "[[camera.output.rtsp]]\naddress = '0.0.0.0:8554'";
    let cases = [
        (String::new(), "there are 0 [[camera]] tables"),
        ((0..9).map(|index| named(&index.to_string(), "sim")).collect(), "must be 1 to 8"),
        (named("a", "sim") + &named("a", "sim"), "camera 2 (a): an earlier camera has this name"),
        (named("a", "usb:1-1") + &named("b", "usb:1-1"), "is also the input of an earlier camera"),
        (named("a", "sim") + "rotate = 45", "line 4: `rotate`: it is 45, but must be 0, 90, 180 or 270"),
        (named("a", "sim") + "format = 'H264'", "line 4: `format`: it must be one of NV12, "),
        (named("a", "sim") + "controls.gain = 1", "only V4L2 and CSI cameras have `controls`"),
        (named("a", "sim") + "controls.gain = 1.5", "line 4: `controls.gain`: it must be a whole number"),
        (named("a", "no-such.mp4"), "No such file"),
        (open, "set `credentials_file`, or let anyone in with `anonymous = true`"),
        ("#".repeat(2 << 20), "longer than"),
    ];
    for (text, cause) in cases {
        fs::write(&file, text).unwrap();
        fail(evenkeel().args(["run", "--check", "--config"]).arg(file.path()), cause);
    }
}

#[test]
fn an_absent_camera_shows_no_signal_and_leaves_the_next_alone() {
    let absent = camera("name = 'front'\ninput = '/dev/v4l/by-id/no-such-camera'\nsize = '96x64'");
    let mut daemon = Daemon::configured(&format!("{absent}[[camera]]\nname = 'rear'\n{SIMULATOR}")).serving();
    daemon.wait_for("front: input \"/dev/v4l/by-id/no-such-camera\": No such file");
    daemon.first_frame(true);
    let stabilizes = |line: &str| line.contains("camera=rear") && !line.contains(" stabilized=0");
    eventually(|| {
        daemon.signal(Signal::SIGUSR1);
        daemon.log().lines().any(stabilizes).then_some(())
    });
    assert!(daemon.stop(Signal::SIGTERM).contains("stopped: camera=front captured=0 "));
}

#[test]
fn a_reload_takes_a_sound_file_and_survives_any_other() {
    let mut daemon = Daemon::configured(&camera(SIMULATOR));
    daemon.wait_for("96x64 I420");
    let mut reload = |text: &str, says: &str| {
        fs::write(daemon.folder.path().join("evenkeel.toml"), text).unwrap();
        // A reload that comes while the last is under way is turned down.
        eventually(|| (daemon.count("captured") > 0).then_some(()));
        daemon.signal(Signal::SIGHUP);
        daemon.wait_for(says)
    };
    assert!(!reload("[[camera]]\ncrop = 7", "line 2: `crop`").contains("stopped"));
    reload(&camera("input = '/dev/null'"), "not a V4L2 device; going on with the old configuration");
    reload(&camera(&SIMULATOR.replace("96x64", "64x32")), "64x32 I420");
    daemon.stop(Signal::SIGTERM);
}
