//! The time from frame to frame.

use std::time::Duration;

/// What is assumed until two frames have been seen, and of frames that carry no times.
const USUAL_PERIOD_S: f64 = 1.0 / 30.0;
/// A longer gap counts as this long: the camera's speed before it says nothing about after.
const LONGEST_INTERVAL_S: f64 = 0.25;
const SHORTEST_INTERVAL_S: f64 = 1e-3;

/// Turns capture times into whole frame periods. A camera exposes on a steady beat but its timestamps wander, and a
/// pan that followed them would judder.
#[derive(Default)]
pub struct Clock {
    last: Option<Duration>,
    period_s: Option<f64>,
}

impl Clock {
    /// The seconds from the last frame to the one captured at `time`.
    pub fn interval_s(&mut self, time: Duration) -> f64 {
        let elapsed = self.last.replace(time).and_then(|last| time.checked_sub(last)).filter(|gap| !gap.is_zero());
        let Some(elapsed) = elapsed else { return self.period_s.unwrap_or(USUAL_PERIOD_S) };
        let elapsed = elapsed.as_secs_f64().clamp(SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S);
        let period = self.period_s.get_or_insert(elapsed);
        let beats = (elapsed / *period).round().max(1.0);
        // A period that is far off was a gap, or the rate has changed.
        let rate = if elapsed < 0.6 * *period { 0.5 } else { 0.1 };
        *period += rate * (elapsed / beats - *period);
        beats * *period
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wandering_times_give_a_steady_beat_and_a_drop_gives_two() {
        let mut clock = Clock::default();
        let mut tick = |frame: u64| clock.interval_s(Duration::from_millis(frame * 40 + frame % 3 * 3));
        let intervals: Vec<f64> = (0..60).map(&mut tick).collect();
        assert!(intervals[30..].iter().all(|interval| (interval - 0.04).abs() < 0.001));
        assert!((tick(61) - 0.08).abs() < 0.002);
        assert!((tick(5) - 0.04).abs() < 0.001, "time that runs backwards counts as one period");
    }
}
