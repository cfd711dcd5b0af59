//! Passes each site's filter on to all sites that can supply it, and their confirmations back. No I/O.
//!
//! An advert names the sites that it has passed, and is given to none of them. So in a ring it is withdrawn like
//! anywhere else, and a confirmation waits only for adverts that have come further than its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::event::SiteId;
use crate::event::codec::stored;

/// What one site wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Advert {
    pub(super) site: SiteId,
    pub(super) version: u64,
    pub(super) filter: Arc<str>,
    /// The sites that have passed it on.
    pub(super) path: Vec<SiteId>,
}

stored!(Advert { site, version, filter, path });

pub(super) type Table = BTreeMap<SiteId, Advert>;
pub(super) type Versions = BTreeMap<SiteId, u64>;

/// A connection, or what stands in for a link that is down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EndId(pub(super) u64);

/// What an end's peer is to be told.
pub(super) enum Word {
    Wants { adverts: Vec<Advert>, withdrawn: Vec<SiteId> },
    Heeded(Versions),
}

/// An end on which events leave.
#[derive(Default)]
struct Outlet {
    table: Table,
    /// What its subscription covers, and what its peer has been told is heeded all the way.
    applied: Versions,
    confirmed: Versions,
}

/// An end on which events come.
struct Inlet {
    peer: SiteId,
    /// Each advert, with the outlet that it is from. `None` before the first word.
    told: Option<BTreeMap<SiteId, (Option<EndId>, Advert)>>,
    heeded: Versions,
    /// It has kept a subscription waiting for too long, and none waits for it until it has caught up.
    is_overdue: bool,
}

pub(super) struct Routes {
    site: SiteId,
    /// Until it is known, nobody is told anything.
    own: Option<Advert>,
    outlets: BTreeMap<EndId, Outlet>,
    inlets: BTreeMap<EndId, Inlet>,
}

impl Advert {
    fn has_passed(&self, site: SiteId) -> bool {
        self.site == site || self.path.contains(&site)
    }
}

impl Inlet {
    /// Those that it has been told and has not confirmed, each with its outlet.
    fn unheeded(&self) -> impl Iterator<Item = (Option<EndId>, SiteId)> {
        let told = self.told.iter().flatten();
        told.filter(|(site, (_, advert))| self.heeded.get(site) < Some(&advert.version))
            .map(|(&site, told)| (told.0, site))
    }
}

impl Routes {
    pub(super) fn new(site: SiteId) -> Self {
        Self { site, own: None, outlets: BTreeMap::new(), inlets: BTreeMap::new() }
    }

    pub(super) fn want(&mut self, version: u64, filter: Arc<str>) {
        self.own = Some(Advert { site: self.site, version, filter, path: Vec::new() });
    }

    pub(super) fn add_inlet(&mut self, end: EndId, peer: SiteId) {
        self.inlets.insert(end, Inlet { peer, told: None, heeded: Versions::new(), is_overdue: false });
    }

    pub(super) fn remove(&mut self, end: EndId) {
        self.inlets.remove(&end);
        self.outlets.remove(&end);
    }

    /// Ends an inlet for good. Returns what has its peer stop gathering.
    pub(super) fn withdraw(&mut self, end: EndId) -> Option<Word> {
        Some(Word::Wants { adverts: Vec::new(), withdrawn: self.inlets.remove(&end)?.told?.into_keys().collect() })
    }

    /// Takes what the peer at an outlet has said, and returns all that it wants now.
    pub(super) fn hear(&mut self, end: EndId, adverts: Vec<Advert>, withdrawn: &[SiteId]) -> &Table {
        let outlet = self.outlets.entry(end).or_default();
        for site in withdrawn {
            outlet.table.remove(site);
            outlet.confirmed.remove(site);
        }
        outlet.table.extend(adverts.into_iter().map(|advert| (advert.site, advert)));
        &outlet.table
    }

    /// An outlet's subscription covers these now.
    pub(super) fn applied(&mut self, end: EndId, versions: Versions) {
        self.outlets.entry(end).and_modify(|outlet| outlet.applied = versions);
    }

    pub(super) fn heeded(&mut self, end: EndId, versions: Versions) {
        let Some(Inlet { told: Some(told), heeded, is_overdue, .. }) = self.inlets.get_mut(&end) else { return };
        heeded.extend(versions.into_iter().filter(|(site, _)| told.contains_key(site)));
        *is_overdue &= heeded.get(&self.site) != self.own.as_ref().map(|own| &own.version);
    }

    /// Whether all sites that are in reach send what this one wants. It holds after a [review](Self::review).
    pub(super) fn is_heeded(&self) -> bool {
        self.inlets.values().all(|inlet| inlet.is_overdue || inlet.unheeded().all(|(_, site)| site != self.site))
    }

    /// Stops waiting for the ends that are behind. Returns them.
    pub(super) fn lose_patience(&mut self) -> Vec<EndId> {
        let (site, waited_for) = (self.site, self.inlets.iter_mut().filter(|(_, inlet)| !inlet.is_overdue));
        let behind = waited_for.filter(|(_, inlet)| inlet.unheeded().any(|unheeded| unheeded.1 == site));
        behind
            .map(|(&end, inlet)| {
                inlet.is_overdue = true;
                end
            })
            .collect()
    }

    /// What follows from the changes since the last.
    pub(super) fn review(&mut self) -> Vec<(EndId, Word)> {
        let mut words = self.own.clone().map_or_else(Vec::new, |own| self.pass_on(&own));
        let awaited: std::collections::BTreeSet<_> = self.inlets.values().flat_map(Inlet::unheeded).collect();
        let is_mute = self.inlets.values().any(|inlet| inlet.told.is_none());
        for (&end, Outlet { table, applied, confirmed }) in self.outlets.iter_mut().filter(|_| !is_mute) {
            let is_due = |advert: &&Advert| {
                let version = Some(&advert.version);
                applied.get(&advert.site) == version
                    && confirmed.get(&advert.site) != version
                    && !awaited.contains(&(Some(end), advert.site))
            };
            let due: Versions = table.values().filter(is_due).map(|advert| (advert.site, advert.version)).collect();
            confirmed.extend(&due);
            words.extend((!due.is_empty()).then_some((end, Word::Heeded(due))));
        }
        words
    }

    fn pass_on(&mut self, own: &Advert) -> Vec<(EndId, Word)> {
        let mut offers: BTreeMap<SiteId, Vec<(Option<EndId>, &Advert)>> = BTreeMap::new();
        for (&end, advert) in
            self.outlets.iter().flat_map(|(end, outlet)| outlet.table.values().map(move |own| (end, own)))
        {
            offers
                .entry(advert.site)
                .or_default()
                .extend((!advert.has_passed(self.site)).then_some((Some(end), advert)));
        }
        offers.insert(self.site, vec![(None, own)]);
        let mut words = Vec::new();
        for (&end, inlet) in &mut self.inlets {
            let (is_first, mut old) = (inlet.told.is_none(), inlet.told.take().unwrap_or_default());
            let (mut told, mut adverts) = (BTreeMap::new(), Vec::new());
            for (&site, offers) in &offers {
                // It keeps to the outlet that it has, so that little changes.
                let source = old.get(&site).map(|told| told.0);
                let fitting = offers.iter().filter(|(_, advert)| !advert.has_passed(inlet.peer));
                let best =
                    fitting.max_by_key(|(end, advert)| (advert.version, Some(*end) == source, !advert.path.len()));
                let Some(&(source, best)) = best else { continue };
                let path = best.path.iter().copied().chain(source.map(|_| self.site)).collect();
                let advert = Advert { path, filter: best.filter.clone(), ..*best };
                adverts.extend(old.remove(&site).is_none_or(|told| told.1 != advert).then(|| advert.clone()));
                told.insert(site, (source, advert));
            }
            inlet.heeded.retain(|site, _| told.contains_key(site));
            inlet.told = Some(told);
            if is_first || !adverts.is_empty() || !old.is_empty() {
                words.push((end, Word::Wants { adverts, withdrawn: old.into_keys().collect() }));
            }
        }
        words
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, VecDeque};

    use proptest::prelude::*;

    use super::*;
    use crate::testing::network::Dice;
    use crate::testing::seeded;

    const SITES: usize = 6;

    /// Events go from the first site to the second, and each direction keeps its words in order.
    struct Link {
        ends: (usize, usize),
        upward: VecDeque<Word>,
        downward: VecDeque<Word>,
    }

    struct World {
        sites: Vec<Routes>,
        links: BTreeMap<EndId, Link>,
    }

    impl World {
        fn review(&mut self, site: usize) {
            for (end, word) in self.sites[site].review() {
                let link = self.links.get_mut(&end).unwrap();
                if matches!(word, Word::Wants { .. }) { &mut link.upward } else { &mut link.downward }.push_back(word);
            }
        }

        /// Delivers one word, if there is any.
        fn step(&mut self, dice: &mut Dice) -> bool {
            let queues = self
                .links
                .iter_mut()
                .flat_map(|(&end, Link { ends, upward, downward })| [(end, ends.0, upward), (end, ends.1, downward)]);
            let mut busy: Vec<_> = queues.filter(|queue| !queue.2.is_empty()).collect();
            if busy.is_empty() {
                return false;
            }
            let (end, site, queue) = busy.swap_remove(dice.below(busy.len() as u64) as usize);
            match queue.pop_front().unwrap() {
                Word::Wants { adverts, withdrawn } => {
                    let table = self.sites[site].hear(end, adverts, &withdrawn);
                    let versions = table.values().map(|advert| (advert.site, advert.version)).collect();
                    self.sites[site].applied(end, versions);
                }
                Word::Heeded(versions) => self.sites[site].heeded(end, versions),
            }
            self.review(site);
            true
        }

        /// The sites from which `site` can be reached over the links that are `open`.
        fn suppliers(&self, site: usize, is_open: impl Fn(EndId, &Link) -> bool) -> BTreeSet<usize> {
            let mut found = BTreeSet::from([site]);
            for _ in 0..SITES {
                for (&end, link) in &self.links {
                    found.extend((found.contains(&link.ends.1) && is_open(end, link)).then_some(link.ends.0));
                }
            }
            found
        }

        fn carries(&self, (end, link): (EndId, &Link), site: usize) -> Option<u64> {
            Some(self.sites[link.ends.0].outlets.get(&end)?.table.get(&SiteId(site as u64))?.version)
        }
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn a_filter_is_confirmed_once_it_has_reached_every_supplier_and_is_withdrawn_from_those_cut_off(
            seed: u64,
            pairs in prop::collection::vec((0..SITES, 1..SITES), 1..14),
        ) {
            let sites = (0..SITES as u64).map(|site| Routes::new(SiteId(site))).collect();
            let (mut world, mut dice) = (World { sites, links: BTreeMap::new() }, Dice(seed));
            world.sites.iter_mut().for_each(|site| site.want(1, "a".into()));
            for (&(from, step), end) in pairs.iter().zip((0..).map(EndId)) {
                let to = (from + step) % SITES;
                world.links.insert(end, Link { ends: (from, to), upward: VecDeque::new(), downward: VecDeque::new() });
                world.sites[to].add_inlet(end, SiteId(from as u64));
                world.review(to);
                (0..dice.below(4)).for_each(|_| _ = world.step(&mut dice));
            }
            for version in 2..8 {
                while world.step(&mut dice) {}
                for site in 0..SITES {
                    let suppliers = world.suppliers(site, |_, _| true);
                    let told = world.links.iter().filter(|(end, link)| world.carries((**end, link), site).is_some());
                    let told: BTreeSet<usize> = told.map(|(_, link)| link.ends.0).chain([site]).collect();
                    prop_assert_eq!(told, suppliers);
                }
                let site = dice.below(SITES as u64) as usize;
                world.sites[site].want(version, "b".into());
                world.review(site);
                while !world.sites[site].is_heeded() {
                    prop_assert!(world.step(&mut dice), "the confirmation is stuck");
                }
                let widened = world.suppliers(site, |end, link| world.carries((end, link), site) == Some(version));
                prop_assert_eq!(widened, world.suppliers(site, |_, _| true));
                let end = EndId(dice.below(pairs.len() as u64));
                for site in world.links.remove(&end).into_iter().flat_map(|link| [link.ends.0, link.ends.1]) {
                    world.sites[site].remove(end);
                    world.review(site);
                }
            }
        }
    }
}
