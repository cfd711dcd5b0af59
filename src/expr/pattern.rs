//! The text tests, compiled.

use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;

use memchr::memmem::Finder;
use regex_automata::meta;
use regex_syntax::hir::literal::{ExtractKind, Extractor};
use regex_syntax::hir::{Hir, HirKind};

use super::Mistake;

/// The most that the regexes of one expression may take once compiled.
pub(crate) const REGEX_BYTES: usize = 10 << 20;
/// The most that one regex may cache while it searches.
const CACHE_BYTES: usize = 256 << 10;
const REGEX_NESTING: u32 = 64;

/// One alternative of a text test.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pattern {
    Equals(Box<[u8]>),
    StartsWith(Box<[u8]>),
    EndsWith(Box<[u8]>),
    Under(Box<[u8]>),
    Contains(Arc<Compiled<Finder<'static>>>),
    Regex(Arc<Compiled<Regex>>),
}

/// A searcher that compares by what it was compiled from.
#[derive(Debug)]
pub(crate) struct Compiled<T> {
    pub(crate) source: Box<[u8]>,
    pub(crate) searcher: T,
}

#[derive(Debug)]
pub(crate) struct Regex {
    automaton: meta::Regex,
    /// Every text that fits contains one of these. Empty if no such set is known.
    pub(crate) required: Vec<Box<[u8]>>,
}

impl<T> PartialEq for Compiled<T> {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl<T> Eq for Compiled<T> {}

impl<T> Hash for Compiled<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.source.hash(state);
    }
}

impl Pattern {
    pub(super) fn contains(text: &str) -> Self {
        Self::Contains(Arc::new(Compiled { source: text.as_bytes().into(), searcher: Finder::new(text).into_owned() }))
    }

    /// `*` is any run of characters and `?` any one. The common shapes need no regex.
    pub(super) fn like(glob: &str, budget_bytes: &mut usize) -> Result<Self, (Mistake, String)> {
        let middle = glob.trim_matches('*');
        if !middle.contains(['*', '?']) {
            return Ok(match (glob.starts_with('*'), glob.ends_with('*')) {
                (false, false) => Self::Equals(middle.as_bytes().into()),
                (false, true) => Self::StartsWith(middle.as_bytes().into()),
                (true, false) => Self::EndsWith(middle.as_bytes().into()),
                (true, true) => Self::contains(middle),
            });
        }
        let mut source = String::from("(?s)^");
        for character in glob.chars() {
            match character {
                '*' => source.push_str(".*"),
                '?' => source.push('.'),
                _ => regex_syntax::escape_into(character.encode_utf8(&mut [0; 4]), &mut source),
            }
        }
        source.push('$');
        Self::regex(&source, budget_bytes)
    }

    /// Compiles `source` and takes its size from `budget_bytes`.
    pub(super) fn regex(source: &str, budget_bytes: &mut usize) -> Result<Self, (Mistake, String)> {
        let hir = parse_regex(source)?;
        let config = meta::Config::new()
            .nfa_size_limit(Some(*budget_bytes))
            .hybrid_cache_capacity(CACHE_BYTES)
            .which_captures(regex_automata::nfa::thompson::WhichCaptures::Implicit);
        let too_large = || {
            (Mistake::TooLarge, format!("the regex is too large: compiled, it takes over {} MiB", REGEX_BYTES >> 20))
        };
        let automaton = meta::Builder::new().configure(config).build_from_hir(&hir).map_err(|_| too_large())?;
        *budget_bytes = budget_bytes.checked_sub(automaton.memory_usage()).ok_or_else(too_large)?;
        let searcher = Regex { automaton, required: required_literals(&hir) };
        Ok(Self::Regex(Arc::new(Compiled { source: source.as_bytes().into(), searcher })))
    }

    pub(crate) fn fits(&self, text: &[u8]) -> bool {
        match self {
            Self::Equals(whole) => text == &**whole,
            Self::StartsWith(start) => text.starts_with(start),
            Self::EndsWith(end) => text.ends_with(end),
            Self::Under(parent) => matches!(text.strip_prefix(&**parent), Some([] | [b'.' | b'/', ..])),
            Self::Contains(part) => part.searcher.find(text).is_some(),
            Self::Regex(regex) => regex.searcher.automaton.is_match(text),
        }
    }

    pub(super) fn footprint_bytes(&self) -> usize {
        /// A regex's pool and a cache of the usual size.
        const REGEX_OVERHEAD: usize = 8 << 10;
        size_of::<Self>()
            + match self {
                Self::Equals(text) | Self::StartsWith(text) | Self::EndsWith(text) | Self::Under(text) => text.len(),
                Self::Contains(part) => size_of_val(&**part) + 2 * part.source.len(),
                Self::Regex(regex) => REGEX_OVERHEAD + regex.searcher.automaton.memory_usage(),
            }
    }
}

fn parse_regex(source: &str) -> Result<Hir, (Mistake, String)> {
    use regex_syntax::ast::ErrorKind::NestLimitExceeded;
    regex_syntax::ParserBuilder::new().nest_limit(REGEX_NESTING).build().parse(source).map_err(|error| match &error {
        regex_syntax::Error::Parse(error) if matches!(error.kind(), NestLimitExceeded(_)) => {
            (Mistake::TooDeep, format!("the regex is nested deeper than {REGEX_NESTING} levels"))
        }
        regex_syntax::Error::Parse(error) => invalid_regex(error.kind(), error.span()),
        regex_syntax::Error::Translate(error) => invalid_regex(error.kind(), error.span()),
        _ => (Mistake::Syntax, format!("invalid regex: {error}")),
    })
}

fn invalid_regex(cause: &dyn std::fmt::Display, span: &regex_syntax::ast::Span) -> (Mistake, String) {
    (Mistake::Syntax, format!("invalid regex: {cause} (its character {})", span.start.column))
}

/// What is wrong with the syntax of `source`, on one line.
pub(crate) fn explain_regex_error(source: &str) -> Option<String> {
    parse_regex(source).err().map(|(_, message)| message)
}

/// The most telling of: what a match can begin with, end with, or has in the middle.
fn required_literals(hir: &Hir) -> Vec<Box<[u8]>> {
    let ends = [ExtractKind::Prefix, ExtractKind::Suffix].into_iter().filter_map(|kind| {
        let found = Extractor::new().kind(kind).limit_total(16).extract(hir);
        Some(found.literals()?.iter().map(|literal| literal.as_bytes().into()).collect())
    });
    let parts = if let HirKind::Concat(parts) = hir.kind() { parts.as_slice() } else { &[] };
    let middles = parts.iter().filter_map(|part| match part.kind() {
        HirKind::Literal(literal) => Some(vec![literal.0.clone()]),
        _ => None,
    });
    let shortest = |set: &Vec<Box<[u8]>>| set.iter().map(|literal| literal.len()).min().unwrap_or(0);
    ends.chain(middles).filter(|set| shortest(set) > 0).max_by_key(shortest).unwrap_or_default()
}

/// Reads an IP address. An IPv4 address in IPv6 clothing counts as IPv4.
pub(crate) fn parse_address(text: &[u8]) -> Option<IpAddr> {
    let text = std::str::from_utf8(text).ok()?;
    let without_zone = text.split_once('%').map_or(text, |(address, _)| address);
    Some(without_zone.parse::<IpAddr>().ok()?.to_canonical())
}
