//! What a frame can hold. Each record names its rules and lanes, and so can be read by itself.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Head;
use crate::engine::SLICE_EVENTS;
use crate::event::codec::{Decode, Decoded, Decoder, Encode, Malformed, Raw, ensure, stored};
use crate::event::{Micros, Moment, Provenance, Sender, Seq, Supplier, Timestamp, Trail};

pub(crate) enum Record<'a> {
    /// The first in every file.
    Header {
        format: u32,
    },
    /// All before it was on disk when it was written.
    Seal,
    Events(Box<Events<'a>>),
    /// Every timer before this moment has fired.
    Time(Moment),
    Rules {
        at: Moment,
        definition: &'a [u8],
    },
    /// The daemon is back `at` this moment. After a crash, the frame's `seq` lies beyond `before`.
    Start {
        at: Moment,
        outage: Micros,
        before: Seq,
    },
    /// It has stopped in good order.
    Stop,
    Taken(Taken<'a>),
    /// A durable's. `None` once it has been deleted.
    Position {
        durable: &'a str,
        seq: Option<Seq>,
    },
    /// In a snapshot: the lanes' names, by the ids that its state uses.
    Lanes(Vec<&'a str>),
    /// In a snapshot: one part of the rules' state, in any number of pieces.
    State(SmallVec<[&'a [u8]; 2]>),
    /// The last in a snapshot.
    End,
    Registration(Registered<'a>),
    Filed(Filed<'a>),
}

/// What a supplier has declared.
#[derive(Clone, Copy)]
pub(crate) struct Registered<'a> {
    /// `type` or `source`.
    pub(crate) section: &'a str,
    pub(crate) name: &'a str,
    pub(crate) user: Option<&'a str>,
    /// `None` once it has been removed.
    pub(crate) json: Option<&'a str>,
}

/// A value that a door keeps under a key.
#[derive(Clone, Copy)]
pub(crate) struct Filed<'a> {
    pub(crate) drawer: &'a str,
    pub(crate) key: &'a str,
    /// `None` once it has been removed.
    pub(crate) value: Option<Raw<'a>>,
}

/// Events with consecutive numbers: one supplier's, and matches.
pub(crate) struct Events<'a> {
    /// As for [`Record::Time`], once the frames that count together with this one are through.
    pub(crate) clock: Moment,
    pub(crate) sender: Sender<'a>,
    pub(crate) taken: Option<Taken<'a>>,
    pub(crate) groups: SmallVec<[Group<'a>; 2]>,
    /// Each rule whose output some of the events are, with a bit for each of those.
    pub(crate) outputs: SmallVec<[(&'a str, u64); 2]>,
    /// 0 for an event that has been left out.
    pub(crate) lengths: SmallVec<[u32; SLICE_EVENTS]>,
    /// Back to back.
    pub(crate) text: Raw<'a>,
    /// Exactly if the sender has an origin.
    pub(crate) trail: Option<Trail>,
}

/// Neighbouring events that have this in common.
#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    pub(crate) count: u8,
    pub(crate) time: Timestamp,
    pub(crate) lane: &'a str,
    /// The rule whose matches they are.
    pub(crate) maker: Option<&'a str>,
}

/// How many event lines of a supplier's stream are dealt with.
#[derive(Clone, Copy)]
pub(crate) struct Taken<'a> {
    pub(crate) stream: &'a str,
    pub(crate) lines: u64,
    /// Of those.
    pub(crate) rejected: u64,
}

/// One of a record's events.
pub(crate) struct Stored<'a> {
    pub(crate) seq: Seq,
    /// Among the record's.
    pub(crate) position: usize,
    /// Among those of them that are no matches.
    pub(crate) place: u8,
    pub(crate) group: Group<'a>,
    pub(crate) json: &'a [u8],
}

stored!(Filed<'a> { drawer, key, value });
stored!(Group<'a> { count, time, lane, maker });
stored!(Registered<'a> { section, name, user, json });
stored!(Taken<'a> { stream, lines, rejected });

impl Encode for Events<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        ((self.clock, self.sender, self.taken), (&self.groups, &self.outputs, &self.lengths, self.text)).encode(out);
        self.trail.iter().for_each(|trail| trail.encode(out));
    }
}

impl<'input: 'a, 'a> Decode<'input> for Events<'a> {
    fn decode(input: &mut Decoder<'input>) -> Decoded<Self> {
        let ((clock, sender, taken), (groups, outputs, lengths, text)): ((_, Sender<'_>, _), _) = input.get()?;
        let trail = sender.origin.map(|_| input.get()).transpose()?;
        Ok(Self { clock, sender, taken, groups, outputs, lengths, text, trail })
    }
}

impl<'a> Record<'a> {
    pub(super) const SEAL: u8 = 1;

    /// Returns its kind.
    pub(super) fn encode(&self, out: &mut Vec<u8>) -> u8 {
        let mut body = |kind: u8, value: &dyn Encode| {
            value.encode(out);
            kind
        };
        match self {
            Self::Header { format } => body(0, format),
            Self::Seal => Self::SEAL,
            Self::Events(events) => body(2, events),
            Self::Time(at) => body(3, at),
            Self::Rules { at, definition } => body(4, &(at, Raw(definition))),
            Self::Start { at, outage, before } => body(5, &(at, outage, before)),
            Self::Stop => 6,
            Self::Taken(taken) => body(7, taken),
            Self::Position { durable, seq } => body(8, &(durable, seq)),
            Self::Lanes(names) => body(9, names),
            Self::State(pieces) => {
                pieces.iter().for_each(|piece| out.extend_from_slice(piece));
                10
            }
            Self::End => 11,
            Self::Registration(registered) => body(12, registered),
            Self::Filed(filed) => body(13, filed),
        }
    }

    pub(super) fn decode(head: &Head, body: &'a [u8]) -> Decoded<Self> {
        let mut input = Decoder::new(body);
        let record = match head.kind {
            0 => Self::Header { format: input.get()? },
            Self::SEAL => Self::Seal,
            2 => Self::Events(input.get()?),
            3 => Self::Time(input.get()?),
            4 => Self::Rules { at: input.get()?, definition: input.get::<Raw<'_>>()?.0 },
            5 => Self::Start { at: input.get()?, outage: input.get()?, before: input.get()? },
            6 => Self::Stop,
            7 => Self::Taken(input.get()?),
            8 => Self::Position { durable: input.get()?, seq: input.get()? },
            9 => Self::Lanes(input.get()?),
            10 => Self::State([body].into_iter().collect()),
            11 => Self::End,
            12 => Self::Registration(input.get()?),
            13 => Self::Filed(input.get()?),
            _ => return Err(Malformed),
        };
        match &record {
            Self::Events(events) => ensure(events.has(head.events.into()))?,
            Self::Start { before, .. } => ensure(head.events == 0 && *before <= head.mark.seq)?,
            _ => ensure(head.events == 0)?,
        }
        Ok(record)
    }
}

impl<'a> Events<'a> {
    /// Whether all its parts agree on `count` events.
    fn has(&self, count: usize) -> bool {
        let grouped: usize = self.groups.iter().map(|group| usize::from(group.count)).sum();
        let bytes: usize = self.lengths.iter().map(|&length| length as usize).sum();
        (1..=SLICE_EVENTS).contains(&count) && (grouped, self.lengths.len(), bytes) == (count, count, self.text.0.len())
    }

    /// Of the events that are no matches.
    pub(crate) fn supplier(&self) -> Supplier {
        let origin = self.sender.origin.zip(self.trail.clone());
        let origin = origin.map(|(site, trail)| Arc::new(Provenance { site: site.to_owned(), trail }));
        Supplier { origin, ..Sender { origin: None, ..self.sender }.into() }
    }

    /// The supplier's events if those are `wanted`, and the output of the rules that are `read`.
    pub(crate) fn chosen(
        &self,
        before: Seq,
        wanted: bool,
        is_read: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = Stored<'a>> {
        let outputs = self.outputs.iter().filter(|output| is_read(output.0)).fold(0, |all, output| all | output.1);
        self.iter(before)
            .filter(move |event| outputs >> event.position & 1 != 0 || (wanted && event.group.maker.is_none()))
    }

    /// `before` is the last `seq` before them.
    pub(crate) fn iter(&self, before: Seq) -> impl Iterator<Item = Stored<'a>> {
        self.numbered(before).filter(|event| !event.json.is_empty())
    }

    /// The same with those that have been left out, which have no text.
    pub(crate) fn numbered(&self, before: Seq) -> impl Iterator<Item = Stored<'a>> {
        let groups = self.groups.iter().flat_map(|&group| std::iter::repeat_n(group, group.count.into()));
        let (mut text, mut supplied) = (self.text.0, 0);
        groups.zip(&self.lengths).enumerate().map(move |(position, (group, &length))| {
            let json;
            (json, text) = text.split_at(length as usize);
            let place = supplied;
            supplied += u8::from(group.maker.is_none());
            Stored { seq: Seq(before.0 + 1 + position as u64), position, place, group, json }
        })
    }
}
