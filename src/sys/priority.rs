//! Gives the calling thread a lane's scheduling priority and processors.

use std::io;

use super::{affinity, check};

/// The shortest time slice that Linux grants. From 6.12, a waking thread with a shorter slice
/// than the running one may pre-empt it; this needs no privilege, and older kernels ignore it.
const URGENT_SLICE_NANOS: u64 = 100_000;

/// What the kernel granted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Scheduling {
    pub(crate) realtime: bool,
    pub(crate) nice: i32,
    /// Empty if the thread is not confined.
    pub(crate) cpus: Vec<usize>,
    /// What was refused, and how to allow it.
    pub(crate) refusal: Option<String>,
}

/// Asks for `SCHED_FIFO` at `priority`, or else for the nice level that stands for it; and for
/// these `cpus`, if there are any.
pub(crate) fn schedule_thread(priority: u8, realtime: bool, cpus: &[usize]) -> Scheduling {
    let (cpus, cpus_refusal) = affinity::confine(cpus);
    let (realtime, refusal) = set_priority(priority, realtime);
    let refusal = refusal.into_iter().chain(cpus_refusal).reduce(|first, second| format!("{first}; {second}"));
    Scheduling { realtime, nice: current_nice(), cpus, refusal }
}

/// For a thread that a lane's has started: the lane's nice level, and never real time, since its
/// work has no bound. What the system refuses has been reported for the lane.
pub(crate) fn schedule_helper(priority: u8, cpus: &[usize]) {
    affinity::confine(cpus);
    // SAFETY: no pointers are involved. The process's id names its first thread.
    let process = unsafe { libc::getpriority(libc::PRIO_PROCESS, std::process::id()) };
    let _as_for_the_lane = set_attributes(libc::SCHED_OTHER, (process + nice_offset(priority)).clamp(-20, 19), 0, 0)
        .or_else(|_| set_attributes(libc::SCHED_OTHER, current_nice(), 0, 0));
}

/// Returns whether the thread runs under `SCHED_FIFO`, and what was refused.
fn set_priority(priority: u8, realtime: bool) -> (bool, Option<String>) {
    let inherited = current_nice();
    let mut refusal = None;
    if realtime {
        match set_attributes(libc::SCHED_FIFO, 0, priority, 0) {
            Ok(()) => return (true, None),
            Err(error) => {
                refusal = Some(format!(
                    "real-time priority {priority} was refused: {error}; \
                     grant CAP_SYS_NICE or set LimitRTPRIO={priority}"
                ));
            }
        }
    }
    let nice = (inherited + nice_offset(priority)).clamp(-20, 19);
    let slice_nanos = if priority > 50 { URGENT_SLICE_NANOS } else { 0 };
    if let Err(error) = set_attributes(libc::SCHED_OTHER, nice, 0, slice_nanos) {
        refusal.get_or_insert(format!(
            "nice level {nice} was refused: {error}; grant CAP_SYS_NICE or set LimitNICE={nice}"
        ));
        // The refusal above already tells the operator that the lane runs as it was started.
        let _ = set_attributes(libc::SCHED_OTHER, inherited, 0, slice_nanos);
    }
    (false, refusal)
}

/// Priority 50 runs as the process does. The scale is steeper above than below, because a low
/// lane should give way to the daemon's other lanes, not to everything on the machine.
fn nice_offset(priority: u8) -> i32 {
    let above = i32::from(priority) - 50;
    if above >= 0 { -((above + 1) / 2) } else { (9 - above) / 10 }
}

fn current_nice() -> i32 {
    // SAFETY: no pointers are involved. On Linux, 0 names the calling thread.
    unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }
}

fn set_attributes(policy: i32, nice: i32, priority: u8, slice_nanos: u64) -> io::Result<()> {
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: policy as u32,
        sched_flags: 0,
        sched_nice: nice,
        sched_priority: priority.into(),
        sched_runtime: slice_nanos,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the structure outlives the call and states its own size.
    check(unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) } as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_lanes_get_distinct_nice_levels() {
        assert_eq!([80, 50, 20].map(nice_offset), [-15, 0, 3]);
    }

    #[test]
    fn a_low_priority_needs_no_privilege() {
        let (before, granted) =
            std::thread::spawn(|| (current_nice(), schedule_thread(20, false, &[]))).join().unwrap();
        assert_eq!(
            granted,
            Scheduling { realtime: false, nice: (before + 3).min(19), cpus: Vec::new(), refusal: None }
        );
    }
}
