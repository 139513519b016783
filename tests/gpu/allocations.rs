//! The steady frame path allocates nothing. The stand-in TensorRT is a library with an allocator of its own, so behind it
//! all that is counted is evenkeel's.

use std::alloc::{GlobalAlloc, Layout as Block, System};
use std::cell::Cell;

use evenkeel::backend::Pixels;
use evenkeel::backend::cpu::{CpuPixels, Threads};
use evenkeel::mesh::Warp;
use evenkeel::models::{WORKING_HEIGHT, WORKING_WIDTH};
use evenkeel::{BackendKind, Frame, Layout, Mode, PixelFormat, Settings, Stabilizer};

use crate::common::shaky_frame;
use crate::rig::{Machine, on};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

#[global_allocator]
static COUNTING: Counting = Counting;

struct Counting;

// SAFETY: all is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, block: Block) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(block) }
    }

    unsafe fn dealloc(&self, start: *mut u8, block: Block) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(start, block) }
    }
}

/// On this thread, which does all the work in both tests.
fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn the_stabilizer_allocates_nothing_for_a_frame() {
    on(Machine::stand_in, || {
        let layout = Layout::packed(PixelFormat::Nv12, 160, 90).unwrap();
        let frames: Vec<Frame> = (0..70).map(|index| shaky_frame(layout, index)).collect();
        for lookahead in [0, 3] {
            let settings = Settings { backend: BackendKind::Tensorrt, lookahead, ..Settings::default() };
            let changed = Settings { crop: 0.8, zoom: 2.0, mode: Mode::Lock, ..settings.clone() };
            let (mut stabilizer, mut output) = (Stabilizer::new(layout, &settings).unwrap(), Frame::new(layout));
            let count = allocations(|| {
                for (index, frame) in frames.iter().enumerate() {
                    if index == 40 {
                        stabilizer.adjust(&changed).unwrap();
                    }
                    stabilizer.push(frame, &mut output).unwrap();
                }
            });
            assert_eq!(count, 0);
        }
        assert_eq!(allocations(|| drop(std::hint::black_box(Frame::new(layout)))), 1);
    });
}

#[test]
fn the_cpus_shrink_and_warp_allocate_nothing() {
    let (threads, warp) = (Threads::new(1), Warp::crop(0.9));
    for layout in PixelFormat::ALL.map(|format| Layout::packed(format, 640, 360).unwrap()) {
        let (frame, mut output, mut pixels) = (Frame::new(layout), Frame::new(layout), CpuPixels::new(layout));
        let mut working = vec![0.0; WORKING_WIDTH * WORKING_HEIGHT];
        let work = || {
            pixels.shrink(0, &frame.view(), &mut working).unwrap();
            pixels.warp(0, &frame.view(), &warp, &mut output.view_mut()).unwrap();
        };
        assert_eq!(threads.run(|| allocations(work)), 0, "{layout}");
    }
}
