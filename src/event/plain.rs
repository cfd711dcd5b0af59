//! The scanner's inner loop: members that have no escapes, no nesting and no odd spacing.
//!
//! It accepts only what it is sure of and reports no faults. Anything else is left to the caller.

use wide::i8x16;

use super::node::{Kind, Node, Tag};

/// With this much text after an object, its last members are no slower than its first.
pub(super) const LOOKAHEAD: usize = 16;

/// Where a run of plain members ended.
pub(super) enum RunEnd {
    /// A member begins here, or should.
    BeforeMember(usize),
    /// A value ends here, and no comma follows it directly.
    AfterValue(usize),
}

/// Appends a node for each plain member from `at` on.
#[inline(never)]
pub(super) fn members(text: &[u8], mut at: usize, tape: &mut Vec<Node>) -> RunEnd {
    while let Some(node) = member(text, at) {
        tape.push(node);
        at = node.end as usize;
        match text.get(at..at + 2) {
            Some([b',', b' ']) => at += 2,
            Some([b',', _]) => at += 1,
            _ => return RunEnd::AfterValue(at),
        }
    }
    RunEnd::BeforeMember(at)
}

#[inline(always)]
fn member(text: &[u8], at: usize) -> Option<Node> {
    let (&b'"', key) = chunk::<17>(text, at)?.split_first()? else { return None };
    let length = first_special(key.first_chunk()?).unwrap_or_else(|| run_end(text, at + 17) - at - 1);
    let colon = at + length + 2;
    let (start, first) = match *chunk(text, colon - 1)? {
        [b'"', b':', b' ', first] => (colon + 2, first),
        [b'"', b':', first, _] => (colon + 1, first),
        _ => return None,
    };
    let (kind, end) = if first == b'"' {
        let end = run_end(text, start + 1);
        (*text.get(end)? == b'"').then_some((Kind::String, end + 1))?
    } else {
        other_scalar(text, start, first)?
    };
    let mut node = Node::default();
    node.set_key(Tag::within(key, length), at + 1, false);
    node.set_shape(kind, 1, false);
    (node.start, node.end) = (start as u32, end as u32);
    Some(node)
}

#[inline(always)]
fn other_scalar(text: &[u8], start: usize, first: u8) -> Option<(Kind, usize)> {
    if first > b'9' {
        return match chunk(text, start)? {
            [b't', b'r', b'u', b'e', _] => Some((Kind::True, start + 4)),
            b"false" => Some((Kind::False, start + 5)),
            [b'n', b'u', b'l', b'l', _] => Some((Kind::Null, start + 4)),
            _ => None,
        };
    }
    let start = start + usize::from(first == b'-');
    let bytes = chunk::<16>(text, start)?;
    // Moves the digits to the ten lowest signed values.
    let digits = (vector(bytes) + i8x16::splat(0x80_u8.wrapping_sub(b'0').cast_signed())).simd_lt(i8x16::splat(-118));
    let others = !digits.to_bitmask();
    let whole = others.trailing_zeros() as usize;
    let length = match *bytes.get(whole)? {
        b'.' => Some((others & (others - 1)).trailing_zeros() as usize).filter(|&end| end > whole + 1)?,
        _ => whole,
    };
    let is_plain = whole > 0 && (bytes[0] != b'0' || whole == 1) && bytes.get(length)? | 0x20 != b'e';
    is_plain.then_some((Kind::Number, start + length))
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

#[inline(always)]
fn first_special(bytes: &[u8; 16]) -> Option<usize> {
    let bytes = vector(bytes);
    // Flipping bit 1 moves the quote to 0x20, just above the control characters. Non-ASCII bytes
    // are negative, so one comparison finds all three.
    let low = (bytes ^ i8x16::splat(2)).simd_lt(i8x16::splat(0x21));
    let found = (low | bytes.simd_eq(i8x16::splat(b'\\'.cast_signed()))).to_bitmask();
    (found != 0).then(|| found.trailing_zeros() as usize)
}

/// The offset of the first quote, backslash, control character or non-ASCII byte from `at` on.
#[inline(always)]
pub(super) fn run_end(text: &[u8], mut at: usize) -> usize {
    while let Some(bytes) = chunk(text, at) {
        if let Some(length) = first_special(bytes) {
            return at + length;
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
