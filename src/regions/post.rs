//! What waits for each member's connection.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::note::Blob;
use super::packing::Packet;
use super::{Member, Note};

enum Letter {
    Note(Box<Note>),
    Packet(Arc<Packet>),
}

#[derive(Default)]
struct Outbox {
    letters: VecDeque<Letter>,
    /// Of its packets.
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Post {
    outboxes: BTreeMap<Member, Outbox>,
    /// The most that one keeps of packets.
    pub(super) bound: usize,
    /// Those that had nothing, and now have.
    pub(super) woken: Vec<Member>,
    /// Packets that connections have taken.
    pub(super) carried: u64,
}

/// A skip takes the place of one right before it.
fn append(letters: &mut VecDeque<Letter>, mut note: Note) {
    if let (Note::Skip { n, seq }, Some(Letter::Note(last))) = (&mut note, letters.back())
        && let Note::Skip { n: earlier_n, seq: earlier_seq } = **last
    {
        (*n, *seq) = (earlier_n.max(*n), earlier_seq.max(*seq));
        letters.pop_back();
    }
    letters.push_back(Letter::Note(Box::new(note)));
}

impl Outbox {
    /// Puts skips in place of the oldest packets.
    fn trim(&mut self, most: usize) {
        let mut kept = VecDeque::new();
        while self.bytes > most {
            match self.letters.pop_front().expect("it has packets") {
                Letter::Note(note) => append(&mut kept, *note),
                Letter::Packet(packet) => {
                    self.bytes -= packet.bytes();
                    append(&mut kept, Note::Skip { n: packet.n + 1, seq: packet.seq });
                }
            }
        }
        kept.into_iter().rev().for_each(|letter| self.letters.push_front(letter));
    }
}

impl Post {
    fn outbox(&mut self, member: Member) -> &mut Outbox {
        let outbox = self.outboxes.entry(member).or_default();
        self.woken.extend(outbox.letters.is_empty().then_some(member));
        outbox
    }

    pub(super) fn tell(&mut self, member: Member, note: Note) {
        append(&mut self.outbox(member).letters, note);
    }

    pub(super) fn carry(&mut self, member: Member, packet: &Arc<Packet>) {
        let (bound, outbox) = (self.bound, self.outbox(member));
        outbox.bytes += packet.bytes();
        outbox.letters.push_back(Letter::Packet(packet.clone()));
        if outbox.bytes > bound {
            outbox.trim(bound / 8 * 7);
        }
    }

    /// Follows a lower bound.
    pub(super) fn trim(&mut self) {
        self.outboxes.values_mut().for_each(|outbox| outbox.trim(self.bound));
    }

    pub(super) fn take(&mut self, member: Member) -> Option<Note> {
        let outbox = self.outboxes.get_mut(&member)?;
        let Some(letter) = outbox.letters.pop_front() else {
            outbox.letters.shrink_to(64);
            return None;
        };
        Some(match letter {
            Letter::Note(note) => *note,
            Letter::Packet(packet) => {
                (outbox.bytes, self.carried) = (outbox.bytes - packet.bytes(), self.carried + 1);
                Note::Packet { data: Blob(packet.datagram.clone()) }
            }
        })
    }

    pub(super) fn forget(&mut self, member: Member) {
        self.outboxes.remove(&member);
    }
}
