//! `harken top`.

mod frame;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use super::{Exit, Outcome, Remote, printable, values};
use crate::protocol::status::Status;
use crate::{Client, ClientError};
use frame::Frame;
use screen::{Request, Screen};

/// Of subscriptions.
const ROWS: usize = 20;
/// A terminal is not left blank for longer than this.
const FIRST_INTERVAL: Duration = Duration::from_millis(200);
const KEYS: &str = "q quits; t switches latency between the last interval and the total";

#[derive(Args)]
pub(super) struct Top {
    /// The time between two frames
    #[arg(short, long, value_name = "DURATION", default_value = "1s", value_parser = values::duration)]
    interval: Duration,
    /// Stop after this many frames
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Show latency since the daemon started, not for the last interval
    #[arg(long)]
    total: bool,
    #[command(flatten)]
    remote: Remote,
}

struct Sample {
    status: Status,
    taken: Instant,
}

/// A daemon's two latest samples.
struct Watch {
    client: Client,
    earlier: Option<Sample>,
    latest: Sample,
}

impl Sample {
    async fn take(client: &mut Client) -> Result<Self, ClientError> {
        Ok(Self { status: client.status_of(ROWS).await?, taken: Instant::now() })
    }
}

impl Watch {
    async fn begin(remote: &Remote) -> Result<Self, ClientError> {
        let mut client = remote.connect().await?;
        Ok(Self { latest: Sample::take(&mut client).await?, client, earlier: None })
    }

    async fn advance(&mut self, interval: Duration) -> Result<(), ClientError> {
        tokio::time::sleep_until((self.latest.taken + interval).into()).await;
        let next = Sample::take(&mut self.client).await?;
        if next.status.epoch != self.latest.status.epoch {
            return Err(ClientError::Closed);
        }
        self.earlier = Some(std::mem::replace(&mut self.latest, next));
        Ok(())
    }

    fn frame(&self, is_total: bool) -> Option<String> {
        let (earlier, latest) = (self.earlier.as_ref()?, &self.latest);
        let length = latest.taken - earlier.taken;
        Some(Frame { earlier: &earlier.status, latest: &latest.status, length, is_total }.text())
    }
}

impl Top {
    pub(super) async fn run(self) -> Outcome {
        let mut watch = Watch::begin(&self.remote).await?;
        if io::stdout().is_terminal() && io::stdin().is_terminal() && self.count.is_none() {
            return self.show_live(watch).await;
        }
        for number in 0..self.count.unwrap_or(u64::MAX) {
            watch.advance(self.interval).await?;
            let separator = if number > 0 { "\n" } else { "" };
            write!(io::stdout(), "{separator}{}", watch.frame(self.total).unwrap_or_default())?;
        }
        Ok(())
    }

    async fn show_live(&self, watch: Watch) -> Outcome {
        let (mut terminated, mut interrupted) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let (mut screen, mut is_total) = (Screen::open()?, self.total);
        // Each is by `is_total`.
        let (sender, mut frames) = tokio::sync::watch::channel(<[String; 2]>::default());
        let mut sampling = std::pin::pin!(self.sample(watch, sender));
        loop {
            tokio::select! {
                () = &mut sampling => {}
                changed = frames.changed() => changed.map_err(Exit::failed)?,
                request = screen.next_request() => match request {
                    Request::Quit => return Ok(()),
                    Request::Toggle => is_total = !is_total,
                    Request::Redraw => {}
                },
                _ = terminated.recv() => return Ok(()),
                _ = interrupted.recv() => return Ok(()),
            }
            screen.draw(&frames.borrow_and_update()[usize::from(is_total)], KEYS)?;
        }
    }

    /// Never returns. It waits for a daemon that has gone.
    async fn sample(&self, mut watch: Watch, frames: tokio::sync::watch::Sender<[String; 2]>) {
        loop {
            let interval = if watch.earlier.is_some() { self.interval } else { self.interval.min(FIRST_INTERVAL) };
            let Err(error) = watch.advance(interval).await else {
                frames.send_replace([false, true].map(|is_total| watch.frame(is_total).unwrap_or_default()));
                continue;
            };
            let message = printable(&format!("{error}; waiting for a daemon at {}", self.remote.server));
            frames.send_replace([message.clone(), message]);
            watch = loop {
                tokio::time::sleep(FIRST_INTERVAL).await;
                if let Ok(watch) = Watch::begin(&self.remote).await {
                    break watch;
                }
            };
        }
    }
}
