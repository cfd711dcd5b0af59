//! One run of a program.

use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::Setback;
use super::brief::Brief;
use super::load::Load;
use crate::config::actions::Program;
use crate::sys;

/// The rest of the daemon's environment may hold other actions' secrets.
const INHERITED: [&str; 5] = ["PATH", "HOME", "LANG", "TZ", "TMPDIR"];
/// Of its standard error, the end is kept.
const KEPT_BYTES: usize = 4 << 10;

/// Kills a program that is given up, with whatever it has started.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.into_iter().for_each(sys::kill_group);
    }
}

pub(super) async fn run(program: &Program, brief: &Brief, load: &Load, attempt: u32) -> Result<(), Setback> {
    let mut command = Command::new(&program.path);
    command.args(&program.arguments).env_clear().process_group(0);
    command.envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.envs(program.environment.iter().map(|(name, value)| (name, value.expose())));
    command.env("HARKEN_ACTION", &brief.action.name).env("HARKEN_ATTEMPT", attempt.to_string());
    command.env("HARKEN_IDEMPOTENCY_KEY", brief.key(load));
    let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let mut child =
        child.map_err(|error| Setback::passing(format!("cannot run {}: {error}", program.path.display())))?;
    let (mut group, mut said) = (Group(child.id()), Vec::new());
    let (mut input, mut errors) = child.stdin.take().zip(child.stderr.take()).expect("both are pipes");
    let feed = async move { _ = input.write_all(&load.lines()).await };
    let listen = async {
        while let Ok(1..) = errors.read_buf(&mut said).await {
            said.drain(..said.len().saturating_sub(KEPT_BYTES));
            said.reserve(KEPT_BYTES);
        }
    };
    // What it has started may keep the pipes open after it has ended.
    let pipes = async {
        tokio::join!(feed, listen);
        std::future::pending().await
    };
    let status = tokio::select! {
        biased;
        never = pipes => never,
        status = child.wait() => status.map_err(Setback::passing)?,
    };
    group.0 = None;
    if status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&said);
    let last_line = said.lines().rfind(|line| !line.trim().is_empty()).map(|line| format!(": {}", line.trim()));
    Err(Setback::passing(format!("it ended with {status}{}", last_line.unwrap_or_default())))
}
