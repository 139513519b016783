//! Things that move: traffic, people, boats, birds, water, and the large subject.

use std::f64::consts::{PI, TAU};

use nalgebra::{Matrix3, Vector3};

use super::land::SEA_LEVEL;
use super::town::BLOCK;
use super::{Stage, World};
use crate::sim::Scene;
use crate::sim::camera::{Lens, Pose};
use crate::sim::paint::{Paint, Pattern, bright};
use crate::sim::random::Dice;
use crate::sim::solid::{Placement, Shape};
use crate::sim::texture::{grey, rgb};

/// Puts one mover on the stage, given where it is at any time.
type Body = fn(&mut Stage, &mut Dice, &dyn Fn(f64) -> Placement);

/// An endless file of movers along x.
struct Lane {
    y: f64,
    z: f64,
    speed: f64,
    spacing: f64,
    body: Body,
}

impl World {
    pub fn populate(&self, stage: &mut Stage) {
        let mut dice = self.dice.named("lanes");
        let sparseness = dice.scale(0.7, 2.0);
        let mut both_ways = |[y, z]: [f64; 2], offset: f64, speed: f64, spacing: f64, body: Body| {
            for side in [-1.0, 1.0] {
                let speed = -side * speed * dice.range(0.7, 1.3);
                Lane { y: y + side * offset, z, speed, spacing: spacing * sparseness, body }
                    .fill(stage, Dice::new(dice.bits()));
            }
        };
        match self.scene {
            Scene::Streets => {
                for street in -2..=2 {
                    both_ways([f64::from(street) * BLOCK, 0.0], 3.2, 9.0, 36.0, car);
                }
                both_ways([0.0, 0.14], 7.8, 1.3, 16.0, person);
            }
            Scene::Indoors => both_ways([0.0; 2], 2.3, 1.2, 13.0, person),
            Scene::Forest => both_ways([0.0; 2], 2.0, 1.3, 30.0, person),
            Scene::Terrain => both_ways([0.0; 2], 2.6, 14.0, 70.0, car),
            Scene::Sky => both_ways([0.0, 95.0], 22.0, 9.0, 45.0, bird),
            Scene::Coast => {
                both_ways([0.0; 2], 2.6, 10.0, 90.0, car);
                both_ways([85.0, SEA_LEVEL], 20.0, 4.0, 110.0, boat);
                both_ways([30.0, 17.0], 10.0, 8.0, 70.0, bird);
                let water = Paint::new(Pattern::Waves, 45.0, rgb(0.14, 0.36, 0.46)).grained(3.0 * self.grain);
                stage.add_level(SEA_LEVEL, water.warm(0.1), Some([0.25, -0.6]));
            }
        }
    }
}

impl Lane {
    fn fill(&self, stage: &mut Stage, dice: Dice) {
        let (anchor, range) = (stage.anchor, f64::from(stage.range));
        let slot = |side: f64| ((anchor.x + side * range - self.speed * stage.time) / self.spacing).floor() as i64;
        for slot in slot(-1.0) - 1..=slot(1.0) {
            let mut dice = dice.at(slot);
            let start = Vector3::new((slot as f64 + dice.range(0.0, 0.8)) * self.spacing, self.y, self.z) - anchor;
            let facing = self.speed.signum() as f32;
            let place = |time: f64| {
                Placement::upright((start + Vector3::x() * self.speed * time).cast(), [facing, facing, 1.0])
            };
            if stage.shows(place(stage.time).origin, 11.0) {
                (self.body)(stage, &mut dice, &place);
            }
        }
    }
}

fn car(stage: &mut Stage, dice: &mut Dice, place: &dyn Fn(f64) -> Placement) {
    let body = (Shape::Block, Paint::new(Pattern::Grain, 40.0, bright(dice) * 1.2).shifted(dice).warm(0.8));
    let glass = (Shape::Block, Paint::plain(rgb(0.25, 0.33, 0.42)).warm(0.4));
    let tyre = (Shape::Ball, Paint::plain(grey(0.1)).warm(1.0));
    let shadow = (Shape::Ball, Paint::plain(grey(0.14)));
    let (cabin, top) = if dice.chance(0.25) { (1.6, 1.95) } else { (1.1, 1.42) };
    stage.add_moving([shadow, body, glass, body, tyre, tyre, tyre, tyre], |time| {
        let car = place(time);
        let wheel = |x, y| car.part([x, y, 0.34], [0.34, 0.15, 0.34]);
        [
            car.part([0.0; 3], [2.5, 1.15, 0.03]),
            car.part([0.0, 0.0, 0.6], [2.1, 0.86, 0.33]),
            car.part([-0.3, 0.0, top / 2.0 + 0.4], [cabin, 0.78, top / 2.0 - 0.4]),
            car.part([-0.3, 0.0, top], [cabin + 0.02, 0.8, 0.05]),
            wheel(1.3, 0.82),
            wheel(1.3, -0.82),
            wheel(-1.3, 0.82),
            wheel(-1.3, -0.82),
        ]
    });
}

fn person(stage: &mut Stage, dice: &mut Dice, place: &dyn Fn(f64) -> Placement) {
    let cloth = |colour| (Shape::Ball, Paint::new(Pattern::Grain, 3.0, colour).warm(0.85));
    let (shirt, trousers) = (cloth(bright(dice)), cloth(rgb(0.2, 0.23, 0.35) * dice.size(0.5, 1.6)));
    let skin = (Shape::Ball, Paint::plain(rgb(0.85, 0.64, 0.5) * dice.size(0.5, 1.05)).warm(1.0));
    let (phase, size) = (dice.range(0.0, TAU), dice.size(0.9, 1.08));
    stage.add_moving([skin, shirt, shirt, shirt, trousers, trousers], |time| {
        let (body, swing) = (place(time).part([0.0; 3], [size; 3]), 0.42 * (5.6 * time + phase).sin() as f32);
        let limb = |y: f32, z, angle, radius, half: f32| {
            body.part([0.0, y, z], [1.0; 3]).turned(1, angle).part([0.0, 0.0, -0.8 * half], [radius, radius, half])
        };
        [
            body.part([0.0, 0.0, 1.64], [0.1, 0.09, 0.12]),
            body.part([0.0, 0.0, 1.18], [0.14, 0.21, 0.37]),
            limb(0.22, 1.42, swing, 0.06, 0.35),
            limb(-0.22, 1.42, -swing, 0.06, 0.35),
            limb(0.09, 0.95, -swing, 0.095, 0.54),
            limb(-0.09, 0.95, swing, 0.095, 0.54),
        ]
    });
}

fn boat(stage: &mut Stage, dice: &mut Dice, place: &dyn Fn(f64) -> Placement) {
    let (hull, white) = (Paint::plain(bright(dice)).warm(0.7), Paint::plain(grey(1.0)).warm(0.5));
    let phase = dice.range(0.0, TAU);
    stage.add_moving([(Shape::Ball, hull), (Shape::Block, white), (Shape::Cone, white)], |time| {
        let boat = place(time).turned(0, 0.08 * (1.3 * time + phase).sin() as f32);
        [
            boat.part([0.0; 3], [4.5, 1.5, 0.9]),
            boat.part([-0.8, 0.0, 0.9], [1.3, 0.8, 0.4]),
            boat.part([0.3, 0.0, 5.3], [2.6, 0.3, 3.8]),
        ]
    });
}

fn bird(stage: &mut Stage, dice: &mut Dice, place: &dyn Fn(f64) -> Placement) {
    let feathers = (Shape::Ball, Paint::plain(grey(dice.size(0.3, 1.0))).warm(0.9));
    let (phase, offset) = (dice.range(0.0, TAU), [0.0, dice.size(-8.0, 8.0), dice.size(-3.0, 3.0)]);
    stage.add_moving([feathers; 3], |time| {
        let (bird, beat) = (place(time).part(offset, [1.0; 3]), 0.6 * (13.0 * time + phase).sin() as f32);
        let wing = |side: f32| bird.turned(0, side * beat).part([0.0, side * 0.5, 0.0], [0.17, 0.5, 0.03]);
        [bird.part([0.0; 3], [0.4, 0.11, 0.11]), wing(1.0), wing(-1.0)]
    });
}

/// A large creature that keeps near the camera, wanders about the picture, and moves its head and limbs.
pub struct Subject {
    pub dice: Dice,
    /// Of the picture.
    pub share: f64,
    pub distance: f64,
    pub lens: Lens,
}

impl Subject {
    /// `follow` is the stable camera's pose at any time.
    pub fn enter(&self, stage: &mut Stage, follow: impl Fn(f64) -> Pose) {
        let mut dice = self.dice;
        let view = self.lens.span.map(|span| f64::from(span) * self.distance);
        // The body is an ellipse; the head and limbs add a third to its area.
        let stretch = (view[0] / view[1]).sqrt() * dice.scale(0.8, 1.3);
        let radius = (self.share * view[0] * view[1] / (1.33 * PI)).sqrt();
        let (wide, tall) = ((radius * stretch.sqrt()) as f32, (radius / stretch.sqrt()) as f32);
        let patterns = [Pattern::Patches, Pattern::Patches, Pattern::Grain, Pattern::Leaves, Pattern::Cartons];
        let parts = [(); 6].map(|()| {
            let hide =
                Paint::new(dice.pick(&patterns), wide * dice.size(2.0, 6.0), bright(&mut dice).mix(grey(0.9), 0.6));
            (Shape::Ball, hide.grained(3.0 * wide).shifted(&mut dice).warm(0.85))
        });
        let (pace, stride, anchor) = (dice.scale(0.4, 2.0), dice.range(3.0, 9.0), stage.anchor);
        stage.add_moving(parts, |time| {
            let wander = |channel, rate: f64| self.dice.at(channel).wander(time * pace * rate);
            let roam = |axis: usize, half: f32| {
                (0.5 * view[axis] - 0.8 * f64::from(half)) * (0.7 * wander(axis as i64, 1.0)).tanh()
            };
            let bob = 0.04 * radius * (2.0 * stride * time).sin();
            let (pose, place) = (follow(time), Vector3::new(roam(0, wide), roam(1, tall) + bob, self.distance));
            let origin = (pose.position - anchor + pose.rotation * place).cast();
            // Its own z is up in the picture, as patterns expect.
            let axes =
                pose.rotation.into_inner().cast::<f32>() * Matrix3::new(1.0, 0.0, 0.0, 0.0, 0.0, -1.0, 0.0, 1.0, 0.0);
            let body = Placement { origin, axes }
                .turned(1, 0.15 * wander(2, 1.5) as f32)
                .turned(2, 0.2 * wander(3, 1.0) as f32);
            let breath = 1.0 + 0.03 * wander(4, 4.0) as f32;
            let depth = 0.5 * wide.min(tall);
            let limb = |x: f32, phase: f64| {
                let joint = body.part([x * wide, -0.6 * depth, -0.3 * tall], [1.0; 3]);
                let swung = joint.turned(1, 0.4 * (stride * time + phase).sin() as f32);
                swung.part([0.0, 0.0, -0.55 * tall], [0.16 * wide, 0.4 * depth, 0.7 * tall])
            };
            let neck =
                body.part([0.5 * wide, -0.4 * depth, 0.3 * tall], [1.0; 3]).turned(1, 0.3 * wander(5, 3.0) as f32);
            [
                body.part([0.0; 3], [wide * breath, depth, tall / breath]),
                neck.part([0.35 * wide, 0.0, 0.3 * tall], [0.42 * wide, 0.7 * depth, 0.42 * tall]),
                limb(-0.6, 0.0),
                limb(-0.3, PI),
                limb(0.3, 1.0),
                limb(0.6, 1.0 + PI),
            ]
        });
    }
}
