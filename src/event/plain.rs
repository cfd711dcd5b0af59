//! The scanner's inner loop: members that have no escapes, no nesting and no odd spacing.
//!
//! It accepts only what it is sure of and reports no faults. Anything else is left to the caller.

use wide::i8x16;

use super::node::{Kind, Node, Tag};

/// The bytes that are classified at once.
const BLOCK: usize = 64;
/// A block, and room to look at a value that begins at its end. With this much text after an
/// object, its last members are no slower than its first.
pub(super) const LOOKAHEAD: usize = BLOCK + 32;

/// Where a run of plain members ended.
#[derive(Clone, Copy)]
pub(super) enum RunEnd {
    /// A member begins here, or should.
    BeforeMember(usize),
    /// A value ends here, and no comma follows it directly.
    AfterValue(usize),
}

/// Appends a node for each plain member from `at` on.
///
/// The quotes of a block are taken from a bit mask. So finding one member needs no load, and the
/// processor can check several at a time.
#[inline(never)]
pub(super) fn members(text: &[u8], mut at: usize, tape: &mut Vec<Node>) -> RunEnd {
    while let Some(window) = chunk::<LOOKAHEAD>(text, at) {
        let base = at;
        let parts = window[..BLOCK].as_chunks().0.iter().zip([0, 16, 32, 48]);
        let mut stops = parts.fold(0, |stops, (bytes, shift)| stops | u64::from(specials(bytes)) << shift);
        while stops & stops.wrapping_sub(1) != 0 {
            let Some(node) = member(text, (window, base), &mut stops, at) else { return RunEnd::BeforeMember(at) };
            tape.push(node);
            at = node.end as usize;
            match chunk(text, at) {
                Some(b",\"") => at += 1,
                Some(b", ") => at += 2,
                _ => return RunEnd::AfterValue(at),
            }
        }
        if at == base {
            break;
        }
    }
    RunEnd::BeforeMember(at)
}

#[inline(always)]
fn take_lowest(bits: &mut u64) -> usize {
    let lowest = bits.trailing_zeros() as usize;
    *bits &= bits.wrapping_sub(1);
    lowest
}

/// `window` begins at offset `base` of `text`, and `stops` has its special bytes from `at` on.
#[inline(always)]
fn member(text: &[u8], (window, base): (&[u8; LOOKAHEAD], usize), stops: &mut u64, at: usize) -> Option<Node> {
    let (open, close) = (take_lowest(stops), take_lowest(stops));
    if base + open != at || window[open] != b'"' || window[close..close + 2] != *b"\":" {
        return None;
    }
    let start = close + 2 + usize::from(window[close + 2] == b' ');
    let (kind, end) = if window[start] == b'"' {
        take_lowest(stops);
        let end = if *stops == 0 { run_end(text, base + start + 1) } else { base + take_lowest(stops) };
        (*text.get(end)? == b'"').then_some((Kind::String, end + 1))?
    } else {
        let (kind, length) = other_scalar(window[start..].first_chunk()?)?;
        (kind, base + start + length)
    };
    let mut node = Node::default();
    node.set_key(Tag::within(&window[open + 1..], close - open - 1), base + open + 1, false);
    node.set_shape(kind, 1, false);
    (node.start, node.end) = ((base + start) as u32, end as u32);
    Some(node)
}

/// The kind and length of the value that begins `bytes`.
#[inline(always)]
fn other_scalar(bytes: &[u8; 18]) -> Option<(Kind, usize)> {
    if bytes[0] > b'9' {
        return match bytes.first_chunk()? {
            [b't', b'r', b'u', b'e', _] => Some((Kind::True, 4)),
            b"false" => Some((Kind::False, 5)),
            [b'n', b'u', b'l', b'l', _] => Some((Kind::Null, 4)),
            _ => None,
        };
    }
    let sign = usize::from(bytes[0] == b'-');
    let bytes: &[u8; 17] = bytes[sign..].first_chunk()?;
    // Moves the digits to the ten lowest signed values.
    let shifted = vector(bytes.first_chunk()?) + i8x16::splat(0x80_u8.wrapping_sub(b'0').cast_signed());
    let mut others = u64::from(!shifted.simd_lt(i8x16::splat(-118)).to_bitmask());
    let whole = take_lowest(&mut others);
    let length = match *bytes.get(whole)? {
        b'.' => Some(take_lowest(&mut others)).filter(|&end| end > whole + 1)?,
        _ => whole,
    };
    let is_plain = whole > 0 && (bytes[0] != b'0' || whole == 1) && length < 16 && bytes[length] | 0x20 != b'e';
    is_plain.then_some((Kind::Number, sign + length))
}

#[inline(always)]
fn chunk<const N: usize>(text: &[u8], at: usize) -> Option<&[u8; N]> {
    // Offsets fit 32 bits, and saying so spares a check for overflow.
    let at = at as u32 as usize;
    text.get(at..at + N)?.first_chunk()
}

#[inline(always)]
fn vector(bytes: &[u8; 16]) -> i8x16 {
    i8x16::from_array(bytes.map(u8::cast_signed))
}

/// A bit for each quote, backslash, control character and non-ASCII byte.
#[inline(always)]
fn specials(bytes: &[u8; 16]) -> u32 {
    let bytes = vector(bytes);
    // Flipping bit 1 moves the quote to 0x20, just above the control characters. Non-ASCII bytes
    // are negative, so one comparison finds all three.
    let low = (bytes ^ i8x16::splat(2)).simd_lt(i8x16::splat(0x21));
    (low | bytes.simd_eq(i8x16::splat(b'\\'.cast_signed()))).to_bitmask()
}

/// The offset of the first special byte from `at` on.
#[inline(always)]
pub(super) fn run_end(text: &[u8], mut at: usize) -> usize {
    while let Some(bytes) = chunk(text, at) {
        if let found @ 1.. = specials(bytes) {
            return at + found.trailing_zeros() as usize;
        }
        at += 16;
    }
    while text.get(at).is_some_and(|&byte| matches!(byte, 0x20..=0x7f) && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_exactly_the_special_bytes() {
        for byte in 0..=u8::MAX {
            let special = !(0x20..0x80).contains(&byte) || byte == b'"' || byte == b'\\';
            for place in 0..40 {
                let mut text = [b'!'; 40];
                text[place] = byte;
                assert_eq!(run_end(&text, 0), if special { place } else { 40 }, "{byte:#x} at {place}");
            }
        }
    }

    #[test]
    fn every_short_spelling_of_a_number_is_judged_as_serde_json_does() {
        const ALPHABET: &[u8; 7] = b"-01.e+/";
        for (length, padding) in (1..=5).flat_map(|length| [(length, ""), (length, "1234567890123")]) {
            for mut code in 0..ALPHABET.len().pow(length) {
                let mut text = format!("{{\"n\":{padding}").into_bytes();
                for _ in 0..length {
                    text.push(ALPHABET[code % ALPHABET.len()]);
                    code /= ALPHABET.len();
                }
                text.push(b'}');
                crate::fuzz::json(&text);
            }
        }
    }
}
