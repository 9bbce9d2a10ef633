//! One quick look through `.jir` text before anything is built.

use std::collections::BTreeSet;
use std::ops::Range;

use super::lexer::{Lexer, Token};
use super::report::Fault;
use crate::op::Op;

/// The most statements in a text. A training step of a transformer has some 10,000.
const MAX_STATEMENTS: usize = 500_000;
/// The most items in all the lists of one statement, beside the elements of literals.
const MAX_ITEMS: usize = 500_000;

const MOST_LINES_SHOWN: usize = 50;

/// Refuses text that is past a limit before it takes any memory, and reports every unknown op at once, which building
/// cannot: nothing after the first one has a type.
pub(super) fn survey(text: &str) -> Result<(), Fault> {
    if let Some(position) = text.bytes().take(2).position(|byte| byte == 0) {
        return Err(Fault::new(position..position + 1, "this is not UTF-8 text: it holds a NUL, as UTF-16 does"));
    }
    let (mut lexer, mut size) = (Lexer::new(text), Size::default());
    let (mut names, mut spans) = (BTreeSet::new(), Vec::new());
    // Whether the statement so far is a list of names, and whether that list has met its `=`.
    let (mut in_names, mut at_op) = (true, false);
    while let Ok((token, span)) = lexer.next() {
        size.count(&token, &span)?;
        match token {
            Token::End => break,
            Token::Word(op) if at_op && Op::find(op).is_err() => {
                names.insert(op);
                spans.extend((spans.len() < MOST_LINES_SHOWN).then_some(span));
            }
            _ => {}
        }
        at_op = in_names && token == Token::Mark('=');
        in_names = token == Token::Newline
            || in_names && matches!(token, Token::Name(_) | Token::Word("_") | Token::Mark(','));
    }
    if names.is_empty() {
        return Ok(());
    }
    let plural = if names.len() > 1 { "s" } else { "" };
    Err(Fault::in_several_places(
        spans,
        format_args!("unsupported op{plural} `{}`", Vec::from_iter(names).join("`, `")),
    ))
}

#[derive(Default)]
struct Size {
    statements: usize,
    commas: usize,
    in_statement: bool,
    in_literal: bool,
}

impl Size {
    fn count(&mut self, token: &Token<'_>, span: &Range<usize>) -> Result<(), Fault> {
        self.statements += usize::from(!self.in_statement && !matches!(token, Token::Newline | Token::End));
        self.in_statement = *token != Token::Newline;
        match token {
            Token::Newline => self.commas = 0,
            Token::Mark(brace @ ('{' | '}')) => self.in_literal = *brace == '{',
            Token::Mark(',') if !self.in_literal => self.commas += 1,
            _ => {}
        }
        let fault = if self.statements > MAX_STATEMENTS {
            format!("this graph is past the limit of {MAX_STATEMENTS} statements")
        } else if self.commas >= MAX_ITEMS {
            format!("this statement is past the limit of {MAX_ITEMS} names, arguments and sizes")
        } else {
            return Ok(());
        };
        Err(Fault::new(span.clone(), fault))
    }
}
