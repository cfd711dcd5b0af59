//! Fetches the state that a slice of events will need.
//!
//! With many keys or many rules, most of an event's time goes on waiting for memory, one pointer
//! after another. So each pass asks for one level of all the slice's state, and waits for none.

use super::SWEEPS_PER_EVENT;
use super::fitting::Fitting;
use super::keys::Keys;
use crate::engine::chain::Link;
use crate::engine::places::KeyHash;
use crate::engine::shapes::{Depth, Shape};
use crate::engine::{key, positions};
use crate::event::Micros;
use crate::expr::Subject;
use crate::sys::prefetch;

#[derive(Clone, Copy)]
pub(in crate::engine) enum Pass {
    /// The keys' places in the table.
    Places,
    /// Their slots, and those of the keys whose timers are due.
    Slots,
    /// What those point to.
    State(Depth),
}

/// What one pass leaves for the next, in the order in which the matchers are called.
#[derive(Default)]
pub(in crate::engine) struct Warmth {
    key: Vec<u8>,
    hashes: Vec<KeyHash>,
    /// For each event: its key, and those that it will expire.
    links: Vec<[Option<Link>; 1 + SWEEPS_PER_EVENT]>,
    /// How many events this pass has been through.
    done: usize,
}

impl Pass {
    pub(in crate::engine) const ALL: [Self; 4] =
        [Self::Places, Self::Slots, Self::State(Depth::Near), Self::State(Depth::Far)];
}

impl Warmth {
    pub(in crate::engine) fn begin(&mut self, pass: Pass) {
        self.done = 0;
        if matches!(pass, Pass::Places) {
            self.hashes.clear();
            self.links.clear();
        }
    }

    /// For the `events` in `mask`, the last of which comes at `now`. With none, for one timer.
    #[inline]
    pub(super) fn run<S: Shape>(
        &mut self,
        pass: Pass,
        (fitting, keys): (&Fitting, &Keys<S>),
        (events, mask): (&[Subject<'_>], u64),
        now: Micros,
    ) {
        let (own, slots, timers) =
            (self.done..self.done + mask.count_ones().max(1) as usize, &keys.slots, &keys.timers);
        self.done = own.end;
        match pass {
            Pass::Places => {
                for position in positions(mask) {
                    key::read(&fitting.by, &events[position], &mut self.key);
                    self.hashes.push(slots.hash(&self.key));
                    slots.warm_place(self.hashes[self.hashes.len() - 1]);
                }
                self.hashes.resize(own.end, KeyHash::default());
                prefetch(&*fitting.tests);
                slots.chain().warm_free();
                timers.warm_ends();
                keys.shape.warm_spare(Depth::Near);
            }
            Pass::Slots => {
                let mut due = timers.keys_due(now);
                for &hash in &self.hashes[own] {
                    let used = (mask != 0).then(|| slots.guess(hash)).flatten();
                    let links = std::array::from_fn(|at| if at == 0 { used } else { due.next() });
                    self.links.push(links);
                    links.into_iter().for_each(|link| slots.chain().warm(link));
                }
            }
            Pass::State(depth) => {
                for &[used, ref due @ ..] in &self.links[own] {
                    if let Some(link) = used {
                        keys.shape.warm(&slots[link].value.state, timers, depth);
                        slots.chain().warm_around(used.filter(|_| depth == Depth::Near));
                    } else if depth == Depth::Near {
                        keys.shape.warm_spare(Depth::Far);
                    }
                    for &link in due.iter().flatten() {
                        keys.shape.warm_expiry(&slots[link].value.state, timers, depth);
                        if depth == Depth::Near {
                            slots.chain().warm_around(Some(link));
                            slots.warm_place_of(link);
                        }
                    }
                }
            }
        }
    }
}
