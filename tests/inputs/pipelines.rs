//! A pipeline of the user's own.

use nix::sys::signal::Signal;

use crate::common::daemon::{Daemon, is_blank};
use crate::common::{count, evenkeel, fail};
use crate::{camera, frame_where, is_labelled};

const SMALL: &str = "video/x-raw,width=128,height=72,framerate=10/1";

fn serve(pipeline: &str, keys: &str) -> Daemon {
    Daemon::configured(&camera(&format!("input = 'gst:{pipeline}'\n{keys}"))).serving()
}

#[test]
fn raw_and_coded_pipelines_give_their_picture() {
    for end in [",format=RGB", ",format=YUY2,interlace-mode=interleaved", " ! jpegenc", " ! x264enc tune=zerolatency"] {
        let daemon = serve(&format!("videotestsrc is-live=true pattern=red ! {SMALL}{end}"), "");
        let frame = daemon.first_frame(false);
        let middle = |plane: usize| frame.rows(plane).nth(frame.layout().planes()[plane].height / 2).unwrap();
        let [y, u, v] = [0, 1, 2].map(|plane| middle(plane)[middle(plane).len() / 2]);
        assert!((55..90).contains(&y) && u < 110 && v > 230, "{end}: {y} {u} {v}");
        daemon.stop(Signal::SIGTERM);
    }
}

#[test]
fn a_repeated_picture_is_labelled_unless_the_user_says_that_it_is_meant() {
    let still = format!("videotestsrc is-live=true pattern=smpte75 ! {SMALL}");
    let (mut watched, meant) = (serve(&still, "frozen_after = 0.2"), serve(&still, "frozen_after = 0"));
    watched.wait_for("it repeats one picture");
    frame_where(&watched, is_labelled);
    assert!(!meant.watch("tcp", "", 40).iter().any(is_labelled));
    assert!(count(&watched.stop(Signal::SIGTERM), "frozen") > 0);
    assert_eq!(count(&meant.stop(Signal::SIGTERM), "frozen"), 0);
}

#[test]
fn a_pipeline_that_is_not_live_is_labelled_and_starts_over_at_its_end() {
    let mut daemon = serve(&format!("videotestsrc num-buffers=10 ! {SMALL}"), "");
    frame_where(&daemon, is_labelled);
    let log = daemon.wait_for("is back");
    assert!(log.contains("the stream has ended"), "{log}");
}

#[test]
fn the_output_keeps_its_size_when_the_pipelines_changes() {
    let part = |pattern, size| {
        format!(
            "videotestsrc is-live=true num-buffers=10 pattern={pattern} ! video/x-raw,format=I420,{size},framerate=10/1 ! both."
        )
    };
    let parts = [part("red", "width=128,height=72"), part("white", "width=49,height=33")].join(" ");
    let mut daemon = serve(&format!("{parts} concat name=both"), "rotate = 180");
    daemon.wait_for("49x33 I420, turned");
    let size = *daemon.first_frame(false).layout();
    frame_where(&daemon, |frame| {
        assert_eq!(*frame.layout(), size);
        !is_blank(frame) && frame.rows(0).nth(size.height() / 2).unwrap()[size.width() / 2] > 220
    });
}

#[test]
fn a_broken_pipeline_is_one_line_of_error_without_its_password() {
    let cases = [
        ("gst:videotestsrc ! nothing", "no element \"nothing\""),
        ("gst:videotestsrc ! fakesink", "have no sink"),
        ("gst:videotestsrc pattern=rtsp://pilot:tail-wind@127.0.0.1/", "\"pattern\""),
        ("videotestsrc ! videoconvert", "must begin with `gst:`"),
    ];
    for (input, cause) in cases {
        let line = fail(evenkeel().args(["run", "--check", "--input", input]), cause);
        assert!(!line.contains("wind"), "{line}");
    }
}
