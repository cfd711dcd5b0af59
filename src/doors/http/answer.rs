//! Responses, their bodies, and the status that goes with each error.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use hyper::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::{Response, StatusCode};
use serde::Serialize;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use crate::protocol::{ErrorCode, Failure};

pub(super) const JSON: &str = "application/json";
/// A body up to this size is not counted, so that others' large ones cannot keep it out.
const SMALL_BYTES: usize = 64 << 10;
/// What all larger ones, of requests and of answers, may take together.
static ROOM: Semaphore = Semaphore::const_new(256 << 20);

pub(super) type Answer = Response<Body>;
pub(super) type Outcome = Result<Answer, Trouble>;

pub(super) enum Body {
    Whole(Option<Bytes>),
    /// Made as the client takes them.
    Parts(Box<dyn Iterator<Item = Bytes> + Send>),
    /// From a lane. An empty part ends it.
    Stream(mpsc::Receiver<Bytes>),
}

/// Why a request has failed.
#[derive(Debug)]
pub(super) struct Trouble(pub(super) StatusCode, pub(super) Failure);

/// Bytes that count against the room for bodies.
#[derive(Default)]
pub(super) struct Held {
    bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

impl Held {
    fn reserve(&mut self, length: usize) -> Result<(), Trouble> {
        let wanted = length.saturating_sub(SMALL_BYTES + self.room.as_ref().map_or(0, SemaphorePermit::num_permits));
        if wanted > 0 {
            let busy = || Failure::new(ErrorCode::Unavailable, "too many large bodies are on their way; try again");
            let more =
                u32::try_from(wanted).ok().and_then(|wanted| ROOM.try_acquire_many(wanted).ok()).ok_or_else(busy)?;
            match &mut self.room {
                Some(room) => room.merge(more),
                None => self.room = Some(more),
            }
        }
        Ok(())
    }

    pub(super) fn extend(&mut self, more: &[u8]) -> Result<(), Trouble> {
        self.reserve(self.bytes.len() + more.len()).map(|()| self.bytes.extend_from_slice(more))
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match &mut *self {
            Self::Whole(bytes) => Poll::Ready(bytes.take()),
            Self::Parts(parts) => Poll::Ready(parts.next()),
            Self::Stream(parts) => parts.poll_recv(context).map(|part| part.filter(|part| !part.is_empty())),
        };
        next.map(|part| part.map(|part| Ok(Frame::data(part))))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, |bytes| bytes.len() as u64)),
            Self::Parts(_) | Self::Stream(_) => SizeHint::new(),
        }
    }
}

pub(super) fn typed(content_type: &'static str, body: Body) -> Answer {
    let mut answer = Response::new(body);
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}

pub(super) fn whole(content_type: &'static str, bytes: Vec<u8>) -> Outcome {
    let mut held = Held::default();
    held.reserve(bytes.len())?;
    held.bytes = bytes;
    Ok(typed(content_type, Body::Whole(Some(Bytes::from_owner(held)))))
}

pub(super) fn line(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(value).expect("answers have only string keys");
    bytes.push(b'\n');
    bytes
}

pub(super) fn json(value: &impl Serialize) -> Outcome {
    whole(JSON, line(value))
}

pub(super) fn status_for(code: ErrorCode) -> StatusCode {
    use ErrorCode::*;
    match code {
        BadJson | TooDeep | BadExpression | BadRule | BadCommand | BadConfig => StatusCode::BAD_REQUEST,
        Denied => StatusCode::FORBIDDEN,
        UnknownId => StatusCode::NOT_FOUND,
        Timeout => StatusCode::REQUEST_TIMEOUT,
        NoJournal | WrongEpoch | Superseded | Incompatible | Unsupported | Unacknowledged => StatusCode::CONFLICT,
        TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        BadEvent | Unregistered => StatusCode::UNPROCESSABLE_ENTITY,
        Limit | NotAdmitted => StatusCode::TOO_MANY_REQUESTS,
        Overflow | Storage | Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        Self(status_for(failure.code), failure)
    }
}

impl Trouble {
    pub(super) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Failure::new(code, message).into()
    }

    pub(super) fn bad(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::BadCommand, message)
    }

    /// For a lane that has not answered.
    pub(super) fn stopping<E>(_: E) -> Self {
        Self::new(ErrorCode::Unavailable, "the daemon is stopping")
    }

    pub(super) fn answer(self) -> Answer {
        let mut answer = typed(JSON, Body::Whole(Some(self.1.encode().into())));
        *answer.status_mut() = self.0;
        let advice = match self.0 {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, r#"Basic realm="harken", charset="UTF-8""#)),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        answer.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        answer
    }
}

/// A whole response, for a client that is turned away before its request is read.
pub(in crate::doors) fn refusal(failure: &Failure) -> Vec<u8> {
    let (status, body) = (status_for(failure.code), failure.encode());
    let head = format!(
        "HTTP/1.1 {status}\r\ncontent-type: {JSON}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    );
    [head.into_bytes(), body].concat()
}
