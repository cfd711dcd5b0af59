//! A thread for waiting and computing that no lane should do.

use std::io;

use tokio::runtime::Handle;
use tokio::sync::oneshot;

/// As for a lane, since events are walked recursively.
const STACK_BYTES: usize = 8 << 20;

/// Dropping it drops its tasks, and ends the thread.
pub(crate) struct Backstage {
    pub(crate) handle: Handle,
    _running: oneshot::Sender<()>,
}

impl Backstage {
    /// It runs at the nice level of a lane with this `priority`.
    pub(crate) fn start(name: &str, priority: u8) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().thread_name(name).enable_all().build()?;
        let (handle, (_running, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(move || {
            super::abort_on_panic();
            super::schedule_helper(priority, &[]);
            let _sender_was_dropped = runtime.block_on(stopped);
            runtime.shutdown_background();
        })?;
        Ok(Self { handle, _running })
    }
}
