//! What `harken top` shows of the time between two replies to `STATUS`.

use std::time::Duration;

use crate::cli::figures::{duration, headline, optional, percent, warnings};
use crate::cli::table::table;
use crate::protocol::Latency;
use crate::protocol::status::{LaneStatus, Status, SubscriptionStatus};

/// The histogram has ten columns for each of these. The last takes all that is longer.
const AXIS: &str = "1µs       10µs      100µs     1ms       10ms      100ms     1s";
const COLUMNS: usize = 61;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub(super) struct Frame<'a> {
    pub(super) earlier: &'a Status,
    pub(super) latest: &'a Status,
    pub(super) length: Duration,
    /// Latency is since the daemon started.
    pub(super) is_total: bool,
}

/// Even one delivery shows, since the tail is what matters.
fn histogram(latency: &Latency) -> String {
    let mut counts = [0; COLUMNS];
    for &(micros, count) in &latency.buckets {
        counts[((10.0 * (micros as f64).log10()) as usize).min(COLUMNS - 1)] += count;
    }
    let highest = counts.into_iter().max().unwrap_or(0).max(1);
    counts.iter().map(|count| BARS[(count * 8).div_ceil(highest) as usize]).collect()
}

impl Frame<'_> {
    pub(super) fn text(&self) -> String {
        let (headline, warnings) = (headline(self.latest), warnings(self.latest));
        [headline, warnings, self.load(), self.timing(), self.histograms(), self.subscriptions()].concat()
    }

    /// Each as it was, and as it is.
    fn lanes(&self) -> impl Iterator<Item = [&LaneStatus; 2]> {
        self.earlier.lanes.iter().zip(&self.latest.lanes).map(|(earlier, latest)| [earlier, latest])
    }

    fn per_second<T>(&self, [earlier, latest]: [&T; 2], counter: fn(&T) -> u64) -> f64 {
        counter(latest).saturating_sub(counter(earlier)) as f64 / self.length.as_secs_f64()
    }

    /// It is 0 only if nothing has happened.
    fn rate<T>(&self, samples: [&T; 2], counter: fn(&T) -> u64) -> String {
        match self.per_second(samples, counter) {
            rate if rate > 0.0 && rate < 0.95 => format!("{:.1}", rate.max(0.1)),
            rate => format!("{rate:.0}"),
        }
    }

    fn latency(&self, [earlier, latest]: [&LaneStatus; 2]) -> Latency {
        if self.is_total { latest.latency.clone() } else { latest.latency.since(&earlier.latency) }
    }

    fn load(&self) -> String {
        let row = |samples @ [_, lane]: [&LaneStatus; 2]| {
            vec![
                lane.name.clone(),
                percent(self.per_second(samples, |lane| lane.cpu_micros) / 1e4),
                optional(lane.budget_percent, percent),
                percent(lane.reserved_percent),
                self.rate(samples, |lane| lane.throttled),
                self.rate(samples, |lane| lane.traffic.accepted),
                self.rate(samples, |lane| lane.traffic.delivered),
                self.rate(samples, |lane| lane.traffic.lost),
                lane.traffic.queued.to_string(),
            ]
        };
        let headings = ["lane", "cpu", "budget", "reserved", "rests/s", "in/s", "out/s", "lost/s", "queued"];
        table(&[&headings], |column| column < 1, self.lanes().map(row))
    }

    fn timing(&self) -> String {
        let row = |samples @ [_, lane]: [&LaneStatus; 2]| {
            let Latency { count, p50_micros, p99_micros, p999_micros, max_micros, .. } = self.latency(samples);
            let latencies = [p50_micros, p99_micros, p999_micros, max_micros]
                .map(|micros| optional((count > 0).then_some(micros), duration));
            let misses = [self.rate(samples, |lane| lane.traffic.late), lane.traffic.late.to_string()];
            let stated = [lane.name.clone(), optional(lane.deadline_micros, duration)];
            [&stated[..], &latencies, &misses, &[duration(lane.longest_slice_micros)]].concat()
        };
        let headings = ["lane", "deadline", "p50", "p99", "p99.9", "max", "late/s", "late", "longest slice"];
        table(&[&headings], |column| column < 1, self.lanes().map(row))
    }

    fn histograms(&self) -> String {
        let title = if self.is_total { "TOTAL" } else { "RECENT" };
        let rows = self.lanes().map(|samples| (samples[1].name.as_str(), histogram(&self.latency(samples))));
        let rows: Vec<(&str, String)> = [(title, AXIS.to_owned())].into_iter().chain(rows).collect();
        let width = rows.iter().map(|row| row.0.chars().count()).max().unwrap_or(0);
        let line = |(name, bars): &(&str, String)| crate::cli::printable(format!("{name:width$}  {bars}").trim_end());
        rows.iter().fold("\n".to_owned(), |lines, row| lines + &line(row) + "\n")
    }

    fn subscriptions(&self) -> String {
        let row = |latest: &SubscriptionStatus| {
            let is_same =
                |other: &&SubscriptionStatus| (other.connection, &other.id) == (latest.connection, &latest.id);
            let earlier = self.earlier.subscriptions.iter().find(is_same);
            vec![
                latest.connection.to_string(),
                latest.id.clone(),
                latest.lane.clone(),
                optional(latest.deadline_micros, duration),
                optional(earlier, |earlier| self.rate([earlier, latest], |found| found.delivered)),
                latest.late.to_string(),
                latest.lost.to_string(),
                latest.queued.to_string(),
            ]
        };
        let headings = ["client", "subscription", "lane", "deadline", "out/s", "late", "lost", "queued"];
        table(&[&headings], |column| column < 3, self.latest.subscriptions.iter().map(row))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(cpu_micros: u64, late: u64, buckets: &[(u64, u64)]) -> Status {
        let latency = Latency::new(buckets.to_vec(), 2500);
        let lane = json!({"name": "high", "budget_percent": 30.0, "deadline_micros": 1000, "cpu_micros": cpu_micros,
            "delivered": latency.count, "late": late, "longest_slice_micros": 180, "latency": latency});
        let status = json!({"version": "1", "epoch": "e", "seq": 0, "uptime_seconds": 1, "memory_bytes": 0,
            "memory_limit_bytes": 0, "longest_stall_micros": 0, "closed": {}, "listeners": [], "lanes": [lane],
            "rules": [], "connections": [], "subscriptions": [], "truncated": false});
        serde_json::from_value(status).unwrap()
    }

    #[test]
    fn the_figures_are_for_the_interval_and_latency_can_be_the_total() {
        let earlier = status(1_000_000, 4, &[(10, 8000)]);
        let latest = status(1_500_000, 5, &[(10, 8000), (103, 1999), (2559, 1)]);
        let text =
            |is_total| Frame { earlier: &earlier, latest: &latest, length: Duration::from_secs(2), is_total }.text();
        let rows = |text: &str| {
            let rows = text.lines().filter(|line| line.starts_with("high"));
            rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>()
        };
        let load = "high 25% 30% 0% 0 0 1000 0 0";
        assert_eq!(rows(&text(false)), [load, "high 1ms 103µs 103µs 103µs 2.5ms 0.5 5 180µs", "high █ ▁"]);
        assert_eq!(rows(&text(true)), [load, "high 1ms 10µs 103µs 103µs 2.5ms 0.5 5 180µs", "high █ ▂ ▁"]);
    }

    #[test]
    fn a_bar_stands_under_its_label() {
        let column = |micros| histogram(&Latency::new(vec![(micros, 1)], micros)).chars().position(|bar| bar == '█');
        let label = |label: &str| AXIS.find(label).map(|at| AXIS[..at].chars().count());
        let labels = ["1µs", "1µs", "100µs", "1ms", "1s", "1s"].map(label);
        assert_eq!([0, 1, 103, 1023, 1_048_575, 1 << 37].map(column), labels);
    }
}
