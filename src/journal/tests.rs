//! Tails, damage, searches and retention, on a disk in memory.

use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::smallvec;

use super::simulated::Simulated;
use super::*;
use crate::config::Retention;
use crate::event::codec::Raw;
use crate::event::{Micros, Moment, Seq, Timestamp};
use crate::protocol::GapReason;

const FIRST: &str = "0000000001-0.segment";

fn opened(disk: &Simulated) -> Opened {
    open(Arc::new(disk.clone()), "new".to_owned()).unwrap()
}

/// One event, which is its `seq` and arrives at ten times that.
fn push(appender: &mut Appender, is_continued: bool) {
    let seq = appender.mark().seq.next();
    let (text, time) = (format!(r#"{{"n":{}}}"#, seq.0), Timestamp(10 * seq.0 as i64));
    let (groups, lengths) =
        (smallvec![Group { count: 1, time, lane: "normal", maker: None }], smallvec![text.len() as u32]);
    let events = Events {
        trail: None,
        clock: Moment::default(),
        sender: Default::default(),
        taken: None,
        groups,
        outputs: smallvec![],
        lengths,
        text: Raw(text.as_bytes()),
    };
    appender.push_to(Mark { seq, time }, &Record::Events(Box::new(events)), is_continued);
}

fn commit(appender: &mut Appender, events: usize) {
    (0..events).for_each(|_| push(appender, false));
    appender.commit().unwrap();
    appender.seal();
}

/// Every `seq` after `after`, with the reason if it lies in a gap.
fn read(shelf: &Shelf, after: u64) -> Vec<(u64, Option<GapReason>)> {
    let mut found = Vec::new();
    let visit = |passage: Passage<'_, '_>| {
        match passage {
            Passage::Gap(gap) => found.extend((gap.first.0..=gap.last.0).map(|seq| (seq, Some(gap.reason)))),
            Passage::Events { events, before, after } => {
                found.extend(events.iter(before).filter(|event| event.seq > after).map(|event| {
                    assert_eq!(event.json, format!(r#"{{"n":{}}}"#, event.seq.0).as_bytes());
                    (event.seq.0, None)
                }))
            }
        }
        ControlFlow::Continue(())
    };
    shelf.read(&mut Cursor::after(Seq(after)), &mut Vec::new(), visit).unwrap();
    assert!(found.iter().map(|found| found.0).eq(after + 1..=shelf.mark().seq.0), "{found:?}");
    found
}

fn gaps(shelf: &Shelf) -> Vec<(u64, GapReason)> {
    read(shelf, 0).into_iter().filter_map(|(seq, reason)| Some((seq, reason?))).collect()
}

fn faults(shelf: &Shelf) -> Vec<String> {
    let mut faults = Vec::new();
    verify(shelf, |fault| faults.push(fault)).unwrap();
    faults
}

#[test]
fn a_tail_that_is_torn_anywhere_is_cut_back_to_a_whole_visit() {
    let write = || {
        let disk = Simulated::new(0);
        let mut appender = opened(&disk).appender;
        commit(&mut appender, 2);
        [true, true, false, true, false].into_iter().for_each(|is_continued| push(&mut appender, is_continued));
        appender.commit().unwrap();
        disk
    };
    let (length, mut ends) = (write().state().file(FIRST).len(), Vec::new());
    for kept in 0..=length {
        let disk = write();
        disk.state().file(FIRST).truncate(kept);
        let Opened { shelf, mut appender } = opened(&disk);
        ends.push(shelf.mark().seq.0);
        commit(&mut appender, 1);
        assert_eq!((gaps(&shelf), faults(&shelf)), (vec![], vec![]), "at {kept}");
    }
    ends.dedup();
    assert_eq!(ends, [0, 1, 2, 5, 7]);
}

#[test]
fn a_changed_byte_costs_at_most_its_own_record_and_is_always_reported() {
    let write = || {
        let disk = Simulated::new(0);
        commit(&mut opened(&disk).appender, 5);
        disk
    };
    let (length, mut lost) = (write().state().file(FIRST).len(), Vec::new());
    // A changed seal at the very end is a torn tail, and holds no event.
    for at in 0..length - frame::HEAD_BYTES {
        let disk = write();
        disk.state().file(FIRST)[at] ^= 0x10;
        let shelf = opened(&disk).shelf;
        assert!(shelf.mark().seq == Seq(5) && faults(&shelf)[0].contains("is damaged from byte"), "at {at}");
        lost.push(gaps(&shelf));
    }
    lost.dedup();
    assert_eq!(lost, Vec::from_iter([vec![]].into_iter().chain((1..=5).map(|seq| vec![(seq, GapReason::Damaged)]))));
}

#[test]
fn a_frame_that_has_strayed_and_a_segment_that_is_missing_are_gaps() {
    let disk = Simulated::new(0);
    let mut appender = opened(&disk).appender;
    for _ in 0..3 {
        commit(&mut appender, 2);
        appender.roll().unwrap();
    }
    let second = disk.state().file("0000000002-2.segment").clone();
    *disk.state().file(FIRST) = second;
    disk.remove("0000000003-4.segment").unwrap();
    let Opened { shelf, mut appender } = opened(&disk);
    commit(&mut appender, 1);
    assert_eq!(gaps(&shelf), [1, 2, 5, 6].map(|seq| (seq, GapReason::Damaged)));
    assert!(faults(&shelf).contains(&"segment 3 is missing".to_owned()));
}

#[test]
fn any_seq_and_any_time_is_found_and_retention_leaves_a_gap() {
    let Opened { shelf, mut appender } = opened(&Simulated::new(0));
    for _ in 0..3 {
        commit(&mut appender, 2000);
        appender.roll().unwrap();
    }
    let seq_before = |time| shelf.seq_before(Timestamp(time), &mut Vec::new()).unwrap().0;
    for seq in [0, 1, 777, 1999, 2000, 2001, 4321, 5999, 6000] {
        assert!(read(&shelf, seq).iter().all(|found| found.1.is_none()));
        assert_eq!([0, 1, 10].map(|later| seq_before(10 * seq as i64 + later)), [seq.saturating_sub(1), seq, seq]);
    }
    let prune = |needed, now| {
        shelf.prune(Retention { max_bytes: 1 << 30, max_age: Micros(5) }, 0, needed, Timestamp(now)).unwrap()
    };
    assert_eq!((prune(4, 20_004), prune(1, 99_999), gaps(&shelf)), (Some(Timestamp(20_005)), None, vec![]));
    assert_eq!(prune(4, 20_005), Some(Timestamp(40_005)));
    assert_eq!(gaps(&shelf), Vec::from_iter((1..=2000).map(|seq| (seq, GapReason::Retention))));
    assert_eq!([20_000, 20_001].map(seq_before), [0, 2000]);
    shelf.prune(Retention { max_bytes: shelf.size_from(3).1, max_age: Micros(1 << 40) }, 0, 4, Timestamp(0)).unwrap();
    assert_eq!(shelf.beginning(), (3, Seq(4000)));
}

#[test]
fn a_segment_of_a_newer_format_is_refused_though_the_folder_does_not_say_so() {
    let disk = Simulated::new(0);
    let mut frames = frame::Frames::default();
    frames.push(&Record::Header { format: FORMAT + 1 }, Mark::default(), false);
    disk.open(FIRST, disk::Access::Create).unwrap().write(frames.signed(1, 0).unwrap(), 0).unwrap();
    assert!(
        matches!(open(Arc::new(disk.clone()), String::new()), Err(OpenError::Newer(format)) if format == FORMAT + 1)
    );
    assert_eq!(disk.list().unwrap(), [FIRST]);
}
