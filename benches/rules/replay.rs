//! A `harken replay` that reads a pipe, so that one stretch of its input can be measured.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::streams::Events;
use crate::{Result, Settings, texts};

pub struct Replay {
    process: Child,
    printed: BufReader<ChildStdout>,
    matches: Vec<String>,
    folder: TempDir,
}

impl Replay {
    pub fn start(settings: &Settings, rules: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("rules.toml"), [rules, texts::MARKS].concat())?;
        let mut process = Command::new(&settings.harken)
            .args(["replay", "--drain", "-c"])
            .arg(folder.path().join("rules.toml"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(folder.path().join("warnings"))?)
            .spawn()?;
        let printed = BufReader::new(process.stdout.take().ok_or("no output")?);
        Ok(Self { process, printed, matches: Vec::new(), folder })
    }

    fn warnings(&self) -> Result<String> {
        Ok(std::fs::read_to_string(self.folder.path().join("warnings"))?)
    }

    /// Returns once the rules have seen all of `events`.
    pub fn feed(&mut self, events: &Events) -> Result<()> {
        let (input, mark) = (self.process.stdin.as_mut().ok_or("no input")?, events.mark());
        let is_marked = std::thread::scope(|scope| {
            scope.spawn(|| input.write_all(events.text.as_bytes()).and_then(|()| writeln!(input, "{mark}")));
            for line in self.printed.by_ref().lines().map_while(std::io::Result::ok) {
                if line == mark {
                    return true;
                }
                self.matches.push(line);
            }
            false
        });
        if is_marked { Ok(()) } else { Err(format!("harken stopped: {}", self.warnings()?).into()) }
    }

    /// The processor time of the thread that runs the rules. Another one reads and scans the input.
    pub fn busy_nanos(&self) -> Result<f64> {
        let figures = std::fs::read_to_string(format!("/proc/{}/schedstat", self.process.id()))?;
        Ok(figures.split_whitespace().next().unwrap_or_default().parse()?)
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let figure = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
        Ok(figure.ok_or("no VmRSS")?.parse::<f64>()? * 1024.0)
    }

    /// Returns the matches, which must be as many as `expected`. A warning, as of an eviction, is an error.
    pub fn finish(mut self, expected: usize) -> Result<Vec<Value>> {
        drop(self.process.stdin.take());
        for line in self.printed.by_ref().lines() {
            self.matches.push(line?);
        }
        let (status, warnings, found) = (self.process.wait()?, self.warnings()?, self.matches.len());
        if !status.success() || !warnings.is_empty() || found != expected {
            return Err(format!("harken gave {found} matches of {expected}; {status}; {warnings}").into());
        }
        self.matches.iter().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        let _gone_either_way = self.process.kill().and_then(|()| self.process.wait());
    }
}
