//! Faults in `.jir` text, shown on the lines that have them.

use std::fmt::Display;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use crate::error::Error;

/// A message may quote the text, and so be of any length. The middle of a longer one is left out.
const MOST_MESSAGE_BYTES: usize = 4000;
/// Drawing takes time and memory for each character of a line.
const MOST_LINE_BYTES_DRAWN: usize = 10_000;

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
        let mut message = message.to_string();
        if message.len() > MOST_MESSAGE_BYTES {
            let boundary = |from: usize| (from..).find(|&at| message.is_char_boundary(at)).unwrap_or(from);
            let middle = boundary(MOST_MESSAGE_BYTES * 3 / 4)..boundary(message.len() - MOST_MESSAGE_BYTES / 8);
            message.replace_range(middle, " ... ");
        }
        Self { message, spans }
    }

    pub fn into_error(self, text: &str, file: &str) -> Error {
        let before = &text[..self.spans.first().map_or(0, |span| span.start)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        let title = Level::ERROR.no_name().primary_title(&self.message);
        let group = if self.spans.iter().any(|span| line_bytes(text, span) > MOST_LINE_BYTES_DRAWN) {
            title.element(Origin::path(file).line(line).char_column(column))
        } else {
            // The renderer indexes every line that it is given.
            let start = before.rfind('\n').map_or(0, |newline| newline + 1);
            let end = self.spans.last().map_or(start, |span| span.end);
            let end = text[end..].find('\n').map_or(text.len(), |newline| end + newline);
            let marks =
                self.spans.iter().map(|span| AnnotationKind::Primary.span(span.start - start..span.end - start));
            title.element(Snippet::source(&text[start..end]).line_start(line).path(file).annotations(marks))
        };
        Error::Text { line, column, report: Renderer::plain().render(&[group]) }
    }
}

/// The length of the lines that `span` touches.
fn line_bytes(text: &str, span: &Range<usize>) -> usize {
    let [before, after] = [text[..span.start].rsplit('\n').next(), text[span.end..].split('\n').next()];
    before.map_or(0, str::len) + span.len() + after.map_or(0, str::len)
}
