//! Further filters of a subscription, which come and go one by one. It gets an event that passes any, once.

use super::Matching;
use crate::engine::{Enrolment, Filter};
use crate::expr::Expr;

/// A change of one subscription's clauses. They read from all sources.
#[derive(Clone, Default)]
pub(crate) struct Amendment {
    pub(crate) added: Vec<Filter>,
    pub(crate) removed: Vec<Filter>,
}

/// One that passes nothing is the subscription's own filter, under which the index has it already.
fn effective(clauses: &[Filter]) -> impl Iterator<Item = &Filter> {
    clauses.iter().filter(|clause| *clause.expression() != Expr::Constant(false))
}

impl Matching {
    /// Makes the interest cover `clauses` that are about to be [added](Self::add_clauses).
    pub(in crate::broker) fn announce_clauses(&mut self, clauses: &[Filter]) {
        effective(clauses).for_each(|clause| self.interest.add(None, clause, false));
    }

    /// `None` for a member that has gone since they were announced.
    pub(in crate::broker) fn amend(&mut self, member: Option<u32>, Amendment { added, removed }: &Amendment) {
        let Some(member) = member else {
            return effective(added).for_each(|clause| self.interest.remove(None, clause, false));
        };
        self.add_clauses(member, added);
        for clause in effective(removed) {
            let Some(key) = self.filters.enrolment(clause).map(|enrolment| (member, enrolment)) else { continue };
            let Some(count) = self.clauses.get_mut(&key) else { continue };
            self.interest.remove(None, clause, false);
            *count -= 1;
            if *count == 0 {
                self.clauses.remove(&key);
                self.filters.remove(key.1, member);
                self.members.broker.quench.note_shrinking();
            }
        }
    }

    /// The index has a member once under equal filters.
    pub(super) fn add_clauses(&mut self, member: u32, clauses: &[Filter]) {
        for clause in effective(clauses) {
            match self.filters.enrolment(clause).and_then(|enrolment| self.clauses.get_mut(&(member, enrolment))) {
                Some(count) => *count += 1,
                None => _ = self.clauses.insert((member, self.filters.add(None, clause, member)), 1),
            }
        }
    }

    pub(super) fn remove_clauses(&mut self, member: u32) -> Vec<Filter> {
        let (all, mut clauses) = ((member, Enrolment::default())..(member + 1, Enrolment::default()), Vec::new());
        for ((_, enrolment), count) in self.clauses.extract_if(all, |_, _| true) {
            let clause = self.filters.remove(enrolment, member).expect("a clause reads from somewhere");
            clauses.extend(std::iter::repeat_n(clause, count as usize));
        }
        clauses.iter().for_each(|clause| self.interest.remove(None, clause, false));
        clauses
    }
}
