//! `[[link]]`.

use std::path::PathBuf;

use super::Lanes;
use super::supplies::Supplies;
use crate::document::{Checked, Item, Secret, Table};
use crate::engine::read_name;
use crate::expr::Vocabulary;
use crate::protocol::{Address, Dialect, Direction, LinkTerms, Transport};

#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub(crate) terms: LinkTerms,
    /// Several lie between commas.
    pub(crate) url: String,
    pub(crate) credentials: Credentials,
    /// Changes with any setting, and with any file that one names.
    pub(crate) fingerprint: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Credentials {
    /// With its password, unless a certificate or its Unix user stands for that.
    pub(crate) user: Option<(String, Option<Secret>)>,
    pub(crate) ca: Option<PathBuf>,
    /// The files of its certificate and of its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
}

impl Link {
    pub(super) const KEYS: &[&str] =
        &["name", "description", "url", "direction", "where", "lanes", "user", "password", "ca", "cert", "key"];

    pub(super) fn read(
        table: Table<'_>,
        (lanes, vocabulary): (&Lanes, &Vocabulary<'_>),
        supplies: &Supplies<'_>,
        earlier: &[Self],
    ) -> Checked<Self> {
        let name = table.require("name", |item| match read_name(item)?.text {
            name if earlier.iter().any(|other| other.terms.name == name) => {
                Err(item.problem(format!("there is already a link named `{name}`")))
            }
            name => Ok(name),
        })?;
        table.get("description", Item::text)?;
        let addresses: Vec<Address> = table.require("url", |item| match item.list() {
            [] => Err(item.problem("expected the URL of the other site")),
            items => items.iter().map(read_address).collect(),
        })?;
        let filter = table.get("where", |item| match item.expression(vocabulary)? {
            test if test.reads_list() => {
                Err(item.problem("it may be tested at the other site, so it cannot read a list"))
            }
            _ => Ok(item.expression_source()),
        })?;
        let named = table.get("lanes", |item| match item.list() {
            [] => Err(item.problem("a link needs a lane").hint("without `lanes` it carries all")),
            items => items.iter().map(|item| lanes.find(item.text()?, item.span.clone())).collect::<Checked<Vec<_>>>(),
        })?;
        let carried = lanes.iter().filter(|(lane, _)| named.as_ref().is_none_or(|named| named.contains(lane)));
        let terms = LinkTerms {
            name,
            direction: table.get("direction", |item| item.choice("direction", &Direction::WORDS))?.unwrap_or_default(),
            filter,
            lanes: carried.map(|(_, lane)| (lane.name.clone(), lane.priority)).collect(),
            all_lanes: named.is_none(),
        };
        let has_tls = addresses.iter().all(|address| address.transport == Transport::Tls);
        Ok(Self {
            terms,
            url: addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(","),
            credentials: read_credentials(table, has_tls, supplies)?,
            fingerprint: supplies.fingerprint(table.item),
        })
    }
}

fn read_address(item: &Item) -> Checked<Address> {
    if item.text()?.contains(',') {
        return Err(item.problem("expected one URL").hint("write a cluster's nodes as a list"));
    }
    match item.text()?.parse::<Address>().map_err(|message| item.problem(message))? {
        address if address.dialect == Dialect::Lines => Ok(address),
        _ => Err(item.problem("a link needs tcp://, tls://, udp:// or unix://")),
    }
}

fn read_credentials(table: Table<'_>, has_tls: bool, supplies: &Supplies<'_>) -> Checked<Credentials> {
    let password = table.get("password", |item| supplies.secret(item).map(Option::unwrap_or_default))?;
    let user = match (table.get("user", Item::text)?, password) {
        (None, Some(_)) => return Err(table.problem("password", "`password` needs `user`")),
        (user, password) => user.map(|user| (user.to_owned(), password)),
    };
    if let Some(key) = ["ca", "cert", "key"].into_iter().find(|key| table.item(key).is_some()) {
        if !has_tls {
            return Err(table.problem(key, format!("`{key}` is for TLS")).hint("begin `url` with tls://"));
        }
        supplies.client_tls(table)?;
    }
    let path = |key| table.get(key, |item| Ok(supplies.file.folder().join(item.text()?)));
    Ok(Credentials { user, ca: path("ca")?, identity: path("cert")?.zip(path("key")?) })
}
