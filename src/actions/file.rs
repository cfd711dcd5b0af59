//! Appends to a file.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use super::Setback;
use super::brief::Brief;
use super::load::Load;

pub(super) async fn append(path: &Path, brief: &Arc<Brief>, load: &Load) -> Result<(), Setback> {
    let (brief, lines, own_path) = (brief.clone(), load.lines(), path.to_owned());
    let written = tokio::task::spawn_blocking(move || {
        // So that a disk which hangs takes one thread, and not one for each attempt.
        let mut kept = brief.file.try_lock().map_err(|_| io::Error::other("an earlier write has not returned"))?;
        let file = kept.take().map_or_else(|| open(&own_path), Ok)?;
        write(&file, &lines, brief.is_durable).map(|()| *kept = Some(file))
    });
    let outcome = written.await.unwrap_or_else(|stopped| Err(stopped.into()));
    outcome.map_err(|error| Setback::passing(format!("cannot write {}: {error}", path.display())))
}

/// A line that a crash has cut short is ended, so that it does not spoil the next.
fn open(path: &Path) -> io::Result<File> {
    let mut file = OpenOptions::new().append(true).create(true).mode(0o640).open(path)?;
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    if length > 0 {
        let _it_may_be_write_only = File::open(path).and_then(|same| same.read_at(&mut last, length - 1));
    }
    file.write_all(if last == *b"\n" { b"" } else { b"\n" }).map(|()| file)
}

fn write(mut file: &File, lines: &[u8], must_last: bool) -> io::Result<()> {
    let before = file.metadata()?;
    // They will all be written again.
    file.write_all(lines).inspect_err(|_| drop(file.set_len(before.len())))?;
    if must_last && before.is_file() { file.sync_data() } else { Ok(()) }
}
