//! Collects runs, and prints medians and ratios.

use crate::runs::{Runs, Target};
use crate::servers::{Contestant, Kind};

/// One quantity, for several contestants.
pub struct Figures {
    title: &'static str,
    runs: Vec<(String, Runs)>,
}

impl Figures {
    pub fn new(title: &'static str) -> Self {
        Self { title, runs: Vec::new() }
    }

    pub fn add(&mut self, name: &str, figure: f64) {
        let at = self.runs.iter().position(|(known, _)| known == name).unwrap_or(self.runs.len());
        self.runs.extend((at == self.runs.len()).then(|| (name.to_owned(), Runs::default())));
        self.runs[at].1.add(figure);
    }

    /// NaN for one that did not run.
    pub fn median(&self, name: &str) -> f64 {
        let runs = self.runs.iter().find(|(known, _)| known == name);
        runs.map_or(f64::NAN, |(_, runs)| runs.median())
    }

    /// The name of the one with the highest median, or with the lowest.
    pub fn best(&self, among: [Contestant; 3], higher_is_better: bool) -> String {
        let sign = if higher_is_better { 1.0 } else { -1.0 };
        let score = |name: &String| sign * self.median(name);
        let names = among.map(Contestant::name).into_iter();
        names.max_by(|left, right| score(left).total_cmp(&score(right))).unwrap_or_default()
    }

    /// The best of the peers at ordinary priority.
    pub fn best_peer(&self, higher_is_better: bool) -> String {
        self.best(Kind::PEERS.map(Kind::ordinary), higher_is_better)
    }

    pub fn print(&self) {
        println!("\n{}", self.title);
        self.runs.iter().for_each(|(name, runs)| runs.print(name));
    }

    /// A ratio that has no target.
    pub fn note(&self, name: &str, other: &str) {
        if let ratio @ 0.0.. = self.median(name) / self.median(other) {
            println!("     {name} / {other} = {ratio:.3}");
        }
    }

    pub fn compare(&self, name: &str, other: &str, target: &Target) {
        target.judge(&format!("{name} / {other}"), self.median(name) / self.median(other));
    }
}
