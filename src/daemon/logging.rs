//! Writes the log from a thread of its own, so that a stuck terminal or pipe stops no lane.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

const QUEUED_LINES: usize = 1024;
const LAST_LINES: Duration = Duration::from_millis(200);

enum Message {
    Line(Vec<u8>),
    /// Dropped once all earlier lines are written.
    Mark(#[expect(dead_code, reason = "it signals by being dropped")] mpsc::Sender<()>),
}

#[derive(Clone)]
struct Queue {
    messages: SyncSender<Message>,
    dropped: Arc<AtomicU64>,
    /// For journald: the priority that begins each line.
    priority: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// With times and levels, for people
    Text,
    /// With journald's priorities, and no times
    Journald,
    /// One object a line
    Json,
}

/// Dropping it waits, briefly, for the log to be written.
pub(crate) struct Log(Queue);

impl Format {
    /// systemd names the stream that it has given a service, and a child may have been given another.
    pub(crate) fn usual() -> Self {
        let own = io::stderr().as_fd().try_clone_to_owned().and_then(|stream| File::from(stream).metadata());
        let is_journal =
            own.is_ok_and(|own| std::env::var("JOURNAL_STREAM") == Ok(format!("{}:{}", own.dev(), own.ino())));
        if is_journal { Self::Journald } else { Self::Text }
    }

    /// Why the daemon does not start. It is written whatever the level.
    pub(crate) fn fatal(self, report: &str) -> String {
        let time = jiff::Timestamp::now();
        match self {
            Self::Text => report.to_owned(),
            Self::Journald => format!("<3>{}", report.replace('\n', "\n<3>")),
            Self::Json => {
                serde_json::json!({"timestamp": format!("{time:.6}"), "level": "ERROR", "message": report}).to_string()
            }
        }
    }
}

impl MakeWriter<'_> for Queue {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        self.clone()
    }

    fn make_writer_for(&self, entry: &Metadata<'_>) -> Self {
        let levels = [(Level::ERROR, 3), (Level::WARN, 4), (Level::INFO, 6)];
        let priority = levels.iter().find(|level| level.0 == *entry.level()).map_or(7, |level| level.1);
        Self { priority: self.priority.and(Some(priority)), ..self.clone() }
    }
}

impl Write for Queue {
    /// It is given one whole entry.
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let prefix = self.priority.map(|priority| format!("<{priority}>")).unwrap_or_default();
        let lines = entry.split_inclusive(|&byte| byte == b'\n').flat_map(|line| [prefix.as_bytes(), line]);
        if self.messages.try_send(Message::Line(lines.flatten().copied().collect())).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends the log to standard error.
pub(crate) fn start(level: LevelFilter, format: Format) -> io::Result<Log> {
    let (messages, received) = mpsc::sync_channel(QUEUED_LINES);
    let queue = Queue { messages, dropped: Arc::default(), priority: (format == Format::Journald).then_some(6) };
    let dropped = queue.dropped.clone();
    std::thread::Builder::new().name("log".into()).spawn(move || {
        for message in received {
            let Message::Line(line) = message else { continue };
            let _nowhere_to_report_it = io::stderr().write_all(&line);
            if let lines @ 1.. = dropped.swap(0, Relaxed) {
                tracing::warn!("{lines} log lines were dropped: standard error was not being read");
            }
        }
    })?;
    let has_colours = format == Format::Text && io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let layer = tracing_subscriber::fmt::layer().with_target(false).with_ansi(has_colours).with_writer(queue.clone());
    let layer = match format {
        Format::Text => layer.boxed(),
        Format::Journald => layer.without_time().with_level(false).boxed(),
        Format::Json => layer.json().flatten_event(true).boxed(),
    };
    // What a library logs may have a webhook's URL, or a mail server's login.
    let only_own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(layer).with(only_own).try_init().map_err(io::Error::other)?;
    Ok(Log(queue))
}

impl Drop for Log {
    fn drop(&mut self) {
        let (mark, reached) = mpsc::channel();
        if self.0.messages.try_send(Message::Mark(mark)).is_ok() {
            let _written_or_stuck = reached.recv_timeout(LAST_LINES);
        }
    }
}
