//! Links between sites.

mod access;
mod carrying;
mod outages;
mod topologies;

use crate::support::*;

pub fn link(name: &str, url: &str, more: &str) -> String {
    format!("[[link]]\nname = '{name}'\nurl = '{url}'\n{more}\n")
}

pub fn site(name: &str, config: &str) -> Daemon {
    Daemon::start(&format!("site = '{name}'\n{config}"))
}

#[track_caller]
pub fn await_links(daemon: &Daemon, up: usize) -> Value {
    let count =
        |status: &Value| status["links"].as_array().map_or(0, |all| all.iter().filter(|own| own["up"] == true).count());
    daemon.status_when(|status| count(status) == up)
}

/// Waits until the site's first link is asked for this.
#[track_caller]
fn await_wanted(daemon: &Daemon, filter: &str) {
    daemon.status_when(|status| status["links"][0]["wanted"] == filter);
}

/// A plant, and a head office that pulls from it.
fn pair(plant: &str, more: &str) -> (Daemon, Daemon) {
    let plant = site("plant", plant);
    let office = site("office", &link("plant", &plant.url("tcp"), more));
    await_links(&office, 1);
    (plant, office)
}

fn counting(range: std::ops::RangeInclusive<u64>) -> Value {
    json!(Vec::from_iter(range))
}
