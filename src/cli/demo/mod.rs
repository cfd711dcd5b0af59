//! `harken demo`.

mod scenario;

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::{Exit, Outcome, say};
use crate::config::SourceFile;
use crate::event::text::counted;
use crate::{Client, Config, Event, Message, Server, Subscription};
use scenario::{Act, Line};

/// Ports of the system's choosing, so that the demo runs beside a real daemon.
const LISTENERS: &str = "listen = [{ url = 'tcp://127.0.0.1:0' }, { url = 'syslog+tcp://127.0.0.1:0' }]";
const FILES: [(&str, &str); 3] = [
    ("listeners", LISTENERS),
    ("config/plant.toml", include_str!("../../../config/plant.toml")),
    ("config/ssh.toml", include_str!("../../../config/ssh.toml")),
];
const PATIENCE: Duration = Duration::from_secs(20);

struct Stage {
    supplier: Client,
    syslog: TcpStream,
    consumer: Client,
}

pub(super) async fn run() -> Outcome {
    let files =
        FILES.iter().map(|(name, text)| SourceFile::parse(Path::new(name), text)).collect::<Result<Vec<_>, _>>()?;
    let config = Config::from_files(&files, crate::config::Purpose::Serving)?;
    let server = Server::start(&config)?;
    let (url, syslog_url) = (&server.urls()[0], &server.urls()[1]);
    say(format!("A daemon is listening on {url} and {syslog_url}, with the rules in config/."));
    let syslog = TcpStream::connect(syslog_url.trim_start_matches("syslog+tcp://")).await?;
    let mut stage = Stage { supplier: Client::connect(url).await?, syslog, consumer: Client::connect(url).await? };
    stage.consumer.subscribe(&Subscription::filter("exists(rule)")).await?;
    let acts = scenario::acts();
    for act in &acts {
        stage.play(act).await?;
    }
    let seq = stage.supplier.sync().await?.seq;
    say(format!(
        "\n{} among {seq} events. For a daemon of your own: harken serve -c config",
        counted(acts.len() as u64, "alert")
    ));
    Ok(())
}

impl Stage {
    /// Sends an act's events, and shows the match that the daemon finds in them.
    async fn play(&mut self, act: &Act) -> Outcome {
        say(format!("\n{}", act.story));
        for line in &act.lines {
            match line {
                Line::Json(json) => self.supplier.publish(&Event::serialize(json).map_err(Exit::failed)?).await?,
                Line::Syslog(text) => self.syslog.write_all(format!("{text}\n").as_bytes()).await?,
            }
        }
        self.supplier.sync().await?;
        let message =
            tokio::time::timeout(PATIENCE, self.consumer.next()).await.map_err(|_| Exit::failed("no rule matched"))?;
        let Message::Delivery(delivery) = message? else { return Err(Exit::failed("a match was lost")) };
        let found: serde_json::Value = delivery.event.deserialize().map_err(Exit::failed)?;
        let events = counted(found["count"].as_u64().unwrap_or(0), "event");
        say(format!("Rule {} matched {} on {events}:", found["rule"], found["key"]));
        Ok(writeln!(io::stdout(), "{}", delivery.event)?)
    }
}
