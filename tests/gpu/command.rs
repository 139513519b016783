//! What a user of the binary sees, on the stand-ins.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use evenkeel::{Layout, PixelFormat};

use crate::common::{fail, read_frames, succeed, write_shaky_y4m};
use crate::rig::{Machine, cached, root};

const FRAMES: u64 = 3;

fn stabilize(machine: &Machine, fault: &str, backend: &str) -> Command {
    write_shaky_y4m(&machine.path("in.y4m"), Layout::packed(PixelFormat::I420, 96, 54).unwrap(), FRAMES);
    let mut command = machine.evenkeel(fault);
    command.current_dir(machine.folder.path()).args(["stabilize", "in.y4m", "out.y4m", "--backend", backend]);
    command
}

fn log_of(command: &mut Command) -> String {
    String::from_utf8(succeed(command).stderr).unwrap()
}

#[test]
fn auto_says_what_it_chose_and_a_named_back_end_fails_in_one_line() {
    let machine = Machine::stand_in();
    // A fault, the back end that it rules out, what `auto` says, and the cause that both name.
    let faults = [
        ("old", "cuda", "using the cpu", "has CUDA 10.2, but CUDA 11.4"),
        ("no-device", "tensorrt", "using the cpu", "no NVIDIA GPU"),
        ("no-memory", "cuda", "warning: using the cpu", "out of memory"),
        ("wrong-shrink", "cuda", "warning: using the cpu", "self-check failed: shrink differs"),
        ("wrong-warp", "tensorrt", "warning: using the cpu", "self-check failed: warp differs"),
        ("no-tensorrt", "tensorrt", "using the cuda", "libnvinfer.so.10"),
        ("failing-build", "tensorrt", "warning: using the cuda", "flow: cannot build the engine: no tactic"),
        ("wrong-engine", "tensorrt", "warning: using the cuda", "self-check failed: flow differs"),
        (
            "nan-engine@11",
            "tensorrt",
            "warning: using the cuda",
            "self-check failed: tst differs from the CPU's by inf",
        ),
    ];
    for (fault, backend, choice, cause) in faults {
        let log = log_of(&mut stabilize(&machine, fault, "auto"));
        assert!(log.lines().any(|line| line.starts_with(choice) && line.contains(cause)), "{fault}: {log}");
        assert_eq!(read_frames(&machine.path("out.y4m")).len() as u64, FRAMES);
        fs::remove_file(machine.path("out.y4m")).unwrap();
        fail(&mut stabilize(&machine, fault, backend), cause);
        assert!(!machine.path("out.y4m").exists());
    }
    let log = log_of(&mut stabilize(&machine, "", "auto"));
    assert!(log.starts_with("using the tensorrt back end on a stand-in, not a GPU (sm_87"), "{log}");
}

#[test]
fn a_missing_shim_is_named_with_its_cure() {
    let machine = Machine::stand_in();
    fail(stabilize(&machine, "", "tensorrt").env("EVENKEEL_SHIMS", machine.path("none")), "`make shims`");
}

#[test]
fn a_damaged_cache_is_rebuilt_and_the_video_is_the_same() {
    let machine = Machine::stand_in();
    let run = || (log_of(&mut stabilize(&machine, "", "tensorrt")), fs::read(machine.path("out.y4m")).unwrap());
    let (log, video) = run();
    assert_eq!(log.matches("building the").count(), 3, "{log}");
    assert_eq!(run(), (String::new(), video.clone()));

    // Three engines and the kernels.
    let files = cached(&machine.path("cache"));
    assert_eq!(files.len(), 4);
    files.iter().for_each(|file| fs::write(file, &fs::read(file).unwrap()[..1000]).unwrap());
    let (log, again) = run();
    assert_eq!(log.matches("it is damaged").count(), 4, "{log}");
    assert!(again == video && run().0.is_empty());
}

#[test]
fn gpu_check_passes_what_is_right_and_fails_what_is_wrong() {
    let machine = Machine::stand_in();
    let check = |fault: &str, flags: &[&str]| {
        let output = machine.evenkeel(fault).args(["gpu-check", "--short"]).args(flags).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    let (status, report) = check("", &[]);
    assert_eq!(status, Some(0), "{report}");
    for part in ["a stand-in, not a GPU", "ok       67x131 Nv16", "ok       TensorRT", "ok       tensorrt: ", "margin"]
    {
        assert!(report.contains(part), "{part}: {report}");
    }
    let (status, report) = check("wrong-warp", &["--without-tensorrt"]);
    assert!(status == Some(1) && report.contains("FAILED   64x36 Grey") && report.contains("skipped"), "{report}");
    let (status, report) = check("no-tensorrt", &[]);
    assert!(status == Some(1) && report.matches("FAILED").count() == 1, "{report}");
    fail(machine.evenkeel("no-device").arg("gpu-check"), "no NVIDIA GPU");
}

/// The script alone: the two programs that it starts are shell scripts here.
#[test]
fn the_bundles_script_fails_if_the_check_or_the_sanitizer_does() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(root().join("scripts/gpu-check"), folder.path().join("run")).unwrap();
    for name in ["evenkeel", "compute-sanitizer"] {
        symlink(root().join("tests/gpu/stand_in/program"), folder.path().join(name)).unwrap();
    }
    let path = format!("{}:/usr/bin:/bin", folder.path().display());
    for (failing, status) in [("", 0), ("evenkeel", 1), ("compute-sanitizer", 1)] {
        let mut command = Command::new("bash");
        command.args(["./run", "--without-tensorrt"]).current_dir(&folder).env("PATH", &path).env("FAILING", failing);
        assert_eq!(command.output().unwrap().status.code(), Some(status));
        let report = fs::read_to_string(folder.path().join("gpu-report.txt")).unwrap();
        assert!(report.contains("evenkeel gpu-check --short --without-tensorrt"), "{report}");
        assert!(report.ends_with(["passed.\n", "FAILED.\n"][status as usize]), "{report}");
    }
}
