//! Sixteen-bit grey, as thermal cameras give it, mapped to eight bits. A scene uses a small part of the range, and
//! which part changes with the weather and the view.

/// About how many pixels tell the scene's range.
const SAMPLES: usize = 4096;
/// The share of pixels at each end that may be clipped, so that a dead pixel or an exhaust doesn't set the range.
const CLIPPED: usize = 100;
/// The narrowest range, so that a featureless view does not become noise.
const LEAST_SPAN: f32 = 64.0;
/// The share of the way to the scene's range that one frame goes. A leap would flicker, and disturb the flow.
const GLIDE: f32 = 0.1;

#[derive(Default)]
pub struct ToneMap {
    samples: Vec<u16>,
    last_sum: u64,
    range: Option<[f32; 2]>,
}

fn levels(row: &[u8]) -> impl Iterator<Item = u16> {
    row.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair))
}

impl ToneMap {
    /// Maps rows of little-endian samples, without padding, that hold `pixels` in all.
    pub fn map<'a>(
        &mut self,
        from: impl Iterator<Item = &'a [u8]> + Clone,
        to: impl Iterator<Item = &'a mut [u8]>,
        pixels: usize,
    ) {
        let step = (pixels / SAMPLES).isqrt().max(1);
        self.samples.clear();
        self.samples.extend(from.clone().step_by(step).flat_map(|row| levels(row).step_by(step)));
        let [low, high] = self.follow();
        let gain = 255.0 / (high - low).max(LEAST_SPAN);
        let offset = 128.0 - gain * low.midpoint(high);
        for (to, from) in to.zip(from) {
            to.iter_mut().zip(levels(from)).for_each(|(to, level)| *to = (gain * f32::from(level) + offset) as u8);
        }
    }

    fn follow(&mut self) -> [f32; 2] {
        let (count, sum) = (self.samples.len(), self.samples.iter().map(|&level| u64::from(level)).sum());
        let scene = [count / CLIPPED, count - 1 - count / CLIPPED];
        let scene = scene.map(|rank| f32::from(*self.samples.select_nth_unstable(rank).1));
        let range = self.range.get_or_insert(scene);
        // A picture that repeats, as during the shutter's calibration, must come out the same to be known as frozen.
        if std::mem::replace(&mut self.last_sum, sum) != sum {
            range.iter_mut().zip(scene).for_each(|(end, scene)| *end += GLIDE * (scene - *end));
        }
        *range
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(tones: &mut ToneMap, level: impl Fn(u16) -> u16) -> [u8; 256] {
        let (from, mut to) = ((0..256).flat_map(|x| level(x).to_le_bytes()).collect::<Vec<_>>(), [0; 256]);
        tones.map(from.chunks(32), to.chunks_mut(16), 256);
        to
    }

    #[test]
    fn a_narrow_scene_fills_the_range_despite_a_hot_pixel() {
        let shown = map(&mut ToneMap::default(), |x| if x == 255 { 65535 } else { 8000 + x });
        assert!(shown.is_sorted() && shown[0] == 0 && shown[128].abs_diff(128) <= 1 && shown[254] == 255);
        let wall = map(&mut ToneMap::default(), |x| 8000 + x % 2);
        assert!(wall.iter().all(|level| level.abs_diff(128) <= 3));
    }

    #[test]
    fn the_range_glides_and_rests_on_a_repeated_picture() {
        let mut tones = ToneMap::default();
        map(&mut tones, |x| 8000 + x);
        let warmer = map(&mut tones, |x| 8050 + x);
        assert!(warmer[128].abs_diff(174) <= 1, "{}", warmer[128]);
        assert_eq!(map(&mut tones, |x| 8050 + x), warmer);
        let settled = (0..60).map(|frame| map(&mut tones, |x| 8050 + x + frame % 2)).last().unwrap();
        assert!(settled[128].abs_diff(128) <= 2);
    }
}
