//! A driver's timestamps, turned into capture times on the daemon's clock.

use std::time::Duration;

/// A stamp older than this on arrival is taken to be on another clock.
const MAX_AGE: Duration = Duration::from_secs(1);

/// Drivers' flags don't tell which clock they use: Tegra's says monotonic and means the TSC. So stamps are judged by
/// their values. Those on another clock are shifted, which keeps their intervals.
#[derive(Default)]
pub struct Stamps {
    shift_nanos: i128,
    last: Duration,
}

impl Stamps {
    /// A time that is later than the last and, if the frames' arrivals are, no later than `arrival`.
    pub fn capture_time(&mut self, stamp: Duration, arrival: Duration) -> Duration {
        let [stamp, last, arrival, oldest] =
            [stamp, self.last, arrival, arrival.saturating_sub(MAX_AGE)].map(|time| time.as_nanos() as i128);
        let plausible = |shift: &i128| (oldest.max(last + 1)..=arrival).contains(&(stamp + shift));
        self.shift_nanos = [self.shift_nanos, 0].into_iter().find(plausible).unwrap_or(arrival.max(last + 1) - stamp);
        self.last = Duration::from_nanos((stamp + self.shift_nanos) as u64);
        self.last
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn times(frames: &[(u64, u64)]) -> Vec<u128> {
        let (mut stamps, millis) = (Stamps::default(), Duration::from_millis);
        frames.iter().map(|&(stamp, arrival)| stamps.capture_time(millis(stamp), millis(arrival)).as_millis()).collect()
    }

    #[test]
    fn monotonic_stamps_are_kept() {
        assert_eq!(times(&[(5000, 5020), (5033, 5070), (5066, 5080)]), [5000, 5033, 5066]);
    }

    #[test]
    fn tegras_stamps_keep_their_intervals() {
        assert_eq!(times(&[(25000, 5020), (25033, 5070), (25066, 5090)]), [5020, 5053, 5086]);
    }

    #[test]
    fn a_driver_without_stamps_gets_the_times_of_arrival() {
        assert_eq!(times(&[(0, 5020), (0, 5070), (0, 5090)]), [5020, 5070, 5090]);
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn whatever_the_stamps_times_rise_and_are_recent(steps in prop::collection::vec((0..9000_u64, 1..99_u64), 40)) {
            let frames: Vec<_> = steps.iter().scan(4000, |now, &(stamp, gap)| { *now += gap; Some((stamp, *now)) }).collect();
            let times = times(&frames);
            prop_assert!(times.is_sorted_by(|a, b| a < b));
            prop_assert!(times.iter().zip(&frames).all(|(&time, &(_, now))| (now - 1000..=now).contains(&(time as u64))));
        }
    }
}
