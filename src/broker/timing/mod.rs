//! How much time work takes, and how much it may have. Only [`Meter`]'s callers read a clock, so
//! all of this runs on a virtual one too.

mod account;
mod bucket;
mod budget;
mod cost;
mod favours;
mod histogram;
mod meter;
mod stride;

pub(super) use account::{Account, Work};
pub(super) use bucket::Bucket;
pub(super) use favours::Favours;
pub(super) use meter::Meter;
pub(super) use stride::Stride;
