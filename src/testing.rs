//! What the unit tests share.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;

use crate::frame::{Frame, Layout, PixelFormat};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn noise(seed: u64, bytes: &mut [u8]) {
    rand_pcg::Pcg64Mcg::seed_from_u64(seed).fill_bytes(bytes);
}

/// Noise in any format, at even and odd sizes.
pub fn any_frame() -> impl Strategy<Value = Frame> {
    (0..PixelFormat::ALL.len(), 16..80_usize, 16..40_usize, any::<u64>()).prop_map(|(format, width, height, seed)| {
        let mut frame = Frame::new(Layout::packed(PixelFormat::ALL[format], width, height).unwrap());
        noise(seed, frame.bytes_mut());
        frame
    })
}
