//! A certificate authority for one test.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

fn named(common_name: &str, alternatives: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::new(Vec::from_iter(alternatives.iter().map(|&name| name.to_owned()))).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = named(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate and its key, in PEM.
    pub fn issue(&self, common_name: &str, alternatives: &[&str]) -> [String; 2] {
        let key = KeyPair::generate().unwrap();
        [named(common_name, alternatives).signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }
}
