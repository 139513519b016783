//! Cuts a large level into tiles, because the network needs about a kilobyte for each pixel that it sees.

use std::ops::Range;

/// The longest side of a tile.
const TILE: usize = 768;
/// What the network also sees around a tile, so that its smoothing leaves no seam.
const HALO: usize = 32;
/// How much further it may look for where the tile's pixels go. One that goes beyond keeps the coarser level's flow.
const REACH: usize = 256;

/// Columns and rows.
pub type Area = [Range<usize>; 2];

/// Planes of one size, one after the other: a pair of pictures, or the components of a flow.
pub struct Planes {
    pub size: [usize; 2],
    pub values: Vec<f32>,
}

impl Planes {
    pub fn zeros(count: usize, size: [usize; 2]) -> Self {
        Self { size, values: vec![0.0; count * size[0] * size[1]] }
    }

    /// Where in `values` each row of an area is, plane after plane.
    fn rows(&self, [columns, rows]: Area) -> impl Iterator<Item = Range<usize>> + use<> {
        let [width, height] = self.size;
        let planes = (0..self.values.len()).step_by(width * height);
        let starts = planes.flat_map(move |plane| rows.clone().map(move |row| plane + row * width));
        starts.map(move |start| start + columns.start..start + columns.end)
    }

    pub fn crop(&self, area: Area) -> Self {
        let size = area.each_ref().map(Range::len);
        Self { size, values: self.rows(area).flat_map(|row| &self.values[row]).copied().collect() }
    }

    /// Copies a tile from `values`, which cover its window.
    pub fn paste(&mut self, tile: &Tile, values: Vec<f32>) {
        let source = Self { size: tile.window.each_ref().map(Range::len), values };
        let own = [0, 1].map(|axis| {
            let (own, origin) = (&tile.own[axis], tile.window[axis].start);
            own.start - origin..own.end - origin
        });
        for (to, from) in self.rows(tile.own.clone()).zip(source.rows(own)) {
            self.values[to].copy_from_slice(&source.values[from]);
        }
    }
}

pub struct Tile {
    own: Area,
    /// What the network sees. It starts at even numbers, so its half is a whole area of the coarser level.
    pub window: Area,
}

/// The same area, a level coarser.
pub fn half(area: &Area) -> Area {
    area.each_ref().map(|range| range.start / 2..range.end.div_ceil(2))
}

/// Tiles that cover a level, given its flow at half the size.
pub fn tiles(size: [usize; 2], coarse: &Planes) -> impl Iterator<Item = Tile> {
    let parts = |side: usize| {
        let step = side.div_ceil(side.div_ceil(TILE));
        (0..side).step_by(step).map(move |start| start..side.min(start + step))
    };
    let areas = parts(size[1]).flat_map(move |rows| parts(size[0]).map(move |columns| [columns, rows.clone()]));
    areas.map(move |own| {
        let flow = coarse.crop(half(&own)).values;
        let components: [_; 2] = flow.split_at(flow.len() / 2).into();
        let window = [0, 1].map(|axis| {
            let longest = |sign: f32| components[axis].iter().fold(0f32, |most, part| most.max(2.0 * sign * part));
            let margin = |sign| HALO + REACH.min(longest(sign) as usize);
            own[axis].start.saturating_sub(margin(-1.0)) / 2 * 2..size[axis].min(own[axis].end + margin(1.0))
        });
        Tile { own, window }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(24))]

        #[test]
        fn windows_stay_small_and_put_every_pixel_back(
            size in [1..1700usize, 1..900],
            motion in prop_oneof![-300f32..300.0, Just(f32::NAN), Just(f32::INFINITY)],
        ) {
            let level = Planes { size, values: (0..2 * size[0] * size[1]).map(|index| index as f32).collect() };
            let mut coarse = Planes::zeros(2, size.map(|side| side.div_ceil(2)));
            coarse.values.fill(motion);
            let mut pasted = Planes::zeros(2, size);
            for tile in tiles(size, &coarse) {
                let window = level.crop(tile.window.clone());
                prop_assert!(window.size.iter().all(|&side| side <= TILE + 2 * HALO + REACH + 1));
                prop_assert_eq!(coarse.crop(half(&tile.window)).size, window.size.map(|side| side.div_ceil(2)));
                pasted.paste(&tile, window.values);
            }
            prop_assert!(pasted.values == level.values);
        }
    }
}
