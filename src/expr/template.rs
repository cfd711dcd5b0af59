//! Text in which `{expression}` is filled in.

use super::parser::parse_embedded;
use super::{Bindings, ExprError, Operand, Subject, Vocabulary};
use crate::event::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Template(Box<[Piece]>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(String),
    Value(Operand),
}

impl Template {
    pub(crate) fn parse(source: &str, vocabulary: &Vocabulary<'_>, bindings: Bindings<'_>) -> Result<Self, ExprError> {
        vocabulary.allowance.check_length(source)?;
        let (mut pieces, mut literal, mut at) = (Vec::new(), String::new(), 0);
        while let Some(length) = source[at..].find(['{', '}']) {
            literal.push_str(&source[at..at + length]);
            at += length;
            match source.as_bytes()[at..] {
                [brace, next, ..] if next == brace => {
                    literal.push(brace.into());
                    at += 2;
                }
                [b'{', ..] => {
                    let (value, end) = parse_embedded(source, at + 1, vocabulary, bindings)?;
                    pieces.extend((!literal.is_empty()).then(|| Piece::Text(std::mem::take(&mut literal))));
                    pieces.push(Piece::Value(value));
                    at = end;
                }
                _ => return Err(ExprError::new("this `}` closes nothing", at..at + 1).hint("write `}}` for a brace")),
            }
        }
        literal.push_str(&source[at..]);
        pieces.extend((!literal.is_empty()).then_some(Piece::Text(literal)));
        Ok(Self(pieces.into()))
    }

    /// The text, if nothing is filled in.
    pub(crate) fn constant(&self) -> Option<&str> {
        match &*self.0 {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub(crate) fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.0.iter().filter_map(|piece| if let Piece::Value(operand) = piece { Some(operand) } else { None })
    }

    /// One expression alone keeps its type. Filling in stops once the text is past `most_bytes`.
    pub(crate) fn value<'a>(&'a self, subject: &Subject<'a>, most_bytes: usize) -> Value<'a> {
        match (&*self.0, self.constant()) {
            ([Piece::Value(operand)], _) => return operand.value(subject),
            (_, Some(text)) => return Value::text(text),
            _ => {}
        }
        Value::Text(self.fill(subject, most_bytes, |text, out| out.extend_from_slice(text)).into())
    }

    /// The text before the first expression.
    pub(crate) fn start(&self) -> &str {
        if let Some(Piece::Text(text)) = self.0.first() { text } else { "" }
    }

    /// As text, to which `escape` appends each value.
    pub(crate) fn fill(
        &self,
        subject: &Subject<'_>,
        most_bytes: usize,
        escape: impl Fn(&[u8], &mut Vec<u8>),
    ) -> Vec<u8> {
        let (mut filled, mut json) = (Vec::with_capacity(64), Vec::new());
        for piece in &self.0 {
            match piece {
                _ if filled.len() > most_bytes => break,
                Piece::Text(text) => filled.extend_from_slice(text.as_bytes()),
                Piece::Value(operand) => match operand.value(subject) {
                    Value::Missing => {}
                    Value::Text(text) => escape(&text, &mut filled),
                    other => {
                        json.clear();
                        other.write(&mut json);
                        escape(&json, &mut filled);
                    }
                },
            }
        }
        filled
    }

    pub(crate) fn footprint_bytes(&self) -> usize {
        let bytes = |piece: &Piece| match piece {
            Piece::Text(text) => size_of::<Piece>() + text.len(),
            Piece::Value(operand) => operand.footprint_bytes(),
        };
        self.0.iter().map(bytes).sum()
    }
}
