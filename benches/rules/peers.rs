//! `harken replay` beside `sec` and `jq`: whole processes, from a file to a file, taking turns.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::runs::{Runs, Target::AtLeast};
use crate::{Result, Settings, logs, texts};

/// Adds the rate in thousands of lines a second to `runs`, and returns what was printed.
fn run(command: &mut Command, folder: &Path, lines: u64, runs: &mut Runs) -> Result<String> {
    let (program, printed) = (command.get_program().display().to_string(), folder.join("printed"));
    command.current_dir(folder).stdin(Stdio::null()).stdout(File::create(&printed)?);
    let start = Instant::now();
    let outcome = command.output().map_err(|error| format!("{program}: {error}; apt install sec jq"))?;
    runs.add(lines as f64 / start.elapsed().as_secs_f64() / 1e3);
    if !outcome.status.success() || !outcome.stderr.is_empty() {
        return Err(format!("{program}: {}: {}", outcome.status, String::from_utf8_lossy(&outcome.stderr)).into());
    }
    Ok(fs::read_to_string(printed)?)
}

fn replay(settings: &Settings, rules: &str, input: &str) -> Command {
    let mut command = Command::new(&settings.harken);
    // A zone with summer time, since local times cost more in one.
    command.args(["replay", "-c", rules, input]).env("TZ", "CET-1CEST,M3.5.0,M10.5.0/3");
    command
}

fn check_addresses(who: &str, reported: &BTreeSet<String>, guilty: &BTreeSet<String>) -> Result<()> {
    match reported.symmetric_difference(guilty).next() {
        Some(address) => Err(format!("{who} is wrong about {address}").into()),
        None => Ok(()),
    }
}

fn address_in(line: &str) -> Result<String> {
    let found: serde_json::Value = serde_json::from_str(line)?;
    Ok(found["ip"].as_str().ok_or("a match has no `ip`")?.to_owned())
}

pub fn sec(settings: &Settings, folder: &Path) -> Result<()> {
    // With fewer lines no address would reach the threshold.
    let lines = settings.scaled(200_000).max(10_000);
    fs::write(folder.join("threshold.sec"), texts::SEC_THRESHOLD)?;
    for (name, extraction) in texts::extractions() {
        fs::write(folder.join(format!("{name}.toml")), [extraction, texts::THRESHOLD].concat())?;
    }
    for failed_percent in [30, 100] {
        let (log, input) = (logs::sshd(lines, failed_percent), format!("sshd-{failed_percent}.log"));
        fs::write(folder.join(&input), &log.text)?;
        let mut sec = Command::new("sec");
        sec.args(["--conf=threshold.sec", &format!("--input={input}"), "--notail", "--debug=1"]);
        sec.args(["--bufsize=1", "--jointbuf", "--blocksize=8192"]);
        let (mut theirs, mut ours) = (Runs::default(), texts::extractions().map(|(name, _)| (name, Runs::default())));
        for _ in 0..settings.rounds {
            let printed = run(&mut sec, folder, lines, &mut theirs)?;
            check_addresses("sec", &printed.lines().map(str::to_owned).collect(), &log.guilty)?;
            for (name, runs) in &mut ours {
                let printed = run(&mut replay(settings, &format!("{name}.toml"), &input), folder, lines, runs)?;
                check_addresses("harken", &printed.lines().map(address_in).collect::<Result<_>>()?, &log.guilty)?;
            }
        }
        let reported = log.guilty.len();
        println!("\n{lines} sshd lines, {failed_percent}% failures, {reported} addresses reported: thousand lines/s");
        theirs.print("sec");
        for (name, runs) in &ours {
            runs.print(&format!("harken, {name} extraction"));
            AtLeast(8.0).judge("harken / sec", runs.median() / theirs.median());
        }
    }
    Ok(())
}

pub fn jq(settings: &Settings, folder: &Path) -> Result<()> {
    let lines = settings.scaled(500_000);
    fs::write(folder.join("readings.jsonl"), logs::readings(lines))?;
    fs::write(folder.join("filter.toml"), texts::FILTER)?;
    let mut jq = Command::new("jq");
    jq.args(["-c", texts::JQ_FILTER, "readings.jsonl"]);
    let (mut theirs, mut ours, mut passed) = (Runs::default(), Runs::default(), 0);
    for _ in 0..settings.rounds {
        let expected = run(&mut jq, folder, lines, &mut theirs)?;
        let printed = run(&mut replay(settings, "filter.toml", "readings.jsonl"), folder, lines, &mut ours)?;
        passed = expected.lines().count();
        if printed != expected || passed == 0 {
            return Err(format!("harken's {} events are not jq's {passed}", printed.lines().count()).into());
        }
    }
    println!("\n{lines} JSON lines, {passed} of them printed: thousand lines/s");
    theirs.print("jq");
    ours.print("harken");
    AtLeast(10.0).judge("harken / jq", ours.median() / theirs.median());
    Ok(())
}
