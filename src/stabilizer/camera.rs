//! The virtual camera: where the output looks into the sensor, and how that is carried from frame to frame.

use super::basis::{Basis, Lattice, Modes, Point, Projector, RIGID};
use super::controls::Aims;
use super::detail::Ripples;
use super::margin::Margin;
use super::motion::Motion;
use crate::mesh::{self, SensorPoint, Warp};

/// How long the virtual camera takes to slow down while nothing can be seen.
const COASTING_S: f64 = 0.5;
/// Whatever TST says, the correction leaks away in about this time, so that no error can stay in it.
const LEAK_S: f64 = 12.0;
/// The share of the sensor that a corner may look into: the rest is for the rounding in the warp's cells.
const INSIDE: f64 = 1.0 - 1e-5;

pub struct Camera {
    basis: Basis,
    /// Places in the output at which motions are composed.
    lattice: Projector,
    margin: Margin,
    /// The output point `p` shows the sensor point `crop · p + correction(p) + ripples(p)`.
    correction: Modes,
    ripples: Ripples,
    /// How fast the output picture moves, and how much that changed at the last frame, per second.
    velocity: Modes,
    change: Modes,
    /// The cells' corners, the index of each in the mesh, and where they look.
    corners: (Lattice, Vec<usize>),
    looks: Vec<SensorPoint>,
    warp: Warp,
}

impl Camera {
    pub fn new(basis: &Basis, aims: &Aims) -> Self {
        let mut camera = Self {
            basis: basis.clone(),
            lattice: Projector::new(basis, basis.lattice(12, 16)),
            margin: Margin::new(basis, aims.crop),
            correction: Modes::zeros(),
            ripples: Ripples::new(basis),
            velocity: Modes::zeros(),
            change: Modes::zeros(),
            corners: basis.corners(),
            looks: vec![SensorPoint([0.0; 2]); mesh::CORNERS],
            warp: Warp::crop(aims.crop),
        };
        camera.aim(aims);
        camera
    }

    pub fn margin(&self) -> &Margin {
        &self.margin
    }

    pub fn correction(&self) -> &Modes {
        &self.correction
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
        let measured = self.lattice.project(|_, point| field.at(point * self.margin.crop())) / motion.interval_s;
        self.coasting(motion).lerp(&measured, motion.trust)
    }

    /// The correction that would move the output picture at `velocity`, with no regard for the margin.
    ///
    /// A point looks where the point that it came from looked in the last frame, carried along by the measured
    /// motion. Adding up motion at fixed places would be first-order only, and leave false jitter under roll.
    pub fn carried(&self, motion: &Motion, velocity: &Modes) -> Modes {
        let crop = self.margin.crop();
        let step = self.basis.field(&(velocity * motion.interval_s / crop));
        let (correction, scene) = (self.basis.field(&self.correction), self.basis.field(&motion.modes));
        let followed = self.lattice.project(|_, point| {
            let origin = point - step.at(point);
            let looked = origin * crop + correction.at(self.readable(origin));
            looked + scene.at(self.readable(looked)) - point * crop
        });
        let unseen = self.correction + (self.coasting(motion) - velocity) * motion.interval_s;
        unseen.lerp(&followed, motion.trust)
    }

    /// Moves on by one frame, as nearly at `velocity` as the margin allows.
    pub fn advance(&mut self, motion: &Motion, velocity: &Modes, aims: &Aims) {
        let (wanted, interval_s) = (self.carried(motion, velocity), motion.interval_s);
        if aims.crop != self.margin.crop() {
            self.margin.set_crop(aims.crop);
        }
        let allowed = self.margin.fit(&wanted);
        let pushed = velocity + (wanted - allowed) / interval_s;
        // No camera moves by more than the picture in a frame; this also keeps NaN out of the state.
        let reached = if pushed.iter().all(|speed| (speed * interval_s).abs() < 1.0) { pushed } else { Modes::zeros() };
        (self.change, self.velocity) = (reached - self.velocity, reached);

        let step = self.basis.field(&(reached * interval_s / aims.crop));
        self.ripples.advance(motion, &step, (aims.crop, &self.basis.field(&self.correction)));

        // A locked view doesn't leak. Between two allowed corrections all is allowed, but not mode by mode.
        let mut leaked = allowed * (-interval_s / LEAK_S).exp();
        if aims.lock > 0.0 {
            RIGID.for_each(|mode| leaked[mode] += aims.lock * (allowed[mode] - leaked[mode]));
            leaked = self.margin.fit(&leaked);
        }
        self.correction = leaked * aims.kept;
    }

    /// Brings the warp up to date with the correction.
    pub fn aim(&mut self, aims: &Aims) -> &Warp {
        let (correction, (corners, indices)) = (self.basis.field(&self.correction), &self.corners);
        let (crop, half) = (self.margin.crop(), self.basis.size() / 2.0);
        correction.over(corners, |index, corner, mut corrected| {
            let point = corner / aims.magnification;
            if aims.magnification != 1.0 {
                corrected = correction.at(point);
            }
            // The margin has kept the correction inside, so this can only shorten the ripple.
            let steady =
                (point * crop + corrected + self.ripples.at(point)).inf(&(half * INSIDE)).sup(&(-half * INSIDE));
            let look = (corner / aims.zoom).lerp(&steady, aims.effect);
            self.looks[indices[index]] = SensorPoint(self.basis.to_shares(look));
        });
        self.warp.set_corners(&self.looks);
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
