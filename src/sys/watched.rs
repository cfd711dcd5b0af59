//! Registers a descriptor with the calling thread's runtime.

use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// A type whose descriptor stays open, and the same, while nobody has it mutably.
///
/// # Safety
/// That must be so.
pub(crate) unsafe trait OwnsDescriptor: AsRawFd {}

// SAFETY: it closes its descriptor only when dropped.
unsafe impl OwnsDescriptor for socket2::Socket {}
// SAFETY: likewise, and the `Arc` keeps it from being dropped.
unsafe impl OwnsDescriptor for Arc<UdpSocket> {}
// SAFETY: that is what the type is for.
unsafe impl OwnsDescriptor for OwnedFd {}

/// An [`AsyncFd`] that gives no mutable access to what it holds.
pub(crate) struct Watched<T: OwnsDescriptor>(AsyncFd<T>);

impl<T: OwnsDescriptor> Watched<T> {
    pub(crate) fn new(owner: T, interest: Interest) -> io::Result<Self> {
        // SAFETY: the owner keeps its descriptor, and cannot be replaced through this type.
        Ok(Self(unsafe { AsyncFd::register_with_interest(owner, interest) }?))
    }

    pub(crate) fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

impl<T: OwnsDescriptor> std::ops::Deref for Watched<T> {
    type Target = AsyncFd<T>;

    fn deref(&self) -> &AsyncFd<T> {
        &self.0
    }
}
