//! Messages that the program has yet to take.

use std::collections::VecDeque;

use super::bookmarks::{Bookmark, Bookmarks};
use super::{ClientError, Message};

/// What may pile up while the program waits for something else.
const MAX_UNREAD_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(super) struct Arrivals {
    messages: VecDeque<Message>,
    bytes: usize,
    /// For a client that resumes.
    pub(super) bookmarks: Option<Box<Bookmarks>>,
}

impl Arrivals {
    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(super) fn pop(&mut self) -> Option<Message> {
        self.messages.pop_front().inspect(|message| self.bytes -= message.bytes())
    }

    pub(super) fn tell(&mut self, message: Message) -> Result<(), ClientError> {
        self.push(message);
        self.check_room()
    }

    pub(super) fn bookmark(&mut self, id: &str) -> Option<&mut Bookmark> {
        self.bookmarks.as_mut()?.get(id)
    }

    /// Takes note of the reply to a command.
    pub(super) fn answered(&mut self, verb: &str, line: &[u8], has_journal: bool) {
        let told = self.bookmarks.as_mut().map(|bookmarks| bookmarks.answered(verb, line, has_journal));
        told.into_iter().flatten().for_each(|message| self.add(message));
    }

    /// Notes that the program is done with a subscription up to `seq`. Tells whether to send that now.
    pub(super) fn acknowledge(&mut self, id: &str, seq: u64) -> bool {
        let is_covered = |message: &Message| match message {
            Message::Delivery(delivery) => &*delivery.sub == id && delivery.seq <= seq,
            _ => false,
        };
        let mark = self.bookmarks.as_mut().and_then(|bookmarks| bookmarks.get(id));
        mark.is_none_or(|mark| mark.acknowledge(seq, || self.messages.iter().any(is_covered)))
    }

    /// Puts before its own messages those that an earlier connection has left.
    pub(super) fn follow(&mut self, earlier: &mut Self) {
        earlier.messages.append(&mut self.messages);
        self.messages = std::mem::take(&mut earlier.messages);
        self.bytes += std::mem::take(&mut earlier.bytes);
        if let Some((new, old)) = self.bookmarks.as_mut().zip(earlier.bookmarks.as_ref()) {
            new.inherit(old);
        }
    }

    fn push(&mut self, mut message: Message) {
        if self.bookmarks.as_mut().is_none_or(|bookmarks| bookmarks.review(&mut message)) {
            self.add(message);
        }
    }

    /// For a message of the client's own.
    pub(super) fn add(&mut self, message: Message) {
        self.bytes += message.bytes();
        self.messages.push_back(message);
    }

    fn check_room(&self) -> Result<(), ClientError> {
        if self.bytes > MAX_UNREAD_BYTES { Err(ClientError::Unread) } else { Ok(()) }
    }
}
