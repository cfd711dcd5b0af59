//! What passes between the daemon and the processes that start it, or that it starts.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The sockets that the service manager has opened for this process. Only the first call gets them.
pub(crate) fn inherited_sockets() -> io::Result<Vec<OwnedFd>> {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    if IS_TAKEN.swap(true, Relaxed) {
        return Ok(Vec::new());
    }
    // SAFETY: each is open, since it could be marked close-on-exec, and nothing else here owns it.
    Ok(sd_notify::listen_fds()?.map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) }).collect())
}

/// Kills every process in the group that `leader` has begun.
pub(crate) fn kill_group(leader: u32) {
    // SAFETY: no pointers are involved.
    unsafe { libc::killpg(leader as libc::pid_t, libc::SIGKILL) };
}
