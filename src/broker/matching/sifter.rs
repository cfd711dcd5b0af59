//! Runs one subscription's filter over events that have passed: history, and current values.

use std::sync::Arc;

use super::subscriber::Finish;
use crate::broker::Broker;
use crate::broker::record::{Batch, Record, Run};
use crate::engine::{Filter, Source, first_positions};
use crate::event::{Context, EventBuffer, EventLimits};
use crate::expr::{Environment, Subject};

#[derive(PartialEq)]
pub(in crate::broker) struct Sifter {
    pub(in crate::broker) from: Option<Box<[Source]>>,
    pub(super) filter: Filter,
    pub(super) finish: Option<Arc<Finish>>,
}

impl Sifter {
    /// What the subscription gets of a batch from its sources. `scanned` is only room.
    pub(in crate::broker) fn sift(
        &self,
        batch: Batch,
        environment: &Environment,
        broker: &Broker,
        scanned: &mut EventBuffer,
    ) -> Option<Run> {
        let mut run = Run { mask: first_positions(batch.records.len()), batch: Arc::new(batch) };
        if self.filter.passes_everything() && self.finish.is_none() {
            return Some(run);
        }
        let (batch, scope) = (&*run.batch, &environment.scope());
        scanned.clear();
        for position in 0..batch.records.len() {
            // Only a forged journal has an event that is none.
            scanned
                .push(batch.text(position), EventLimits::NONE)
                .or_else(|_| scanned.push(b"{}", EventLimits::NONE))
                .ok()?;
        }
        let subject = |(record, json): (&Record, _)| {
            let Record { seq, time, lane, .. } = *record;
            let context = Context {
                seq,
                time,
                lane,
                lane_name: &broker.lane_names[lane.index()],
                supplier: batch.supplier(record),
            };
            Subject { json, context, scope }
        };
        let events: Vec<Subject<'_>> = batch.records.iter().zip(scanned.iter()).map(subject).collect();
        run.mask = events.iter().zip(0..).map(|(event, bit)| u64::from(self.filter.passes(event)) << bit).sum();
        (run.mask != 0).then(|| match &self.finish {
            Some(finish) => finish.events(&run, &events, broker),
            None if run.is_sparse() => run.copied(),
            None => run.clone(),
        })
    }
}
