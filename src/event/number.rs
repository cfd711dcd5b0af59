//! Numbers that compare by value, with 64-bit integers exact.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::text;

/// A number. Each value has one form, so equal numbers hash alike. Never NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Integer(i64),
    /// Above `i64::MAX`.
    Large(u64),
    /// Has a fraction, or is beyond the integers.
    Float(f64),
}

impl Number {
    /// Reads a valid JSON number.
    #[inline(always)]
    pub(crate) fn from_json(raw: &[u8]) -> Self {
        Self::short_decimal(raw).unwrap_or_else(|| Self::from_long_json(raw))
    }

    #[inline(never)]
    fn from_long_json(raw: &[u8]) -> Self {
        std::str::from_utf8(raw).ok().and_then(Self::parse).expect("the scanner checked this number")
    }

    /// Up to 15 digits and their power of ten are exact doubles, so one division rounds rightly.
    #[inline(always)]
    fn short_decimal(raw: &[u8]) -> Option<Self> {
        const POWERS: [f64; 15] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
        let digits = raw.strip_prefix(b"-").unwrap_or(raw);
        if digits.len() > 15 {
            return None;
        }
        let (mut mantissa, mut decimals) = (0_i64, 0);
        for (at, &byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => mantissa = mantissa * 10 + i64::from(byte - b'0'),
                b'.' => decimals = digits.len() - at - 1,
                _ => return None,
            }
        }
        if digits.len() < raw.len() {
            mantissa = -mantissa;
        }
        // A last decimal that is not zero makes a fraction, which 15 digits cannot round away.
        Some(match (decimals, digits.last()) {
            (0, _) => Self::Integer(mantissa),
            (_, Some(b'0')) => Self::from_f64(mantissa as f64 / POWERS[decimals]),
            _ => Self::Float(mantissa as f64 / POWERS[decimals]),
        })
    }

    /// Reads a decimal number as people write it: `+5`, `007` and `.5` are fine, `inf` is not.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if !text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E')) {
            return None;
        }
        match text.parse::<i128>() {
            Ok(integer) => Some(Self::from_i128(integer)),
            Err(_) => text.parse().ok().map(Self::from_f64),
        }
    }

    pub(crate) fn from_i128(integer: i128) -> Self {
        i64::try_from(integer)
            .map(Self::Integer)
            .or_else(|_| u64::try_from(integer).map(Self::Large))
            .unwrap_or_else(|_| Self::from_f64(integer as f64))
    }

    /// `float` must not be NaN.
    #[inline]
    pub(crate) fn from_f64(float: f64) -> Self {
        const TWO_TO_63: f64 = (1_u64 << 63) as f64;
        if (TWO_TO_63..2.0 * TWO_TO_63).contains(&float) {
            Self::Large(float as u64)
        } else if float as i64 as f64 == float {
            Self::Integer(float as i64)
        } else {
            Self::Float(float)
        }
    }

    pub(crate) fn integer(self) -> Option<i128> {
        match self {
            Self::Integer(integer) => Some(integer.into()),
            Self::Large(integer) => Some(integer.into()),
            Self::Float(_) => None,
        }
    }

    #[inline]
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Large(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    /// Appends the one JSON spelling of this value.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Integer(integer) => text::write_integer(out, integer),
            Self::Large(integer) => text::write_integer(out, integer),
            Self::Float(f64::INFINITY) => out.extend(b"1e999"),
            Self::Float(f64::NEG_INFINITY) => out.extend(b"-1e999"),
            Self::Float(float) => out.extend(format!("{float:?}").bytes()),
        }
    }
}

impl Eq for Number {}

impl Ord for Number {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other) {
            return left.cmp(right);
        }
        // Rounding keeps order, so doubles decide unless they tie; what ties is whole, or equal.
        let exact = |number: &Self| number.integer().unwrap_or_else(|| number.to_f64() as i128);
        match (self.to_f64(), other.to_f64()) {
            (left, right) if left < right => Ordering::Less,
            (left, right) if left > right => Ordering::Greater,
            _ => exact(self).cmp(&exact(other)),
        }
    }
}

impl PartialOrd for Number {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(match *self {
            Self::Integer(integer) => integer as u64,
            Self::Large(integer) => integer,
            Self::Float(float) => float.to_bits(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Number {
        Number::from_json(text.as_bytes())
    }

    #[test]
    fn spellings_of_one_value_are_equal() {
        for text in ["30.0", "3e1", "300e-1", "30.00000000000000000"] {
            assert_eq!(number(text), Number::Integer(30));
        }
        assert_eq!(number("-0.0"), Number::Integer(0));
        assert_eq!(number("1e19"), number("10000000000000000000"));
    }

    #[test]
    fn order_is_exact_across_forms() {
        let ascending = [
            "-1e999",
            "-1e19",
            "-9223372036854775808",
            "-9223372036854775807",
            "-0.5",
            "0",
            "0.1",
            "9007199254740992",
            "9007199254740993",
            "9223372036854775807",
            "9223372036854775808",
            "18446744073709551615",
            "18446744073709551616",
            "1e300",
            "1e999",
        ];
        for (i, left) in ascending.iter().enumerate() {
            for (j, right) in ascending.iter().enumerate() {
                assert_eq!(number(left).cmp(&number(right)), i.cmp(&j), "{left} against {right}");
            }
        }
    }
}
