//! What the world is made of: unit shapes under affine maps, and where rays meet them.

use nalgebra::{Matrix3, Vector3};

use super::paint::Paint;

pub type Vec3 = Vector3<f32>;

/// Rays that are tested together, in loops that the compiler turns into vector code.
pub const LANES: usize = 32;
/// Nothing nearer than this many metres is seen.
pub const NEAR: f32 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// A triangle of the terrain: the origin and the ends of the first two axes. Each corner has its sunlight.
    Ground([f32; 3]),
    /// The square from -1 to 1 on the first two axes.
    Sheet,
    /// The cube from -1 to 1.
    Block,
    /// The unit sphere.
    Ball,
    /// Its base is the unit circle at z = -1, and its tip is at z = 1.
    Cone,
}

/// The map from a shape's own axes into the world, counted from the anchor.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub origin: Vec3,
    pub axes: Matrix3<f32>,
}

impl Placement {
    /// Upright, with half its size along each axis.
    #[inline]
    pub fn upright(origin: Vec3, half: [f32; 3]) -> Self {
        Self { origin, axes: Matrix3::from_diagonal(&half.into()) }
    }

    #[inline]
    pub fn size(&self) -> [f32; 3] {
        [0, 1, 2].map(|i| self.axes.column(i).norm())
    }

    /// A part of a body that has this placement.
    #[inline]
    pub fn part(&self, centre: [f32; 3], half: [f32; 3]) -> Self {
        let axes = Matrix3::from_columns(&[0, 1, 2].map(|i| self.axes.column(i) * half[i]));
        Self { origin: self.origin + self.axes * Vec3::from(centre), axes }
    }

    /// Turned about one of its own axes.
    pub fn turned(&self, axis: usize, angle: f32) -> Self {
        let (sin, cos) = angle.sin_cos();
        let (i, j) = ((axis + 1) % 3, (axis + 2) % 3);
        let mut axes = self.axes;
        axes.set_column(i, &(self.axes.column(i) * cos + self.axes.column(j) * sin));
        axes.set_column(j, &(self.axes.column(j) * cos - self.axes.column(i) * sin));
        Self { origin: self.origin, axes }
    }
}

/// How a solid moves. Within one readout it moves in a straight line.
#[derive(Clone, Copy, Debug)]
pub struct Motion {
    pub velocity: Vec3,
    /// Where it is at the other time of interest, and how fast it goes then.
    pub later: Placement,
    pub later_velocity: Vec3,
}

#[derive(Clone, Debug)]
pub struct Solid {
    pub shape: Shape,
    pub place: Placement,
    pub inverse: Matrix3<f32>,
    /// The axes' lengths, for the pattern. A mover keeps those of time 0, so that its pattern stretches with it.
    pub size: [f32; 3],
    pub paint: Paint,
    pub motion: Option<Box<Motion>>,
}

/// Rays from one origin, with the nearest hit of each so far.
pub struct Packet {
    pub direction: [[f32; LANES]; 3],
    /// In lengths of the direction, which is the depth along the camera's axis.
    pub depth: [f32; LANES],
    /// Four times the solid's index, plus the axis of a block's face.
    pub tag: [u32; LANES],
}

impl Solid {
    #[inline]
    pub fn velocity(&self) -> Vec3 {
        self.motion.as_ref().map_or(Vec3::zeros(), |motion| motion.velocity)
    }

    /// A point in the solid's own axes, `delay` seconds after the middle row.
    #[inline]
    pub fn local(&self, point: Vec3, delay: f32) -> Vec3 {
        self.inverse * (point - self.place.origin - self.velocity() * delay)
    }

    /// Records the hits that are nearer than the packet's. `from` is the rays' origin in the solid's own axes.
    pub fn intersect(&self, from: Vec3, tag: u32, packet: &mut Packet) {
        let [x, y, z] = [from.x, from.y, from.z];
        // Neighbouring triangles overlap by this much, so that rounding opens no crack between them.
        const SEAM: f32 = 1e-4;
        match self.shape {
            Shape::Ground(_) => self.each_ray(tag, packet, |a, b, c| {
                let t = -z / c;
                let (u, v) = (x + t * a, y + t * b);
                (t, (u > -SEAM) & (v > -SEAM) & (u + v < 1.0 + SEAM), 0)
            }),
            Shape::Sheet => self.each_ray(tag, packet, |a, b, c| {
                let t = -z / c;
                (t, ((x + t * a).abs() < 1.0) & ((y + t * b).abs() < 1.0), 0)
            }),
            Shape::Block => self.each_ray(tag, packet, |a, b, c| {
                let slab = |from: f32, along: f32| {
                    let step = 1.0 / along;
                    (-from * step - step.abs(), -from * step + step.abs())
                };
                let (p, q, r) = (slab(x, a), slab(y, b), slab(z, c));
                let t = larger(larger(p.0, q.0), r.0);
                (t, (t < p.1) & (t < q.1) & (t < r.1), u32::from(t != p.0) + u32::from((t != p.0) & (t != q.0)))
            }),
            Shape::Ball => self.each_ray(tag, packet, |a, b, c| {
                // By way of the ray's closest point, which keeps its precision for a small, far ball.
                let inverse = 1.0 / (a * a + b * b + c * c);
                let t = -(x * a + y * b + z * c) * inverse;
                let (u, v, w) = (x + t * a, y + t * b, z + t * c);
                let inside = 1.0 - (u * u + v * v + w * w);
                (t - (inside.abs() * inverse).sqrt(), inside > 0.0, 0)
            }),
            Shape::Cone => self.each_ray(tag, packet, |a, b, c| {
                let near = -(x * a + y * b + z * c) / (a * a + b * b + c * c);
                let (u, v, w, c) = (x + near * a, y + near * b, 0.5 * (z + near * c - 1.0), 0.5 * c);
                let (square, linear) = (a * a + b * b - c * c, u * a + v * b - w * c);
                let root = linear * linear - square * (u * u + v * v - w * w);
                let side = (-linear - root.abs().sqrt()) / square;
                let on_side = (root > 0.0) & ((w + side * c + 0.5).abs() < 0.5);
                let base = (-1.0 - w) / c;
                let (u, v) = (u + base * a, v + base * b);
                let on_base = (c > 0.0) & (u * u + v * v < 1.0);
                (near + if on_base { base } else { side }, on_side | on_base, u32::from(on_base))
            }),
        }
    }

    /// `test` takes a direction in the solid's own axes, and gives the depth, whether it is a hit, and the face.
    #[inline(always)]
    fn each_ray(&self, tag: u32, packet: &mut Packet, test: impl Fn(f32, f32, f32) -> (f32, bool, u32)) {
        let m = self.inverse.data.0;
        let Packet { direction: [xs, ys, zs], depth, tag: tags } = packet;
        for lane in 0..LANES {
            let along = |i: usize| m[0][i] * xs[lane] + m[1][i] * ys[lane] + m[2][i] * zs[lane];
            let (t, hit, face) = test(along(0), along(1), along(2));
            // Masks, because a choice between the new value and the old becomes a branch and stops the vectorizer.
            let mask = u32::from(hit & (t > NEAR) & (t < depth[lane])).wrapping_neg();
            depth[lane] = f32::from_bits(t.to_bits() & mask | depth[lane].to_bits() & !mask);
            tags[lane] = (tag | face) & mask | tags[lane] & !mask;
        }
    }
}

/// `f32::max` without its care for NaN, which makes it one instruction.
#[inline(always)]
pub fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
pub fn smaller(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}
