//! Flow, found ahead of the stabilizer.

use crossbeam_channel::{Receiver, Sender, bounded};

use super::{CpuNetwork, CpuPixels};
use crate::Result;
use crate::backend::{Network, Pixels, WORKING_SIZE};
use crate::frame::{FrameRef, Layout};
use crate::models::FLOW_SIZE;

pub type Findings = Receiver<Result<[f32; FLOW_SIZE]>>;

/// The flow network keeps one core busy for as long as all the other stages do together, and needs nothing from them.
/// Where the next frame is at hand, as in a file, a scout runs it on another thread. The result is the same.
pub struct Scout {
    pixels: CpuPixels,
    network: CpuNetwork,
    working: Vec<f32>,
    findings: Sender<Result<[f32; FLOW_SIZE]>>,
}

impl Scout {
    /// It goes on from the state of `network`, and gets at most `lead` frames ahead.
    pub(in crate::backend) fn new(layout: Layout, network: CpuNetwork, lead: usize) -> (Self, Findings) {
        let (findings, receiver) = bounded(lead);
        (Self { pixels: CpuPixels::new(layout), network, working: vec![0.0; WORKING_SIZE], findings }, receiver)
    }

    /// Must see every frame before the stabilizer does, which is also where an error shows.
    pub fn look(&mut self, frame: &FrameRef) {
        let (threads, mut flow) = (self.network.threads(), [0.0; FLOW_SIZE]);
        let found = threads.run(|| {
            self.pixels.shrink(0, frame, &mut self.working)?;
            self.network.run(&self.working, &mut flow)
        });
        let _ = self.findings.send(found.map(|()| flow));
    }
}
