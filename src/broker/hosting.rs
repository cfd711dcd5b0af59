//! Starts and ends the matching of subscriptions on a thread, and passes it on to another.

use std::sync::Arc;

use super::edition::Edition;
use super::hub::State;
use super::inbox::Handed;
use super::matching::{Matching, Subscriber};
use super::outlets::Output;
use super::{Hub, WorkerId};
use crate::event::Seq;

/// Subscriptions, with their state, between two threads.
pub(super) struct Transfer {
    subscribers: Vec<Subscriber>,
    /// In force at the last event that they have seen.
    edition: Arc<Edition>,
    /// What lies between that event and the transfer's place in the order.
    pub(super) unseen: Vec<Handed>,
}

impl Hub {
    /// Starts to match for `subscriber`, in place of the member that `replaced` finds. `opening`
    /// makes its first line from the `seq` that it starts after. Returns its number as a member.
    pub(super) fn seat(
        &self,
        state: &mut State,
        subscriber: Subscriber,
        replaced: impl FnOnce(&Matching) -> Option<u32>,
        opening: impl FnOnce(Seq) -> Vec<u8>,
    ) -> u32 {
        state.matching.announce(&subscriber);
        let (seq, now) = self.catch_up(state);
        let State { matching, outlets, .. } = state;
        replaced(matching).map(|member| matching.remove(member));
        let member = matching.add(subscriber);
        matching.send(member, Output::Opening(opening(seq)), outlets);
        matching.start(member, (seq, now), outlets);
        self.rearm(state);
        member
    }

    /// Stops matching for the members that `find` finds, once they have had every event so far.
    pub(super) fn unseat(&self, state: &mut State, find: impl FnOnce(&Matching) -> Vec<u32>) {
        self.catch_up(state);
        find(&state.matching).into_iter().for_each(|member| drop(state.matching.remove(member)));
        // Other threads need hand over less now.
        self.catch_up(state);
    }

    /// Has thread `to` match for these guests, so that each sees every event once.
    pub(super) fn pass_on(&self, state: &mut State, (connection, ids): (u64, &[Arc<str>]), to: WorkerId) {
        self.catch_up(state);
        let matching = &mut state.matching;
        let subscribers = matching.guests(connection, ids).into_iter().map(|member| matching.remove(member)).collect();
        let transfer = Transfer { subscribers, edition: matching.edition().clone(), unseen: Vec::new() };
        self.broker.transfer(self.worker, to, transfer);
        self.catch_up(state);
    }

    /// The thread's own members have had the events before the transfer, so the newcomers are
    /// shown those apart.
    #[cold]
    pub(super) fn receive(&self, state: &mut State, Transfer { subscribers, edition, unseen }: Transfer) {
        let mut apart = Matching::new(self.broker.clone(), self.worker, edition);
        let members: Vec<u32> = subscribers.into_iter().map(|subscriber| apart.welcome(subscriber)).collect();
        for item in unseen {
            let mut position = 0;
            while !apart.go_through(&item, &mut position, &mut state.outlets) {}
        }
        members.into_iter().for_each(|member| _ = state.matching.welcome(apart.remove(member)));
        state.matching.transfers += 1;
        self.shared().wake.notify_one();
    }
}
