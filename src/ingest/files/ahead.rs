//! Reads a file on a thread of its own, so that unpacking and parsing overlap with the events' use.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use super::{EventReader, Sink};
use crate::event::EventBuffer;

/// Enough to make a hand-over cheap, and little enough to stay in the cache.
const BATCH_BYTES: usize = 64 << 10;
const BATCH_ITEMS: usize = 1024;
const WAITING_BATCHES: usize = 8;

#[derive(Default)]
struct Batch {
    events: EventBuffer,
    /// Each item's line and, unless it is the next of `events`, why it is no event.
    items: Vec<(u64, Option<String>)>,
    /// What the read returned, if this is the last of its batches.
    outcome: Option<io::Result<bool>>,
    formless: u64,
}

/// Gives what its [`EventReader`] gives, read for read.
pub(crate) struct ReadAhead {
    full: Receiver<Batch>,
    emptied: Sender<Batch>,
    formless: u64,
}

impl ReadAhead {
    /// The thread is not waited for, since it may be waiting for input that never comes.
    pub(crate) fn start(open: impl FnOnce() -> io::Result<EventReader> + Send + 'static) -> io::Result<Self> {
        let ((filled, full), (emptied, empty)) = (mpsc::sync_channel(WAITING_BATCHES), mpsc::channel());
        std::thread::Builder::new().name("reader".into()).spawn(move || match open() {
            Ok(reader) => fill(reader, &filled, &empty),
            Err(error) => drop(filled.send(Batch { outcome: Some(Err(error)), ..Batch::default() })),
        })?;
        Ok(Self { full, emptied, formless: 0 })
    }

    /// As [`EventReader::read`]. The end of the file, or an error, is the last that it gives.
    pub(crate) fn read(&mut self, sink: &mut Sink<'_>) -> io::Result<bool> {
        loop {
            let mut batch = self.full.recv().map_err(|_| io::Error::other("reading has stopped"))?;
            let mut events = batch.events.iter();
            for (line, fault) in batch.items.drain(..) {
                sink(
                    line,
                    fault.map_or_else(|| Ok(events.next().expect("an event for each item without a fault")), Err),
                );
            }
            drop(events);
            let (outcome, formless) = (batch.outcome.take(), batch.formless);
            batch.events.clear();
            let _not_needed_after_the_end = self.emptied.send(batch);
            if let Some(outcome) = outcome {
                self.formless = formless;
                return outcome;
            }
        }
    }

    /// As [`EventReader::formless_lines`].
    pub(crate) fn formless_lines(&self) -> u64 {
        self.formless
    }
}

fn fill(mut reader: EventReader, filled: &SyncSender<Batch>, empty: &Receiver<Batch>) {
    let hand_over =
        |batch: &mut Batch| filled.send(std::mem::replace(batch, empty.try_recv().unwrap_or_default())).is_ok();
    let mut batch = Batch::default();
    loop {
        let outcome = reader.read(&mut |line, event| {
            batch.items.push((line, event.map(|event| batch.events.push_scanned(event)).err()));
            if batch.events.text_bytes() >= BATCH_BYTES || batch.items.len() >= BATCH_ITEMS {
                hand_over(&mut batch);
            }
        });
        let has_more = matches!(outcome, Ok(true));
        (batch.outcome, batch.formless) = (Some(outcome), reader.formless_lines());
        if !hand_over(&mut batch) || !has_more {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Read};

    use jiff::tz::TimeZone;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::super::Format;
    use super::*;
    use crate::event::EventLimits;
    use crate::testing::{generate, seeded};

    struct Failing;

    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the disk failed"))
        }
    }

    /// Every item, and the outcome of every read.
    fn transcript(mut read: impl FnMut(&mut Sink<'_>) -> io::Result<bool>) -> Vec<String> {
        let mut lines = Vec::new();
        loop {
            let outcome = read(&mut |line, event| {
                let shown = event.map(|event| (event.raw().escape_ascii().to_string(), event.children().count()));
                lines.push(format!("{line} {shown:?}"));
            });
            lines.push(format!("{outcome:?}"));
            if !matches!(outcome, Ok(true)) {
                return lines;
            }
        }
    }

    proptest! {
        #![proptest_config(seeded(24))]

        #[test]
        fn reading_ahead_changes_nothing(
            lines in vec(generate::damaged(generate::event()), 0..20),
            copies in prop_oneof![Just(1), 1..800_usize],
            format in prop_oneof![Just(Format::Json), Just(Format::Syslog)],
            fails in any::<bool>(),
        ) {
            let text = [lines.join(&b'\n'), vec![b'\n']].concat().repeat(copies);
            let open = move || {
                let end: Box<dyn Read> = if fails { Box::new(Failing) } else { Box::new(io::empty()) };
                EventReader::new(Cursor::new(text).chain(end), Some(format), EventLimits::default(), TimeZone::UTC)
            };
            let mut ahead = ReadAhead::start(open.clone()).unwrap();
            let found = transcript(|sink| ahead.read(sink));
            match open() {
                Ok(mut reader) => {
                    prop_assert_eq!(found, transcript(|sink| reader.read(sink)));
                    prop_assert_eq!(ahead.formless_lines(), reader.formless_lines());
                }
                Err(error) => prop_assert_eq!(found, [format!("Err({error:?})")]),
            }
        }
    }
}
