//! The events in which the daemon tells of its clients, their losses and its reloads.
//!
//! They are made only while something reads `harken`, so otherwise they take no time and no `seq`. Only a
//! cluster's views always are.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::{Value, json};

use super::outlets::{Connection, Loss};
use super::{Broker, CloseReason, Hub};
use crate::engine::{RuleId, RuleSet, Source};
use crate::event::{LaneId, Timestamp};

/// A client that has said nothing is announced after this long, without a name.
const SILENCE: Duration = Duration::from_millis(200);
/// A thread reports losses at most this often.
const LOSS_PERIOD: Duration = Duration::from_secs(1);
const BULLETINS: Source = Source::Rule(RuleId::BULLETIN);

#[derive(Default)]
pub(super) struct Audience {
    has_rules: AtomicBool,
    subscriptions: Arc<()>,
}

/// Counts a subscription in the audience.
pub(super) struct Attention {
    _counted: Arc<()>,
}

impl Audience {
    pub(super) fn follow(&self, rules: &RuleSet) {
        self.has_rules.store(rules.iter().any(|(_, _, sources)| sources.contains(&BULLETINS)), Relaxed);
    }

    pub(super) fn join(&self, from: Option<&[Source]>) -> Option<Attention> {
        reads_bulletins(from).then(|| Attention { _counted: self.subscriptions.clone() })
    }

    pub(super) fn has_subscriptions(&self) -> bool {
        Arc::strong_count(&self.subscriptions) > 1
    }
}

pub(super) fn reads_bulletins(from: Option<&[Source]>) -> bool {
    from.is_some_and(|from| from.contains(&BULLETINS))
}

impl Connection {
    /// The fields that name it in a bulletin.
    pub(super) fn particulars(&self) -> Value {
        let supplier = &self.supplier;
        json!({"connection": self.id, "name": supplier.name, "peer": supplier.peer, "user": supplier.user, "door": self.door})
    }
}

/// An event of the type `harken.KIND`, with the fields of `parts` that are not null.
pub(super) fn compose(kind: &str, time: Timestamp, parts: impl IntoIterator<Item = Value>) -> String {
    let own = json!({"type": format!("harken.{kind}"), "time": String::from_utf8_lossy(&time.text())});
    let tables =
        [own].into_iter().chain(parts).filter_map(|part| if let Value::Object(own) = part { Some(own) } else { None });
    Value::Object(tables.flatten().filter(|(_, value)| !value.is_null()).collect()).to_string()
}

impl Broker {
    pub(super) fn has_audience(&self) -> bool {
        let is_elsewhere = || self.replica.as_ref().is_some_and(|replica| replica.has_audience());
        self.audience.has_rules.load(Relaxed) || self.audience.has_subscriptions() || is_elsewhere()
    }

    /// Publishes what this daemon has seen. `parts` are tables of its fields.
    pub(crate) fn bulletin<const N: usize>(&self, kind: &str, lane: LaneId, parts: impl FnOnce() -> [Value; N]) {
        let is_held = self.storage.as_ref().is_some_and(|storage| storage.log.holds_timers());
        // That every client is lost at a stop is no news.
        if self.has_audience() && !self.is_stopping.load(Relaxed) && !is_held && self.is_serving() {
            let node = self.replica.as_ref().map(|replica| json!({"node": replica.settings.node}));
            let event = compose(kind, Timestamp::now(), parts().into_iter().chain(node));
            self.announce_as(RuleId::BULLETIN, event.as_bytes(), lane);
        }
    }

    /// The same for what every node of a cluster sees at this place in the order. It cannot depend on who reads it there.
    pub(super) fn bulletin_in_order(&self, kind: &str, fields: impl FnOnce() -> Value) {
        if !self.is_node() {
            return self.bulletin(kind, self.lanes.normal(), || [fields()]);
        }
        let now = self.order.lock().clock.now();
        self.announce_here(RuleId::BULLETIN, compose(kind, now.wall, [fields()]).as_bytes(), self.lanes.normal());
    }
}

impl Hub {
    /// Announces a client, unless that has been done.
    pub(super) fn introduce(&self, index: usize) {
        let is_new = |connection: &mut Connection| std::mem::take(&mut connection.awaits_introduction);
        if self.peek(|state| is_new(&mut state.outlets.connections[index])) {
            self.tell_of("client.connected", index, |_| json!({}));
        }
    }

    /// The same if it stays silent.
    pub(super) fn introduce_later(self: &Rc<Self>, index: usize) {
        let id = self.peek(|state| {
            Some(&state.outlets.connections[index]).filter(|own| own.awaits_introduction).map(|own| own.id)
        });
        let Some((id, hub)) = id.filter(|_| self.broker.has_audience()).map(|id| (id, self.clone())) else {
            return;
        };
        self.spawn(async move {
            tokio::time::sleep(SILENCE).await;
            if hub.peek(|state| state.outlets.connections.get(index).is_some_and(|found| found.id == id)) {
                hub.introduce(index);
            }
        });
    }

    pub(super) fn bid_farewell(&self, index: usize, reason: CloseReason) {
        self.introduce(index);
        self.tell_of("client.lost", index, |Connection { traffic, .. }| {
            json!({"reason": reason.name(), "accepted": traffic.accepted, "delivered": traffic.delivered, "lost": traffic.lost})
        });
    }

    fn tell_of(&self, kind: &str, index: usize, more: impl FnOnce(&Connection) -> Value) {
        let lane = self.peek(|state| state.outlets.connections[index].home);
        self.broker.bulletin(kind, lane, || {
            self.peek(|state| {
                let connection = &state.outlets.connections[index];
                [connection.particulars(), json!({"lane": self.broker.lane_names[lane.index()]}), more(connection)]
            })
        });
    }

    /// Never returns.
    pub(crate) async fn report_losses(&self) {
        loop {
            self.shared().has_losses.notified().await;
            for (owner, Loss { particulars, lane, lost, reason }) in
                self.peek(|state| std::mem::take(&mut state.outlets.losses))
            {
                let (name, id) = (&self.broker.lane_names[lane.index()], owner.as_ref().map(|own| &*own.1));
                let details = json!({"subscription": id, "lane": name, "reason": reason, "lost": Some(lost).filter(|&lost| lost > 0)});
                self.broker.bulletin("gap", lane, || [particulars, details]);
                self.take_turns().await;
            }
            tokio::time::sleep(LOSS_PERIOD).await;
        }
    }
}
