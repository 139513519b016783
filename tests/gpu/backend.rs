//! The GPU back ends behind the stabilizer, on the stand-ins: results, traffic, the change of engines, and faults.

use std::time::Duration;

use evenkeel::backend::BackendKind::{self, Auto, Cpu, Cuda, Tensorrt};
use evenkeel::backend::{Backend, Request};
use evenkeel::models::{Models, Net};
use evenkeel::{Frame, Layout, PixelFormat, Result, Settings, Stabilizer};

use crate::common::shaky_frame;
use crate::rig::{Machine, count, fault, on};

fn layout() -> Layout {
    Layout::packed(PixelFormat::Nv12, 160, 90).unwrap()
}

/// A stabilizer, and how far it has got in a shaky clip.
struct Run {
    stabilizer: Stabilizer,
    output: Frame,
    frames: u64,
}

impl Run {
    fn new(backend: BackendKind, live: bool, lookahead: usize) -> Result<Self> {
        let stabilizer = Stabilizer::new(layout(), &Settings { backend, live, lookahead, ..Settings::default() })?;
        Ok(Self { stabilizer, output: Frame::new(layout()), frames: 0 })
    }

    fn step(&mut self) -> Result<bool> {
        self.frames += 1;
        self.stabilizer.push(&shaky_frame(layout(), self.frames), &mut self.output)
    }

    /// Steps beside `reference`, and demands its picture.
    #[track_caller]
    fn step_like(&mut self, reference: &mut Self) {
        assert_eq!(self.step().unwrap(), reference.step().unwrap());
        let largest = self.output.bytes().iter().zip(reference.output.bytes()).map(|(a, b)| a.abs_diff(*b)).max();
        assert!(largest <= Some(1), "frame {} differs by {largest:?}", self.frames);
    }
}

#[test]
fn both_gpu_back_ends_give_the_cpus_video_on_any_thread() {
    on(Machine::stand_in, || {
        for (kind, expected, lookahead) in [(Cuda, Cuda, 0), (Tensorrt, Tensorrt, 0), (Auto, Tensorrt, 2)] {
            let mut run = Run::new(kind, false, lookahead).unwrap();
            let mut reference = Run::new(Cpu, false, lookahead).unwrap();
            let elsewhere = std::thread::spawn(move || {
                (0..8).for_each(|_| run.step_like(&mut reference));
                run
            });
            let run = elsewhere.join().unwrap();
            assert_eq!(run.stabilizer.backend(), expected);
            std::thread::spawn(|| drop(run)).join().unwrap();
            assert_eq!(count("alive"), 0);
        }
    });
}

#[test]
fn a_frame_allocates_nothing_and_only_results_leave_the_device() {
    on(Machine::stand_in, || {
        let models = Models::default();
        let cpu =
            Backend::new(Request { kind: Cpu, layout: layout(), slots: 1, models: &models, threads: 1, live: false });
        let outputs: usize = Net::ALL.iter().map(|&net| 4 * cpu.as_ref().unwrap().sizes(net).1).sum();
        let (mut run, mut input) = (Run::new(Tensorrt, false, 0).unwrap(), Frame::new(layout()));
        (0..2).for_each(|_| assert!(run.step().unwrap()));
        input.copy_from(&shaky_frame(layout(), 3)).unwrap();
        [&input, &run.output].into_iter().for_each(|frame| run.stabilizer.pin(frame));

        let counters = ["allocations", "unpinned copies", "downloaded", "graphs launched", "waits"];
        let before = counters.map(count);
        run.stabilizer.push(&input, &mut run.output).unwrap();
        let added: Vec<_> = counters.into_iter().zip(before).map(|(name, old)| (count(name) - old) as usize).collect();
        // One wait for each network, one for the chroma, which arrives meanwhile, and one for the warp.
        assert_eq!(added, [0, 0, layout().size() + outputs, 3, 5]);
        drop((run, input));
        assert_eq!(count("alive"), 0);
    });
}

#[test]
fn a_driver_that_refuses_graphs_or_pinning_gives_the_same_video() {
    on(Machine::stand_in, || {
        for name in ["no-graph", "no-registering"] {
            fault(name);
            let (mut run, mut reference) = (Run::new(Tensorrt, false, 0).unwrap(), Run::new(Cpu, false, 0).unwrap());
            run.stabilizer.pin(&run.output);
            (0..4).for_each(|_| run.step_like(&mut reference));
        }
    });
}

#[test]
fn a_live_stream_starts_at_once_and_changes_to_the_engines_without_a_jolt() {
    on(Machine::stand_in, || {
        fault("endless-build");
        let (mut run, mut reference) = (Run::new(Auto, true, 0).unwrap(), Run::new(Cpu, false, 0).unwrap());
        (0..5).for_each(|_| run.step_like(&mut reference));
        assert_eq!(run.stabilizer.backend(), Cuda);
        fault("");
        while run.stabilizer.backend() == Cuda {
            assert!(run.frames < 600, "the engines never came");
            std::thread::sleep(Duration::from_millis(200));
            run.step_like(&mut reference);
        }
        (0..3).for_each(|_| run.step_like(&mut reference));
        assert_eq!((run.stabilizer.backend(), count("spinning waits")), (Tensorrt, 0));
    });
}

#[test]
fn stopping_a_live_stream_cancels_the_build() {
    on(Machine::stand_in, || {
        fault("endless-build");
        let mut run = Run::new(Tensorrt, true, 0).unwrap();
        run.step().unwrap();
        drop(run);
        assert_eq!(count("alive"), 0);
        fault("no-tensorrt");
        assert!(Run::new(Tensorrt, true, 0).err().unwrap().to_string().contains("libnvinfer"));
    });
}

#[test]
fn under_auto_video_outlives_the_engines_and_then_the_gpu() {
    on(Machine::stand_in, || {
        let mut run = Run::new(Auto, false, 1).unwrap();
        (0..2).for_each(|_| _ = run.step().unwrap());
        for (name, expected) in [("", Tensorrt), ("failing-engine@1", Cuda), ("lost@6", Cpu)] {
            fault(name);
            for _ in 0..2 {
                run.output.bytes_mut().fill(0);
                assert!(run.step().unwrap());
                assert!(!run.output.bytes().contains(&0));
            }
            assert_eq!(run.stabilizer.backend(), expected);
        }
        assert_eq!(count("alive"), 0);
    });
}

#[test]
fn a_named_back_end_that_fails_midway_is_an_error() {
    on(Machine::stand_in, || {
        for (kind, name, cause) in
            [(Tensorrt, "failing-engine", "flow: CUDA error 801"), (Cuda, "lost", "CUDA error 700")]
        {
            fault("");
            let mut run = Run::new(kind, false, 0).unwrap();
            fault(name);
            let error = run.step().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    });
}

#[test]
fn wherever_the_gpu_fails_auto_goes_on_and_nothing_leaks() {
    on(Machine::stand_in, || {
        for (name, step) in [("no-memory", 7), ("lost", 29)] {
            for spared in (0..).step_by(step) {
                fault(&format!("{name}@{spared}"));
                let mut run = Run::new(Auto, false, 0).unwrap();
                assert!(run.step().unwrap());
                let unharmed = run.stabilizer.backend() == Tensorrt;
                drop(run);
                assert_eq!(count("alive"), 0, "{name}@{spared}");
                if unharmed {
                    assert!(spared > 5 * step);
                    break;
                }
            }
        }
    });
}
