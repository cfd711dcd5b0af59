//! A daemon with a dead thread must not look alive.

thread_local! {
    static IS_VITAL: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// For the calling thread. Tokio would swallow a task's panic and run on without it.
pub(crate) fn abort_on_panic() {
    static INSTALLED: std::sync::Once = std::sync::Once::new();
    INSTALLED.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            previous(panic);
            if IS_VITAL.get() {
                std::process::abort();
            }
        }));
    });
    IS_VITAL.set(true);
}
