//! Segments of any bytes, for fuzzing.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::disk::Access;
use super::frame::Frames;
use super::simulated::Simulated;
use super::{Cursor, Disk, Mark, Passage, Record, Summary, names, open, verify};
use crate::event::{Seq, Timestamp};

/// `data` is a frame's kind, its count of events and its body, under sound checksums. Then it is
/// itself the next bytes. Every `seq` of that must be read once, as an event or in a gap.
pub(crate) fn read_forged(data: &[u8]) {
    let &[kind, events, ref body @ ..] = data else { return };
    let (disk, mark, mut frames) = (Simulated::new(0), Mark { seq: Seq(300), time: Timestamp(7) }, Frames::default());
    frames.push(&Record::State([body].into_iter().collect()), mark, false);
    frames.relabel(kind % 13, events % 70);
    frames.push(&Record::Seal, mark, false);
    let segment = [frames.signed(1, 0).expect("it is short"), data].concat();
    disk.open(&names::segment(1, Seq(0)), Access::Create)
        .and_then(|file| file.write(&segment, 0))
        .expect("the disk is sound");
    let Ok(opened) = open(Arc::new(disk), String::new()) else { return };
    let (shelf, mut last) = (opened.shelf, Seq(0));
    let visit = |passage: Passage<'_, '_>| {
        let mut pass = |first: Seq, through| assert_eq!(std::mem::replace(&mut last, through).next(), first);
        match passage {
            Passage::Events { events, before, .. } => events.iter(before).for_each(|event| pass(event.seq, event.seq)),
            Passage::Gap(gap) => pass(gap.first, gap.last),
        }
        ControlFlow::Continue(())
    };
    shelf.read(&mut Cursor::after(Seq(0)), &mut Vec::new(), visit).expect("the disk is sound");
    assert_eq!(last, mark.seq);
    verify(&shelf, drop)
        .and(Summary::of(&shelf))
        .and(shelf.seq_before(Timestamp(5), &mut Vec::new()))
        .expect("the disk is sound");
}
