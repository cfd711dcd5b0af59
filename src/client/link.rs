//! What joins a client to its daemon: a socket, or a pipe within the process.

use bytes::Bytes;

use super::channel::Channel;
use super::pipe::Pipe;
use super::{ClientError, Message};

pub(super) enum Link {
    Socket(Channel),
    Pipe(Pipe),
}

/// The next thing that the daemon has said.
pub(super) enum Read {
    /// Trimmed, and not blank.
    Line(Bytes),
    Message(Message),
}

impl Link {
    pub(super) fn has_output(&self) -> bool {
        match self {
            Self::Socket(channel) => channel.has_output(),
            Self::Pipe(pipe) => pipe.has_output(),
        }
    }

    /// Queues one line, and tells how much is queued.
    #[inline]
    pub(super) fn queue(&mut self, parts: &[&[u8]]) -> usize {
        match self {
            Self::Socket(channel) => channel.queue(parts),
            Self::Pipe(pipe) => pipe.queue(parts),
        }
    }

    /// Waits until something has been read or written. Safe to cancel.
    pub(super) async fn exchange(&mut self) -> Result<(), ClientError> {
        match self {
            Self::Socket(channel) => channel.exchange().await,
            Self::Pipe(pipe) => pipe.exchange().await,
        }
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<Read> {
        match self {
            Self::Socket(channel) => channel.next_line().map(Read::Line),
            Self::Pipe(pipe) => pipe.next(),
        }
    }
}
