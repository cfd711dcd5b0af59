//! The client's end of TLS.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use rustls::ClientConnection;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;

use super::{ClientError, ClientOptions};
use crate::config::read_text;
use crate::tls::{self, Identity, Tunnel};

/// The most that is read, or sealed, at once.
const PIECE_BYTES: usize = 64 << 10;

pub(super) struct Sealing {
    tunnel: Tunnel,
    read: Box<[u8]>,
    /// Sealed, and from `sent` on not yet written.
    sealed: Vec<u8>,
    sent: usize,
}

fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, &'static str>) -> Result<T, String> {
    parse(&read_text(path).map_err(|error| error.to_string())?)
        .map_err(|cause| format!("cannot use {}: {cause}", path.display()))
}

fn connection(host: &str, options: &ClientOptions) -> Result<ClientConnection, String> {
    let authorities = options.authorities.as_ref().map(|path| read(path, tls::read_certificates)).transpose()?;
    let identity = |[chain, key]: &[std::path::PathBuf; 2]| {
        Identity::new(read(chain, tls::read_certificates)?, read(key, tls::read_key)?)
    };
    let config = tls::client_config(authorities, options.identity.as_ref().map(identity).transpose()?)?;
    let name = ServerName::try_from(host.to_owned()).map_err(|error| format!("{host}: {error}"))?;
    ClientConnection::new(Arc::new(config), name).map_err(|error| tls::explain(&error))
}

fn sort(error: io::Error) -> ClientError {
    match error.kind() {
        io::ErrorKind::InvalidData => ClientError::Tls(error.to_string()),
        io::ErrorKind::UnexpectedEof => ClientError::Closed,
        _ => ClientError::Io(error),
    }
}

impl Sealing {
    pub(super) async fn begin(
        stream: &mut TcpStream,
        host: &str,
        options: &ClientOptions,
    ) -> Result<Self, ClientError> {
        let tunnel =
            Tunnel::establish(connection(host, options).map_err(ClientError::Tls)?, stream).await.map_err(sort)?;
        Ok(Self { tunnel, read: vec![0; PIECE_BYTES].into(), sealed: Vec::new(), sent: 0 })
    }

    pub(super) fn into_tunnel(self) -> Box<Tunnel> {
        Box::new(self.tunnel)
    }

    pub(super) fn has_output(&self) -> bool {
        self.sent < self.sealed.len()
    }

    /// Writes some of what is sealed, or else of `output`.
    pub(super) fn try_write(&mut self, stream: &TcpStream, output: &mut BytesMut) -> io::Result<()> {
        if !self.has_output() {
            let length = output.len().min(PIECE_BYTES);
            self.sealed.clear();
            self.sent = 0;
            self.tunnel.seal(&output[..length], &mut self.sealed);
            output.advance(length);
        }
        stream.try_write(&self.sealed[self.sent..]).map(|length| self.sent += length)
    }

    /// Appends what it can open to `input`. Returns how much it has read, which is 0 at the end.
    pub(super) fn try_read(
        &mut self,
        stream: &TcpStream,
        input: &mut BytesMut,
    ) -> Result<io::Result<usize>, ClientError> {
        let outcome = stream.try_read(&mut self.read);
        if let Ok(length @ 1..) = outcome {
            self.tunnel.open(&self.read[..length], |text| input.extend_from_slice(text)).map_err(sort)?;
        }
        Ok(outcome)
    }
}
