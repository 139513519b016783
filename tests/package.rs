//! The Debian package and its service under real systemd, and then a power cut. tests/rig/package.sh does most of the
//! judging, in an emulated machine.

#![cfg(all(target_arch = "x86_64", feature = "gstreamer"))]

mod common;
#[allow(dead_code)]
#[path = "gpu/rig.rs"]
mod gpu;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use common::rig::{boot, guest};
use common::{evenkeel, fail, succeed};
use gpu::{Machine, built, root};

/// What tests/rig/boot.sh ends with if the guest does not shut down.
const STOPPED_SHORT: i32 = 125;

fn assemble(folder: &Path) -> Command {
    let mut command = Command::new(root().join("packaging/assemble"));
    command.arg(env!("CARGO_BIN_EXE_evenkeel")).arg(built("shims")).arg(folder).env("COMPRESSION", "none");
    command
}

fn shell(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("bash");
    shell.args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")]).env("ROOT", root()).current_dir(folder);
    String::from_utf8(succeed(&mut shell).stdout).unwrap()
}

#[test]
fn a_jetson_package_is_refused_without_its_tensorrt_shim_or_for_another_processor() {
    let folder = tempfile::tempdir().unwrap();
    fail(assemble(folder.path()).env("JETPACK", "6"), "is not for arm64");
    fail(assemble(folder.path()).env("JETPACK", "4"), "must be 5, 6 or 7");
    if !built("shims").join("libevenkeel-tensorrt-8.so").exists() {
        fail(assemble(folder.path()).env("JETPACK", "5"), "set TENSORRT_INCLUDE");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
#[ignore = "it takes many minutes; `make test-package` runs it"]
fn the_package_lives_its_life_and_a_power_cut_loses_at_most_two_seconds() {
    let (machine, plugins) = (Machine::stand_in(), tempfile::tempdir().unwrap());
    let folder = machine.folder.path();
    for (revision, name) in [("1", "first.deb"), ("2", "second.deb")] {
        let path = String::from_utf8(succeed(assemble(folder).env("REVISION", revision)).stdout).unwrap();
        fs::rename(path.trim_end(), folder.join(name)).unwrap();
    }
    // The service's user loads the stand-in for Argus from here.
    fs::set_permissions(&plugins, Permissions::from_mode(0o755)).unwrap();
    let flags = "$(pkg-config --cflags --libs gstreamer-video-1.0)";
    shell(plugins.path(), &format!("cc -shared -fPIC -o libgstargus.so \"$ROOT/tests/rig/argus.c\" {flags}"));
    let mut scan = evenkeel();
    scan.env("GST_PLUGIN_PATH", plugins.path()).env("GST_REGISTRY", folder.join("registry.bin"));
    fail(scan.args(["run", "--input", "gst:nothing"]), "no element");
    fs::set_permissions(folder.join("registry.bin"), Permissions::from_mode(0o644)).unwrap();

    let on_gpu = machine.evenkeel("");
    let variables = on_gpu.get_envs().map(|(name, value)| format!("{}={}\n", name.display(), value.unwrap().display()));
    fs::write(folder.join("gpu.env"), variables.collect::<String>()).unwrap();
    File::create(folder.join("disk.img")).unwrap().set_len(64 << 20).unwrap();
    shell(folder, "mkfs.ext4 -q disk.img");

    boot(guest("package.sh", folder).env("RIG_SYSTEMD", "1"), STOPPED_SHORT);

    // Replaying the journal is all that the next boot would do.
    let written: usize = fs::read_to_string(folder.join("written")).unwrap().trim().parse().unwrap();
    shell(folder, "e2fsck -p -E journal_only disk.img; mkdir disk; debugfs -R 'rdump / disk' disk.img");
    let count =
        "ffprobe -v fatal -count_frames -show_entries stream=nb_read_frames -of default=nw=1:nk=1 - | head -n 1";
    let playable: usize = shell(folder, &format!("cat disk/recordings/*.ts | {count}")).trim().parse().unwrap();
    println!("of {written} frames at 5 fps, {playable} play");
    assert!(playable + 2 * 5 >= written);
    succeed(evenkeel().args(["run", "--check", "--config"]).arg(folder.join("disk/evenkeel.toml")));
    let prepared = succeed(machine.evenkeel("").env("CACHE_DIRECTORY", folder.join("disk/cache")).arg("prepare"));
    let log = String::from_utf8_lossy(&prepared.stderr);
    assert!(log.contains("the engines are ready") && !log.contains("building"), "{log}");
}
