//! The intended path. The world's x runs along a clear corridor, y to its left and z up, in metres.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use nalgebra::{Matrix3, Rotation3, Vector3};

use super::options::Choices;
use super::random::Dice;
use super::{Path, Pose, Scene};

pub struct Route {
    path: Path,
    dice: Dice,
    start: f64,
    /// Above the corridor's floor.
    pub height: f64,
    /// Roughly how far the nearest scenery is.
    pub clearance: f64,
    /// How far the path may stray to the side.
    reach: f64,
    speed: f64,
    /// Of the path's main turn, in radians a second.
    rate: f64,
    phase: f64,
    yaw: f64,
    /// Downwards.
    pitch: f64,
    /// A longer lens is panned more slowly.
    zoom: f64,
}

impl Route {
    pub fn new(mut dice: Dice, choices: &Choices) -> Self {
        let Choices { scene, path, .. } = *choices;
        let zoom = (choices.fov / 60.0).min(1.0);
        let indoors = scene == Scene::Indoors;
        let grounded = matches!(path, Path::Rover | Path::Walk | Path::Fixed);
        let (height, clearance, reach) = match (path, scene) {
            (Path::Rover, _) => (dice.range(0.6, 1.3), 1.2, 0.4),
            _ if grounded => (dice.range(1.4, 1.8), 2.0, 0.4),
            (_, Scene::Indoors) => (dice.range(2.6, 3.4), 2.0, 1.2),
            _ => {
                let above = dice.range(18.0, 50.0);
                (above + if scene == Scene::Streets { 30.0 } else { 22.0 }, above, dice.range(35.0, 60.0))
            }
        };
        let speed = match path {
            Path::Rover | Path::Walk => height * dice.range(0.6, 1.3),
            _ => clearance * dice.range(0.2, 0.55),
        };
        let pitch = match path {
            _ if scene == Scene::Sky => -0.75 * choices.fov.to_radians() - dice.range(0.05, 0.2),
            Path::NadirSurvey => FRAC_PI_2,
            _ if grounded => dice.range(0.0, 0.15),
            _ if indoors => dice.range(0.1, 0.4),
            _ => dice.range(0.25, 0.7),
        };
        let yaw = match path {
            Path::Hover | Path::FastYaw => dice.range(-PI, PI),
            Path::Fixed => dice.range(-1.3, 1.3),
            Path::Orbit | Path::BankedTurn => 0.0,
            _ => dice.range(-0.35, 0.35),
        };
        let rate = dice.sign()
            * match path {
                Path::FastYaw => dice.range(0.7, 1.8),
                Path::Orbit => dice.range(0.08, 0.22),
                _ => dice.range(0.25, 0.45),
            };
        let (start, phase) = (dice.range(0.0, 4000.0), dice.range(0.0, TAU));
        let speed = speed * if grounded { zoom.sqrt() } else { zoom };
        Self { path, dice, start, height, clearance, reach, speed, rate, phase, yaw, pitch, zoom }
    }

    pub fn pose(&self, time: f64) -> Pose {
        let drift = |channel, hertz: f64| self.dice.at(channel).wander(time * hertz + self.phase);
        let mut place = Vector3::new(self.start + self.speed * time, 0.0, self.height);
        let (mut yaw, mut pitch, mut roll) = (self.yaw, self.pitch, 0.0);
        let turn = self.rate * time + self.phase;
        match self.path {
            Path::Fixed => place.x = self.start,
            Path::Hover | Path::FastYaw => {
                place.x = self.start + 0.02 * self.clearance * self.zoom * drift(0, 0.2);
                place.y = 0.02 * self.clearance * self.zoom * drift(1, 0.2);
                yaw += 0.04 * self.zoom * drift(2, 0.25);
                if self.path == Path::FastYaw {
                    // Turns and rests alternate every few seconds; `rate` is the peak.
                    let beat = 1.6 * time + self.phase;
                    yaw += self.zoom * self.rate * (beat - beat.sin()) / 3.2;
                }
            }
            Path::Orbit => {
                yaw = self.rate * self.zoom * time + self.phase;
                place.x = self.start - self.reach * yaw.cos();
                place.y = -self.reach * yaw.sin();
            }
            Path::BankedTurn => {
                let swing = (0.6 * self.zoom * self.speed / self.rate.abs()).min(self.reach);
                let slope = swing * self.rate / self.speed;
                place.y = swing * turn.sin();
                yaw = (slope * turn.cos()).atan();
                roll = 0.35 * self.zoom * turn.sin();
            }
            Path::NadirSurvey => place.y = 0.1 * self.reach * self.zoom * drift(0, 0.1),
            Path::Cruise | Path::Rover | Path::Walk => {
                place.y = 0.3 * self.reach * self.zoom * drift(0, 0.1);
                yaw += 0.12 * self.zoom * drift(1, 0.3);
                pitch += 0.025 * self.zoom * drift(2, 0.3);
            }
        }
        // The camera's right, down and forward, for a level look along x.
        let level = Rotation3::from_matrix_unchecked(Matrix3::new(0.0, 0.0, 1.0, -1.0, 0.0, 0.0, 0.0, -1.0, 0.0));
        Pose { position: place, rotation: Rotation3::from_euler_angles(roll, pitch, yaw) * level }
    }
}
