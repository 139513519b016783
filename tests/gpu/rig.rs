//! Puts a process on a made-up machine, with the libraries that `make gpu-rig` gathers in build/gpu.

use std::ffi::{CString, c_char, c_long};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use tempfile::TempDir;

use crate::common::{evenkeel, succeed};

/// Set in a test's own process.
const INSIDE: &str = "EVENKEEL_TEST_INSIDE";

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A path below build/gpu, brought up to date, so that an edited kernel is never tested in its old form.
pub fn built(path: &str) -> PathBuf {
    static MADE: Once = Once::new();
    MADE.call_once(|| {
        // nextest runs each test in a process of its own.
        let lock = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("gpu-rig.lock")).unwrap();
        lock.lock().unwrap();
        succeed(Command::new("make").arg("gpu-rig").current_dir(root()).env_remove("MAKEFLAGS"));
    });
    root().join("build/gpu").join(path)
}

/// Says that a test did not run, past the harness's capture of what tests print.
pub fn skipped(reason: &str) {
    std::io::stderr().write_all(format!("skipped: {reason}\n").as_bytes()).unwrap();
}

/// Which libraries a process finds, and a folder for its cache and files.
pub struct Machine {
    libraries: Vec<PathBuf>,
    shims: PathBuf,
    pub folder: TempDir,
}

impl Machine {
    /// NVIDIA's own libraries from `names` in build/gpu/libraries, and the real shims.
    pub fn with(names: &[&str]) -> Self {
        let libraries = names.iter().map(|name| built("libraries").join(name)).collect();
        Self { libraries, shims: built("shims"), folder: tempfile::tempdir().unwrap() }
    }

    /// The stand-in driver and the stand-in TensorRT, with the real NVRTC.
    pub fn stand_in() -> Self {
        let mut machine = Self::with(&["nvrtc-12"]);
        machine.libraries.push(built("stand-in"));
        machine.shims = machine.folder.path().into();
        let example = Path::new(env!("CARGO_BIN_EXE_evenkeel")).with_file_name("examples/libstand_in_tensorrt.so");
        assert!(example.exists(), "`cargo build --example stand_in_tensorrt` makes {}", example.display());
        std::os::unix::fs::symlink(example, machine.shims.join("libevenkeel-tensorrt-10.so")).unwrap();
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn host(&self, mut command: Command) -> Command {
        command.env("LD_LIBRARY_PATH", std::env::join_paths(&self.libraries).unwrap());
        command.env("EVENKEEL_SHIMS", &self.shims).env("CACHE_DIRECTORY", self.path("cache"));
        command
    }

    /// The binary, on this machine, with one of the stand-ins' faults or with "".
    pub fn evenkeel(&self, fault: &str) -> Command {
        let mut command = self.host(evenkeel());
        command.env("STAND_IN_FAULT", fault);
        command
    }
}

/// Runs the calling test's `body` in a process of its own on a `machine`: libraries and faults belong to a process.
pub fn on<Body: FnOnce()>(machine: impl FnOnce() -> Machine, body: Body) {
    if std::env::var_os(INSIDE).is_some() {
        return body();
    }
    let test = std::any::type_name::<Body>().trim_start_matches("gpu::").trim_end_matches("::{{closure}}");
    let machine = machine();
    let mut command = machine.host(Command::new(std::env::current_exe().unwrap()));
    let output = succeed(command.args(["--exact", test, "--nocapture"]).env(INSIDE, "1"));
    assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{test} did not run");
    String::from_utf8_lossy(&output.stderr).lines().filter_map(|line| line.strip_prefix("skipped: ")).for_each(skipped);
}

/// The files in a cache folder, sorted.
pub fn cached(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn call<T>(function: &str, argument: &str) -> T {
    let argument = CString::new(argument).unwrap();
    // SAFETY: the library is the stand-in, in which both functions that are called here take one string.
    unsafe {
        cudarc::driver::sys::culib().get::<extern "C" fn(*const c_char) -> T>(function).unwrap()(argument.as_ptr())
    }
}

/// Makes the stand-ins misbehave from now on, or with "" behave.
pub fn fault(name: &str) {
    call("stand_in_fault", name)
}

/// One of the stand-in driver's counters.
pub fn count(name: &str) -> c_long {
    call("stand_in_count", name)
}
