//! Keeps one lane of a configured link connected.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::oneshot;

use super::circuit::{self, Opening};
use super::terms::{Terms, introduction};
use super::{Common, board};
use crate::broker::{Caller, LinkCounters, Packed, Pass};
use crate::config::Link;
use crate::protocol::{LINK_VERSION, LinkRequest};
use crate::{Client, ClientOptions};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

/// Dropping it ends the connection.
pub(super) async fn keep_up(common: Arc<Common>, link: Arc<Link>, lane: String, counters: LinkCounters) {
    let mut delay = FIRST_RETRY;
    while !common.broker.is_stopping.load(Relaxed) {
        match connect(&common, &link, &lane, &counters).await {
            Ok(ended) => delay = if ended.await == Ok(true) { FIRST_RETRY } else { delay },
            Err(cause) => board::note_down(&common.broker, &counters, false, &cause),
        }
        tokio::time::sleep(delay).await;
        delay = LONGEST_RETRY.min(2 * delay);
    }
}

fn options(Link { credentials, .. }: &Link) -> ClientOptions {
    let options = credentials.ca.iter().fold(ClientOptions::default().only_asking(), ClientOptions::ca);
    let options = credentials.identity.iter().fold(options, |options, (cert, key)| options.certificate(cert, key));
    match &credentials.user {
        Some((user, Some(password))) => options.login(user, password.expose()),
        Some((user, None)) => options.user(user),
        None => options,
    }
}

/// What it returns tells, when the connection has ended, whether that had come up.
async fn connect(
    common: &Arc<Common>,
    link: &Link,
    lane: &str,
    counters: &LinkCounters,
) -> Result<oneshot::Receiver<bool>, String> {
    let broker = &common.broker;
    let request = LinkRequest {
        version: LINK_VERSION,
        from: introduction(broker),
        terms: link.terms.clone(),
        lane: lane.to_owned(),
    };
    let linked = async {
        let client = Client::connect_with(&link.url, &options(link).name(&broker.site)).await?;
        client.leave_lines("LINK", &serde_json::json!(request).to_string()).await
    };
    let (peer, bare) = linked.await.map_err(|error| error.to_string())?;
    let terms = Terms::new(broker, (request.terms, request.lane), peer, true)?;
    let session =
        Packed::new(broker, broker.admit_own(), "link", Pass::new(broker, Caller::default()), true).unannounced();
    let ((ending, ended), lane, name) = (oneshot::channel(), terms.lane, terms.peer.site.clone());
    let opening = Opening {
        common: common.clone(),
        terms,
        counters: counters.clone(),
        bare,
        reply: Vec::new(),
        ending: Some(ending),
    };
    broker.spawn(broker.next_worker(lane), move |hub| {
        let mut session = session.open(hub);
        session.become_link(name, lane).expect("it is unused, and may do anything");
        hub.spawn(circuit::serve(session, opening));
    });
    Ok(ended)
}
