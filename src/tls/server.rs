//! A listener's settings, and the names of its clients.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::{Certificates, Identity, provider};

/// With `authorities`, every client needs a certificate from one of them.
pub(crate) fn server_config(
    identity: Identity,
    authorities: Option<Certificates>,
) -> Result<Arc<ServerConfig>, String> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let verifier = match authorities {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(authorities) => {
            let mut roots = RootCertStore::empty();
            authorities.into_iter().try_for_each(|root| roots.add(root)).map_err(|error| super::explain(&error))?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider())
                .build()
                .map_err(|error| error.to_string())?
        }
    };
    let builder = builder.map_err(|error| error.to_string())?;
    let mut config = builder.with_client_cert_verifier(verifier).with_cert_resolver(identity.0);
    // A client that only writes would close with a ticket unread, and the reset would lose its last events.
    config.send_tls13_tickets = 0;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    Ok(Arc::new(config))
}

/// Its alternative names, and then its common name.
pub(crate) fn names_in(certificate: &CertificateDer<'_>) -> Vec<String> {
    let Ok(certificate) = Certificate::from_der(certificate) else { return Vec::new() };
    let contents = certificate.tbs_certificate();
    let alternatives = contents.get_extension::<SubjectAltName>().ok().flatten().map(|found| found.1.0);
    let text = |name| match name {
        GeneralName::DnsName(text) | GeneralName::Rfc822Name(text) | GeneralName::UniformResourceIdentifier(text) => {
            Some(text.as_str().to_owned())
        }
        _ => None,
    };
    let common = contents.subject().common_name().ok().flatten().map(|name| name.value().into_owned());
    alternatives.into_iter().flatten().filter_map(text).chain(common).collect()
}
