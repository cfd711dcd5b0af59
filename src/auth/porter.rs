//! Checks passwords on a thread of its own, and slows those who guess.

use std::hash::Hash;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use ring::hmac;
use tokio::sync::oneshot;

use super::PasswordHash;
use crate::document::Secret;
use crate::sys;

/// That of the lane `low`.
const PRIORITY: u8 = 20;

/// Where an attempt comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Network(IpAddr),
    UnixUser(Option<u32>),
}

pub(crate) struct Attempt {
    pub(crate) origin: Origin,
    pub(crate) user: String,
    pub(crate) password: Secret,
    /// The user's or, if it `is_decoy`, another's. So a name that does not exist takes as long.
    pub(crate) hash: PasswordHash,
    pub(crate) is_decoy: bool,
}

/// Whether the password is right, or how long to wait before asking again.
type Verdict = Result<bool, Duration>;
type Request = (Box<Attempt>, oneshot::Sender<(Box<Attempt>, Verdict)>);

/// Its thread ends with it.
#[derive(Default)]
pub(crate) struct Porter(OnceLock<mpsc::Sender<Request>>);

/// Each failure adds to a debt that runs off with time. Beyond some debt, attempts wait.
struct Debts<K> {
    paid_by: HashMap<K, Instant>,
    price: Duration,
    /// How many failures in a row cause no wait.
    credit: u32,
    /// Paid debts are cleared out when there are this many in all.
    clear_at: usize,
}

struct Books {
    by_origin: Debts<Origin>,
    by_user: Debts<(Origin, String)>,
    /// By user: the hash, and a keyed digest of the password that was last found to fit it. So a
    /// crowd that reconnects is not hashed one by one.
    known: HashMap<String, (PasswordHash, hmac::Tag)>,
    key: hmac::Key,
}

impl Origin {
    /// One host can have a whole /64.
    pub(crate) fn of(peer: IpAddr) -> Self {
        Self::Network(match peer {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            IpAddr::V4(_) => peer,
        })
    }
}

impl Porter {
    pub(crate) fn start(&self) -> io::Result<()> {
        let ((sender, requests), mut books) = (mpsc::channel::<Request>(), Books::new()?);
        std::thread::Builder::new().name("logins".to_owned()).spawn(move || {
            sys::abort_on_panic();
            sys::schedule_helper(PRIORITY, &[]);
            for (attempt, reply) in requests.into_iter().filter(|request| !request.1.is_closed()) {
                let verdict = books.judge(&attempt, Instant::now());
                let _it_has_given_up = reply.send((attempt, verdict));
            }
        })?;
        self.0.get_or_init(|| sender);
        Ok(())
    }

    /// Whether the password is right. After many failures that takes a while.
    pub(crate) async fn check(&self, attempt: Attempt) -> bool {
        let mut attempt = Box::new(attempt);
        loop {
            let (reply, answer) = oneshot::channel();
            let _fails_below = self.0.get().map(|requests| requests.send((attempt, reply)).is_ok());
            match answer.await {
                Ok((again, Err(wait))) => {
                    attempt = again;
                    tokio::time::sleep(wait).await;
                }
                outcome => return matches!(outcome, Ok((_, Ok(true)))),
            }
        }
    }
}

impl<K: Hash + Eq> Debts<K> {
    fn new(price: Duration, credit: u32) -> Self {
        Self { paid_by: HashMap::new(), price, credit, clear_at: 0 }
    }

    fn wait(&self, debtor: &K, now: Instant) -> Duration {
        let debt = self.paid_by.get(debtor).map_or(Duration::ZERO, |paid| paid.saturating_duration_since(now));
        debt.saturating_sub(self.price * (self.credit - 1))
    }

    fn charge(&mut self, debtor: K, now: Instant) {
        if self.paid_by.len() >= self.clear_at {
            self.paid_by.retain(|_, paid| *paid > now);
            self.clear_at = 2 * self.paid_by.len() + 16;
        }
        let paid = self.paid_by.entry(debtor).or_insert(now);
        *paid = now.max(*paid) + self.price;
    }
}

impl Books {
    fn new() -> io::Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &ring::rand::SystemRandom::new());
        Ok(Self {
            by_origin: Debts::new(Duration::from_millis(250), 20),
            by_user: Debts::new(Duration::from_secs(1), 3),
            known: HashMap::new(),
            key: key.map_err(|_| io::Error::other("the system gives no random numbers"))?,
        })
    }

    /// A right password waits too, or a quick answer would give it away.
    fn judge(&mut self, Attempt { origin, user, password, hash, is_decoy }: &Attempt, now: Instant) -> Verdict {
        let (pair, bytes) = ((*origin, user.clone()), password.expose().as_bytes());
        let wait = self.by_origin.wait(origin, now).max(self.by_user.wait(&pair, now));
        if !wait.is_zero() {
            return Err(wait);
        }
        let fits = |(old, tag): &(PasswordHash, hmac::Tag)| {
            old == hash && hmac::verify(&self.key, bytes, tag.as_ref()).is_ok()
        };
        let is_right = (self.known.get(user).is_some_and(fits) || hash.is_of(password)) && !is_decoy;
        if is_right {
            self.known.insert(pair.1, (hash.clone(), hmac::sign(&self.key, bytes)));
        } else {
            self.by_origin.charge(*origin, now);
            self.by_user.charge(pair, now);
        }
        Ok(is_right)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guesses_wait_by_user_and_by_origin_and_hold_up_nobody_else() {
        let (mut books, start) = (Books::new().unwrap(), Instant::now());
        let hash = PasswordHash::of(&Secret::new("right")).unwrap();
        let mut judge = |peer: &str, user: &str, password: &str, millis| {
            let (origin, password) = (Origin::of(peer.parse().unwrap()), Secret::new(password));
            let attempt = Attempt { origin, user: user.into(), password, hash: hash.clone(), is_decoy: user != "ann" };
            books.judge(&attempt, start + Duration::from_millis(millis)).map_err(|wait| wait.as_millis())
        };
        assert_eq!(judge("fd00::1", "ann", "right", 0), Ok(true));
        assert_eq!(
            [0; 4].map(|now| judge("fd00::1", "ann", "wrong", now)),
            [Ok(false), Ok(false), Ok(false), Err(1000)]
        );
        assert_eq!(judge("fd00::2", "ann", "right", 400), Err(600));
        assert_eq!(judge("fd01::1", "ann", "right", 400), Ok(true));
        assert_eq!(judge("fd00::1", "ann", "right", 1000), Ok(true));
        (0..20).for_each(|number| assert_eq!(judge("10.0.0.1", &format!("u{number}"), "right", 1000), Ok(false)));
        assert_eq!(judge("10.0.0.1", "ann", "right", 1000), Err(250));
    }
}
