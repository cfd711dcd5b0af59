//! One TLS connection. After its handshake it does no I/O, so its owner reads and writes in large pieces.

use std::io::{self, BufRead, Write};

use rustls::pki_types::CertificateDer;
use rustls::{AlertDescription, CertificateError, Connection, Error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(crate) struct Tunnel {
    connection: Connection,
    has_ended: bool,
}

fn reason(error: &Error) -> Option<&webpki::Error> {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return None };
    other.0.downcast_ref()
}

/// Whether a certificate was refused for being an authority's.
pub(super) fn is_authority(error: &Error) -> bool {
    reason(error) == Some(&webpki::Error::CaUsedAsEndEntity)
}

/// With what to do about the usual faults.
pub(crate) fn explain(error: &Error) -> String {
    match error {
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => "the certificate is from no trusted authority",
        Error::InvalidMessage(_) => "the other end does not speak TLS",
        Error::NoCertificatesPresented => "the client has no certificate",
        Error::AlertReceived(AlertDescription::CertificateRequired) => "the server needs a client certificate",
        Error::AlertReceived(AlertDescription::UnknownCA) => "the other end does not trust this one's certificate",
        _ if is_authority(error) => "the certificate is an authority's; make it with basicConstraints=CA:FALSE",
        _ if reason(error) == Some(&webpki::Error::UnsupportedCertVersion) => {
            "the certificate is of version 1; make it with an extension, such as subjectAltName"
        }
        _ => return error.to_string(),
    }
    .to_owned()
}

fn invalid(error: Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, explain(&error))
}

impl Tunnel {
    /// A fault of TLS itself is `InvalidData`. What the peer has sent meanwhile is kept for [`open`](Self::open).
    pub(crate) async fn establish(connection: impl Into<Connection>, stream: &mut TcpStream) -> io::Result<Self> {
        let (mut tunnel, mut bytes) = (Self { connection: connection.into(), has_ended: false }, Vec::new());
        tunnel.connection.set_buffer_limit(None);
        loop {
            let outcome = tunnel.connection.process_new_packets().map_err(invalid);
            bytes.clear();
            tunnel.seal(&[], &mut bytes);
            let written = stream.write_all(&bytes).await;
            outcome.and(written)?;
            if !tunnel.connection.is_handshaking() {
                return Ok(tunnel);
            }
            bytes.resize(2048, 0);
            let length = stream.read(&mut bytes).await?;
            let mut rest = Some(&bytes[..length]).filter(|_| length > 0).ok_or(io::ErrorKind::UnexpectedEof)?;
            while !rest.is_empty() && tunnel.connection.read_tls(&mut rest)? > 0 {}
        }
    }

    /// It has been verified.
    pub(crate) fn peer_certificate(&self) -> Option<&CertificateDer<'static>> {
        self.connection.peer_certificates()?.first()
    }

    /// Shows `take` all the text that these bytes from the peer complete.
    pub(crate) fn open(&mut self, mut sealed: &[u8], mut take: impl FnMut(&[u8])) -> io::Result<()> {
        loop {
            let state = self.connection.process_new_packets().map_err(invalid)?;
            let mut reader = self.connection.reader();
            while let Ok(text @ [_, ..]) = reader.fill_buf() {
                take(text);
                let length = text.len();
                reader.consume(length);
            }
            self.has_ended = state.peer_has_closed();
            if self.has_ended || sealed.is_empty() {
                return Ok(());
            }
            self.connection.read_tls(&mut sealed)?;
        }
    }

    /// Whether the peer has said that it sends no more.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Appends what must be sent for `text`. None of that can be taken back.
    pub(crate) fn seal(&mut self, text: &[u8], sealed: &mut Vec<u8>) {
        // It takes nothing only once it has sent 2^64 records, or an alert. Then the peer is closing.
        let _taken = self.connection.writer().write(text);
        while self.connection.wants_write() {
            self.connection.write_tls(sealed).expect("a vector takes every write");
        }
    }

    /// Appends the notice that nothing follows.
    pub(crate) fn close(&mut self, sealed: &mut Vec<u8>) {
        self.connection.send_close_notify();
        self.seal(&[], sealed);
    }
}
