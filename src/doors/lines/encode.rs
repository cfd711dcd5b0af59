//! Turns what the broker has queued into lines.

use crate::broker::{Content, Item, Label, Run};
use crate::protocol::{Envelope, ErrorCode, Extras, Failure, write_gap};

/// Appends a piece for a stream.
#[inline]
pub(super) fn write_piece(content: &Content, lane_names: &[String], envelope: &mut Envelope, out: &mut Vec<u8>) {
    match content {
        Content::Reply(line) => out.extend_from_slice(line),
        Content::Delivery(label, Item::Gap(gap)) => write_gap(out, &label.id, gap),
        Content::Delivery(label, Item::Run(run))
            if label.meta || label.is_late || run.is_repeat() || run.supplier().origin.is_some() =>
        {
            write_run(label, run, None, lane_names, envelope, out)
        }
        Content::Delivery(label, Item::Run(run)) => {
            envelope.address(&label.id);
            for delivery in run.deliveries() {
                envelope.write(out, delivery.seq, delivery.time, delivery.json);
            }
        }
    }
}

/// Appends deliveries with all their optional parts; `n` counts from `first_n`.
pub(in crate::doors) fn write_run(
    label: &Label,
    run: &Run,
    first_n: Option<u64>,
    lane_names: &[String],
    envelope: &mut Envelope,
    out: &mut Vec<u8>,
) {
    envelope.address(&label.id);
    for (delivery, before) in run.deliveries().zip(0..) {
        let meta = label.meta.then(|| (delivery.supplier, lane_names[delivery.lane.index()].as_str()));
        let extras = Extras {
            n: first_n.map(|n| n + before),
            is_late: label.is_late,
            is_repeat: run.is_repeat(),
            origin: delivery.supplier.origin(),
            meta,
        };
        envelope.write_with(out, delivery.seq, delivery.time, extras, delivery.json);
    }
}

/// The last line for a consumer that asked to be disconnected rather than miss events.
pub(crate) fn overflow() -> Failure {
    Failure::new(ErrorCode::Overflow, r#"a subscription with overflow = "disconnect" has lost events; closing"#)
}
