//! Parses expressions by recursive descent.

use std::net::IpAddr;
use std::ops::Range;

use ipnet::IpNet;

use super::functions::{Arithmetic, Function};
use super::lexer::{Lexer, Token};
use super::{Allowance, Comparison, Constant, Expr, ExprError, Field, Mistake, Operand, Pattern, Test, likely};
use crate::event::{Number, Path, text};

const MAX_DEPTH: usize = 64;
const RESERVED: [&str; 4] = ["and", "or", "not", "in"];
const TEXT_TESTS: [&str; 6] = ["contains", "starts_with", "ends_with", "like", "matches", "under"];
const COMPARISONS: [(&str, Comparison); 5] = [
    ("==", Comparison::Equal),
    ("<", Comparison::Less),
    ("<=", Comparison::LessOrEqual),
    (">", Comparison::Greater),
    (">=", Comparison::GreaterOrEqual),
];
/// Loosest first.
const PRECEDENCE: [&[(&str, Arithmetic)]; 3] = [
    &[("&", Arithmetic::Mask)],
    &[("+", Arithmetic::Add), ("-", Arithmetic::Subtract)],
    &[("*", Arithmetic::Multiply), ("/", Arithmetic::Divide), ("%", Arithmetic::Remainder)],
];

type Parsed<T> = Result<T, ExprError>;

/// Parses a test.
pub(crate) fn parse(source: &str, allowance: &Allowance) -> Parsed<Expr> {
    let max_bytes = allowance.expression_bytes;
    if source.len() > max_bytes {
        let message = format!("the expression is larger than {max_bytes} bytes (limits.expression)");
        return Err(ExprError::new(message, 0..0).of(Mistake::TooLarge));
    }
    let mut parser = Parser::new(source, allowance)?;
    let whole = parser.junction("or")?;
    if parser.token != Token::End {
        return Err(parser.unexpected_after_operand("`and`, `or` or the end"));
    }
    as_test(whole, 0..source.len())
}

/// Parses the name of one field. Here a keyword is a field too.
pub(crate) fn parse_field(source: &str) -> Parsed<Field> {
    let hint = |error: ExprError| error.hint("name one field; put a key with unusual characters in backticks");
    let no_regexes = Allowance::new(0);
    let mut parser = Parser::new(source, &no_regexes).map_err(hint)?;
    let field = match &parser.token {
        Token::Word(key) => Field::Event(Path::key(key)),
        Token::Field(field) => field.clone(),
        _ => return Err(hint(parser.unexpected("a field"))),
    };
    parser.advance().map_err(hint)?;
    if parser.token == Token::End { Ok(field) } else { Err(hint(parser.unexpected("the end"))) }
}

/// Every level yields an [`Operand`], with tests wrapped in `Truth`, since only what follows a
/// parenthesis tells whether it held a test or a sum.
struct Parser<'a> {
    source: &'a str,
    lexer: Lexer<'a>,
    token: Token<'a>,
    span: Range<usize>,
    previous_end: usize,
    depth: usize,
    allowance: &'a Allowance,
}

fn truth(test: Expr) -> Operand {
    Operand::Truth(Box::new(test))
}

fn as_test(operand: Operand, span: Range<usize>) -> Parsed<Expr> {
    match operand {
        Operand::Truth(test) => Ok(*test),
        Operand::Constant(Constant::Bool(truth)) => Ok(Expr::Constant(truth)),
        Operand::Field(_) => Ok(Expr::Test(operand, Test::Compare(Comparison::Equal, Constant::Bool(true)))),
        _ => Err(ExprError::new("this is a value, not a test", span).hint("compare it with something")),
    }
}

fn comparison(left: Operand, comparison: Comparison, right: Operand) -> Expr {
    match (left, right) {
        (Operand::Null, other) | (other, Operand::Null) if comparison == Comparison::Equal => {
            Expr::Not(Box::new(Expr::Exists(other)))
        }
        (left, Operand::Constant(right)) => Expr::Test(left, Test::Compare(comparison, right)),
        (Operand::Constant(left), right) => Expr::Test(right, Test::Compare(comparison.mirrored(), left)),
        (left, right) => Expr::Compare(Box::new((left, comparison, right))),
    }
}

/// IPv4 addresses in IPv6 clothing count as IPv4, so their networks must too.
fn canonical_network(network: IpNet) -> IpNet {
    let address = network.addr().to_canonical();
    let prefix = network.prefix_len().checked_sub(96).filter(|_| address != network.addr());
    prefix.and_then(|prefix| IpNet::new(address, prefix).ok()).unwrap_or(network)
}

impl<'a> Parser<'a> {
    fn new(source: &'a str, allowance: &'a Allowance) -> Parsed<Self> {
        let mut lexer = Lexer::new(source);
        let (token, span) = lexer.next()?;
        Ok(Self { source, lexer, token, span, previous_end: 0, depth: 0, allowance })
    }

    fn advance(&mut self) -> Parsed<Token<'a>> {
        let (token, span) = self.lexer.next()?;
        self.previous_end = std::mem::replace(&mut self.span, span).end;
        Ok(std::mem::replace(&mut self.token, token))
    }

    /// Whether the next token is this symbol or keyword.
    fn is(&self, wanted: &str) -> bool {
        matches!(self.token, Token::Symbol(found) | Token::Word(found) if found.eq_ignore_ascii_case(wanted))
    }

    fn eat(&mut self, wanted: &str) -> Parsed<bool> {
        Ok(self.is(wanted) && self.advance().map(|_| true)?)
    }

    fn unexpected(&self, wanted: &str) -> ExprError {
        let found = match self.token {
            Token::End => "the end".to_owned(),
            _ => format!("`{}`", text::excerpt(self.source[self.span.clone()].as_bytes())),
        };
        ExprError::new(format!("expected {wanted}, found {found}"), self.span.clone())
    }

    fn unexpected_after_operand(&self, wanted: &str) -> ExprError {
        let error = self.unexpected(wanted);
        match self.token {
            Token::Word(word) => match likely(word, TEXT_TESTS.into_iter().chain(RESERVED)) {
                Some(keyword) if keyword != word => error.hint(format!("did you mean `{keyword}`?")),
                _ => error,
            },
            Token::Symbol("<" | "<=" | ">" | ">=" | "==" | "!=") => error.hint("join two comparisons with `and`"),
            Token::Symbol("[") => error.hint("an index is a whole number from 0, directly after its field"),
            _ => error,
        }
    }

    fn close(&mut self, bracket: &str) -> Parsed<()> {
        if self.eat(bracket)? { Ok(()) } else { Err(self.unexpected_after_operand(&format!("`{bracket}`"))) }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            let message = format!("the expression is nested deeper than {MAX_DEPTH} levels");
            return Err(ExprError::new(message, self.span.clone()).of(Mistake::TooDeep));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Terms joined by `keyword`, which is `or` or `and`.
    fn junction(&mut self, keyword: &str) -> Parsed<Operand> {
        let mut terms = Vec::new();
        loop {
            let start = self.span.start;
            let term = if keyword == "or" { self.junction("and")? } else { self.negation()? };
            if terms.is_empty() && !self.is(keyword) {
                return Ok(term);
            }
            terms.push(as_test(term, start..self.previous_end)?);
            if !self.eat(keyword)? {
                return Ok(truth(if keyword == "or" { Expr::any(terms) } else { Expr::all(terms) }));
            }
        }
    }

    fn negation(&mut self) -> Parsed<Operand> {
        if !self.eat("not")? {
            return self.test();
        }
        let start = self.span.start;
        let inner = self.nested(Self::negation)?;
        Ok(truth(Expr::Not(Box::new(as_test(inner, start..self.previous_end)?))))
    }

    fn test(&mut self) -> Parsed<Operand> {
        let left = self.arithmetic(0)?;
        if let Some(&(_, operator)) = COMPARISONS.iter().find(|(symbol, _)| self.is(symbol)) {
            self.advance()?;
            return Ok(truth(comparison(left, operator, self.arithmetic(0)?)));
        }
        if self.eat("!=")? {
            return Ok(truth(match comparison(left, Comparison::Equal, self.arithmetic(0)?) {
                Expr::Not(exists) => *exists,
                equal => Expr::Unlike(Box::new(equal)),
            }));
        }
        let negated = self.eat("not")?;
        let test = if self.eat("in")? {
            self.set()?
        } else if let Some(name) = TEXT_TESTS.into_iter().find(|name| self.is(name)) {
            self.advance()?;
            self.text_test(name)?
        } else if negated {
            return Err(self.unexpected_after_operand("`in` or a text test after `not`"));
        } else {
            return Ok(left);
        };
        let test = Expr::Test(left, test);
        Ok(truth(if negated { Expr::Unlike(Box::new(test)) } else { test }))
    }

    fn set(&mut self) -> Parsed<Test> {
        if self.eat("cidr")? {
            let mut networks = IpNet::aggregate(&self.list(Self::network)?);
            networks.sort_by_key(IpNet::network);
            return Ok(Test::InNetworks(networks.into()));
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

    fn network(&mut self) -> Parsed<IpNet> {
        let (text, span) = self.string()?;
        let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network
            .map(canonical_network)
            .map_err(|_| ExprError::new("not a network", span).hint(r#"write it like "10.0.0.0/8" or "fd00::/8""#))
    }

    fn text_test(&mut self, name: &str) -> Parsed<Test> {
        let pattern = |parser: &mut Self| {
            let (text, span) = parser.string()?;
            let compiled = match name {
                "contains" => Ok(Pattern::contains(&text)),
                "starts_with" => Ok(Pattern::StartsWith(text.as_bytes().into())),
                "ends_with" => Ok(Pattern::EndsWith(text.as_bytes().into())),
                "under" => Ok(Pattern::Under(text.as_bytes().into())),
                "like" => Pattern::like(&text, parser.allowance),
                _ => Pattern::regex(&text, parser.allowance),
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

    fn arithmetic(&mut self, level: usize) -> Parsed<Operand> {
        let Some(operators) = PRECEDENCE.get(level) else {
            return self.signed();
        };
        let first = self.arithmetic(level + 1)?;
        let mut rest = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.is(symbol)) {
            self.advance()?;
            rest.push((operator, self.arithmetic(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Operand::Arithmetic(Box::new(first), rest.into()) })
    }

    fn signed(&mut self) -> Parsed<Operand> {
        if !self.eat("-")? {
            return self.primary();
        }
        let number = |number| Operand::Constant(Constant::Number(number));
        Ok(match self.nested(Self::signed)? {
            Operand::Constant(Constant::Number(Number::Float(float))) => number(Number::from_f64(-float)),
            Operand::Constant(Constant::Number(whole)) => number(Number::from_i128(-whole.integer().unwrap_or(0))),
            other => Operand::Arithmetic(Box::new(number(Number::Integer(0))), [(Arithmetic::Subtract, other)].into()),
        })
    }

    fn primary(&mut self) -> Parsed<Operand> {
        if self.is("(") {
            return self.parenthesised();
        }
        if self.is("[") {
            return Err(self.unexpected("a value").hint("test against a list with `in`"));
        }
        if let Some(word) = RESERVED.iter().find(|word| matches!(self.token, Token::Word(_)) && self.is(word)) {
            return Err(self.unexpected("a value").hint(format!("put a field named `{word}` in backticks")));
        }
        if matches!(self.token, Token::Symbol(_) | Token::End) {
            return Err(self.unexpected("a value"));
        }
        let span = self.span.clone();
        Ok(match self.advance()? {
            Token::Number(number) => Operand::Constant(Constant::Number(number)),
            Token::Text(text) => Operand::Constant(Constant::Text(text.as_bytes().into())),
            Token::Field(field) => Operand::Field(field),
            Token::Word(name) if self.is("(") => self.call(name, span)?,
            Token::Word(word) if word.eq_ignore_ascii_case("true") => Operand::Constant(Constant::Bool(true)),
            Token::Word(word) if word.eq_ignore_ascii_case("false") => Operand::Constant(Constant::Bool(false)),
            Token::Word(word) if !word.eq_ignore_ascii_case("null") => Operand::Field(Field::Event(Path::key(word))),
            _ => Operand::Null,
        })
    }

    fn parenthesised(&mut self) -> Parsed<Operand> {
        self.nested(|parser| {
            parser.advance()?;
            let inner = parser.junction("or")?;
            parser.close(")")?;
            Ok(inner)
        })
    }

    fn call(&mut self, name: &str, span: Range<usize>) -> Parsed<Operand> {
        if name.eq_ignore_ascii_case("exists") {
            return Ok(truth(Expr::Exists(self.parenthesised()?)));
        }
        if let Some(&(_, function)) = Function::BY_NAME.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            return Ok(Operand::Call(function, Box::new(self.parenthesised()?)));
        }
        let hint = if TEXT_TESTS.contains(&name) {
            format!(r#"write `field {name} "text"`"#)
        } else {
            let names: Vec<&str> = Function::BY_NAME.iter().map(|known| known.0).chain(["exists"]).collect();
            format!("the functions are {}", names.join(", "))
        };
        Err(ExprError::new(format!("unknown function `{}`", text::excerpt(name.as_bytes())), span).hint(hint))
    }
}
