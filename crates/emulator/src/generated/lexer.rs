//! The tokens of MLIR text, with aliases written out.

use std::collections::HashMap;

use crate::fault::{Fault, Result, fault};

/// Far more than any type needs. Aliases of aliases could otherwise grow without bound.
const LONGEST_ALIAS: usize = 1000;

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    line: usize,
}

pub struct Tokens<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
}

fn token_length(rest: &str) -> usize {
    let mut letters = rest.char_indices();
    let first = letters.next().map_or(' ', |(_, first)| first);
    let is_number = rest.trim_start_matches('-').starts_with(|digit: char| digit.is_ascii_digit());
    let continues = |at: usize, letter: char| {
        let is_exponents_sign = is_number && "+-".contains(letter) && rest[..at].ends_with(['e', 'E']);
        letter.is_alphanumeric() || "_.$#?".contains(letter) || is_exponents_sign
    };
    match first {
        '"' => rest[1..].find('"').map_or(rest.len(), |end| end + 2),
        '-' if rest.starts_with("->") => 2,
        _ if is_number || "%@^!".contains(first) || continues(0, first) => {
            letters.find(|&(at, letter)| !continues(at, letter)).map_or(rest.len(), |(at, _)| at)
        }
        _ => first.len_utf8(),
    }
}

fn split(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let token = rest.get(..token_length(rest)).filter(|_| !rest.starts_with("//"))?;
        rest = &rest[token.len()..];
        Some(token)
    })
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let (mut tokens, mut aliases) = (Vec::new(), HashMap::<_, Vec<&str>>::new());
        for (content, line) in text.lines().zip(1..) {
            let written_out = |word| aliases.get(word).cloned().unwrap_or_else(|| vec![word]);
            match split(content).collect::<Vec<_>>()[..] {
                [name, "=", ref meaning @ ..] if name.starts_with(['!', '#']) => {
                    let meaning: Vec<_> = meaning.iter().copied().flat_map(written_out).collect();
                    if meaning.len() > LONGEST_ALIAS {
                        return Err(fault!(RUNTIME_PARAM_INVALID, "line {line}: the alias {name} is too long"));
                    }
                    aliases.insert(name, meaning);
                }
                ref words => {
                    tokens.extend(words.iter().copied().flat_map(written_out).map(|text| Token { text, line }))
                }
            }
        }
        Ok(Self { tokens, next: 0 })
    }

    /// The next token, which is empty at the end.
    pub fn peek(&self) -> &'a str {
        self.tokens.get(self.next).map_or("", |token| token.text)
    }

    pub fn line(&self) -> usize {
        self.tokens.get(self.next).or(self.tokens.last()).map_or(1, |token| token.line)
    }

    pub fn fault(&self, problem: impl std::fmt::Display) -> Fault {
        fault!(RUNTIME_PARAM_INVALID, "line {}: {problem}", self.line())
    }

    pub fn unexpected(&self, wanted: &str) -> Fault {
        self.fault(format_args!("expected {wanted}, but found {:?}", self.peek()))
    }

    pub fn take(&mut self) -> Result<&'a str> {
        let token = self.peek();
        if token.is_empty() {
            return Err(self.fault("the text ends too early"));
        }
        self.next += 1;
        Ok(token)
    }

    /// Takes the next token if it is `word`.
    pub fn accept(&mut self, word: &str) -> bool {
        let is_next = self.peek() == word;
        self.next += usize::from(is_next);
        is_next
    }

    /// Takes `words`, which are separated by spaces.
    pub fn expect(&mut self, words: &str) -> Result {
        words.split(' ').try_for_each(|word| if self.accept(word) { Ok(()) } else { Err(self.unexpected(word)) })
    }

    /// Takes all up to the `close` that matches an `open` which has been taken, and returns what lies between.
    pub fn rest_of(&mut self, open: &str, close: &str) -> Result<Vec<&'a str>> {
        let (mut inside, mut depth) = (Vec::new(), 1);
        loop {
            let token = self.take()?;
            depth += i32::from(token == open) - i32::from(token == close);
            if depth == 0 {
                return Ok(inside);
            }
            inside.push(token);
        }
    }

    /// The tokens of a dictionary of attributes, if one comes next.
    pub fn attributes(&mut self) -> Result<Vec<&'a str>> {
        if self.accept("{") { self.rest_of("{", "}") } else { Ok(Vec::new()) }
    }
}
