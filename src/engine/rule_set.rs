//! The configured rules, with their names checked and `from` resolved.

use hashbrown::HashMap;

use super::Rule;
use super::rule::Name;
use crate::document::{Checked, Problem};

const SUPPLIERS: &str = "suppliers";
const RESERVED: [&str; 2] = [SUPPLIERS, "harken"];

/// A rule's position in the configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RuleId(pub(super) u32);

impl RuleId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Something that `from` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Suppliers,
    Rule(RuleId),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RuleNames {
    names: Vec<String>,
    ids: HashMap<String, RuleId>,
}

impl RuleNames {
    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub(crate) fn name(&self, rule: RuleId) -> &str {
        &self.names[rule.index()]
    }

    /// The distinct sources that `from` names.
    pub(crate) fn resolve(&self, from: &[Name]) -> Checked<Vec<Source>> {
        let resolve = |name: &Name| match self.ids.get(&name.text) {
            Some(&rule) => Ok(Source::Rule(rule)),
            None if name.text == SUPPLIERS => Ok(Source::Suppliers),
            None => {
                let known = self.names.iter().map(String::as_str).chain([SUPPLIERS]);
                Err(Problem::unknown("rule", &name.text, name.span.clone(), known))
            }
        };
        let mut sources = from.iter().map(resolve).collect::<Checked<Vec<Source>>>()?;
        sources.sort_unstable();
        sources.dedup();
        Ok(sources)
    }

    fn add(&mut self, name: &Name) -> Checked<()> {
        let problem = |message: String| Err(Problem::new(message, name.span.clone()));
        if RESERVED.contains(&name.text.as_str()) {
            return problem(format!("the name `{}` is reserved", name.text));
        }
        if self.ids.insert(name.text.clone(), RuleId(self.names.len() as u32)).is_some() {
            return problem(format!("there is already a rule named `{}`", name.text));
        }
        self.names.push(name.text.clone());
        Ok(())
    }
}

/// Rules that can run together.
#[derive(Clone, Debug, Default)]
pub(crate) struct RuleSet {
    pub(crate) names: RuleNames,
    pub(crate) rules: Vec<Rule>,
    /// What each rule reads.
    pub(super) sources: Vec<Vec<Source>>,
}

impl RuleSet {
    /// Every rule must have a name. A problem comes with the position of its rule.
    pub(crate) fn new(rules: Vec<Rule>) -> Result<Self, (usize, Problem)> {
        let mut names = RuleNames::default();
        for (at, rule) in rules.iter().enumerate() {
            names.add(rule.name.as_ref().expect("a configured rule has a name")).map_err(|problem| (at, problem))?;
        }
        let resolve = |(at, rule): (usize, &Rule)| match &rule.from {
            Some(from) => names.resolve(from).map_err(|problem| (at, problem)),
            None => Ok(vec![Source::Suppliers]),
        };
        let sources = rules.iter().enumerate().map(resolve).collect::<Result<_, _>>()?;
        let set = Self { names, rules, sources };
        match set.cycle() {
            Some(cycle) => Err((cycle[0], set.describe_cycle(&cycle))),
            None => Ok(set),
        }
    }

    /// Rules of which each reads the next, and the last reads the first.
    fn cycle(&self) -> Option<Vec<usize>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            Not,
            OnPath,
            Done,
        }
        let mut visits = vec![Visit::Not; self.rules.len()];
        for start in 0..self.rules.len() {
            let mut path = vec![(start, self.sources[start].iter())];
            while let Some((rule, sources)) = path.last_mut() {
                visits[*rule] = Visit::OnPath;
                match sources.next() {
                    Some(Source::Rule(read)) if visits[read.index()] == Visit::OnPath => {
                        return Some(path.iter().map(|step| step.0).skip_while(|&rule| rule != read.index()).collect());
                    }
                    Some(Source::Rule(read)) if visits[read.index()] == Visit::Not => {
                        path.push((read.index(), self.sources[read.index()].iter()));
                    }
                    Some(_) => {}
                    None => {
                        visits[*rule] = Visit::Done;
                        path.pop();
                    }
                }
            }
        }
        None
    }

    fn describe_cycle(&self, cycle: &[usize]) -> Problem {
        let names: Vec<&str> = cycle.iter().chain(&cycle[..1]).map(|&rule| self.names.names[rule].as_str()).collect();
        let culprit = self.rules[cycle[0]].from.iter().flatten().find(|name| name.text == names[1]);
        let message = format!("`from` forms a cycle: `{}`", names.join("` reads `"));
        Problem::new(message, culprit.map(|name| name.span.clone()).unwrap_or_default())
    }
}
