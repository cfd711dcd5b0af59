//! What is wrong with a setting, where, and what to do about it.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::event::text;
use crate::expr::{ExprError, Mistake, likely};

/// Whether an expression or the setting around it is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Setting,
    Expression(Mistake),
}

/// Boxed, so that a `Result` with it stays small.
#[derive(Clone, Debug)]
pub(crate) struct Problem(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    cause: Cause,
    message: String,
    hint: Option<String>,
    span: Range<usize>,
    /// The innermost key that the value belongs to.
    key: Option<&'static str>,
    /// An expression, as decoded from the string at `span`, and the part of it that is at fault.
    expression: Option<(String, Range<usize>)>,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>, span: Range<usize>) -> Self {
        Self(Box::new(Details {
            cause: Cause::Setting,
            message: message.into(),
            hint: None,
            span,
            key: None,
            expression: None,
        }))
    }

    /// `word` is not one of `known`, which are each a `what`.
    pub(crate) fn unknown<'a>(
        what: &str,
        word: &str,
        span: Range<usize>,
        known: impl Iterator<Item = &'a str> + Clone,
    ) -> Self {
        const LISTED: usize = 24;
        let problem = Self::new(format!("unknown {what} `{}`", text::excerpt(word.as_bytes())), span);
        match (likely(word, known.clone()), known.take(LISTED + 1).collect::<Vec<_>>()) {
            (Some(name), _) => problem.hint(format!("did you mean `{name}`?")),
            (None, all) if (1..=LISTED).contains(&all.len()) => {
                problem.hint(format!("expected one of: {}", all.join(", ")))
            }
            _ => problem,
        }
    }

    pub(crate) fn in_expression(error: ExprError, source: &str, span: Range<usize>) -> Self {
        let mut problem = Self::new(error.message, span);
        problem.0.cause = Cause::Expression(error.mistake);
        problem.0.hint = error.hint;
        problem.within(source, error.span)
    }

    /// Narrows the problem to the part `inner` of `expression`, which is the string at its span.
    pub(crate) fn within(mut self, expression: &str, inner: Range<usize>) -> Self {
        self.0.expression = Some((expression.to_owned(), inner));
        self
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub(super) fn under(mut self, key: &'static str) -> Self {
        self.0.key.get_or_insert(key);
        self
    }

    pub(crate) fn cause(&self) -> Cause {
        self.0.cause
    }

    /// For a reply over the wire. A column counts within the expression.
    pub(crate) fn one_line(&self) -> String {
        let Details { message, hint, key, expression, .. } = &*self.0;
        let key = key.map(|key| format!("in `{key}`: ")).unwrap_or_default();
        let column = expression.as_ref().map(|(source, span)| text::column(source.as_bytes(), span.start));
        let column = column.map(|column| format!(" at column {column}")).unwrap_or_default();
        let hint = hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        format!("{key}{message}{column}{hint}")
    }

    /// For a terminal: the line of `source`, the file called `name`, with the fault underlined.
    pub(crate) fn render(&self, name: &str, source: &str) -> String {
        self.render_at(Level::ERROR, name, source)
    }

    pub(crate) fn render_warning(&self, name: &str, source: &str) -> String {
        self.render_at(Level::WARNING, name, source)
    }

    fn render_at(&self, level: Level<'_>, name: &str, source: &str) -> String {
        let span = self.narrowed(source);
        let span = source.floor_char_boundary(span.start)..source.ceil_char_boundary(span.end);
        // Only the lines at fault, or many reports on a long file would each lay out all of it.
        let start = source[..span.start.min(source.trim_end().len())].rfind('\n').map_or(0, |end| end + 1);
        let end = source[span.end..].find('\n').map_or(source.len(), |length| span.end + length + 1);
        let line = memchr::memchr_iter(b'\n', &source.as_bytes()[..start]).count() + 1;
        let (message, hint) = (text::printable(&self.0.message), self.0.hint.as_deref().map(text::printable));
        let annotation = AnnotationKind::Primary.span(span.start - start..span.end - start).label(hint);
        let snippet = Snippet::source(&source[start..end]).line_start(line).path(name).annotation(annotation);
        Renderer::plain().render(&[level.primary_title(message).element(snippet)])
    }

    /// The faulty part of an expression, found again within the string that spells it.
    fn narrowed(&self, source: &str) -> Range<usize> {
        let outer = self.0.span.clone();
        let (Some((expression, inner)), Some(spelling)) = (&self.0.expression, source.get(outer.clone())) else {
            return outer;
        };
        if let Some(at) = spelling.find(expression.as_str()).filter(|_| !expression.is_empty()) {
            return outer.start + at + inner.start..outer.start + at + inner.end;
        }
        if !spelling.starts_with('"') || spelling.starts_with("\"\"\"") {
            return outer;
        }
        // A string on one line, with escapes: each stands for one character.
        let spelled = |offset: usize| {
            expression[..offset].chars().fold(1, |at, _| match spelling.as_bytes().get(at..) {
                Some([b'\\', b'u', ..]) => at + 6,
                Some([b'\\', b'U', ..]) => at + 10,
                Some([b'\\', b'x', ..]) => at + 4,
                Some([b'\\', ..]) => at + 2,
                _ => spelling.ceil_char_boundary(at + 1),
            })
        };
        outer.start + spelled(inner.start)..outer.start + spelled(inner.end)
    }
}
