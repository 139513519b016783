//! Holds the GPU path against the CPU path, on frames and inputs that are made here from a fixed seed.

use std::f32::consts::TAU;
use std::fmt;

use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::cpu::{CpuNetwork, CpuPixels, Threads};
use super::gpu::{Gpu, GpuPixels};
use super::tensorrt::Engines;
use super::{Network, Pixels, WORKING_SIZE};
use crate::frame::{Frame, Layout, PixelFormat};
use crate::mesh::{OutputPoint, SensorPoint, Warp};
use crate::models::{Models, Net};
use crate::{Error, Result};

/// In levels of 255. Both sides add the same products, in another order.
const SHRINK_LIMIT: f32 = 0.01;
/// In levels: a sum near a half may round either way.
const WARP_LIMIT: f32 = 1.0;
/// As a share of one plus the CPU's value. For flow that is about a hundredth of a pixel.
const NETWORK_LIMIT: f32 = 0.005;
/// Enough runs for a state to be written, read, and written again in both of its buffers.
const RUNS: usize = 3;

/// The largest difference between the two paths in one stage.
#[derive(Clone, Copy, Debug)]
pub struct Difference {
    pub stage: &'static str,
    /// Infinite if either side gave NaN.
    pub largest: f32,
    pub limit: f32,
}

impl Difference {
    fn new(stage: &'static str, limit: f32) -> Self {
        Self { stage, largest: 0.0, limit }
    }

    fn add(&mut self, differences: impl Iterator<Item = f32>) {
        let size = |difference: f32| if difference.is_nan() { f32::INFINITY } else { difference.abs() };
        self.largest = differences.map(size).fold(self.largest, f32::max);
    }

    pub fn passes(&self) -> bool {
        self.largest <= self.limit
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} differs from the CPU's by {:.5} (limit {})", self.stage, self.largest, self.limit)
    }
}

/// Fails on the first difference that is over its limit.
pub(super) fn verdict(backend: &'static str, differences: &[Difference]) -> Result<()> {
    match differences.iter().find(|difference| !difference.passes()) {
        Some(difference) => Err(Error::Backend { backend, reason: format!("its self-check failed: {difference}") }),
        None => Ok(()),
    }
}

/// A frame like `layout` in format and orientation, and small enough to check at every start.
pub(super) fn small(layout: &Layout) -> Result<Layout> {
    let (width, height) = if layout.is_portrait() { (271, 481) } else { (481, 271) };
    Layout::packed(layout.format(), width, height)
}

/// Shrinks and warps two frames of noise, on which the least slip in a position or weight shows. Both are taken in
/// before either is warped, as with look-ahead. One input and one output are pinned.
pub fn kernels(gpu: &Gpu, layout: Layout) -> Result<[Difference; 2]> {
    let mut random = Pcg64Mcg::seed_from_u64(1);
    let mut frames = [Frame::new(layout), Frame::new(layout)];
    let (mut on_gpu, mut on_cpu) = (GpuPixels::new(gpu, layout, frames.len())?, CpuPixels::new(layout));
    let (mut shrink, mut warp) = (Difference::new("shrink", SHRINK_LIMIT), Difference::new("warp", WARP_LIMIT));

    on_gpu.pin(&frames[0]);
    let (mut got, mut wanted) = (vec![0.0; WORKING_SIZE], vec![0.0; WORKING_SIZE]);
    for (slot, frame) in frames.iter_mut().enumerate() {
        random.fill_bytes(frame.bytes_mut());
        on_gpu.shrink(slot, &frame.view(), &mut got)?;
        on_cpu.shrink(slot, &frame.view(), &mut wanted)?;
        shrink.add(got.iter().zip(&wanted).map(|(got, wanted)| got - wanted));
    }
    let (mut got, mut wanted) = (Frame::new(layout), Frame::new(layout));
    // The second warp looks past every edge.
    for (slot, (frame, mesh)) in frames.iter().zip([bent(0.9), bent(1.05)]).enumerate() {
        on_gpu.warp(slot, &frame.view(), &mesh, &mut got.view_mut())?;
        on_cpu.warp(slot, &frame.view(), &mesh, &mut wanted.view_mut())?;
        warp.add(got.bytes().iter().zip(wanted.bytes()).map(|(&got, &wanted)| f32::from(got) - f32::from(wanted)));
        on_gpu.pin(&got);
    }
    Ok([shrink, warp])
}

/// A warp with roll, perspective and bending, so that every cell has a homography of its own.
fn bent(zoom: f64) -> Warp {
    Warp::from_fn(|OutputPoint([x, y])| {
        let (x, y) = (x - 0.5, y - 0.5);
        let scale = zoom / (1.0 + 0.04 * x - 0.03 * y);
        let bend = [(9.0 * y + 4.0 * x).sin(), (7.0 * x - 5.0 * y).cos()].map(|wave| 0.004 * wave);
        SensorPoint([0.5 + scale * (x + 0.02 * y) + bend[0], 0.5 + scale * (y - 0.03 * x) + bend[1]])
    })
}

/// Runs flow back and forth over a pair of frames, and the other networks on noise. The engines must be in their
/// first state, and are left in it.
pub fn engines(gpu: &Gpu, engines: &mut Engines, models: &Models) -> Result<[Difference; 3]> {
    let layout = Layout::packed(PixelFormat::Grey, 480, 270)?;
    let pair = [scene(layout, [0.0, 0.0]), scene(layout, [3.3, -1.7])];
    let threads = Threads::new(1);
    let (on_gpu, mut on_cpu) = (GpuPixels::new(gpu, layout, 1)?, CpuPixels::new(layout));
    let mut random = Pcg64Mcg::seed_from_u64(2);
    let mut differences = Net::ALL.map(|net| Difference::new(net.name(), NETWORK_LIMIT));

    for (net, difference) in Net::ALL.into_iter().zip(&mut differences) {
        let mut network = CpuNetwork::new(net, models, &threads)?;
        let (inputs, outputs) = network.sizes();
        let mut input = vec![0.0; if net == Net::Flow { WORKING_SIZE } else { inputs }];
        let (mut got, mut wanted) = (vec![0.0; outputs], vec![0.0; outputs]);
        for (run, frame) in pair.iter().cycle().take(RUNS).enumerate() {
            if net == Net::Flow {
                on_cpu.shrink(0, &frame.view(), &mut input)?;
                engines.flow(&on_gpu, 0, &frame.view(), &mut got)?;
            } else {
                input.fill_with(|| random.random_range(-1.0..1.0));
                engines.run(gpu, net, &input, &mut got)?;
            }
            network.run(&input, &mut wanted)?;
            // Flow into the first frame, from nothing, has no meaning and is never used.
            if net != Net::Flow || run > 0 {
                difference.add(got.iter().zip(&wanted).map(|(got, wanted)| (got - wanted) / (1.0 + wanted.abs())));
            }
        }
    }
    engines.reset(gpu)?;
    Ok(differences)
}

/// Grey waves of many lengths and directions, moved by `shift` pixels: flow has one answer everywhere.
fn scene(layout: Layout, shift: [f32; 2]) -> Frame {
    let mut random = Pcg64Mcg::seed_from_u64(3);
    let mut levels = vec![128.0; layout.size()];
    for index in 0..16 {
        let turn = TAU / (7.0 * 1.22f32.powi(index));
        let (sin, cos) = (2.4 * index as f32).sin_cos();
        let phase = random.random_range(0.0..TAU);
        // The sine of a sum, from one table for each axis.
        let across: Vec<_> = (0..layout.width()).map(|x| ((x as f32 - shift[0]) * turn * cos).sin_cos()).collect();
        for (y, row) in levels.chunks_mut(layout.width()).enumerate() {
            let down = ((y as f32 - shift[1]) * turn * sin + phase).sin_cos();
            row.iter_mut().zip(&across).for_each(|(level, x)| *level += 12.0 * (x.0 * down.1 + x.1 * down.0));
        }
    }
    let mut frame = Frame::new(layout);
    frame.bytes_mut().iter_mut().zip(levels).for_each(|(byte, level)| *byte = level.round() as u8);
    frame
}
