//! Ticks at each multiple of a period.

use super::{FLAG_BYTES, Host, Period, Shape, Timer, Timers, Turn, Wait};
use super::{Loader, Outage};
use crate::engine::Ending;
use crate::engine::chain::Link;
use crate::engine::report::Found;
use crate::event::codec::Decoded;
use crate::event::{Micros, Moment};

pub(in crate::engine) struct Every {
    period: Period,
    is_winding_down: bool,
}

impl Every {
    pub(in crate::engine) fn new(period: Period) -> Self {
        Self { period, is_winding_down: false }
    }
}

impl Shape for Every {
    /// The timer of the next tick.
    type State = Option<Link>;

    fn reports_on_timers(&self) -> bool {
        true
    }

    fn new_state(&mut self) -> Option<Link> {
        None
    }

    fn arm(&mut self, timer: &mut Option<Link>, host: &mut Host<'_>, now: Moment) {
        *timer =
            Some(host.timers.set(host.key, Timer::after(self.period.end(now, &host.environment.zone), host.cause)));
    }

    fn follow_zone(&mut self, timer: &mut Option<Link>, host: &mut Host<'_>, now: Moment) {
        if self.period.is_days() {
            host.timers.cancel(timer.take());
            self.arm(timer, host, now);
        }
    }

    fn on_event(&mut self, _: &mut Option<Link>, _: &mut Host<'_>, _: &Turn<'_>) {}

    /// `now` is when the tick was due, however late it runs, so ticks do not drift.
    fn on_timer(&mut self, timer: &mut Option<Link>, host: &mut Host<'_>, now: Moment) {
        host.timers.cancel(timer.take());
        if !self.is_winding_down {
            host.report(&Found::of(now, []));
            let next = self.period.next_end(now, &host.environment.zone);
            *timer = Some(host.timers.set(host.key, Timer::after(next, host.cause)));
        }
    }

    fn clear(&mut self, timer: &mut Option<Link>, host: &mut Host<'_>, _: Ending) {
        host.timers.cancel(timer.take());
    }

    fn wind_down(&mut self) {
        self.is_winding_down = true;
    }

    /// The ticks that were missed are not made up for.
    fn resume(&mut self, timer: &mut Option<Link>, host: &mut Host<'_>, outage: Outage) {
        if host.timers.is_due(*timer, outage.end.engine) {
            host.timers.cancel(timer.take());
            self.arm(timer, host, outage.end);
        }
    }

    fn save(&self, timer: &Option<Link>, timers: &Timers, out: &mut Vec<u8>) {
        timers.save(*timer, out);
    }

    fn load(&mut self, timer: &mut Option<Link>, from: &mut Loader<'_, '_>) -> Decoded<()> {
        from.timer().map(|loaded| *timer = loaded)
    }

    fn bytes(timer: &Option<Link>) -> usize {
        timer.map_or(0, |_| FLAG_BYTES)
    }

    fn describe(&self, timer: &Option<Link>, timers: &Timers, _: Micros) -> Vec<Wait> {
        vec![Wait::new("it waits for the next tick", timers.time(*timer))]
    }
}
