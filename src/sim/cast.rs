//! Casts a grid of rays. Every ray has its own row's pose and its own bend in the lens, so both are exact.

use nalgebra::Matrix3;
use rayon::prelude::*;
use wide::f32x4;

use super::camera::{Eye, Shot};
use super::solid::{LANES, Lanes, NEAR, Packet, Shape, Solid, Vec3, lane, larger, smaller};

/// Rows that share a list of candidates, and the unit of parallel work.
const BAND: usize = 8;
/// The tag and the depth of a ray that has hit nothing.
const NOTHING: (f32, f32) = (f32::from_bits(u32::MAX), 1e9);

/// One ray through the middle of a pixel.
pub const CENTRE: [[f32; 2]; 1] = [[0.5, 0.5]];
/// Four rays on a rotated grid, which gives near-level and near-upright edges four steps each.
pub const ROTATED: [[f32; 2]; 4] = [[0.125, 0.625], [0.375, 0.125], [0.625, 0.875], [0.875, 0.375]];

/// Where a ray ends.
#[derive(Clone, Copy)]
pub struct Hit<'a> {
    /// Nothing means the sky.
    pub solid: Option<&'a Solid>,
    pub face: usize,
    pub direction: Vec3,
    pub depth: f32,
}

impl Hit<'_> {
    /// The point and its weight, for [`Eye::sees`]: the sky is a direction.
    #[inline]
    pub fn point(&self, eye: &Eye) -> (Vec3, f32) {
        match self.solid {
            Some(_) => (eye.origin + self.direction * self.depth, 1.0),
            None => (self.direction, 0.0),
        }
    }
}

/// The `N` rays of one pixel.
pub struct Pixel<'a, const N: usize> {
    /// In shares of the width and height.
    pub centre: [f32; 2],
    pub eye: &'a Eye,
    /// The pixel's width at depth 1.
    pub size: f32,
    solids: &'a [Solid],
    packet: &'a Packet,
    first: usize,
}

impl<'a, const N: usize> Pixel<'a, N> {
    #[inline]
    pub fn hit(&self, ray: usize) -> Hit<'a> {
        let (tag, depth) = (self.tag(ray) as usize, lane(&self.packet.depth, self.first + ray));
        Hit { solid: self.solids.get(tag / 4), face: tag % 4, direction: self.packet.ray(self.first + ray), depth }
    }

    #[inline(always)]
    fn tag(&self, ray: usize) -> u32 {
        lane(&self.packet.tag, self.first + ray).to_bits()
    }

    /// Each surface in the pixel once, at the middle of its rays, with its share of the pixel.
    #[inline]
    pub fn surfaces(&self, mut visit: impl FnMut(&Hit<'a>, f32)) {
        let mut done = [false; N];
        for ray in 0..N {
            if done[ray] {
                continue;
            }
            let (mut hit, mut count) = (self.hit(ray), 1.0);
            let mut nearness = 1.0 / hit.depth;
            for other in (ray + 1..N).filter(|&other| self.tag(other) == self.tag(ray)) {
                let same = self.hit(other);
                hit.direction += same.direction;
                nearness += 1.0 / same.depth;
                count += 1.0;
                done[other] = true;
            }
            hit.direction *= 1.0 / count;
            hit.depth = count / nearness;
            visit(&hit, count / N as f32);
        }
    }
}

/// A rectangle on the plane at depth 1 of the middle row's camera.
#[derive(Clone, Copy)]
struct Bounds {
    low: [f32; 2],
    high: [f32; 2],
}

impl Bounds {
    const EMPTY: Self = Self { low: [f32::MAX; 2], high: [f32::MIN; 2] };

    /// Around a point that may be `slack` away from where it is said to be.
    #[inline]
    fn around(point: Vec3, slack: f32) -> Self {
        let inverse = 1.0 / larger(point.z, 1e-3);
        let centre = [point.x * inverse, point.y * inverse];
        let pad = centre.map(|x| slack * inverse * (1.0 + smaller(x.abs(), 4.0)));
        Self { low: [centre[0] - pad[0], centre[1] - pad[1]], high: [centre[0] + pad[0], centre[1] + pad[1]] }
    }

    #[inline]
    fn join(self, other: Self) -> Self {
        Self {
            low: [smaller(self.low[0], other.low[0]), smaller(self.low[1], other.low[1])],
            high: [larger(self.high[0], other.high[0]), larger(self.high[1], other.high[1])],
        }
    }

    #[inline]
    fn meets(&self, other: &Self) -> bool {
        (self.low[0] <= other.high[0])
            & (other.low[0] <= self.high[0])
            & (self.low[1] <= other.high[1])
            & (other.low[1] <= self.high[1])
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    bounds: Bounds,
    nearest: f32,
    index: u32,
}

/// Bounds a solid by the corners of its hull, cut off where they pass behind the camera.
fn outline(solid: &Solid, index: usize, eye: &Eye, slack: f32) -> Candidate {
    let (centre, axes) = (eye.sees(solid.place.origin, 1.0), eye.axes.tr_mul(&solid.place.axes));
    // A ball's tightest box lies along the camera's axes.
    let axes = if solid.shape == Shape::Ball {
        Matrix3::from_diagonal(&Vec3::from_fn(|i, _| axes.row(i).norm()))
    } else {
        axes
    };
    let (a, b, c): (Vec3, Vec3, Vec3) = (axes.column(0).into(), axes.column(1).into(), axes.column(2).into());
    let square = |middle: Vec3| [middle - a - b, middle + a - b, middle - a + b, middle + a + b];
    let corners: &[Vec3] = match solid.shape {
        Shape::Ground(_) => &[centre, centre + a, centre + b],
        Shape::Sheet => &square(centre),
        Shape::Cone => {
            let [p, q, r, s] = square(centre - c);
            &[p, q, r, s, centre + c]
        }
        Shape::Block | Shape::Ball => {
            let ([p, q, r, s], [t, u, v, w]) = (square(centre - c), square(centre + c));
            &[p, q, r, s, t, u, v, w]
        }
    };
    let nearest = corners.iter().fold(f32::MAX, |nearest, corner| smaller(nearest, corner.z));
    let mut bounds = Bounds::EMPTY;
    for front in corners.iter().filter(|corner| corner.z >= NEAR) {
        bounds = bounds.join(Bounds::around(*front, slack));
        if nearest < NEAR {
            for back in corners.iter().filter(|corner| corner.z < NEAR) {
                let cut = front + (back - front) * ((front.z - NEAR) / (front.z - back.z));
                bounds = bounds.join(Bounds::around(Vec3::new(cut.x, cut.y, NEAR), slack));
            }
        }
    }
    Candidate { bounds, nearest: nearest - slack, index: index as u32 }
}

/// Gives each pixel of a `[width, height]` grid, row by row, the value that `shade` makes of its rays.
pub fn cast<const N: usize, T: Clone + Default + Send>(
    shot: &Shot,
    solids: &[Solid],
    [width, height]: [usize; 2],
    rays: [[f32; 2]; N],
    shade: impl Fn(&Pixel<N>) -> T + Sync,
) -> Vec<T> {
    let (middle, travel) = (shot.eye(0.5), shot.travel());
    let slack = |solid: &Solid| 1.5 * (travel + solid.velocity().norm() * shot.readout * 0.5);
    let mut candidates: Vec<_> = solids.iter().enumerate().map(|(i, s)| outline(s, i, &middle, slack(s))).collect();
    candidates.sort_unstable_by(|a, b| a.nearest.total_cmp(&b.nearest));

    let across = LANES / N;
    let step = [1.0 / width as f32, 1.0 / height as f32];
    let offsets: [[f32; LANES]; 2] =
        [std::array::from_fn(|i| (i / N) as f32 + rays[i % N][0]), std::array::from_fn(|i| rays[i % N][1])];
    let offsets: [Lanes; 2] = bytemuck::cast(offsets);
    let mut picture = vec![T::default(); width * height];
    picture.par_chunks_mut(width * BAND).enumerate().for_each(|(band, picture)| {
        let rows = band * BAND..band * BAND + picture.len() / width;
        let eyes: Vec<_> = rows.clone().map(|y| shot.eye((y as f32 + 0.5) * step[1])).collect();
        let mut packets = Vec::with_capacity(width.div_ceil(across) * BAND);
        for left in (0..width).step_by(across) {
            packets.extend(rows.clone().zip(&eyes).map(|(y, eye)| {
                let packet = aim(shot, eye, [left as f32, y as f32], &offsets, step);
                let (bounds, size) = extent(&packet, &middle, across);
                (packet, bounds, size)
            }));
        }
        let union = |packets: &[(Packet, Bounds, f32)]| packets.iter().fold(Bounds::EMPTY, |all, p| all.join(p.1));
        let whole = union(&packets);
        let in_band: Vec<_> = candidates.iter().filter(|c| c.bounds.meets(&whole)).copied().collect();
        let mut in_tile = Vec::new();
        for (tile, packets) in packets.chunks_mut(rows.len()).enumerate() {
            let whole = union(packets);
            in_tile.clear();
            in_tile.extend(in_band.iter().filter(|c| c.bounds.meets(&whole)));
            for (row, ((packet, bounds, size), eye)) in packets.iter_mut().zip(&eyes).enumerate() {
                trace(packet, bounds, eye, &in_tile, solids);
                for x in tile * across..width.min((tile + 1) * across) {
                    let centre = [(x as f32 + 0.5) * step[0], ((rows.start + row) as f32 + 0.5) * step[1]];
                    let first = (x - tile * across) * N;
                    picture[row * width + x] = shade(&Pixel { centre, eye, size: *size, solids, packet, first });
                }
            }
        }
    });
    picture
}

fn aim(shot: &Shot, eye: &Eye, corner: [f32; 2], offsets: &[Lanes; 2], step: [f32; 2]) -> Packet {
    let all = |value| [f32x4::splat(value); LANES / 4];
    let mut packet = Packet { direction: [all(0.0); 3], depth: all(NOTHING.1), tag: all(NOTHING.0) };
    let m = &eye.axes.data.0;
    for four in 0..LANES / 4 {
        // Lanes past the right edge stay near it, where the lens is still defined.
        let across = ((offsets[0][four] + corner[0]) * step[0]).fast_min(f32x4::splat(1.0 + step[0]));
        let [x, y] = shot.lens.rays([across, (offsets[1][four] + corner[1]) * step[1]]);
        for (axis, direction) in packet.direction.iter_mut().enumerate() {
            direction[four] = x * m[0][axis] + y * m[1][axis] + m[2][axis];
        }
    }
    packet
}

/// A packet's bounds, from a few of its rays and a margin of one pixel, and the size of that pixel.
fn extent(packet: &Packet, middle: &Eye, pixels: usize) -> (Bounds, f32) {
    let probe = |lane: usize| Bounds::around(middle.sees(packet.ray(lane), 0.0), 0.0);
    let probes = [probe(0), probe(LANES / 4), probe(LANES / 2), probe(3 * LANES / 4), probe(LANES - 1)];
    let size = (probes[1].low[0] - probes[0].low[0]).abs() * 4.0 / pixels as f32;
    let Bounds { low, high } = probes.into_iter().fold(Bounds::EMPTY, Bounds::join);
    (Bounds { low: low.map(|x| x - size), high: high.map(|x| x + size) }, size)
}

fn trace(packet: &mut Packet, bounds: &Bounds, eye: &Eye, candidates: &[&Candidate], solids: &[Solid]) {
    for candidate in candidates.iter().filter(|candidate| candidate.bounds.meets(bounds)) {
        // Candidates come nearest first. The margin allows for a row's depths differing from the middle row's.
        let farthest = packet.depth.iter().fold(f32x4::ZERO, |farthest, &depth| farthest.fast_max(depth));
        if farthest.simd_lt(f32x4::splat(0.8 * candidate.nearest)).all() {
            return;
        }
        let solid = &solids[candidate.index as usize];
        solid.intersect(solid.local(eye.origin, eye.delay), candidate.index * 4, packet);
    }
}
