//! Makes a cover of one filter. What cannot be judged at the source is taken to pass.

use std::sync::Arc;

use super::choice::Choice;
use super::factor::Factor;
use super::keys::first_keys;
use super::term::Term;
use super::{Cover, topics};
use crate::event::text::write_key;
use crate::event::{Context, EventBuffer, EventLimits, Path};
use crate::expr::{Comparison, Constant, Environment, Expr, Field, Meta, Operand, Pattern, Subject, Test};

const LONGEST_FIELD_BYTES: usize = 256;
/// The members of a longer list are not spelled out.
const LONGEST_LIST: usize = 1000;
/// A regex with a shorter start is likely better told by another part.
const SHORTEST_START: usize = 3;

/// A change to events between their source and the filters.
#[derive(Clone, Debug)]
pub(crate) struct Rewrite {
    /// It changes only events that pass this.
    pub(crate) condition: Expr,
    /// The top-level keys that it sets, each with its JSON if that is always the same. `None` if it can set any.
    pub(crate) keys: Option<Vec<(String, Option<Vec<u8>>)>>,
}

/// What is known of the way from the source to the filters. The default knows no list, and of no change on the way.
#[derive(Default)]
pub(crate) struct Widening {
    environment: Option<Arc<Environment>>,
    /// Each with the events, as they were sent, that it may apply to.
    rewrites: Vec<(Rewrite, Cover)>,
    /// The source is another site, where the lane and the user may be others.
    is_across_links: bool,
}

/// Whether it is the same for all the events of a connection, and for any other that greets alike.
pub(super) fn is_told_by_hello(field: &Field) -> bool {
    matches!(field, Field::Meta(Meta::Supplier | Meta::User | Meta::Lane))
}

fn is_sent(field: &Field) -> bool {
    matches!(field, Field::Event(path) if path.keys().len() <= LONGEST_FIELD_BYTES)
}

impl Rewrite {
    /// Whether a field that it has set can make `leaf` come out as `wanted`.
    fn may_decide(&self, leaf: &Expr, wanted: bool) -> bool {
        let Some(keys) = &self.keys else { return leaf.reads(|field| matches!(field, Field::Event(_))) };
        keys.iter().any(|(key, json)| {
            let begins_there =
                |field: &Field| matches!(field, Field::Event(path) if first_keys(path).any(|own| own == key));
            let outcome = || outcome_with(leaf, key, json.as_ref()?);
            leaf.reads(begins_there) && outcome().is_none_or(|outcome| outcome == wanted)
        })
    }
}

/// `None` if it depends on more than that member.
fn outcome_with(leaf: &Expr, key: &str, json: &[u8]) -> Option<bool> {
    let own = Field::Event(Path::key(key));
    if !leaf.is_portable() || leaf.reads(|field| *field != own) {
        return None;
    }
    let (mut text, mut event) = (b"{".to_vec(), EventBuffer::default());
    write_key(&mut text, key.as_bytes());
    event.push(&[&text, json, b"}"].concat(), EventLimits::NONE).ok()?;
    Some(leaf.passes(&Subject::bare(event.get(0), Context::NONE)))
}

impl Widening {
    /// Its covers hold for as long as these lists and `rewrites` do. The latter apply in their order.
    pub(crate) fn new(environment: Arc<Environment>, rewrites: impl IntoIterator<Item = Rewrite>) -> Self {
        let mut widening = Self { environment: Some(environment), ..Self::default() };
        for rewrite in rewrites {
            let applies = widening.cover(&rewrite.condition);
            widening.rewrites.push((rewrite, applies));
        }
        widening
    }

    /// For events that come over links, which nothing rewrites.
    pub(crate) fn across_links(environment: Option<Arc<Environment>>) -> Self {
        Self { environment, rewrites: Vec::new(), is_across_links: true }
    }

    fn is_told(&self, field: &Field) -> bool {
        if self.is_across_links { *field == Field::Meta(Meta::Supplier) } else { is_told_by_hello(field) }
    }

    /// It passes every event that, once rewritten, could pass `filter`.
    pub(crate) fn cover(&self, filter: &Expr) -> Cover {
        self.where_it_is(filter, true)
    }

    /// The events for which `test` could come out as `wanted`.
    fn where_it_is(&self, test: &Expr, wanted: bool) -> Cover {
        match (test, wanted) {
            (Expr::Constant(truth), _) => Cover::of((*truth == wanted).then(Term::default)),
            (Expr::Not(inner), _) => self.where_it_is(inner, !wanted),
            (Expr::And(terms), true) | (Expr::Or(terms), false) => {
                terms.iter().fold(Cover::everything(), |all, term| all.and(self.where_it_is(term, wanted)))
            }
            (Expr::And(terms) | Expr::Or(terms), _) => {
                Cover::of(terms.iter().flat_map(|term| self.where_it_is(term, wanted).terms))
            }
            (Expr::Test(Operand::Field(Field::Topic), test), true) => {
                // Most topic filters are told only by their start.
                let by_type = topics::by_type(test);
                self.cover(&by_type).and(Cover::of([Term::without(&by_type)]))
            }
            (leaf, _) => {
                let rewrites = self.rewrites.iter().filter(|(rewrite, _)| rewrite.may_decide(leaf, wanted));
                let rewritten = rewrites.flat_map(|(_, applies)| applies.terms.iter().cloned());
                Cover::of(self.as_sent(leaf, wanted).into_iter().chain(rewritten))
            }
        }
    }

    /// For an event whose fields stay as they are. `None` if nothing passes.
    fn as_sent(&self, leaf: &Expr, wanted: bool) -> Option<Term> {
        let is_known = |field: &Field| is_sent(field) || self.is_told(field);
        let verbatim = || {
            let is_judged = !leaf.reads(|field| !is_sent(field)) || !leaf.reads(|field| !self.is_told(field));
            let test = || if wanted { leaf.clone() } else { Expr::Not(Box::new(leaf.clone())) };
            (is_judged && leaf.is_portable()).then(test).and_then(Term::verbatim)
        };

        match (leaf, wanted) {
            (Expr::Test(Operand::Field(field), test), true) if is_known(field) => Term::of(self.factor(field, test)),
            (Expr::Exists(Operand::Field(field)), true) if is_known(field) => {
                Term::of(Factor::new(field, [], [Choice::Any]))
            }
            (Expr::Unlike(inner), true) => match &**inner {
                Expr::Test(Operand::Field(field), _) if is_known(field) => {
                    verbatim().or_else(|| Term::of(widened(Factor::new(field, [], [Choice::Any]))))
                }
                _ => Some(verbatim().unwrap_or_else(|| Term::without(leaf))),
            },
            _ => Some(verbatim().unwrap_or_else(|| Term::without(leaf))),
        }
    }

    fn factor(&self, field: &Field, test: &Test) -> Factor {
        match test {
            Test::Compare(Comparison::Equal, value) => Factor::new(field, [value.clone()], []),
            Test::Compare(comparison, bound) => Factor::new(field, [], [Choice::Bound(*comparison, bound.clone())]),
            Test::In(values) => Factor::new(field, values.iter().cloned(), []),
            Test::InNetworks(networks) => Factor::new(field, [], networks.iter().copied().map(Choice::Network)),
            Test::InList(name) => {
                let list = self.environment.as_ref().and_then(|environment| environment.lists.get(&**name));
                match list.filter(|list| list.values().len() <= LONGEST_LIST) {
                    Some(list) => {
                        Factor::new(field, list.members(), list.networks().iter().copied().map(Choice::Network))
                    }
                    None => widened(Factor::new(field, [], [Choice::Any])),
                }
            }
            Test::Text(patterns) => {
                let whole = |pattern: &Pattern| match pattern {
                    Pattern::Equals(text) => Some(Constant::Text((**text).into())),
                    _ => None,
                };
                let factor = Factor::new(field, patterns.iter().filter_map(whole), patterns.iter().flat_map(choices));
                let is_vague = patterns.iter().any(|pattern| matches!(pattern, Pattern::Regex(_) | Pattern::Levels(_)));
                if is_vague { widened(factor) } else { factor }
            }
        }
    }
}

fn widened(mut factor: Factor) -> Factor {
    factor.is_widened = true;
    factor
}

/// A regex is not passed on, since it can take any time. What each of its matches begins with is, or else what it contains.
fn choices(pattern: &Pattern) -> Vec<Choice> {
    match pattern {
        Pattern::Equals(_) => Vec::new(),
        Pattern::Regex(regex)
            if let Some(start) = regex.searcher.start.as_ref().filter(|start| start.len() >= SHORTEST_START) =>
        {
            vec![Choice::Text(Pattern::StartsWith(start.clone()))]
        }
        Pattern::Regex(regex) if !regex.searcher.required.is_empty() => {
            let contains = |part: &[u8]| {
                Choice::Text(Pattern::contains(part.utf8_chunks().next().map_or("", |chunk| chunk.valid())))
            };
            regex.searcher.required.iter().map(|part| contains(part)).collect()
        }
        Pattern::Regex(_) | Pattern::Levels(_) => vec![Choice::Any],
        _ => vec![Choice::Text(pattern.clone())],
    }
}
