//! Holds a supplier to the rate that it has declared.

use crate::event::Micros;
use crate::protocol::Rate;

/// A [`Rate`] times microseconds that makes one event.
const EVENT: i128 = 1_000_000_000;
/// A supplier may be this far ahead of its rate, since no network keeps events evenly spaced.
const LEAD: Micros = Micros(100_000);
/// A slow one may send a second's events together, up to this many.
const SLOW_BURST: i128 = 16;

/// A token bucket.
pub(in crate::broker) struct Bucket {
    rate: i128,
    level: i128,
    filled: Micros,
}

impl Bucket {
    /// It begins full.
    pub(in crate::broker) fn new(rate: Rate, now: Micros) -> Self {
        let empty = Self { rate: rate.0.into(), level: 0, filled: now };
        Self { level: empty.capacity(), ..empty }
    }

    fn capacity(&self) -> i128 {
        (self.rate * i128::from(LEAD.0)).max((self.rate * 1_000_000).clamp(EVENT, SLOW_BURST * EVENT))
    }

    /// How many events may come `now`, or else when the next may.
    pub(in crate::broker) fn allowance(&mut self, now: Micros) -> Result<usize, Micros> {
        let passed = now.minus(std::mem::replace(&mut self.filled, now));
        self.level = self.capacity().min(self.level + self.rate * i128::from(passed.0));
        match self.level / EVENT {
            events @ 1.. => Ok(events.try_into().unwrap_or(usize::MAX)),
            _ => Err(now.plus(Micros(((EVENT - self.level + self.rate - 1) / self.rate) as i64))),
        }
    }

    pub(in crate::broker) fn take(&mut self, events: usize) {
        self.level -= events as i128 * EVENT;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many events a supplier that never stops gets through in ten seconds.
    fn greedy(per_second: f64) -> usize {
        let (mut bucket, mut now, mut sent) = (Bucket::new(Rate((per_second * 1e3) as u64), Micros(0)), Micros(0), 0);
        while now <= Micros(10_000_000) {
            match bucket.allowance(now) {
                Ok(events) => {
                    bucket.take(events);
                    sent += events;
                }
                Err(later) => now = later,
            }
        }
        sent
    }

    #[test]
    fn a_flood_gets_its_rate_and_one_burst() {
        assert_eq!([0.1, 5.0, 100.0, 20_000.0].map(greedy), [1 + 1, 50 + 5, 1000 + 16, 200_000 + 2000]);
    }

    #[test]
    fn idle_time_saves_up_no_more_than_the_burst() {
        let mut bucket = Bucket::new(Rate(1_000_000), Micros(0));
        bucket.take(100);
        assert_eq!(bucket.allowance(Micros(400)), Err(Micros(1000)));
        assert_eq!(bucket.allowance(Micros(3_600_000_000)), Ok(100));
    }
}
