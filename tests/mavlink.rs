//! MAVLink, with pymavlink as the vehicle and the ground station. tests/ground_station.py has the checks.

#![cfg(feature = "gstreamer")]

mod common;

use std::path::Path;
use std::process::Command;

use common::{evenkeel, fail, succeed};

fn fly(scenario: &str) {
    let (root, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let library = root.join("build/pymavlink");
    assert!(library.exists(), "this test needs pymavlink: run `make pymavlink`, or `make test`");
    let mut station = Command::new("python3");
    station.arg(root.join("tests/ground_station.py")).args([env!("CARGO_BIN_EXE_evenkeel"), scenario]);
    succeed(station.env("PYTHONPATH", library).current_dir(&folder));
}

#[test]
fn over_udp_a_ground_station_finds_the_streams_zooms_records_and_hears_of_faults() {
    fly("udp");
}

#[test]
fn over_a_serial_port_it_outlasts_noise_and_replugging_and_can_advertise_the_password() {
    fly("serial");
}

#[test]
fn a_wrong_table_is_refused_with_what_is_allowed() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        ("", "either `udp"),
        ("serial = 'port'", "`serial` and `baud`"),
        ("serial = 'port'\nbaud = 57000", "57600"),
        ("udp = '14550'", "one host and a port"),
        ("udp = '127.0.0.1:1'\ncomponent_id = 1", "from 100 to 105"),
        ("udp = '127.0.0.1:1'\nadvertise_host = 'drone:8554'", "with no port"),
        ("udp = '127.0.0.1:1'\nadvertise_credentials = true", "needs a `credentials_file`"),
    ];
    for (table, cause) in cases {
        let path = folder.path().join("evenkeel.toml");
        std::fs::write(&path, format!("[[camera]]\ninput = 'sim'\noutput.rtsp.address = '0'\n[mavlink]\n{table}\n"))
            .unwrap();
        fail(evenkeel().args(["run", "--check", "--config"]).arg(&path), cause);
    }
}
