//! Recording.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::tempdir;

use crate::common::daemon::{Daemon, eventually};
use crate::common::{count, evenkeel, ffmpeg, read_frames, succeed};
use crate::numbered::{CAMERA, FPS, RTSP, Source, missing, numbers_in, start};

fn output(folder: &Path, settings: &str) -> String {
    format!("[camera.output.record]\npicture = 'raw'\nfolder = {folder:?}\n{settings}\n")
}

fn segments(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "ts"));
    paths.sort();
    paths
}

/// The frames' numbers, and ffmpeg's complaints.
fn play(segment: &Path) -> (Vec<u32>, String) {
    let mut player = ffmpeg();
    let played = succeed(
        player.arg("-i").arg(segment).args("-vsync passthrough -vf setpts=N/TB -pix_fmt gray -f rawvideo -".split(' ')),
    );
    (numbers_in(&played.stdout), String::from_utf8_lossy(&played.stderr).into())
}

#[test]
fn segments_each_play_alone_and_together_miss_no_frame() {
    for codec in ["h264", "h265"] {
        let kept = tempdir().unwrap();
        let folder = kept.path().join("my flights ! \"ä\" %d");
        let settings = format!("quota = '1 GB'\nsegment_seconds = 1\nbitrate = 300\ncodec = '{codec}'");
        let (daemon, source) = start(&output(&folder, &settings));
        eventually(|| (segments(&folder).len() >= 4).then_some(()));
        let last = source.clock.now();
        // Every output has taken a later frame, or missed it.
        source.viewer(&daemon, "tcp").wait_for(last + FPS);
        let log = daemon.stop(Signal::SIGTERM);
        let mut numbers = Vec::new();
        for (segment, index) in segments(&folder).iter().zip(1..) {
            assert!(segment.ends_with(format!("camera-raw-{index:06}.ts")));
            let (own, complaints) = play(segment);
            assert!(complaints.is_empty() && own.len() <= 3 * FPS as usize / 2, "{segment:?}: {own:?} {complaints}");
            numbers.extend(own);
        }
        assert!(missing(&numbers) <= count(&log, "record.dropped") && numbers.last() >= Some(&last), "{numbers:?}");

        let steadied = kept.path().join("steadied.y4m");
        succeed(evenkeel().arg("stabilize").arg(&segments(&folder)[1]).arg(&steadied));
        assert!(!read_frames(&steadied).is_empty());
    }
}

#[test]
fn a_killed_daemon_leaves_a_recording_that_plays_to_its_last_seconds() {
    let temporary = tempdir().unwrap();
    let folder = temporary.path().to_owned();
    let (mut daemon, source) = start(&output(&folder, "quota = '1 GB'\nbitrate = 300"));
    eventually(|| segments(&folder).pop());
    source.clock.pass(3 * FPS);
    daemon.process.kill().unwrap();
    daemon.process.wait().unwrap();
    let (numbers, _) = play(&segments(&folder)[0]);
    assert!(numbers.last().unwrap() + 2 * FPS >= source.clock.now(), "{numbers:?} at {}", source.clock.now());
}

#[test]
fn the_quota_holds_and_spares_the_files_of_others() {
    let folder = tempdir().unwrap();
    let foreign = folder.path().join("camera-raw-000007.ts");
    fs::write(&foreign, [0x47; 2_000_000]).unwrap();
    let (daemon, _source) = start(&output(folder.path(), "quota = '1 MB'\nbitrate = 3000"));
    let used = || segments(folder.path())[1..].iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum::<u64>();
    eventually(|| folder.path().join("camera-raw-000018.ts").exists().then_some(()));
    daemon.stop(Signal::SIGTERM);
    assert!((500_000..=1_000_000).contains(&used()), "{}", used());
    assert!(fs::read(&foreign).unwrap() == [0x47; 2_000_000] && !folder.path().join("camera-raw-000008.ts").exists());
}

#[test]
fn a_full_disk_costs_only_the_recording_which_recovers() {
    let private = || {
        let mut command = Command::new("unshare");
        command.args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            "mount -t tmpfs -o size=4m none disk && exec \"$@\"",
            "-",
        ]);
        command
    };
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("disk")).unwrap();
    if !private().arg("true").current_dir(&folder).status().is_ok_and(|status| status.success()) {
        return println!("NOT RUN: this needs a user namespace, to mount a small disk in");
    }
    let record = output(Path::new("disk"), "quota = '1 GB'\nbitrate = 300");
    fs::write(folder.path().join("evenkeel.toml"), format!("{CAMERA}{RTSP}bitrate = 200\n{record}")).unwrap();
    let mut command = private();
    command.args([env!("CARGO_BIN_EXE_evenkeel"), "run", "--config", "evenkeel.toml"]);
    let mut daemon = Daemon::launch(command, folder);
    let source = Source::feed(&mut daemon, Default::default());
    let mut daemon = daemon.serving();
    let viewer = source.viewer(&daemon, "tcp");
    let disk = PathBuf::from(format!("/proc/{}/cwd/disk", daemon.process.id()));
    eventually(|| segments(&disk).pop().filter(|segment| segment.metadata().unwrap().len() > 30_000));

    assert!(File::create(disk.join("ballast")).unwrap().write_all(&[0; 5_000_000]).is_err());
    daemon.wait_for("No space left");
    viewer.wait_for(source.clock.now() + FPS);
    assert_eq!(segments(&disk).len(), 1, "nothing is deleted, and no scraps are left");
    let freed = source.clock.now();
    fs::remove_file(disk.join("ballast")).unwrap();
    daemon.wait_for("the record output is back");
    let [before, after] = [0, 1].map(|index| play(&segments(&disk)[index]).0);
    assert!(!before.is_empty() && after.last() > Some(&freed), "{before:?} {after:?}");
    let log = daemon.stop(Signal::SIGTERM);
    viewer.assert_lost_nothing(&log);
}
