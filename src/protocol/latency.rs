//! A histogram of the time from events' arrival to their being written.

use serde::{Deserialize, Serialize};

/// Since the daemon started. Two of them give the figures for the time between.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Latency {
    pub(crate) count: u64,
    pub(crate) p50_micros: u64,
    pub(crate) p99_micros: u64,
    pub(crate) p999_micros: u64,
    pub(crate) max_micros: u64,
    /// Those that are not empty, ascending: the most microseconds in each, and its count.
    pub(crate) buckets: Vec<(u64, u64)>,
}

impl Latency {
    /// No latency in `buckets` is above `most_micros`.
    pub(crate) fn new(buckets: Vec<(u64, u64)>, most_micros: u64) -> Self {
        let count: u64 = buckets.iter().map(|bucket| bucket.1).sum();
        let [p50_micros, p99_micros, p999_micros, max_micros] = [500, 990, 999, 1000].map(|thousandths| {
            let mut left = (u128::from(count) * thousandths).div_ceil(1000) as u64;
            let reached = buckets.iter().find(|bucket| {
                left = left.saturating_sub(bucket.1);
                left == 0
            });
            reached.map_or(0, |bucket| bucket.0.min(most_micros))
        });
        Self { count, p50_micros, p99_micros, p999_micros, max_micros, buckets }
    }

    /// What has been added to `earlier`.
    pub(crate) fn since(&self, earlier: &Self) -> Self {
        let added = |&(micros, count): &(u64, u64)| {
            let before = earlier.buckets.iter().find(|bucket| bucket.0 == micros).map_or(0, |bucket| bucket.1);
            (count > before).then(|| (micros, count - before))
        };
        Self::new(self.buckets.iter().filter_map(added).collect(), self.max_micros)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_bound_of_its_bucket_and_a_difference_has_its_own() {
        let figures = |of: &Latency| [of.count, of.p50_micros, of.p99_micros, of.p999_micros, of.max_micros];
        let earlier = Latency::new(vec![(10, 990), (100, 9), (1000, 1)], 950);
        assert_eq!(figures(&earlier), [1000, 10, 10, 100, 950]);
        let later = Latency::new(vec![(10, 991), (50, 2), (100, 10), (1000, 1)], 950);
        assert_eq!(figures(&later.since(&earlier)), [4, 50, 100, 100, 100]);
        assert_eq!(later.since(&later), Latency::default());
    }
}
