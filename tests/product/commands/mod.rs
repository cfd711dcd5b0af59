//! The command line: one file per command that has much to it.

mod publish;
mod replay;
mod small;
mod subscribe;
