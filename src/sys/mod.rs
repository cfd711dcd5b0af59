//! System calls: the only place with `unsafe`.
#![allow(unsafe_code)]

mod accounts;
mod affinity;
mod backstage;
mod datagrams;
mod identity;
mod lock;
mod mapped;
mod memory_lock;
mod panics;
mod prefetch;
mod priority;
#[cfg(feature = "daemon")]
mod processes;
#[cfg(feature = "daemon")]
mod reclaim;
mod resources;
mod unmapping;
mod watched;

pub(crate) use accounts::{peer_user, user_id};
pub(crate) use affinity::MAX_CPUS;
pub(crate) use backstage::Backstage;
pub(crate) use datagrams::poll_datagrams;
pub(crate) use identity::{host_name, interfaces, random, random_bytes};
pub(crate) use lock::PriorityMutex;
pub(crate) use mapped::{Mapped, MappedVec, forget_all};
pub(crate) use memory_lock::lock_memory;
pub(crate) use panics::abort_on_panic;
pub(crate) use prefetch::{prefetch, prefetch_room};
pub(crate) use priority::{Scheduling, schedule_helper, schedule_thread};
#[cfg(feature = "daemon")]
pub(crate) use processes::{inherited_sockets, kill_group};
#[cfg(feature = "daemon")]
pub(crate) use reclaim::start_reclaiming;
pub(crate) use resources::{
    coarse_time, dropped_datagrams, raise_open_file_limit, survive_file_size_limit, thread_cpu_time,
    unacknowledged_bytes, unread_bytes,
};
pub(crate) use watched::Watched;

fn check(result: libc::c_int) -> std::io::Result<()> {
    if result < 0 {
        return Err(std::io::Error::last_os_error());
    }
    Ok(())
}
