//! The virtual camera: where the output looks into the sensor, and how that is carried from frame to frame.

use super::basis::{Basis, Modes, Point, Projector};
use super::margin::Margin;
use super::motion::Motion;
use crate::mesh::{self, SensorPoint, Warp};

/// How long the virtual camera takes to slow down while nothing can be seen.
const COASTING_S: f64 = 0.5;
/// Whatever TST says, the correction leaks away in about this time, so that no error can stay in it.
const LEAK_S: f64 = 12.0;

pub struct Camera {
    basis: Basis,
    /// Places in the output at which motions are composed.
    lattice: Projector,
    margin: Margin,
    crop: f64,
    /// The output point `p` shows the sensor point `crop · p + correction(p)`.
    correction: Modes,
    /// How fast the output picture moves, and how much that changed at the last frame, per second.
    velocity: Modes,
    change: Modes,
    corners: Vec<SensorPoint>,
    warp: Warp,
}

impl Camera {
    pub fn new(basis: &Basis, crop: f64) -> Self {
        Self {
            basis: basis.clone(),
            lattice: Projector::new(basis, basis.lattice(12, 16)),
            margin: Margin::new(basis, crop),
            crop,
            correction: Modes::zeros(),
            velocity: Modes::zeros(),
            change: Modes::zeros(),
            corners: Vec::with_capacity(mesh::CORNERS),
            warp: Warp::crop(crop),
        }
    }

    pub fn margin(&self) -> &Margin {
        &self.margin
    }

    pub fn velocity(&self) -> &Modes {
        &self.velocity
    }

    pub fn change(&self) -> &Modes {
        &self.change
    }

    pub fn warp(&self) -> &Warp {
        &self.warp
    }

    /// How fast the part of the scene that the crop shows is moving. As far as the measurement isn't trusted, the
    /// scene is taken to move with the virtual camera, which coasts to a stop.
    pub fn scene_velocity(&self, motion: &Motion) -> Modes {
        let field = self.basis.field(&motion.modes);
        let measured = self.lattice.project(|_, point| field(point * self.crop)) / motion.interval_s;
        self.coasting(motion).lerp(&measured, motion.trust)
    }

    /// The correction that would move the output picture at `velocity`, with no regard for the margin.
    ///
    /// A point looks where the point that it came from looked in the last frame, carried along by the measured
    /// motion. Adding up motion at fixed places would be first-order only, and leave false jitter under roll.
    pub fn carried(&self, motion: &Motion, velocity: &Modes) -> Modes {
        let step = self.basis.field(&(velocity * motion.interval_s / self.crop));
        let (correction, scene) = (self.basis.field(&self.correction), self.basis.field(&motion.modes));
        let followed = self.lattice.project(|_, point| {
            let origin = point - step(point);
            let looked = origin * self.crop + correction(self.readable(origin));
            looked + scene(self.readable(looked)) - point * self.crop
        });
        let unseen = self.correction + (self.coasting(motion) - velocity) * motion.interval_s;
        unseen.lerp(&followed, motion.trust)
    }

    /// Moves on by one frame, as nearly at `velocity` as the margin allows.
    pub fn advance(&mut self, motion: &Motion, velocity: &Modes) {
        let wanted = self.carried(motion, velocity);
        self.correction = self.margin.fit(&wanted);
        let leaked = self.correction * (-motion.interval_s / LEAK_S).exp();
        let pushed = velocity + (wanted - self.correction) / motion.interval_s;
        // No camera moves by more than the picture in a frame; this also keeps NaN out of the state.
        let sane = pushed.iter().all(|speed| (speed * motion.interval_s).abs() < 1.0);
        let reached = if sane { pushed } else { Modes::zeros() };
        (self.change, self.velocity, self.correction) = (reached - self.velocity, reached, leaked);
    }

    /// Brings the warp up to date with the correction.
    pub fn aim(&mut self) -> &Warp {
        let correction = self.basis.field(&self.correction);
        let points = mesh::corners().map(|corner| self.basis.to_working(corner));
        self.corners.clear();
        self.corners
            .extend(points.map(|point| SensorPoint(self.basis.to_shares(point * self.crop + correction(point)))));
        self.warp.set_corners(&self.corners);
        &self.warp
    }

    fn coasting(&self, motion: &Motion) -> Modes {
        self.velocity * (-motion.interval_s / COASTING_S).exp()
    }

    /// The nearest point at which fields can be read: polynomials run wild far outside the picture.
    fn readable(&self, point: Point) -> Point {
        let reach = self.basis.size() * 0.52;
        point.inf(&reach).sup(&-reach)
    }
}
