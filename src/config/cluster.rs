//! `[cluster]`.

use std::sync::Arc;

use super::supplies::Supplies;
use crate::document::{Checked, Item, Secret, Table};
use crate::event::Micros;

const USUAL_PORT: u16 = 4222;
const USUAL_HEARTBEAT: Micros = Micros(250_000);
const HEARTBEATS: std::ops::RangeInclusive<Micros> = Micros(20_000)..=Micros(60_000_000);
const MOST_NAME_BYTES: usize = 64;

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "cluster"), allow(dead_code))]
pub(crate) struct Cluster {
    pub(crate) name: String,
    pub(crate) node: String,
    /// Each with its scheme and its port.
    pub(crate) servers: Vec<String>,
    pub(crate) replicas: usize,
    pub(crate) heartbeat: Micros,
    pub(crate) login: Option<Login>,
    /// `None` if the system's authorities will do, or if only the rules will run.
    pub(crate) tls: Option<Arc<rustls::ClientConfig>>,
    /// Changes with any setting, and with any file that one names.
    pub(super) fingerprint: u64,
}

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "cluster"), allow(dead_code))]
pub(crate) enum Login {
    Password(String, Secret),
    Token(Secret),
}

impl Cluster {
    pub(super) const KEYS: &[&str] =
        &["name", "node", "nats", "replicas", "heartbeat", "user", "password", "token", "ca", "cert", "key"];

    pub(super) fn read(table: Table<'_>, supplies: &Supplies<'_>) -> Checked<Self> {
        if !cfg!(feature = "cluster") {
            return Err(table.item.problem("this harken was built without the feature `cluster`"));
        }
        let servers: Vec<String> = table.require("nats", |item| match item.list() {
            [] => Err(item.problem("expected the URL of a NATS server")),
            items => items.iter().map(read_server).collect(),
        })?;
        let certified = ["ca", "cert", "key"].into_iter().find(|key| table.item(key).is_some());
        if let Some(key) = certified.filter(|_| servers.iter().any(|url| url.starts_with("nats:"))) {
            return Err(table.problem(key, format!("`{key}` is for TLS")).hint("begin each URL in `nats` with tls://"));
        }
        let heartbeat = table.get("heartbeat", |item| {
            Some(item.micros()?)
                .filter(|period| HEARTBEATS.contains(period))
                .ok_or_else(|| item.problem("expected a period from 20ms to 1m"))
        })?;
        Ok(Self {
            name: table.require("name", read_word)?,
            node: table.require("node", read_word)?,
            replicas: table.get("replicas", |item| item.integer(1..=5))?.unwrap_or(3),
            heartbeat: heartbeat.unwrap_or(USUAL_HEARTBEAT),
            login: read_login(table, supplies)?,
            tls: certified.map(|_| supplies.client_tls(table)).transpose()?.flatten(),
            servers,
            fingerprint: supplies.fingerprint(table.item),
        })
    }
}

#[cfg(any(test, fuzzing))]
impl Cluster {
    pub(crate) fn without_log(node: &str, heartbeat: Micros) -> Self {
        let (name, servers, login, tls, fingerprint) = Default::default();
        Self { name, node: node.to_owned(), servers, replicas: 3, heartbeat, login, tls, fingerprint }
    }
}

/// One that can be part of a NATS subject, and of a stream's name.
fn read_word(item: &Item) -> Checked<String> {
    let (text, is_allowed) = (item.text()?, |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));
    if !(1..=MOST_NAME_BYTES).contains(&text.len()) || !text.bytes().all(is_allowed) {
        return Err(item.problem(format!("expected 1 to {MOST_NAME_BYTES} ASCII letters, digits, `-` and `_`")));
    }
    Ok(text.to_owned())
}

fn read_server(item: &Item) -> Checked<String> {
    let text = item.text()?.trim();
    let url = reqwest::Url::parse(&if text.contains("://") { text.to_owned() } else { format!("nats://{text}") }).ok();
    let url =
        url.filter(|url| ["nats", "tls"].contains(&url.scheme()) && url.path().len() <= 1 && url.query().is_none());
    match url.as_ref().and_then(|url| Some((url, url.host_str().filter(|host| !host.contains(','))?))) {
        None => Err(item.problem("expected nats://HOST:PORT or tls://HOST:PORT").hint("write several as a list")),
        Some((url, _)) if !url.username().is_empty() || url.password().is_some() => {
            Err(item.problem("a login does not belong in this URL").hint("use `user` and `password`, or `token`"))
        }
        Some((url, host)) => Ok(format!("{}://{host}:{}", url.scheme(), url.port().unwrap_or(USUAL_PORT))),
    }
}

fn read_login(table: Table<'_>, supplies: &Supplies<'_>) -> Checked<Option<Login>> {
    let secret = |key| table.get(key, |item| supplies.secret(item).map(Option::unwrap_or_default));
    match (table.get("user", Item::text)?, secret("password")?, secret("token")?) {
        (None, None, token) => Ok(token.map(Login::Token)),
        (_, _, Some(_)) => Err(table.problem("token", "`token` does not go with `user` and `password`")),
        (Some(user), Some(password), None) => Ok(Some(Login::Password(user.to_owned(), password))),
        (Some(_), None, None) => Err(table.problem("user", "`user` needs `password`")),
        (None, Some(_), None) => Err(table.problem("password", "`password` needs `user`")),
    }
}
