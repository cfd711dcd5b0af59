//! How many datagrams may be on their way, and how closely they may follow each other.

use crate::event::Micros;

/// Loss that is not congestion must not bring a sender to a halt.
const LEAST_WINDOW: f64 = 32.0;
const BACK_OFF: f64 = 0.7;
/// What each confirmed datagram adds to the window, once there has been a loss.
const GROWTH: f64 = 1.0 / 32.0;
/// A sender wakes no more exactly than this, and may make up for it.
const TICK: Micros = Micros(2000);
const SHORTEST_TRIP: Micros = Micros(100);
const LONGEST_TRIP: Micros = Micros(10_000_000);

pub(crate) struct Pace {
    window: f64,
    most: f64,
    /// Smoothed.
    trip: Micros,
    is_measured: bool,
    /// Datagrams that may go at once, as of `counted`.
    credit: f64,
    counted: Micros,
    backed_off: Option<Micros>,
}

impl Pace {
    /// The window grows to `most` datagrams. `trip` stands for the round trip until that is measured.
    pub(crate) fn new(most: usize, trip: Micros) -> Self {
        let (window, credit) = (LEAST_WINDOW, LEAST_WINDOW);
        Self { window, most: most as f64, trip, is_measured: false, credit, counted: Micros(0), backed_off: None }
    }

    pub(crate) fn window(&self) -> u64 {
        self.window as u64
    }

    pub(crate) fn trip(&self) -> Micros {
        self.trip
    }

    /// For each microsecond. A window takes half a round trip.
    fn rate(&self) -> f64 {
        2.0 * self.window / self.trip.0 as f64
    }

    /// Whether a datagram may go now. If so it is counted.
    pub(crate) fn admit(&mut self, now: Micros) -> bool {
        if self.credit < 1.0 {
            let earned = now.minus(std::mem::replace(&mut self.counted, now)).0.max(0) as f64 * self.rate();
            self.credit = (self.credit + earned).min((TICK.0 as f64 * self.rate()).clamp(2.0, self.window));
        }
        let is_admitted = self.credit >= 1.0;
        self.credit -= f64::from(u8::from(is_admitted));
        is_admitted
    }

    /// When the next may go.
    pub(crate) fn next_turn(&self) -> Micros {
        self.counted.plus(Micros(((1.0 - self.credit).max(0.0) / self.rate()).ceil() as i64 + 1))
    }

    pub(crate) fn measure(&mut self, trip: Micros) {
        let trip = trip.clamp(SHORTEST_TRIP, LONGEST_TRIP);
        let was_measured = std::mem::replace(&mut self.is_measured, true);
        self.trip = if was_measured { Micros((7 * self.trip.0 + trip.0) / 8) } else { trip };
    }

    pub(crate) fn confirm(&mut self, datagrams: u64) {
        let step = if self.backed_off.is_some() { GROWTH } else { 1.0 };
        self.window = self.most.min(self.window + step * datagrams as f64);
    }

    /// The losses of one round trip count as one.
    pub(crate) fn back_off(&mut self, now: Micros) {
        if self.backed_off.is_none_or(|last| now >= last.plus(self.trip)) {
            (self.window, self.backed_off) = (LEAST_WINDOW.max(self.window * BACK_OFF), Some(now));
        }
    }
}
