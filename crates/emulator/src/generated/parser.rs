//! Reads the functions of an MLIR module, in the custom syntax of the upstream dialects.
//!
//! Types are read for their sizes and elements. Whether they agree is for the vendor's compiler to check.

use std::collections::HashMap;

use super::lexer::Tokens;
use super::program::{Index, Kernel, Op, Parameter, Region, Slot};
use super::tile::Element;
use crate::fault::Result;

/// The parser and the interpreter recurse.
const DEEPEST: usize = 32;

#[derive(Clone)]
pub struct Type {
    pub element: Element,
    /// Empty for a scalar.
    pub shape: Vec<Option<usize>>,
    pub is_buffer: bool,
}

pub struct Parser<'a> {
    pub tokens: Tokens<'a>,
    names: HashMap<String, Slot>,
    slots: usize,
    depth: usize,
}

pub fn parse(text: &str) -> Result<Vec<Kernel>> {
    let mut parser = Parser { tokens: Tokens::new(text)?, names: HashMap::new(), slots: 0, depth: 0 };
    let is_wrapped = parser.tokens.accept("module");
    if is_wrapped {
        parser.skip_attributes()?;
        parser.tokens.expect("{")?;
    }
    let mut kernels = vec![parser.kernel()?];
    while parser.tokens.peek() != if is_wrapped { "}" } else { "" } {
        kernels.push(parser.kernel()?);
    }
    Ok(kernels)
}

impl Parser<'_> {
    fn skip_attributes(&mut self) -> Result {
        if self.tokens.accept("attributes") { self.tokens.attributes().map(drop) } else { Ok(()) }
    }

    fn kernel(&mut self) -> Result<Kernel> {
        (self.names, self.slots) = (HashMap::new(), 0);
        self.tokens.expect("func.func")?;
        let name = self.tokens.take()?.trim_start_matches('@').to_owned();
        let (arguments, types): (_, Vec<_>) = self.typed_arguments()?.into_iter().unzip();
        let kind = |ty: Type| if ty.is_buffer { Parameter::Pointer(ty.element) } else { Parameter::Scalar(ty.element) };
        self.skip_attributes()?;
        let body = self.region(arguments)?;
        Ok(Kernel { name, parameters: types.into_iter().map(kind).collect(), body, slots: self.slots })
    }

    /// Items that are separated by commas, between two brackets.
    pub fn list<T>(&mut self, [open, close]: [&str; 2], item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.tokens.expect(open)?;
        let mut items = Vec::new();
        while !self.tokens.accept(close) {
            if !items.is_empty() {
                self.tokens.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn typed_arguments(&mut self) -> Result<Vec<(Slot, Type)>> {
        self.list(["(", ")"], |parser| {
            let slot = parser.definition()?;
            parser.tokens.expect(":")?;
            let ty = parser.ty()?;
            parser.tokens.attributes().map(|_| (slot, ty))
        })
    }

    pub fn new_slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots - 1
    }

    fn define(&mut self, name: String) -> Slot {
        let slot = self.new_slot();
        self.names.insert(name, slot);
        slot
    }

    fn is_at_value(&self) -> bool {
        self.tokens.peek().starts_with('%')
    }

    fn value_name(&mut self) -> Result<String> {
        if self.is_at_value() { self.tokens.take().map(str::to_owned) } else { Err(self.tokens.unexpected("a value")) }
    }

    pub fn definition(&mut self) -> Result<Slot> {
        self.value_name().map(|name| self.define(name))
    }

    pub fn value(&mut self) -> Result<Slot> {
        let slot = self.names.get(self.tokens.peek()).copied();
        let slot = slot.ok_or_else(|| self.tokens.unexpected("a value that is defined"))?;
        self.tokens.take().map(|_| slot)
    }

    /// One value or more, separated by commas.
    pub fn values(&mut self) -> Result<Vec<Slot>> {
        let mut values = vec![self.value()?];
        while self.tokens.accept(",") {
            values.push(self.value()?);
        }
        Ok(values)
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let number = self.tokens.peek().parse().map_err(|_| self.tokens.unexpected("a number"))?;
        self.tokens.take().map(|_| number)
    }

    pub fn indices(&mut self) -> Result<Vec<Index>> {
        self.list(
            ["[", "]"],
            |it| if it.is_at_value() { it.value().map(Index::Of) } else { it.number().map(Index::Fixed) },
        )
    }

    fn ty(&mut self) -> Result<Type> {
        let is_buffer = self.tokens.accept("memref");
        let is_shaped = is_buffer || self.tokens.accept("tensor");
        if is_shaped {
            self.tokens.expect("<")?;
        }
        let (mut rest, mut shape) = (self.tokens.peek(), Vec::new());
        while let Some((size, after)) = rest.split_once('x').filter(|it| it.0 == "?" || it.0.parse::<usize>().is_ok()) {
            shape.push(size.parse().ok());
            rest = after;
        }
        let element = Element::named(rest).ok_or_else(|| self.tokens.unexpected("a type that the emulator has"))?;
        self.tokens.take()?;
        if is_shaped {
            self.tokens.rest_of("<", ">")?;
        }
        Ok(Type { element, shape, is_buffer })
    }

    /// One type, or any number in parentheses.
    pub fn type_group(&mut self) -> Result<Vec<Type>> {
        if self.tokens.peek() == "(" { self.list(["(", ")"], Self::ty) } else { Ok(vec![self.ty()?]) }
    }

    /// The first and the last of the types that end an op.
    pub fn types(&mut self) -> Result<[Type; 2]> {
        self.tokens.attributes()?;
        self.tokens.expect(":")?;
        let mut types = self.type_group()?;
        while [",", "to", "into", "->"].iter().any(|word| self.tokens.accept(word)) {
            types.extend(self.type_group()?);
        }
        let ends = types.first().cloned().zip(types.last().cloned());
        ends.map(Into::into).ok_or_else(|| self.tokens.unexpected("a type"))
    }

    /// `%a, %b:2 =`, if that comes next.
    fn result_names(&mut self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        while self.is_at_value() {
            let name = self.value_name()?;
            match if self.tokens.accept(":") { self.number::<u8>()? } else { 1 } {
                1 => names.push(name),
                count => names.extend((0..count).map(|index| format!("{name}#{index}"))),
            }
            if !self.tokens.accept(",") {
                return self.tokens.expect("=").map(|()| names);
            }
        }
        Ok(names)
    }

    /// A region in braces. A label at its start gives it further arguments.
    pub fn region(&mut self, arguments: Vec<Slot>) -> Result<Region> {
        self.tokens.expect("{")?;
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(self.tokens.fault("the regions are nested too deeply"));
        }
        let mut region = Region { arguments, ..Region::default() };
        if self.tokens.peek().starts_with('^') {
            self.tokens.take()?;
            region.arguments.extend(self.typed_arguments()?.into_iter().map(|(slot, _)| slot));
            self.tokens.expect(":")?;
        }
        while !self.tokens.accept("}") {
            let (line, names) = (self.tokens.line(), self.result_names()?);
            let name = self.tokens.take()?;
            if !matches!(name, "scf.yield" | "linalg.yield" | "return" | "func.return") {
                let (action, operands) = self.op(name)?;
                let results = names.into_iter().map(|name| self.define(name)).collect();
                region.ops.push(Op { line, action, operands, results });
            } else if self.is_at_value() {
                region.yielded = self.values()?;
                self.types()?;
            }
        }
        self.depth -= 1;
        Ok(region)
    }
}
