//! Users, what they may do, and how they show who they are.

mod admittance;
mod password;
mod porter;
mod sight;
mod user;

pub(crate) use admittance::Admittance;
pub(crate) use password::PasswordHash;
pub(crate) use porter::{Attempt, Origin, Porter};
pub(crate) use sight::Sight;
pub(crate) use user::{Quotas, User};
