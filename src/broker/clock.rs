//! The daemon's reading of the two clocks.

use std::time::{Duration, Instant};

use crate::event::{Micros, Moment, Timestamp};

/// A smaller difference between the clocks is the delay between reading them.
const STEP_MICROS: u64 = 10_000;

/// Wall time is engine time plus an offset that changes only when the system clock is stepped.
/// So arrival times never run backwards between steps, and a timer's time is exact.
pub(super) struct Clock {
    start: Instant,
    offset_micros: i64,
}

impl Clock {
    pub(super) fn new(start: Instant) -> Self {
        let mut clock = Self { start, offset_micros: 0 };
        clock.offset_micros = clock.measure().1;
        clock
    }

    fn measure(&self) -> (Micros, i64) {
        let engine = Micros::from_duration(self.start.elapsed());
        (engine, Timestamp::now().0 - engine.0)
    }

    pub(super) fn now(&mut self) -> Moment {
        let (engine, offset) = self.measure();
        // Measured twice, since the thread may have been pre-empted between the two clocks.
        if offset.abs_diff(self.offset_micros) > STEP_MICROS {
            let again = self.measure().1;
            if again.abs_diff(offset) < STEP_MICROS / 10 {
                self.offset_micros = again;
            }
        }
        Moment { engine, wall: Timestamp(engine.0 + self.offset_micros) }
    }
}

/// Waits until a clock that began at `start` has passed `deadline`; without one, for ever.
pub(super) async fn sleep_past(start: Instant, deadline: Option<Micros>) {
    const LONGEST: Duration = Duration::from_secs(365 * 86_400);
    let Some(deadline) = deadline else { return std::future::pending().await };
    let due = deadline.duration() + Duration::from_micros(1);
    tokio::time::sleep(due.saturating_sub(start.elapsed()).clamp(Duration::from_micros(1), LONGEST)).await;
}
