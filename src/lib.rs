//! x
mod config;
mod document;
mod engine;
mod event;
mod expr;
mod ingest;
mod protocol;
mod sys;
#[cfg(test)]
mod testing;
pub use config::Config;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
