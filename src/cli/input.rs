//! The files that `pub` and `replay` read: opening them, progress, and naming bad lines.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use jiff::tz::TimeZone;

use super::{Exit, Outcome, say};
use crate::event::text::counted;
use crate::event::{EventLimits, Json};
use crate::ingest::files::{EventReader, Format, ReadAhead};

/// Smaller files are read before a bar could be seen.
const BAR_FROM_BYTES: u64 = 1 << 20;

#[derive(Args, Clone)]
pub(super) struct Input {
    /// JSON or syslog text, gzipped or not; - is standard input [default: -]
    #[arg(value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,
    /// What the files hold [default: told from how each begins]
    #[arg(long, value_enum)]
    pub(super) format: Option<Format>,
}

/// A line of a file.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) file: Arc<str>,
    pub(super) line: u64,
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}, line {}", self.file, self.line)
    }
}

/// Where the events go.
pub(super) trait Consumer {
    /// An error rejects this event.
    fn event(&mut self, place: &Place, event: Json<'_>) -> Result<(), String>;
    /// Reading may wait now, so nothing should be held back.
    fn flush(&mut self) -> Outcome;
}

/// What went wrong, all of it already reported.
#[derive(Clone, Copy, Default)]
pub(super) struct Faults {
    pub(super) lines: u64,
    files: u64,
}

impl Faults {
    pub(super) fn reject(&mut self, place: &Place, cause: &str) {
        self.lines += 1;
        say(format!("{place}: {cause}"));
    }

    pub(super) fn outcome(self) -> Outcome {
        let parts = [(self.lines, "line", "rejected"), (self.files, "file", "not read to the end")];
        let parts = parts
            .into_iter()
            .filter(|part| part.0 > 0)
            .map(|(count, noun, fate)| format!("{} {fate}", counted(count, noun)));
        Some(parts.collect::<Vec<_>>().join(", "))
            .filter(|summary| !summary.is_empty())
            .map_or(Ok(()), |summary| Err(Exit::failed(summary)))
    }
}

/// A bar for a file, a count for a pipe, and nothing for typing or without a terminal.
fn progress(length: Option<u64>) -> ProgressBar {
    let (wanted, template) = match length {
        Some(length) => (length >= BAR_FROM_BYTES, "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec}, {eta} left"),
        None => (!io::stdin().is_terminal(), "{spinner} {bytes} {bytes_per_sec}"),
    };
    let target = if wanted { ProgressDrawTarget::stderr_with_hz(5) } else { ProgressDrawTarget::hidden() };
    ProgressBar::with_draw_target(length, target)
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

impl Input {
    /// A file that cannot be read is reported, and the others still are.
    pub(super) fn read(
        &self,
        limits: EventLimits,
        zone: &TimeZone,
        consumer: &mut impl Consumer,
    ) -> Result<Faults, Exit> {
        let mut faults = Faults::default();
        let standard_input = [PathBuf::from("-")];
        for path in if self.files.is_empty() { &standard_input } else { self.files.as_slice() } {
            let is_piped = *path == standard_input[0];
            let file: Arc<str> = if is_piped { "standard input".into() } else { path.to_string_lossy().into() };
            let open = || {
                if is_piped {
                    let bar = progress(None);
                    return Ok((self.start(bar.wrap_read(io::stdin()), limits, zone)?, bar));
                }
                let opened = File::open(path)?;
                let bar =
                    progress(Some(opened.metadata()?).filter(std::fs::Metadata::is_file).map(|found| found.len()));
                Ok((self.start(bar.wrap_read(opened), limits, zone)?, bar))
            };
            let outcome: io::Result<()> = match open() {
                Ok((reader, bar)) => {
                    let outcome = read_file(reader, &bar, &file, consumer, &mut faults);
                    bar.finish_and_clear();
                    outcome?
                }
                Err(error) => Err(error),
            };
            if let Err(error) = outcome {
                faults.files += 1;
                say(format!("{file}: {error}"));
            }
        }
        Ok(faults)
    }

    fn start(&self, source: impl Read + Send + 'static, limits: EventLimits, zone: &TimeZone) -> io::Result<ReadAhead> {
        let (format, zone) = (self.format, zone.clone());
        ReadAhead::start(move || EventReader::new(source, format, limits, zone))
    }
}

/// The outer error ends the command; the inner one only this file.
fn read_file(
    mut reader: ReadAhead,
    bar: &ProgressBar,
    file: &Arc<str>,
    consumer: &mut impl Consumer,
    faults: &mut Faults,
) -> Result<io::Result<()>, Exit> {
    let mut place = Place { file: file.clone(), line: 0 };
    loop {
        let outcome = reader.read(&mut |line, event| {
            place.line = line;
            if let Err(cause) = event.and_then(|event| consumer.event(&place, event)) {
                bar.suspend(|| faults.reject(&place, &cause));
            }
        });
        bar.suspend(|| consumer.flush())?;
        if !matches!(outcome, Ok(true)) {
            if let lines @ 1.. = reader.formless_lines() {
                let lines = counted(lines, "line");
                bar.suspend(|| say(format!("warning: {file}: {lines} in no syslog form, kept whole in `message`")));
            }
            return Ok(outcome.map(drop));
        }
    }
}
