//! The buffers that all connections on a thread share, so that an idle one holds none.

use std::cell::RefCell;

use jiff::tz::TimeZone;

use crate::broker::{Hub, Piece, SLICE_BYTES};
use crate::engine::SLICE_EVENTS;
use crate::event::syslog::{SyslogParser, Years};
use crate::event::{Context, EventBuffer, EventLimits, Supplier, Timestamp};
use crate::ingest::{Extraction, Intake, Refusal};
use crate::protocol::Envelope;

/// The most that one connection reads before others get a turn. It holds any datagram.
const READ_BYTES: usize = 128 << 10;

/// Nothing on it outlasts a `with_desk`.
pub(super) struct Desk {
    pub(super) read: Box<[u8]>,
    pub(super) tray: Tray,
    pub(super) written: Vec<u8>,
    /// The pieces in `written`, each with the offset at which it begins.
    pub(super) pieces: Vec<(usize, Piece)>,
    pub(super) envelope: Envelope,
}

/// Collects one supplier's events into a slice.
pub(super) struct Tray {
    pub(super) events: EventBuffer,
    intake: Intake,
    syslog: SyslogParser,
    json: Vec<u8>,
}

thread_local! {
    static DESK: RefCell<Option<Desk>> = const { RefCell::new(None) };
}

/// Prepares the calling thread to serve connections.
pub(crate) fn furnish(limits: EventLimits, extractions: Vec<Extraction>, zone: TimeZone) {
    let syslog = SyslogParser::new(zone, Years::NearNow);
    let tray =
        Tray { events: EventBuffer::default(), intake: Intake::new(limits, extractions), syslog, json: Vec::new() };
    let (written, pieces, envelope) = Default::default();
    DESK.set(Some(Desk { read: vec![0; READ_BYTES].into(), tray, written, pieces, envelope }));
}

pub(super) fn with_desk<T>(work: impl FnOnce(&mut Desk) -> T) -> T {
    DESK.with_borrow_mut(|desk| work(desk.as_mut().expect("lane threads are furnished")))
}

/// The thread that reads an event, and who sent it.
pub(super) type Origin<'a> = (&'a Hub, &'a Supplier);

/// What extraction can know of an event that is not yet numbered.
fn arrival((hub, supplier): Origin<'_>) -> Context<'_> {
    Context { lane: hub.lane, lane_name: hub.lane_name(), supplier, ..Context::NONE }
}

impl Tray {
    #[inline]
    pub(super) fn add_json(&mut self, json: &[u8], origin: Origin<'_>) -> Result<(), Refusal> {
        self.intake.accept(json, || arrival(origin), &mut self.events)
    }

    /// A blank message is no event.
    pub(super) fn add_syslog(&mut self, message: &[u8], now: Timestamp, origin: Origin<'_>) -> Result<(), Refusal> {
        if message.iter().all(|&byte| byte.is_ascii_whitespace() || byte == 0) {
            return Ok(());
        }
        self.json.clear();
        self.syslog.write_event(message, now, &mut self.json);
        self.intake.accept(&self.json, || arrival(origin), &mut self.events)
    }

    /// Whether the slice must be submitted before more is added.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.events.len() == SLICE_EVENTS || self.events.text_bytes() >= SLICE_BYTES
    }
}
