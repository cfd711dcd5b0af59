//! An action's `email`.

use std::net::IpAddr;

use lettre::message::Mailbox;
use reqwest::Url;

use super::Wording;
use crate::config::supplies::Supplies;
use crate::document::{Checked, Item, Secret};
use crate::expr::Template;
use crate::tls::Certificates;

#[derive(Debug)]
pub(crate) struct Email {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) security: Security,
    /// `None` for the system's.
    pub(crate) authorities: Option<Certificates>,
    pub(crate) login: Option<(String, Secret)>,
    pub(crate) from: Mailbox,
    pub(crate) to: Vec<Mailbox>,
    pub(crate) subject: Option<Template>,
    pub(crate) text: Option<Template>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Security {
    None,
    /// Without it nothing is sent.
    StartTls,
    /// From the first byte.
    Tls,
}

impl Email {
    pub(in crate::config) const KEYS: &[&str] =
        &["server", "tls", "ca", "user", "password", "from", "to", "subject", "text"];

    pub(super) fn read(item: &Item, wording: Wording<'_>, supplies: &Supplies<'_>) -> Checked<Self> {
        let table = item.table(&[Self::KEYS])?;
        let (is_wrapped, host, port) = table.require("server", read_server)?;
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let security = match (is_wrapped, table.get("tls", Item::flag)?) {
            (true, Some(false)) => return Err(table.problem("tls", "smtps:// always has TLS")),
            (true, _) => Security::Tls,
            (false, wanted) if wanted.unwrap_or(!is_local || table.item("ca").is_some()) => Security::StartTls,
            (false, _) => Security::None,
        };
        let login = match (table.get("user", Item::text)?, table.get("password", |item| supplies.secret(item))?) {
            (Some(_), Some(_)) if security == Security::None && !is_local => {
                return Err(table.problem("password", "without TLS the password would cross the network as plain text"));
            }
            (Some(user), Some(password)) => Some((user.to_owned(), password.unwrap_or_default())),
            (Some(_), None) => return Err(table.problem("user", "`user` needs `password`")),
            (None, Some(_)) => return Err(table.problem("password", "`password` needs `user`")),
            (None, None) => None,
        };
        Ok(Self {
            host,
            port,
            security,
            authorities: table.get("ca", |item| supplies.certificates(item))?.flatten(),
            login,
            from: table.require("from", read_mailbox)?,
            to: table.require("to", |item| match item.list() {
                [] => Err(item.problem("expected an address")),
                items => items.iter().map(read_mailbox).collect(),
            })?,
            subject: table.get("subject", |item| wording.template(item))?,
            text: table.get("text", |item| wording.template(item))?,
        })
    }
}

/// Whether it has TLS from the first byte, its host and its port.
fn read_server(item: &Item) -> Checked<(bool, String, u16)> {
    let text = item.text()?.trim();
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("smtp://{text}") }).ok();
    let url =
        url.filter(|url| ["smtp", "smtps"].contains(&url.scheme()) && url.path().len() <= 1 && url.query().is_none());
    let Some((url, host)) = url.as_ref().and_then(|url| Some((url, url.host_str()?))) else {
        return Err(item.problem("expected smtp://HOST:PORT or smtps://HOST:PORT"));
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err(item.problem("a login does not belong in this URL").hint("use `user` and `password`"));
    }
    let is_wrapped = url.scheme() == "smtps" || url.port() == Some(465);
    Ok((
        is_wrapped,
        host.trim_matches(['[', ']']).to_lowercase(),
        url.port().unwrap_or(if is_wrapped { 465 } else { 25 }),
    ))
}

fn read_mailbox(item: &Item) -> Checked<Mailbox> {
    if item.text()?.contains(['{', '}']) {
        return Err(item.problem("an event cannot choose an address").hint("write one action for each, with `where`"));
    }
    let hint = r#"write it like "ops@example.org" or "Operations <ops@example.org>", and several as a list"#;
    item.text()?.trim().parse().map_err(|_| item.problem("this is no mail address").hint(hint))
}
