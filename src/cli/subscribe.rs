//! `harken sub`.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tokio::io::Interest;

use super::follow::Follower;
use super::{Exit, Outcome, Remote, values};
use crate::config::{Limits, SourceFile};
use crate::protocol::Spec;
use crate::sys::Watched;
use crate::{Subscription, expr};

#[derive(Args)]
pub(super) struct Subscribe {
    /// Only events that pass this, such as 'value > 70' [default: all]
    expression: Option<String>,
    /// Read a rule's output, or `suppliers`; may be given several times [default: everything]
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    from: Vec<String>,
    /// A subscription in TOML, with the keys of SUB
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    /// Begin with the journal's events after this seq, from this time, or since this long ago
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| values::since(text).map(|_| text.to_owned()))]
    since: Option<String>,
    /// Go on from where this name has got, and acknowledge what is printed
    #[arg(long, value_name = "NAME")]
    durable: Option<String>,
    /// Share the events with the other members of this group
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// With --group: one member gets everything, and the next takes over
    #[arg(long, requires = "group")]
    standby: bool,
    /// With --group: each member gets everything
    #[arg(long, requires = "group", conflicts_with = "standby")]
    broadcast: bool,
    /// Begin with the current values of the rules in --from
    #[arg(long)]
    current: bool,
    /// Get the events by multicast, together with other consumers on this network
    #[arg(long)]
    multicast: bool,
    /// Be told of deliveries that the daemon writes longer than this after their arrival
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    deadline: Option<Duration>,
    /// Stop after this many events
    #[arg(short = 'n', long, value_name = "COUNT")]
    count: Option<u64>,
    /// Print each delivery whole, with its seq and arrival time
    #[arg(long)]
    envelope: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Subscribe {
    pub(super) async fn run(self) -> Outcome {
        let subscription = self.subscription()?;
        tokio::select! {
            outcome = Follower::run(&self.remote, subscription, self.count, self.envelope) => outcome,
            () = output_closed() => Ok(()),
        }
    }

    /// Checked here too, so that a mistake is shown in its place.
    fn subscription(&self) -> Result<Subscription, Exit> {
        let vocabulary = || expr::Vocabulary::new(Limits::HIGHEST_EXPRESSION_BYTES, None);
        let mut subscription = Subscription::default();
        if let Some(path) = &self.spec {
            let file = SourceFile::read(path)?;
            Spec::read(&file.root, &vocabulary()).map_err(|problem| file.report(&problem))?;
            subscription.keys = serde_json::from_str(&file.root.json()).map_err(Exit::failed)?;
        }
        if let Some(source) = &self.expression {
            expr::parse(source, &vocabulary(), expr::Bindings::default())
                .map_err(|error| Exit::in_argument("expression", source, error))?;
            let both = subscription
                .keys
                .get("where")
                .map(|own| format!("({}) and ({source})", own.as_str().map_or(own.to_string(), str::to_owned)));
            subscription = subscription.with("where", both.unwrap_or_else(|| source.clone()));
        }
        if let Some(deadline) = self.deadline {
            subscription = subscription.with("deadline", format!("{}us", deadline.as_micros()));
        }
        let words = [("since", &self.since), ("durable", &self.durable), ("group", &self.group)];
        subscription
            .keys
            .extend(words.into_iter().filter_map(|(key, word)| Some((key.to_owned(), word.clone()?.into()))));
        let flags = [
            ("standby", self.standby),
            ("broadcast", self.broadcast),
            ("current", self.current),
            ("multicast", self.multicast),
        ];
        subscription.keys.extend(flags.into_iter().filter(|flag| flag.1).map(|(key, _)| (key.to_owned(), true.into())));
        // A recording needs all that rules can read of an event, or `replay` could not give their results.
        if self.envelope && self.from == ["suppliers"] && !subscription.keys.contains_key("meta") {
            subscription = subscription.with("meta", true);
        }
        Ok(if self.from.is_empty() { subscription } else { subscription.with("from", self.from.clone()) })
    }
}

/// Ends when standard output is a pipe that nobody reads any more, though no event comes to show it.
async fn output_closed() {
    let watched = io::stdout().as_fd().try_clone_to_owned().and_then(|output| Watched::new(output, Interest::ERROR));
    // A file cannot be watched, and does not close.
    if let Ok(watched) = watched
        && watched.ready(Interest::ERROR).await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
