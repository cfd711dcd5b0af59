//! A mutex that threads of different priority can share.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

/// Attempts before sleeping. Most sections are shorter than a trip through the scheduler.
const SPINS: u32 = 200;

/// A priority-inheriting mutex.
///
/// The kernel hands it to the most urgent waiter, where `std`'s mutex lets a busy low lane take
/// it again before a woken high lane gets to run.
pub(crate) struct PriorityMutex<T> {
    // Boxed because a pthread mutex must not move.
    raw: Box<UnsafeCell<libc::pthread_mutex_t>>,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and the mutex admits one guard at a time.
unsafe impl<T: Send> Sync for PriorityMutex<T> {}

/// Access to the value. Not `Send`: the thread that locked must unlock.
pub(crate) struct Guard<'a, T> {
    mutex: &'a PriorityMutex<T>,
    thread: PhantomData<*const ()>,
}

impl<T> PriorityMutex<T> {
    pub(crate) fn new(value: T) -> Self {
        let raw = Box::new(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER));
        let mut attributes = MaybeUninit::uninit();
        // SAFETY: the attributes are initialised before use, and nobody else has the mutex yet.
        // Where the kernel lacks priority inheritance, initialisation fails and is repeated
        // without attributes.
        unsafe {
            libc::pthread_mutexattr_init(attributes.as_mut_ptr());
            libc::pthread_mutexattr_setprotocol(attributes.as_mut_ptr(), libc::PTHREAD_PRIO_INHERIT);
            if libc::pthread_mutex_init(raw.get(), attributes.as_ptr()) != 0 {
                libc::pthread_mutex_init(raw.get(), std::ptr::null());
            }
            libc::pthread_mutexattr_destroy(attributes.as_mut_ptr());
        }
        Self { raw, value: UnsafeCell::new(value) }
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.spin().unwrap_or_else(|| {
            // SAFETY: the mutex is initialised and has not moved.
            let result = unsafe { libc::pthread_mutex_lock(self.raw.get()) };
            assert_eq!(result, 0, "locking a mutex failed");
            Guard { mutex: self, thread: PhantomData }
        })
    }

    /// For background work. A waiter is handed the mutex while it may still be waiting for a
    /// processor, and then holds up all others. This queues only once its `patience` is over.
    pub(crate) fn lock_when_free(&self, patience: Duration) -> Guard<'_, T> {
        let began = Instant::now();
        let attempt = || {
            std::thread::yield_now();
            self.spin()
        };
        std::iter::repeat_with(attempt)
            .find(|guard| guard.is_some() || began.elapsed() > patience)
            .flatten()
            .unwrap_or_else(|| self.lock())
    }

    #[inline]
    fn spin(&self) -> Option<Guard<'_, T>> {
        let taken = (0..SPINS).any(|_| {
            // SAFETY: the mutex is initialised and has not moved.
            let taken = unsafe { libc::pthread_mutex_trylock(self.raw.get()) } == 0;
            if !taken {
                std::hint::spin_loop();
            }
            taken
        });
        taken.then(|| Guard { mutex: self, thread: PhantomData })
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *self.mutex.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: this thread locked the mutex.
        unsafe { libc::pthread_mutex_unlock(self.mutex.raw.get()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contended_increments_are_not_lost() {
        let counter = PriorityMutex::new(0_u64);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..20_000).for_each(|_| *counter.lock() += 1));
            }
        });
        assert_eq!(*counter.lock(), 80_000);
    }
}
