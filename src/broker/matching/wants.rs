//! What subscriptions want of suppliers, for those that filter at the source.

use std::ops::Range;

use super::Matching;
use super::subscriber::{Subscriber, Wishes};
use crate::broker::quench::Want;
use crate::engine::{Enrolment, Filter};

impl Wishes {
    /// A shape's matches carry whole events, whatever is selected of the matches.
    fn want(&self, filter: &Filter, is_stateful: bool) -> Want {
        let finish = self.finish.clone().filter(|_| !is_stateful);
        Want { cause: self.cause, filter: filter.clone(), user: self.user, finish }
    }
}

impl Subscriber {
    pub(in crate::broker) fn wants(&self) -> Vec<Want> {
        self.filters().map(|filter| self.wishes.want(filter, self.matcher.is_some())).collect()
    }
}

impl Matching {
    /// Those of the members with these `numbers`. `None` once they lie beyond the last.
    pub(in crate::broker) fn wants(&self, numbers: Range<usize>) -> Option<Vec<Want>> {
        let (all, mut wants) = (&self.members.all, Vec::new());
        for (number, member) in numbers.clone().filter_map(|number| Some((number as u32, all.get(number)?))) {
            let router = if member.is_stateful { &self.shapes } else { &self.filters };
            let own = router.filter(&member.enrolment).filter(|_| member.wishes.reads_suppliers());
            let clauses = self.clauses.range((number, Enrolment::default())..(number + 1, Enrolment::default()));
            let filters = own.into_iter().chain(clauses.filter_map(|((_, clause), _)| self.filters.filter(clause)));
            wants.extend(filters.map(|filter| member.wishes.want(filter, member.is_stateful)));
        }
        (numbers.start < all.capacity()).then_some(wants)
    }
}
