//! Where the herald and one supplier's connection leave word for each other.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::Message;
use crate::broker::Broker;
use crate::broker::access::UserId;
use crate::event::{LaneId, Supplier};
use crate::protocol::Interest;
use crate::sys::PriorityMutex;

pub(in crate::broker) struct Post {
    pub(super) user: Option<UserId>,
    pub(super) supplier: Arc<Supplier>,
    pub(super) lane: LaneId,
    /// It stands for all other sites, and for no supplier.
    pub(super) is_for_links: bool,
    state: PriorityMutex<State>,
}

#[derive(Default)]
struct State {
    /// The latest, and the latest that the supplier has confirmed.
    version: u64,
    confirmed: u64,
    /// A later one replaces a line that the connection has not taken.
    news: Option<News>,
    waker: Option<Waker>,
    /// Until then only the reply to `HELLO` takes news.
    is_greeted: bool,
    /// It has left, or has been dismissed.
    is_over: bool,
}

pub(in crate::broker) enum News {
    Line(Vec<u8>),
    /// It has not confirmed in time.
    Dismissal,
}

/// The connection's end. Dropping it tells the herald.
pub(in crate::broker) struct Enlistment {
    pub(super) post: Arc<Post>,
    pub(super) broker: Arc<Broker>,
}

impl Post {
    pub(in crate::broker) fn new(user: Option<UserId>, supplier: Arc<Supplier>, lane: LaneId) -> Self {
        // Until it has the first filter a supplier sends everything, so nobody need wait for that.
        Self {
            user,
            supplier,
            lane,
            is_for_links: false,
            state: PriorityMutex::new(State { confirmed: 1, ..State::default() }),
        }
    }

    pub(in crate::broker) fn for_links() -> Self {
        let post = Self { is_for_links: true, ..Self::new(None, Arc::default(), LaneId::default()) };
        post.state.lock().is_greeted = true;
        post
    }

    pub(super) fn is_over(&self) -> bool {
        self.state.lock().is_over
    }

    /// The latest version, if the supplier may be using an earlier one.
    pub(super) fn owed(&self) -> Option<u64> {
        let state = self.state.lock();
        Some(state.version).filter(|&version| version > state.confirmed)
    }

    pub(super) fn owes(&self, version: u64) -> bool {
        let state = self.state.lock();
        !state.is_over && state.confirmed < version
    }

    /// `interest` has the next version.
    pub(super) fn tell(&self, interest: &Interest) {
        self.leave_word(News::Line(interest.encode()), |state| state.version = interest.version);
    }

    pub(super) fn dismiss(&self) {
        self.leave_word(News::Dismissal, |state| state.is_over = true);
    }

    fn leave_word(&self, news: News, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        if !state.is_over {
            change(&mut state);
            let (_old, waker) = (state.news.replace(news), state.waker.take());
            drop(state);
            waker.into_iter().for_each(Waker::wake);
        }
    }

    /// The first line, for the reply to `HELLO`. `None` if it takes longer than `patience`.
    pub(in crate::broker) async fn first_line(self: Arc<Self>, patience: Duration) -> Option<Vec<u8>> {
        let first = poll_fn(|context| {
            let mut state = self.state.lock();
            state.waker = Some(context.waker().clone());
            match state.news.take_if(|news| matches!(news, News::Line(_))) {
                Some(News::Line(line)) => Poll::Ready(line),
                _ => Poll::Pending,
            }
        });
        let line = tokio::time::timeout(patience, first).await.ok();
        self.state.lock().is_greeted = true;
        line
    }

    /// What has come since the [first line](Self::first_line). `waker` is woken at the next.
    pub(in crate::broker) fn take_news(&self, waker: &Waker) -> Option<News> {
        let state = &mut *self.state.lock();
        state.waker = Some(waker.clone());
        state.news.take_if(|_| state.is_greeted)
    }
}

impl Enlistment {
    pub(in crate::broker) fn post(&self) -> &Arc<Post> {
        &self.post
    }

    /// Returns the latest version. As an error if `version` is beyond it, and `None` once it has been dismissed.
    pub(in crate::broker) fn confirm(&self, version: u64) -> Option<Result<u64, u64>> {
        let mut state = self.post.state.lock();
        let (latest, is_new) = (state.version, version > state.confirmed);
        if state.is_over || version > latest {
            return (!state.is_over).then_some(Err(latest));
        }
        state.confirmed = state.confirmed.max(version);
        drop(state);
        is_new.then(|| self.broker.quench.send(Message::Look));
        Some(Ok(latest))
    }
}

impl Drop for Enlistment {
    fn drop(&mut self) {
        self.post.state.lock().is_over = true;
        self.broker.quench.send(Message::Look);
    }
}
