//! Makes events that fill queues, and checks what became of each.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::Value;

/// Lines of about 1 KiB, each an event with its number as `n`.
pub fn numbered(numbers: RangeInclusive<u64>) -> String {
    let padding = "x".repeat(1000);
    numbers.map(|n| format!("{{\"n\":{n},\"padding\":\"{padding}\"}}\n")).collect()
}

/// Short lines, each an event with its number as `n`, and that modulo 10 as `k`.
pub fn counted(numbers: RangeInclusive<u64>) -> String {
    numbers.map(|n| format!("{{\"n\":{n},\"k\":{}}}\n", n % 10)).collect()
}

/// The `n` of each delivery among `lines`.
pub fn numbers(lines: &[Value]) -> Vec<u64> {
    lines.iter().filter_map(|line| line["event"]["n"].as_u64()).collect()
}

/// What a subscription to everything was sent.
#[derive(Debug, Default)]
pub struct Account {
    pub delivered: u64,
    pub lost: u64,
    /// The last `seq` that was delivered or lay in a gap.
    pub last: u64,
    reasons: BTreeSet<String>,
}

impl Account {
    /// Fails unless each `seq` from 1 on is either delivered or in a gap, once and in order.
    pub fn of(lines: &[Value]) -> Self {
        let mut account = Self::default();
        for line in lines {
            let Some(gap) = line.get("gap") else {
                (account.delivered, account.last) = (account.delivered + 1, account.last + 1);
                assert_eq!(line["seq"], account.last, "{line}");
                continue;
            };
            assert_eq!(gap["first"], account.last + 1, "{line}");
            let count = gap["last"].as_u64().unwrap() - account.last;
            assert_eq!(gap["lost"].as_u64(), (gap["reason"] != "lag").then_some(count), "{line}");
            (account.lost, account.last) = (account.lost + count, account.last + count);
            account.reasons.insert(gap["reason"].as_str().unwrap().to_owned());
        }
        account
    }

    /// Those of its gaps, in alphabetical order.
    pub fn reasons(&self) -> Vec<&str> {
        self.reasons.iter().map(String::as_str).collect()
    }
}
