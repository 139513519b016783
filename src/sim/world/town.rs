//! Built places: a grid of streets, and a warehouse.

use super::land::tree;
use super::{Stage, World};
use crate::sim::paint::{Paint, Pattern, bright};
use crate::sim::random::Dice;
use crate::sim::solid::{Placement, Shape, Vec3};
use crate::sim::texture::{grey, rgb};

/// From the middle of one street to the next.
pub const BLOCK: f64 = 64.0;

pub fn streets(world: &World, stage: &mut Stage) {
    stage.add_level(0.0, Paint::new(Pattern::Grain, 150.0, grey(0.38)).grained(world.grain).warm(0.55), None);
    let (columns, rows) = (stage.lots(0, BLOCK), stage.lots(1, BLOCK));
    for (i, j) in columns.flat_map(|i| rows.clone().map(move |j| (i, j))) {
        let middle = stage.at((i as f64 + 0.5) * BLOCK, (j as f64 + 0.5) * BLOCK, 0.0);
        if stage.shows(middle + Vec3::z() * 36.0, 54.0) {
            block(world, stage, middle, j, world.dice.at(i).at(j));
        }
    }
}

fn block(world: &World, stage: &mut Stage, middle: Vec3, row: i64, mut dice: Dice) {
    let site = Placement::upright(middle, [1.0; 3]);
    let pavement = Paint::new(Pattern::Paving, 7.0, rgb(0.64, 0.62, 0.58)).grained(world.grain).warm(0.5);
    stage.add(Shape::Block, site.part([0.0; 3], [26.5, 26.5, 0.14]), pavement);
    let beside_corridor = row == 0 || row == -1;
    for mut dice in [[-1.0, -1.0], [1.0, -1.0], [-1.0, 1.0], [1.0, 1.0]].map(|side| (side, dice.at(dice.bits() as i64)))
    {
        let ([x, y], dice) = (dice.0, &mut dice.1);
        let plot = site.part([11.5 * x, 11.5 * y, 0.0], [1.0; 3]);
        if dice.chance(0.14) {
            let lawn = Paint::new(Pattern::Meadow, 60.0, grey(1.0)).grained(world.grain).shifted(dice);
            stage.add(Shape::Block, plot.part([0.0; 3], [11.0, 11.0, 0.25]), lawn);
            for _ in 0..3 {
                let foot = plot.origin + Vec3::new(dice.size(-8.0, 8.0), dice.size(-8.0, 8.0), 0.0);
                tree(stage, foot, dice.size(7.0, 12.0), grey(1.0), beside_corridor, dice);
            }
        } else {
            // Towers stand only where no path flies.
            let tower = !(-2..2).contains(&row) && dice.chance(0.2);
            building(stage, &plot, if tower { dice.size(10.0, 22.0) } else { dice.size(2.0, 8.0) }.round(), dice);
        }
    }
    if beside_corridor {
        let kerb = if row == 0 { -25.5 } else { 25.5 };
        for x in [-20.0, 0.0, 20.0] {
            let metal = Paint::plain(grey(0.25));
            stage.add(Shape::Block, site.part([x, kerb, 3.0], [0.07, 0.07, 3.0]), metal);
            let lamp = Paint { lamp: true, ..Paint::plain(rgb(1.0, 0.95, 0.8)).warm(1.0) };
            stage.add(Shape::Ball, site.part([x, kerb, 6.1], [0.28; 3]), lamp);
            if dice.chance(0.45) {
                tree(stage, middle + Vec3::new(x + 5.0, kerb, 0.0), dice.size(5.0, 7.5), grey(1.1), true, &mut dice);
            }
        }
    }
}

fn building(stage: &mut Stage, plot: &Placement, floors: f32, dice: &mut Dice) {
    let (half, top) = ([dice.size(9.5, 11.4), dice.size(9.5, 11.4)], 3.2 * floors);
    let colours =
        [rgb(0.72, 0.42, 0.33), rgb(0.86, 0.78, 0.62), grey(0.85), rgb(0.6, 0.66, 0.72), rgb(0.8, 0.62, 0.42)];
    let pattern = if floors > 8.0 || dice.chance(0.25) { Pattern::Offices } else { Pattern::Windows };
    let front =
        Paint::new(pattern, 12.8, dice.pick(&colours) * dice.size(0.85, 1.1)).grained(14.0).warm(dice.size(0.35, 0.6));
    let front = Paint { shift: [3.2 * dice.range(0.0, 4.0).floor(), f64::from(top / 2.0)], ..front };
    stage.add(Shape::Block, plot.part([0.0, 0.0, top / 2.0], [half[0], half[1], top / 2.0]), front);
    let felt = dice.pick(&[grey(0.42), grey(0.62), rgb(0.55, 0.34, 0.27)]);
    let roof = Paint::new(Pattern::Paving, dice.size(14.0, 40.0), felt).grained(30.0).shifted(dice).warm(0.7);
    stage.add(Shape::Block, plot.part([0.0, 0.0, top], [half[0] + 0.3, half[1] + 0.3, 0.3]), roof);
    let hut = plot.part([dice.size(-6.0, 6.0), dice.size(-6.0, 6.0), top + 1.0], [dice.size(1.0, 3.0), 1.8, 1.2]);
    stage.add(Shape::Block, hut, Paint::plain(grey(dice.size(0.5, 0.85))).warm(0.8));
}

pub fn warehouse(world: &World, stage: &mut Stage) {
    const BAY: f64 = 6.0;
    const CEILING: f32 = 6.0;
    let mut dice = world.dice.named("warehouse");
    let floors = [(Pattern::Paving, 6.0, rgb(0.62, 0.62, 0.6)), (Pattern::Planks, 4.0, rgb(0.66, 0.5, 0.33))];
    let (pattern, metres, colour) = dice.pick(&floors);
    stage.add_level(0.0, Paint::new(pattern, metres, colour).grained(world.grain), None);
    stage.add_level(CEILING.into(), Paint::new(Pattern::Planks, 12.0, grey(0.95)).grained(12.0), None);
    let wall = dice.pick(&[rgb(0.72, 0.42, 0.32), rgb(0.85, 0.83, 0.76)]);
    let (wall, steel) = (Paint::new(Pattern::Bricks, 4.0, wall).grained(9.0), Paint::plain(rgb(0.2, 0.33, 0.6)));
    for bay in stage.lots(0, BAY) {
        let site = Placement::upright(stage.at(bay as f64 * BAY, 0.0, 0.0), [1.0; 3]);
        let mut dice = dice.at(bay);
        stage.add(Shape::Block, site.part([3.0, 0.0, CEILING - 0.25], [0.15, 11.0, 0.25]), steel);
        for side in [-1.0, 1.0] {
            let part = |x: f32, y: f32, z: f32, half| site.part([x, side * y, z], half);
            stage.add(Shape::Block, part(0.0, 11.2, 3.0, [3.001, 0.2, 3.0]), wall);
            let light = |colour| Paint { lamp: true, ..Paint::new(Pattern::Paving, 6.0, colour).warm(0.9) };
            stage.add(Shape::Block, part(0.0, 11.0, 4.4, [1.5, 0.05, 0.75]), light(rgb(0.85, 0.95, 1.1)));
            stage.add(Shape::Block, part(0.0, 2.2, CEILING - 0.4, [0.9, 0.15, 0.05]), light(grey(1.3)));
            stage.add(Shape::Block, part(3.0, 4.0, 3.0, [0.14, 0.14, 3.0]), steel);
            if dice.chance(0.7) {
                let height = dice.pick(&[1.1, 1.65, 2.2]);
                let shift = [dice.range(0.0, 9.0), f64::from(height) + 1.1 * dice.range(0.0, 4.0).floor()];
                let goods = Paint { shift, ..Paint::new(Pattern::Cartons, 4.4, grey(1.1)).grained(5.0) };
                let half = if dice.chance(0.5) { [2.6, 0.6, height] } else { [0.7, 2.6, height] };
                stage.add(Shape::Block, part(0.0, 4.0 + half[1], height, half), goods);
            }
            for _ in 0..3 {
                let (x, y, half) = (dice.size(-3.0, 3.0), dice.size(3.4, 8.0), dice.size(0.25, 0.55));
                let colour = if dice.chance(0.7) { rgb(0.78, 0.62, 0.4) } else { bright(&mut dice) };
                let wood = Paint::new(Pattern::Planks, 2.5, colour).grained(3.0).shifted(&mut dice).warm(0.4);
                stage.add(Shape::Block, part(x, y, half, [half; 3]).turned(2, dice.size(0.0, 1.5)), wood);
            }
        }
    }
}
