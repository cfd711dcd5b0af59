//! Certificates and keys, from the text of their files. No error shows any of that text.

use std::sync::Arc;

use rustls::pki_types::pem::{Error, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

/// At least one.
pub(crate) type Certificates = Vec<CertificateDer<'static>>;

/// A chain of certificates, and the key of the first.
pub(crate) struct Identity(pub(super) Arc<SingleCertAndKey>);

fn without_mark(pem: &str) -> &[u8] {
    pem.trim_start_matches('\u{feff}').as_bytes()
}

pub(crate) fn read_certificates(pem: &str) -> Result<Certificates, &'static str> {
    match CertificateDer::pem_slice_iter(without_mark(pem)).collect::<Result<Certificates, Error>>() {
        Ok(found) if found.is_empty() => Err("it has no certificate in PEM form"),
        outcome => outcome.map_err(|_| "its PEM is damaged"),
    }
}

pub(crate) fn read_key(pem: &str) -> Result<PrivateKeyDer<'static>, &'static str> {
    PrivateKeyDer::from_pem_slice(without_mark(pem)).map_err(|error| match error {
        _ if pem.contains("ENCRYPTED") => "the key has a passphrase; remove that with `openssl pkey`",
        Error::NoItemsFound => "it has no private key in PEM form",
        _ => "its PEM is damaged",
    })
}

impl Identity {
    pub(crate) fn new(chain: Certificates, key: PrivateKeyDer<'static>) -> Result<Self, String> {
        match CertifiedKey::from_der(chain, key, &super::provider()) {
            Ok(certified) => Ok(Self(Arc::new(certified.into()))),
            Err(rustls::Error::InconsistentKeys(_)) => Err("the key is not that of the first certificate".to_owned()),
            Err(error) => Err(format!("the certificate and its key cannot be used: {}", super::explain(&error))),
        }
    }
}
