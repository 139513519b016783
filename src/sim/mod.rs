//! The simulator: one 3D scene filmed by a shaky camera and a stable one, with the exact truth.
//!
//! A [`Simulation`] is a pure function of its [`Options`] and a frame's index. It is cheap to build, has no last
//! frame and no state, and may be asked for any frame, in any order, from any number of threads.
//!
//! ```
//! use evenkeel::sim::{Options, Simulation, View};
//!
//! // `Options::new` is the plain case; `Options::hard` draws a mix of hard conditions, for training.
//! let simulation = Simulation::new(Options { width: 96, height: 54, ..Options::hard(7) })?;
//! let frame = simulation.render(View::Shaky, 10); // I420, with its time
//! let flow = simulation.flow(View::Shaky, 10); // from frame 9 to 10: vectors, visibility, what moves
//! let motion = simulation.background(View::Stable, 10); // the same step at the mesh vertices, without rendering
//! let pose = simulation.pose(View::Shaky, 10);
//! # Ok::<(), evenkeel::Error>(())
//! ```

mod benchmark;
mod camera;
mod cast;
mod foreground;
mod look;
mod options;
mod paint;
mod random;
mod record;
mod render;
mod route;
mod shake;
mod sheet;
mod solid;
mod texture;
mod timeline;
mod truth;
mod world;

use std::path::PathBuf;

pub use benchmark::Split;
use camera::Shot;
pub use camera::{Lens, Pose};
use foreground::Foreground;
use look::Look;
use nalgebra::Vector3;
pub use options::{Light, Mount, Options, Path, Scene, Weather};
use random::Dice;
pub use record::{Outputs, Recorder};
use route::Route;
use shake::Shake;
pub use sheet::contact_sheet;
use solid::Solid;
pub use texture::Photos;
use timeline::Timeline;
pub use truth::Flow;
use world::{Stage, Subject, World};

use crate::{Layout, PixelFormat, Result};

/// Which of the two cameras. They share the lens, the sensor and every condition but the shake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Shaky,
    Stable,
}

/// A file or folder that the simulator could not use.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {path:?}: {reason}")]
pub struct SimError {
    action: &'static str,
    path: PathBuf,
    reason: String,
}

impl SimError {
    fn file(action: &'static str, path: &std::path::Path, reason: impl ToString) -> Self {
        Self { action, path: path.into(), reason: reason.to_string() }
    }
}

pub struct Simulation {
    options: Options,
    layout: Layout,
    lens: Lens,
    timeline: Timeline,
    route: Route,
    shake: Option<Shake>,
    world: World,
    subject: Option<Subject>,
    look: Look,
}

impl Simulation {
    /// Fails if a number is out of its range.
    pub fn new(mut options: Options) -> Result<Self> {
        let layout = Layout::packed(PixelFormat::I420, options.width, options.height)?;
        let choices = options.settle()?;
        let dice = Dice::new(options.seed);
        let lens = Lens::new(options.width, options.height, choices.fov, options.distortion);
        let route = Route::new(dice.named("route"), &choices);
        let shakes = options.shake > 0.0 && choices.path != Path::Fixed;
        let shake = shakes.then(|| Shake::new(dice.named("shake"), &options, &choices, route.clearance));
        let look = Look::new(dice.named("look"), &options, &choices);
        let grain = (route.height * 1.6 + 3.0) as f32;
        let world = World { scene: choices.scene, dice: dice.named("world"), sun: look.sun, range: look.range, grain };
        // Near enough to be in front of the scenery, and to stay above the ground in a wide view.
        let distance = route.clearance.min(route.height) * 0.6 / f64::from(lens.span[1]).max(0.9);
        let subject = Subject { dice: dice.named("subject"), share: options.subject, distance, lens };
        let subject = (options.subject > 0.0).then_some(subject);
        Ok(Self { timeline: Timeline::new(&options), options, layout, lens, route, shake, world, subject, look })
    }

    /// The options, with every choice that was left to the seed filled in.
    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn lens(&self) -> Lens {
        self.lens
    }

    /// The pose at which a frame's middle row was taken.
    pub fn pose(&self, view: View, index: usize) -> Pose {
        self.pose_at(view, self.timeline.moment(index))
    }

    /// The pose at any time, in seconds.
    pub fn pose_at(&self, view: View, time: f64) -> Pose {
        let intended = self.route.pose(time);
        self.shake.as_ref().filter(|_| view == View::Shaky).map_or(intended, |shake| shake.disturb(intended, time))
    }

    /// Whether a frame shows the last one's picture again.
    pub fn is_repeat(&self, index: usize) -> bool {
        self.timeline.picture(index) != index
    }

    fn shot(&self, view: View, time: f64, anchor: Vector3<f64>) -> Shot {
        let readout = self.options.rolling_shutter / self.options.fps;
        Shot::new(self.lens, anchor, readout, |delay| self.pose_at(view, time + delay))
    }

    /// What a shot can see at `times[0]`. Movers also know where they are at `times[1]`.
    fn solids(&self, shot: &Shot, anchor: Vector3<f64>, times: [f64; 2], movers: bool) -> Vec<Solid> {
        let mut stage = Stage::new(shot, anchor, times, self.world.range);
        self.world.furnish(&mut stage);
        if movers && self.options.movers {
            self.world.populate(&mut stage);
        }
        if let Some(subject) = self.subject.as_ref().filter(|_| movers) {
            subject.enter(&mut stage, |time| self.route.pose(time));
        }
        stage.solids
    }

    fn foreground(&self, time: f64) -> Foreground<'_> {
        Foreground { options: &self.options, time }
    }
}
