//! Splits an expression into tokens.

use std::ops::Range;

use super::{ExprError, Mistake};
use crate::event::{Number, Path, PathBuilder, text};

const MAX_SEGMENTS: usize = 128;

/// Longer symbols come before their beginnings.
const SYMBOLS: [(&str, &str); 23] = [
    ("==", "=="),
    ("!=", "!="),
    ("<>", "!="),
    ("<=", "<="),
    (">=", ">="),
    ("&&", "and"),
    ("||", "or"),
    ("=", "=="),
    ("<", "<"),
    (">", ">"),
    ("!", "not"),
    ("(", "("),
    (")", ")"),
    ("[", "["),
    ("]", "]"),
    ("}", "}"),
    (",", ","),
    ("+", "+"),
    ("-", "-"),
    ("*", "*"),
    ("/", "/"),
    ("%", "%"),
    ("&", "&"),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// A keyword, a function or a top-level field: its place tells which.
    Word(&'a str),
    Path(Path),
    /// `$name`, and the field after it.
    Dollar(&'a str, Option<Path>),
    Number(Number),
    Text(String),
    /// In its usual spelling.
    Symbol(&'static str),
    End,
}

pub(super) struct Lexer<'a> {
    source: &'a str,
    at: usize,
}

fn starts_word(character: char) -> bool {
    character.is_alphabetic() || matches!(character, '_' | '@')
}

fn continues_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '@')
}

/// Whether `$name` reads as one name.
pub(crate) fn is_word(name: &str) -> bool {
    name.starts_with(starts_word) && Lexer::new(name, 0).word() == name
}

/// The strings in an expression, decoded, with their places.
pub(crate) fn strings(source: &str) -> Vec<(String, Range<usize>)> {
    let mut lexer = Lexer::new(source, 0);
    let tokens = std::iter::from_fn(|| lexer.next().ok().filter(|(token, _)| *token != Token::End));
    tokens.filter_map(|(token, span)| if let Token::Text(text) = token { Some((text, span)) } else { None }).collect()
}

impl<'a> Lexer<'a> {
    pub(super) fn new(source: &'a str, at: usize) -> Self {
        Self { source, at }
    }

    pub(super) fn next(&mut self) -> Result<(Token<'a>, Range<usize>), ExprError> {
        self.at = self.source.len() - self.rest().trim_start().len();
        let start = self.at;
        let token = match self.rest().chars().next() {
            None => Token::End,
            Some('"') => Token::Text(self.double_quoted()?),
            Some('\'') => Token::Text(self.raw('\'')?),
            Some('$') => self.dollar()?,
            Some('0'..='9') => self.number()?,
            Some('.') if self.rest()[1..].starts_with(|next: char| next.is_ascii_digit()) => self.number()?,
            Some(first) if first == '`' || starts_word(first) => self.field()?,
            Some(first) => self.symbol(first)?,
        };
        Ok((token, start..self.at))
    }

    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    fn symbol(&mut self, first: char) -> Result<Token<'a>, ExprError> {
        if let Some(&(_, usual)) = SYMBOLS.iter().find(|(spelling, _)| self.eat(spelling)) {
            return Ok(Token::Symbol(usual));
        }
        let error =
            ExprError::new(format!("unexpected `{}`", first.escape_debug()), self.at..self.at + first.len_utf8());
        Err(match first {
            '“' | '”' | '‘' | '’' => error.hint("use straight quotes"),
            '|' => error.hint("write `or`"),
            '~' => error.hint("test a regex with `matches`"),
            _ => error,
        })
    }

    /// A hyphen belongs to the word when more of the word follows it.
    fn word(&mut self) -> &'a str {
        let rest = self.rest();
        let is_inside = |at: usize, character: char| {
            continues_word(character) || (character == '-' && at > 0 && rest[at + 1..].starts_with(continues_word))
        };
        let length =
            rest.char_indices().find(|&(at, character)| !is_inside(at, character)).map_or(rest.len(), |end| end.0);
        self.at += length;
        &rest[..length]
    }

    fn dollar(&mut self) -> Result<Token<'a>, ExprError> {
        self.at += 1;
        let name = self.word();
        Ok(Token::Dollar(name, if self.eat(".") { Some(self.path()?) } else { None }))
    }

    fn field(&mut self) -> Result<Token<'a>, ExprError> {
        let start = self.at;
        if !self.rest().starts_with('`') {
            let word = self.word();
            if !self.rest().starts_with('.') && self.index(word).is_none() {
                return Ok(Token::Word(word));
            }
            self.at = start;
        }
        self.path().map(Token::Path)
    }

    fn path(&mut self) -> Result<Path, ExprError> {
        let (start, mut path) = (self.at, PathBuilder::default());
        loop {
            if self.rest().starts_with('`') {
                path.key(&self.raw('`')?, true);
            } else {
                let key = self.word();
                if key.is_empty() {
                    return Err(ExprError::new("expected a key after `.`", self.at - 1..self.at));
                }
                path.key(key, false);
            }
            while let Some(index) = self.index("") {
                path.index(index);
            }
            if path.len() > MAX_SEGMENTS {
                let message = format!("a field has at most {MAX_SEGMENTS} parts");
                return Err(ExprError::new(message, start..self.at).of(Mistake::TooDeep));
            }
            if !self.eat(".") {
                return Ok(path.finish());
            }
        }
    }

    /// Takes `[3]` if it follows `word`. `in[3]` is a list instead.
    fn index(&mut self, word: &str) -> Option<u32> {
        let inside = self.rest().strip_prefix('[').filter(|_| !word.eq_ignore_ascii_case("in"))?;
        let digits = inside.bytes().take_while(u8::is_ascii_digit).count();
        let index = inside[..digits].parse().ok().filter(|_| inside[digits..].starts_with(']'))?;
        self.at += digits + 2;
        Some(index)
    }

    fn number(&mut self) -> Result<Token<'a>, ExprError> {
        let (start, rest) = (self.at, self.rest());
        let is_hex = rest.starts_with("0x");
        let is_inside = |at: usize, character: char| {
            continues_word(character)
                || character == '.'
                || (matches!(character, '+' | '-') && !is_hex && rest[..at].ends_with(['e', 'E']))
        };
        let length =
            rest.char_indices().find(|&(at, character)| !is_inside(at, character)).map_or(rest.len(), |end| end.0);
        self.at += length;
        let spelling = &rest[..length];
        let number = match spelling.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok().map(|integer| Number::from_i128(integer.into())),
            None => Number::parse(spelling),
        };
        number.map(Token::Number).ok_or_else(|| {
            ExprError::new(format!("`{}` is not a number", text::excerpt(spelling.as_bytes())), start..self.at)
                .hint("put text in quotes, and a key that starts with a digit in backticks")
        })
    }

    /// Text between two `quote`s, in which a doubled one stands for itself.
    fn raw(&mut self, quote: char) -> Result<String, ExprError> {
        let start = self.at;
        let mut text = String::new();
        loop {
            self.at += 1;
            let length = self.rest().find(quote).ok_or_else(|| self.unclosed(start, quote))?;
            text.push_str(&self.rest()[..length]);
            self.at += length + 1;
            if !self.rest().starts_with(quote) {
                return Ok(text);
            }
            text.push(quote);
        }
    }

    fn double_quoted(&mut self) -> Result<String, ExprError> {
        let start = self.at;
        self.at += 1;
        let mut decoded = String::new();
        loop {
            let rest = self.rest();
            let (character, length) = match rest.as_bytes() {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(decoded);
                }
                [b'\\', escaped @ (b'"' | b'\\'), ..] => (char::from(*escaped), 2),
                [b'\\', b'n', ..] => ('\n', 2),
                [b'\\', b'r', ..] => ('\r', 2),
                [b'\\', b't', ..] => ('\t', 2),
                bytes => text::unicode_escape(bytes)
                    .or_else(|| rest.chars().next().map(|character| (character, character.len_utf8())))
                    .ok_or_else(|| self.unclosed(start, '"'))?,
            };
            decoded.push(character);
            self.at += length;
        }
    }

    fn unclosed(&self, start: usize, quote: char) -> ExprError {
        ExprError::new(format!("this {quote} is never closed"), start..self.source.len())
    }
}
