//! Collects runs, and prints medians and ratios.

use crate::servers::Kind;

/// One quantity, for several contestants.
pub struct Figures {
    title: &'static str,
    runs: Vec<(&'static str, Vec<f64>)>,
}

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Figures {
    pub fn new(title: &'static str) -> Self {
        Self { title, runs: Vec::new() }
    }

    pub fn add(&mut self, name: &'static str, figure: f64) {
        match self.runs.iter_mut().find(|(known, _)| *known == name) {
            Some((_, runs)) => runs.insert(runs.partition_point(|&run| run < figure), figure),
            None => self.runs.push((name, vec![figure])),
        }
    }

    /// NaN for one that did not run.
    pub fn median(&self, name: &str) -> f64 {
        let runs = self.runs.iter().find(|(known, _)| *known == name);
        runs.map_or(f64::NAN, |(_, runs)| f64::midpoint(runs[(runs.len() - 1) / 2], runs[runs.len() / 2]))
    }

    /// The peer with the highest median, or with the lowest.
    pub fn best_peer(&self, higher_is_better: bool) -> &'static str {
        let sign = if higher_is_better { 1.0 } else { -1.0 };
        let score = |name: &&str| sign * self.median(name);
        Kind::PEERS
            .map(Kind::name)
            .into_iter()
            .max_by(|left, right| score(left).total_cmp(&score(right)))
            .unwrap_or_default()
    }

    pub fn print(&self) {
        println!("\n{}", self.title);
        for (name, runs) in &self.runs {
            println!("  {name:<34}{:>10.2}   ({:.2} to {:.2})", self.median(name), runs[0], runs[runs.len() - 1]);
        }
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

impl Target {
    pub fn judge(&self, what: &str, figure: f64) {
        let (words, bound, is_met) = match *self {
            Self::AtLeast(bound) => ("at least", bound, figure >= bound),
            Self::AtMost(bound) => ("at most", bound, figure <= bound),
        };
        if !figure.is_nan() {
            println!("  => {what} = {figure:.3}; target {words} {bound}: {}", if is_met { "met" } else { "MISSED" });
        }
    }
}
