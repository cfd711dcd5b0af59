//! What one thread's subscriptions could use, in a form that other threads can test cheaply.

use std::collections::BTreeMap;

use crate::engine::{Filter, RuleId, Sieve, SieveBuilder, Source};
use crate::expr::Subject;

#[derive(Debug, Default)]
pub(super) struct Interest {
    /// For subscriptions that read from suppliers, or from everything.
    sieve: Sieve,
    /// Rules that a `from` names. Sorted.
    rules: Vec<RuleId>,
    /// A user's filter reads a match without what is withheld from it, and the sieve does not.
    has_viewers: bool,
    is_boundless: bool,
}

impl Interest {
    /// For a thread that has subscriptions on their way to it, and does not know them yet.
    pub(super) fn boundless() -> Self {
        Self { is_boundless: true, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_boundless && self.sieve.passes_nothing() && self.rules.is_empty()
    }

    pub(super) fn in_content(&self, event: &Subject<'_>) -> bool {
        self.is_boundless || self.sieve.may_pass(event)
    }

    pub(super) fn in_match(&self, event: &Subject<'_>) -> bool {
        self.has_viewers || self.in_content(event)
    }

    pub(super) fn in_rule(&self, rule: RuleId) -> bool {
        self.is_boundless || self.rules.binary_search(&rule).is_ok()
    }
}

#[derive(Default)]
pub(super) struct InterestBuilder {
    sieve: SieveBuilder,
    readers: BTreeMap<RuleId, u32>,
    /// How many are users', and read from everything.
    viewers: usize,
    has_changed: bool,
}

impl InterestBuilder {
    pub(super) fn add(&mut self, from: Option<&[Source]>, filter: &Filter, is_viewer: bool) {
        if is_viewer && from.is_none() {
            self.has_changed |= self.viewers == 0;
            self.viewers += 1;
        }
        for source in from.unwrap_or(&[Source::Suppliers]) {
            match *source {
                Source::Suppliers => self.sieve.add(filter),
                Source::Rule(rule) => {
                    self.has_changed |= !self.readers.contains_key(&rule);
                    *self.readers.entry(rule).or_default() += 1;
                }
            }
        }
    }

    pub(super) fn remove(&mut self, from: Option<&[Source]>, filter: &Filter, is_viewer: bool) {
        if is_viewer && from.is_none() {
            self.viewers -= 1;
            self.has_changed |= self.viewers == 0;
        }
        for source in from.unwrap_or(&[Source::Suppliers]) {
            match *source {
                Source::Suppliers => self.sieve.remove(filter),
                Source::Rule(rule) => self.has_changed |= crate::engine::count_down(&mut self.readers, rule),
            }
        }
    }

    /// The interest as it now is, if that differs from what this last returned, or `anyway`.
    pub(super) fn update(&mut self, anyway: bool) -> Option<Interest> {
        (std::mem::take(&mut self.has_changed) || self.sieve.has_changed() || anyway).then(|| Interest {
            sieve: self.sieve.build(),
            rules: self.readers.keys().copied().collect(),
            has_viewers: self.viewers > 0,
            is_boundless: false,
        })
    }
}
