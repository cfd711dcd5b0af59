//! Decides which members share a region.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::Member;
use super::interests::Interest;

/// The distinct filters of one member.
#[derive(Default)]
pub(super) struct Profile {
    /// Each with the number of its subscriptions that have it.
    counts: BTreeMap<Interest, u32>,
    /// The same for equal sets. If two others share one, they only get more than they need.
    signature: u64,
}

fn hash(interest: Interest) -> u64 {
    let mut hasher = DefaultHasher::new();
    interest.hash(&mut hasher);
    hasher.finish()
}

impl Profile {
    pub(super) fn interests(&self) -> impl ExactSizeIterator<Item = Interest> {
        self.counts.keys().copied()
    }

    /// These two tell whether the set has changed.
    pub(super) fn add(&mut self, interest: Interest) -> bool {
        let is_new = *self.counts.entry(interest).and_modify(|count| *count += 1).or_insert(1) == 1;
        self.signature ^= if is_new { hash(interest) } else { 0 };
        is_new
    }

    pub(super) fn remove(&mut self, interest: Interest) -> bool {
        let is_gone = *self.counts.entry(interest).and_modify(|count| *count -= 1).or_default() == 0;
        if is_gone {
            self.counts.remove(&interest);
            self.signature ^= hash(interest);
        }
        is_gone
    }
}

/// Members that should share a region.
pub(super) struct Group {
    /// Each with the region that it is in now.
    pub(super) members: Vec<(Member, usize)>,
    /// One that it can keep.
    pub(super) region: Option<usize>,
}

/// Members with equal profiles form a group. Beyond the `most`, the smaller ones join those that are most like them.
pub(super) fn plan<'a>(members: impl Iterator<Item = (Member, usize, &'a Profile)>, most: usize) -> Vec<Group> {
    let mut alike = HashMap::<u64, (&Profile, Group)>::new();
    for (member, region, profile) in members {
        let empty = (profile, Group { members: Vec::new(), region: None });
        alike.entry(profile.signature).or_insert(empty).1.members.push((member, region));
    }
    let mut classes: Vec<_> = alike.into_values().collect();
    classes.sort_unstable_by_key(|(_, group)| (Reverse(group.members.len()), group.members[0].0));
    let surplus = classes.split_off(classes.len().min(most));
    let (profiles, mut groups): (Vec<_>, Vec<_>) = classes.into_iter().unzip();
    if !surplus.is_empty() {
        merge(&profiles, &mut groups, surplus);
    }
    let mut kept = BTreeSet::new();
    for group in &mut groups {
        let mut present = BTreeMap::<usize, usize>::new();
        let free = group.members.iter().filter(|(_, region)| !kept.contains(region));
        free.for_each(|&(_, region)| *present.entry(region).or_default() += 1);
        group.region = present.into_iter().max_by_key(|&(_, members)| members).map(|(region, _)| region);
        kept.extend(group.region);
    }
    groups
}

fn merge(profiles: &[&Profile], groups: &mut [Group], surplus: Vec<(&Profile, Group)>) {
    let mut holders = HashMap::<Interest, SmallVec<[usize; 2]>>::new();
    for (at, profile) in profiles.iter().enumerate() {
        profile.interests().for_each(|interest| holders.entry(interest).or_default().push(at));
    }
    let mut widths: Vec<usize> = profiles.iter().map(|profile| profile.interests().len()).collect();
    for (profile, class) in surplus {
        let mut shared = vec![0; groups.len()];
        profile.interests().filter_map(|interest| holders.get(&interest)).flatten().for_each(|&at| shared[at] += 1);
        // The filters that members would get for nothing.
        let waste = |&at: &usize| {
            (widths[at] - shared[at]) * class.members.len()
                + (profile.interests().len() - shared[at]) * groups[at].members.len()
        };
        let best = (0..groups.len()).min_by_key(waste).expect("there is an address");
        for interest in profile.interests() {
            let holders = holders.entry(interest).or_default();
            holders.extend((!holders.contains(&best)).then_some(best));
        }
        widths[best] += profile.interests().len() - shared[best];
        groups[best].members.extend(class.members);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each member is given as its region and its filters.
    fn grouped(members: &[(usize, &[Interest])], most: usize) -> Vec<(Option<usize>, Vec<Member>)> {
        let profile = |interests: &[Interest]| {
            let mut profile = Profile::default();
            interests.iter().for_each(|&interest| _ = profile.add(interest));
            profile
        };
        let profiles: Vec<_> = members.iter().map(|(_, interests)| profile(interests)).collect();
        let all = (0..).zip(members).zip(&profiles).map(|((member, own), profile)| (member, own.0, profile));
        plan(all, most).iter().map(|group| (group.region, group.members.iter().map(|own| own.0).collect())).collect()
    }

    #[test]
    fn equal_sets_share_a_region_and_the_larger_group_keeps_its_own() {
        let members: [(usize, &[Interest]); 4] = [(5, &[1]), (5, &[1, 2]), (5, &[2, 1, 1]), (6, &[1, 2])];
        assert_eq!(grouped(&members, 8), [(Some(5), vec![1, 2, 3]), (None, vec![0])]);
    }

    #[test]
    fn without_addresses_a_member_joins_those_most_like_it() {
        let members: [(usize, &[Interest]); 4] = [(0, &[1, 2, 3]), (1, &[7, 8, 9]), (0, &[8, 9]), (0, &[1, 2, 4])];
        assert_eq!(grouped(&members, 2), [(Some(0), vec![0, 3]), (Some(1), vec![1, 2])]);
    }
}
