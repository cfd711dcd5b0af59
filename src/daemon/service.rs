//! What a service manager such as systemd is told. Without one, nothing happens here.

use std::io;

use sd_notify::NotifyState;

use super::Server;
use crate::broker::Throttle;
use crate::doors::Inherited;
use crate::sys;

/// So a lane may take two thirds of the watchdog's time to answer.
const FEEDS_PER_PERIOD: u32 = 3;

pub(crate) fn activated_sockets() -> io::Result<Vec<Inherited>> {
    let sockets = sys::inherited_sockets().and_then(|all| all.into_iter().map(Inherited::new).collect());
    sockets.map_err(|error| io::Error::other(format!("an activated socket cannot be used: {error}")))
}

fn notify(state: NotifyState<'_>) {
    static UNHEARD: Throttle = Throttle::new();
    if let Err(error) = sd_notify::notify(&[state])
        && let Some(times) = UNHEARD.admit()
    {
        tracing::warn!(%error, times, "the service manager cannot be notified");
    }
}

pub(crate) fn report_ready() {
    notify(NotifyState::Ready);
}

pub(crate) fn report_stopping() {
    notify(NotifyState::Stopping);
}

/// Feeds the watchdog, if there is one, for as long as every lane makes progress. Never returns.
pub(crate) async fn feed_watchdog(server: &Server) {
    let Some(period) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        let mut probe = std::pin::pin!(server.probe());
        if tokio::time::timeout(period / 2, probe.as_mut()).await.is_err() {
            tracing::error!("a lane makes no progress, so the watchdog is not fed");
            probe.await;
        }
        notify(NotifyState::Watchdog);
        tokio::time::sleep(period / FEEDS_PER_PERIOD).await;
    }
}
