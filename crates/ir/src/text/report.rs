//! Faults in `.jir` text, shown on the lines that have them.

use std::fmt::Display;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::error::Error;

/// A message, and the stretches of text that it is about.
#[derive(Debug)]
pub(super) struct Fault {
    message: String,
    spans: Vec<Range<usize>>,
}

impl Fault {
    pub fn new(span: Range<usize>, message: impl Display) -> Self {
        Self::in_several_places(vec![span], message)
    }

    pub fn in_several_places(spans: Vec<Range<usize>>, message: impl Display) -> Self {
        Self { message: message.to_string(), spans }
    }

    pub fn into_error(self, text: &str, file: &str) -> Error {
        let before = &text[..self.spans.first().map_or(0, |span| span.start)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        let marks = self.spans.into_iter().map(|span| AnnotationKind::Primary.span(span));
        let snippet = Snippet::source(text).path(file).annotations(marks);
        let report = Renderer::plain().render(&[Level::ERROR.no_name().primary_title(&self.message).element(snippet)]);
        Error::Text { line, column, report }
    }
}
