//! The journal as a consumer reads it: events in order, and a gap for each number that is not there.

use std::io;
use std::ops::ControlFlow;

use super::scan::Scan;
use super::shelf::{Halt, Segment};
use super::{Events, Mark, Place, Record, Shelf, Step};
use crate::event::{Seq, Timestamp};
use crate::protocol::{Gap, GapReason};

/// A search reads on from this near.
const NEAR_BYTES: u64 = 32 << 10;

/// How far a reader has got. It holds no file open.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor {
    pub(crate) after: Seq,
    place: Option<Place>,
}

pub(crate) enum Passage<'a, 'b> {
    /// They follow `before`. Those up to `after` are not asked for.
    Events {
        events: &'a Events<'b>,
        before: Seq,
        after: Seq,
    },
    Gap(Gap),
}

impl Cursor {
    pub(crate) fn after(after: Seq) -> Self {
        Self { after, place: None }
    }

    /// The gap, if it has yet to pass `last`.
    fn skip_to<'a, 'b>(&mut self, last: Seq, reason: GapReason) -> Option<Passage<'a, 'b>> {
        let first = self.after.next();
        self.after = self.after.max(last);
        (first <= last).then_some(Passage::Gap(Gap { lost: None, first, last, reason }))
    }
}

impl Shelf {
    /// A place near the first frame whose mark is not `early`, and not after it.
    fn locate(&self, is_early: impl Fn(Mark) -> bool, buffer: &mut Vec<u8>) -> io::Result<Place> {
        let segment: Segment = {
            let segments = &self.contents.lock().segments;
            segments[segments.partition_point(|segment| is_early(segment.after)).saturating_sub(1)]
        };
        let (mut low, mut high) = (0, segment.bytes);
        let file = self.open(&segment.name())?;
        while let Some(file) = file.as_deref().filter(|_| high - low > NEAR_BYTES) {
            let middle = low.midpoint(high);
            let mut scan = Scan::new(file, segment.number, middle..high, buffer);
            match scan.seek_head()? {
                Some(head) if is_early(head.mark) => low = scan.offset,
                _ => high = middle,
            }
        }
        Ok(Place { number: segment.number, offset: low })
    }

    /// A place from which a [walk](Self::walk) soon comes to the event after `seq`.
    pub(crate) fn place_before(&self, seq: Seq) -> io::Result<Place> {
        self.locate(|mark| mark.seq < seq, &mut Vec::new())
    }

    /// Shows `visit` what follows `cursor`, until it has had enough or all that is on disk.
    pub(crate) fn read(
        &self,
        cursor: &mut Cursor,
        buffer: &mut Vec<u8>,
        mut visit: impl FnMut(Passage<'_, '_>) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut show = |passage: Option<Passage<'_, '_>>| passage.is_some_and(|passage| visit(passage).is_break());
        loop {
            let (first, last) = (self.first(), self.mark().seq);
            if show(cursor.skip_to(first.after.seq, GapReason::Retention)) {
                return Ok(());
            }
            let (after, known) = (cursor.after, cursor.place.filter(|place| place.number >= first.number));
            let mut place = known.map_or_else(|| self.locate(|mark| mark.seq <= after, buffer), Ok)?;
            if self.first().number != first.number {
                continue;
            }
            let halt = self.walk(&mut place, buffer, |step| {
                let Step::Record(head, record) = step else { return ControlFlow::Continue(()) };
                let before = if let Record::Start { before, .. } = record { before } else { head.before() };
                let mut is_enough = show(cursor.skip_to(before, GapReason::Damaged));
                is_enough |= match &record {
                    Record::Events(events) if cursor.after < head.mark.seq => {
                        let after = std::mem::replace(&mut cursor.after, head.mark.seq);
                        show(Some(Passage::Events { events, before, after }))
                    }
                    _ => show(cursor.skip_to(head.mark.seq, GapReason::Crash)),
                };
                if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            cursor.place = Some(place);
            match halt? {
                Halt::Overtaken => {}
                Halt::Asked => return Ok(()),
                Halt::End => {
                    show(cursor.skip_to(last, GapReason::Damaged));
                    return Ok(());
                }
            }
        }
    }

    /// The `seq` after which the events that arrived from `time` on begin. It is 0 if retention
    /// may have removed some of them.
    pub(crate) fn seq_before(&self, time: Timestamp, buffer: &mut Vec<u8>) -> io::Result<Seq> {
        let mut place = self.locate(|mark| mark.time < time, buffer)?;
        let start = self.segment_from(place.number).map(|segment| segment.after).filter(|start| start.time < time);
        let mut found = start.map_or(Seq(0), |start| start.seq);
        let halt = self.walk(&mut place, buffer, |step| match step {
            Step::Record(head, _) if head.mark.time < time => {
                found = head.mark.seq;
                ControlFlow::Continue(())
            }
            Step::Record(head, Record::Events(events)) => {
                found = events
                    .iter(head.before())
                    .take_while(|event| event.group.time < time)
                    .last()
                    .map_or(found, |event| event.seq);
                ControlFlow::Break(())
            }
            Step::Record(..) => ControlFlow::Break(()),
            Step::Damage(_) => ControlFlow::Continue(()),
        })?;
        Ok(if halt == Halt::Overtaken { Seq(0) } else { found })
    }
}
