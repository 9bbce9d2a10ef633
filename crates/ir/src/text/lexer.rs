//! Cuts `.jir` text into tokens.

use std::ops::Range;

use super::report::Fault;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token<'a> {
    /// An op, a keyword, a dtype or a number.
    Word(&'a str),
    /// `%x` or `%"any text"`.
    Name(String),
    Str(String),
    Mark(char),
    /// The end of a statement. Inside brackets a line break is only space.
    Newline,
    End,
}

pub(super) fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.')
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a str,
    position: usize,
    /// How many brackets are open.
    pub depth: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0, depth: 0 }
    }

    pub fn next(&mut self) -> Result<(Token<'a>, Range<usize>), Fault> {
        self.skip_space();
        let start = self.position;
        let token = match self.bump() {
            None => Token::End,
            Some('\n') => Token::Newline,
            Some('"') => Token::Str(self.string(start)?),
            Some('%') if self.rest().starts_with('"') => {
                self.bump();
                Token::Name(self.string(start)?)
            }
            Some('%') if self.rest().starts_with(is_word_char) => Token::Name(self.take_while(is_word_char).into()),
            Some(first) if is_word_char(first) || first == '-' => self.word(start, first),
            Some(mark @ ('(' | '[' | '{')) => {
                self.depth += 1;
                Token::Mark(mark)
            }
            Some(mark @ (')' | ']' | '}')) => {
                self.depth = self.depth.saturating_sub(1);
                Token::Mark(mark)
            }
            Some(mark @ (',' | '=' | ':' | '@')) => Token::Mark(mark),
            Some(other) => return Err(Fault::new(start..self.position, format_args!("unexpected {other:?}"))),
        };
        Ok((token, start..self.position))
    }

    fn skip_space(&mut self) {
        let in_brackets = self.depth > 0;
        loop {
            self.take_while(|c| c.is_whitespace() && (in_brackets || c != '\n'));
            if !self.rest().starts_with('#') {
                return;
            }
            self.take_while(|c| c != '\n');
        }
    }

    fn word(&mut self, start: usize, first: char) -> Token<'a> {
        self.take_while(is_word_char);
        let is_number = first.is_ascii_digit() || matches!(first, '-' | '.');
        if is_number && self.text[..self.position].ends_with(['e', 'E']) && self.rest().starts_with(['-', '+']) {
            self.bump();
            self.take_while(is_word_char);
        }
        Token::Word(&self.text[start..self.position])
    }

    fn string(&mut self, start: usize) -> Result<String, Fault> {
        let mut content = String::new();
        loop {
            content.push(match self.bump() {
                Some('"') => return Ok(content),
                Some('\\') => match self.bump() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some(same @ ('"' | '\\')) => same,
                    _ => return Err(Fault::new(start..self.position, r#"the escapes are \n, \r, \" and \\"#)),
                },
                Some('\n') | None => return Err(Fault::new(start..start + 1, "this string does not end on its line")),
                Some(c) => c,
            });
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    fn bump(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.position += c.len_utf8())
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }
}
