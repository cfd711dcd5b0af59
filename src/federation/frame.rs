//! What a link's connection carries after `LINK`. `docs/link-format.md` describes it.

use smallvec::SmallVec;

use super::routes::{Advert, Versions};
use crate::engine::SLICE_EVENTS;
use crate::event::codec::{Decoded, Decoder, Encode, Raw, ensure, stored, tagged};
use crate::event::{Sender, Seq, SiteId};

const LENGTH_BYTES: usize = 4;

/// Each event with the amount by which its `seq` at its origin exceeds that of the one before, or else 0.
pub(super) type Events<'a> = SmallVec<[(u64, Raw<'a>); SLICE_EVENTS]>;

/// Each `through` is a `seq` of the end that sends events: up to it, all that is wanted has been sent.
pub(super) enum Frame<'a> {
    /// The first from an end that receives: how far it has got with this site.
    Resume {
        after: Option<Seq>,
    },
    Wants {
        adverts: Vec<Advert>,
        withdrawn: Vec<SiteId>,
    },
    Heeded {
        versions: Versions,
    },
    Begin {
        through: Seq,
    },
    /// It holds for the events that follow.
    Heading {
        heading: Heading<'a>,
    },
    Events {
        through: Seq,
        events: Box<Events<'a>>,
    },
    /// Events that `site` had, or should have had, are lost.
    Gap {
        through: Seq,
        id: u64,
        site: &'a str,
    },
    Beat {
        through: Seq,
    },
    Ack {
        through: Seq,
    },
    Refusal {
        message: &'a str,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Heading<'a> {
    pub(super) site: SiteId,
    pub(super) lane: &'a str,
    /// It has an origin, and no user.
    pub(super) sender: Sender<'a>,
    pub(super) generation: u8,
    pub(super) is_narrowed: bool,
}

stored!(Heading<'a> { site, lane, sender, generation, is_narrowed });
tagged!(Frame<'a> {
    0 => Resume { after },
    1 => Wants { adverts, withdrawn },
    2 => Heeded { versions },
    3 => Begin { through },
    4 => Heading { heading },
    5 => Events { through, events },
    6 => Gap { through, id, site },
    7 => Beat { through },
    8 => Ack { through },
    9 => Refusal { message },
});

impl<'a> Frame<'a> {
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let start = out.len() + LENGTH_BYTES;
        out.resize(start, 0);
        self.encode(out);
        let length = (out.len() - start) as u32;
        out[start - LENGTH_BYTES..start].copy_from_slice(&length.to_be_bytes());
    }

    /// That of the frame with which `input` begins, if it shows that.
    pub(super) fn length(input: &[u8]) -> Option<usize> {
        input.first_chunk().map(|length| LENGTH_BYTES + u32::from_be_bytes(*length) as usize)
    }

    /// `frame` has its [length](Self::length).
    pub(super) fn read(frame: &'a [u8]) -> Decoded<Self> {
        let frame = Decoder::new(&frame[LENGTH_BYTES..]).get()?;
        let is_short = |text: Option<&str>| text.is_none_or(|text| text.len() <= usize::from(u16::MAX));
        ensure(match &frame {
            Self::Heading { heading: Heading { lane, sender, .. } } => {
                sender.origin.is_some()
                    && [Some(*lane), sender.name, sender.peer, sender.origin].into_iter().all(is_short)
            }
            Self::Gap { site, .. } => is_short(Some(site)),
            Self::Events { events, .. } => {
                let last = events.iter().try_fold(0_u64, |seq, event| seq.checked_add(event.0).filter(|_| event.0 > 0));
                events.len() <= SLICE_EVENTS && last.is_some_and(|last| last < 1 << 62)
            }
            _ => true,
        })?;
        Ok(frame)
    }
}

/// Any bytes are refused, or are a frame that can be written and read again.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(body: &[u8]) {
    let (mut first, mut second) = (Vec::new(), Vec::new());
    if let Ok(frame) = Frame::read(&[&[0; LENGTH_BYTES], body].concat()) {
        frame.write(&mut first);
        assert_eq!(Frame::length(&first), Some(first.len()));
        Frame::read(&first).unwrap_or_else(|_| panic!("its own frame is refused")).write(&mut second);
        assert_eq!(first, second);
    }
}
