//! The event that reports what an action has not done.
//!
//! Only what names `harken` in its `from` gets it, or a rule's output that stems from it. Failing at
//! such an event is not reported again, so there can be no loop.

use serde_json::{Value, json};

use super::brief::Brief;
use super::load::Load;
use crate::event::{EventBuffer, EventLimits, Timestamp};
use crate::protocol::Gap;

const TYPE: &str = "harken.action.failed";
const TRUNCATED: &[u8] = br#","truncated":true"#;

fn event(brief: &Brief, mut details: Value) -> Vec<u8> {
    let time = String::from_utf8_lossy(&Timestamp::now().text()).into_owned();
    let mut event = json!({"type": TYPE, "time": time, "action": brief.action.name});
    event.as_object_mut().zip(details.as_object_mut()).into_iter().for_each(|(own, more)| own.append(more));
    event.to_string().into_bytes()
}

/// For events that it never got. `None` if failures may have been among them.
pub(super) fn of_gap(brief: &Brief, gap: &Gap) -> Option<Vec<u8>> {
    let Gap { lost, first, last, reason } = gap;
    let details = json!({"error": "events were lost before their turn", "reason": reason, "first": first, "last": last, "count": lost});
    brief.echoes.is_none().then(|| event(brief, details))
}

/// `None` if all of `load` stems from failures.
pub(super) fn of_load(
    brief: &Brief,
    load: &Load,
    (cause, attempts): (&str, u32),
    limits: EventLimits,
) -> Option<Vec<u8>> {
    let mut scanned = EventBuffer::default();
    let mut is_echo = |json: &[u8]| {
        scanned.clear();
        brief.echoes.as_ref().filter(|_| scanned.push(json, EventLimits::NONE).is_ok()).is_some_and(|rules| {
            match scanned.get(0).string("rule") {
                Some(rule) => rules.contains(&rule),
                None => scanned.get(0).string("type").is_some_and(|kind| kind == TYPE),
            }
        })
    };
    if load.deliveries().all(|delivery| is_echo(delivery.json)) {
        return None;
    }
    let (first, last) = load.range();
    let details = json!({
        "error": cause, "attempts": attempts, "idempotency_key": brief.key(load),
        "first": first, "last": last, "count": load.count(),
    });
    let mut json = event(brief, details);
    json.pop();
    json.extend_from_slice(br#","events":["#);
    let mut carried = 0;
    for delivery in load.deliveries() {
        let bytes = limits.bytes.saturating_sub(json.len() + TRUNCATED.len() + b",]}".len());
        scanned.clear();
        if scanned.push(delivery.json, EventLimits { bytes, depth: limits.depth.saturating_sub(2).max(1) }).is_err() {
            break;
        }
        json.extend((carried > 0).then_some(b','));
        json.extend_from_slice(delivery.json);
        carried += 1;
    }
    json.push(b']');
    json.extend_from_slice(if carried < load.count() { TRUNCATED } else { b"" });
    json.push(b'}');
    Some(json)
}
