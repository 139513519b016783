//! Shake: noise filtered into octave bands, with gusts, bumps, gait and rotor vibration.

use std::f64::consts::TAU;

use nalgebra::{Rotation3, Vector3};

use super::options::Choices;
use super::random::Dice;
use super::{Mount, Options, Pose};

/// The middles of the octave bands, in hertz.
const BANDS: [f64; 6] = [0.375, 0.75, 1.5, 3.0, 6.0, 12.0];

/// The RMS in each band of the picture's path in real footage: across and down in thousandths of its longer side, and
/// roll in milliradians. docs/reference/simulator.md gives the method.
fn spectrum(mount: Mount) -> [[f64; 6]; 3] {
    match mount {
        Mount::Hand => {
            [[15.1, 12.6, 2.8, 1.2, 0.5, 0.3], [8.2, 11.0, 5.8, 1.8, 0.6, 0.3], [3.5, 2.3, 1.4, 0.8, 0.6, 0.4]]
        }
        Mount::Walker => {
            [[21.1, 12.9, 6.4, 2.9, 1.7, 0.6], [11.8, 9.2, 8.5, 3.5, 1.5, 0.5], [7.5, 7.4, 4.4, 3.0, 1.7, 0.7]]
        }
        Mount::Runner => {
            [[22.3, 17.2, 10.7, 6.0, 2.0, 0.8], [15.2, 9.3, 18.2, 14.4, 2.9, 1.5], [17.8, 11.0, 11.4, 5.1, 2.9, 2.0]]
        }
        Mount::Vehicle => {
            [[25.6, 9.7, 7.6, 8.1, 4.3, 1.6], [17.0, 9.9, 12.3, 7.4, 3.5, 1.5], [5.2, 2.2, 2.7, 1.9, 1.1, 0.4]]
        }
        Mount::Multirotor => {
            [[4.1, 2.3, 1.5, 1.3, 1.6, 0.2], [3.0, 2.7, 1.4, 3.4, 5.2, 0.6], [2.1, 2.7, 1.3, 1.5, 2.4, 0.5]]
        }
        Mount::FixedWing => {
            [[43.6, 42.2, 4.7, 0.8, 0.2, 0.1], [46.0, 19.8, 4.8, 0.7, 0.2, 0.1], [109.1, 89.8, 15.0, 7.5, 2.0, 0.8]]
        }
    }
}

/// A steady tone: a step, a stride or a rotor.
struct Tone {
    hertz: f64,
    /// Its peak on each axis of [`spectrum`].
    size: Vector3<f64>,
}

pub struct Shake {
    dice: Dice,
    /// For each band: its frequency, and its RMS on each axis.
    bands: [(f64, Vector3<f64>); 6],
    tones: Vec<Tone>,
    /// The frequency at which the mount rings after a bump, and the bump's size.
    bump: (f64, f64),
    /// Radians about the camera's y, x and z axes for a unit of [`spectrum`].
    radians: Vector3<f64>,
    /// The metres of travel for a radian of turn; 0 if the two cameras share one position.
    lever: f64,
}

impl Shake {
    /// `clearance` is the distance to the nearest scenery.
    pub fn new(mut dice: Dice, options: &Options, choices: &Choices, clearance: f64) -> Self {
        let (fitted, mount) = (spectrum(choices.mount), choices.mount);
        let (tempo, balance) = (dice.scale(0.85, 1.2), [(); 3].map(|()| dice.scale(0.7, 1.4)));
        let mut bands: [_; 6] = std::array::from_fn(|band| {
            // Half of the slowest band's size is taken to be the operator's intent.
            let gain = dice.scale(0.75, 1.35) * if band == 0 { 0.5 } else { 1.0 };
            (BANDS[band] * tempo, Vector3::from_fn(|axis, _| fitted[axis][band] * balance[axis] * gain))
        });
        // A tone takes 64% of its band's power on the axes that it moves.
        let mut tone = |hertz: f64, band: usize, axes: [f64; 3]| {
            let size = bands[band].1.component_mul(&Vector3::from(axes));
            bands[band].1 -= 0.4 * size;
            Tone { hertz, size: size * 0.8 * 2f64.sqrt() }
        };
        let (up, sideways, all) = ([0.0, 1.0, 0.0], [1.0, 0.0, 1.0], [1.0; 3]);
        let tones = match mount {
            Mount::Walker => vec![tone(1.8 * tempo, 2, up), tone(0.9 * tempo, 1, sideways), tone(3.6 * tempo, 3, up)],
            Mount::Runner => vec![tone(2.7 * tempo, 3, up), tone(1.35 * tempo, 2, sideways), tone(5.4 * tempo, 4, up)],
            // The rotor is far faster than the frame rate: it shows as an alias, and as jello in a rolling shutter.
            Mount::Multirotor => vec![tone(4.6 * tempo, 4, all), tone(dice.range(35.0, 95.0), 5, all)],
            Mount::Vehicle => vec![tone(dice.range(12.0, 28.0), 5, up)],
            Mount::Hand | Mount::FixedWing => Vec::new(),
        };
        let bump = (dice.range(3.0, 7.0), if mount == Mount::Vehicle { 2.0 } else { 1.0 } * bands[3].1.y);
        // Up to 80°, the picture shakes as much whatever the lens: a long one is held more steadily.
        let span = 2.0 * (choices.fov.min(80.0).to_radians() / 2.0).tan();
        let radians = Vector3::new(span, span, 1.0) * options.shake / 1000.0;
        let lever = if options.six_dof { clearance.min(8.0) * dice.range(0.1, 0.35) } else { 0.0 };
        Self { dice, bands, tones, bump, radians, lever }
    }

    pub fn disturb(&self, pose: Pose, time: f64) -> Pose {
        let turn = self.signal(self.dice.at(0), time).component_mul(&self.radians);
        let rotation = pose.rotation * Rotation3::new(Vector3::new(turn.y, turn.x, turn.z));
        if self.lever == 0.0 {
            return Pose { rotation, ..pose };
        }
        // Limited, so that the camera stays clear of the ground and the scenery.
        let travel = (self.signal(self.dice.at(1), time) * self.radians.x).map(|x| 0.3 * (x / 0.3).tanh());
        Pose { position: pose.position + pose.rotation * travel * self.lever, rotation }
    }

    /// Three axes of shake, in the units of [`spectrum`].
    fn signal(&self, dice: Dice, time: f64) -> Vector3<f64> {
        let mut sum = Vector3::zeros();
        for (band, (hertz, size)) in self.bands.iter().enumerate() {
            // Slow noise on a carrier fills about an octave around it.
            let (sin, cos) = (TAU * hertz * time).sin_cos();
            let slow = |channel: usize| dice.at((6 * band + channel) as i64).wander(0.8 * hertz * time);
            sum += size.component_mul(&Vector3::from_fn(|axis, _| slow(axis) * cos + slow(3 + axis) * sin));
        }
        // Gusts: calm and rough spells, with a mean power of about 1.
        sum *= 0.9 + 0.55 * self.dice.at(-1).wander(0.7 * time).tanh();
        for (index, tone) in self.tones.iter().enumerate() {
            // One wavering clock for all tones keeps a stride in step with its two footfalls.
            let angle = TAU * tone.hertz * (time + 0.03 * self.dice.at(-2).wander(0.6 * time));
            let mut phases = dice.at(100 + index as i64);
            sum += tone.size.map(|size| size * (angle + phases.range(0.0, TAU)).sin());
        }
        for second in [time.floor() - 1.0, time.floor()] {
            let mut bump = dice.at(-3).at(second as i64);
            let age = time - second - bump.unit();
            if bump.chance(0.3) && (0.0..1.0).contains(&age) {
                let ring = (TAU * self.bump.0 * age).sin() * (1.0 - age).powi(5) * (1.0 - (-60.0 * age).exp());
                sum += Vector3::new(0.5 * bump.normal(), 1.5 * bump.normal(), 0.7 * bump.normal()) * self.bump.1 * ring;
            }
        }
        sum
    }
}
