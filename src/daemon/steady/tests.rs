use super::worker::{Outcome, RETRY};
use super::*;
use crate::daemon::clock::Stop;
use crate::daemon::config::Picture;
use crate::daemon::threads::Threads;
use crate::{Frame, PixelFormat, Settings};

fn layout() -> Layout {
    Layout::packed(PixelFormat::Grey, 96, 32).unwrap()
}

fn shot(layout: Layout, millis: u64) -> Shot {
    let mut frame = Frame::new(layout);
    frame.bytes_mut().fill(99);
    frame.time = Duration::from_millis(millis);
    Shot { sequence: 0, arrival: frame.time, frame: frame.into(), badge: None }
}

fn camera(settings: Settings) -> Arc<Camera> {
    Arc::new(Camera::new("test", Settings { backend: BackendKind::Cpu, ..settings }))
}

fn worker(camera: &Arc<Camera>) -> Worker {
    Worker::new(camera, Arc::default(), Arc::default(), false)
}

fn step(worker: &mut Worker, layout: Layout, millis: u64) -> (Outcome, Frame) {
    let (shot, mut output) = (shot(layout, millis), Frame::new(layout));
    (worker.step(&shot, &mut output, shot.arrival), output)
}

fn is_labelled(frame: &Frame) -> bool {
    frame.bytes()[0] != 99 && frame.rows(0).last().unwrap() == [99; 96]
}

#[test]
fn a_failed_stabilizer_is_retried_at_once_and_then_after_a_while() {
    let camera = camera(Settings { crop: 9.0, ..Settings::default() });
    let mut worker = worker(&camera);
    for millis in [10, 40] {
        let (outcome, frame) = step(&mut worker, layout(), millis);
        assert!(outcome == Outcome::Unstabilized && is_labelled(&frame));
    }
    assert!(camera.faults()[0].contains("crop is 9"));
    camera.state().settings.crop = 0.9;
    let retry = 40 + RETRY.as_millis() as u64;
    assert_eq!(step(&mut worker, layout(), retry - 1).0, Outcome::Unstabilized);
    assert_eq!(step(&mut worker, layout(), retry).0, Outcome::Stabilized);
    assert_eq!((camera.faults(), camera.backend()), (vec![], Some(BackendKind::Cpu)));
}

#[test]
fn a_camera_may_change_its_size() {
    let mut worker = worker(&camera(Settings::default()));
    let portrait = Layout::packed(PixelFormat::Nv12, 33, 65).unwrap();
    for (layout, millis) in [(layout(), 10), (portrait, 40), (layout(), 70)] {
        assert_eq!(step(&mut worker, layout, millis).0, Outcome::Stabilized);
    }
}

#[test]
fn frames_that_look_ahead_held_through_an_outage_are_not_shown() {
    let mut worker = worker(&camera(Settings { lookahead: 2, ..Settings::default() }));
    let shown = [0, 33, 66, 9000, 9033, 9066].into_iter().filter_map(|millis| {
        let (outcome, frame) = step(&mut worker, layout(), millis);
        (outcome == Outcome::Stabilized).then_some(frame.time.as_millis())
    });
    assert_eq!(shown.collect::<Vec<_>>(), [0, 9000]);
}

/// The test plays a worker that takes the frame of time 1000 and never returns, and drives the clock.
#[test]
fn video_goes_past_a_hung_stabilizer_within_200_ms_and_a_new_one_is_started() {
    let (camera, threads, mut fan) = (camera(Settings::default()), Threads::new(), Fan::default());
    let tap = fan.tap(&camera, "test".into(), Picture::Stabilized);
    let (mut steady, _shots) = Steady::new(&camera, fan, &threads);
    let hung = steady.promise.clone();
    hung.on_gpu.store(true, SeqCst);
    hung.make(Duration::from_millis(1000) + worker::GPU_ALLOWANCE);
    let mut shown = Vec::new();
    for millis in (1033..).step_by(33) {
        steady.offer(&shot(layout(), millis));
        shown.extend(tap.receive(Duration::ZERO, &Stop::default()).map(|frame| (millis, is_labelled(&frame))));
        if hung.dismissed.load(SeqCst) {
            break;
        }
    }
    assert_eq!((shown[0], shown.last()), ((1132, true), Some(&(3145, true))));
    assert_eq!(camera.faults(), ["the stabilizer does not answer", "the GPU hangs"]);
    assert!(!hung.fulfil(), "its frame must not follow newer ones");
}
