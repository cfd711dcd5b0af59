//! A sample of latencies, and its statistics.

use std::time::Duration;

/// Microseconds, sorted.
#[derive(Default)]
pub struct Latencies(Vec<f64>);

impl Latencies {
    pub fn new(latencies: impl Iterator<Item = Duration>) -> Self {
        let mut sample = Self::default();
        sample.pool(Self(latencies.map(|latency| latency.as_secs_f64() * 1e6).collect()));
        sample
    }

    pub fn pool(&mut self, other: Self) {
        self.0.extend(other.0);
        self.0.sort_by(f64::total_cmp);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn percentile(&self, percent: f64) -> f64 {
        self.0[((self.0.len() as f64 * percent / 100.0) as usize).min(self.0.len() - 1)]
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    pub fn standard_deviation(&self) -> f64 {
        let mean = self.mean();
        (self.0.iter().map(|micros| (micros - mean).powi(2)).sum::<f64>() / (self.0.len() as f64 - 1.0)).sqrt()
    }
}
