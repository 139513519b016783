//! What to simulate.

use std::sync::Arc;

use clap::ValueEnum;
use serde::Serialize;

use super::Photos;
use super::random::Dice;
use crate::Result;
use crate::error::within;

/// The place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Scene {
    Terrain,
    Streets,
    Forest,
    Coast,
    Indoors,
    /// Thin cloud and a few birds: next to nothing to track.
    Sky,
}

/// The motion that the operator intends, which the stable camera follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Path {
    Hover,
    Cruise,
    Orbit,
    BankedTurn,
    NadirSurvey,
    FastYaw,
    Rover,
    Walk,
    /// A tripod: no motion and no shake, while things pass in front.
    Fixed,
}

/// What carries the camera, and so the spectrum of its shake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Mount {
    Hand,
    Walker,
    Runner,
    Vehicle,
    Multirotor,
    FixedWing,
}

/// The time of day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Light {
    Morning,
    Noon,
    Sunset,
    Night,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Weather {
    Clear,
    Cloudy,
    Overcast,
    Fog,
    Rain,
    Snow,
}

/// Everything that decides a simulation. The defaults give a plain case that can be tracked; a `None` is drawn from
/// the seed, among the easy choices.
#[derive(Clone, Debug, Serialize)]
pub struct Options {
    pub seed: u64,
    pub width: usize,
    pub height: usize,
    /// How many frames are written to files. A [`Simulation`](super::Simulation) itself has no last frame.
    pub frames: usize,
    pub fps: f64,
    pub scene: Option<Scene>,
    pub path: Option<Path>,
    pub mount: Option<Mount>,
    pub light: Option<Light>,
    pub weather: Option<Weather>,
    /// The strength of the shake: 0 is none, and 1 is typical of real footage from the mount.
    pub shake: f64,
    /// The shake also moves the camera, so the two views differ by parallax.
    pub six_dof: bool,
    /// Degrees across the longer side, before distortion.
    pub fov: Option<f64>,
    /// The division model's coefficient, with the picture's corner at radius 1. Positive is barrel.
    pub distortion: f64,
    /// The time from the first row to the last, as a share of the frame interval.
    pub rolling_shutter: f64,
    /// The time for which the shutter is open, as a share of the frame interval.
    pub blur: f64,
    /// The sensor noise's standard deviation, in grey levels.
    pub noise: f64,
    /// The size of exposure changes, in stops.
    pub exposure: f64,
    /// A thermal camera: grey, soft, with fixed stripes, and warm things bright.
    pub thermal: bool,
    /// The share of frames that are followed by a lost one, which leaves a gap in the times.
    pub dropped: f64,
    /// The share of frames that show the last picture again.
    pub repeated: f64,
    /// Burnt-in text and a reticle.
    pub overlay: bool,
    pub propeller: bool,
    /// Vehicles, people, boats, birds and flowing water.
    pub movers: bool,
    /// The share of the picture that a large, near subject with a motion of its own covers.
    pub subject: f64,
    /// Photographs that replace most of the procedural textures.
    #[serde(skip)]
    pub photos: Option<Arc<Photos>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            width: 640,
            height: 360,
            frames: 150,
            fps: 30.0,
            scene: None,
            path: None,
            mount: None,
            light: None,
            weather: None,
            shake: 1.0,
            six_dof: false,
            fov: None,
            distortion: 0.0,
            rolling_shutter: 0.0,
            blur: 0.0,
            noise: 0.0,
            exposure: 0.0,
            thermal: false,
            dropped: 0.0,
            repeated: 0.0,
            overlay: false,
            propeller: false,
            movers: true,
            subject: 0.0,
            photos: None,
        }
    }
}

impl Options {
    /// The plain case for a seed.
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// A mix of hard conditions drawn from the seed, for training. The size and length are the defaults.
    pub fn hard(seed: u64) -> Self {
        let mut dice = Dice::new(seed).named("hard");
        let mut sometimes = |share, low, high| if dice.chance(share) { dice.range(low, high) } else { 0.0 };
        let amounts = Self {
            distortion: sometimes(0.5, -0.05, 0.25),
            rolling_shutter: sometimes(0.65, 0.2, 0.95),
            blur: sometimes(0.55, 0.1, 0.9),
            noise: sometimes(0.8, 0.3, 2.0) + sometimes(0.15, 2.0, 8.0),
            exposure: sometimes(0.4, 0.1, 0.8),
            dropped: sometimes(0.12, 0.01, 0.1),
            repeated: sometimes(0.08, 0.01, 0.1),
            subject: sometimes(0.3, 0.05, 0.45),
            ..Self::new(seed)
        };
        let odd_rate = dice.pick(&[9.0, 15.0, 20.0, 24.0, 25.0, 50.0, 60.0, 60.0, 90.0, 120.0]);
        Self {
            fps: if dice.chance(0.35) { odd_rate } else { 30.0 },
            scene: dice.chance(0.04).then_some(Scene::Sky),
            path: Some(dice.pick(Path::value_variants())),
            mount: dice.chance(0.3).then(|| dice.pick(Mount::value_variants())),
            light: dice.chance(0.1).then_some(Light::Night),
            weather: dice.chance(0.2).then(|| dice.pick(&[Weather::Fog, Weather::Rain, Weather::Snow])),
            shake: if dice.chance(0.15) { dice.scale(0.03, 0.4) } else { dice.scale(0.4, 2.5) },
            six_dof: dice.chance(0.7),
            fov: Some(if dice.chance(0.15) { dice.scale(12.0, 50.0) } else { dice.range(50.0, 100.0) }),
            thermal: dice.chance(0.08),
            overlay: dice.chance(0.15),
            propeller: dice.chance(0.1),
            ..amounts
        }
    }

    /// Checks every number, and makes the choices that were left to the seed.
    pub(super) fn settle(&mut self) -> Result<Choices> {
        let mut dice = Dice::new(self.seed).named("choices");
        let scenes = [Scene::Terrain, Scene::Streets, Scene::Forest, Scene::Coast, Scene::Indoors];
        let paths =
            [Path::Hover, Path::Cruise, Path::Orbit, Path::BankedTurn, Path::NadirSurvey, Path::Rover, Path::Walk];
        let scene = *self.scene.get_or_insert(dice.pick(&scenes));
        let path = *self.path.get_or_insert(dice.pick(&paths));
        let mounts: &[Mount] = match path {
            Path::Walk => &[Mount::Walker, Mount::Walker, Mount::Runner],
            Path::Rover => &[Mount::Vehicle],
            Path::Cruise | Path::BankedTurn | Path::NadirSurvey => &[Mount::Multirotor, Mount::FixedWing],
            Path::Hover | Path::Orbit | Path::FastYaw | Path::Fixed => &[Mount::Multirotor, Mount::Hand],
        };
        let mount = *self.mount.get_or_insert(dice.pick(mounts));
        let light = *self.light.get_or_insert(dice.pick(&[Light::Morning, Light::Noon, Light::Noon, Light::Sunset]));
        let weather = *self.weather.get_or_insert(dice.pick(&[Weather::Clear, Weather::Cloudy, Weather::Overcast]));
        let fov = *self.fov.get_or_insert(dice.range(55.0, 80.0));

        within("fps", self.fps, 9.0..=120.0)?;
        within("shake", self.shake, 0.0..=5.0)?;
        within("fov", fov, 5.0..=110.0)?;
        within("distortion", self.distortion, -0.1..=0.3)?;
        within("rolling shutter", self.rolling_shutter, 0.0..=1.0)?;
        within("blur", self.blur, 0.0..=1.0)?;
        within("noise", self.noise, 0.0..=50.0)?;
        within("exposure", self.exposure, 0.0..=3.0)?;
        within("dropped", self.dropped, 0.0..=0.5)?;
        within("repeated", self.repeated, 0.0..=0.5)?;
        within("subject", self.subject, 0.0..=0.5)?;
        Ok(Choices { scene, path, mount, light, weather, fov })
    }
}

/// The options that may be left to the seed, once they are drawn.
#[derive(Clone, Copy)]
pub(super) struct Choices {
    pub scene: Scene,
    pub path: Path,
    pub mount: Mount,
    pub light: Light,
    pub weather: Weather,
    pub fov: f64,
}
