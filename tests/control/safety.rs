//! Who is let in, and the limits on what they may ask.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::common::daemon::{LIMIT, eventually};
use crate::common::{evenkeel, fail, succeed};
use crate::station::{CAMERA, Station, camera, curl, footage, printed};

const PATHS: [&str; 7] = [
    "/",
    "/page.js",
    "/healthz",
    "/metrics",
    CAMERA,
    "/api/cameras/camera/geometry",
    "/api/cameras/camera/preview.jpg",
];

#[test]
fn an_address_beyond_loopback_needs_a_choice() {
    let run = |flags: &str| {
        let mut command = evenkeel();
        command.args(["run", "--check", "--input", "sim"]).args(flags.split(' '));
        command
    };
    fail(&mut run("--http 0.0.0.0:8080"), "`credentials_file`");
    fail(&mut run("--http [::]:8080"), "--anonymous");
    succeed(&mut run("--http 0.0.0.0:8080 --anonymous"));
    assert!(!fail(&mut run("--http pilot:secret@127.0.0.1:1"), "--http").contains("secret"));
    let station = Station::playing("");
    fail(evenkeel().args(["run", "--input", "sim", "--http", &station.address]), "in use");
}

#[cfg(feature = "gstreamer")]
#[test]
fn a_taken_port_does_not_keep_the_video_back() {
    let (squatter, folder) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), footage());
    let address = squatter.local_addr().unwrap().to_string();
    let mut daemon = crate::common::daemon::Daemon::serve(folder.path().join("in.y4m"), &["--http", &address]);
    daemon.wait_for("in use");
    daemon.first_frame(false);
    drop(squatter);
    daemon.wait_for("the page is at");
    let station = Station { daemon, address };
    eventually(|| (station.ask("/healthz", &[]).0 == 200).then_some(()));
}

#[test]
fn with_credentials_every_path_needs_them_and_guessing_is_slowed() {
    let folder = footage();
    fs::write(folder.path().join("login"), "pilot:tail wínd:9\n").unwrap();
    fs::write(folder.path().join("wrong"), "pilot:tail\n").unwrap();
    fs::set_permissions(folder.path().join("wrong"), PermissionsExt::from_mode(0o600)).unwrap();
    let station = Station::in_folder(folder, "--http 0 --backend cpu --input in.y4m --credentials-file login");
    PATHS.iter().for_each(|path| assert_eq!(station.ask(path, &[]).0, 401, "{path}"));
    fail(&mut station.ctl("zoom 2"), "--credentials-file");
    fail(&mut station.ctl("zoom 2 --credentials-file wrong"), "refuses these credentials");
    assert!(printed(&mut station.ctl("status --credentials-file login")).contains("zoom 1"));

    // Wrong passwords reach the limit on rate however slow the machine is.
    let guess = || printed(curl(&station.url("/?[1-8]")).args(["--user", "pilot:guess"]));
    eventually(|| guess().contains("too many requests").then_some(()));
    eventually(|| (station.ask("/metrics", &["--user", "pilot:tail wínd:9"]).0 == 200).then_some(()));
    assert!(!station.daemon.stop(Signal::SIGTERM).contains("tail"));
}

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let station = Station::playing("--http-host drone.example");
    for header in ["Host: other.example", "Origin: http://other.example", "Origin: null"] {
        PATHS.iter().for_each(|path| assert_eq!(station.ask(path, &["--header", header]).0, 403, "{path} {header}"));
        assert_eq!(station.ask(CAMERA, &["--header", header, "--data", r#"{"zoom": 2}"#]).0, 403);
    }
    assert_eq!(station.get(CAMERA)["settings"]["zoom"], 1.0);
    assert_eq!(station.ask("/", &["--header", "Host: drone.example:80"]).0, 200);
    assert_eq!((station.ask("/", &["--data", "{}"]).0, station.ask("/page/mod.rs", &[]).0), (405, 404));
}

#[test]
fn a_request_s_size_is_limited() {
    let station = Station::playing("");
    let long = format!(r#"{{"zoom": 2{}}}"#, " ".repeat(16 << 10));
    assert_eq!(station.ask(CAMERA, &["--data", &long]).0, 413);
    assert_eq!(station.ask(CAMERA, &["--data", &long, "--header", "Transfer-Encoding: chunked"]).0, 413);
    let head =
        curl(&station.url("/")).args(["--include", "--header", &format!("Cookie: {long}{long}")]).output().unwrap();
    // The rest of the head is left unread, so the refusal may be overtaken by a reset.
    assert!(head.stdout.starts_with(b"HTTP/1.1 431") || !head.status.success());
    assert_eq!(station.get(CAMERA)["settings"]["zoom"], 1.0);
}

/// Reads until the daemon hangs up, and returns how much came.
fn outlast(mut socket: TcpStream) -> usize {
    let mut bytes = Vec::new();
    socket.set_read_timeout(Some(LIMIT)).unwrap();
    if let Err(error) = socket.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    bytes.len()
}

#[test]
fn clients_that_stall_are_counted_and_dropped_while_the_video_goes_on() {
    let station = Station::playing("");
    let mut lines = station.geometry();
    let first = lines.next().unwrap().sequence;
    let (descriptors, reader) = (station.daemon.descriptors(), std::thread::spawn(move || lines.last().unwrap()));
    let openings = [
        String::new(),
        "GET / HT".into(),
        format!("POST {CAMERA} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20\r\n\r\n{{"),
        format!("GET {CAMERA}/geometry HTTP/1.1\r\nHost: localhost\r\n\r\n"),
    ];
    let stall = |opening: &String| {
        let mut socket = TcpStream::connect(&station.address).unwrap();
        socket.write_all(opening.as_bytes()).unwrap();
        socket
    };
    let stalled: Vec<_> = openings.iter().cycle().take(31).map(stall).collect();
    assert_eq!(outlast(stall(&openings[0])), 0);
    assert_eq!(station.daemon.descriptors().abs_diff(descriptors + 31) / 3, 0, "only the 33rd is turned away");
    eventually(|| (station.daemon.descriptors() <= descriptors).then_some(()));
    assert!(stalled.into_iter().map(outlast).all(|bytes| bytes < 2 << 20));

    let captured = station.get(CAMERA)["frames"]["captured"].as_u64().unwrap();
    station.let_pass(10);
    station.daemon.stop(Signal::SIGTERM);
    assert!(reader.join().unwrap().sequence >= captured.max(first + 20), "a reader that reads is served throughout");
}

#[test]
fn a_user_s_text_stays_on_its_line() {
    let absent = "[[camera]]\nname = 'rear'\ninput = \"/dev/v4l/by-id/a\\nerror: \\u001b[2J\\\"\"\nbackend = 'cpu'";
    let mut station = Station::configured(&camera("front", absent));
    let log = station.daemon.wait_for("by-id/a");
    let status = eventually(|| Some(printed(&mut station.ctl("status"))).filter(|text| text.contains("by-id/a")));
    for text in [log, status, station.ask("/metrics", &[]).1] {
        assert!(!text.contains("\nerror:") && !text.contains('\u{1b}'), "{text}");
    }
}
