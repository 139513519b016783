//! From rays to a frame: shading, motion blur, the lens's softness, exposure, noise and YUV.

use std::time::Duration;

use rayon::prelude::*;

use super::cast::{ROTATED, cast};
use super::random::Dice;
use super::solid::Vec3;
use super::texture::{Rgb, grey};
use super::{Simulation, View};
use crate::frame::{Colour, Frame, Matrix};

#[derive(Clone, Copy, Default)]
struct Sample {
    colour: Rgb,
    /// How far the picture moves here while the shutter is open, in pixels.
    streak: [f32; 2],
}

impl Simulation {
    /// Renders a frame, as I420 with its time and colour tags.
    pub fn render(&self, view: View, index: usize) -> Frame {
        let (options, time) = (&self.options, self.timeline.moment(index));
        let (anchor, size) = (self.route.pose(time).position, [options.width, options.height]);
        let shot = self.shot(view, time, anchor);
        let solids = self.solids(&shot, anchor, [time; 2], true);
        let open = options.blur / options.fps;
        let closing = (open > 0.0).then(|| self.shot(view, time + open / 2.0, anchor));
        let samples = cast(&shot, &solids, size, ROTATED, |pixel| {
            let mut sample = Sample::default();
            pixel.surfaces(|hit, share| {
                sample.colour = sample.colour + self.look.colour(hit, pixel.eye, pixel.size, &anchor) * share;
            });
            if let Some(closing) = &closing {
                let hit = pixel.hit(0);
                let (point, weight) = hit.point(pixel.eye);
                let moved = point + hit.solid.map_or(Vec3::zeros(), |solid| solid.velocity() * (open as f32 / 2.0));
                let to = shot.lens.project(closing.eye(pixel.centre[1]).sees(moved, weight));
                let streak = |i: usize| (to[i] - pixel.centre[i]) * size[i] as f32 + 0.5 - ROTATED[0][i];
                sample.streak = [2.0 * streak(0), 2.0 * streak(1)];
            }
            sample
        });
        let mut picture = smear(&samples, size);
        let foreground = self.foreground(time);
        foreground.precipitation(|pixel, colour, cover| picture[pixel] = picture[pixel].mix(colour, cover));
        foreground.propeller(|pixel, colour, cover| picture[pixel] = picture[pixel].mix(colour, cover));
        soften(&mut picture, options.width, if options.thermal { 0.25 } else { 0.11 });
        self.expose(&mut picture, index);
        foreground.overlay(|pixel, colour, _| picture[pixel] = colour);

        let mut frame = Frame::new(self.layout);
        encode(&picture, &mut frame, options.thermal);
        frame.time = self.time(index);
        frame
    }

    /// A frame's time stamp.
    pub fn time(&self, index: usize) -> Duration {
        Duration::from_secs_f64(self.timeline.stamp(index))
    }

    /// Applies the exposure's gain and the sensor's noise, which are the same for both views.
    fn expose(&self, picture: &mut [Rgb], index: usize) {
        let (options, dice) = (&self.options, Dice::new(self.options.seed).named("sensor"));
        let time = self.timeline.moment(index);
        // A slow drift, and the sudden steps of an automatic exposure. Values are as displayed, hence the 2.2.
        let stops = 0.7 * dice.at(0).wander(1.5 * time) + 0.5 * dice.at(1).wander(0.8 * time).round();
        let gain = (options.exposure * stops / 2.2).exp2() as f32;
        let (noise, stripes) = (options.noise as f32 / 219.0, if options.thermal { 0.006 } else { 0.0 });
        if gain == 1.0 && noise == 0.0 && stripes == 0.0 {
            return;
        }
        let columns: Vec<f32> = (0..options.width).map(|x| stripes * dice.at(2).at(x as i64).normal() as f32).collect();
        let grains = dice.at(3).at(self.timeline.picture(index) as i64);
        picture.par_chunks_mut(options.width).with_min_len(16).enumerate().for_each(|(y, row)| {
            let mut dice = grains.at(y as i64);
            for (pixel, column) in row.iter_mut().zip(&columns) {
                *pixel = *pixel * gain + grey(column + noise * dice.normal() as f32);
            }
        });
    }
}

/// Motion blur: each pixel gathers along its own streak, evenly to both sides, so the truth holds at mid-exposure.
fn smear(samples: &[Sample], [width, height]: [usize; 2]) -> Vec<Rgb> {
    const MOST_TAPS: f32 = 24.0;
    let fetch = |x: f32, y: f32| {
        let (x, y) = (x.clamp(0.0, width as f32 - 1.001), y.clamp(0.0, height as f32 - 1.001));
        let (left, top) = (x as i32, y as i32);
        let row = |at: usize| samples[at].colour.mix(samples[at + 1].colour, x - left as f32);
        let at = top as usize * width + left as usize;
        row(at).mix(row(at + width), y - top as f32)
    };
    let mut picture = vec![Rgb::default(); samples.len()];
    picture.par_chunks_mut(width).with_min_len(8).enumerate().for_each(|(y, row)| {
        for (x, (pixel, sample)) in row.iter_mut().zip(&samples[y * width..]).enumerate() {
            let [across, down] = sample.streak;
            let length = (across * across + down * down).sqrt();
            *pixel = if length > 0.3 {
                let taps = (0.7 * length + 2.0).min(MOST_TAPS) as i32;
                let along = (0..taps).map(|tap| (tap as f32 + 0.5) / taps as f32 - 0.5);
                let sum = along.fold(Rgb::default(), |sum, t| sum + fetch(x as f32 + t * across, y as f32 + t * down));
                sum * (1.0 / taps as f32)
            } else {
                sample.colour
            };
        }
    });
    picture
}

/// The lens's spread: each neighbour in a row or column gets `share` of a pixel.
fn soften(picture: &mut [Rgb], width: usize, share: f32) {
    let blend = |before: Rgb, here: Rgb, after: Rgb| here * (1.0 - 2.0 * share) + (before + after) * share;
    for row in picture.chunks_mut(width) {
        let mut before = row[0];
        for x in 0..width {
            (before, row[x]) = (row[x], blend(before, row[x], row[(x + 1).min(width - 1)]));
        }
    }
    let mut above = picture[..width].to_vec();
    for start in (0..picture.len()).step_by(width) {
        let below = (start + width).min(picture.len() - width);
        for (x, above) in above.iter_mut().enumerate() {
            (*above, picture[start + x]) = (picture[start + x], blend(*above, picture[start + x], picture[below + x]));
        }
    }
}

/// BT.709 in the limited range.
fn encode(picture: &[Rgb], frame: &mut Frame, colourless: bool) {
    let (width, height) = (frame.layout().width(), frame.layout().height());
    frame.colour = Colour { matrix: Matrix::Bt709, full_range: false };

    for (luma, &colour) in frame.plane_mut(0).iter_mut().zip(picture) {
        *luma = (16.5 + 219.0 * colour.clipped().luma()) as u8;
    }
    for (plane, channel, span) in [(1, 2, 1.8556), (2, 0, 1.5748)] {
        let gain = if colourless { 0.0 } else { 224.0 / span };
        for (y, row) in frame.rows_mut(plane).enumerate() {
            let [top, bottom] = [2 * y, (2 * y + 1).min(height - 1)].map(|y| &picture[y * width..][..width]);
            for (x, chroma) in row.iter_mut().enumerate() {
                let (left, right) = (2 * x, (2 * x + 1).min(width - 1));
                let mean = ((top[left] + top[right] + bottom[left] + bottom[right]) * 0.25).clipped();
                *chroma = (128.5 + gain * (mean.channels()[channel] - mean.luma())) as u8;
            }
        }
    }
}
