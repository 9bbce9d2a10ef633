//! Reads `.jir` text into a graph. Only a group's body nests, and only once.

use std::ops::Range;
use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::JIR_VERSION;
use super::lexer::{Lexer, Token};
use super::report::Fault;
use super::survey::survey;
use crate::arg::{Arg, Args, Scalar};
use crate::builder::Builder;
use crate::call::Call;
use crate::error::Error;
use crate::graph::{Graph, Output, Stage, Value, Values};
use crate::literal::Literal;
use crate::op::{Dialect, Op};
use crate::origin::Origin;
use crate::types::{DType, Format, Padding, TensorType, Types};
use crate::verify;

/// The most nodes that the statements of a text may expand to.
const MAX_NODES: usize = 1_000_000;

type Parsed<T> = Result<T, Fault>;
/// A parameter's name, and where its argument was written.
type ArgSpan<'a> = (&'a str, Range<usize>);

impl Graph {
    /// Reads `.jir` text. `file` is what errors and source lines call it.
    pub fn parse(text: &str, file: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let parsed = survey(&text).and_then(|()| Parser::new(&text, file)?.graph());
        parsed.map_err(|fault| fault.into_error(&text, file))
    }
}

impl FromStr for Graph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text, "<text>")
    }
}

/// Reads the default of a parameter in a signature.
pub(crate) fn parse_default(text: &str) -> Option<Arg> {
    Parser::new(text, "").and_then(|mut parser| parser.arg()).ok()
}

struct Parser<'a> {
    text: &'a str,
    file: &'a str,
    lexer: Lexer<'a>,
    token: Token<'a>,
    span: Range<usize>,
    line: usize,
    builder: Builder,
    values: FxHashMap<String, Value>,
    is_in_body: bool,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, file: &'a str) -> Parsed<Self> {
        let mut lexer = Lexer::new(text);
        let (token, span) = lexer.next()?;
        let (builder, values) = (Builder::new(), FxHashMap::default());
        Ok(Self { text, file, lexer, token, span, line: 1, builder, values, is_in_body: false })
    }

    fn graph(mut self) -> Parsed<Graph> {
        while self.eat(&Token::Newline)? {}
        self.version()?;
        while self.token != Token::End {
            self.expect(&Token::Newline, "the end of the line")?;
            self.statement()?;
        }
        Ok(self.builder.finish())
    }

    fn version(&mut self) -> Parsed<()> {
        self.expect(&Token::Word("jir"), "the line `jir 1`, which starts a graph")?;
        let span = self.span.clone();
        match self.word("a version", |word| word.parse::<i64>().ok())? {
            1..=JIR_VERSION => Ok(()),
            other => {
                Err(Fault::new(span, format_args!("this is jir {other}, and this Jumar reads up to jir {JIR_VERSION}")))
            }
        }
    }

    fn statement(&mut self) -> Parsed<()> {
        match self.token {
            Token::Newline | Token::End => Ok(()),
            Token::Name(_) | Token::Word("_") => self.node(),
            Token::Word("output") => {
                self.advance()?;
                self.separated(Self::output).map(drop)
            }
            _ => {
                let labelled = |word: &str| Stage::ALL.iter().copied().find(|stage| stage.name() == word);
                let stage = self.word("`%name = op(...)`, `output` or a stage such as `backward:`", labelled)?;
                self.builder.set_stage(stage);
                self.expect_mark(':')
            }
        }
    }

    fn node(&mut self) -> Parsed<()> {
        let line = self.line;
        let names = self.separated(Self::new_name)?;
        self.expect_mark('=')?;
        let op_span = self.span.clone();
        let op = self.word("an op", |word| Op::find(word).ok())?;
        let (args, arg_spans) = self.args(op)?;
        let types = if self.eat(&Token::Mark(':'))? { Some(self.separated(Self::ty)?.into()) } else { None };

        let mut origin = Origin::with_names(names.iter().map(|(name, _)| name.clone()).collect());
        if self.eat(&Token::Word("recomputed"))? {
            origin = origin.recomputed();
        }
        origin = if self.eat(&Token::Word("at"))? {
            origin.at(self.string()?)
        } else {
            origin.at_text_line(self.file, line)
        };
        if self.eat(&Token::Word("in"))? {
            origin = origin.in_module(self.string()?);
        }
        self.builder.set_origin(origin.clone());

        let blame =
            |span, fault: &dyn std::fmt::Display| Fault::new(span, format_args!("%{} = {op}: {fault}", origin.name()));
        let results = self.build(op, args, types).map_err(|fault| {
            let argument = if let Error::Argument { name, .. } = fault.cause() { name.as_str() } else { "" };
            let given = arg_spans.iter().rfind(|(name, _)| *name == argument);
            blame(given.map_or(op_span.clone(), |(_, span)| span.clone()), fault.cause())
        })?;
        if self.builder.node_count() > MAX_NODES {
            return Err(blame(op_span, &format_args!("takes the graph past the limit of {MAX_NODES} nodes")));
        }
        if results.len() != names.len() {
            let (results, names) = (results.len(), names.len());
            return Err(blame(op_span, &format_args!("needs {results} names, not {names}; `_` skips a result")));
        }
        for ((name, span), result) in names.into_iter().zip(results) {
            if !name.is_empty() && self.values.insert(name.clone(), result).is_some() {
                return Err(Fault::new(span, format_args!("%{name} is defined twice")));
            }
        }
        Ok(())
    }

    fn build(&mut self, op: Op, args: Args, stated: Option<Types>) -> Result<Values, Error> {
        let call = Call::new(op, args)?;
        match stated {
            Some(stated) if op.dialect() != Dialect::Aten => self.builder.emit(call, stated),
            Some(stated) => {
                let results = self.builder.apply(call)?;
                let inferred: Types =
                    results.iter().map(|&value| self.builder.ty(value).with_format(Format::Plain)).collect();
                verify::same_types(&stated, &inferred).map(|()| results)
            }
            None => self.builder.apply(call),
        }
    }

    fn output(&mut self) -> Parsed<()> {
        let span = self.span.clone();
        let name = match self.token.clone() {
            Token::Name(name) => name,
            Token::Word(name) => self.advance().and_then(|()| self.expect_mark('=')).map(|()| name.to_owned())?,
            _ => self.string().and_then(|name| self.expect_mark('=').map(|()| name))?,
        };
        let mut output = Output::new(name, self.value()?).in_format(self.format()?);
        if self.eat(&Token::Word("updates"))? {
            output = output.updating(self.value()?);
        }
        self.builder.output(output).map_err(|fault| Fault::new(span, fault))
    }

    fn args(&mut self, op: Op) -> Parsed<(Args, Vec<ArgSpan<'a>>)> {
        let (mut args, mut spans) = (Args::default(), Vec::new());
        if self.eat(&Token::Mark('('))? {
            self.delimited(')', |parser| {
                let start = parser.span.clone();
                match parser.token {
                    Token::Word(name) if parser.lexer.clone().next()?.0 == Token::Mark('=') => {
                        parser.advance().and_then(|()| parser.advance())?;
                        args.named.push((name.to_owned().into(), parser.arg()?));
                        spans.push((name, start.start..parser.span.start));
                    }
                    _ if !args.named.is_empty() => {
                        return Err(Fault::new(start, "after a named argument, name the rest"));
                    }
                    _ => {
                        let name = op.params().get(args.positional.len()).map_or("", |param| param.name);
                        args.positional.push(parser.arg()?);
                        spans.push((name, start.start..parser.span.start));
                    }
                }
                Ok(())
            })?;
        }
        Ok((args, spans))
    }

    fn arg(&mut self) -> Parsed<Arg> {
        let span = self.span.clone();
        match self.token {
            Token::Word(word) if DType::from_name(word).is_some() => {
                if self.lexer.clone().next()?.0 != Token::Mark('[') {
                    return self.word("a dtype", DType::from_name).map(Arg::from);
                }
                let TensorType { dtype, shape, .. } = self.ty()?;
                self.expect_mark('{')?;
                let elements = self.delimited('}', Self::scalar)?;
                Literal::new(dtype, shape, elements).map(Arg::from).map_err(|fault| Fault::new(span, fault))
            }
            Token::Mark('[') => {
                self.advance()?;
                let items = self.delimited(']', Self::item)?;
                list(&items).ok_or_else(|| Fault::new(span, "a list holds tensors or numbers, not both"))
            }
            Token::Mark('{') if !self.is_in_body => self.body(),
            Token::Str(_) => Ok(self.string()?.as_str().into()),
            _ => self.item(),
        }
    }

    /// Statements between braces, with names of their own.
    fn body(&mut self) -> Parsed<Arg> {
        let (span, depth) = (self.span.clone(), std::mem::take(&mut self.lexer.depth));
        let outer = (std::mem::take(&mut self.builder), std::mem::take(&mut self.values));
        self.is_in_body = true;
        self.advance()?;
        while self.token != Token::Mark('}') {
            self.statement()?;
            self.expect(&Token::Newline, "the end of the line, and later `}`")?;
        }
        let graph = std::mem::replace(&mut self.builder, outer.0).finish();
        (self.values, self.lexer.depth, self.is_in_body) = (outer.1, depth - 1, false);
        self.advance()?;
        crate::Body::new(graph).map(Arg::Body).map_err(|fault| Fault::new(span, fault))
    }

    /// What a list may hold.
    fn item(&mut self) -> Parsed<Arg> {
        match self.token {
            Token::Name(_) => self.value().map(Arg::from),
            Token::Word("none" | "None") => self.advance().map(|()| Arg::None),
            _ => self.scalar().map(Arg::from),
        }
    }

    fn scalar(&mut self) -> Parsed<Scalar> {
        self.word("a value", |word| match word {
            "true" | "True" => Some(true.into()),
            "false" | "False" => Some(false.into()),
            _ => word.parse::<i64>().map(Scalar::from).or_else(|_| word.parse::<f64>().map(Scalar::from)).ok(),
        })
    }

    fn ty(&mut self) -> Parsed<TensorType> {
        let dtype = self.word("a dtype: f16, bf16, f32, i32, i64, bool or u8", DType::from_name)?;
        self.expect_mark('[')?;
        let shape = self.delimited(']', |parser| parser.word("a size", |word| word.parse::<i64>().ok()))?;
        let mut ty = TensorType::new(dtype, shape).with_format(self.format()?);
        if ty.format != Format::Plain && self.eat(&Token::Mark('('))? {
            let named = |word: &str| Padding::ALL.into_iter().find(|padding| padding.name() == word);
            ty.padding = self.word("`zero`, `finite` or `junk`", named)?;
            self.expect_mark(')')?;
        }
        Ok(ty)
    }

    fn format(&mut self) -> Parsed<Format> {
        if self.eat(&Token::Mark('@'))? {
            self.word("a format, such as NC1HWC0", Format::from_name)
        } else {
            Ok(Format::Plain)
        }
    }

    fn value(&mut self) -> Parsed<Value> {
        let Token::Name(name) = &self.token else { return Err(self.unexpected("a value such as `%x`")) };
        let undefined = || Fault::new(self.span.clone(), format_args!("%{name} is not defined above this line"));
        let value = *self.values.get(name).ok_or_else(undefined)?;
        self.advance().map(|()| value)
    }

    /// The name of a result, which is empty for `_`.
    fn new_name(&mut self) -> Parsed<(String, Range<usize>)> {
        let name = match &self.token {
            Token::Name(name) if !name.is_empty() => name.clone(),
            Token::Word("_") => String::new(),
            _ => return Err(self.unexpected("a name such as `%x`")),
        };
        let span = self.span.clone();
        self.advance().map(|()| (name, span))
    }

    fn string(&mut self) -> Parsed<String> {
        let Token::Str(content) = self.token.clone() else { return Err(self.unexpected("a string")) };
        self.advance().map(|()| content)
    }

    fn word<T>(&mut self, expected: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Parsed<T> {
        let meaning = if let Token::Word(word) = self.token { read(word) } else { None };
        let meaning = meaning.ok_or_else(|| self.unexpected(expected))?;
        self.advance().map(|()| meaning)
    }

    /// One or more items with commas between.
    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(&Token::Mark(','))? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items up to `close`, with commas between and perhaps after.
    fn delimited<T>(&mut self, close: char, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(&Token::Mark(close))? {
            items.push(item(self)?);
            if !self.eat(&Token::Mark(','))? && self.token != Token::Mark(close) {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn expect_mark(&mut self, mark: char) -> Parsed<()> {
        if self.eat(&Token::Mark(mark))? { Ok(()) } else { Err(self.unexpected(&format!("`{mark}`"))) }
    }

    fn expect(&mut self, token: &Token, expected: &str) -> Parsed<()> {
        if self.eat(token)? { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn eat(&mut self, token: &Token) -> Parsed<bool> {
        if self.token == *token { self.advance().map(|()| true) } else { Ok(false) }
    }

    fn advance(&mut self) -> Parsed<()> {
        let passed = self.span.start;
        (self.token, self.span) = self.lexer.next()?;
        self.line += self.text[passed..self.span.start].matches('\n').count();
        Ok(())
    }

    fn unexpected(&self, expected: &str) -> Fault {
        let found = match self.token {
            Token::Newline => "the end of the line".to_owned(),
            Token::End => "the end of the file".to_owned(),
            _ => format!("`{}`", &self.text[self.span.clone()]),
        };
        let span = if self.token == Token::Newline { self.span.start..self.span.start } else { self.span.clone() };
        Fault::new(span, format_args!("expected {expected}, found {found}"))
    }
}

fn list(items: &[Arg]) -> Option<Arg> {
    let int = |item: &Arg| if let Arg::Scalar(Scalar::Int(int)) = item { Some(*int) } else { None };
    let tensor = |item: &Arg| if *item == Arg::None { Some(None) } else { item.as_value().map(Some) };
    (items.iter().map(int).collect::<Option<_>>().map(Arg::Ints))
        .or_else(|| items.iter().map(Arg::as_scalar).collect::<Option<_>>().map(Arg::Scalars))
        .or_else(|| items.iter().map(tensor).collect::<Option<_>>().map(Arg::Values))
}
