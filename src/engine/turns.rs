//! Turns "which events does each member get" into "which members does each event reach".

use super::positions;

/// For each event of a slice, a list.
pub(crate) struct Turns<T> {
    lists: Vec<Vec<T>>,
    /// The positions whose lists are in use.
    used: u64,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { lists: Vec::new(), used: 0 }
    }
}

impl<T: Copy> Turns<T> {
    /// Replaces the lists. Each keeps the order of `members`.
    pub(crate) fn fill(&mut self, members: impl Iterator<Item = (T, u64)>) {
        positions(std::mem::take(&mut self.used)).for_each(|position| self.lists[position].clear());
        for (member, mask) in members.filter(|member| member.1 != 0) {
            self.used |= mask;
            self.lists.resize_with(self.lists.len().max(mask.ilog2() as usize + 1), Vec::new);
            positions(mask).for_each(|position| self.lists[position].push(member));
        }
    }

    #[inline]
    pub(crate) fn at(&self, position: usize) -> &[T] {
        self.lists.get(position).map_or(&[], Vec::as_slice)
    }
}
