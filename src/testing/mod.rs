//! Shared by the unit tests.

pub(crate) mod generate;
pub(crate) mod network;

use proptest::test_runner::{Config, RngSeed};

/// Runs `cases` cases from a fixed seed, or from `PROPTEST_RNG_SEED` to explore others.
pub(crate) fn seeded(cases: u32) -> Config {
    let default = Config::default();
    let rng_seed = if default.rng_seed == RngSeed::Random { RngSeed::Fixed(7733) } else { default.rng_seed };
    Config { cases, rng_seed, failure_persistence: None, ..default }
}
