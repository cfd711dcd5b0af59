//! The datagrams of a region, and their authentication.

use std::net::SocketAddrV4;

use ring::hmac;

use super::summary::Summary;
use super::{Member, Ticket};
use crate::event::Micros;
use crate::event::codec::{Decode, Decoded, Decoder, Encode, Malformed, Raw, stored, tagged};
use crate::repair::Stretch;

/// The second is the version.
const MARK: [u8; 2] = [0xfe, 1];
const HEAD_BYTES: usize = MARK.len() + size_of::<u64>();
const TAG_BYTES: usize = 16;

/// So much of a packet is records. The whole is then within 1,400 bytes.
pub(super) const RECORD_BYTES: usize = 1344;

pub(super) enum Body<'a> {
    /// Without `content` it stands for a packet that goes over the connections.
    Data {
        n: u64,
        content: Option<Content<'a>>,
    },
    /// All before `end` have been sent, and nobody needs those before `base`. Each listener answers with a report.
    Beat {
        base: u64,
        end: u64,
        trip: Micros,
    },
    /// A member asks to listen. It has read all before `taken`, and says whether it `hears` the group.
    Knock {
        ticket: Ticket,
        taken: u64,
        hears: bool,
    },
    Place {
        place: Place,
    },
    Placed {
        ticket: Ticket,
        version: u64,
    },
    Report {
        ticket: Ticket,
        summary: Summary,
    },
    Nak {
        missing: Vec<Stretch>,
    },
}

pub(super) struct Content<'a> {
    /// This member has a note for the next packet's number, and must wait for it.
    pub(super) cue: Option<Member>,
    /// Both hold unless it is part of a large record.
    pub(super) begins: bool,
    pub(super) ends: bool,
    pub(super) records: Raw<'a>,
}

/// Where a listener is in its region's tree.
pub(super) struct Place {
    pub(super) ticket: Ticket,
    pub(super) version: u64,
    /// Earlier packets come over its connection.
    pub(super) since: u64,
    /// `None` if it reports to the daemon.
    pub(super) parent: Option<SocketAddrV4>,
    pub(super) children: Vec<(Ticket, SocketAddrV4)>,
    /// Further listeners with which it exchanges packets.
    pub(super) peers: Vec<SocketAddrV4>,
}

stored!(Content<'a> { cue, begins, ends, records });
stored!(Place { ticket, version, since, parent, children, peers });
tagged!(Body<'a> {
    0 => Data { n, content },
    1 => Beat { base, end, trip },
    2 => Knock { ticket, taken, hears },
    3 => Place { place },
    4 => Placed { ticket, version },
    5 => Report { ticket, summary },
    6 => Nak { missing },
});

impl Encode for SocketAddrV4 {
    fn encode(&self, out: &mut Vec<u8>) {
        (self.ip().to_bits(), u32::from(self.port())).encode(out);
    }
}

impl Decode<'_> for SocketAddrV4 {
    fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        let (address, port): (u32, u32) = input.get()?;
        Ok(Self::new(address.into(), port.try_into().map_err(|_| Malformed)?))
    }
}

/// Writes and checks one region's datagrams.
pub(super) struct Seal {
    pub(super) region: u64,
    key: hmac::Key,
}

/// The one that a datagram claims to be of.
pub(super) fn region_of(datagram: &[u8]) -> Option<u64> {
    datagram.strip_prefix(&MARK)?.first_chunk().copied().map(u64::from_be_bytes)
}

/// Of a datagram that has been checked, or has come over the connection.
pub(super) fn body_of(datagram: &[u8]) -> Option<Body<'_>> {
    Decoder::new(datagram.get(HEAD_BYTES..datagram.len().checked_sub(TAG_BYTES)?)?).get().ok()
}

impl Seal {
    pub(super) fn new(region: u64, key: &[u8]) -> Self {
        Self { region, key: hmac::Key::new(hmac::HMAC_SHA256, key) }
    }

    pub(super) fn write(&self, body: &Body<'_>) -> Vec<u8> {
        let records = if let Body::Data { content: Some(content), .. } = body { content.records.0.len() } else { 0 };
        let mut datagram = Vec::with_capacity(records + 56);
        datagram.extend(MARK.into_iter().chain(self.region.to_be_bytes()));
        body.encode(&mut datagram);
        self.sign(datagram)
    }

    pub(super) fn sign(&self, mut datagram: Vec<u8>) -> Vec<u8> {
        let tag = hmac::sign(&self.key, &datagram);
        datagram.extend_from_slice(&tag.as_ref()[..TAG_BYTES]);
        datagram
    }

    /// `None` unless it was written with this region's key.
    pub(super) fn open<'a>(&self, datagram: &'a [u8]) -> Option<Body<'a>> {
        (region_of(datagram)? == self.region).then_some(())?;
        let (text, tag) = datagram.split_last_chunk::<TAG_BYTES>()?;
        let due = *hmac::sign(&self.key, text).as_ref().first_chunk()?;
        // As one number, so that the time does not tell where they differ.
        (u128::from_ne_bytes(due) ^ u128::from_ne_bytes(*tag) == 0).then(|| body_of(datagram))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_packet_fits_and_no_changed_bit_or_other_key_passes() {
        let (seal, records) = (Seal::new(7, b"key"), Raw(&[0; RECORD_BYTES]));
        let content = Some(Content { cue: Some(u64::MAX), begins: true, ends: true, records });
        let mut datagram = seal.write(&Body::Data { n: u64::MAX, content });
        assert!(datagram.len() <= 1400);
        assert!(seal.open(&datagram).is_some() && Seal::new(7, b"other").open(&datagram).is_none());
        for at in 0..datagram.len() {
            datagram[at] ^= 1;
            assert!(seal.open(&datagram).is_none() && seal.open(&datagram[..at]).is_none(), "byte {at}");
            datagram[at] ^= 1;
        }
    }
}
