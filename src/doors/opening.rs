//! Tells from a stream's first bytes that it speaks another protocol.
//!
//! A web page can have a browser send a request, with any body, to any local port. The lines of
//! that body must not be taken for events.

const METHODS: [&[u8]; 9] = [b"GET", b"HEAD", b"POST", b"PUT", b"DELETE", b"CONNECT", b"OPTIONS", b"TRACE", b"PATCH"];
/// The longest method, a space, and the start of a target.
const TELLING_BYTES: usize = 9;
/// The first byte of a handshake.
pub(super) const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Foreign {
    Http,
    Tls,
}

/// Nothing that it needs to see has a line break, so no line is taken before it has decided.
#[derive(Default)]
pub(super) struct Opening {
    seen: [u8; TELLING_BYTES],
    length: u8,
}

impl Foreign {
    pub(super) fn message(self) -> &'static str {
        match self {
            Self::Http => "this listener does not speak HTTP",
            Self::Tls => "this listener does not speak TLS",
        }
    }
}

impl Opening {
    /// Takes the next bytes.
    #[inline]
    pub(super) fn check(&mut self, bytes: &[u8]) -> Result<(), Foreign> {
        if usize::from(self.length) == TELLING_BYTES { Ok(()) } else { self.look(bytes) }
    }

    #[cold]
    fn look(&mut self, bytes: &[u8]) -> Result<(), Foreign> {
        for &byte in bytes.iter().take(TELLING_BYTES - usize::from(self.length)) {
            self.seen[usize::from(self.length)] = byte;
            self.length += 1;
        }
        let seen = &self.seen[..self.length.into()];
        let is_request = |method: &&[u8]| matches!(seen.strip_prefix(*method), Some([b' ', b'!'..=b'~', ..]));
        match seen {
            [TLS_HANDSHAKE, 3, ..] => Err(Foreign::Tls),
            _ if METHODS.iter().any(is_request) => Err(Foreign::Http),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_does_not_depend_on_where_reads_end() {
        for (bytes, verdict) in [
            (&b"POST / HTTP/1.1\r\n"[..], Err(Foreign::Http)),
            (b"OPTIONS * HTTP/1.1", Err(Foreign::Http)),
            (b"\x16\x03\x01\x02", Err(Foreign::Tls)),
            (b"PULL {\"id\":1}", Ok(())),
            (b"{}\nGET / HTTP/1.1", Ok(())),
            (b"POSTFIX failed", Ok(())),
        ] {
            for step in 1..=bytes.len() {
                let mut opening = Opening::default();
                assert_eq!(bytes.chunks(step).try_for_each(|part| opening.check(part)), verdict);
            }
        }
    }
}
