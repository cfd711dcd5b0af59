//! Argon2 hashes of passwords.

use argon2::password_hash::{PasswordHasher, PasswordVerifier, phc};
use argon2::{Algorithm, Argon2, Params};

use crate::document::{Checked, Item, Secret};

/// The most memory that checking a password may take, and the most times that it may go through that.
const MOST_KIBIBYTES: u32 = 1 << 20;
const MOST_PASSES: u32 = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PasswordHash(Secret);

impl PasswordHash {
    /// With a new salt.
    pub(crate) fn of(password: &Secret) -> Result<Self, argon2::password_hash::Error> {
        Argon2::default().hash_password(password.expose().as_bytes()).map(|hash| Self(Secret::new(hash.to_string())))
    }

    /// No error shows the text, which may be the password itself.
    pub(crate) fn read(item: &Item) -> Checked<Self> {
        let text = item.text()?.trim();
        let is_whole = |hash: &phc::PasswordHash| {
            Algorithm::new(hash.algorithm.as_str()).is_ok() && hash.salt.is_some() && hash.hash.is_some()
        };
        match phc::PasswordHash::new(text).ok().filter(is_whole).and_then(|hash| Params::try_from(&hash).ok()) {
            None => Err(item.problem("this is no argon2 hash").hint("`harken passwd` prints one")),
            Some(params) if params.m_cost() > MOST_KIBIBYTES || params.t_cost() > MOST_PASSES => {
                Err(item.problem(format!("the hash is too costly: m is at most {MOST_KIBIBYTES}, and t {MOST_PASSES}")))
            }
            Some(_) => Ok(Self(Secret::new(text))),
        }
    }

    pub(crate) fn expose(&self) -> &str {
        self.0.expose()
    }

    /// It takes tens of milliseconds.
    pub(super) fn is_of(&self, password: &Secret) -> bool {
        phc::PasswordHash::new(self.expose())
            .is_ok_and(|hash| Argon2::default().verify_password(password.expose().as_bytes(), &hash).is_ok())
    }
}
