//! Which servers a client believes.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::{Certificates, Identity, provider};

/// The usual checks, except that a server may show one of the trusted certificates as its own.
/// `openssl req -x509` marks what it makes as an authority, which the usual checks refuse there.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    trusted: Certificates,
}

/// Without `authorities` it trusts the system's.
pub(crate) fn client_config(authorities: Option<Certificates>, own: Option<Identity>) -> Result<ClientConfig, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        authorities.clone().unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
    );
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
    let usual = usual.map_err(|_| match authorities {
        Some(_) => "none of the trusted certificates can be read",
        None => "this system trusts no authority; install ca-certificates, or name one",
    })?;
    let verifier = Arc::new(Verifier { usual, trusted: authorities.unwrap_or_default() });
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?.dangerous().with_custom_certificate_verifier(verifier);
    Ok(match own {
        Some(identity) => builder.with_client_cert_resolver(identity.0),
        None => builder.with_no_client_auth(),
    })
}

/// For a client that is not meant to use TLS, and needs settings all the same.
pub(crate) fn distrustful_config() -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    builder
        .expect("the provider has those versions")
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth()
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(own, chain, name, ocsp, now) {
            // The dates have been checked by then.
            Err(error) if super::tunnel::is_authority(&error) => {
                self.trusted.iter().find(|&trusted| trusted == own).ok_or(CertificateError::UnknownIssuer)?;
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
