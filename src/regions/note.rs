//! What a member is told over its connection.

use std::net::SocketAddrV4;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Member, Ticket};
use crate::event::Seq;

/// One with `n` takes effect before the packet of that number, in the region that was joined last.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "multicast", rename_all = "lowercase")]
pub(crate) enum Note {
    Join {
        group: SocketAddrV4,
        daemon: SocketAddrV4,
        region: u64,
        key: Blob,
        member: Member,
        ticket: Ticket,
        n: u64,
    },
    Leave {
        n: u64,
    },
    /// It adds a subscription, or replaces one. The events up to `seq` have been packed without it.
    Start {
        n: u64,
        id: String,
        #[serde(rename = "where")]
        filter: String,
        seq: Seq,
    },
    Stop {
        n: u64,
        id: String,
    },
    /// It listens no more. What it may lack follows.
    Direct {
        ticket: Ticket,
    },
    Packet {
        data: Blob,
    },
    /// Packets before `n` that it lacks are gone. They had events up to `seq`.
    Skip {
        n: u64,
        seq: Seq,
    },
}

/// Bytes, spelled in Base64.
#[derive(Clone, Debug)]
pub(crate) struct Blob(pub(super) Bytes);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'a> Deserialize<'a> for Blob {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        bytes.map(|bytes| Self(bytes.into())).map_err(serde::de::Error::custom)
    }
}

impl Note {
    pub(crate) fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("notes have only string keys");
        line.push(b'\n');
        line
    }
}
