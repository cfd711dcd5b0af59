//! The datagrams of a reliable session. `docs/udp.md` describes them.

use super::Stretch;
use crate::event::Micros;
use crate::event::codec::{Decoder, Encode, Raw, tagged};

/// No line begins with the first, which is in no UTF-8. The second is the version.
const MARK: [u8; 2] = [0xff, 1];

pub(crate) struct Packet<'a> {
    /// The client draws it.
    pub(crate) session: u64,
    pub(crate) body: Body<'a>,
}

pub(crate) enum Body<'a> {
    Open {
        cookie: &'a str,
    },
    /// `stamp` is the sender's time.
    Data {
        n: u64,
        stamp: Micros,
        bytes: Raw<'a>,
    },
    /// All before `next` have been sent.
    Beat {
        next: u64,
        stamp: Micros,
    },
    /// All before `end` have come, but for those that are `missing`. There is room for those before `limit`.
    Nak {
        end: u64,
        limit: u64,
        echo: Option<Micros>,
        missing: Vec<Stretch>,
    },
    Close {},
}

tagged!(Body<'a> {
    0 => Open { cookie },
    1 => Data { n, stamp, bytes },
    2 => Beat { next, stamp },
    3 => Nak { end, limit, echo, missing },
    4 => Close {},
});

impl<'a> Packet<'a> {
    pub(crate) fn is_meant(datagram: &[u8]) -> bool {
        datagram.starts_with(&MARK)
    }

    pub(crate) fn read(datagram: &'a [u8]) -> Option<Self> {
        let (session, body) = datagram.strip_prefix(&MARK)?.split_first_chunk()?;
        Some(Self { session: u64::from_be_bytes(*session), body: Decoder::new(body).get().ok()? })
    }

    /// Replaces what `out` has.
    pub(crate) fn write<'b>(&self, out: &'b mut Vec<u8>) -> &'b [u8] {
        out.clear();
        out.extend(MARK.into_iter().chain(self.session.to_be_bytes()));
        self.body.encode(out);
        out
    }
}
