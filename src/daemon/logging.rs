//! Writes the log from a thread of its own, so that a stuck terminal or pipe stops no lane.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use tracing::level_filters::LevelFilter;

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
}

/// Dropping it waits, briefly, for the log to be written.
pub(crate) struct Log(Queue);

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.messages.try_send(Message::Line(line.to_vec())).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends the log to standard error.
pub(crate) fn start(level: LevelFilter) -> io::Result<Log> {
    let (messages, received) = mpsc::sync_channel(QUEUED_LINES);
    let queue = Queue { messages, dropped: Arc::default() };
    let (writer, dropped) = (queue.clone(), queue.dropped.clone());
    std::thread::Builder::new().name("log".into()).spawn(move || {
        for message in received {
            let Message::Line(mut line) = message else { continue };
            if let count @ 1.. = dropped.swap(0, Relaxed) {
                line.extend(format!("{count} log lines were dropped: standard error was not being read\n").bytes());
            }
            let _nowhere_to_report_it = io::stderr().write_all(&line);
        }
    })?;
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_writer(move || writer.clone())
        .try_init()
        .map_err(io::Error::other)?;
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
