//! Links between sites, which carry only the events that are wanted beyond them.
//!
//! A link has one connection for each lane, a [`Circuit`](circuit::Circuit), which that lane's thread serves. One more
//! thread dials, and keeps the [`Routes`](routes::Routes) by which each site's filter reaches all that can supply it.
//! An event takes every way on which it is wanted, and [`Marks`] tell its copies apart.

mod board;
mod circuit;
mod dialler;
mod duct;
mod exchange;
mod frame;
mod gaps;
mod held;
mod marks;
mod receiving;
mod routes;
mod sending;
mod terms;

use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::mpsc;

use exchange::{Exchange, Message};
#[cfg(any(test, fuzzing))]
pub(crate) use frame::fuzz;
use gaps::Gaps;
use marks::Marks;
use terms::{Terms, introduction};

use crate::Config;
use crate::broker::{Broker, Drawer, Filing, Hub, Packed, Session};
use crate::client::Bare;
use crate::config::Link;
use crate::event::Micros;
use crate::event::codec::{Decode, Decoder, Encode, encoded};
use crate::protocol::{ErrorCode, Failure, LinkRequest, Reply, Verb};
use crate::sys::Backstage;

/// That of the lane `normal`.
const PRIORITY: u8 = 50;

pub(crate) struct Federation {
    common: Arc<Common>,
    thread: Mutex<Thread>,
}

/// It is started for the first link.
enum Thread {
    Waiting(mpsc::UnboundedReceiver<Message>),
    Running { _backstage: Backstage },
}

/// What the circuits share.
struct Common {
    broker: Arc<Broker>,
    marks: Marks,
    gaps: Gaps,
    exchange: mpsc::UnboundedSender<Message>,
    /// How long the journal keeps events.
    max_age: Micros,
}

/// A connection whose `LINK` has been granted.
pub(crate) struct Admitted {
    common: Arc<Common>,
    terms: Terms,
}

impl Common {
    fn tell(&self, message: Message) {
        let _the_daemon_is_stopping = self.exchange.send(message);
    }
}

/// What is kept under `key`, through a restart if there is a journal.
fn filed<T: for<'a> Decode<'a>>(broker: &Broker, key: &str) -> Option<T> {
    Decoder::new(broker.papers(Drawer::Links).1.get(key)?).get().ok()
}

/// All that is kept under keys which begin with `prefix`, each with the rest of its key.
fn filed_under<T: for<'a> Decode<'a>>(broker: &Broker, prefix: &str) -> Vec<(String, T)> {
    let papers = broker.papers(Drawer::Links).1;
    let read = |(key, value): (&Arc<str>, &Arc<[u8]>)| {
        Some((key.strip_prefix(prefix)?.to_owned(), Decoder::new(value).get().ok()?))
    };
    papers.iter().filter_map(read).collect()
}

fn filing(key: impl Into<Arc<str>>, value: &impl Encode) -> Filing {
    Filing { drawer: Drawer::Links, key: key.into(), value: Some(encoded(value).into()) }
}

fn removal(key: impl Into<Arc<str>>) -> Filing {
    Filing { drawer: Drawer::Links, key: key.into(), value: None }
}

impl Federation {
    pub(crate) fn start(broker: &Arc<Broker>, config: &Config) -> io::Result<Arc<Self>> {
        let ((exchange, messages), max_age) = (mpsc::unbounded_channel(), config.journal.retention.max_age);
        let common =
            Common { broker: broker.clone(), marks: Marks::load(broker), gaps: Gaps::default(), exchange, max_age };
        let federation = Self { common: Arc::new(common), thread: Mutex::new(Thread::Waiting(messages)) };
        if !broker.papers(Drawer::Links).1.is_empty() {
            federation.provide()?;
        }
        federation.follow(&config.links).map(|()| Arc::new(federation))
    }

    fn provide(&self) -> io::Result<()> {
        let thread = &mut *self.thread.lock().unwrap_or_else(PoisonError::into_inner);
        if matches!(thread, Thread::Waiting(_)) {
            let backstage = Backstage::start("links", PRIORITY)?;
            let handle = backstage.handle.clone();
            if let Thread::Waiting(messages) = std::mem::replace(thread, Thread::Running { _backstage: backstage }) {
                handle.spawn(Exchange::run(self.common.clone(), messages));
            }
        }
        Ok(())
    }

    /// Has it dial these `links` and no others. Those that have not changed stay up.
    pub(crate) fn follow(&self, links: &[Link]) -> io::Result<()> {
        (!links.is_empty()).then(|| self.provide()).transpose()?;
        if matches!(*self.thread.lock().unwrap_or_else(PoisonError::into_inner), Thread::Running { .. }) {
            let counted = board::list_configured(&self.common.broker, links);
            self.common.tell(Message::Configured(links.iter().cloned().zip(counted).collect()));
        }
        Ok(())
    }

    /// A refusal leaves the session as it was.
    pub(crate) fn admit(&self, request: LinkRequest, session: &mut Session) -> Result<Admitted, Failure> {
        let (broker, direction) = (&self.common.broker, request.terms.direction.reversed());
        direction.pushes().then(|| session.check_verb(Verb::Sub)).transpose()?;
        if direction.pulls() {
            if broker.is_node() {
                return Err(Failure::new(
                    ErrorCode::Unsupported,
                    "a cluster takes no events from a link; it can be pulled from",
                ));
            }
            session.check_publish()?;
        }
        broker.check_serving()?;
        let terms = Terms::new(broker, (request.terms, request.lane), request.from, false)
            .map_err(|message| Failure::new(ErrorCode::BadCommand, message))?;
        self.provide()
            .map_err(|error| Failure::new(ErrorCode::Unavailable, format!("links have no thread: {error}")))?;
        session.become_link(terms.peer.site.clone(), terms.lane)?;
        Ok(Admitted { common: self.common.clone(), terms })
    }
}

impl Admitted {
    /// Answers `LINK`, and takes the connection over.
    pub(crate) fn serve(self, hub: &Rc<Hub>, session: Packed, bare: Bare) {
        let Self { common, terms } = self;
        let (reply, counters) =
            (Reply::Link(introduction(&hub.broker)).encode(), board::list_accepted(&hub.broker, &terms));
        let opening = circuit::Opening { common, terms, counters, bare, reply, ending: None };
        hub.spawn(circuit::serve(session.open(hub), opening));
    }
}
