//! The benchmark: a fixed list of seeds, whose pairs are made on demand.

use std::ops::Range;

use clap::ValueEnum;

use super::random::Dice;
use super::{Light, Options, Weather};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Split {
    Train,
    Validation,
    Test,
}

impl Split {
    /// The seeds are far from the small numbers that people pick, so nobody trains on a test pair by chance.
    pub fn seeds(self) -> Range<u64> {
        let (first, count) = match self {
            Self::Train => (7_100_000_000, 1180),
            Self::Validation => (7_200_000_000, 27),
            Self::Test => (7_300_000_000, 120),
        };
        first..first + count
    }
}

impl Options {
    /// A pair of the benchmark: the plain case at any time of day and in any weather. The cameras share one position.
    pub fn benchmark(seed: u64) -> Self {
        let mut dice = Dice::new(seed).named("benchmark");
        let (light, weather) = (dice.pick(Light::value_variants()), dice.pick(Weather::value_variants()));
        Self { light: Some(light), weather: Some(weather), ..Self::new(seed) }
    }
}
