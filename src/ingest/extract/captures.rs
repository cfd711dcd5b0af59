//! Finds where a regex's named groups lie in a text.
//!
//! The `regex` crate visits each byte several times to place groups. Log lines are mostly ASCII and
//! their regexes seldom backtrack far, so a plain backtracker goes first, and the crate takes the rest.

use std::ops::Range;

use memchr::memmem::Finder;
use regex::bytes::{CaptureLocations, Regex};
use regex_syntax::hir::Look;

use super::backtrack::{Backtracker, GaveUp, UNSET};
use super::program::{self, Step};

#[derive(Clone, Debug)]
pub(super) struct Captures {
    regex: Regex,
    found: CaptureLocations,
    quick: Option<(Start, Backtracker)>,
    /// Each group's start and end.
    slots: Vec<usize>,
}

/// Where a match can begin.
#[derive(Clone, Debug)]
enum Start {
    Beginning,
    Literal(Box<Finder<'static>>),
    /// The crate finds the place, which it does quickly when no groups are asked for.
    Anywhere,
}

fn prepare(regex: &Regex) -> Option<(Start, Backtracker)> {
    let hir = regex_syntax::parse(regex.as_str()).ok()?;
    let steps = program::compile(&hir)?;
    let start = match steps.iter().find(|step| !matches!(step, Step::Save(_))) {
        _ if hir.properties().look_set_prefix().contains(Look::Start) => Start::Beginning,
        // A shorter one would be found too often.
        Some(Step::Literal(bytes)) if bytes.len() >= 3 => Start::Literal(Box::new(Finder::new(bytes).into_owned())),
        _ => Start::Anywhere,
    };
    Some((start, Backtracker::new(steps)))
}

impl Captures {
    /// `regex` must have the default syntax.
    pub(super) fn new(regex: Regex) -> Self {
        let slots = vec![UNSET; 2 * regex.captures_len()];
        Self { found: regex.capture_locations(), quick: prepare(&regex), slots, regex }
    }

    /// Tells whether `text` fits.
    pub(super) fn search(&mut self, text: &[u8]) -> bool {
        self.search_quickly(text).unwrap_or_else(|GaveUp| self.search_in_general(text))
    }

    /// Where a named group lay in the text that last fitted.
    pub(super) fn group(&self, index: usize) -> Option<Range<usize>> {
        Some(self.slots[2 * index]..self.slots[2 * index + 1]).filter(|range| range.end != UNSET)
    }

    fn search_quickly(&mut self, text: &[u8]) -> Result<bool, GaveUp> {
        let (start, backtracker) = self.quick.as_mut().filter(|_| text.is_ascii()).ok_or(GaveUp)?;
        match start {
            Start::Beginning => backtracker.search(text, [0], &mut self.slots),
            Start::Literal(finder) => {
                // Not `find_iter`, which passes over occurrences that overlap.
                let mut from = 0;
                let starts = std::iter::from_fn(|| {
                    from += finder.find(&text[from..])? + 1;
                    Some(from - 1)
                });
                backtracker.search(text, starts, &mut self.slots)
            }
            Start::Anywhere => backtracker.search(text, self.regex.find(text).map(|at| at.start()), &mut self.slots),
        }
    }

    fn search_in_general(&mut self, text: &[u8]) -> bool {
        let fits = self.regex.captures_read(&mut self.found, text).is_some();
        for (index, slots) in self.slots.as_chunks_mut().0.iter_mut().enumerate() {
            *slots = self.found.get(index).map_or([UNSET; 2], Into::into);
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::seeded;

    /// `@` stands for a group's name.
    fn pattern() -> impl Strategy<Value = String> {
        const ATOMS: &[&str] = &[
            "a",
            "a",
            "b",
            " ",
            "ab",
            "aba",
            "aaa",
            "1",
            "é",
            ".",
            ".",
            r"\S",
            r"\s",
            r"\d",
            "[ab]",
            "[^a]",
            "(?i:A)",
            "(?s:.)",
            r"(?-u:\w)",
            "^",
            "$",
            "(?m:^)",
            "(?m:$)",
            r"\b",
            r"\B",
            r"(?-u:\b{end})",
            "",
            r"[^\s\S]",
        ];
        const COUNTS: &[&str] = &["*", "*", "+", "+", "?", "*?", "+?", "??", "{2}", "{0}", "{1,2}", "{0,2}?", "{2,}"];
        let repeated = |(part, count): (String, &str)| format!("(?:{part}){count}");
        let atom = || select(ATOMS).prop_map(str::to_owned);
        let run = || (atom(), select(COUNTS)).prop_map(repeated);
        let leaf = prop_oneof![atom(), run(), run().prop_map(|run| format!("(?<@>{run})"))];
        let part = leaf.prop_recursive(3, 12, 3, move |inner| {
            prop_oneof![
                2 => vec(inner.clone(), 2..4).prop_map(|parts| parts.concat()),
                2 => vec(inner.clone(), 2..4).prop_map(|parts| format!("({})", parts.join("|"))),
                3 => inner.clone().prop_map(|part| format!("(?<@>{part})")),
                2 => (inner, select(COUNTS)).prop_map(repeated),
            ]
        });
        (select(&["", "", "^", "aba", "aaa"][..]), part.clone(), part).prop_map(|(start, first, second)| {
            let whole = format!("{start}(?<@>{first}){second}");
            whole.split_inclusive('@').enumerate().map(|(n, piece)| piece.replace('@', &format!("g{n}"))).collect()
        })
    }

    fn text() -> impl Strategy<Value = String> {
        let piece = prop_oneof![60 => select(&["a", "a", "b", "aba", "aaa", " ", "1", "\n", "A"][..]), 1 => Just("é")];
        vec(piece, 0..10).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn groups_lie_where_the_regex_crate_puts_them(source in pattern(), texts in vec(text(), 30)) {
            let regex = Regex::new(&source).unwrap();
            let named = || regex.capture_names().enumerate().filter_map(|(index, name)| name.and(Some(index)));
            let mut captures = Captures::new(regex.clone());
            for text in &texts {
                let expected: Option<Vec<_>> = regex
                    .captures(text.as_bytes())
                    .map(|found| named().map(|index| found.get(index).map(|group| group.range())).collect());
                let fits = captures.search(text.as_bytes());
                let found = fits.then(|| named().map(|index| captures.group(index)).collect());
                prop_assert_eq!(found, expected, "on {:?}", text);
            }
        }
    }

    #[test]
    fn the_usual_regexes_need_no_second_search() {
        let line = "Failed password for invalid user a from b from 192.0.2.7 port 22 ssh2";
        for start in ["Failed password", r"^\s*Failed (?:password|none)", r"\w+ password"] {
            let source = format!(r"{start} for (invalid user )?(?<user>.*) from (?<ip>\S+) port \d+");
            let mut captures = Captures::new(Regex::new(&source).unwrap());
            assert!(matches!(captures.search_quickly(line.as_bytes()), Ok(true)), "{source}");
            assert_eq!([2, 3].map(|index| &line[captures.group(index).unwrap()]), ["a from b", "192.0.2.7"]);
        }
    }

    #[test]
    fn a_search_that_would_take_long_is_left_to_the_regex_crate() {
        let text = format!("{}c", "a".repeat(5000));
        for source in ["^(?:(?:a+)+b|(?<all>a*)c)", "^(?:.*.*.*b|(?<all>a*)c)", "^(?<all>(?:a|xy)*)c"] {
            let mut captures = Captures::new(Regex::new(source).unwrap());
            assert!(captures.search_quickly(text.as_bytes()).is_err(), "{source}");
            assert!(captures.search(text.as_bytes()));
            assert_eq!(captures.group(1), Some(0..5000));
        }
    }
}
