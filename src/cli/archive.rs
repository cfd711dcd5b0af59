//! A journal's folder, as the commands that only read it see it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::Exit;
use crate::event::{Seq, Timestamp};
use crate::journal::{self, Folder, OpenError, Shelf, TornTail};
use crate::protocol::Since;

pub(super) struct Archive {
    pub(super) path: PathBuf,
    pub(super) shelf: Shelf,
    pub(super) torn: Option<TornTail>,
}

impl Archive {
    pub(super) fn open(path: &Path) -> Result<Self, Exit> {
        let opened = Folder::open(path).map_err(OpenError::from).and_then(|folder| journal::inspect(Arc::new(folder)));
        let (shelf, torn) =
            opened.map_err(|error| Exit::failed(format!("cannot read the journal in {}: {error}", path.display())))?;
        Ok(Self { path: path.to_owned(), shelf, torn })
    }

    /// The event after which to read. Without `since`, that is all that there is.
    pub(super) fn start(&self, since: Option<&Since>, zone: &TimeZone) -> Result<Seq, Exit> {
        Ok(match since.map(|since| since.resolve(Timestamp::now(), zone)) {
            None => self.shelf.beginning().1,
            Some(Ok(seq)) => seq,
            Some(Err(time)) => self.shelf.seq_before(time, &mut Vec::new())?,
        })
    }
}
