//! Urgent events under a flood, while the daemon reloads, subscribes, frees keys and reports.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::latencies::Latencies;
use crate::load::Flow;
use crate::report::Figures;
use crate::runs::Target::AtMost;
use crate::scheduling::sleep_until;
use crate::servers::{Contestant, Kind, Server};
use crate::settings::Settings;
use crate::{Result, events, flood, wire};

const RULES: usize = 1000;
const SUBSCRIPTIONS: usize = 100_000;
const KEYS: usize = 1_000_000;
const RELOAD_PERIOD: Duration = Duration::from_millis(500);
/// The probe starts this long before the first key expires.
const LEAD: Duration = Duration::from_millis(50);
/// A run without chores is as long as the one with them, up to so many times `--millis`.
const CALM_LENGTHS: u32 = 5;
const PATIENCE: Duration = Duration::from_secs(240);

/// What is the same in every run.
struct Chores {
    rules: usize,
    keys: u64,
    /// An event for each key.
    openings: String,
    /// How long a key stays open.
    within: Duration,
    subscriptions: String,
    /// The least for which reloads and `STATUS` go on.
    length: Duration,
}

/// What was done in one run. Times count from its start.
struct Done {
    subscribed: Duration,
    expired: Duration,
    ended: Duration,
    reloads: u32,
    statuses: u32,
}

pub fn run(settings: &Settings) -> Result<()> {
    let contestants = flood::contestants([Kind::Harken].into_iter());
    let chores = Chores::new(settings)?;
    let mut tails = Figures::new("urgent events under the flood, with and without chores: p99 µs");
    // These show a chore that is over too soon to move the p99.
    let mut far_tails = Figures::new("the same: p99.9 µs");
    let (mut peaks, mut rates) = (Figures::new("the slowest of those events: µs"), Figures::new(flood::RATES));
    let mut work = Figures::new("the chores");
    let busy_name = |contestant: Contestant| format!("{}, chores", contestant.name());
    for _ in 0..settings.rounds {
        for &contestant in &contestants {
            let (flow, (latencies, done)) = chores.measure(contestant)?;
            let calm_length = done.ended.min(CALM_LENGTHS * settings.length);
            let calm = flood::probed(&contestant.start(&chores.configuration(0))?, |probe| probe.steady(calm_length))?;
            for (name, (flow, latencies)) in [(contestant.name(), calm), (busy_name(contestant), (flow, latencies))] {
                tails.add(&name, latencies.percentile(99.0));
                far_tails.add(&name, latencies.percentile(99.9));
                peaks.add(&name, latencies.percentile(100.0));
                rates.add(&name, flow.rate / 1e6);
            }
            work.add("seconds probed", done.ended.as_secs_f64());
            let subscriptions = settings.scaled(SUBSCRIPTIONS);
            work.add(&format!("seconds until {subscriptions} SUBs were done"), done.subscribed.as_secs_f64());
            work.add(&format!("seconds until {} keys were gone", chores.keys), done.expired.as_secs_f64());
            work.add(&format!("reloads of {} rules", chores.rules), done.reloads.into());
            work.add("replies to STATUS", done.statuses.into());
        }
    }
    tails.print();
    contestants.iter().for_each(|&one| tails.compare(&busy_name(one), &one.name(), &AtMost(2.0)));
    [far_tails, peaks, rates, work].iter().for_each(Figures::print);
    Ok(())
}

impl Chores {
    fn new(settings: &Settings) -> Result<Self> {
        let keys = settings.scaled(KEYS);
        let mut chores = Self {
            rules: settings.scaled(RULES),
            keys: keys as u64,
            openings: (0..keys).map(|id| format!("{{\"type\":\"visit\",\"id\":{id},\"state\":\"open\"}}\n")).collect(),
            within: PATIENCE,
            subscriptions: events::near_misses(settings.scaled(SUBSCRIPTIONS)),
            length: settings.length,
        };
        // All keys must be open, and the flood under way, before the first expires. A trial shows how long that takes.
        let trial = chores.open_keys(&Server::start(Kind::Harken, &chores.configuration(0))?)?.elapsed();
        chores.within = 3 * trial + Duration::from_secs(1);
        Ok(chores)
    }

    /// How many rules differ from one edition to the next.
    fn changing(&self) -> usize {
        self.rules / 10
    }

    /// The first rule holds the keys. No event meets the others.
    fn configuration(&self, edition: u32) -> String {
        const SEQUENCE: &str = r#"sequence = ['state == "open"', 'state == "done"']"#;
        let rule = |name: &str, shape: String| {
            format!("[[rule]]\nname = '{name}'\nwhere = 'type == \"{name}\"'\nby = 'id'\n{shape}\n")
        };
        let other = |number: usize| {
            let seconds = 60 + if number <= self.changing() { edition } else { 0 };
            let shape = match number % 3 {
                0 => format!("{SEQUENCE}\nwithin = '{seconds}s'"),
                1 => format!("count = 5\nwithin = '{seconds}s'"),
                _ => format!("silence = '{seconds}s'"),
            };
            rule(&format!("job.{number}"), shape)
        };
        let (millis, keys) = (self.within.as_millis(), self.keys);
        let first = rule("visit", format!("{SEQUENCE}\nwithin = '{millis}ms'\nmax_keys = {keys}\nmax_memory = '2GiB'"));
        std::iter::once(first).chain((1..self.rules).map(other)).collect()
    }

    /// Returns when it began.
    fn open_keys(&self, server: &Server) -> Result<Instant> {
        let (mut supplier, start) = (server.supplier("low")?, Instant::now());
        supplier.write_all(self.openings.as_bytes())?;
        wire::command(&supplier, "SYNC")?;
        Ok(start)
    }

    fn measure(&self, contestant: Contestant) -> Result<(Flow, (Latencies, Done))> {
        let server = contestant.start(&self.configuration(0))?;
        let first_expiry = self.open_keys(&server)? + self.within;
        // The subscriptions last until the probe has ended.
        let subscriber = server.client("low")?;
        flood::probed(&server, |probe| {
            sleep_until(first_expiry - LEAD);
            probe.during(self.length, || self.perform(&server, &subscriber))
        })
    }

    /// Reloads and `STATUS` go on until the subscriptions are made and the keys are gone.
    fn perform(&self, server: &Server, subscriber: &TcpStream) -> Result<Done> {
        let (start, is_over) = (Instant::now(), AtomicBool::new(false));
        let keys = keys_left(&server.status()?)?;
        if keys < self.keys - self.keys / 100 {
            return Err(format!("only {keys} of {} keys were open when the probe began", self.keys).into());
        }
        std::thread::scope(|scope| {
            let subscribing = scope
                .spawn(|| wire::pipeline(subscriber, &self.subscriptions, wire::SUBSCRIBED).map(|()| start.elapsed()));
            let reloading = scope.spawn(|| self.keep_reloading(server, &is_over));
            let watched = watch(server, start, || subscribing.is_finished() && start.elapsed() >= self.length);
            is_over.store(true, Relaxed);
            let (expired, statuses) = watched?;
            let subscribed = subscribing.join().expect("no thread panics")?;
            reloading.thread().unpark();
            let reloads = reloading.join().expect("no thread panics")?;
            Ok(Done { subscribed, expired, ended: start.elapsed(), reloads, statuses })
        })
    }

    /// Returns the number of reloads. Unparking it ends a pause.
    fn keep_reloading(&self, server: &Server, is_over: &AtomicBool) -> Result<u32> {
        let (client, start, mut edition) = (server.client("normal")?, Instant::now(), 0);
        while edition == 0 || !is_over.load(Relaxed) {
            edition += 1;
            server.reconfigure(&self.configuration(edition))?;
            let reply = wire::command(&client, "RELOAD")?;
            let counts = ["changed", "kept"].map(|key| reply[key].as_array().map_or(0, Vec::len));
            if counts != [self.changing(), self.rules - self.changing()] {
                return Err(format!("a reload changed and kept {counts:?} rules").into());
            }
            std::thread::park_timeout((RELOAD_PERIOD * edition).saturating_sub(start.elapsed()));
        }
        Ok(edition)
    }
}

/// Fails if any key has gone otherwise than by expiring.
fn keys_left(status: &serde_json::Value) -> Result<u64> {
    if wire::counter(status, "/rules/0/matches")? + wire::counter(status, "/rules/0/evicted")? > 0 {
        return Err(format!("keys did not expire quietly: {}", status["rules"][0]).into());
    }
    wire::counter(status, "/rules/0/keys")
}

/// Asks for `STATUS` without a pause until the keys are gone and it `may_end`. Returns when they
/// went, and the number of replies.
fn watch(server: &Server, start: Instant, may_end: impl Fn() -> bool) -> Result<(Duration, u32)> {
    let (client, mut expired, mut replies) = (server.client("normal")?, None, 0);
    while start.elapsed() < PATIENCE {
        replies += 1;
        if keys_left(&wire::command(&client, "STATUS")?)? == 0 {
            let expired = *expired.get_or_insert_with(|| start.elapsed());
            if may_end() {
                return Ok((expired, replies));
            }
        }
    }
    Err(format!("the chores were not done in {PATIENCE:?}").into())
}
