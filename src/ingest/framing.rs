//! Cuts a byte stream into lines or syslog messages, wherever its reads happen to end.

/// The most digits that an octet count may have.
const COUNT_DIGITS: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Lines,
    /// RFC 6587. Each message is either counted (`27 <13>…`) or ends in LF or NUL.
    Syslog,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Frame<'a> {
    /// Without its LF.
    Whole(&'a [u8]),
    /// Over the limit. It is reported as soon as that is known, and the rest is not kept.
    TooLarge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// So far the frame looks like the beginning of an octet count.
    Opening,
    Delimited,
    Counted {
        left: usize,
    },
}

pub(crate) struct Framer {
    framing: Framing,
    limit: usize,
    state: State,
    /// The beginning of a frame that an earlier read held.
    partial: Vec<u8>,
    /// `partial` is the frame that was last returned.
    returned: bool,
    skipping: bool,
}

impl Framer {
    pub(crate) fn new(framing: Framing, limit: usize) -> Self {
        Self { framing, limit, state: State::Opening, partial: Vec::new(), returned: false, skipping: false }
    }

    /// Takes the next frame off `input`. `None` means that all of `input` has been taken.
    #[inline(always)]
    pub(crate) fn next<'frame, 'input: 'frame>(&'frame mut self, input: &mut &'input [u8]) -> Option<Frame<'frame>> {
        if self.framing == Framing::Lines
            && self.partial.is_empty()
            && !self.skipping
            && let Some(end) = memchr::memchr(b'\n', input).filter(|&end| end <= self.limit)
        {
            let line = &input[..end];
            *input = &input[end + 1..];
            return Some(Frame::Whole(line));
        }
        self.next_in_general(input)
    }

    #[inline(never)]
    fn next_in_general<'frame, 'input: 'frame>(&'frame mut self, input: &mut &'input [u8]) -> Option<Frame<'frame>> {
        loop {
            self.forget_returned();
            if self.framing == Framing::Syslog && self.state == State::Opening {
                self.read_opening(input)?;
            }
            let (part, complete) = self.split(input);
            let too_large = !self.skipping && self.partial.len() + part.len() > self.limit;
            if too_large || self.skipping {
                self.partial = Vec::new();
                self.skipping = !complete;
                match (too_large, complete) {
                    (true, _) => return Some(Frame::TooLarge),
                    (false, true) => continue,
                    (false, false) => return None,
                }
            }
            if complete && self.partial.is_empty() {
                return Some(Frame::Whole(part));
            }
            self.partial.extend_from_slice(part);
            self.returned = complete;
            return complete.then_some(Frame::Whole(&self.partial));
        }
    }

    /// The unfinished last frame, once the stream has ended.
    pub(crate) fn finish(&mut self) -> Option<&[u8]> {
        self.forget_returned();
        (self.returned, self.skipping, self.state) = (true, false, State::Opening);
        (!self.partial.is_empty()).then_some(&self.partial)
    }

    #[inline]
    fn forget_returned(&mut self) {
        if self.returned {
            // Not `clear`: an idle connection should hold no buffer.
            self.partial = Vec::new();
            self.returned = false;
        }
    }

    /// Takes the current frame's part of `input`, and tells whether that completes it.
    #[inline]
    fn split<'a>(&mut self, input: &mut &'a [u8]) -> (&'a [u8], bool) {
        let all = *input;
        let (end, delimiter) = match (&mut self.state, self.framing) {
            (State::Counted { left }, _) if *left <= all.len() => (Some(*left), 0),
            (State::Counted { left }, _) => {
                *left -= all.len();
                (None, 0)
            }
            (_, Framing::Lines) => (memchr::memchr(b'\n', all), 1),
            (_, Framing::Syslog) => (memchr::memchr2(b'\n', 0, all), 1),
        };
        *input = end.map_or(&[], |end| &all[end + delimiter..]);
        if end.is_some() {
            self.state = State::Opening;
        }
        (&all[..end.unwrap_or(all.len())], end.is_some())
    }

    /// Decides how the frame is delimited. Only digits, a space and `<` make a count, because a
    /// line of a log file may begin with a number too.
    fn read_opening(&mut self, input: &mut &[u8]) -> Option<()> {
        loop {
            let (&byte, rest) = input.split_first()?;
            match (self.partial.as_slice(), byte) {
                ([digits @ .., b' '], b'<') => {
                    let left = digits.iter().fold(0, |count, digit| count * 10 + usize::from(digit - b'0'));
                    self.partial.clear();
                    self.state = State::Counted { left };
                    return Some(());
                }
                ([], b'1'..=b'9') | ([.., b'0'..=b'9'], b' ') => {}
                ([.., b'0'..=b'9'], b'0'..=b'9') if self.partial.len() < COUNT_DIGITS => {}
                _ => {
                    self.state = State::Delimited;
                    return Some(());
                }
            }
            self.partial.push(byte);
            *input = rest;
        }
    }
}

/// The frames of a stream that arrives as `reads`; `None` for one that is too large.
#[cfg(any(test, fuzzing))]
pub(crate) fn frames<'a>(
    framing: Framing,
    limit: usize,
    reads: impl IntoIterator<Item = &'a [u8]>,
) -> Vec<Option<Vec<u8>>> {
    let mut framer = Framer::new(framing, limit);
    let mut frames = Vec::new();
    for mut input in reads {
        while let Some(frame) = framer.next(&mut input) {
            frames.push(if let Frame::Whole(text) = frame { Some(text.to_vec()) } else { None });
        }
        assert!(input.is_empty() && framer.partial.len() <= limit.max(COUNT_DIGITS + 1));
    }
    frames.extend(framer.finish().map(|text| Some(text.to_vec())));
    frames
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(framing: Framing, stream: &str, expected: &[Option<&str>]) {
        let expected: Vec<_> = expected.iter().map(|frame| frame.map(|text| text.as_bytes().to_vec())).collect();
        for at in 0..=stream.len() {
            let (first, second) = stream.as_bytes().split_at(at);
            assert_eq!(frames(framing, 12, [first, second]), expected, "split at {at}");
        }
        assert_eq!(frames(framing, 12, stream.as_bytes().chunks(1)), expected);
    }

    #[test]
    fn lines_are_the_same_wherever_the_stream_is_split() {
        check(
            Framing::Lines,
            "a\r\n\n123456789012\n1234567890123456\n3 <a\nlast",
            &[Some("a\r"), Some(""), Some("123456789012"), None, Some("3 <a"), Some("last")],
        );
    }

    #[test]
    fn each_syslog_message_chooses_its_own_framing() {
        check(
            Framing::Syslog,
            "6 <1>a\nb<2>c\n<3>d\x0014 <4>\n\n3456789014 <5>e12 apples\n2026-12-10\n9 <6>",
            &[
                Some("<1>a\nb"),
                Some("<2>c"),
                Some("<3>d"),
                None,
                Some("<5>e"),
                Some("12 apples"),
                Some("2026-12-10"),
                Some("<6>"),
            ],
        );
    }
}
