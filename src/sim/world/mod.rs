//! The endless world. Each lot of land is furnished from its address whenever it is in view, so nothing is stored.

mod land;
mod movers;
mod town;

pub use movers::Subject;
use nalgebra::Vector3;
pub use town::BLOCK;

use super::Scene;
use super::camera::{Eye, Shot};
use super::paint::Paint;
use super::random::Dice;
use super::solid::{Motion, Placement, Shape, Solid, Vec3};

pub struct World {
    pub scene: Scene,
    pub dice: Dice,
    /// Towards the sun.
    pub sun: Vec3,
    /// Metres at which the haze has hidden everything.
    pub range: f32,
    /// The size in metres of the ground's finest grain, which suits the camera's height.
    pub grain: f32,
}

impl World {
    pub fn range_in_clear_air(scene: Scene) -> f32 {
        match scene {
            Scene::Terrain | Scene::Sky => 900.0,
            Scene::Coast => 700.0,
            Scene::Streets => 520.0,
            Scene::Forest => 360.0,
            Scene::Indoors => 110.0,
        }
    }

    pub fn furnish(&self, stage: &mut Stage) {
        match self.scene {
            Scene::Terrain | Scene::Forest | Scene::Coast | Scene::Sky => land::furnish(self, stage),
            Scene::Streets => town::streets(self, stage),
            Scene::Indoors => town::warehouse(self, stage),
        }
    }
}

/// Collects the solids that one shot can see.
pub struct Stage {
    pub solids: Vec<Solid>,
    pub anchor: Vector3<f64>,
    pub time: f64,
    /// The time for which movers' places are also wanted.
    later: f64,
    eye: Eye,
    /// The tangents of half the view, across and down.
    opening: [f32; 2],
    range: f32,
}

impl Stage {
    pub fn new(shot: &Shot, anchor: Vector3<f64>, [time, later]: [f64; 2], range: f32) -> Self {
        let eye = shot.eye(0.5);
        let mut opening = [0f32; 2];
        for point in (0..27).map(|i| [(i % 3) as f32 / 2.0, (i / 3) as f32 / 8.0]) {
            let [x, y] = shot.lens.ray(point);
            let ray = eye.sees(shot.eye(point[1]).axes * Vec3::new(x, y, 1.0), 0.0);
            opening = [0, 1].map(|i| opening[i].max(1.05 * ray[i].abs() / ray.z.max(0.01)));
        }
        Self { solids: Vec::with_capacity(2048), anchor, time, later, eye, opening, range }
    }

    /// A point of the world, counted from the anchor.
    #[inline]
    fn at(&self, x: f64, y: f64, z: f64) -> Vec3 {
        Vec3::new((x - self.anchor.x) as f32, (y - self.anchor.y) as f32, (z - self.anchor.z) as f32)
    }

    /// Whether any of a ball can be in view.
    #[inline]
    fn shows(&self, centre: Vec3, radius: f32) -> bool {
        let (seen, radius) = (self.eye.sees(centre, 1.0), radius + 0.3);
        let within =
            |offset: f32, tangent: f32| offset.abs() - tangent * seen.z < radius * (1.0 + tangent * tangent).sqrt();
        within(seen.x, self.opening[0]) && within(seen.y, self.opening[1]) && seen.norm() < self.range + radius
    }

    /// The numbers of the lots, `size` long, that are in range along an axis.
    fn lots(&self, axis: usize, size: f64) -> std::ops::RangeInclusive<i64> {
        let lot = |side: f64| ((self.anchor[axis] + side * f64::from(self.range)) / size).floor() as i64;
        lot(-1.0) - 1..=lot(1.0) + 1
    }

    /// Adds a solid if it can be in view.
    #[inline]
    fn add(&mut self, shape: Shape, place: Placement, paint: Paint) -> Option<&mut Solid> {
        // A skewed block's corner can be a little farther out than the norm.
        if !self.shows(place.origin, 1.2 * place.axes.norm()) {
            return None;
        }
        let inverse = place.axes.try_inverse()?;
        self.solids.push(Solid { shape, place, inverse, size: place.size(), paint, motion: None });
        self.solids.last_mut()
    }

    /// Adds a body whose parts are placed by a function of time.
    fn add_moving<const N: usize>(&mut self, parts: [(Shape, Paint); N], places: impl Fn(f64) -> [Placement; N]) {
        const TICK: f64 = 0.004;
        let with_velocity = |time: f64| {
            let (before, after) = (places(time - TICK), places(time + TICK));
            let velocity: [Vec3; N] =
                std::array::from_fn(|i| (after[i].origin - before[i].origin) / (2.0 * TICK as f32));
            (places(time), velocity)
        };
        let (rest, now) = (places(0.0), with_velocity(self.time));
        let later = if self.later == self.time { now } else { with_velocity(self.later) };
        for (i, (shape, paint)) in parts.into_iter().enumerate() {
            let motion = Motion { velocity: now.1[i], later: later.0[i], later_velocity: later.1[i] };
            if let Some(solid) = self.add(shape, now.0[i], paint) {
                (solid.size, solid.motion) = (rest[i].size(), Some(Box::new(motion)));
            }
        }
    }

    /// A level sheet under or over the camera, whose pattern stays with the world, or flows at `current`.
    fn add_level(&mut self, height: f64, paint: Paint, current: Option<[f64; 2]>) {
        let (anchor, start, half) = (self.anchor, self.time, 1.1 * self.range);
        let flow = current.unwrap_or_default();
        let paint = Paint { shift: [0, 1].map(|i| paint.shift[i] + anchor[i] - flow[i] * start), ..paint };
        let place = |time: f64| {
            let origin = Vector3::new(flow[0] * (time - start), flow[1] * (time - start), height - anchor.z);
            [Placement::upright(origin.cast(), [half, half, 1.0])]
        };
        match current {
            Some(_) => self.add_moving([(Shape::Sheet, paint)], place),
            None => _ = self.add(Shape::Sheet, place(start)[0], paint),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::cast::{CENTRE, Pixel, cast};
    use crate::sim::solid::{LANES, Packet, lane};
    use crate::sim::{Options, Simulation, View};

    /// Against the plain way: every solid in front of the camera, tested for the ray.
    #[test]
    fn culling_hides_nothing_that_a_ray_would_hit() {
        for seed in 0..30 {
            let options = Options { rolling_shutter: 1.0, distortion: 0.3, ..Options::hard(seed) };
            let simulation = Simulation::new(options).unwrap();
            let (world, anchor) = (&simulation.world, simulation.route.pose(1.0).position);
            let shot = simulation.shot(View::Shaky, 1.0, anchor);
            let [culled, all] = [1.0, 1000.0].map(|widening| {
                let mut stage = Stage::new(&shot, anchor, [1.0; 2], world.range);
                stage.opening = stage.opening.map(|tangent| tangent * widening);
                world.furnish(&mut stage);
                world.populate(&mut stage);
                stage.solids
            });
            cast(&shot, &culled, [96, 54], CENTRE, |pixel: &Pixel<1>| {
                let hit = pixel.hit(0);
                if Dice::new(hit.direction.x.to_bits().into()).chance(0.03) {
                    let lanes = |value| [wide::f32x4::splat(value); LANES / 4];
                    let direction = hit.direction.data.0[0].map(lanes);
                    let mut plain = Packet { direction, depth: lanes(1e9), tag: lanes(0.0) };
                    all.iter().for_each(|solid| {
                        solid.intersect(solid.local(pixel.eye.origin, pixel.eye.delay), 0, &mut plain)
                    });
                    let range = world.range / hit.direction.norm();
                    assert_eq!(hit.depth.min(range), lane(&plain.depth, 0).min(range), "seed {seed}");
                }
            });
        }
    }
}
