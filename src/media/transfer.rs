//! From one file to another through the stabilizer. Reading, flow, the rest of stabilizing and writing overlap,
//! and nothing is dropped.

use std::panic::resume_unwind;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::{Reader, Result, Sidecar, Writer};
use crate::{Frame, Layout, Stabilizer};

/// Frames that circulate between two stages: one in the hands of each, and one to absorb unevenness.
const POOL: usize = 3;

/// Stabilizes every frame of `reader` into `writer`, with its geometry in `sidecar`, and finishes both. `progress` hears
/// how many frames are written, which is also the result.
pub fn transfer(
    mut reader: Reader,
    stabilizer: &mut Stabilizer,
    mut writer: Writer,
    mut sidecar: Option<Sidecar>,
    mut progress: impl FnMut(u64) + Send,
) -> Result<u64> {
    let layout = reader.video().layout;
    let (reading, input) = ring(layout);
    let (output, writing) = ring(layout);

    let mut scout = stabilizer.scout(POOL);
    // Not scoped: after a failure further on, nothing must wait for a reader that a silent pipe has blocked.
    let reader = thread::spawn(move || -> Result<()> {
        while let Ok(mut frame) = reading.take.recv() {
            if !reader.read(&mut frame)? {
                break;
            }
            scout.iter_mut().for_each(|scout| scout.look(&frame.view()));
            if reading.give.send(frame).is_err() {
                break;
            }
        }
        Ok(())
    });
    let (stabilized, written) = thread::scope(|scope| {
        let writer = &mut writer;
        let written = scope.spawn(move || -> Result<u64> {
            let mut count = 0;
            for frame in &writing.take {
                writer.write(&frame)?;
                count += 1;
                progress(count);
                // The stabilizer is gone after its last frame, and wants none back.
                let _ = writing.give.send(frame);
            }
            Ok(count)
        });
        (
            stabilize(stabilizer, input, output, sidecar.as_mut()),
            written.join().unwrap_or_else(|panic| resume_unwind(panic)),
        )
    });
    stabilized?;
    let count = written?;
    reader.join().unwrap_or_else(|panic| resume_unwind(panic))?;
    writer.finish()?;
    sidecar.map(Sidecar::finish).transpose()?;
    Ok(count)
}

/// Returns early, without an error, when a neighbour has stopped: that one has the error to tell.
fn stabilize(stabilizer: &mut Stabilizer, input: End, output: End, mut sidecar: Option<&mut Sidecar>) -> Result<()> {
    let Ok(mut steady) = output.take.recv() else { return Ok(()) };
    loop {
        let frame = input.take.recv().ok();
        frame.iter().chain([&steady]).for_each(|frame| stabilizer.pin(frame));
        let filled = match &frame {
            Some(frame) => stabilizer.push(frame, &mut steady)?,
            None => stabilizer.flush(&mut steady)?,
        };
        match frame {
            Some(frame) => drop(input.give.send(frame)),
            None if !filled => return Ok(()),
            None => {}
        }
        if filled {
            if let Some(sidecar) = &mut sidecar {
                sidecar.write(&steady, stabilizer)?;
            }
            let Some(next) = output.give.send(steady).ok().and_then(|()| output.take.recv().ok()) else {
                return Ok(());
            };
            steady = next;
        }
    }
}

/// One stage's end of a ring of frames.
struct End {
    take: Receiver<Frame>,
    give: Sender<Frame>,
}

/// The end that fills frames, which starts with all of them, and the end that empties them.
fn ring(layout: Layout) -> (End, End) {
    let ((give_full, take_full), (give_empty, take_empty)) = (bounded(POOL), bounded(POOL));
    for _ in 0..POOL {
        give_empty.send(Frame::new(layout)).expect("the ring has room for its pool");
    }
    (End { take: take_empty, give: give_full }, End { take: take_full, give: give_empty })
}
