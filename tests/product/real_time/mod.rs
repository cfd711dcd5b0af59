//! Deadlines, admission, budgets and priorities. How fast they are is for the benchmarks to show.

mod admission;
mod deadlines;
mod host;
mod latest;
mod overload;
mod priority;
