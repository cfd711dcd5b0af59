//! The journal, beside NATS JetStream and Redis Streams.

use std::fs::File;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use crate::events::{self, BULK};
use crate::load::{Blocks, Load, READ_BYTES};
use crate::probe::Probe;
use crate::report::Figures;
use crate::runs::Target::{AtLeast, AtMost};
use crate::servers::{Kind, Server, on_disk};
use crate::settings::Settings;
use crate::workloads::RULE;
use crate::{Result, wire};

const PLAIN: &str = "harken";
const STORED: &str = "harken, journal";
const JETSTREAM: &str = "NATS JetStream";
const DISK: &str = "the disk alone";
const CATCHING_UP: &str = "harken, catching up";
const REDIS: [&str; 2] = ["Redis Streams, pipelined", "Redis Streams, MULTI"];
const FULL_BYTES: usize = 1 << 30;
const SYNCED_EVENTS: usize = 100;

fn journalled(max_bytes: usize, more: &str) -> Result<Server> {
    Server::start(Kind::Harken, &format!("[journal]\npath = 'journal'\nmax_size = {max_bytes}\n{more}"))
}

fn event_bytes() -> usize {
    events::plain(BULK, 1).map(|event| event.len()).sum()
}

/// Returns once the daemon has `count` more events on disk. In millions a second.
fn store(server: &Server, count: usize) -> Result<f64> {
    let asking = wire::connect(server.port)?;
    let seq = |command| wire::counter(&wire::command(&asking, command)?, "/seq");
    let (began, first) = (Instant::now(), seq(r#"STATUS {"limit":0}"#)?);
    while seq(r#"STATUS {"limit":0}"#)? < first + count as u64 {
        if began.elapsed() > Duration::from_secs(600) {
            return Err("the journal makes no headway".into());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok((seq("SYNC")? - first) as f64 / began.elapsed().as_secs_f64() / 1e6)
}

/// Reads all that the journal has. Returns millions a second, and the MiB that the daemon grew by.
fn catch_up(server: &Server) -> Result<(f64, f64)> {
    let mut stream = server.client("normal")?;
    // Retention has its last word first.
    std::thread::sleep(Duration::from_secs(4));
    let (status, before) = (server.status()?, server.resident_mebibytes()?);
    let (removed, last) = (wire::counter(&status, "/journal/removed_seq")?, wire::counter(&status, "/seq")?);
    let (began, mut buffer, mut left, mut peak) = (Instant::now(), vec![0; READ_BYTES], last - removed, before);
    writeln!(stream, "SUB {}", serde_json::json!({"since": removed, "where": wire::filter(BULK)}))?;
    for reads in 0.. {
        let length @ 1.. = stream.read(&mut buffer)? else { return Err("the daemon has closed the connection".into()) };
        left -= events::count(&buffer[..length]) as u64;
        peak = if reads % 256 == 0 { peak.max(server.resident_mebibytes()?) } else { peak };
        if left == 0 {
            break;
        }
    }
    Ok(((last - removed) as f64 / began.elapsed().as_secs_f64() / 1e6, peak - before))
}

/// What plain writes and `fdatasync` put on the disk, in millions of events' text a second.
fn disk_rate(bytes: usize) -> Result<f64> {
    let (folder, chunk) = (on_disk()?, events::plain(BULK, 64 << 10).collect::<String>());
    let (mut file, began, chunks) =
        (File::create(folder.path().join("plain"))?, Instant::now(), bytes.div_ceil(chunk.len()));
    (0..chunks).try_for_each(|_| file.write_all(chunk.as_bytes()).and_then(|()| file.sync_data()))?;
    Ok((chunks * chunk.len() / event_bytes()) as f64 / began.elapsed().as_secs_f64() / 1e6)
}

/// A stream on files that acknowledges nothing, and a push consumer that acknowledges nothing.
fn jetstream_rate(settings: &Settings, max_bytes: usize) -> Result<f64> {
    let server = Server::start(Kind::Nats, "jetstream { store_dir: \"store\" }\n")?;
    let mut admin = server.client("normal")?;
    admin.write_all(b"SUB answer 1\r\n")?;
    let stream =
        serde_json::json!({"name": "S", "subjects": [BULK], "storage": "file", "max_bytes": max_bytes, "no_ack": true});
    let consumer = serde_json::json!({"stream_name": "S", "config": {"durable_name": "C", "deliver_subject": "out", "ack_policy": "none"}});
    for (subject, request) in
        [("STREAM.CREATE.S", stream.to_string()), ("CONSUMER.DURABLE.CREATE.S.C", consumer.to_string())]
    {
        let request = format!("PUB $JS.API.{subject} answer {}\r\n{request}\r\n", request.len());
        let answer = String::from_utf8(wire::ask(&mut admin, request.as_bytes(), b"}\r\n")?)?;
        if answer.contains(r#""error""#) {
            return Err(format!("JetStream has refused {subject}: {answer}").into());
        }
    }
    settings.rate(&server, settings.load(&Blocks::plain(Kind::Nats, BULK).delivered_as("out"), 1))
}

pub fn stored(settings: &Settings) -> Result<()> {
    let mut rates = Figures::new("1 supplier, 1 consumer, storing three times max_size: million events/s");
    let mut growth = Figures::new("while catching up");
    let (max_bytes, blocks) = (settings.scaled(FULL_BYTES), Blocks::plain(Kind::Harken, BULK));
    for _ in 0..settings.rounds {
        rates.add(PLAIN, settings.plain_rate(Kind::Harken, 1)?);
        rates.add(DISK, disk_rate(max_bytes)?);
        let server = journalled(max_bytes, "")?;
        rates.add(STORED, settings.load(&blocks, 1).run(&server, || store(&server, 3 * max_bytes / event_bytes()))?.1);
        let (rate, mebibytes) = catch_up(&server)?;
        rates.add(CATCHING_UP, rate);
        growth.add("MiB more", mebibytes);
        drop(server);
        if settings.kinds().any(|kind| kind == Kind::Nats) {
            rates.add(JETSTREAM, jetstream_rate(settings, max_bytes)?);
        }
    }
    rates.print();
    rates.compare(STORED, PLAIN, &AtLeast(0.5));
    rates.note(STORED, DISK);
    rates.compare(STORED, JETSTREAM, &AtLeast(5.0));
    rates.compare(CATCHING_UP, STORED, &AtLeast(1.0));
    rates.note(CATCHING_UP, PLAIN);
    growth.print();
    Ok(())
}

/// Sends `request` whenever the last has had its `reply`. In thousands of events a second.
fn round_trips(server: &Server, (request, reply): (&[u8], &[u8]), length: Duration) -> Result<f64> {
    let (mut stream, began, mut rounds, mut buffer) = (server.client("normal")?, Instant::now(), 0, [0; 256]);
    while began.elapsed() < length {
        stream.write_all(request)?;
        let length = stream.read(&mut buffer)?;
        if !buffer[..length].starts_with(reply) || !buffer[..length].ends_with(b"\n") {
            return Err(
                format!("{} has answered {}", server.kind.name(), String::from_utf8_lossy(&buffer[..length])).into()
            );
        }
        rounds += 1;
    }
    Ok((rounds * SYNCED_EVENTS) as f64 / began.elapsed().as_secs_f64() / 1e3)
}

pub fn synced(settings: &Settings) -> Result<()> {
    let mut rates = Figures::new("waiting for the disk after every 100 events: thousand events/s");
    let lines = events::plain(BULK, SYNCED_EVENTS).map(|event| event + "\n").collect::<String>() + "SYNC\n";
    let added: Vec<u8> =
        events::plain(BULK, SYNCED_EVENTS).flat_map(|event| wire::resp(&["XADD", "s", "*", "e", &event])).collect();
    // Redis answers only the last command, and does that after its fsync.
    let [off, on] = ["OFF", "ON"].map(|mode| wire::resp(&["CLIENT", "REPLY", mode]));
    let together = [wire::resp(&["MULTI"]), added.clone(), wire::resp(&["EXEC"])].concat();
    for _ in 0..settings.rounds {
        rates.add(
            STORED,
            round_trips(&journalled(FULL_BYTES, "")?, (lines.as_bytes(), br#"{"ok":"SYNC""#), settings.length)?,
        );
        for (name, commands) in
            REDIS.into_iter().zip([&added, &together]).filter(|_| settings.kinds().any(|kind| kind == Kind::Redis))
        {
            let server =
                Server::start(Kind::Redis, "appendonly yes\nappendfsync always\nauto-aof-rewrite-percentage 0\n")?;
            let rate = round_trips(&server, (&[&off[..], commands, &on].concat(), b"+OK"), settings.length)?;
            let stored = wire::ask(&mut server.client("normal")?, &wire::resp(&["XLEN", "s"]), b"\r\n")?;
            if stored == b":0\r\n" {
                return Err("Redis has stored nothing".into());
            }
            rates.add(name, rate);
        }
    }
    rates.print();
    rates.compare(STORED, REDIS[usize::from(rates.median(REDIS[1]) > rates.median(REDIS[0]))], &AtLeast(1.0));
    Ok(())
}

fn cycles(settings: &Settings) -> Blocks {
    // So that they fill whole blocks.
    Blocks::new(Kind::Harken, BULK, events::cycles("idle", settings.scaled(events::KEYS).next_multiple_of(40)))
}

pub fn restart(settings: &Settings) -> Result<()> {
    let mut figures = Figures::new("a restart after kill -9, with a full journal and over 100,000 keys");
    let (max_bytes, cycles) = (settings.scaled(FULL_BYTES), cycles(settings));
    let mut longest: f64 = 0.0;
    for round in 0..settings.rounds as usize {
        // The snapshots take their part of `max_size`.
        let mut server = journalled(max_bytes / 4 * 5, RULE)?;
        // Each round ends at another point between two snapshots.
        let count = max_bytes / event_bytes() * (100 + 3 * round) / 100;
        figures.add("million events/s before", settings.load(&cycles, 1).run(&server, || store(&server, count))?.1);
        wire::command(&wire::connect(server.port)?, "SYNC")?;
        let before = server.status()?;
        server.kill()?;
        for file in std::fs::read_dir(server.folder().join("journal"))? {
            // So that it is read from the disk.
            let uncache = format!("if={}", file?.path().display());
            std::process::Command::new("dd").args([&uncache, "iflag=nocache", "count=0", "status=none"]).status()?;
        }
        let began = Instant::now();
        server.start_again()?;
        let after = server.status()?;
        longest = longest.max(began.elapsed().as_secs_f64());
        figures.add("seconds", began.elapsed().as_secs_f64());
        figures.add("MiB of segments", wire::counter(&before, "/journal/bytes")? as f64 / f64::from(1 << 20));
        if wire::counter(&after, "/rules/0/keys")?
            != wire::counter(&before, "/rules/0/keys")?.max(settings.scaled(100_000) as u64)
        {
            return Err(format!("the keys have not come back: {} {}", before["rules"], after["rules"]).into());
        }
    }
    figures.print();
    AtMost(2.0).judge("the longest", longest);
    Ok(())
}

pub fn snapshots(settings: &Settings) -> Result<()> {
    let mut figures = Figures::new("urgent events beside a sequence with over 100,000 keys on `low`: µs");
    let (max_bytes, cycles) = (settings.scaled(FULL_BYTES), cycles(settings));
    for _ in 0..settings.rounds {
        for name in [PLAIN, STORED] {
            let server = if name == PLAIN { Server::start(Kind::Harken, RULE) } else { journalled(max_bytes, RULE) }?;
            let (probe, load) = (Probe::new(&server, "high")?, Load::single(&cycles, "low", settings.window));
            let (_, latencies) = load.run(&server, || probe.steady(3 * settings.length))?;
            [99.0, 99.9]
                .into_iter()
                .for_each(|percent| figures.add(&format!("{name}, p{percent}"), latencies.percentile(percent)));
            if name == STORED {
                figures.add("snapshots taken", wire::counter(&server.status()?, "/journal/snapshots")? as f64);
            }
        }
    }
    figures.print();
    Ok(())
}
