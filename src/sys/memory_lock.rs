//! Keeps the process's memory from being paged out.

use super::check;
use super::resources::raise_limit;

const CAP_IPC_LOCK: u32 = 14;
const REMEDY: &str = "grant CAP_IPC_LOCK or set LimitMEMLOCK=infinity";

/// Locks each page from when it is first used, so that reserved address space costs nothing.
/// The error names what is missing.
pub(crate) fn lock_memory() -> Result<(), String> {
    let refused = |cause: &dyn std::fmt::Display| format!("lock_memory was refused: {cause}; {REMEDY}");
    let limit = raise_limit(libc::RLIMIT_MEMLOCK as _).map_err(|error| refused(&error))?;
    // The kernel might agree now, and then fail an allocation once the daemon has grown.
    if limit != libc::RLIM_INFINITY && !may_exceed_limit() {
        return Err(refused(&format_args!("RLIMIT_MEMLOCK is {}", bytesize::ByteSize(limit as _))));
    }
    // SAFETY: no pointers are involved.
    check(unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE | libc::MCL_ONFAULT) })
        .map_err(|error| refused(&error))
}

fn may_exceed_limit() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    effective.is_some_and(|capabilities| capabilities >> CAP_IPC_LOCK & 1 != 0)
}
