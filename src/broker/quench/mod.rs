//! Tells the suppliers that ask which events are wanted, so that they need not send the others.
//!
//! One thread, the herald, keeps the [`Demand`](demand::Demand). Whatever is about to want more gives it
//! [`Notice`], and waits until every supplier has confirmed a filter that is wide enough. The demand shrinks
//! by a survey, which builds it anew. While no supplier asks, nothing is kept and nobody waits.

mod demand;
mod herald;
mod post;
mod survey;

use std::any::Any;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Arc, OnceLock, Weak, mpsc};

pub(super) use demand::{Cause, Want};
pub(super) use post::{Enlistment, News, Post};
use tokio::sync::oneshot;

use super::Broker;
use crate::engine::Filter;
use crate::protocol::{ErrorCode, Failure};
use crate::sys::PriorityMutex;

pub(super) struct Quench {
    /// Whether any supplier has asked.
    is_active: AtomicBool,
    /// Less may be wanted than at the last survey.
    has_shrunk: AtomicBool,
    /// Each notice that the herald has not been given holds one. A survey must wait for those.
    untold: Arc<()>,
    /// It is started for the first supplier.
    herald: OnceLock<mpsc::Sender<Message>>,
    starting: PriorityMutex<()>,
}

enum Message {
    Join(Arc<Post>),
    /// A post or a flag has changed.
    Look,
    /// The last is dropped once the suppliers have confirmed.
    Notice(Vec<Want>, Weak<()>, Box<dyn Any + Send>),
    /// Part of the answer to the survey of this number. `None` ends a thread's.
    Found(u64, Option<Vec<Want>>),
}

/// Stands for something that is wanted, until a survey would find that.
pub(super) struct Notice {
    underway: Arc<()>,
    /// If the herald has been told: for a survey that takes it back.
    broker: Option<Arc<Broker>>,
}

impl Default for Quench {
    fn default() -> Self {
        let (is_active, has_shrunk, untold, herald) = Default::default();
        Self { is_active, has_shrunk, untold, herald, starting: PriorityMutex::new(()) }
    }
}

impl Quench {
    fn send(&self, message: Message) {
        let _it_outlives_the_broker = self.herald.get().map(|herald| herald.send(message));
    }

    /// To be called when something is no longer wanted.
    #[inline]
    pub(super) fn note_shrinking(&self) {
        if self.is_active.load(Relaxed) && !self.has_shrunk.swap(true, SeqCst) {
            self.send(Message::Look);
        }
    }
}

impl Broker {
    /// `tell` is called only if any supplier has asked. What it returns besides the wants is dropped once all have confirmed.
    fn give_notice<T: Send + 'static>(self: &Arc<Self>, tell: impl FnOnce() -> (Vec<Want>, T)) -> Notice {
        let quench = &self.quench;
        if !quench.is_active.load(Relaxed) {
            // Either the herald sees this one, or this sees that it has become active.
            let untold = quench.untold.clone();
            fence(SeqCst);
            if !quench.is_active.load(SeqCst) {
                return Notice { underway: untold, broker: None };
            }
        }
        let (underway, (wants, heeded)) = (Arc::new(()), tell());
        quench.send(Message::Notice(wants, Arc::downgrade(&underway), Box::new(heeded)));
        Notice { underway, broker: Some(self.clone()) }
    }

    /// For what is wanted already, and is about to be hidden from a survey for a while.
    pub(super) fn keep_wanting(self: &Arc<Self>, wants: impl FnOnce() -> Vec<Want>) -> Notice {
        self.give_notice(|| (wants(), ()))
    }

    /// Once it is [heeded](Wanting::heeded), no supplier holds back an event for these `wants`.
    pub(super) fn want(self: &Arc<Self>, wants: impl FnOnce() -> Vec<Want>) -> Wanting {
        let mut heeded = None;
        let notice = self.give_notice(|| {
            let (sender, receiver) = oneshot::channel::<()>();
            heeded = Some(receiver);
            (wants(), sender)
        });
        Wanting(notice, heeded)
    }

    /// Blocks until every supplier sends everything, and other sites what passes the `remote` filters, which they
    /// do until the notice is dropped.
    pub(super) fn want_for_reload(self: &Arc<Self>, remote: impl FnOnce() -> Vec<Filter>) -> Notice {
        let (sender, heeded) = mpsc::channel::<()>();
        let notice = self.give_notice(move || {
            let remote = remote().into_iter().map(|filter| Want::whole(Cause::Remote, filter));
            ([Want::everything(Cause::Reload)].into_iter().chain(remote).collect(), sender)
        });
        let _the_sender_was_dropped = heeded.recv();
        notice
    }

    /// Has `post` kept up to date.
    pub(super) fn enlist(self: &Arc<Self>, post: Post) -> Result<Enlistment, Failure> {
        let (quench, post) = (&self.quench, Arc::new(post));
        let one_at_a_time = quench.starting.lock();
        if quench.herald.get().is_none() {
            let refusal = |error| Failure::new(ErrorCode::Unavailable, format!("`interest` has no thread: {error}"));
            let herald = herald::start(self).map_err(refusal)?;
            quench.herald.get_or_init(|| herald);
        }
        drop(one_at_a_time);
        // The demand so far may have left other sites out.
        quench.has_shrunk.fetch_or(post.is_for_links, SeqCst);
        quench.send(Message::Join(post.clone()));
        Ok(Enlistment { post, broker: self.clone() })
    }
}

/// A notice that the suppliers may have yet to heed.
pub(super) struct Wanting(Notice, Option<oneshot::Receiver<()>>);

impl Wanting {
    pub(super) async fn heeded(self) -> Notice {
        if let Some(heeded) = self.1 {
            let _the_sender_was_dropped = heeded.await;
        }
        self.0
    }
}

impl Notice {
    /// What it stood for has come about, and stays wanted.
    pub(super) fn fulfil(mut self) {
        self.broker = None;
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        if let Some(broker) = self.broker.take() {
            // The survey must find it gone.
            self.underway = Arc::default();
            broker.quench.note_shrinking();
        }
    }
}
