//! The exact motion between frames, from the same rays that render them.

use super::camera::Shot;
use super::cast::{CENTRE, Pixel, cast};
use super::solid::Vec3;
use super::{Simulation, View};
use crate::mesh;

/// The dense truth for the step from frame `t - 1` to frame `t`, at the pixels of frame `t - 1`, row by row.
#[derive(Clone, Debug, PartialEq)]
pub struct Flow {
    /// Where each pixel's surface goes, in pixels, right and down. Zero on the overlay and the propeller.
    pub vectors: Vec<[f32; 2]>,
    /// Whether that surface is still in the picture, and uncovered, in frame `t`. Never so for the propeller.
    pub visible: Vec<bool>,
    /// Whether the pixel shows a mover, the subject, the overlay or the propeller.
    pub moving: Vec<bool>,
}

/// What is in front of the scene at a pixel.
#[derive(Clone, Copy, PartialEq)]
enum Cover {
    Clear,
    Propeller,
    Overlay,
}

/// Where the surface in a pixel goes.
#[derive(Clone, Copy, Default)]
struct Step {
    /// In shares of the width and height.
    shift: [f32; 2],
    /// One over its depth on arrival: 0 for the sky.
    nearness: f32,
    moving: bool,
}

impl Simulation {
    /// The dense flow from frame `index - 1` to frame `index`. Frame 0 is taken to follow itself.
    pub fn flow(&self, view: View, index: usize) -> Flow {
        let (width, height) = (self.options.width, self.options.height);
        let times = self.step_times(index);
        let steps = self.steps(view, times, [width, height], true);
        let nearness = self.survey(view, times[1], [width, height], true, |pixel| nearness(pixel, self.look.range));
        let [before, after] = times.map(|time| self.cover(time));

        let count = width * height;
        let mut flow = Flow {
            vectors: Vec::with_capacity(count),
            visible: Vec::with_capacity(count),
            moving: Vec::with_capacity(count),
        };
        for (i, (step, cover)) in steps.iter().zip(before).enumerate() {
            let vector = [step.shift[0] * width as f32, step.shift[1] * height as f32];
            let (x, y) = ((i % width) as f32 + vector[0], (i / width) as f32 + vector[1]);
            let inside = (0.0..=width as f32 - 1.0).contains(&x) && (0.0..=height as f32 - 1.0).contains(&y);
            let uncovered = || {
                let (left, top) = ((x as usize).min(width - 2), (y as usize).min(height - 2));
                let row = |at: usize| nearness[at] + (nearness[at + 1] - nearness[at]) * (x - left as f32);
                let (upper, lower) = (row(top * width + left), row((top + 1) * width + left));
                // Nearness is linear across a flat surface; the margin is for round ones.
                upper + (lower - upper) * (y - top as f32) <= 1.02 * step.nearness.max(1.0 / self.look.range)
                    && after[(y + 0.5) as usize * width + (x + 0.5) as usize] == Cover::Clear
            };
            flow.vectors.push(if cover == Cover::Clear { vector } else { [0.0; 2] });
            flow.visible.push(match cover {
                Cover::Clear => inside && uncovered(),
                Cover::Overlay => after[i] == Cover::Overlay,
                Cover::Propeller => false,
            });
            flow.moving.push(step.moving || cover != Cover::Clear);
        }
        flow
    }

    /// The mask of what moves in a frame, row by row: movers, the subject, the overlay and the propeller.
    pub fn moving(&self, view: View, index: usize) -> Vec<bool> {
        let (time, size) = (self.timeline.moment(index), [self.options.width, self.options.height]);
        let mut mask = self.survey(view, time, size, true, |pixel| self.shows_mover(pixel));
        mask.iter_mut().zip(self.cover(time)).for_each(|(moving, cover)| *moving |= cover != Cover::Clear);
        mask
    }

    /// The background's motion from frame `index - 1` to frame `index`, at the [`mesh::vertices`] of the first, in
    /// shares of the width and height. It is as if all that moves were absent, and nothing is rendered for it.
    pub fn background(&self, view: View, index: usize) -> Vec<[f32; 2]> {
        let steps = self.steps(view, self.step_times(index), [mesh::COLUMNS, mesh::ROWS], false);
        steps.iter().map(|step| step.shift).collect()
    }

    /// The background's depth along the camera's axis at the [`mesh::vertices`], in metres. The sky's is infinite.
    pub fn depth(&self, view: View, index: usize) -> Vec<f32> {
        let (time, size) = (self.timeline.moment(index), [mesh::COLUMNS, mesh::ROWS]);
        self.survey(view, time, size, false, |pixel| 1.0 / nearness(pixel, self.look.range))
    }

    fn step_times(&self, index: usize) -> [f64; 2] {
        [index.saturating_sub(1), index].map(|index| self.timeline.moment(index))
    }

    fn shows_mover(&self, pixel: &Pixel<1>) -> bool {
        nearness(pixel, self.look.range) > 0.0 && pixel.hit(0).solid.is_some_and(|solid| solid.motion.is_some())
    }

    /// Asks one question of a ray through each cell of a grid.
    fn survey<T: Clone + Default + Send>(
        &self,
        view: View,
        time: f64,
        grid: [usize; 2],
        movers: bool,
        ask: impl Fn(&Pixel<1>) -> T + Sync,
    ) -> Vec<T> {
        let anchor = self.route.pose(time).position;
        let shot = self.shot(view, time, anchor);
        cast(&shot, &self.solids(&shot, anchor, [time; 2], movers), grid, CENTRE, ask)
    }

    fn steps(&self, view: View, times: [f64; 2], grid: [usize; 2], movers: bool) -> Vec<Step> {
        let anchor = self.route.pose(times[0]).position;
        let [first, second] = times.map(|time| self.shot(view, time, anchor));
        cast(&first, &self.solids(&first, anchor, times, movers), grid, CENTRE, |pixel| self.follow(pixel, &second))
    }

    fn follow(&self, pixel: &Pixel<1>, next: &Shot) -> Step {
        let mut hit = pixel.hit(0);
        hit.solid = hit.solid.filter(|_| nearness(pixel, self.look.range) > 0.0);
        let (mut point, weight) = hit.point(pixel.eye);
        let mut velocity = Vec3::zeros();
        if let Some((solid, motion)) = hit.solid.and_then(|solid| Some((solid, solid.motion.as_ref()?))) {
            // As a sum of differences, which stays precise on a sheet as large as the sea.
            let bent = (motion.later.axes - solid.place.axes) * solid.local(point, pixel.eye.delay);
            point += motion.later.origin - solid.place.origin + bent - motion.velocity * pixel.eye.delay;
            velocity = motion.later_velocity;
        }
        let (to, depth) = next.find(point, weight, velocity, pixel.centre[1]);
        let shift = [to[0] - pixel.centre[0], to[1] - pixel.centre[1]];
        Step { shift, nearness: weight / depth, moving: self.shows_mover(pixel) }
    }

    fn cover(&self, time: f64) -> Vec<Cover> {
        let mut covers = vec![Cover::Clear; self.options.width * self.options.height];
        let foreground = self.foreground(time);
        foreground.propeller(|pixel, _, share| {
            if share > 0.05 {
                covers[pixel] = Cover::Propeller;
            }
        });
        foreground.overlay(|pixel, _, _| covers[pixel] = Cover::Overlay);
        covers
    }
}

/// One over a pixel's depth. Beyond the range the haze has left only sky.
fn nearness(pixel: &Pixel<1>, range: f32) -> f32 {
    let hit = pixel.hit(0);
    if hit.depth * hit.direction.norm() < range { 1.0 / hit.depth } else { 0.0 }
}
