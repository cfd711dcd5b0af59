//! The distinct filters of all members, and the regions in which each is wanted.

use hashbrown::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use crate::engine::{Enrolment, Filter, Router, first_positions};
use crate::expr::Subject;

/// Stands for one distinct filter.
pub(super) type Interest = u32;

struct Entry {
    enrolment: Enrolment,
    /// Each with the number of its members that have the filter.
    regions: SmallVec<[(usize, u32); 1]>,
}

#[derive(Default)]
pub(super) struct Interests {
    known: HashMap<Filter, Interest>,
    entries: Slab<Entry>,
    router: Router,
    /// By region: how many it has.
    widths: Vec<usize>,
    /// By region, during a search: the events that it wants.
    masks: Vec<u64>,
    reached: Vec<usize>,
}

impl Interests {
    pub(super) fn filters(&self) -> impl Iterator<Item = &Filter> {
        self.entries.iter().filter_map(|(_, entry)| self.router.filter(&entry.enrolment))
    }

    /// A new one must be [added](Self::add) to a region.
    pub(super) fn name(&mut self, filter: &Filter) -> Interest {
        *self.known.entry(filter.clone()).or_insert_with(|| {
            let enrolment = self.router.add(None, filter, self.entries.vacant_key() as Interest);
            self.entries.insert(Entry { enrolment, regions: SmallVec::new() }) as Interest
        })
    }

    pub(super) fn regions(&self, interest: Interest) -> impl Iterator<Item = usize> {
        self.entries[interest as usize].regions.iter().map(|own| own.0)
    }

    pub(super) fn width(&self, region: usize) -> usize {
        self.widths[region]
    }

    pub(super) fn add(&mut self, interest: Interest, region: usize) {
        self.widths.resize(self.widths.len().max(region + 1), 0);
        self.masks.resize(self.widths.len(), 0);
        let regions = &mut self.entries[interest as usize].regions;
        match regions.iter_mut().find(|own| own.0 == region) {
            Some((_, members)) => *members += 1,
            None => {
                regions.push((region, 1));
                self.widths[region] += 1;
            }
        }
    }

    /// Tells whether nobody has it any more.
    pub(super) fn remove(&mut self, interest: Interest, region: usize) -> bool {
        let regions = &mut self.entries[interest as usize].regions;
        let at = regions.iter().position(|own| own.0 == region).expect("it has been added");
        regions[at].1 -= 1;
        if regions[at].1 == 0 {
            regions.swap_remove(at);
            self.widths[region] -= 1;
        }
        let is_gone = regions.is_empty();
        if is_gone && let Some(filter) = self.router.remove(self.entries.remove(interest as usize).enrolment, interest)
        {
            self.known.remove(&filter);
        }
        is_gone
    }

    /// Shows `found` each region that wants some of a slice of events, and which.
    pub(super) fn find(&mut self, events: &[Subject<'_>], mut found: impl FnMut(usize, u64)) {
        self.router.find(None, events, first_positions(events.len()), |interest, mask| {
            for &(region, _) in &self.entries[interest as usize].regions {
                self.reached.extend((self.masks[region] == 0).then_some(region));
                self.masks[region] |= mask;
            }
        });
        self.reached.drain(..).for_each(|region| found(region, std::mem::take(&mut self.masks[region])));
    }
}
