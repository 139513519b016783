//! From a frame to the scene's motion since the last one: flow, the robust fit, and MCC.

use wide::f32x8;

use super::basis::{Basis, Modes, Point, Projector};
use super::detail::Detail;
use super::fit::{self, Homography, LANES, Matches, closeness, squared, total};
use super::mask::{self, Mask};
use super::rest::{Evidence, Rest, Verdict};
use super::timings::{Stopwatch, Timings};
use crate::Result;
use crate::backend::Backend;
use crate::frame::FrameRef;
use crate::mesh::{CELLS, COLUMNS, ROWS};
use crate::models::{FLOW_SIZE, Net, WORKING_HEIGHT, WORKING_WIDTH};

/// One number for each vertex, in runs.
type Plane = [f32x8; CELLS / LANES];

/// MCC's input, with vectors in working pixels. The flow network writes the first four planes: flow across and down,
/// its confidence, and the correlation of the two frames as they are. The fit adds what the homography leaves of the
/// flow, and how well each vertex has agreed with the scene lately.
type Planes = [Plane; 7];

/// How far a vertex may stray from the homography when the camera is still, in lengths of the long side.
const STILL_TOLERANCE: f32 = 0.25 / WORKING_WIDTH as f32;
/// Parallax and rolling shutter grow with speed, so the tolerance grows by this share of the mean flow.
const MOVING_TOLERANCE: f32 = 0.08;
/// How long it takes to change the belief that a vertex shows the scene.
const BELIEF_S: f64 = 0.4;
/// The weight that a vertex keeps however long it has disagreed, so that a wrong belief can be overturned.
const LEAST_BELIEF: f32 = 0.15;
/// Flow that differs from MCC's result by much more than this many working pixels is a subject's, and no detail.
const DETAIL_TOLERANCE: f32 = 0.5;
/// The confidence at which flow counts by half towards the detail.
const UNSURE: f32 = 0.05;

/// Pictures that have nothing in common match best at some random, large shift. A fit of this many working pixels
/// needs twice the support.
const SUSPECT_SPEED: f64 = 20.0;
/// The correlation above which a vertex looks unchanged.
const UNCHANGED: f32 = 0.7;

/// What was measured between two frames.
#[derive(Clone, Debug)]
pub struct Motion {
    /// Where each place of the last frame went: the smooth part, and what that leaves at each vertex.
    pub modes: Modes,
    pub detail: Detail,
    /// From 0, when there was nothing to see, to 1.
    pub trust: f64,
    pub interval_s: f64,
}

impl Motion {
    /// Motion that has no detail.
    pub fn smooth(modes: Modes, trust: f64, interval_s: f64) -> Self {
        Self { modes, detail: Detail::default(), trust, interval_s }
    }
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
    basis: Basis,
    vertices: Projector,
    /// The size of a working pixel.
    pixel: [f32; 2],
    planes: Box<Planes>,
    /// MCC's output: what the homography leaves of the scene's motion.
    offsets: Box<[Plane; 2]>,
    /// Zero under the user's masks, and one elsewhere.
    unmasked: Box<Plane>,
    matches: Vec<Matches>,
    homography: Homography,
    rigid_trust: Trust,
    mesh_trust: Trust,
    rest: Rest,
    started: bool,
}

impl Estimator {
    pub fn new(basis: &Basis, backend: &Backend) -> Result<Self> {
        Net::Flow.expect_sizes(backend.sizes(Net::Flow), (WORKING_WIDTH * WORKING_HEIGHT, FLOW_SIZE))?;
        Net::Mcc.expect_sizes(backend.sizes(Net::Mcc), (size_of::<Planes>() / size_of::<f32>(), 2 * CELLS))?;
        let (lattice, zeros, ones) = (basis.lattice(COLUMNS, ROWS), [f32x8::ZERO; _], [f32x8::ONE; _]);
        Ok(Self {
            basis: basis.clone(),
            matches: fit::unmatched(lattice.points()),
            vertices: Projector::new(basis, lattice),
            pixel: [basis.size().x as f32 / WORKING_WIDTH as f32, basis.size().y as f32 / WORKING_HEIGHT as f32],
            planes: Box::new([zeros, zeros, zeros, zeros, zeros, zeros, ones]),
            offsets: Box::new([zeros; 2]),
            unmasked: Box::new(ones),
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
        backend.flow(slot, frame, &mut floats_mut(self.planes.as_flattened_mut())[..FLOW_SIZE])?;
        timings.flow = watch.lap();
        if !std::mem::replace(&mut self.started, true) {
            return Ok(Motion::smooth(Modes::zeros(), 0.0, interval_s));
        }

        let support = self.fit(interval_s);
        let evidence = self.evidence();
        let verdict = self.rest.update(evidence, interval_s);
        timings.fit = watch.lap();

        backend.infer(Net::Mcc, floats(self.planes.as_flattened()), floats_mut(self.offsets.as_flattened_mut()))?;
        let trust = self.rigid_trust.update(support / (1.0 + evidence.speed / SUSPECT_SPEED), interval_s);
        let mesh_trust = self.mesh_trust.update(support, interval_s) as f32;
        let motion = match verdict {
            Verdict::Resting => Motion::smooth(Modes::zeros(), 1.0, interval_s),
            Verdict::Leapt => Motion::smooth(Modes::zeros(), 0.0, interval_s),
            Verdict::Moving => self.scene(mesh_trust, trust, interval_s),
        };
        timings.mcc = watch.lap();
        Ok(motion)
    }

    /// Keeps whatever lies under `masks` out of the estimate.
    pub fn ignore(&mut self, masks: &[Mask]) {
        for (share, vertex) in floats_mut(&mut *self.unmasked).iter_mut().zip(self.vertices.lattice().points()) {
            *share = if mask::hides(masks, &self.basis, vertex) { 0.0 } else { 1.0 };
        }
    }

    /// What MCC was last given, for training it.
    pub fn mcc_input(&self) -> &[f32] {
        floats(self.planes.as_flattened())
    }

    /// Fits the homography to the flow, completes MCC's input, and returns the share of the picture that agrees.
    fn fit(&mut self, interval_s: f64) -> f64 {
        let [across, down, confidence, correlation, left @ .., belief] = &mut *self.planes;
        for (index, run) in self.matches.iter_mut().enumerate() {
            let sure = confidence[index];
            let sound = is_sound([across[index], down[index]]) & sure.simd_ge(0.0) & sure.simd_le(1.0);
            for plane in [&mut *across, down, confidence, correlation] {
                plane[index] &= sound;
            }
            confidence[index] *= self.unmasked[index];
            run.moved = [across[index] * self.pixel[0], down[index] * self.pixel[1]];
            // Subjects are framed in the middle, so the edges count for more.
            let edge = 0.6 + 4.0 * squared(run.from);
            run.weight = confidence[index] * (LEAST_BELIEF + (1.0 - LEAST_BELIEF) * belief[index]) * edge;
        }
        let weight = total(self.matches.iter().map(|run| run.weight));
        let speed = total(self.matches.iter().map(|run| run.weight * squared(run.moved).sqrt())) / weight.max(1e-9);
        let tolerance = STILL_TOLERANCE + MOVING_TOLERANCE * speed;
        let rough = Homography::search(&self.matches, self.homography, tolerance);
        // Now the scene's own speed is known, and a fast subject no longer loosens the fit.
        self.homography =
            rough.polished(&self.matches, STILL_TOLERANCE + MOVING_TOLERANCE * rough.speed(&self.matches));

        let (rate, mut support) = ((interval_s / BELIEF_S).min(1.0) as f32, f32x8::ZERO);
        for (index, run) in self.matches.iter().enumerate() {
            let residual = self.homography.residual(run);
            let agreement = closeness(residual, tolerance);
            belief[index] += rate * confidence[index] * (agreement - belief[index]);
            support += confidence[index] * agreement;
            (0..2).for_each(|axis| left[axis][index] = residual[axis] * self.pixel[axis].recip());
        }
        f64::from(support.reduce_add()) / CELLS as f64
    }

    fn evidence(&self) -> Evidence {
        let [_, _, confidence, correlation, ..] = &*self.planes;
        let share = |weight: &dyn Fn(usize) -> f32x8| {
            let unchanged = (0..self.matches.len()).map(|index| correlation[index].simd_gt(UNCHANGED) & weight(index));
            f64::from(total(unchanged)) / CELLS as f64
        };
        let agreeing =
            |fit: Homography| share(&|index| confidence[index] * fit.agreement(&self.matches[index], STILL_TOLERANCE));
        Evidence {
            speed: (self.homography.speed(&self.matches) / self.pixel[0]).into(),
            unchanged: share(&|index| self.unmasked[index]),
            for_fit: agreeing(self.homography),
            for_rest: agreeing(Homography::default()),
        }
    }

    /// The homography and MCC's offsets, as modes. The detail is what those leave of the offsets, and of the flow where
    /// that is confident and close to them.
    fn scene(&self, mesh_trust: f32, trust: f64, interval_s: f64) -> Motion {
        let [_, _, confidence, _, left @ .., _] = &*self.planes;
        let [mut x, mut y, mut fine_x, mut fine_y] = [[f32x8::ZERO; CELLS / LANES]; 4];
        let scaled = |pixels: [f32x8; 2]| [0, 1].map(|axis| pixels[axis] * (mesh_trust * self.pixel[axis]));
        for (index, run) in self.matches.iter().enumerate() {
            let (rigid, offset) =
                (self.homography.displacement(run.from), self.offsets.each_ref().map(|plane| plane[index]));
            let offset = offset.map(|part| part & is_sound(offset));
            [x[index], y[index]] = [0, 1].map(|axis| rigid[axis] + scaled(offset)[axis]);
            let beyond = [0, 1].map(|axis| left[axis][index] - offset[axis]);
            let share = closeness(beyond, DETAIL_TOLERANCE) * confidence[index] / (confidence[index] + UNSURE);
            [fine_x[index], fine_y[index]] = scaled(beyond.map(|part| part * share));
        }
        let [x, y, fine_x, fine_y] = [&x, &y, &fine_x, &fine_y].map(|plane| floats(plane));
        let moved = |index: usize| Point::new(x[index].into(), y[index].into());
        let (modes, mut detail) = (self.vertices.project(|index, _| moved(index)), Detail::default());
        self.basis.field(&modes).over(self.vertices.lattice(), |index, _, smooth| {
            detail.0[index] = (moved(index) - smooth).cast() + nalgebra::Vector2::new(fine_x[index], fine_y[index]);
        });
        Motion { modes, detail, trust, interval_s }
    }
}

fn floats(runs: &[f32x8]) -> &[f32] {
    bytemuck::cast_slice(runs)
}

fn floats_mut(runs: &mut [f32x8]) -> &mut [f32] {
    bytemuck::cast_slice_mut(runs)
}

/// A mask of the lanes whose vector, in working pixels, is a number and shorter than the picture.
fn is_sound(vectors: [f32x8; 2]) -> f32x8 {
    squared(vectors).simd_lt((WORKING_WIDTH * WORKING_WIDTH) as f32)
}
