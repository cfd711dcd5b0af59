//! Turns the log's entries into records, and commits them.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, mpsc};

use smallvec::SmallVec;

use super::Storage;
use super::entry::{self, Entry};
use super::log::Round;
use crate::broker::Edition;
use crate::broker::streams::Count;
use crate::engine::{Source, definition};
use crate::event::Trail;
use crate::event::codec::Raw;
use crate::journal::{Appender, Events, Group, Mark, Record, Taken};

pub(super) struct Scribe {
    appender: Appender,
    /// In force at the last entry that was taken.
    edition: Arc<Edition>,
    /// Of the rules that the journal has last been told.
    definition: Vec<u8>,
    /// What the appender holds, and has yet to commit.
    round: Option<Round>,
    /// Who wants to know the next segment's number.
    cut: Option<mpsc::Sender<u64>>,
    /// Nothing more may go into the last segment.
    must_roll: bool,
    /// Kept between rounds only for its capacity.
    taken: VecDeque<Entry>,
}

pub(super) fn taken(stream: &str, Count { lines, rejected }: Count) -> Taken<'_> {
    Taken { stream, lines, rejected }
}

impl Scribe {
    pub(super) fn new(appender: Appender, edition: Arc<Edition>, definition: Vec<u8>) -> Self {
        Self { appender, edition, definition, round: None, cut: None, must_roll: false, taken: VecDeque::new() }
    }

    /// Commits what the log has, or a segment's worth. Tells whether it has begun a segment. After
    /// a failure, it goes on from where that was.
    pub(super) fn step(&mut self, storage: &Storage, lane_names: &[String]) -> io::Result<bool> {
        if self.round.is_none() && !self.must_roll {
            let mut entries = std::mem::take(&mut self.taken);
            self.round = Some(storage.log.take(storage.segment_bytes as usize, &mut entries));
            entries.drain(..).for_each(|entry| self.push(entry, lane_names));
            self.taken = entries;
        }
        if let Some(round) = &self.round {
            self.appender.commit()?;
            self.appender.seal();
            storage.log.confirm(round, self.appender.mark().seq);
            self.round = None;
            self.must_roll = self.cut.is_some() || self.appender.segment().1 >= storage.segment_bytes;
        }
        if self.must_roll {
            self.appender.roll()?;
            let _nobody_waits = self.cut.take().map(|cut| cut.send(self.appender.segment().0));
        }
        Ok(std::mem::take(&mut self.must_roll))
    }

    /// Gives back the memory that a burst has made it take.
    pub(super) fn rest(&mut self) {
        self.appender.rest();
        self.taken.shrink_to(64);
    }

    fn push(&mut self, entry: Entry, lane_names: &[String]) {
        match entry {
            Entry::Events(events) => self.push_events(&events, lane_names),
            Entry::Time(at) => self.appender.push(&Record::Time(at)),
            Entry::Edition(edition, at) => {
                let definition = definition::encode(&edition.rules, &edition.environment);
                if definition != self.definition {
                    self.appender.push(&Record::Rules { at, definition: &definition });
                }
                (self.edition, self.definition) = (edition, definition);
            }
            Entry::Start { at, outage, seq } => {
                let before = self.appender.mark();
                self.appender.push_to(Mark { seq, ..before }, &Record::Start { at, outage, before: before.seq }, false);
            }
            Entry::Stop => self.appender.push(&Record::Stop),
            Entry::Notes(notes) => {
                notes
                    .taken
                    .iter()
                    .for_each(|(stream, &count)| self.appender.push(&Record::Taken(taken(stream, count))));
                notes
                    .positions
                    .iter()
                    .for_each(|(durable, &seq)| self.appender.push(&Record::Position { durable, seq }));
            }
            Entry::Registry(change) => change.with_record(|record| self.appender.push(record)),
            Entry::Filed { filings, is_continued } => {
                for (filing, number) in filings.iter().zip(1..) {
                    self.appender.push_to(
                        self.appender.mark(),
                        &Record::Filed(filing.filed()),
                        is_continued || number < filings.len(),
                    );
                }
            }
            Entry::Cut(sender) => self.cut = Some(sender),
        }
    }

    fn push_events(&mut self, entry: &entry::Events, lane_names: &[String]) {
        let (batch, names) = (&*entry.batch, &self.edition.rules.names);
        let texts =
            || (0..batch.records.len()).map(|at| if entry.left_out >> at & 1 == 0 { batch.text(at) } else { &[] });
        let thinned = (entry.left_out != 0).then(|| texts().collect::<Vec<_>>().concat());
        let alike = batch
            .records
            .chunk_by(|left, right| (left.time, left.lane, left.source) == (right.time, right.lane, right.source));
        let groups: SmallVec<_> = alike
            .map(|records| Group {
                count: records.len() as u8,
                time: records[0].time,
                lane: &lane_names[records[0].lane.index()],
                maker: if let Source::Rule(rule) = records[0].source { Some(names.name(rule)) } else { None },
            })
            .collect();

        // A slice with matches among its events may have become several batches.
        let trail = batch.supplier.trail().map(|trail| {
            let supplied = batch.records.iter().filter(|record| record.source == Source::Suppliers);
            let seqs = supplied.filter_map(|record| trail.seqs.get(usize::from(record.place)).copied()).collect();
            Trail { seqs, lane: trail.lane.clone(), ..*trail }
        });
        let events = Events {
            clock: entry.clock,
            sender: batch.supplier.sender(),
            taken: entry.taken.as_ref().map(|(stream, count)| taken(stream, *count)),
            groups,
            trail,
            outputs: entry.outputs.iter().map(|&(rule, mask)| (names.name(rule), mask)).collect(),
            lengths: texts().map(|text| text.len() as u32).collect(),
            text: Raw(thinned.as_ref().unwrap_or(&batch.text)),
        };
        let mark = Mark { seq: batch.last_seq(), time: batch.records[batch.records.len() - 1].time };
        self.appender.push_to(mark, &Record::Events(Box::new(events)), entry.is_continued);
    }
}
