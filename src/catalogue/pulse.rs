//! A count and a recent rate, which need no timer, and of which any two can be added.

use crate::event::Micros;

const PERIOD: i64 = 10_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pulse {
    pub(crate) count: u64,
    first: Micros,
    pub(super) last: Micros,
    /// In the period of the last, and in the one before.
    recent: [u32; 2],
}

impl Pulse {
    /// The counts of the period that `now` lies in, and of the one before.
    #[inline]
    fn recent(&self, now: Micros) -> [u32; 2] {
        match now.0 / PERIOD - self.last.0 / PERIOD {
            ..=0 => self.recent,
            1 => [0, self.recent[0]],
            _ => [0, 0],
        }
    }

    #[inline]
    pub(crate) fn of(count: u64, now: Micros) -> Self {
        Self { count, first: now, last: now, recent: [count.try_into().unwrap_or(u32::MAX), 0] }
    }

    #[inline]
    pub(crate) fn add(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            let last = self.last.max(other.last);
            let (own, more) = (self.recent(last), other.recent(last));
            let recent = [0, 1].map(|period| own[period].saturating_add(more[period]));
            *self = Self { count: self.count + other.count, first: self.first.min(other.first), last, recent };
        }
    }

    /// Events a second.
    pub(super) fn rate(&self, now: Micros) -> f64 {
        let span = (PERIOD + now.0 % PERIOD).min(now.minus(self.first).0).max(1_000_000);
        self.recent(now).map(f64::from).iter().sum::<f64>() * 1e6 / span as f64
    }
}
