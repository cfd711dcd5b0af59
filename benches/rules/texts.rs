//! Every rule that is measured, for harken and for its peers.

/// What follows an extraction. The window is longer than the log, because `sec` goes by the
/// wall clock and not by the lines' times.
pub const THRESHOLD: &str = r#"
[[rule]]
name = "guessing"
by = "ip"
within = "24h"
where = 'type == "ssh.failed"'
count = 5
suppress = "24h"
"#;

/// The same job. It captures only the address, and tests no tag, which is the least that `sec` can do.
pub const SEC_THRESHOLD: &str = r"
type=SingleWithThreshold
ptype=RegExp
pattern=Failed password for .* from (\S+) port \d+
desc=$1
action=write - $1
window=86400
thresh=5
";

const SHORT_EXTRACTION: &str = r#"
[[extract]]
where = 'app == "sshd"'
regex = 'Failed password for (invalid user )?(?<user>.*) from (?<ip>\S+) port (?<port>\d+)'
numbers = ["port"]
set = { type = "ssh.failed" }
"#;

/// Each with its name.
pub fn extractions() -> [(&'static str, &'static str); 2] {
    let shipped = include_str!("../../config/ssh.toml");
    [("short", SHORT_EXTRACTION), ("shipped", &shipped[..shipped.find("[[rule]]").unwrap_or(shipped.len())])]
}

pub const FILTER: &str = r#"
[[rule]]
name = "hot"
where = 'type == "sensor.temp" and value > 70'
"#;

pub const JQ_FILTER: &str = r#"select(.type == "sensor.temp" and .value > 70)"#;

/// A stateful shape. It must report a key once if that has events with `step` 1, 2 and 3 within
/// `WINDOW`, report no other key, and forget a key `WINDOW` after its events.
pub struct Shape {
    pub name: &'static str,
    keys: &'static str,
}

pub const SEQUENCE: Shape =
    Shape { name: "sequence", keys: "sequence = ['step == 1', 'step == 2', 'step == 3']\nwithin = 'WINDOW'" };

/// The workloads `rules`, `keys` and `memory` run each of these.
pub const SHAPES: &[Shape] = &[
    SEQUENCE,
    Shape { name: "count", keys: "count = 3\nwithin = 'WINDOW'" },
    Shape { name: "silence", keys: "silence = 'WINDOW'\nhaving = 'step == 3'" },
];

/// Only `memory` runs these.
pub const FURTHER_SHAPES: &[Shape] = &[
    Shape { name: "all", keys: "all = ['step == 1', 'step == 2', 'step == 3']\nwithin = 'WINDOW'" },
    Shape { name: "distinct", keys: "count = 3\ndistinct = 'step'\nwithin = 'WINDOW'" },
    Shape { name: "count, time_field", keys: "count = 3\nwithin = 'WINDOW'\ntime_field = 'time'" },
    Shape {
        name: "sequence, $name",
        keys: "sequence = [{ where = 'step == 1', as = 'a' }, 'step == $a.step + 1', 'step == 3']\nwithin = 'WINDOW'",
    },
];

/// The limits are out of reach, so that nothing is evicted.
pub fn stateful(shape: &Shape, types: u64, window_millis: u64) -> String {
    let keys = shape.keys.replace("WINDOW", &format!("{window_millis}ms"));
    let limits = "max_keys = 10_000_000\nmax_attempts = 1_000_000\nmax_memory = '8GiB'";
    let rule = |n| format!("[[rule]]\nname = 'r{n:03}'\nwhere = 'type == \"t{n:03}\"'\nby = 'id'\n{keys}\n{limits}\n");
    (0..types).map(rule).collect()
}

/// Prints a mark, which shows that all before it has been dealt with.
pub const MARKS: &str = "[[rule]]\nname = 'marks'\nwhere = 'type == \"mark\"'\n";
