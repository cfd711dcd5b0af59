//! The right side of `in` and of the text tests: literals, and lists of them.

use std::ops::Range;

use super::{Parsed, Parser};
use crate::expr::lexer::Token;
use crate::expr::networks::{Networks, parse_network};
use crate::expr::{ExprError, Operand, Pattern, Test, unknown_list};

impl Parser<'_> {
    pub(super) fn set(&mut self) -> Parsed<Test> {
        if self.eat("cidr")? {
            return Ok(Test::InNetworks(Networks::new(&self.list(Self::network)?)));
        }
        if self.eat("list")? {
            return self.named_list();
        }
        let mut members = self.list(|parser| {
            let span = parser.span.clone();
            match parser.signed()? {
                Operand::Constant(member) => Ok(member),
                Operand::Null => Err(ExprError::new("`null` is in no list", span).hint("add `or not exists(field)`")),
                _ => Err(ExprError::new("a list holds only literals", span).hint("put text in quotes")),
            }
        })?;
        members.sort();
        members.dedup();
        Ok(Test::In(members.into()))
    }

    fn named_list(&mut self) -> Parsed<Test> {
        if !self.eat("(")? {
            return Err(self.unexpected("`(`").hint(r#"write `in list("name")`"#));
        }
        let (name, span) = self.string()?;
        self.close(")")?;
        self.vocabulary.use_list(&name).map_err(|known| {
            let (message, hint) = unknown_list(&name, known);
            ExprError::new(message, span).hint(hint)
        })?;
        Ok(Test::InList(name.into()))
    }

    fn network(&mut self) -> Parsed<ipnet::IpNet> {
        let (text, span) = self.string()?;
        parse_network(text.trim())
            .ok_or_else(|| ExprError::new("not a network", span).hint(r#"write it like "10.0.0.0/8" or "fd00::/8""#))
    }

    pub(super) fn text_test(&mut self, name: &str) -> Parsed<Test> {
        let pattern = |parser: &mut Self| {
            let (text, span) = parser.string()?;
            let compiled = match name {
                "contains" => Ok(Pattern::contains(&text)),
                "starts_with" => Ok(Pattern::StartsWith(text.as_bytes().into())),
                "ends_with" => Ok(Pattern::EndsWith(text.as_bytes().into())),
                "under" => Ok(Pattern::Under(text.as_bytes().into())),
                "like" => Pattern::like(&text, &parser.vocabulary.allowance),
                _ => Pattern::regex(&text, &parser.vocabulary.allowance),
            };
            compiled.map_err(|(mistake, message)| ExprError::new(message, span).of(mistake))
        };
        let patterns = if self.is("[") || self.is("(") { self.list(pattern)? } else { vec![pattern(self)?] };
        Ok(Test::Text(patterns.into()))
    }

    fn string(&mut self) -> Parsed<(String, Range<usize>)> {
        let Token::Text(text) = &mut self.token else {
            return Err(self.unexpected("a string in quotes"));
        };
        let found = (std::mem::take(text), self.span.clone());
        self.advance()?;
        Ok(found)
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let closing = if self.eat("[")? {
            "]"
        } else if self.eat("(")? {
            ")"
        } else {
            let hint = r#"to look for a value in an array field, write `tags == "a"`"#;
            return Err(self.unexpected("a list such as [1, 2]").hint(hint));
        };
        let mut items = Vec::new();
        while !self.is(closing) {
            items.push(item(self)?);
            if !self.eat(",")? {
                break;
            }
        }
        self.close(closing)?;
        Ok(items)
    }
}
