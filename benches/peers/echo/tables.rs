//! Prints the experiment's results as Markdown.

use super::exchange::Outcome;
use super::{Cell, PAYLOADS, Route, Series};

/// The published shares that returned at gap 0, by payload.
const RTEC_PERCENT: [u8; PAYLOADS.len()] = [89, 89, 60, 16];

fn row(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
}

fn header(fixed: &[&str], more: impl Iterator<Item = String>) {
    let titles: Vec<String> = fixed.iter().map(|&title| title.to_owned()).chain(more).collect();
    let rule = "|---".repeat(titles.len());
    row(titles);
    println!("{rule}|");
}

/// Rounded down, so that 100% means all.
fn share<'a>(cells: impl Iterator<Item = &'a Cell>) -> String {
    let (returned, sent) =
        cells.fold((0, 0), |(returned, sent), cell| (returned + cell.outcome.returned(), sent + cell.outcome.sent));
    format!("{}%", (returned * 1000 / sent) as f64 / 10.0)
}

pub fn print(events: u32, routes: &[Route], results: Vec<(Series, Vec<Cell>)>, buffer: usize) {
    println!("\nEvents that a second client sends back. Half the round trip in µs, as mean ± standard deviation:\n");
    header(&["Gap, ms", "Payload, bytes"], routes.iter().map(|route| route.name()));
    for (series, cells) in &results {
        for cells in cells.chunks(routes.len()) {
            let halves = cells.iter().map(|cell| &cell.outcome.halves);
            let figures = halves.map(|halves| format!("{:.0} ± {:.0}", halves.mean(), halves.standard_deviation()));
            row([series.gap_millis.to_string(), cells[0].payload.to_string()].into_iter().chain(figures));
        }
    }

    println!("\nThe share that returned:\n");
    let runs = format!("Runs of {events} events");
    let payloads = PAYLOADS.into_iter().map(|payload| format!("UDP, {payload} bytes"));
    header(&["Gap, ms", &runs, "Cells at once", "TCP, all"], payloads);
    for (Series { gap_millis, runs, at_once }, cells) in &results {
        let over_tcp = share(cells.iter().filter(|cell| cell.route != Route::Udp));
        let over_udp = cells.iter().filter(|cell| cell.route == Route::Udp).map(|cell| share([cell].into_iter()));
        row([gap_millis.to_string(), runs.to_string(), at_once.to_string(), over_tcp].into_iter().chain(over_udp));
    }

    let [first, second, third, last] = RTEC_PERCENT;
    println!(
        "\nAt gap 0 RTEC returned {first}, {second}, {third} and {last}%, but over UDP between two 1.2 GHz hosts on a \
         100 Mbit hub; this is loopback."
    );
    println!("Each run has a new server. Cells that run at once have one each, and are spread evenly over the gap.");
    println!("Each client has a receive buffer of {} KiB.", buffer >> 10);
    let mut total = Outcome::default();
    let cells = results.into_iter().flat_map(|(_, cells)| cells);
    cells.filter(|cell| cell.route == Route::Udp).for_each(|cell| total.add(cell.outcome));
    println!("Over UDP: {}.", total.account());
}
