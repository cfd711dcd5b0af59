//! Counts latencies, where any thread can read them without a lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::event::Micros;
use crate::protocol::Latency;

/// Each doubling has this many buckets, so a figure is at most an eighth too high.
const STEPS: u64 = 8;
/// About 76 hours. Longer latencies count as this.
const MOST_MICROS: u64 = (1 << 38) - 1;
const BUCKETS: usize = bucket(MOST_MICROS) + 1;

pub(in crate::broker) struct Histogram {
    counts: [AtomicU64; BUCKETS],
    max_micros: AtomicU64,
}

const fn bucket(micros: u64) -> usize {
    let shift = (micros | STEPS).ilog2() - STEPS.ilog2();
    (shift as u64 * STEPS + (micros >> shift)) as usize
}

/// The most microseconds in a bucket.
fn bound(bucket: u64) -> u64 {
    let shift = (bucket / STEPS).saturating_sub(1);
    ((bucket - shift * STEPS + 1) << shift) - 1
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: [const { AtomicU64::new(0) }; BUCKETS], max_micros: AtomicU64::new(0) }
    }
}

impl Histogram {
    #[inline]
    pub(in crate::broker) fn record(&self, latency: Micros, count: u64) {
        let micros = latency.0.clamp(0, MOST_MICROS as i64) as u64;
        if micros > self.max_micros.load(Relaxed) {
            self.max_micros.fetch_max(micros, Relaxed);
        }
        self.counts[bucket(micros)].fetch_add(count, Relaxed);
    }

    pub(in crate::broker) fn read(&self) -> Latency {
        let buckets = (0..).zip(&self.counts).map(|(bucket, count)| (bound(bucket), count.load(Relaxed)));
        Latency::new(buckets.filter(|bucket| bucket.1 > 0).collect(), self.max_micros.load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_latency_lies_in_its_bucket_and_within_an_eighth_of_the_bound() {
        for micros in (0..5000).chain([999_999, 1 << 30, MOST_MICROS]) {
            let own = bucket(micros) as u64;
            assert!((micros..=micros + micros / 8).contains(&bound(own)), "{micros}");
            assert!(own == 0 || bound(own - 1) < micros, "{micros}");
        }
    }

    #[test]
    fn latencies_out_of_range_count_at_its_ends() {
        let histogram = Histogram::default();
        [(-5, 2), (100, 3), (i64::MAX, 1)]
            .into_iter()
            .for_each(|(micros, count)| histogram.record(Micros(micros), count));
        assert_eq!(histogram.read().buckets, [(0, 2), (103, 3), (MOST_MICROS, 1)]);
    }
}
