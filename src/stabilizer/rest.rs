//! Knowing when the camera is at rest, so that nothing that passes in front of it can move the picture.

/// A frame is calm if no motion at all explains this share of what the fit does: up to a seventh of a working pixel.
const CALM_SHARE: f64 = 0.75;
/// The camera is at rest once it has been calm for this long.
const CALM_S: f64 = 0.3;
/// Fitted speeds, in working pixels a frame: what the fit may show of a camera at rest, what it may show when a
/// subject biases it, and what no camera reaches in its first frame of motion.
const NOISE: f64 = 0.25;
const BIAS: f64 = 0.5;
const LEAP: f64 = 8.0;
/// A camera at rest leaves at least this share of the picture unchanged, however much passes.
const LEAST_UNCHANGED: f64 = 0.15;
/// Less of the picture than this is no evidence either way.
const LEAST_SHARE: f64 = 0.02;
/// What stays put while most of the picture moves for this long is part of the vehicle, and not the scene.
const LONGEST_PASSING_S: f64 = 5.0;

/// What one pair of frames says.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// The RMS of the fitted motion, in working pixels.
    pub speed: f64,
    /// The share of the picture that looks the same in both frames.
    pub unchanged: f64,
    /// The shares of the picture that look the same and confidently agree with the fit, and with no motion. A shift
    /// of less than a pixel hardly changes the look, but shows here.
    pub for_fit: f64,
    pub for_rest: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Resting,
    Moving,
    /// The picture stood still and is suddenly elsewhere: it was frozen, and the step is no shake.
    Leapt,
}

#[derive(Default)]
pub struct Rest {
    calm_s: f64,
    passing_s: f64,
    ever_moved: bool,
    settled: bool,
}

impl Rest {
    pub fn update(&mut self, evidence: Evidence, interval_s: f64) -> Verdict {
        let Evidence { speed, unchanged, for_fit, for_rest } = evidence;
        let calm = speed < BIAS && for_rest > LEAST_SHARE.max(CALM_SHARE * for_fit);
        // One repeated frame is followed by a double step, which smoothing does take out.
        let leapt = speed > LEAP && self.calm_s > 2.5 * interval_s;
        self.calm_s = if calm { self.calm_s + interval_s } else { 0.0 };
        self.passing_s = if calm { 0.0 } else { self.passing_s + interval_s };
        self.ever_moved |= !calm;

        let moved = speed > NOISE && for_fit > 1.5 * for_rest + LEAST_SHARE;
        let possible = unchanged >= LEAST_UNCHANGED && self.passing_s < LONGEST_PASSING_S && !moved;
        self.settled = possible && (self.settled || self.calm_s >= CALM_S);
        match (self.settled || !self.ever_moved, leapt) {
            (true, _) => Verdict::Resting,
            (false, true) => Verdict::Leapt,
            (false, false) => Verdict::Moving,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STILL: Evidence = Evidence { speed: 0.02, unchanged: 0.9, for_fit: 0.8, for_rest: 0.8 };
    const PASSING: Evidence = Evidence { speed: 9.0, unchanged: 0.3, for_fit: 0.001, for_rest: 0.01 };

    /// The verdicts on 100 frames of `evidence`, at 8 frames a second, after a rest.
    fn after_rest(evidence: Evidence) -> Vec<Verdict> {
        let mut rest = Rest::default();
        assert!((0..4).all(|_| rest.update(STILL, 0.125) == Verdict::Resting));
        (0..100).map(|_| rest.update(evidence, 0.125)).collect()
    }

    #[test]
    fn rest_outlasts_a_passer_by_but_not_a_drive_behind_a_bonnet() {
        assert_eq!(after_rest(STILL), [Verdict::Resting; 100]);
        let verdicts = after_rest(PASSING);
        assert_eq!((&verdicts[..39], &verdicts[39..]), (&[Verdict::Resting; 39][..], &[Verdict::Moving; 61][..]));
    }

    #[test]
    fn shake_of_any_size_ends_the_rest_at_once() {
        assert_eq!(after_rest(Evidence { speed: 0.4, for_rest: 0.2, ..STILL }), [Verdict::Moving; 100]);
        assert_eq!(after_rest(Evidence { speed: 4.0, unchanged: 0.05, ..PASSING }), [Verdict::Moving; 100]);
        assert_eq!(after_rest(Evidence { unchanged: 0.05, ..PASSING })[..2], [Verdict::Leapt, Verdict::Moving]);
    }
}
