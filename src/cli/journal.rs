//! `harken journal`.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::tz::TimeZone;

use super::archive::Archive;
use super::figures::size;
use super::{Exit, Outcome, printable, say, serve, values};
use crate::config::Purpose;
use crate::engine::{BULLETIN, DAEMON};
use crate::event::text::counted;
use crate::event::{Seq, Supplier};
use crate::journal::{self, Cursor, Events, Passage, Summary};
use crate::protocol::{Envelope, Extras, GapReason, Since};

#[derive(Subcommand)]
pub(super) enum Journal {
    /// Show what it holds
    Info {
        #[command(flatten)]
        folder: Folder,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Read all of it, and report any damage
    Verify(Folder),
    /// Print its events and matches
    Export(Export),
}

#[derive(Args)]
pub(super) struct Folder {
    /// The journal's folder [default: the one that the configuration names]
    #[arg(value_name = "DIR", conflicts_with = "config")]
    folder: Option<PathBuf>,
    /// A TOML file, or a folder of them [default: /etc/harken, if it exists]
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct Export {
    #[command(flatten)]
    folder: Folder,
    /// Begin after this seq, at this time, or this long ago
    #[arg(long, value_name = "WHEN", value_parser = values::since)]
    since: Option<Since>,
    /// Only a rule's output, or `suppliers`; may be given several times [default: everything]
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    from: Vec<String>,
    /// Print each as a delivery, with its seq, arrival time, supplier and lane
    #[arg(long)]
    envelope: bool,
}

impl Folder {
    fn open(&self) -> Result<(Archive, TimeZone), Exit> {
        if let Some(folder) = &self.folder {
            return Ok((Archive::open(folder)?, TimeZone::system()));
        }
        let config = serve::load(self.config.as_deref(), Purpose::Offline)?;
        let path = config
            .journal_path()
            .ok_or_else(|| Exit::Usage("error: the configuration has no [journal] path; name the folder".to_owned()))?;
        Ok((Archive::open(path)?, config.environment.zone.clone()))
    }
}

impl Journal {
    pub(super) fn run(self) -> Outcome {
        match self {
            Self::Info { folder, json } => info(&folder.open()?.0, json),
            Self::Verify(folder) => verify(&folder.open()?.0),
            Self::Export(export) => export.run(),
        }
    }
}

fn info(archive: &Archive, json: bool) -> Outcome {
    let (summary, mut out) = (Summary::of(&archive.shelf)?, io::stdout().lock());
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&summary).map_err(Exit::failed)?)?);
    }
    let event = |seq: Option<Seq>, time: Option<String>| {
        seq.zip(time).map_or("none".to_owned(), |(seq, time)| format!("seq {} at {time}", seq.0))
    };
    let mut lines = vec![
        ("folder", archive.path.display().to_string()),
        ("format", summary.format.to_string()),
        ("epoch", summary.epoch),
        ("segments", format!("{}, {}", summary.segments, size(summary.bytes as usize))),
        ("snapshots", summary.snapshots.to_string()),
        ("first", event(summary.first_seq, summary.first_time)),
        ("last", event(summary.last_seq, summary.last_time)),
    ];
    lines.extend(summary.durables.iter().map(|(name, seq)| ("durable", format!("{name}, after seq {}", seq.0))));
    Ok(lines.iter().try_for_each(|(name, value)| writeln!(out, "{name:<10} {}", printable(value)))?)
}

fn verify(archive: &Archive) -> Outcome {
    let mut faults = 0;
    let events = journal::verify(&archive.shelf, |fault| {
        faults += 1;
        say(fault);
    })?;
    if let Some(torn) = &archive.torn {
        say(format!("warning: {torn}; unless a daemon is writing it now, the next start cuts it off"));
    }
    match (faults, counted(events, "event")) {
        (0, events) => Ok(writeln!(io::stdout(), "ok: {events}, no damage")?),
        (_, events) => Err(Exit::failed(format!("the journal is damaged; {events} can be read"))),
    }
}

impl Export {
    fn run(self) -> Outcome {
        let (archive, zone) = self.folder.open()?;
        let mut cursor = Cursor::after(archive.start(self.since.as_ref(), &zone)?);
        let (mut out, mut text, mut envelope) =
            (BufWriter::with_capacity(256 << 10, io::stdout().lock()), Vec::new(), Envelope::default());
        let (mut written, mut is_damaged, mut unseen) = (Ok(()), false, self.from.clone());
        envelope.address("journal");
        archive.shelf.read(&mut cursor, &mut Vec::new(), |passage| {
            text.clear();
            match passage {
                Passage::Events { events, before, after } => {
                    unseen.retain(|name| name != "suppliers" && events.outputs.iter().all(|output| output.0 != name));
                    self.print(events, (before, after), &mut envelope, &mut text);
                }
                Passage::Gap(gap) => {
                    is_damaged |= gap.reason == GapReason::Damaged;
                    say(format!(
                        "gap: seq {} to {} ({})",
                        gap.first.0,
                        gap.last.0,
                        serde_json::json!(gap.reason).as_str().unwrap_or_default()
                    ));
                }
            }
            written = out.write_all(&text);
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        written.and_then(|()| out.flush())?;
        unseen
            .iter()
            .for_each(|name| say(format!("warning: there is no output of a rule named `{}`", printable(name))));
        if is_damaged {
            Err(Exit::failed("the journal is damaged; all that can be read has been printed"))
        } else {
            Ok(())
        }
    }

    fn print(&self, events: &Events<'_>, (before, after): (Seq, Seq), envelope: &mut Envelope, out: &mut Vec<u8>) {
        let is_named = |name: &str| self.from.iter().any(|read| read == name);
        let is_read = |name: &str| self.from.is_empty() || is_named(if name == BULLETIN { DAEMON } else { name });
        let (wanted, supplier) = (events.chosen(before, is_read("suppliers"), is_read), events.supplier());
        for event in wanted.filter(|event| event.seq > after) {
            if self.envelope {
                let supplier = event.group.maker.map_or(&supplier, |_| Supplier::NOBODY);
                let extras = Extras {
                    n: None,
                    is_late: false,
                    is_repeat: false,
                    origin: supplier.origin(),
                    meta: Some((supplier, event.group.lane)),
                };
                envelope.write_with(out, event.seq, event.group.time, extras, event.json);
            } else {
                out.extend_from_slice(event.json);
                out.push(b'\n');
            }
        }
    }
}
