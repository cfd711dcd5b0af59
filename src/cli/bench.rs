//! `harken bench`.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use hdrhistogram::Histogram;
use serde_json::json;
use tokio::sync::watch;

use super::{Exit, Outcome, Remote, block_on, say};
use crate::{Client, Message, Subscription};

/// The most events on their way at once, so that no queue overflows.
const IN_FLIGHT: u64 = 20_000;
const IN_FLIGHT_BYTES: u64 = 16 << 20;
/// Consumers tell the supplier how far they are after this many events.
const REPORT_EVERY: u64 = 1000;
const STALL: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(super) struct Bench {
    /// How many events to publish
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    events: u64,
    /// How many consumers get each event
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    consumers: u16,
    /// The size of an event
    #[arg(long, value_name = "BYTES", default_value_t = 125, value_parser = clap::value_parser!(u32).range(..=1 << 20))]
    size: u32,
    /// How many events to send one at a time, for latency
    #[arg(long, value_name = "COUNT", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    round_trips: u64,
    #[command(flatten)]
    remote: Remote,
}

/// Events of a type of their own, so that two runs at once do not meet.
struct Load {
    remote: Remote,
    event: Vec<u8>,
    subscription: Subscription,
}

async fn receive(client: &mut Client) -> Outcome {
    let message = match client.next_ready()? {
        Some(message) => message,
        None => tokio::time::timeout(STALL, client.next())
            .await
            .map_err(|_| Exit::failed(format!("no event came for {STALL:?}")))??,
    };
    match message {
        Message::Delivery(_) => Ok(()),
        Message::Batch(_) => Err(Exit::failed("the daemon sent a batch that was not asked for")),
        Message::Notice(notice) => Err(Exit::failed(notice.message)),
        Message::Gap(gap) => {
            Err(Exit::failed(format!("events were lost ({}), so there is no fair figure", gap.reason)))
        }
    }
}

impl Load {
    fn new(remote: Remote, size: usize) -> Self {
        let kind = format!("bench.{}", std::process::id());
        let event = |padding: usize| json!({"type": kind, "value": 71.5, "padding": "x".repeat(padding)}).to_string();
        let event = event(size.saturating_sub(event(0).len())).into_bytes();
        Self { remote, event, subscription: Subscription::filter(format!("type == '{kind}' and value > 70")) }
    }

    async fn consumer(&self) -> Result<Client, Exit> {
        let mut client = Client::connect_with(&self.remote.server, &self.remote.options()?.reset_on_close()).await?;
        client.subscribe(&self.subscription).await?;
        Ok(client)
    }

    async fn latency(&self, round_trips: u64) -> Result<Histogram<u64>, Exit> {
        let (mut consumer, mut supplier) = (self.consumer().await?, self.remote.connect_supplier().await?);
        supplier.publish_valid(&self.event).await?;
        if let Some(rejection) = supplier.sync().await?.rejections.first() {
            return Err(Exit::failed(&rejection.message));
        }
        receive(&mut consumer).await?;
        let mut nanos = Histogram::new(3).map_err(Exit::failed)?;
        for _ in 0..round_trips {
            let start = Instant::now();
            supplier.publish_valid(&self.event).await?;
            supplier.flush().await?;
            receive(&mut consumer).await?;
            nanos.record(start.elapsed().as_nanos() as u64).map_err(Exit::failed)?;
        }
        Ok(nanos)
    }

    async fn throughput(self: &Arc<Self>, events: u64, consumers: u16) -> Result<Duration, Exit> {
        let mut supplier = self.remote.connect_supplier().await?;
        let window = IN_FLIGHT.min(IN_FLIGHT_BYTES / self.event.len() as u64).max(1);
        let step = REPORT_EVERY.min(window.div_ceil(2));
        let mut followers = Vec::new();
        for _ in 0..consumers {
            let (mut client, (progress, followed)) = (self.consumer().await?, watch::channel(0));
            let task = tokio::spawn(async move {
                for received in 1..=events {
                    receive(&mut client).await?;
                    if received % step == 0 {
                        progress.send_replace(received);
                    }
                }
                Ok::<(), Exit>(())
            });
            followers.push((task, followed));
        }
        let start = Instant::now();
        'sending: for sent in (0..events).step_by(step as usize) {
            for (_, followed) in &mut followers {
                if followed.wait_for(|&received| sent + step <= received + window).await.is_err() {
                    break 'sending;
                }
            }
            for _ in sent..events.min(sent + step) {
                supplier.publish_valid(&self.event).await?;
            }
            supplier.flush().await?;
        }
        for (task, _) in followers {
            task.await.map_err(Exit::failed)??;
        }
        Ok(start.elapsed())
    }
}

impl Bench {
    pub(super) fn run(self) -> Outcome {
        let load = Arc::new(Load::new(self.remote, self.size as usize));
        let (nanos, elapsed) = block_on(async {
            Ok((load.latency(self.round_trips).await?, load.throughput(self.events, self.consumers).await?))
        })?;
        let rate = (self.events as f64 / elapsed.as_secs_f64()) as u64;
        let [median, p99, longest] =
            [0.5, 0.99, 1.0].map(|quantile| (nanos.value_at_quantile(quantile) / 100) as f64 / 10.0);
        say(format!(
            "{rate} events/s to each of {}; one at a time, {median} µs (p99 {p99} µs)",
            crate::event::text::counted(self.consumers.into(), "consumer")
        ));
        let figures = json!({
            "events": self.events,
            "event_bytes": load.event.len(),
            "consumers": self.consumers,
            "events_per_second": rate,
            "deliveries_per_second": rate * u64::from(self.consumers),
            "latency_micros": {"p50": median, "p99": p99, "max": longest},
        });
        Ok(writeln!(io::stdout(), "{figures}")?)
    }
}
