//! System calls: the only place with `unsafe`.
#![allow(unsafe_code)]

mod lock;
mod prefetch;
mod priority;
mod resources;
mod watched;

pub(crate) use lock::PriorityMutex;
pub(crate) use prefetch::prefetch;
pub(crate) use priority::{Scheduling, set_thread_priority};
pub(crate) use resources::{dropped_datagrams, raise_open_file_limit, unacknowledged_bytes};
pub(crate) use watched::Watched;

fn check(result: libc::c_int) -> std::io::Result<()> {
    if result < 0 {
        return Err(std::io::Error::last_os_error());
    }
    Ok(())
}
