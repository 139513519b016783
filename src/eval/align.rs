//! Finds the homography from an output frame into a source frame: its input, or the stable video's frame.

use super::bars::Content;
use super::fit::{self, Map, Pair, TOLERANCE};
use super::picture::{Picture, Point, Pyramid, Size};
use super::shake::Features;
use super::track::{MIN_TRACKS, track};
use super::{Error, Result, search};
use crate::backend::Pixels;
use crate::backend::cpu::CpuPixels;
use crate::frame::{Frame, Layout, PixelFormat};
use crate::mesh::{OutputPoint, SensorPoint, Warp};
use crate::statistics::correlation;

/// The most rounds of warping and tracking. They end early once the map moves by less than `SETTLED` pixels.
const ROUNDS: usize = 4;
const SETTLED: f64 = 1.5;
/// A track this near to either picture's edge has a border in its window.
const EDGE: f64 = 8.0;
/// Two frames show one scene if this share of the corners agree on a map, and the pictures then correlate so well.
const MIN_AGREEING: f64 = 0.2;
const MIN_CORRELATION: f64 = 0.5;

/// How one output frame lies in its source.
pub struct Alignment {
    pub map: Map,
    pub pairs: Vec<Pair>,
}

/// Aligns the frames of two videos, and counts how often that works.
pub struct Aligner {
    output: Size,
    source: Size,
    pixels: CpuPixels,
    /// The newest source, and room to warp it. The warp wants one size, so both are as large as either picture.
    canvases: [Frame; 2],
    last: Map,
    /// Frames with enough corners to try, those that were aligned, and the failures since the last success.
    tried: usize,
    matched: usize,
    failures: usize,
}

impl Aligner {
    pub fn new(output: Size, source: Size) -> Result<Self> {
        let layout = Layout::packed(PixelFormat::Grey, output.width, output.height.max(source.height))?;
        let (pixels, canvases) = (CpuPixels::new(layout), [Frame::new(layout), Frame::new(layout)]);
        let last = Map::crop(1.0, output, source);
        Ok(Self { output, source, pixels, canvases, last, tried: 0, matched: 0, failures: 0 })
    }

    pub fn align(&mut self, output: &Features, source: &Pyramid) -> Result<Option<Alignment>> {
        if output.corners.len() < 2 * MIN_TRACKS {
            return Ok(None);
        }
        for (y, row) in self.canvases[0].rows_mut(0).enumerate() {
            let values = source.full().row(y.min(self.source.height - 1));
            row.iter_mut().zip(values).for_each(|(byte, value)| *byte = (value + 0.5) as u8);
        }
        let content = Content::of(output.pyramid.full());
        let mut found = self.refine(output, &content, self.last)?;
        // The search is slow, so it grows rare while it keeps failing.
        if found.is_none() && (self.failures < 4 || self.failures.is_multiple_of(8)) {
            let mut guesses = search::guesses(&output.pyramid, &content, source).into_iter();
            found = guesses.find_map(|guess| self.refine(output, &content, guess).transpose()).transpose()?;
        }
        self.tried += 1;
        self.failures += 1;
        if let Some(alignment) = &found {
            (self.last, self.matched, self.failures) = (alignment.map, self.matched + 1, 0);
        }
        Ok(found)
    }

    /// Fails unless most frames were aligned. `other` is what the error calls the source.
    pub fn check(&self, other: &'static str) -> Result<()> {
        match *self {
            Self { tried: 0, .. } => Err(Error::Featureless("output")),
            Self { matched, tried, .. } if 2 * matched <= tried => Err(Error::Unrelated { other, matched, tried }),
            _ => Ok(()),
        }
    }

    /// The newest source as the output would show it, if each of its points looked where `map` says. Bicubic.
    pub fn render(&mut self, map: impl Fn(Point) -> Point) -> Result<Picture> {
        let [source, warped] = &mut self.canvases;
        let extent = Point::new(source.layout().width() as f64, source.layout().height() as f64);
        let warp = Warp::from_fn(|OutputPoint(share)| {
            let point = map(Point::from(share).component_mul(&extent).add_scalar(-0.5));
            SensorPoint(point.add_scalar(0.5).component_div(&extent).into())
        });
        self.pixels.warp(0, &source.view(), &warp, &mut warped.view_mut())?;
        Ok(Picture::from_rows(self.output, |y, row| {
            let bytes = &warped.bytes()[y * row.len()..];
            row.iter_mut().zip(bytes).for_each(|(value, &byte)| *value = f32::from(byte));
        }))
    }

    /// Tracks from the output into the source as `map` shows it, which leaves little zoom or roll to trouble the tracker.
    fn refine(&mut self, output: &Features, content: &Content, mut map: Map) -> Result<Option<Alignment>> {
        for _ in 0..ROUNDS {
            let seen = Pyramid::new(content.frame(&self.render(|point| map.apply(point))?));
            let tracks = track(&output.pyramid, [&seen], &output.corners, 0).into_iter();
            let pairs = tracks.map(|[pair]| Pair { to: map.apply(pair.to), ..pair });
            let pairs: Vec<_> =
                pairs.filter(|pair| content.holds(pair.from, EDGE) && self.source.holds(pair.to, -EDGE)).collect();
            let Some(better) = fit::homography(&pairs).filter(|_| pairs.len() >= MIN_TRACKS) else { break };
            let change = pairs.iter().map(|pair| (better.apply(pair.from) - map.apply(pair.from)).norm());
            let settled = change.fold(0.0, f64::max) < SETTLED;
            map = better;
            if settled {
                let alignment = Alignment { map, pairs };
                return Ok(self.convincing(&alignment, output, content, &seen).then_some(alignment));
            }
        }
        Ok(None)
    }

    fn convincing(
        &self,
        Alignment { map, pairs }: &Alignment,
        output: &Features,
        content: &Content,
        seen: &Pyramid,
    ) -> bool {
        let agreeing = pairs.iter().filter(|pair| map.miss(pair) < TOLERANCE).count();
        let inside =
            self.output.grid().filter(|&point| content.holds(point, 0.0) && self.source.holds(map.apply(point), -EDGE));
        let values = inside.filter_map(|point| output.pyramid.full().at(point).zip(seen.full().at(point)));
        let unfolded = self.output.grid().all(|point| (map.0 * point.push(1.0)).z > 0.0);
        agreeing >= MIN_TRACKS.max((MIN_AGREEING * output.corners.len() as f64) as usize)
            && unfolded
            && correlation(values) >= MIN_CORRELATION
    }
}
