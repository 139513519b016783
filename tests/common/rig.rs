//! The emulated machine of tests/rig.

use std::path::Path;
use std::process::Command;

/// The command that runs a script of tests/rig in the guest, in `folder`, with the binary's path as its argument.
pub fn guest(script: &str, folder: &Path) -> Command {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(root.join("build/rig/ready").exists(), "this test needs the rig: run `make rig`, or `make test`");
    let mut guest = Command::new(root.join("tests/rig/boot.sh"));
    guest.arg(folder).arg(root.join("tests/rig").join(script)).arg(env!("CARGO_BIN_EXE_evenkeel"));
    guest
}

/// Runs a guest, prints what it said, and requires an exit status.
#[track_caller]
pub fn boot(guest: &mut Command, status: i32) {
    let guest = guest.output().unwrap();
    println!("{}{}", String::from_utf8_lossy(&guest.stdout), String::from_utf8_lossy(&guest.stderr));
    assert_eq!(guest.status.code(), Some(status));
}
