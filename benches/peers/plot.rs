//! Draws latency by percentile as an SVG.

use std::fmt::{self, Write};
use std::ops::Range;
use std::path::Path;

use crate::Result;
use crate::latencies::Latencies;
use crate::servers::{Contestant, Kind};

const WIDTH: f64 = 800.0;
const HEIGHT: f64 = 460.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = 610.0;
const TOP: f64 = 46.0;
const BOTTOM: f64 = 405.0;
const LINE_HEIGHT: f64 = 16.0;
const SEGMENTS: u32 = 48;
/// The plot ends where this many events are slower.
const LEAST_BEYOND: f64 = 10.0;

pub struct Curve {
    pub name: String,
    /// `None` for the relay.
    pub contestant: Option<Contestant>,
    pub latencies: Latencies,
}

/// Both axes are logarithmic.
struct Axes {
    /// `1 / (1 - p)`: one event in so many is slower.
    rarity: Range<f64>,
    micros: Range<f64>,
}

impl Curve {
    fn micros(&self, rarity: f64) -> f64 {
        self.latencies.percentile(percent(rarity))
    }

    /// The peers' colours stay apart for the colour-blind.
    fn colour(&self) -> &'static str {
        match self.contestant {
            Some(Contestant { kind: Kind::Harken, realtime: false }) => "#0072b2",
            Some(Contestant { kind: Kind::Harken, realtime: true }) => "#0b1f4b",
            Some(Contestant { kind: Kind::Nats, .. }) => "#009e73",
            Some(Contestant { kind: Kind::Redis, .. }) => "#d55e00",
            Some(Contestant { kind: Kind::Mosquitto, .. }) => "#b8569a",
            None => "#808080",
        }
    }

    /// Attributes of the line, and of its label.
    fn style(&self) -> (&'static str, &'static str) {
        match self.contestant {
            Some(Contestant { kind: Kind::Harken, .. }) => (r#"stroke-width="3.5""#, r#" font-weight="bold""#),
            Some(Contestant { realtime: true, .. }) => (r#"stroke-width="1.5" stroke-dasharray="6 4""#, ""),
            _ => (r#"stroke-width="1.5""#, ""),
        }
    }
}

fn percent(rarity: f64) -> f64 {
    100.0 - 100.0 / rarity
}

/// From 0 at the start of a logarithmic scale to 1 at its end.
fn place(value: f64, scale: &Range<f64>) -> f64 {
    (value / scale.start).log(scale.end / scale.start)
}

/// 1, 2, 5, 10, 20 and so on.
fn round_micros() -> impl DoubleEndedIterator<Item = f64> {
    (0..9).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)))
}

fn with_unit(micros: f64) -> String {
    match micros {
        ..1e3 => format!("{micros} µs"),
        ..1e6 => format!("{} ms", micros / 1e3),
        _ => format!("{} s", micros / 1e6),
    }
}

impl Axes {
    fn new(curves: &[Curve], events: usize) -> Self {
        let rarity = 2.0..events as f64 / LEAST_BEYOND;
        let least = curves.iter().map(|curve| curve.micros(rarity.start)).fold(f64::INFINITY, f64::min);
        let most = curves.iter().map(|curve| curve.micros(rarity.end)).fold(0.0, f64::max);
        let floor = round_micros().rfind(|&tick| tick <= least).unwrap_or(least);
        Self { rarity, micros: floor..round_micros().find(|&tick| tick > most).unwrap_or(most) }
    }

    fn x(&self, rarity: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * place(rarity, &self.rarity)
    }

    fn y(&self, micros: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * place(micros, &self.micros)
    }

    fn draw_grid(&self, svg: &mut String) -> fmt::Result {
        for micros in round_micros().filter(|tick| (self.micros.start..=self.micros.end).contains(tick)) {
            let (y, label) = (self.y(micros), with_unit(micros));
            writeln!(svg, r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#e4e4e4"/>"##)?;
            writeln!(svg, r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#, LEFT - 8.0, y + 4.0)?;
        }
        for rarity in [2.0, 1e1, 1e2, 1e3, 1e4, 1e5].into_iter().filter(|&rarity| rarity <= self.rarity.end) {
            let (x, label) = (self.x(rarity), percent(rarity) as f32);
            writeln!(svg, r##"<path d="M{x:.1} {TOP}V{BOTTOM}" stroke="#ccc"/>"##)?;
            writeln!(svg, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#, BOTTOM + 19.0)?;
        }
        Ok(())
    }

    /// The line goes on to its label, which is at the height `label`.
    fn draw_curve(&self, svg: &mut String, curve: &Curve, label: f64) -> fmt::Result {
        let (colour, (line, text)) = (curve.colour(), curve.style());
        write!(svg, r#"<polyline fill="none" stroke="{colour}" {line} points=""#)?;
        let Range { start, end } = self.rarity;
        for step in 0..=SEGMENTS {
            let rarity = start * (end / start).powf(f64::from(step) / f64::from(SEGMENTS));
            write!(svg, "{:.0},{:.1} ", self.x(rarity), self.y(curve.micros(rarity)))?;
        }
        let (from, to, y) = (RIGHT + 4.0, RIGHT + 24.0, self.y(curve.micros(end)));
        writeln!(svg, r#""/><path d="M{from} {y:.1}L{to} {label:.1}" stroke="{colour}" stroke-width=".6"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="{:.1}" fill="{colour}"{text}>{}</text>"#, to + 4.0, label + 4.0, curve.name)
    }

    /// Each label is beside the end of its curve, or as near as the others let it be.
    fn label_heights(&self, curves: &[Curve]) -> Vec<f64> {
        let mut heights: Vec<f64> = curves.iter().map(|curve| self.y(curve.micros(self.rarity.end))).collect();
        let mut downwards: Vec<usize> = (0..curves.len()).collect();
        downwards.sort_by(|&left, &right| heights[left].total_cmp(&heights[right]));
        let mut highest = TOP;
        for (rank, index) in downwards.into_iter().enumerate() {
            let lowest = BOTTOM - LINE_HEIGHT * (curves.len() - 1 - rank) as f64;
            heights[index] = heights[index].max(highest).min(lowest);
            highest = heights[index] + LINE_HEIGHT;
        }
        heights
    }
}

/// Earlier curves are drawn over later ones.
pub fn write(path: &Path, title: &str, curves: &[Curve]) -> Result<()> {
    let events = curves.iter().map(|curve| curve.latencies.count()).min().ok_or("nothing to plot")?;
    let (axes, mut svg) = (Axes::new(curves, events), String::new());
    write!(svg, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" "#)?;
    write!(svg, r#"viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" "#)?;
    writeln!(svg, r##"fill="#333" stroke-linejoin="round">"##)?;
    writeln!(svg, r##"<title>{title}</title><rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>"##)?;
    writeln!(svg, r#"<text x="{LEFT}" y="26" font-size="15" font-weight="bold">{title}</text>"#)?;
    let (x, y) = (f64::midpoint(LEFT, RIGHT), BOTTOM + 41.0);
    writeln!(svg, r#"<text x="{x}" y="{y}" text-anchor="middle">percentile, of {events} events each</text>"#)?;
    axes.draw_grid(&mut svg)?;
    for (curve, label) in curves.iter().zip(axes.label_heights(curves)).rev() {
        axes.draw_curve(&mut svg, curve, label)?;
    }
    svg += "</svg>\n";
    path.parent().map(std::fs::create_dir_all).transpose()?;
    Ok(std::fs::write(path, svg)?)
}
