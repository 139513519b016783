//! The plain definitions of shrinking and warping, which the fast code is tested against.

use crate::Result;
use crate::backend::Pixels;
use crate::backend::taps::catmull_rom;
use crate::frame::{FrameMut, FrameRef};
use crate::mesh::{OutputPoint, Warp};
use crate::models::{WORKING_HEIGHT, WORKING_WIDTH};

pub struct PlainPixels;

/// The source pixels that working pixel `index` covers, with their shares. It covers a whole pixel at least.
fn cover(index: usize, working: usize, source: usize) -> impl Iterator<Item = (usize, f32)> {
    let step = source as f64 / working as f64;
    let (centre, half) = ((index as f64 + 0.5) * step, step.max(1.0) / 2.0);
    let (from, to) = (centre - half, centre + half);
    (from.floor() as isize..to.ceil() as isize).map(move |x| {
        let share = (to.min(x as f64 + 1.0) - from.max(x as f64)) / (2.0 * half);
        (x.clamp(0, source as isize - 1) as usize, share as f32)
    })
}

impl Pixels for PlainPixels {
    fn shrink(&mut self, _slot: usize, frame: &FrameRef, working: &mut [f32]) -> Result<()> {
        let (plane, luma) = (frame.layout().planes()[0], frame.plane(0));
        let mut axes = [(plane.width, 1), (plane.height, plane.stride)];
        if frame.layout().is_portrait() {
            axes.reverse();
        }
        for (i, value) in working.iter_mut().enumerate() {
            *value = 0.0;
            for (y, down) in cover(i / WORKING_WIDTH, WORKING_HEIGHT, axes[1].0) {
                for (x, across) in cover(i % WORKING_WIDTH, WORKING_WIDTH, axes[0].0) {
                    *value += down * across * f32::from(luma[x * axes[0].1 + y * axes[1].1]);
                }
            }
        }
        Ok(())
    }

    fn warp(&mut self, _slot: usize, frame: &FrameRef, warp: &Warp, output: &mut FrameMut) -> Result<()> {
        for (index, plane) in frame.layout().planes().iter().enumerate() {
            let source = frame.plane(index);
            for (y, row) in output.rows_mut(index).enumerate() {
                for (x, pixel) in row.chunks_mut(plane.channels).enumerate() {
                    let point = [(x as f64 + 0.5) / plane.width as f64, (y as f64 + 0.5) / plane.height as f64];
                    let [u, v] = warp.to_sensor(OutputPoint(point)).0;
                    let (across, down) = (catmull_rom(u, plane.width), catmull_rom(v, plane.height));
                    for (channel, sample) in pixel.iter_mut().enumerate() {
                        let at =
                            |x: usize, y: usize| f64::from(source[y * plane.stride + x * plane.channels + channel]);
                        let line = |y| across.iter().map(|&(x, weight)| weight * at(x, y)).sum::<f64>();
                        *sample = down.iter().map(|&(y, weight)| weight * line(y)).sum::<f64>().round() as u8;
                    }
                }
            }
        }
        Ok(())
    }
}
