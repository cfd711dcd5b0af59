//! Writes a session's output to a stream.

use std::io;
use std::task::{Context, Poll};

use socket2::Socket;

use super::encode::write_piece;
use crate::broker::Session;
use crate::doors::desk::Desk;
use crate::sys::Watched;

/// A write takes pieces until it is this large.
const WRITE_BYTES: usize = 120 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Written {
    Nothing,
    /// All that there was, or all that the socket took.
    Something,
    /// A turn's worth, and there is more.
    Part,
}

#[derive(Default)]
pub(super) struct Writer {
    /// The rest of a line that the socket took only part of. Whole lines go back to their queues,
    /// where they are bounded and can be shed.
    unsent: Vec<u8>,
    is_full: bool,
}

/// How much of `bytes` the socket took.
fn send(socket: &Socket, bytes: &[u8]) -> io::Result<usize> {
    match socket.send_with_flags(bytes, libc::MSG_NOSIGNAL) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        outcome => outcome,
    }
}

impl Writer {
    pub(super) fn is_done(&self, session: &Session) -> bool {
        self.unsent.is_empty() && !session.has_output()
    }

    /// Has the next round try the socket, whatever was last known of it.
    pub(super) fn retry(&mut self) {
        self.is_full = false;
    }

    /// If the socket is full, the task is woken when it no longer is.
    pub(super) fn write(
        &mut self,
        socket: &Watched<Socket>,
        session: &Session,
        desk: &mut Desk,
        context: &mut Context<'_>,
    ) -> io::Result<Written> {
        if self.is_done(session) || (self.is_full && socket.poll_write_ready(context)?.is_pending()) {
            return Ok(Written::Nothing);
        }
        let outcome = self.round(socket.get_ref(), session, desk);
        session.end_round(self.is_full, self.unsent.len());
        outcome?;
        if !self.is_full {
            return Ok(if session.has_output() { Written::Part } else { Written::Something });
        }
        while let Poll::Ready(mut ready) = socket.poll_write_ready(context)? {
            // That state cannot be cleared. The next write will fail.
            if ready.ready().is_write_closed() {
                return Ok(Written::Part);
            }
            ready.clear_ready();
        }
        Ok(Written::Something)
    }

    fn round(&mut self, socket: &Socket, session: &Session, desk: &mut Desk) -> io::Result<()> {
        if !self.unsent.is_empty() {
            self.unsent = self.unsent[send(socket, &self.unsent)?..].to_vec();
        }
        self.is_full = !self.unsent.is_empty();
        let mut allowed = session.begin_round();
        while !self.is_full && allowed > 0 {
            desk.written.clear();
            desk.written.shrink_to(2 * WRITE_BYTES);
            while allowed > 0 && desk.written.len() < WRITE_BYTES {
                let Some(piece) = session.take() else {
                    allowed = 0;
                    break;
                };
                allowed -= 1;
                let start = desk.written.len();
                write_piece(&piece.content, &session.hub.broker.lane_names, &mut desk.envelope, &mut desk.written);
                desk.pieces.push((start, piece));
            }
            if !desk.written.is_empty() {
                let sent = send(socket, &desk.written);
                self.return_unsent(*sent.as_ref().unwrap_or(&0), session, desk);
                sent?;
            }
        }
        Ok(())
    }

    fn return_unsent(&mut self, sent: usize, session: &Session, Desk { written, pieces, .. }: &mut Desk) {
        self.is_full = sent < written.len();
        if self.is_full {
            let mid_line = sent > 0 && written[sent - 1] != b'\n';
            let end = memchr::memchr(b'\n', &written[sent..]).filter(|_| mid_line).map_or(sent, |at| sent + at + 1);
            self.unsent = written[sent..end].to_vec();
            while let Some((start, piece)) = pieces.pop() {
                let lines = memchr::memchr_iter(b'\n', &written[start.min(end)..end]).count();
                piece.skip(lines).into_iter().for_each(|rest| session.put_back(rest));
                if start <= end {
                    break;
                }
            }
        }
        pieces.clear();
    }
}
