//! Tests harken as its users meet it: the binary, its sockets and the public library.

mod bad_input;
mod cases;
mod client;
mod commands;
mod framing;
mod lanes;
mod limits;
mod lists;
mod lossy;
mod overflow;
mod protocol;
mod real_data;
mod real_time;
mod recording;
mod reload;
mod shapes;
mod shutdown;
mod subscriptions;
mod support;
mod syslog;
mod system;
mod ticks;
mod udp;
