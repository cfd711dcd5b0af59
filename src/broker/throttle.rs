//! Bounds the rate of a log message that input can cause.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use crate::event::Timestamp;

const INTERVAL_MICROS: u64 = 5_000_000;

/// One per message, and mostly a `static`.
pub(crate) struct Throttle {
    last: AtomicI64,
    held_back: AtomicU64,
}

impl Throttle {
    pub(crate) const fn new() -> Self {
        Self { last: AtomicI64::new(0), held_back: AtomicU64::new(0) }
    }

    /// If the message may be logged now, how often it has come up since it last was.
    pub(crate) fn admit(&self) -> Option<u64> {
        let (now, last) = (Timestamp::now().0, self.last.load(Relaxed));
        self.held_back.fetch_add(1, Relaxed);
        let is_due =
            now.abs_diff(last) >= INTERVAL_MICROS && self.last.compare_exchange(last, now, Relaxed, Relaxed).is_ok();
        is_due.then(|| self.held_back.swap(0, Relaxed))
    }
}
