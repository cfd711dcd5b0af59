//! Writes the times of successive lines, which mostly differ only in their seconds.

use crate::event::Timestamp;

/// In seconds since the epoch: the years 1970 to 9998.
const USUAL: std::ops::Range<i64> = 0..253_370_764_800;

#[derive(Default)]
pub(super) struct TimeWriter {
    /// In minutes since the epoch, and as text.
    minute: Option<(i64, [u8; Timestamp::TEXT_BYTES])>,
}

impl TimeWriter {
    /// Appends `time` as it displays: in UTC, with no more decimals than it needs.
    pub(super) fn write(&mut self, out: &mut Vec<u8>, time: jiff::Timestamp) {
        let (seconds, nanos) = (time.as_second(), time.subsec_nanosecond());
        if !USUAL.contains(&seconds) || nanos < 0 {
            return out.extend_from_slice(time.to_string().as_bytes());
        }
        let (minute, second) = (seconds / 60, (seconds % 60) as u8);
        self.minute.take_if(|(known, _)| *known != minute);
        let (_, text) = self.minute.get_or_insert_with(|| (minute, Timestamp(minute * 60_000_000).text()));
        out.extend_from_slice(&text[.."0000-00-00T00:00:".len()]);
        out.extend_from_slice(&[b'0' + second / 10, b'0' + second % 10]);
        if nanos > 0 {
            // The added digit keeps the leading zeros.
            let mut buffer = itoa::Buffer::new();
            out.push(b'.');
            out.extend_from_slice(buffer.format(1_000_000_000 + nanos)[1..].trim_end_matches('0').as_bytes());
        }
        out.push(b'Z');
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn times_are_written_as_they_display(
            start in prop_oneof![Just(0), Just(USUAL.end), -300_000_000_000..USUAL.end],
            times in vec((-70..70_i64, 0..1_000_000_000, 0..10_u32), 8),
        ) {
            let mut writer = TimeWriter::default();
            for (seconds, nanos, decimals) in times {
                let time = jiff::Timestamp::new(start + seconds, nanos - nanos % 10_i32.pow(9 - decimals)).unwrap();
                let mut written = Vec::new();
                writer.write(&mut written, time);
                prop_assert_eq!(String::from_utf8(written).unwrap(), time.to_string());
            }
        }
    }
}
