//! `[journal]`.

use std::path::{Path, PathBuf};

use crate::document::{Checked, Member, Problem};
use crate::engine::Filter;
use crate::event::Micros;
use crate::expr::Vocabulary;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Journal {
    /// `None` if nothing is stored.
    pub(crate) path: Option<PathBuf>,
    pub(crate) retention: Retention,
    /// `None` if every event is stored.
    pub(crate) filter: Option<Filter>,
    /// As the journal records it.
    pub(crate) filter_text: String,
    pub(crate) has_where: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Retention {
    pub(crate) max_bytes: u64,
    pub(crate) max_age: Micros,
}

impl Default for Journal {
    fn default() -> Self {
        Self {
            path: None,
            filter: None,
            filter_text: true.to_string(),
            has_where: false,
            retention: Retention { max_bytes: 1 << 30, max_age: Micros(7 * 86_400_000_000) },
        }
    }
}

impl Journal {
    pub(super) const KEYS: [&str; 4] = ["path", "max_size", "max_age", "where"];

    /// `folder` is that of the file which has the member.
    pub(super) fn set(
        &mut self,
        Member { key, key_span, item }: &Member,
        folder: &Path,
        vocabulary: &Vocabulary<'_>,
    ) -> Checked<()> {
        match key.as_str() {
            "path" if item.text()?.trim().is_empty() => return Err(item.problem("expected a folder")),
            "path" => self.path = Some(folder.join(item.text()?)),
            "max_size" => self.retention.max_bytes = item.size(64 << 10..=usize::MAX >> 8)? as u64,
            "max_age" if item.micros()? < Micros(100_000) => return Err(item.problem("expected 100ms or more")),
            "max_age" => self.retention.max_age = item.micros()?,
            "where" => {
                let test = item.expression(vocabulary)?;
                if test.reads_list() {
                    return Err(
                        item.problem("it holds until a restart, so it cannot read a list, which a reload changes")
                    );
                }
                self.filter_text = test.spelled().map_or_else(|| item.text().map(str::to_owned), Ok)?;
                self.filter = Some(Filter::new(test)).filter(|own| !own.passes_everything());
                self.has_where = true;
            }
            _ => return Err(Problem::unknown("key", key, key_span.clone(), Self::KEYS.into_iter())),
        }
        Ok(())
    }

    /// The keys that `other` has otherwise.
    pub(super) fn differences(&self, other: &Self) -> impl Iterator<Item = &'static str> {
        let (own, theirs) = (self.retention, other.retention);
        let differs = [
            self.path != other.path,
            own.max_bytes != theirs.max_bytes,
            own.max_age != theirs.max_age,
            (&self.filter, self.has_where) != (&other.filter, other.has_where),
        ];
        Self::KEYS.into_iter().zip(differs).filter_map(|(key, differs)| differs.then_some(key))
    }
}
