//! Priorities, processor time and sleep.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;

pub const THIS_THREAD: &str = "/proc/thread-self";

/// Gives the calling thread `SCHED_FIFO`, so that the load cannot delay the measuring itself.
pub fn become_realtime() -> bool {
    let Ok(thread) = std::fs::read_link(THIS_THREAD) else { return false };
    let mut chrt = Command::new("chrt");
    chrt.args(["--fifo", "--pid", "90"]).arg(thread.file_name().unwrap_or_default()).stderr(Stdio::null());
    chrt.status().is_ok_and(|status| status.success())
}

/// Whether `SCHED_FIFO` is to be had. If not, a note gives the `consequence`.
pub fn allows_realtime(consequence: &str) -> bool {
    let is_allowed = std::thread::spawn(become_realtime).join().unwrap_or(false);
    if !is_allowed {
        println!("\nnote: real-time priority was refused, so {consequence}; run as root");
    }
    is_allowed
}

/// `thread` is a folder in `/proc`.
pub fn processor_time(thread: &Path) -> Result<Duration> {
    let counters = std::fs::read_to_string(thread.join("schedstat"))?;
    Ok(Duration::from_nanos(counters.split(' ').next().unwrap_or_default().parse()?))
}

pub fn sleep_until(time: Instant) {
    std::thread::sleep(time.saturating_duration_since(Instant::now()));
}
