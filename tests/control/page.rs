//! The page, used with a mouse, a keyboard and a finger.

use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::browser::Browser;
use crate::common::daemon::eventually;
use crate::common::{evenkeel, succeed};
use crate::station::{CAMERA, Station, camera, footage};

const IS_LIVE: &str = "!$('#pictures').dataset.cover && $('#health').textContent === 'Healthy'";
const FITS: &str = "document.documentElement.scrollWidth <= screen.width";
/// WebDriver's codes for keys.
const END: &str = "\u{e010}";
const HOME: &str = "\u{e011}";

fn open(url: &str, (width, height): (u32, u32)) -> Browser {
    let browser = Browser::start();
    browser.resize(width, height);
    browser.call("/url", json!({ "url": url }));
    browser.wait_until(IS_LIVE);
    browser
}

#[test]
fn a_pilot_tunes_a_camera_on_a_desktop_and_on_a_phone() {
    let outputs = "[[camera.output.rtsp]]\naddress = '127.0.0.1:0'\n\
                   [[camera.output.record]]\nfolder = '<img src=x>'\nquota = '1 GB'\nautostart = false\n";
    let outputs = if cfg!(feature = "gstreamer") { outputs } else { "" };
    let absent = "[[camera]]\nname = 'rear'\ninput = '/dev/v4l/by-id/<img src=x onerror=alert(1)>'\nbackend = 'cpu'";
    let station = Station::configured(&(camera("camera", outputs) + absent));
    let browser = open(&station.url("/"), (1280, 900));
    let setting = |key: &str| station.get(CAMERA)["settings"][key].take();
    let becomes = |key: &str, value: Value| eventually(|| (setting(key) == value).then_some(()));

    for id in ["raw", "steady"] {
        let levels = format!("new Set($('#{id}').getContext('2d').getImageData(0, 50, 192, 1).data).size");
        assert!(browser.value(&levels).as_u64() > Some(30), "{id}");
    }
    assert_eq!(browser.value("$('.raw').offsetTop === $('.steady').offsetTop"), true);
    browser.wait_until(
        "['before', 'after', 'margin', 'latency', 'drops'].every((id) => /\\d/.test($('#' + id).textContent))",
    );

    browser.click("#mode [value=lock]");
    becomes("mode", json!("lock"));
    for (id, key, value) in [("zoom", END, 8.0), ("crop", HOME, 0.7), ("smoothing", END, 1.0)] {
        browser.press(&format!("#{id}"), key);
        becomes(id, json!(value));
    }
    browser.click("#recentre");
    eventually(|| station.daemon.log().contains("recentre=true").then_some(()));
    station.set(r#"{"zoom": 1.5}"#);
    browser.wait_until("$('#zoom').value === '1.5' && $('#keep').textContent.includes('zoom = 1.5\\n')");
    if !outputs.is_empty() {
        let type_in = |kbits: &str| browser.press("#bitrate", &format!("\u{e009}a\u{e000}{kbits}\u{e004}"));
        type_in("50");
        browser.wait_until("$('#refusal').textContent.includes('from 100 to 100000')");
        type_in("900");
        becomes("bitrate", json!(900));
        browser.click("#record");
        becomes("recording", json!(true));
        browser.click("#record");
        becomes("recording", json!(false));
        browser.wait_until("$('#outputs').textContent.includes('<img src=x>') && $('#refusal').hidden");
    }

    browser.click("#draw");
    browser.drag("mouse", "#masks", [[0.5, 0.5], [0.25, 0.01]]);
    browser.wait_until("$('#keep').textContent.split('width').length === 2");
    browser.resize(360, 740);
    browser.value("scrollTo(0, 0)");
    assert_eq!(browser.value(FITS), true);
    browser.drag("touch", "#masks", [[0.6, 0.7], [0.99, 0.99]]);
    let masks = eventually(|| Some(setting("masks")).filter(|masks| masks[1].is_object()));
    for (index, wanted) in [[0.25, 0.0, 0.25, 0.5], [0.6, 0.7, 0.4, 0.3]].into_iter().enumerate() {
        let found = ["x", "y", "width", "height"].map(|key| masks[index][key].as_f64().unwrap());
        assert!(found.iter().zip(wanted).all(|(found, wanted)| (found - wanted).abs() < 0.01), "{found:?}");
    }
    browser.click("#masks button");
    becomes("masks", json!([masks[1]]));

    browser.click("#draw");
    browser.value("$('#zoom').scrollIntoView()");
    assert_eq!(browser.value("Math.abs($('#steady').getBoundingClientRect().top) < 12"), true, "it stays in view");
    browser.value("scrollTo(0, 0)");
    browser.click("#pause");
    eventually(|| {
        let made = station.metric("previews_total");
        station.let_pass(20);
        (station.metric("previews_total") == made).then_some(())
    });
    browser.click("#pause");
    browser.wait_until(IS_LIVE);

    browser.click("#cameras [value=rear]");
    browser
        .wait_until("$('#faults').textContent.includes('<img src=x') && $('#pictures').dataset.cover === 'No signal'");
    assert_eq!(browser.value(&format!("[document.images.length, $('#zoom').value, {FITS}]")), json!([1, "1", true]));
    browser.click("#cameras [value=camera]");
    browser.wait_until(IS_LIVE);
    station.daemon.stop(Signal::SIGTERM);
    browser.wait_until("$('#pictures').dataset.cover === 'No connection' && $('#margin').textContent === '–'");

    let is_own = "performance.getEntriesByType('resource').every(({ name }) => name.startsWith(location.origin))";
    assert_eq!((browser.value(is_own), browser.complaints()), (json!(true), vec![]));
}

#[test]
fn the_page_works_behind_a_login() {
    let folder = footage();
    std::fs::write(folder.path().join("login"), "pilot:secret").unwrap();
    let station = Station::in_folder(folder, "--http 0 --backend cpu --input in.y4m --credentials-file login");
    let browser = open(&format!("http://pilot:secret@{}/", station.address), (360, 740));
    browser.click("#mode [value=bypass]");
    browser.wait_until("$('#keep').textContent.includes('bypass')");
    assert_eq!(browser.complaints(), Vec::<Value>::new());
}

#[test]
#[ignore = "writes docs/reference/page.jpg, and a phone's view to build/page-phone.jpg"]
fn screenshots() {
    let (root, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempdir().unwrap());
    // Rendered beforehand, so that the simulator's time is not in the page's figures.
    let flight = "sim --seed 1 --frames 150 --scene coast --path cruise --light noon --propeller --no-flow";
    let film = root.join("build/page/shaky.y4m");
    if !film.exists() {
        succeed(evenkeel().args(flight.split(' ')).arg(root.join("build/page")));
    }
    std::os::unix::fs::symlink(film, folder.path().join("shaky.y4m")).unwrap();
    let flags = "--http 0 --input shaky.y4m --rtsp 0 --record videos --quota 1GB --mask 0,0.06,0.16,0.4";
    let station = Station::in_folder(folder, flags);
    let browser = open(&station.url("/"), (1280, 870));
    station.let_pass(180);
    // The coast is in view near the film's end.
    eventually(|| (120..140).contains(&(station.metric("frames_captured_total") as u64 % 150)).then_some(()));
    browser.screenshot(&root.join("docs/reference/page.jpg"));
    browser.resize(390, 844);
    browser.value("$('#figures').scrollIntoView()");
    station.let_pass(10);
    browser.screenshot(&root.join("build/page-phone.jpg"));
}
