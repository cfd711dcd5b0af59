//! A client's messages as a `Stream`, with each event read as a type of the program's.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};
use std::time::SystemTime;

use futures_core::{FusedStream, Stream};
use serde::de::DeserializeOwned;

use super::{Batch, Client, ClientError, Gap, Message, Notice};

/// A [`Message`] whose event has been read as a `T`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Item<T> {
    /// An event.
    Event(Received<T>),
    /// Events that should have come at this point.
    Gap(Gap),
    /// A change in the daemon or the connection that affects a subscription.
    Notice(Notice),
    /// The events since the last of these were one batch.
    Batch(Batch),
}

/// An event as a `T`, with its place in the order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Received<T> {
    /// The event.
    pub value: T,
    /// The subscription's id.
    pub sub: Arc<str>,
    /// The event's place in the daemon's order.
    pub seq: u64,
    /// When it reached the daemon.
    pub time: SystemTime,
    /// As [`Delivery::late`](super::Delivery::late).
    pub late: bool,
    /// As [`Delivery::redelivered`](super::Delivery::redelivered).
    pub redelivered: bool,
    /// As [`Delivery::origin`](super::Delivery::origin).
    pub origin: Option<Arc<str>>,
}

impl Message {
    /// Reads a delivery's event as a `T`, or fails with [`ClientError::Misfit`].
    pub fn typed<T: DeserializeOwned>(self) -> Result<Item<T>, ClientError> {
        Ok(match self {
            Self::Delivery(super::Delivery { sub, seq, time, event, late, redelivered, origin, .. }) => {
                match event.deserialize() {
                    Ok(value) => Item::Event(Received { value, sub, seq, time, late, redelivered, origin }),
                    Err(cause) => return Err(ClientError::Misfit { sub, seq, event, cause }),
                }
            }
            Self::Gap(gap) => Item::Gap(gap),
            Self::Notice(notice) => Item::Notice(notice),
            Self::Batch(batch) => Item::Batch(batch),
        })
    }
}

/// Gives the client back, with its next message unless it was recalled.
type Wait = Pin<Box<dyn Future<Output = (Box<Client>, Option<Result<Message, ClientError>>)> + Send>>;

/// The `Stream` of [`Client::into_events`].
///
/// [`ClientError::Misfit`] concerns one event, and the stream goes on. Any other error is its last item.
#[must_use = "a stream does nothing unless it is polled"]
pub struct Events<T> {
    /// Either this or `wait` has the client.
    client: Option<Box<Client>>,
    wait: Option<Wait>,
    is_recalled: Arc<AtomicBool>,
    has_ended: bool,
    item: PhantomData<fn() -> T>,
}

impl Client {
    /// Turns the client into a `Stream` of what its subscriptions bring, with each event read as a `T`.
    pub fn into_events<T: DeserializeOwned>(self) -> Events<T> {
        let client = Some(Box::new(self));
        Events { client, wait: None, is_recalled: Arc::default(), has_ended: false, item: PhantomData }
    }
}

impl<T> Events<T> {
    /// The client, with which to acknowledge, pull, subscribe or publish between two items.
    pub fn client(&mut self) -> &mut Client {
        if let Some(mut wait) = self.wait.take() {
            self.is_recalled.store(true, Relaxed);
            if let Poll::Ready((client, _)) = wait.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                self.client = Some(client);
            }
            self.is_recalled.store(false, Relaxed);
        }
        self.client.as_mut().expect("a recalled wait ends at once")
    }

    /// The client again. No message is lost.
    pub fn into_client(mut self) -> Client {
        self.client();
        *self.client.expect("it has been recalled")
    }

    fn poll_message(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Message, ClientError>>> {
        if let Some(message) = self.client.as_mut().and_then(|client| client.next_ready().transpose()) {
            return Poll::Ready(Some(message));
        }
        if let Some(client) = self.client.take() {
            self.wait = Some(Box::pin(wait(client, self.is_recalled.clone())));
        }
        let (client, message) = ready!(self.wait.as_mut().expect("it has the client").as_mut().poll(context));
        (self.client, self.wait) = (Some(client), None);
        Poll::Ready(message)
    }
}

async fn wait(
    mut client: Box<Client>,
    is_recalled: Arc<AtomicBool>,
) -> (Box<Client>, Option<Result<Message, ClientError>>) {
    let message = {
        let mut next = pin!(client.next());
        poll_fn(
            |context| if is_recalled.load(Relaxed) { Poll::Ready(None) } else { next.as_mut().poll(context).map(Some) },
        )
        .await
    };
    (client, message)
}

impl<T: DeserializeOwned> Stream for Events<T> {
    type Item = Result<Item<T>, ClientError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let message = ready!(self.poll_message(context));
        self.has_ended = !matches!(message, Some(Ok(_)));
        Poll::Ready(message.map(|message| message?.typed()))
    }
}

impl<T: DeserializeOwned> FusedStream for Events<T> {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}
