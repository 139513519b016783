//! Light, sky and haze: the colour of whatever a ray hits.

use std::f32::consts::TAU;
use std::sync::Arc;

use nalgebra::Vector3;

use super::camera::Eye;
use super::cast::Hit;
use super::options::Choices;
use super::paint::{PATTERNS, Pattern, ramp};
use super::random::{Dice, split};
use super::solid::{Shape, Solid, Vec3, larger, smaller};
use super::texture::{Footprint, Photos, Rgb, grey, rgb};
use super::world::{BLOCK, World};
use super::{Light, Options, Scene, Weather};

/// Samples of the far ridge's height, around the horizon.
const RIDGE: usize = 1024;

pub struct Look {
    scene: Scene,
    thermal: bool,
    pub sun: Vec3,
    pub range: f32,
    sunlight: Rgb,
    ambient: Rgb,
    zenith: Rgb,
    horizon: Rgb,
    cloud: Rgb,
    /// From -1 for a few wisps to 1 for a closed layer.
    cover: f32,
    cloud_shift: [f64; 2],
    /// The haze's density, in units of the range.
    mist: f32,
    snow: bool,
    ridge: Vec<f32>,
    photos: Option<Arc<Photos>>,
    /// The photograph that stands in for each pattern.
    stand_ins: [Option<usize>; PATTERNS],
}

impl Look {
    pub fn new(mut dice: Dice, options: &Options, choices: &Choices) -> Self {
        let Choices { scene, light, weather, .. } = *choices;
        let (elevation, mut sunlight, mut ambient, mut zenith, mut horizon) = match light {
            Light::Morning => {
                (0.5, rgb(0.72, 0.64, 0.5), rgb(0.6, 0.64, 0.7), rgb(0.38, 0.56, 0.82), rgb(0.86, 0.86, 0.84))
            }
            Light::Noon => {
                (0.95, rgb(0.62, 0.6, 0.53), rgb(0.6, 0.63, 0.68), rgb(0.24, 0.47, 0.85), rgb(0.74, 0.83, 0.92))
            }
            Light::Sunset => {
                (0.25, rgb(0.9, 0.58, 0.3), rgb(0.58, 0.53, 0.6), rgb(0.3, 0.35, 0.6), rgb(0.93, 0.7, 0.53))
            }
            Light::Night => {
                (0.7, rgb(0.2, 0.21, 0.26), rgb(0.22, 0.24, 0.33), rgb(0.03, 0.05, 0.12), rgb(0.14, 0.15, 0.23))
            }
        };
        let (dull, cover, mist, reach) = match weather {
            Weather::Clear => (0.0, -1.0, 0.15, 1.0),
            Weather::Cloudy => (0.15, 0.1, 0.25, 1.0),
            Weather::Overcast => (0.7, 1.0, 0.4, 1.0),
            Weather::Rain | Weather::Snow => (0.8, 1.2, 1.0, 0.8),
            Weather::Fog => (0.9, 1.5, 2.5, 0.55),
        };
        ambient = ambient + grey(sunlight.luma() * 0.4 * dull);
        sunlight = sunlight * (1.0 - dull);
        horizon = horizon.mix(grey(0.92 * horizon.luma()), dull);
        zenith = zenith.mix(horizon * 0.85, dull);
        let cloud = (horizon * 1.18).mix(grey(1.2 * horizon.luma()), 0.5) * (1.0 - 0.18 * dull);
        let (azimuth, elevation) = (dice.size(0.0, TAU), if scene == Scene::Indoors { 1.0f32 } else { elevation });
        if scene == Scene::Indoors {
            let lamps = if light == Light::Night { 0.35 } else { 1.0 };
            (sunlight, ambient) = (rgb(0.42, 0.4, 0.34) * lamps, grey(0.72) * lamps);
            horizon = rgb(0.5, 0.5, 0.52) * lamps;
        }
        let ridge = (0..=RIDGE).map(|i| {
            let octave =
                |n: i64| dice.at(n).field((i << n) as f64 * 8.0 / RIDGE as f64, 0.0, 8 << n) / 1.9f64.powi(n as i32);
            (0.065 * ((0..6).map(octave).sum::<f64>() - 0.4)) as f32
        });
        let ridge = ridge.collect();
        let count = options.photos.as_ref().map_or(0, |photos| photos.0.len() as u64);
        Self {
            scene,
            thermal: options.thermal,
            sun: Vec3::new(azimuth.cos() * elevation.cos(), azimuth.sin() * elevation.cos(), elevation.sin()),
            range: World::range_in_clear_air(scene) * reach,
            sunlight,
            ambient,
            zenith,
            horizon,
            cloud,
            cover,
            cloud_shift: [dice.range(0.0, 20.0), dice.range(0.0, 20.0)],
            mist,
            snow: weather == Weather::Snow && scene != Scene::Indoors,
            ridge,
            photos: options.photos.clone(),
            stand_ins: [(); PATTERNS]
                .map(|()| dice.bits().checked_rem(count).filter(|_| dice.chance(0.8)).map(|i| i as usize)),
        }
    }

    /// `size` is the pixel's width at depth 1.
    #[inline]
    pub fn colour(&self, hit: &Hit, eye: &Eye, size: f32, anchor: &Vector3<f64>) -> Rgb {
        let length = hit.direction.norm();
        let far = hit.depth * length / self.range;
        let sky = || self.sky(hit.direction / length, size / length);
        let Some(solid) = hit.solid.filter(|_| far < 1.0) else { return sky() };
        let haze = if self.thermal { grey(0.25) } else { self.horizon };
        let thickness = self.mist * far + 0.6 * far * far;
        let colour = self.surface(solid, hit, eye, size, anchor).mix(haze, thickness / (1.0 + thickness));
        // Things melt into the sky before they leave the range, so none appears from nothing.
        if far > 0.7 { colour.mix(sky(), (far - 0.7) / 0.3) } else { colour }
    }

    #[inline]
    fn surface(&self, solid: &Solid, hit: &Hit, eye: &Eye, size: f32, anchor: &Vector3<f64>) -> Rgb {
        let (point, _) = hit.point(eye);
        let (local, paint) = (solid.local(point, eye.delay), &solid.paint);
        let slope = match solid.shape {
            Shape::Ball => local,
            Shape::Cone if hit.face == 0 => Vec3::new(local.x, local.y, 0.25 * (1.0 - local.z) + 1e-4),
            Shape::Block => [Vec3::x(), Vec3::y(), Vec3::z()][hit.face],
            _ => Vec3::z(),
        };
        let mut normal = unit(solid.inverse.tr_mul(&slope));
        let mut facing = normal.dot(&hit.direction);
        if facing > 0.0 {
            (normal, facing) = (-normal, -facing);
        }
        // The steps on the surface from this pixel to the next, across and down.
        let slant = hit.direction * (1.0 / smaller(facing, -1e-3));
        let step = |axis: Vec3| (axis - slant * normal.dot(&axis)) * (size * hit.depth);
        let (across, down) = (step(eye.axes.data.0[0].into()), step(eye.axes.data.0[1].into()));
        let footprint = |place: [f32; 2], u: Vec3, v: Vec3| {
            let centre = [paint.shift[0] + f64::from(place[0]), paint.shift[1] + f64::from(place[1])];
            Footprint::new(centre, [across.dot(&u), across.dot(&v)], [down.dot(&u), down.dot(&v)])
        };
        let (footprint, sunny) = if let Shape::Ground([a, b, c]) = solid.shape {
            (footprint([point.x, point.y], Vec3::x(), Vec3::y()), a + (b - a) * local.x + (c - a) * local.y)
        } else {
            // The pattern is laid on along the axis that the surface faces most.
            let [x, y, z] = [slope.x.abs(), slope.y.abs(), slope.z.abs()];
            let (i, j) = if z > larger(x, y) && solid.shape != Shape::Cone {
                (0, 1)
            } else if y > x {
                (0, 2)
            } else {
                (1, 2)
            };
            let (u, v): (Vec3, Vec3) = (solid.place.axes.column(i).into(), solid.place.axes.column(j).into());
            let (wide, tall) = (solid.size[i], solid.size[j]);
            (footprint([local[i] * wide, local[j] * tall], unit(u), unit(v)), larger(normal.dot(&self.sun), 0.0))
        };
        let mut colour = match (&self.photos, self.stand_ins[paint.pattern as usize]) {
            (Some(photos), Some(photo)) => {
                photos.0[photo].sample(&footprint, paint.density) * paint.tint.mix(grey(1.2), 0.7)
            }
            _ => paint.pattern.texture().sample(&footprint, paint.density) * paint.tint,
        };
        if self.snow && solid.motion.is_none() && paint.pattern != Pattern::Waves {
            colour = colour.mix(grey(0.92), 0.8 * ramp(normal.z, 0.4, 0.8));
        }
        if matches!(solid.shape, Shape::Ground(_) | Shape::Sheet) && normal.z > 0.0 && paint.pattern != Pattern::Waves {
            colour = self.mark_ground(colour, anchor + point.cast(), normal.z, &footprint);
        }
        if paint.grain > 0.0 {
            colour = colour * Pattern::Grain.texture().sample(&footprint, paint.grain);
        }
        if self.thermal {
            grey(0.7 * paint.heat + 0.35 * colour.luma() + 0.15 * sunny)
        } else if paint.lamp {
            colour
        } else {
            colour * (self.ambient * (0.85 + 0.2 * normal.z) + self.sunlight * sunny)
        }
    }

    /// Paints roads, their lines and the beach on the ground.
    #[inline]
    fn mark_ground(&self, mut colour: Rgb, place: Vector3<f64>, level: f32, footprint: &Footprint) -> Rgb {
        // The share of the pixel that lies within `half` of a line, which is `offset` away along `axis`.
        let band = |offset: f32, half: f32, axis: usize| {
            let reach = 0.6 * footprint.reach(axis) + 0.01;
            larger(smaller(offset + reach, half) - larger(offset - reach, -half), 0.0) / (2.0 * reach)
        };
        let repeat = |x: f64, period: f64| ((split(x / period + 0.5).1 - 0.5) * period) as f32;
        let dashes = |along: usize, offset: f32| {
            let dash = band(repeat(place[along], 8.0), 1.5, along);
            band(offset, 0.09, 1 - along) * (dash + (0.375 - dash) * ramp(footprint.reach(along), 2.0, 4.0))
        };
        let y = place.y as f32;
        match self.scene {
            Scene::Streets => {
                let (x, y) = (repeat(place.x, BLOCK), repeat(place.y, BLOCK));
                colour.mix(grey(0.9), larger(dashes(0, y), dashes(1, x)))
            }
            Scene::Indoors => colour.mix(rgb(0.9, 0.75, 0.15), band(y.abs() - 2.9, 0.06, 1)),
            Scene::Forest => colour.mix(rgb(0.52, 0.43, 0.31), 0.8 * ramp(y.abs(), 3.2, 1.8)),
            _ => {
                colour = colour.mix(rgb(0.52, 0.48, 0.43), 0.8 * ramp(level, 0.93, 0.82));
                if self.scene == Scene::Coast {
                    let sand = rgb(0.84, 0.76, 0.58).mix(rgb(0.6, 0.56, 0.45), ramp(place.z as f32, -0.6, -0.75));
                    colour = colour.mix(sand, ramp(y, 5.0, 8.0) * ramp(place.z as f32, 2.5, 0.5));
                }
                if y.abs() > 5.0 + footprint.reach(1) {
                    return colour;
                }
                let lines = dashes(0, y) + band(y.abs() - 3.9, 0.07, 1);
                colour.mix(grey(0.4), band(y, 4.3, 1)).mix(grey(0.9), lines)
            }
        }
    }

    /// The sky, its clouds and the far ridge are infinitely far away. `size` is the pixel's angle.
    fn sky(&self, direction: Vec3, size: f32) -> Rgb {
        let up = direction.z;
        let mut colour = self.horizon;
        if up > 0.0 && self.scene != Scene::Indoors {
            let glare = larger(direction.dot(&self.sun), 0.0).powi(24) * smaller(8.0 * up, 1.0);
            colour = colour.mix(self.zenith, 1.25 * up / (up + 0.25)) + self.sunlight * (0.45 * glare);
            let dome = 1.0 / (up + 0.18);
            let place = [0, 1].map(|i| self.cloud_shift[i] + f64::from(direction[i] * dome));
            let blur = size * dome * dome.sqrt();

            let footprint = Footprint::new(place, [blur, 0.0], [0.0, blur]);
            let [body, lit, ..] = Pattern::Clouds.texture().sample(&footprint, 0.16).channels();
            let cloud = self.cloud * (1.0 - 0.05 * body + 0.13 * (body - lit));
            colour = colour.mix(cloud, ramp(body + self.cover, -0.1, 1.0) * ramp(up, 0.0, 0.15));
            if up < 0.12 && self.mist < 1.0 {
                let at = (direction.y.atan2(direction.x) / TAU + 0.5) * (RIDGE as f32 - 1e-3);
                let (i, t) = (at as usize, at - at as usize as f32);
                let top = self.ridge[i] + (self.ridge[i + 1] - self.ridge[i]) * t;
                let rock = self.horizon.mix(self.zenith * 0.6, 0.35 * ramp(up, 0.0, 0.05));
                colour = colour.mix(rock, ramp(top - up, -size, size));
            }
        }
        if self.thermal { grey(0.25 * colour.luma() / self.horizon.luma() - 0.15 * larger(up, 0.0)) } else { colour }
    }
}

/// `normalize` with one division, not three.
#[inline(always)]
fn unit(vector: Vec3) -> Vec3 {
    vector * (1.0 / vector.norm())
}
