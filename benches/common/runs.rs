//! Prints medians, ranges, and figures beside their targets.

/// The runs of one contestant.
#[derive(Default)]
pub struct Runs(Vec<f64>);

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Runs {
    pub fn add(&mut self, figure: f64) {
        self.0.insert(self.0.partition_point(|&run| run < figure), figure);
    }

    pub fn median(&self) -> f64 {
        f64::midpoint(self.0[(self.0.len() - 1) / 2], self.0[self.0.len() / 2])
    }

    pub fn print(&self, name: &str) {
        println!("  {name:<44}{:>10.2}   ({:.2} to {:.2})", self.median(), self.0[0], self.0[self.0.len() - 1]);
    }
}

impl Target {
    /// A figure that is NaN, since a contestant did not run, is left out.
    pub fn judge(&self, what: &str, figure: f64) {
        let (words, bound, is_met) = match *self {
            Self::AtLeast(bound) => ("at least", bound, figure >= bound),
            Self::AtMost(bound) => ("at most", bound, figure <= bound),
        };
        if !figure.is_nan() {
            let bound = (bound * 1e3).round() / 1e3;
            println!("  => {what} = {figure:.3}; target {words} {bound}: {}", if is_met { "met" } else { "MISSED" });
        }
    }
}
