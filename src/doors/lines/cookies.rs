//! Proof that a UDP peer receives at the address it sends from. Nothing is stored per peer.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::time::Duration;

/// A cookie holds in the period in which it was given, and in the next.
const PERIOD_SECONDS: u64 = 60;

/// SipHash under a random key.
#[derive(Default)]
pub(super) struct Cookies(RandomState);

impl Cookies {
    /// `age` is any steady clock.
    pub(super) fn issue(&self, peer: SocketAddr, age: Duration) -> String {
        format!("{:016x}", self.0.hash_one((peer, age.as_secs() / PERIOD_SECONDS)))
    }

    pub(super) fn is_valid(&self, cookie: &str, peer: SocketAddr, age: Duration) -> bool {
        [age, age.saturating_sub(Duration::from_secs(PERIOD_SECONDS))]
            .iter()
            .any(|&age| self.issue(peer, age) == cookie)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_holds_for_its_address_for_a_minute_or_two() {
        let (cookies, peer) = (Cookies::default(), "192.0.2.7:1000".parse().unwrap());
        let cookie = cookies.issue(peer, Duration::from_secs(59));
        assert_eq!(
            [59, 119, 120].map(|age| cookies.is_valid(&cookie, peer, Duration::from_secs(age))),
            [true, true, false]
        );
        assert!(!cookies.is_valid(&cookie, "192.0.2.7:1001".parse().unwrap(), Duration::ZERO));
        assert!(!Cookies::default().is_valid(&cookie, peer, Duration::ZERO));
    }
}
