//! The rules, lists and zone as bytes, so that a journal can be replayed through the rules of its time.

use std::sync::Arc;

use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use jiff::tz::TimeZone;

use super::{Role, Rule, RuleSet};
use crate::document::parse_json;
use crate::event::codec::{Decoded, Decoder, Encode, Malformed};
use crate::expr::{Environment, List, Lists, Vocabulary};

pub(crate) fn encode(rules: &RuleSet, environment: &Environment) -> Vec<u8> {
    // The system's zone may have no name, and is then the system's again.
    let zone = DateTimePrinter::new().time_zone_to_string(&environment.zone).ok();
    let lists: Vec<_> = environment.lists.iter().map(|(name, list)| (name, list.source())).collect();
    let rules: Vec<&str> = rules.rules.iter().map(|rule| &*rule.source).collect();
    let mut out = Vec::new();
    (zone, lists, rules).encode(&mut out);
    out
}

pub(crate) fn decode(bytes: &[u8]) -> Decoded<(RuleSet, Environment)> {
    let mut input = Decoder::new(bytes);
    let zone = input.get::<Option<&str>>()?.and_then(|name| DateTimeParser::new().parse_time_zone(name).ok());
    let list = |(name, source)| Ok((name, Arc::new(List::parse(source).map_err(|_| Malformed)?)));
    let lists = input.get::<Vec<(String, &str)>>()?.into_iter().map(list).collect::<Decoded<Lists>>()?;
    let rule = |source: &str| {
        let (item, vocabulary) = (parse_json(source.as_bytes()).ok()?, Vocabulary::new(usize::MAX, Some(&lists)));
        Rule::read(item.table(&[Rule::KEYS]).ok()?, Role::Configured, &vocabulary)
            .ok()
            .filter(|rule| rule.name.is_some())
    };
    let rules = input.get::<Vec<&str>>()?.into_iter().map(rule).collect::<Option<Vec<Rule>>>().ok_or(Malformed)?;
    let rules = RuleSet::new(rules).map_err(|_| Malformed)?;
    Ok((rules, Environment::new(zone.unwrap_or_else(TimeZone::system), lists)))
}
