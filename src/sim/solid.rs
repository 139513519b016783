//! What the world is made of: unit shapes under affine maps, and where rays meet them.

use bytemuck::cast;
use nalgebra::{Matrix3, Vector3};
use wide::f32x4;

use super::paint::Paint;

pub type Vec3 = Vector3<f32>;

/// Rays that are tested together, four to a vector register.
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
    pub direction: [Lanes; 3],
    /// In lengths of the direction, which is the depth along the camera's axis.
    pub depth: Lanes,
    /// In its bits: four times the solid's index, plus the face.
    pub tag: Lanes,
}

pub type Lanes = [f32x4; LANES / 4];

#[inline(always)]
pub fn lane(lanes: &Lanes, index: usize) -> f32 {
    lanes[index % LANES / 4].as_array()[index % 4]
}

impl Packet {
    #[inline(always)]
    pub fn ray(&self, index: usize) -> Vec3 {
        let [x, y, z] = &self.direction;
        Vec3::new(lane(x, index), lane(y, index), lane(z, index))
    }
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
        let (x, y, z) = (f32x4::splat(from.x), f32x4::splat(from.y), f32x4::splat(from.z));
        let (zero, half, one) = (f32x4::ZERO, f32x4::HALF, f32x4::ONE);
        let face = |number: u32| cast::<_, f32x4>([number; 4]);
        match self.shape {
            Shape::Ground(_) => self.each_ray(tag, packet, |a, b, c| {
                // Neighbours overlap by this much, so that rounding opens no crack between them.
                let seam = f32x4::splat(1e-4);
                let t = -z / c;
                let (u, v) = (x + t * a, y + t * b);
                (t, u.simd_gt(-seam) & v.simd_gt(-seam) & (u + v).simd_lt(one + seam), zero)
            }),
            Shape::Sheet => self.each_ray(tag, packet, |a, b, c| {
                let t = -z / c;
                (t, (x + t * a).abs().simd_lt(one) & (y + t * b).abs().simd_lt(one), zero)
            }),
            Shape::Block => self.each_ray(tag, packet, |a, b, c| {
                let slab = |from: f32x4, along: f32x4| {
                    // Never infinite, which would make NaN of a ray that runs along a face.
                    let step = one / (along + f32x4::splat(1e-20));
                    (-from * step - step.abs(), -from * step + step.abs())
                };
                let (p, q, r) = (slab(x, a), slab(y, b), slab(z, c));
                let t = p.0.fast_max(q.0).fast_max(r.0);
                let axis = t.simd_ne(p.0) & t.simd_eq(q.0).select(face(1), face(2));
                (t, t.simd_lt(p.1.fast_min(q.1).fast_min(r.1)), axis)
            }),
            Shape::Ball => self.each_ray(tag, packet, |a, b, c| {
                // By way of the ray's closest point, which keeps its precision for a small, far ball.
                let inverse = one / (a * a + b * b + c * c);
                let t = -(x * a + y * b + z * c) * inverse;
                let (u, v, w) = (x + t * a, y + t * b, z + t * c);
                let inside = one - (u * u + v * v + w * w);
                (t - (inside.abs() * inverse).sqrt(), inside.simd_gt(zero), zero)
            }),
            Shape::Cone => self.each_ray(tag, packet, |a, b, c| {
                let near = -(x * a + y * b + z * c) / (a * a + b * b + c * c);
                // Now the tip is at w = 0, the base at w = -1, and the radius is -w.
                let (u, v, w, c) = (x + near * a, y + near * b, half * (z + near * c - one), half * c);
                let (square, linear) = (a * a + b * b - c * c, u * a + v * b - w * c);
                let root = linear * linear - square * (u * u + v * v - w * w);
                let side = (-linear - root.abs().sqrt()) / square;
                let on_side = root.simd_gt(zero) & (w + side * c + half).abs().simd_lt(half);
                let base = (-one - w) / c;
                let (u, v) = (u + base * a, v + base * b);
                let on_base = c.simd_gt(zero) & (u * u + v * v).simd_lt(one);
                (near + on_base.select(base, side), on_side | on_base, on_base & face(1))
            }),
        }
    }

    /// `test` takes directions in the solid's own axes, and gives the depths, the mask of hits, and the faces' bits.
    #[inline(always)]
    fn each_ray(&self, tag: u32, packet: &mut Packet, test: impl Fn(f32x4, f32x4, f32x4) -> (f32x4, f32x4, f32x4)) {
        let (m, tag) = (&self.inverse.data.0, cast::<_, f32x4>([tag; 4]));
        let Packet { direction: [xs, ys, zs], depth, tag: tags } = packet;
        for four in 0..LANES / 4 {
            let along = |i: usize| xs[four] * m[0][i] + ys[four] * m[1][i] + zs[four] * m[2][i];
            let (t, hit, face) = test(along(0), along(1), along(2));
            let nearer = hit & t.simd_gt(f32x4::splat(NEAR)) & t.simd_lt(depth[four]);
            depth[four] = nearer.select(t, depth[four]);
            tags[four] = nearer.select(tag | face, tags[four]);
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
