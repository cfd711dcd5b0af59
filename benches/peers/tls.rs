//! One supplier and one consumer over TLS, beside NATS.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use crate::authority::Authority;
use crate::events::BULK;
use crate::load::{Blocks, READ_BYTES};
use crate::report::Figures;
use crate::runs::Target::AtLeast;
use crate::servers::{Kind, Server, on_disk};
use crate::settings::Settings;
use crate::{Result, wire};

const WITH_USERS: &str = "harken, with permissions";
/// The listener acts as this user, so every event meets both of its permissions.
const USER: &str = "user = 'load'\n[[user]]\nname = 'load'\npublish = 'value > 0'\nsubscribe = 'value > 0'\n";

/// A connection that reads as much at once as a plain one does.
pub struct Sealed<S> {
    connection: ClientConnection,
    socket: BufReader<S>,
}

impl<S: Read + Write> Sealed<S> {
    fn send_pending(&mut self) -> std::io::Result<()> {
        while self.connection.wants_write() {
            self.connection.write_tls(self.socket.get_mut())?;
        }
        Ok(())
    }
}

impl<S: Read + Write> Read for Sealed<S> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let mut length = 0;
        loop {
            length += self.connection.reader().read(&mut buffer[length..]).unwrap_or(0);
            let must_wait = self.socket.buffer().is_empty();
            if length == buffer.len() || (length > 0 && must_wait) || self.connection.read_tls(&mut self.socket)? == 0 {
                return Ok(length);
            }
            self.connection.process_new_packets().map_err(std::io::Error::other)?;
            self.send_pending()?;
        }
    }
}

impl<S: Read + Write> Write for Sealed<S> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let length = self.connection.writer().write(bytes)?;
        self.send_pending().map(|()| length)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Both servers get the same cipher, which is the fastest that they have here.
fn client_config(authority: &Authority) -> Result<Arc<ClientConfig>> {
    #[allow(deprecated, reason = "it is the provider that the daemon has")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.retain(|suite| suite.suite() == rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.pem().as_bytes())?)?;
    let builder =
        ClientConfig::builder_with_provider(provider.into()).with_protocol_versions(&[&rustls::version::TLS13])?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

fn connect(kind: Kind, port: u16, config: &Arc<ClientConfig>) -> Result<Sealed<std::net::TcpStream>> {
    let mut socket = BufReader::with_capacity(READ_BYTES, wire::connect(port)?);
    if kind == Kind::Nats {
        // Its greeting is plain.
        socket.read_line(&mut String::new())?;
    }
    let connection = ClientConnection::new(config.clone(), "localhost".try_into()?)?;
    let mut sealed = Sealed { connection, socket };
    sealed.connection.set_buffer_limit(None);
    Ok(sealed)
}

pub fn run(settings: &Settings) -> Result<()> {
    let mut rates = Figures::new("1 supplier, 1 consumer, over TLS: million events/s");
    let (authority, folder) = (Authority::new("load"), on_disk()?);
    let (config, [cert, key]) = (client_config(&authority)?, ["cert", "key"].map(|name| folder.path().join(name)));
    [&cert, &key]
        .into_iter()
        .zip(authority.issue("server", &["localhost"]))
        .try_for_each(|(path, pem)| std::fs::write(path, pem))?;
    let contestants = [(Kind::Harken, "harken", ""), (Kind::Harken, WITH_USERS, USER), (Kind::Nats, "NATS", "")];
    for _ in 0..settings.rounds {
        for (kind, name, more) in contestants.into_iter().filter(|own| settings.kinds().any(|kind| kind == own.0)) {
            let free = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
            let listener = match kind {
                Kind::Nats => format!("tls {{ cert_file: {cert:?}, key_file: {key:?} }}\n"),
                _ => format!("[[listen]]\nurl = 'tls://127.0.0.1:{free}'\ncert = {cert:?}\nkey = {key:?}\n{more}"),
            };
            let (server, blocks) = (Server::start(kind, &listener)?, Blocks::plain(kind, BULK));
            let port = if kind == Kind::Nats { server.port } else { free };
            let client = || kind.greet(connect(kind, port, &config)?, "normal");
            let (consumer, supplier) = (kind.subscribe(client()?, BULK)?, client()?);
            let socket = consumer.socket.get_ref().try_clone()?;
            let wait = || {
                std::thread::sleep(settings.length);
                Ok(())
            };
            rates.add(
                name,
                settings.load(&blocks, 1).run_on(vec![supplier], vec![(consumer, socket)], wait)?.0.rate / 1e6,
            );
        }
    }
    rates.print();
    rates.compare("harken", "NATS", &AtLeast(1.5));
    rates.note(WITH_USERS, "NATS");
    Ok(())
}
