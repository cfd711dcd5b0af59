//! The scanner, the index and the shapes, without sockets: `cargo bench --bench core`.

use std::hint::black_box;
use std::time::{Duration, UNIX_EPOCH};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, BenchmarkId, Criterion, Throughput};
use harken::{Config, Engine};
use serde_json::json;

fn reading(number: usize, key: usize, state: &str) -> String {
    let (host, value) = (format!("pump-{:03}", number * 7919 % 1000), 70.5 + (number % 29) as f64);
    json!({"type": "sensor.temp", "host": host, "id": key, "state": state, "value": value, "unit": "C", "time": "2026-12-25T07:30:00.123Z"})
        .to_string()
}

/// Pushes `events` in a circle, a microsecond apart. Each is scanned, so that is in every figure.
fn measure(group: &mut BenchmarkGroup<'_, WallTime>, id: BenchmarkId, rules: impl Fn() -> String, events: &[String]) {
    let mut engine = None;
    let (mut events, mut now) = (events.iter().cycle(), UNIX_EPOCH);
    group.bench_function(id, |bencher| {
        let engine =
            engine.get_or_insert_with(|| Engine::new(&Config::from_toml(&rules()).expect("the rules are valid")));
        bencher.iter(|| {
            now += Duration::from_micros(1);
            engine.push(black_box(events.next().expect("there are events")), now).expect("the event is valid")
        });
    });
}

fn scanner(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("scanner");
    let nested = json!({"user": {"name": "ada", "groups": ["wheel", "users"]}, "items": vec![json!({"price": 3.5, "tags": ["a"]}); 8]});
    let shapes = [
        ("flat", reading(1, 1, "busy")),
        ("nested", nested.to_string()),
        ("long text", json!({"message": "connection reset by peer ".repeat(40)}).to_string()),
        ("escapes", json!({"message": "\"café\"\n".repeat(40)}).to_string()),
    ];
    for (name, event) in shapes {
        group.throughput(Throughput::Bytes(event.len() as u64));
        group.bench_function(BenchmarkId::new("serde_json", name), |bencher| {
            bencher.iter(|| serde_json::from_str::<serde_json::Value>(black_box(&event)).expect("the event is valid"));
        });
        measure(&mut group, BenchmarkId::new("harken", name), String::new, &[event]);
    }
}

/// No filter passes, so the figure is the cost of finding that out.
fn index(criterion: &mut Criterion) {
    type Form = fn(usize) -> String;
    let mut group = criterion.benchmark_group("index");
    let events: Vec<String> = (0..4000).map(|number| reading(number, number, "busy")).collect();
    let forms: [(&str, Form); 3] = [
        ("equalities and a bound", |n| {
            format!("type == 'sensor.temp' and host == 'pump-{:03}' and value > {}", n % 1000, 100 + n / 1000)
        }),
        ("intervals", |n| format!("value >= {} and value < {}", 100 + n, 101 + n)),
        ("substrings", |n| format!("host contains 'p-{n}x'")),
    ];
    group.throughput(Throughput::Elements(1));
    for (name, form) in forms {
        for count in [1, 1000, 100_000] {
            let rules = || (0..count).map(|n| format!("[[rule]]\nname = 'r{n}'\nwhere = \"{}\"\n", form(n))).collect();
            measure(&mut group, BenchmarkId::new(name, count), rules, &events);
        }
    }
}

fn shapes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("shapes");
    let rule = |keys: &str| format!("[[rule]]\nname = 'r'\nby = 'id'\n{keys}");
    group.throughput(Throughput::Elements(1));
    for keys in [1000, 100_000] {
        let step =
            |number: usize| reading(number, number % keys * 48_271 % keys, ["open", "busy", "done"][number / keys]);
        let events: Vec<String> = (0..3 * keys).map(step).collect();
        for shape in ["sequence", "all"] {
            let rules = || {
                rule(&format!(
                    r#"within = "1h"{}{shape} = ['state == "open"', 'state == "busy"', 'state == "done"']"#,
                    '\n'
                ))
            };
            measure(&mut group, BenchmarkId::new(format!("{shape}, keys"), keys), rules, &events);
        }
    }
    // One key, on which each event opens an attempt and the window closes another.
    for attempts in [1000, 90_000] {
        let steps = r#"sequence = [{ where = 'state == "open"', times = 5, repeat = true }, 'state == "done"']"#;
        let rules = || rule(&format!("within = '{attempts}us'\n{steps}"));
        measure(&mut group, BenchmarkId::new("sequence, attempts", attempts), rules, &[reading(1, 1, "open")]);
    }
}

fn main() {
    let quick = Criterion::default().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(1));
    let mut criterion = quick.sample_size(30).configure_from_args();
    [scanner, index, shapes].iter().for_each(|benchmark| benchmark(&mut criterion));
    criterion.final_summary();
}
