//! Knowing when the camera is at rest, so that nothing that passes in front of it can move the picture.

/// The camera comes to rest when the fitted motion, in working pixels a frame, has averaged less than this.
const CALM_PIXELS: f64 = 0.1;
const CALM_S: f64 = 0.4;
/// Fitted motion above this is either the camera's or a passer-by's.
const STIRRED_PIXELS: f64 = 0.25;
/// A camera at rest leaves at least this share of the picture unchanged, however much passes.
const LEAST_UNCHANGED: f64 = 0.15;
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

#[derive(Default)]
pub struct Rest {
    /// The mean speed lately.
    speed: Option<f64>,
    resting: bool,
    passing_s: f64,
}

impl Rest {
    /// Whether the camera is at rest.
    pub fn update(&mut self, evidence: Evidence, interval_s: f64) -> bool {
        let speed = self.speed.get_or_insert(evidence.speed + 0.5 * CALM_PIXELS);
        *speed += (interval_s / CALM_S).min(1.0) * (evidence.speed - *speed);
        let stirred = evidence.speed > STIRRED_PIXELS;
        self.passing_s = if stirred { self.passing_s + interval_s } else { 0.0 };
        let moved = stirred && evidence.for_fit > 1.5 * evidence.for_rest + 0.02;
        let possible = evidence.unchanged >= LEAST_UNCHANGED && self.passing_s < LONGEST_PASSING_S && !moved;
        self.resting = possible && (self.resting || *speed < CALM_PIXELS);
        self.resting
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STILL: Evidence = Evidence { speed: 0.02, unchanged: 0.9, for_fit: 0.8, for_rest: 0.8 };
    const PASSING: Evidence = Evidence { speed: 9.0, unchanged: 0.3, for_fit: 0.001, for_rest: 0.01 };

    /// For how many of 300 frames of `evidence` a camera stays at rest.
    fn frames_at_rest(evidence: Evidence) -> usize {
        let mut rest = Rest::default();
        assert!(rest.update(STILL, 0.1));
        (0..300).take_while(|_| rest.update(evidence, 0.125)).count()
    }

    #[test]
    fn rest_outlasts_a_passer_by_but_not_a_drive_behind_a_bonnet() {
        assert_eq!(frames_at_rest(STILL), 300);
        assert_eq!(frames_at_rest(PASSING), 39);
    }

    #[test]
    fn shake_of_any_size_ends_the_rest_at_once() {
        assert_eq!(frames_at_rest(Evidence { speed: 0.4, for_rest: 0.2, ..STILL }), 0);
        assert_eq!(frames_at_rest(Evidence { unchanged: 0.05, ..PASSING }), 0);
    }
}
