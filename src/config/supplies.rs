//! What a configuration names and only a daemon needs: secrets, keys, certificates and Unix users.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::SourceFile;
use super::files::read_text;
use crate::document::{Checked, Content, Item, Secret, Table};
use crate::tls::{self, Certificates, Identity};

pub(super) const SECRET_KEYS: &[&str] = &["file", "env", "prefix"];

/// What a configuration is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Serving,
    /// What the daemon may have, though whoever checks has not, is only warned of.
    Checking,
    /// Only its rules will run, so nothing is fetched.
    Offline,
}

/// Each method gives `None` for what its purpose can do without.
pub(super) struct Supplies<'a> {
    pub(super) purpose: Purpose,
    pub(super) file: &'a SourceFile,
    pub(super) warnings: &'a RefCell<Vec<String>>,
    /// Of the files that have been read.
    pub(super) digest: RefCell<DefaultHasher>,
}

impl Supplies<'_> {
    pub(super) fn fetch<T>(&self, item: &Item, fetch: impl FnOnce() -> io::Result<T>) -> Checked<Option<T>> {
        match (self.purpose != Purpose::Offline).then(fetch).transpose() {
            Err(error) if self.purpose == Purpose::Checking && error.kind() == io::ErrorKind::PermissionDenied => {
                let problem = item.problem(error.to_string()).hint("it has not been checked; the daemon must have it");
                self.warnings.borrow_mut().push(self.file.warn(&problem));
                Ok(None)
            }
            outcome => outcome.map_err(|error| item.problem(error.to_string())),
        }
    }

    /// What `parse` makes of the file that `item` names.
    pub(super) fn read<T>(
        &self,
        item: &Item,
        parse: impl FnOnce(&str) -> Result<T, &'static str>,
    ) -> Checked<Option<T>> {
        if item.text()?.contains("-----BEGIN") || item.text()?.contains("://") {
            return Err(item.problem("expected the name of a file, not its contents"));
        }
        let path = self.file.folder().join(Path::new(item.text()?));
        let unusable = |cause| io::Error::other(format!("cannot use {}: {cause}", path.display()));
        self.fetch(item, || {
            let text = read_text(&path)?;
            text.hash(&mut *self.digest.borrow_mut());
            parse(&text).map_err(unusable)
        })
    }

    /// Changes with `item`, and with any file that has been read for it.
    pub(super) fn fingerprint(&self, item: &Item) -> u64 {
        let mut digest = self.digest.borrow().clone();
        item.json().hash(&mut digest);
        digest.finish()
    }

    pub(super) fn certificates(&self, item: &Item) -> Checked<Option<Certificates>> {
        self.read(item, tls::read_certificates)
    }

    /// From `ca`, `cert` and `key`.
    pub(super) fn client_tls(&self, table: Table<'_>) -> Checked<Option<Arc<rustls::ClientConfig>>> {
        let certificates = |key| table.get(key, |item| self.certificates(item));
        let identity = match (certificates("cert")?, table.get("key", |item| self.read(item, tls::read_key))?) {
            (Some(Some(chain)), Some(Some(key))) => {
                Some(Identity::new(chain, key).map_err(|message| table.problem("key", message))?)
            }
            (Some(_), Some(_)) => return Ok(None),
            (Some(_), None) => return Err(table.problem("cert", "`cert` needs `key`")),
            (None, Some(_)) => return Err(table.problem("key", "`key` needs `cert`")),
            (None, None) => None,
        };
        match certificates("ca")? {
            Some(None) => Ok(None),
            authorities => tls::client_config(authorities.flatten(), identity)
                .map(|config| Some(Arc::new(config)))
                .map_err(|message| table.problem("ca", message)),
        }
    }

    /// `{ file = PATH }` or `{ env = NAME }`.
    pub(super) fn secret(&self, item: &Item) -> Checked<Option<Secret>> {
        let hint = r#"write { file = "PATH" } or { env = "NAME" }"#;
        if !matches!(item.content, Content::Table(_)) {
            return Err(item.problem("a secret does not belong in the configuration itself").hint(hint));
        }
        let table = item.table(&[SECRET_KEYS])?;
        let one_line = |text: &str| match Secret::from_line(text) {
            secret if secret.expose().is_empty() => Err("it is empty"),
            secret if secret.expose().contains(char::is_control) => Err("it has several lines, or a control character"),
            secret => Ok(secret),
        };
        let secret = match (table.item("file"), table.item("env")) {
            (Some(path), None) => self.read(path, one_line)?,
            (None, Some(variable)) => {
                let name = variable.text()?;
                if name.contains(['/', ':', '=', ' ']) {
                    return Err(variable.problem("expected the name of a variable, not its value"));
                }
                self.fetch(variable, || {
                    // Like a file's owner, the environment differs between a shell and a service.
                    let unset = format!("the environment has no variable {name}, or it is not UTF-8");
                    let text =
                        std::env::var(name).map_err(|_| io::Error::new(io::ErrorKind::PermissionDenied, unset))?;
                    one_line(&text)
                        .map_err(|cause| io::Error::other(format!("cannot use the variable {name}: {cause}")))
                })?
            }
            _ => return Err(item.problem("a secret has `file` or `env`").hint(hint)),
        };
        let prefix = table.get("prefix", Item::text)?.unwrap_or_default();
        Ok(secret.map(|secret| Secret::new(format!("{prefix}{}", secret.expose()))))
    }

    /// The same, or a plain string.
    pub(super) fn text_or_secret(&self, item: &Item) -> Checked<Option<Secret>> {
        if item.members().is_ok() { self.secret(item) } else { Ok(Some(Secret::new(item.text()?))) }
    }
}
