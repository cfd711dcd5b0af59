//! The daemons that a client may use, and the one that it is at.

use std::fmt;
use std::sync::Arc;

use super::{ClientError, ClientOptions};
use crate::protocol::{Address, Dialect, Transport};

#[derive(Clone, Debug)]
pub(super) struct Addresses {
    all: Arc<[Address]>,
    at: usize,
}

/// Fails unless a client with these `options` can use it.
fn check(address: &Address, options: &ClientOptions) -> Result<(), String> {
    let has_certificates = options.authorities.is_some() || options.identity.is_some();
    match address.transport {
        _ if address.dialect != Dialect::Lines => {
            Err(format!("{address} speaks another protocol; a client needs tcp://, tls://, udp:// or unix://"))
        }
        Transport::Tcp | Transport::Udp if has_certificates => {
            Err(format!("certificates were given, and {address} has no TLS; use tls://"))
        }
        _ => Ok(()),
    }
}

/// A socket's path may have commas, and so ends only at one before a scheme.
fn split(urls: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for part in urls.split(',') {
        let is_path = |last: &&mut String| last.trim_start().to_ascii_lowercase().starts_with("unix://");
        match parts.last_mut().filter(is_path).filter(|_| !part.contains("://")) {
            Some(path) => path.extend([",", part]),
            None => parts.push(part.to_owned()),
        }
    }
    parts
}

impl Addresses {
    pub(super) fn parse(urls: &str, options: &ClientOptions) -> Result<Self, ClientError> {
        let read = |url: &String| url.parse().and_then(|address| check(&address, options).map(|()| address));
        let all: Arc<[Address]> = split(urls).iter().map(read).collect::<Result<_, _>>().map_err(ClientError::Url)?;
        Ok(Self { all, at: 0 })
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn current(&self) -> &Address {
        &self.all[self.at]
    }

    /// The same, at the one after this.
    pub(super) fn next(&self) -> Self {
        Self { all: self.all.clone(), at: (self.at + 1) % self.all.len() }
    }
}

impl fmt::Display for Addresses {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.all.iter().map(Address::to_string).collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_part_urls_except_within_a_path() {
        let read = |urls| Addresses::parse(urls, &ClientOptions::default()).map(|all| all.to_string()).ok();
        assert_eq!(read("a, tls://b:1").as_deref(), Some("tcp://a:7733, tls://b:1"));
        assert_eq!(read("unix:///a,b,tcp://c,d").as_deref(), Some("unix:///a,b, tcp://c:7733, tcp://d:7733"));
        assert_eq!(["a,", "a,http://b"].map(read), [None, None]);
    }
}
