//! Open country: farmland among hills, forest and coast. A road follows the corridor.

use nalgebra::Matrix3;

use super::{Stage, World};
use crate::sim::Scene;
use crate::sim::paint::{Paint, Pattern, ramp};
use crate::sim::random::Dice;
use crate::sim::solid::{Placement, Shape, Vec3};
use crate::sim::texture::{Rgb, grey, rgb};

pub const SEA_LEVEL: f64 = -0.8;

/// The land's height at a corner of its grid. It is level beside the road, and low wherever a path can fly.
fn height(world: &World, x: f64, y: f64) -> f64 {
    let noise = |octave, size: f64| world.dice.at(octave).field(x / size, y / size, 0);
    let rise = |from, to| f64::from(ramp(y.abs() as f32, from, to));
    let hills = || 0.62 * noise(0, 330.0) + 0.28 * noise(1, 140.0) + 0.1 * noise(2, 60.0);
    match world.scene {
        Scene::Forest => 90.0 * rise(32.0, 330.0) * (hills() - 0.3),
        Scene::Coast if y > 0.0 => {
            let islands = 150.0 * rise(130.0, 260.0) * (noise(1, 110.0) - 0.74).max(0.0);
            2.0 * SEA_LEVEL * (1.0 - 0.65 * noise(2, 60.0) + 2.0 * rise(24.0, 100.0)) + islands
        }
        Scene::Coast => (12.0 * rise(24.0, 70.0) + 110.0 * rise(70.0, 300.0)) * hills(),
        _ => 260.0 * rise(40.0, 520.0) * (hills() - 0.3),
    }
}

pub fn furnish(world: &World, stage: &mut Stage) {
    let mut dice = world.dice.named("land");
    let tint = rgb(dice.size(0.85, 1.2), dice.size(0.95, 1.1), dice.size(0.85, 1.1));
    let (size, cover) = match world.scene {
        Scene::Forest => (32.0, Paint::new(Pattern::Meadow, 70.0, tint * 0.7)),
        Scene::Coast => (24.0, Paint::new(Pattern::Meadow, 130.0, tint * 1.1)),
        _ => (40.0, Paint::new(Pattern::Fields, dice.size(320.0, 560.0), tint)),
    };
    let shift = [stage.anchor.x + dice.range(0.0, 500.0), stage.anchor.y + dice.range(0.0, 500.0)];
    let cover = Paint { shift, ..cover }.grained(world.grain);
    if world.scene == Scene::Coast {
        let bed = Paint::new(Pattern::Waves, 45.0, rgb(0.14, 0.36, 0.46)).grained(3.0 * world.grain).warm(0.1);
        stage.add_level(SEA_LEVEL - 0.03, bed, None);
    }
    let (columns, rows) = (stage.lots(0, size), stage.lots(1, size));
    for (i, j) in columns.flat_map(|i| rows.clone().map(move |j| (i, j))) {
        let (x, y) = (i as f64 * size, j as f64 * size);
        // First a cheap test that allows for any height, since most lots are far out of view.
        let tallest = 40.0 + 0.2 * y.abs().min(500.0);
        if !stage.shows(stage.at(x + size / 2.0, y + size / 2.0, 0.5 * tallest), (size + tallest) as f32) {
            continue;
        }
        let heights = [[0.0, 0.0], [size, 0.0], [0.0, size], [size, size]].map(|[a, b]| height(world, x + a, y + b));
        let lot = Lot { corner: [x, y], size, heights };
        let relief = heights.iter().fold(0.0, |most: f64, h| most.max((h - heights[0]).abs()));
        if !stage.shows(lot.point(stage, 0.5, 0.5), (size + relief) as f32 + 12.0) {
            continue;
        }
        if world.scene != Scene::Coast || heights.iter().any(|&h| h > SEA_LEVEL - 0.03) {
            lot.ground(world, stage, cover);
        }
        lot.plant(world, stage, dice.at(i).at(j), tint);
    }
}

/// One square of the land's grid, made of two triangles.
struct Lot {
    corner: [f64; 2],
    size: f64,
    heights: [f64; 4],
}

impl Lot {
    fn height(&self, s: f64, t: f64) -> f64 {
        let [a, b, c, d] = self.heights;
        if s + t < 1.0 { a + (b - a) * s + (c - a) * t } else { d + (c - d) * (1.0 - s) + (b - d) * (1.0 - t) }
    }

    fn point(&self, stage: &Stage, s: f64, t: f64) -> Vec3 {
        stage.at(self.corner[0] + s * self.size, self.corner[1] + t * self.size, self.height(s, t))
    }

    fn ground(&self, world: &World, stage: &mut Stage, paint: Paint) {
        let corner = |i: usize| {
            let (s, t) = ((i % 2) as f64, (i / 2) as f64);
            let (x, y) = (self.corner[0] + s * self.size, self.corner[1] + t * self.size);
            let slope = |a: f64, b: f64| (self.heights[i] - height(world, x + a, y + b)) as f32;
            let normal = Vec3::new(slope(self.size, 0.0), slope(0.0, self.size), self.size as f32);
            (self.point(stage, s, t), normal.normalize().dot(&world.sun).max(0.0))
        };
        let corners = [0, 1, 2, 3].map(corner);
        for [a, b, c] in [[0, 1, 2], [3, 2, 1]].map(|triangle| triangle.map(|i| corners[i])) {
            let axes = Matrix3::from_columns(&[b.0 - a.0, c.0 - a.0, Vec3::z()]);
            stage.add(Shape::Ground([a.1, b.1, c.1]), Placement { origin: a.0, axes }, paint);
        }
    }

    fn plant(&self, world: &World, stage: &mut Stage, dice: Dice, tint: Rgb) {
        let [x, y] = self.corner;
        let roadside = (y + self.size / 2.0).abs() < self.size;
        let wooded = world.dice.at(3).field(x / 120.0, y / 120.0, 0);
        let count = match world.scene {
            Scene::Forest if roadside => 22,
            Scene::Forest => 5 + (9.0 * wooded) as i64,
            _ if roadside => 4,
            _ => (25.0 * (wooded - 0.62)).clamp(0.0, 4.0) as i64,
        };
        for mut dice in (0..count).map(|n| dice.at(n)) {
            let (s, t) = (dice.unit(), dice.unit());
            let (foot, aside) = (self.point(stage, s, t), (y + t * self.size).abs());
            if aside < 6.5 || self.height(s, t) < SEA_LEVEL - 0.5 || !stage.shows(foot + Vec3::z() * 8.0, 11.0) {
                continue;
            }
            let (kind, forest) = (dice.unit(), world.scene == Scene::Forest);
            if kind < 0.07 || world.scene == Scene::Coast && y >= 0.0 {
                let half = [dice.size(0.8, 2.2), dice.size(0.8, 2.2), dice.size(0.5, 1.5)];
                let stone = Paint::new(Pattern::Grain, 7.0, rgb(0.5, 0.47, 0.44)).shifted(&mut dice).warm(0.5);
                stage.add(Shape::Ball, Placement::upright(foot, half).turned(0, 0.4), stone);
            } else if kind < 0.25 && !forest && (13.0..150.0).contains(&aside) {
                house(stage, foot, &mut dice);
            } else if forest && dice.chance(0.25 + 0.6 * wooded) {
                fir(stage, foot, tint, roadside, &mut dice);
            } else {
                let height = if forest { dice.size(9.0, 15.0) } else { dice.size(5.0, 11.0) };
                tree(stage, foot, height, tint, roadside, &mut dice);
            }
        }
    }
}

fn trunk(stage: &mut Stage, foot: Vec3, height: f32, dice: &mut Dice) {
    let bark = Paint::new(Pattern::Grain, 3.0, rgb(0.36, 0.27, 0.2)).shifted(dice).warm(0.45);
    let radius = 0.028 * height;
    stage.add(Shape::Cone, Placement::upright(foot + Vec3::z() * 0.4 * height, [radius, radius, 0.5 * height]), bark);
}

fn foliage(colour: Rgb, dice: &mut Dice) -> Paint {
    let colour = colour * rgb(dice.size(0.8, 1.35), 1.0, 1.0) * dice.size(0.8, 1.2);
    Paint::new(Pattern::Leaves, 11.0, colour).shifted(dice).warm(0.22)
}

/// Trees that a camera on the road can come near have more parts.
pub fn tree(stage: &mut Stage, foot: Vec3, height: f32, tint: Rgb, near: bool, dice: &mut Dice) {
    trunk(stage, foot, height, dice);
    let leaves = foliage(rgb(0.3, 0.46, 0.18) * tint, dice);
    let (crown, clumps) = (Placement::upright(foot, [height; 3]), if near { 7 } else { 3 });
    let turn = dice.size(0.0, 6.0);
    for clump in 0..clumps {
        let (sin, cos) = (turn + 2.4 * clump as f32).sin_cos();
        let (out, up) = if clump == 0 { (0.0, 0.78) } else { (dice.size(0.12, 0.2), dice.size(0.45, 0.7)) };
        let radius = dice.size(0.8, 1.2) * if near { 0.18 } else { 0.24 };
        let place = crown.part([out * cos, out * sin, up], [radius, radius, 0.9 * radius]);
        stage.add(Shape::Ball, place, leaves.shifted(dice));
    }
}

fn fir(stage: &mut Stage, foot: Vec3, tint: Rgb, near: bool, dice: &mut Dice) {
    let height = dice.size(10.0, 19.0);
    trunk(stage, foot, height, dice);
    let needles = Paint { density: 0.14, ..foliage(rgb(0.17, 0.35, 0.2) * tint, dice) };
    let (crown, tiers) = (Placement::upright(foot, [height; 3]), if near { 5 } else { 2 });
    for tier in 0..tiers {
        let base = 0.18 + 0.7 * tier as f32 / tiers as f32;
        let (radius, half) = (0.25 * (1.05 - base), (0.9 / tiers as f32).min(0.5 - 0.5 * base));
        stage.add(Shape::Cone, crown.part([0.0, 0.0, base + half], [radius, radius, half]), needles.shifted(dice));
    }
}

fn house(stage: &mut Stage, foot: Vec3, dice: &mut Dice) {
    let site = Placement::upright(foot, [1.0; 3]).turned(2, dice.size(0.0, 3.1));
    let (length, width) = (dice.size(4.0, 6.0), dice.size(2.6, 3.2));
    let wall = dice.pick(&[grey(0.92), rgb(0.9, 0.82, 0.62), rgb(0.7, 0.4, 0.32)]);
    let walls = Paint::new(Pattern::Windows, 11.0, wall).grained(8.0).warm(0.55);
    stage.add(Shape::Block, site.part([0.0, 0.0, 0.0], [length, width, 5.5]), walls);
    // The gable is a block on its edge, with its lower half inside the walls.
    let ridge = site.part([0.0, 0.0, 5.5], [1.0, 1.0, 0.7]).turned(0, std::f32::consts::FRAC_PI_4);
    let side = width * std::f32::consts::FRAC_1_SQRT_2;
    stage.add(Shape::Block, ridge.part([0.0; 3], [length - 0.05, side, side]), Paint::plain(wall * 0.9).warm(0.55));
    let tiles = Paint::new(Pattern::Bricks, 6.0, dice.pick(&[rgb(0.65, 0.3, 0.2), grey(0.4)])).warm(0.65);
    stage.add(Shape::Block, ridge.part([0.0, side + 0.1, -0.2], [length + 0.4, 0.1, side + 0.4]), tiles);
    stage.add(Shape::Block, ridge.part([0.0, -0.3, side + 0.1], [length + 0.4, side + 0.3, 0.1]), tiles);
}
