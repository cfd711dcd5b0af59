//! What an event is: JSON scanning, field paths, values, times and syslog.

mod buffer;
pub(crate) mod codec;
mod context;
mod json;
mod node;
mod number;
mod owned;
mod path;
mod plain;
mod scan;
pub(crate) mod syslog;
pub(crate) mod text;
pub(crate) mod time;
pub(crate) mod topic;
mod value;

pub(crate) use buffer::{EventBuffer, EventLimits};
pub(crate) use context::{Context, LaneId, Provenance, Sender, Seq, SiteId, Supplier, Trail};
pub(crate) use json::Json;
pub(crate) use node::{Kind, Node};
pub(crate) use number::Number;
pub use owned::{Event, EventError};
pub(crate) use path::{Glance, Path, PathBuilder};
pub(crate) use scan::{Fault, ScanError};
pub(crate) use time::{Micros, Moment, Timestamp};
pub(crate) use value::{Scalar, Value};
