//! A network camera, played by a second daemon.

use std::fs;

use evenkeel::{Layout, PixelFormat};
use nix::sys::signal::Signal;

use crate::camera;
use crate::common::daemon::Daemon;
use crate::common::{count, write_shaky_y4m};

#[test]
fn a_network_camera_is_read_with_its_password_and_found_again_after_a_stall_and_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let (clip, login) = (folder.path().join("clip.y4m"), folder.path().join("login"));
    write_shaky_y4m(&clip, Layout::packed(PixelFormat::I420, 128, 72).unwrap(), 30);
    fs::write(&login, "pilot:tail wind/\"!\n").unwrap();
    let serve = |address: &str, codec: &str| {
        let output = format!("[[camera.output.rtsp]]\naddress = '{address}'\npicture = 'raw'\ncodec = '{codec}'");
        Daemon::configured(&format!("credentials_file = {login:?}\n[[camera]]\ninput = {clip:?}\n{output}")).serving()
    };
    let source = serve("127.0.0.1:0", "h264");
    let address = source.address.clone();
    let reader = |password: &str| {
        Daemon::configured(&camera(&format!("input = 'rtsp://pilot:{password}@{address}/raw'\nfrozen_after = 0")))
            .serving()
    };

    let mut refused = reader("head-wind");
    let log = refused.wait_for("Unauthorized");
    assert!(log.contains(&format!("input rtsp://{address}/raw")) && !log.contains("wind"), "{log}");
    drop(refused);

    let mut daemon = reader("tail%20wind%2F%22!");
    daemon.wait_for("128x72");
    daemon.first_frame(false);
    source.signal(Signal::SIGSTOP);
    daemon.wait_for("no good frame");
    daemon.first_frame(true);
    source.signal(Signal::SIGCONT);
    daemon.first_frame(false);

    drop(source);
    daemon.first_frame(true);
    let _source = serve(&address, "h265");
    daemon.first_frame(false);
    let log = daemon.stop(Signal::SIGTERM);
    assert!(count(&log, "outages") >= 2 && !log.contains("wind"), "{log}");
}
