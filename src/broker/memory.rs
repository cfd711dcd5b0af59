//! Accounts for what queues and subscriptions take, against `limits.memory`.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// How full the room that subscriptions leave for queues is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pressure {
    None,
    /// Over three quarters. Shedding, once begun, goes on.
    Raised,
    /// Over seven eighths. Shedding begins.
    High,
    /// Stalled queues take nothing more.
    Full,
}

pub(crate) struct Memory {
    limit: usize,
    /// Taken by subscriptions themselves, which are refused, never shed.
    reserved: AtomicUsize,
    charged: AtomicUsize,
}

/// Bytes that count against the limit until this is dropped.
pub(crate) struct Charge {
    memory: Arc<Memory>,
    bytes: usize,
}

impl Memory {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, reserved: AtomicUsize::new(0), charged: AtomicUsize::new(0) })
    }

    pub(super) fn used(&self) -> usize {
        self.reserved.load(Relaxed) + self.charged.load(Relaxed)
    }

    /// What subscriptions leave for everything else.
    pub(super) fn room(&self) -> usize {
        self.limit - self.reserved.load(Relaxed)
    }

    pub(super) fn pressure(&self) -> Pressure {
        match self.charged.load(Relaxed) / (self.room() / 8) {
            0..6 => Pressure::None,
            6 => Pressure::Raised,
            7 => Pressure::High,
            _ => Pressure::Full,
        }
    }

    /// From then on, what can wait on disk does.
    pub(super) fn is_half_full(&self) -> bool {
        self.charged.load(Relaxed) >= self.room() / 2
    }

    /// Whether what is charged has grown to twice its room.
    pub(super) fn is_overdrawn(&self) -> bool {
        self.charged.load(Relaxed) / 2 >= self.room()
    }

    /// Replaces a reservation of `old` bytes by one of `new`, if an eighth is left for queues.
    pub(super) fn reserve(&self, old: usize, new: usize) -> bool {
        let replaced = |reserved| Some(reserved - old + new).filter(|&total| total <= self.limit / 8 * 7);
        self.reserved.fetch_update(Relaxed, Relaxed, replaced).is_ok()
    }

    pub(crate) fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        self.charged.fetch_add(bytes, Relaxed);
        Charge { memory: self.clone(), bytes }
    }
}

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    pub(crate) fn resize(&mut self, bytes: usize) {
        if bytes != self.bytes {
            // Wraps round to a subtraction when the charge shrinks.
            self.memory.charged.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}
