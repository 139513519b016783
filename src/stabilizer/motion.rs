//! From a frame to the scene's motion since the last one: flow, the robust fit, and MCC.

use super::basis::{Basis, Modes, Point, Projector};
use super::fit::{Homography, Match};
use super::rest::{Evidence, Rest, Verdict};
use super::timings::{Stopwatch, Timings};
use crate::Result;
use crate::backend::Backend;
use crate::frame::FrameRef;
use crate::mesh::{CELLS, COLUMNS, ROWS};
use crate::models::{Net, WORKING_HEIGHT, WORKING_WIDTH};

/// The flow network's output, plane by plane: flow across and down in working pixels, its confidence, and the
/// correlation of the two frames as they are.
pub const FLOW_SIZE: usize = 4 * CELLS;
const CONFIDENCE: usize = 2 * CELLS;
const CORRELATION: usize = 3 * CELLS;
/// MCC's input: the flow network's output, what the homography leaves of the flow, and the belief in each vertex.
pub const MCC_INPUT_SIZE: usize = FLOW_SIZE + 3 * CELLS;
/// MCC's output: what the homography leaves of the scene's motion.
pub const MCC_OUTPUT_SIZE: usize = 2 * CELLS;

/// How far a vertex may stray from the homography when the camera is still, in lengths of the long side.
const STILL_TOLERANCE: f64 = 0.25 / WORKING_WIDTH as f64;
/// Parallax and rolling shutter grow with speed, so the tolerance grows by this share of the mean flow.
const MOVING_TOLERANCE: f64 = 0.08;
/// How long it takes to change the belief that a vertex shows the scene.
const BELIEF_S: f64 = 0.4;
/// The weight that a vertex keeps however long it has disagreed, so that a wrong belief can be overturned.
const LEAST_BELIEF: f64 = 0.15;

/// Pictures that have nothing in common match best at some random, large shift. A fit of this many working pixels
/// needs twice the support.
const SUSPECT_SPEED: f64 = 20.0;
/// The correlation above which a vertex looks unchanged.
const UNCHANGED: f32 = 0.7;

/// What was measured between two frames.
#[derive(Clone, Copy, Debug)]
pub struct Motion {
    /// Where each place of the last frame went.
    pub modes: Modes,
    /// From 0, when there was nothing to see, to 1.
    pub trust: f64,
    pub interval_s: f64,
}

/// Trust that follows the share of the picture that supports the fit: down at once, and up slowly.
struct Trust {
    value: f64,
    /// The support at which there is none, and at which it is whole.
    support: (f64, f64),
    recovery_s: f64,
}

impl Trust {
    fn update(&mut self, support: f64, interval_s: f64) -> f64 {
        let earned = ((support - self.support.0) / (self.support.1 - self.support.0)).clamp(0.0, 1.0);
        self.value = earned.min(self.value + interval_s / self.recovery_s);
        self.value
    }
}

/// Measures the scene's motion, frame after frame.
pub struct Estimator {
    vertices: Projector,
    /// The size of a working pixel.
    pixel: Point,
    mcc_input: Vec<f32>,
    mcc_output: Vec<f32>,
    matches: Vec<Match>,
    /// For each vertex, how well it has agreed with the scene lately.
    beliefs: Vec<f64>,
    homography: Homography,
    rigid_trust: Trust,
    mesh_trust: Trust,
    rest: Rest,
    started: bool,
}

impl Estimator {
    pub fn new(basis: &Basis, backend: &Backend) -> Result<Self> {
        Net::Flow.expect_sizes(backend.sizes(Net::Flow), (WORKING_WIDTH * WORKING_HEIGHT, FLOW_SIZE))?;
        Net::Mcc.expect_sizes(backend.sizes(Net::Mcc), (MCC_INPUT_SIZE, MCC_OUTPUT_SIZE))?;
        Ok(Self {
            vertices: Projector::new(basis, basis.lattice(COLUMNS, ROWS)),
            pixel: basis.size().component_div(&Point::new(WORKING_WIDTH as f64, WORKING_HEIGHT as f64)),
            mcc_input: vec![0.0; MCC_INPUT_SIZE],
            mcc_output: vec![0.0; MCC_OUTPUT_SIZE],
            matches: vec![Match::default(); CELLS],
            beliefs: vec![1.0; CELLS],
            homography: Homography::default(),
            rigid_trust: Trust { value: 1.0, support: (0.003, 0.006), recovery_s: 0.08 },
            mesh_trust: Trust { value: 1.0, support: (0.005, 0.03), recovery_s: 0.3 },
            rest: Rest::default(),
            started: false,
        })
    }

    /// Gives `frame` to the back end under `slot`, and measures the motion that led to it.
    pub fn measure(
        &mut self,
        backend: &mut Backend,
        (slot, frame): (usize, &FrameRef),
        interval_s: f64,
        timings: &mut Timings,
    ) -> Result<Motion> {
        let mut watch = Stopwatch::start();
        backend.flow(slot, frame, &mut self.mcc_input[..FLOW_SIZE])?;
        timings.flow = watch.lap();
        if !std::mem::replace(&mut self.started, true) {
            return Ok(Motion { modes: Modes::zeros(), trust: 0.0, interval_s });
        }

        let support = self.fit(interval_s);
        let evidence = self.evidence();
        let verdict = self.rest.update(evidence, interval_s);
        timings.fit = watch.lap();

        backend.infer(Net::Mcc, &self.mcc_input, &mut self.mcc_output)?;
        let mesh_trust = self.mesh_trust.update(support, interval_s);
        let modes = self.vertices.project(|index, vertex| {
            let offset = read(&self.mcc_output, index).unwrap_or_default().component_mul(&self.pixel);
            self.homography.apply(vertex) - vertex + mesh_trust * offset
        });
        timings.mcc = watch.lap();
        let trust = self.rigid_trust.update(support / (1.0 + evidence.speed / SUSPECT_SPEED), interval_s);
        let (modes, trust) = match verdict {
            Verdict::Resting => (Modes::zeros(), 1.0),
            Verdict::Moving => (modes, trust),
            Verdict::Leapt => (modes, 0.0),
        };
        Ok(Motion { modes, trust, interval_s })
    }

    /// What MCC was last given, for training it.
    pub fn mcc_input(&self) -> &[f32] {
        &self.mcc_input
    }

    /// Fits the homography to the flow, completes MCC's input, and returns the share of the picture that agrees.
    fn fit(&mut self, interval_s: f64) -> f64 {
        let (flow, rest) = self.mcc_input.split_at_mut(FLOW_SIZE);
        for (index, (pair, &from)) in self.matches.iter_mut().zip(self.vertices.points()).enumerate() {
            let sound = read(flow, index).filter(|_| (0.0..=1.0).contains(&flow[CONFIDENCE + index]));
            if sound.is_none() {
                (0..FLOW_SIZE / CELLS).for_each(|plane| flow[plane * CELLS + index] = 0.0);
            }
            let belief = LEAST_BELIEF + (1.0 - LEAST_BELIEF) * self.beliefs[index];
            // Subjects are framed in the middle, so the edges count for more.
            let edge = 0.6 + 4.0 * from.norm_squared();
            let to = from + sound.unwrap_or_default().component_mul(&self.pixel);
            *pair = Match { from, to, weight: f64::from(flow[CONFIDENCE + index]) * belief * edge };
        }
        let total: f64 = self.matches.iter().map(|pair| pair.weight).sum();
        let speed = self.matches.iter().map(|pair| pair.weight * (pair.to - pair.from).norm()).sum::<f64>();
        let tolerance = STILL_TOLERANCE + MOVING_TOLERANCE * speed / total.max(1e-9);
        let rough = Homography::search(&self.matches, self.homography, tolerance);
        // Now the scene's own speed is known, and a fast subject no longer loosens the fit.
        self.homography =
            rough.polished(&self.matches, STILL_TOLERANCE + MOVING_TOLERANCE * rough.speed(&self.matches));

        let (rate, mut support) = ((interval_s / BELIEF_S).min(1.0), 0.0);
        for (index, (pair, belief)) in self.matches.iter().zip(&mut self.beliefs).enumerate() {
            let (confidence, agreement) =
                (f64::from(flow[CONFIDENCE + index]), self.homography.agreement(pair, tolerance));
            *belief += rate * confidence * (agreement - *belief);
            support += confidence * agreement;
            let left = (pair.to - self.homography.apply(pair.from)).component_div(&self.pixel);
            for (plane, value) in [left.x, left.y, *belief].into_iter().enumerate() {
                rest[plane * CELLS + index] = value as f32;
            }
        }
        support / CELLS as f64
    }

    fn evidence(&self) -> Evidence {
        let speed = self.homography.speed(&self.matches) / self.pixel.x;
        let (mut evidence, share) = (Evidence { speed, ..Evidence::default() }, 1.0 / CELLS as f64);
        for (index, pair) in self.matches.iter().enumerate() {
            if self.mcc_input[CORRELATION + index] > UNCHANGED {
                let weight = share * f64::from(self.mcc_input[CONFIDENCE + index]);
                evidence.unchanged += share;
                evidence.for_fit += weight * self.homography.agreement(pair, STILL_TOLERANCE);
                evidence.for_rest += weight * Homography::default().agreement(pair, STILL_TOLERANCE);
            }
        }
        evidence
    }
}

/// One vertex's vector from a network's first two planes, unless it is NaN or longer than the picture.
fn read(planes: &[f32], index: usize) -> Option<Point> {
    let vector = Point::new(planes[index].into(), planes[CELLS + index].into());
    (vector.norm_squared() < (WORKING_WIDTH * WORKING_WIDTH) as f64).then_some(vector)
}
