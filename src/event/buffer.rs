//! Scanned events, stored back to back.

use super::plain::LOOKAHEAD;
use super::scan::scan_object;
use super::{Fault, Json, Node, ScanError};

/// The most room that an empty buffer keeps.
const KEPT_BYTES: usize = 256 << 10;

/// Bounds on one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct EventLimits {
    #[serde(rename = "event")]
    pub(crate) bytes: usize,
    pub(crate) depth: usize,
}

impl EventLimits {
    /// The most that a configuration can allow. Walks over an event recurse once per level.
    pub(crate) const HIGHEST: Self = Self { bytes: 256 << 20, depth: 512 };
    /// For text that the daemon wrote itself.
    pub(crate) const NONE: Self = Self { bytes: usize::MAX, depth: usize::MAX };
}

impl Default for EventLimits {
    fn default() -> Self {
        Self { bytes: 1 << 20, depth: 128 }
    }
}

/// Valid events with their tapes.
#[derive(Debug, Default)]
pub(crate) struct EventBuffer {
    text: Vec<u8>,
    tape: Vec<Node>,
    /// Where each event begins in `text` and in `tape`.
    starts: Vec<(u32, u32)>,
}

impl EventBuffer {
    /// Adds `text` if it is one JSON object. White space around it is trimmed, and line breaks
    /// within it become spaces. An error's offset counts from the start of `text`.
    #[inline]
    pub(crate) fn push(&mut self, text: &[u8], limits: EventLimits) -> Result<(), ScanError> {
        let object = text.strip_suffix(b"\r").unwrap_or(text);
        let (text_start, tape_start) = (self.text.len(), self.tape.len());
        if object.len() <= limits.bytes {
            // The copy is scanned, since it can have room after it.
            self.text.extend_from_slice(object);
            self.text.extend_from_slice(&[0; LOOKAHEAD]);
            let scan = scan_object(&self.text[text_start..], limits.depth, &mut self.tape);
            if scan.is_ok_and(|scan| scan.end == object.len() && !scan.has_line_breaks) {
                self.text.truncate(text_start + object.len());
                self.starts.push((text_start as u32, tape_start as u32));
                return Ok(());
            }
            self.text.truncate(text_start);
            self.tape.truncate(tape_start);
        }
        self.push_unusual(text, limits)
    }

    /// For text with white space around it, line breaks in it, or a fault.
    #[inline(never)]
    fn push_unusual(&mut self, text: &[u8], limits: EventLimits) -> Result<(), ScanError> {
        let is_space = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\n' | b'\r');
        let indent = text.iter().take_while(is_space).count();
        let object = &text[indent..];
        let object = &object[..object.len() - object.iter().rev().take_while(is_space).count()];
        if object.len() > limits.bytes {
            return Err(ScanError { fault: Fault::TooLarge { limit: limits.bytes }, offset: 0 });
        }
        let error = match self.push_leading(object, limits.depth) {
            Ok(end) if end == object.len() => return Ok(()),
            Ok(end) => {
                self.pop();
                let offset = end + object[end..].iter().take_while(is_space).count();
                ScanError { fault: Fault::Expected("nothing after the object"), offset }
            }
            Err(error) => error,
        };
        Err(ScanError { offset: error.offset + indent, ..error })
    }

    /// Adds the object with which `text` begins, and returns its length there.
    #[inline]
    pub(crate) fn push_leading(&mut self, text: &[u8], max_depth: usize) -> Result<usize, ScanError> {
        let tape_start = self.tape.len();
        let scan = scan_object(text, max_depth, &mut self.tape).inspect_err(|_| self.tape.truncate(tape_start))?;
        if scan.has_line_breaks {
            self.tape.truncate(tape_start);
            self.push_on_one_line(&text[..scan.end], max_depth)?;
        } else {
            self.starts.push((self.text.len() as u32, tape_start as u32));
            self.text.extend_from_slice(&text[..scan.end]);
        }
        Ok(scan.end)
    }

    /// CRLF is one line break, so that a file gives the same bytes however it was saved.
    #[cold]
    fn push_on_one_line(&mut self, object: &[u8], max_depth: usize) -> Result<usize, ScanError> {
        let kept = object.iter().enumerate().filter(|&(at, _)| !object[at..].starts_with(b"\r\n"));
        let line: Vec<u8> = kept.map(|(_, &byte)| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }).collect();
        self.push_leading(&line, max_depth)
    }

    /// Adds a whole event that was scanned elsewhere.
    pub(crate) fn push_scanned(&mut self, event: Json<'_>) {
        debug_assert_eq!(event.span().start, 0, "a nested value's offsets count from its document");
        self.starts.push((self.text.len() as u32, self.tape.len() as u32));
        self.text.extend_from_slice(event.raw());
        self.tape.extend_from_slice(event.nodes());
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Json<'_> {
        let (text_start, tape_start) = self.starts[index];
        Json::new(&self.text[text_start as usize..], &self.tape[tape_start as usize..])
    }

    pub(crate) fn last(&self) -> Option<Json<'_>> {
        self.len().checked_sub(1).map(|index| self.get(index))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Json<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(crate) fn len(&self) -> usize {
        self.starts.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    pub(crate) fn text_bytes(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn pop(&mut self) {
        if let Some((text_start, tape_start)) = self.starts.pop() {
            self.text.truncate(text_start as usize);
            self.tape.truncate(tape_start as usize);
        }
    }

    /// Empties the buffer, and gives back the memory that a very large event made it take.
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.tape.clear();
        self.starts.clear();
        self.text.shrink_to(KEPT_BYTES);
        self.tape.shrink_to(KEPT_BYTES / size_of::<Node>());
    }

    /// Empties the buffer by giving away what it holds: the events' bytes back to back, their
    /// tapes likewise, and where each event begins in both. It keeps room for as much again.
    pub(crate) fn detach(&mut self) -> (Vec<u8>, Vec<Node>, Vec<(u32, u32)>) {
        fn take<T>(used: &mut Vec<T>, spare: usize) -> Vec<T> {
            // An eighth more, since outgrowing the room means a copy.
            let room = (used.len() + used.len() / 8).min(KEPT_BYTES / size_of::<T>()) + spare;
            if used.capacity() > 2 * room {
                used.shrink_to_fit();
            }
            std::mem::replace(used, Vec::with_capacity(room))
        }
        (take(&mut self.text, LOOKAHEAD), take(&mut self.tape, 0), take(&mut self.starts, 0))
    }
}
