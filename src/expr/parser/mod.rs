//! Parses expressions by recursive descent.

mod literals;
mod names;

use std::ops::Range;

use super::functions::Arithmetic;
use super::lexer::{Lexer, Token};
use super::{Bindings, Comparison, Constant, Expr, ExprError, Field, Mistake, Operand, Test, Vocabulary, likely};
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

/// One test within an expression, or a `not` around some, with its place in the source.
#[derive(Clone, Debug)]
pub(crate) struct Clause {
    pub(crate) span: Range<usize>,
    pub(crate) test: Expr,
    /// Its sides, as written.
    pub(crate) operands: Vec<(Range<usize>, Operand)>,
}

/// Parses a test.
pub(crate) fn parse(source: &str, vocabulary: &Vocabulary<'_>, bindings: Bindings<'_>) -> Parsed<Expr> {
    Parser::new(source, 0, vocabulary, bindings)?.whole_test()
}

/// Parses a test, and also returns its clauses, each after those inside it.
pub(crate) fn dissect(
    source: &str,
    vocabulary: &Vocabulary<'_>,
    bindings: Bindings<'_>,
) -> Parsed<(Expr, Vec<Clause>)> {
    let mut parser = Parser { clauses: Some(Vec::new()), ..Parser::new(source, 0, vocabulary, bindings)? };
    let test = parser.whole_test()?;
    let mut clauses = parser.clauses.unwrap_or_default();
    clauses.sort_by_key(|clause| clause.span.end);
    Ok((test, clauses))
}

/// Parses anything that has a value. A test's is true or false.
pub(crate) fn parse_value(source: &str, vocabulary: &Vocabulary<'_>) -> Parsed<Operand> {
    Parser::new(source, 0, vocabulary, Bindings::default())?.whole()
}

/// Parses the value that begins at `start` and ends at a `}`. Also returns the place after that.
pub(super) fn parse_embedded(
    source: &str,
    start: usize,
    vocabulary: &Vocabulary<'_>,
    bindings: Bindings<'_>,
) -> Parsed<(Operand, usize)> {
    let parse = || {
        let mut parser = Parser::new(source, start, vocabulary, bindings)?;
        let value = parser.junction("or")?;
        if parser.is("}") { Ok((value, parser.span.end)) } else { Err(parser.unexpected_after_operand("`}`")) }
    };
    // Text that was meant as JSON, or that has no closing brace, is more likely no expression at all.
    let is_likely_text = source[start..].trim_start().starts_with(['"', '}']) || !source[start..].contains('}');
    parse().map_err(|error| if is_likely_text { error.hint("write `{{` for a brace") } else { error })
}

/// Parses the name of one field. Here a keyword is a field too.
pub(crate) fn parse_field(source: &str) -> Parsed<Field> {
    let hint = |error: ExprError| error.hint("name one field; put a key with unusual characters in backticks");
    let vocabulary = Vocabulary::new(usize::MAX, None);
    let mut parser = Parser::new(source, 0, &vocabulary, Bindings::default()).map_err(hint)?;
    let field = match &parser.token {
        Token::Word(key) => Field::Event(Path::key(key)),
        Token::Path(path) => Field::Event(path.clone()),
        Token::Dollar(name, path) => parser.dollar(name, path.clone(), parser.span.clone())?,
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
    vocabulary: &'a Vocabulary<'a>,
    bindings: Bindings<'a>,
    is_in_aggregate: bool,
    /// Collected only for [`dissect`].
    clauses: Option<Vec<Clause>>,
}

fn truth(test: Expr) -> Operand {
    Operand::Truth(Box::new(test))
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

impl<'a> Parser<'a> {
    fn new(source: &'a str, start: usize, vocabulary: &'a Vocabulary<'a>, bindings: Bindings<'a>) -> Parsed<Self> {
        vocabulary.allowance.check_length(source)?;
        let mut lexer = Lexer::new(source, start);
        let (token, span) = lexer.next()?;
        let (depth, is_in_aggregate, clauses) = Default::default();
        Ok(Self {
            source,
            lexer,
            token,
            span,
            previous_end: start,
            depth,
            vocabulary,
            bindings,
            is_in_aggregate,
            clauses,
        })
    }

    fn whole(&mut self) -> Parsed<Operand> {
        let whole = self.junction("or")?;
        if self.token == Token::End { Ok(whole) } else { Err(self.unexpected_after_operand("`and`, `or` or the end")) }
    }

    fn whole_test(&mut self) -> Parsed<Expr> {
        let start = self.span.start;
        let whole = self.whole()?;
        self.test_from(start, whole)
    }

    /// Takes `operand`, which was parsed from `start` up to here, as a test.
    fn test_from(&mut self, start: usize, operand: Operand) -> Parsed<Expr> {
        let span = start..self.previous_end;
        match operand {
            Operand::Truth(test) => Ok(*test),
            Operand::Constant(Constant::Bool(truth)) => Ok(Expr::Constant(truth)),
            Operand::Field(ref field) if self.can_be_true(field) => {
                let operands = self.side(start, &operand).into_iter().collect();
                let test = Expr::Test(operand, Test::Compare(Comparison::Equal, Constant::Bool(true)));
                Ok(self.clause(start, test, operands))
            }
            _ => Err(ExprError::new("this is a value, not a test", span).hint("compare it with something")),
        }
    }

    /// An operand that was parsed from `start` up to here, if clauses are collected.
    fn side(&self, start: usize, operand: &Operand) -> Option<(Range<usize>, Operand)> {
        self.clauses.as_ref().map(|_| (start..self.previous_end, operand.clone()))
    }

    /// Notes a test that was parsed from `start` up to here.
    fn clause(&mut self, start: usize, test: Expr, operands: Vec<(Range<usize>, Operand)>) -> Expr {
        if let Some(clauses) = &mut self.clauses {
            clauses.push(Clause { span: start..self.previous_end, test: test.clone(), operands });
        }
        test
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
            terms.push(self.test_from(start, term)?);
            if !self.eat(keyword)? {
                return Ok(truth(if keyword == "or" { Expr::any(terms) } else { Expr::all(terms) }));
            }
        }
    }

    fn negation(&mut self) -> Parsed<Operand> {
        let outer_start = self.span.start;
        if !self.eat("not")? {
            return self.test();
        }
        let start = self.span.start;
        let inner = self.nested(Self::negation)?;
        let negated = Expr::Not(Box::new(self.test_from(start, inner)?));
        Ok(truth(self.clause(outer_start, negated, Vec::new())))
    }

    fn test(&mut self) -> Parsed<Operand> {
        let start = self.span.start;
        let left = self.arithmetic(0)?;
        let mut sides = Vec::from_iter(self.side(start, &left));
        let operator = COMPARISONS.iter().find(|(symbol, _)| self.is(symbol)).map(|found| found.1);
        let test = if operator.is_some() || self.is("!=") {
            self.advance()?;
            let right_start = self.span.start;
            let right = self.arithmetic(0)?;
            sides.extend(self.side(right_start, &right));
            match comparison(left, operator.unwrap_or(Comparison::Equal), right) {
                test if operator.is_some() => test,
                Expr::Not(exists) => *exists,
                equal => Expr::Unlike(Box::new(equal)),
            }
        } else {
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
            if negated { Expr::Unlike(Box::new(test)) } else { test }
        };
        Ok(truth(self.clause(start, test, sides)))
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
            Token::Path(path) => Operand::Field(self.field(path)),
            Token::Dollar(name, path) => Operand::Field(self.dollar(name, path, span)?),
            Token::Word(name) if self.is("(") => self.call(name, span)?,
            Token::Word(word) if word.eq_ignore_ascii_case("true") => Operand::Constant(Constant::Bool(true)),
            Token::Word(word) if word.eq_ignore_ascii_case("false") => Operand::Constant(Constant::Bool(false)),
            Token::Word(word) if !word.eq_ignore_ascii_case("null") => Operand::Field(self.field(Path::key(word))),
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
}
