//! `harken pub`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use jiff::tz::TimeZone;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::input::{Consumer, Faults, Input, Place};
use super::source_rules::SourceRules;
use super::{Exit, Outcome, Remote, say, values};
use crate::event::text::counted;
use crate::event::{EventBuffer, EventLimits, Json};
use crate::{Acks, Client, ClientError, ClientOptions};

/// Reads that may wait for the daemon.
const QUEUED_CHUNKS: usize = 16;
/// Events between two `SYNC`s, whose places are kept in case the daemon rejects them.
const WINDOW_EVENTS: usize = 50_000;
const IDLE_SYNC: Duration = Duration::from_secs(10);
/// With `--rate`, the most lost time that is made up for. The daemon allows a good deal more.
const CATCH_UP: Duration = Duration::from_millis(10);

#[derive(Args)]
pub(super) struct Publish {
    #[command(flatten)]
    input: Input,
    /// Publish this JSON object; may be given several times
    #[arg(short, long = "event", value_name = "JSON", conflicts_with_all = ["files", "format"])]
    events: Vec<String>,
    /// Reserve this many events per second, and keep to that
    #[arg(long, value_name = "EVENTS", value_parser = values::rate)]
    rate: Option<f64>,
    /// Use the lowest lane that serves this deadline
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    deadline: Option<Duration>,
    /// Skip the events that an earlier run with this ID and --name has got through
    #[arg(long, value_name = "ID")]
    stream: Option<String>,
    /// How long to wait for a daemon with a journal to come back [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    reconnect_for: Option<Duration>,
    /// Send only the events and fields that something on the daemon could use
    #[arg(long, conflicts_with = "stream")]
    quench: bool,
    /// Run the extractions and rules of this TOML file or folder here, and send only their output
    // What rules put out depends on the clock, so an earlier run's count says nothing of this one's.
    #[arg(long, value_name = "PATH", conflicts_with = "stream")]
    rules: Option<PathBuf>,
    /// With --rules: after the last event, let pending timers fire
    #[arg(long, requires = "rules")]
    drain: bool,
    /// End only once the members of this broadcast group have acknowledged the events
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// With --group: more than half of them are enough
    #[arg(long, requires = "group")]
    quorum: bool,
    /// With --group: how long to wait for them
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "10s", requires = "group")]
    wait: Duration,
    #[command(flatten)]
    remote: Remote,
}

/// The events of one read.
#[derive(Default)]
struct Chunk {
    file: Arc<str>,
    text: Vec<u8>,
    /// Each event's line, and where its text ends.
    events: Vec<(u64, usize)>,
}

/// Reads on a thread of its own, since a pipe can keep it waiting.
struct Reader {
    chunk: Chunk,
    chunks: mpsc::Sender<Chunk>,
}

impl Consumer for Reader {
    fn event(&mut self, place: &Place, event: Json<'_>) -> Result<(), String> {
        if self.chunk.events.is_empty() {
            self.chunk.file = place.file.clone();
        }
        self.chunk.text.extend_from_slice(event.raw());
        self.chunk.events.push((place.line, self.chunk.text.len()));
        Ok(())
    }

    fn flush(&mut self) -> Outcome {
        if self.chunk.events.is_empty() {
            return Ok(());
        }
        self.chunks.blocking_send(std::mem::take(&mut self.chunk)).map_err(|_| Exit::Quietly)
    }
}

struct Sender {
    client: Client,
    rules: Option<SourceRules>,
    /// With rules, or with `--quench`.
    may_keep_back: bool,
    /// How many of the next events the daemon has already.
    skipped: u64,
    /// With `--rate`: the time between two events, and when the next is due.
    pace: Option<(Duration, Instant)>,
    /// Of the events since the last `SYNC`.
    places: Vec<Place>,
    /// How many came before those, and what became of them.
    confirmed: u64,
    accepted: u64,
    rejected: u64,
}

impl Sender {
    /// Those on an event of the input.
    fn limits(&self) -> EventLimits {
        self.rules.as_ref().map_or(self.client.limits(), |rules| rules.limits)
    }

    /// Takes an event of the input.
    async fn take(&mut self, place: Place, json: &[u8]) -> Outcome {
        let Some(rules) = &mut self.rules else { return self.send(place, json).await };
        rules.push(&place, json);
        Ok(())
    }

    /// Sends what the rules have put out by now.
    async fn send_outputs(&mut self) -> Outcome {
        let limits = self.client.limits();
        self.rules.iter_mut().for_each(|rules| rules.live.advance());
        while let Some((place, event)) = self.rules.as_mut().and_then(|rules| rules.next_output(limits)) {
            self.send(place, event.as_ref()).await?;
        }
        Ok(())
    }

    async fn send(&mut self, place: Place, json: &[u8]) -> Outcome {
        if let Some(fewer) = self.skipped.checked_sub(1) {
            self.skipped = fewer;
            return Ok(());
        }
        // The filter may change during the wait, and an event that is held back takes no turn.
        self.wait_for_turn().await?;
        let Some(json) = self.client.screen(json) else { return Ok(()) };
        self.pace = self.pace.map(|(gap, due)| (gap, due.max(Instant::now() - CATCH_UP) + gap));
        self.client.publish_valid(&json).await.map_err(|error| self.interrupted(&error))?;
        self.places.push(place);
        if self.places.len() >= WINDOW_EVENTS { self.sync().await } else { Ok(()) }
    }

    async fn wait_for_turn(&mut self) -> Outcome {
        let Some((_, due)) = self.pace else { return Ok(()) };
        while due > Instant::now() {
            self.client.flush().await.map_err(|error| self.interrupted(&error))?;
            sleep_until(due.min(Instant::now() + IDLE_SYNC)).await;
            if due > Instant::now() {
                self.sync().await?;
            }
        }

        Ok(())
    }

    async fn sync(&mut self) -> Outcome {
        let synced = self.client.sync().await.map_err(|error| self.interrupted(&error))?;
        for rejection in &synced.rejections {
            let index = rejection.event.checked_sub(self.confirmed + 1).and_then(|index| usize::try_from(index).ok());
            match index.and_then(|index| self.places.get(index)) {
                Some(place) => say(format!("{place}: {}", rejection.message)),
                None => say(format!("an event was rejected: {}", rejection.message)),
            }
        }
        self.confirmed += self.places.drain(..).count() as u64;
        (self.accepted, self.rejected) = (synced.accepted, synced.rejected);
        Ok(())
    }

    fn interrupted(&self, error: &ClientError) -> Exit {
        let doubt = self.places.first().map(|place| format!("; those from {place} on may not have arrived"));
        Exit::failed(format!(
            "{error}, after {} had been accepted{}",
            counted(self.accepted, "event"),
            doubt.unwrap_or_default()
        ))
    }

    async fn send_files(&mut self, input: Input) -> Result<Faults, Exit> {
        let (chunks, mut received) = mpsc::channel(QUEUED_CHUNKS);
        let (limits, zone) =
            (self.limits(), self.rules.as_ref().map_or_else(TimeZone::system, |rules| rules.zone.clone()));
        let reading =
            std::thread::spawn(move || input.read(limits, &zone, &mut Reader { chunk: Chunk::default(), chunks }));
        let mut sync_due = Instant::now() + IDLE_SYNC;
        loop {
            let timer = self.rules.as_ref().and_then(|rules| rules.live.next_timer());
            match timeout_at(timer.map_or(sync_due, |timer| sync_due.min(timer.into())), received.recv()).await {
                Ok(None) => return reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                Ok(Some(Chunk { file, text, events })) => {
                    let mut start = 0;
                    for (line, end) in events {
                        self.take(Place { file: file.clone(), line }, &text[std::mem::replace(&mut start, end)..end])
                            .await?;
                    }
                    // Busy input says nothing of the connection if that is kept back.
                    sync_due = if self.may_keep_back { sync_due } else { Instant::now() + IDLE_SYNC };
                }
                Err(_) => {}
            }
            self.send_outputs().await?;
            if sync_due <= Instant::now() {
                // Reports rejections while input is slow.
                self.sync().await?;
                sync_due = Instant::now() + IDLE_SYNC;
            } else if received.is_empty() || self.may_keep_back {
                self.client.flush().await.map_err(|error| self.interrupted(&error))?;
            }
        }
    }

    async fn send_arguments(&mut self, events: &[String]) -> Result<Faults, Exit> {
        let (mut faults, mut scanned) = (Faults::default(), EventBuffer::default());
        for (json, line) in events.iter().zip(1..) {
            let place = Place { file: "--event".into(), line };
            scanned.clear();
            match scanned.push(json.as_bytes(), self.limits()) {
                Ok(()) => self.take(place, scanned.get(0).raw()).await?,
                Err(error) => faults.reject(&place, &error.describe(json.as_bytes())),
            }
        }
        Ok(faults)
    }
}

impl Publish {
    pub(super) async fn run(self) -> Outcome {
        let config = self.rules.as_deref().map(SourceRules::load).transpose()?;
        let options = self.rate.into_iter().fold(self.remote.options()?, ClientOptions::rate);
        let options = self.deadline.into_iter().fold(options, ClientOptions::deadline);
        let options = self.stream.iter().fold(options, ClientOptions::stream);
        let options = self.reconnect_for.into_iter().fold(options, ClientOptions::reconnect_for);
        let options = if self.quench { options.quench() } else { options };
        let client = Client::connect_with(&self.remote.server, &options).await?;
        if let Some(why) = client.quenching().and_then(|quenching| quenching.why) {
            say(format!("sending every event: {why}"));
        }
        let pace = self.rate.map(|rate| (Duration::from_secs_f64(rate.recip()), Instant::now()));
        if client.taken() > 0 {
            say(format!("the daemon has {} of this stream; going on after those", counted(client.taken(), "event")));
        }
        let mut sender = Sender {
            skipped: client.taken(),
            may_keep_back: config.is_some() || self.quench,
            rules: config.map(|config| SourceRules::new(&config, client.name())),
            client,
            pace,
            places: Vec::new(),
            confirmed: 0,
            accepted: 0,
            rejected: 0,
        };
        let mut faults = if self.events.is_empty() {
            sender.send_files(self.input).await
        } else {
            sender.send_arguments(&self.events).await
        }?;
        sender.send_outputs().await?;
        if let Some(rules) = &mut sender.rules {
            rules.end(self.drain);
            sender.send_outputs().await?;
        }
        faults.lines += sender.rules.as_ref().map_or(0, |rules| rules.faults.lines);
        sender.sync().await?;
        if let Some(group) = &self.group {
            sender.client.sync_group(group, if self.quorum { Acks::Quorum } else { Acks::All }, self.wait).await?;
        }
        faults.lines += sender.rejected;
        match sender.confirmed.saturating_sub(sender.accepted + sender.rejected) {
            0 => faults.outcome(),
            lost => Err(Exit::failed(format!(
                "{} of {} never reached the daemon; use TCP",
                counted(lost, "event"),
                sender.confirmed
            ))),
        }
    }
}
