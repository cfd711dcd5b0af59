//! Questions about all the parts of an expression.

use super::functions::Function;
use super::{Constant, Expr, Field, Operand, Pattern, Test};

#[derive(Clone, Copy)]
enum Part<'a> {
    Expr(&'a Expr),
    Operand(&'a Operand),
}

impl<'a> Part<'a> {
    /// Shows `visit` this part and every one inside it.
    fn walk(self, visit: &mut impl FnMut(Self)) {
        visit(self);
        match self {
            Self::Expr(Expr::Constant(_)) | Self::Operand(Operand::Null | Operand::Constant(_) | Operand::Field(_)) => {
            }
            Self::Expr(Expr::And(terms) | Expr::Or(terms)) => {
                terms.iter().for_each(|term| Self::Expr(term).walk(visit))
            }
            Self::Expr(Expr::Not(inner) | Expr::Unlike(inner)) | Self::Operand(Operand::Truth(inner)) => {
                Self::Expr(inner).walk(visit)
            }
            Self::Expr(Expr::Exists(operand) | Expr::Test(operand, _)) => Self::Operand(operand).walk(visit),
            Self::Expr(Expr::Compare(sides)) => {
                [&sides.0, &sides.2].iter().for_each(|side| Self::Operand(side).walk(visit))
            }
            Self::Operand(Operand::Call(_, argument)) => Self::Operand(argument).walk(visit),
            Self::Operand(Operand::Arithmetic(first, rest)) => {
                Self::Operand(first).walk(visit);
                rest.iter().for_each(|(_, operand)| Self::Operand(operand).walk(visit));
            }
        }
    }

    fn fields(self) -> Vec<&'a Field> {
        let mut fields = Vec::new();
        self.walk(&mut |part| {
            if let Self::Operand(Operand::Field(field)) = part {
                fields.push(field);
            }
        });
        fields
    }

    fn footprint_bytes(self) -> usize {
        const ALLOCATION: usize = 32;
        let literal = |constant: &Constant| match constant {
            Constant::Text(text) if text.spilled() => ALLOCATION + text.len(),
            _ => 0,
        };
        let mut bytes = 0;
        self.walk(&mut |part| {
            bytes += match part {
                Self::Expr(Expr::Test(_, test)) => {
                    size_of::<Expr>()
                        + match test {
                            Test::Compare(_, constant) => literal(constant),
                            Test::In(set) => set.iter().map(|member| size_of::<Constant>() + literal(member)).sum(),
                            Test::InNetworks(networks) => size_of_val(&**networks),
                            Test::InList(name) => 2 * (ALLOCATION + name.len()),
                            Test::Text(patterns) => patterns.iter().map(Pattern::footprint_bytes).sum(),
                        }
                }
                Self::Expr(_) => size_of::<Expr>(),
                Self::Operand(Operand::Field(Field::Event(path))) => ALLOCATION + 2 * path.keys().len(),
                Self::Operand(Operand::Field(Field::Named(named))) => {
                    4 * ALLOCATION + named.path.as_ref().map_or(0, |path| 2 * path.keys().len())
                }
                Self::Operand(Operand::Constant(constant)) => size_of::<Operand>() + literal(constant),
                Self::Operand(_) => size_of::<Operand>(),
            }
        });
        bytes
    }
}

impl Expr {
    pub(crate) fn fields(&self) -> Vec<&Field> {
        Part::Expr(self).fields()
    }

    /// Whether the expression reads a field of which `test` is true.
    pub(crate) fn reads(&self, test: impl Fn(&Field) -> bool) -> bool {
        self.fields().into_iter().any(test)
    }

    pub(crate) fn reads_list(&self) -> bool {
        let mut is_read = false;
        Part::Expr(self).walk(&mut |part| is_read |= matches!(part, Part::Expr(Self::Test(_, Test::InList(_)))));
        is_read
    }

    /// Whether a client, which has only an event's bytes, gets the same result.
    pub(crate) fn reads_only_the_event(&self) -> bool {
        let mut reads_zone = false;
        Part::Expr(self).walk(&mut |part| {
            reads_zone |=
                matches!(part, Part::Operand(Operand::Call(Function::Time | Function::Hour | Function::Weekday, _)));
        });
        !reads_zone && !self.reads_list() && !self.reads(|field| !matches!(field, Field::Event(_)))
    }

    /// Whether it reads no list and no time zone, has no test as a value, and searches for no regex or topic.
    pub(crate) fn is_portable(&self) -> bool {
        let mut is_portable = true;
        Part::Expr(self).walk(&mut |part| {
            is_portable &= match part {
                Part::Expr(Self::Test(_, Test::Text(patterns))) => {
                    !patterns.iter().any(|pattern| matches!(pattern, Pattern::Regex(_) | Pattern::Levels(_)))
                }
                Part::Expr(Self::Test(_, Test::InList(_)))
                | Part::Operand(
                    Operand::Truth(_) | Operand::Call(Function::Time | Function::Hour | Function::Weekday, _),
                ) => false,
                _ => true,
            }
        });
        is_portable
    }

    /// Roughly the memory that the expression takes.
    pub(crate) fn footprint_bytes(&self) -> usize {
        Part::Expr(self).footprint_bytes()
    }
}

impl Operand {
    pub(crate) fn fields(&self) -> Vec<&Field> {
        Part::Operand(self).fields()
    }

    pub(crate) fn footprint_bytes(&self) -> usize {
        size_of::<Self>() + Part::Operand(self).footprint_bytes()
    }
}
