//! What follows the name of each op.

use super::arithmetic::{Arithmetic, rounded};
use super::parser::{Parser, Type};
use super::program::{Action, Index, Op, Region, Slice, Slot};
use super::tile::{Data, Element, Tile, check_room};
use crate::fault::Result;

/// An op's action and its operands.
type Parsed = Result<(Action, Vec<Slot>)>;

/// A hexadecimal number gives the bits, even of a float.
fn integer(word: &str) -> Option<i64> {
    match (word, word.strip_prefix("0x")) {
        ("true" | "false", _) => Some((word == "true").into()),
        (_, Some(digits)) => u64::from_str_radix(digits, 16).ok().map(u64::cast_signed),
        _ => word.parse().ok(),
    }
}

fn literals(words: &[&str], element: Element) -> Option<Data> {
    let float = |word: &&str| match word.starts_with("0x") {
        true => integer(word).map(|bits| element.float_of_bits(bits)),
        false => word.parse().ok(),
    };
    if element.is_float() {
        return Some(rounded(element, words.iter().map(float).collect::<Option<_>>()?));
    }
    let values: Option<Vec<_>> = words.iter().map(|word| integer(word).map(|it| element.wrapped(it))).collect();
    Some(Data::Ints(values?.into()))
}

/// For each map among the attributes, the loop that each axis follows. `None` if one is more than that.
fn loops_of_axes(attributes: &[&str]) -> Option<Vec<Vec<usize>>> {
    let of_map = |map: &[&str]| {
        let mut groups = map.split(|word| *word == "(").skip(1);
        let mut names = || groups.next().map(|it| it.iter().take_while(|it| **it != ")").filter(|it| **it != ","));
        let (loops, axes): (Vec<_>, _) = (names()?.collect(), names()?);
        axes.map(|axis| loops.iter().position(|it| *it == axis)).collect()
    };
    attributes.split(|word| *word == "affine_map").skip(1).map(of_map).collect()
}

impl Parser<'_> {
    pub fn op(&mut self, name: &str) -> Parsed {
        match name {
            "arith.constant" => self.constant(),
            "scf.for" => self.for_loop(),
            "scf.if" => self.branch(),
            "tensor.empty" | "memref.alloc" | "memref.alloca" | "bufferization.alloc_tensor" => {
                let sizes = self.list(["(", ")"], Self::value)?;
                let [_, Type { element, shape, is_buffer }] = self.types()?;
                Ok((Action::Empty { element, shape, is_buffer }, sizes))
            }
            "memref.reinterpret_cast" => self.reinterpretation(),
            "memref.subview" | "tensor.extract_slice" => {
                let whole = self.value()?;
                Ok((Action::Slice(self.slice(1)?), vec![whole]))
            }
            "tensor.insert_slice" => {
                let operands = self.pair("into")?;
                Ok((Action::Insert(self.slice(0)?), operands))
            }
            "bufferization.to_tensor" => self.plain(Action::Load),
            "memref.cast" | "tensor.cast" => self.plain(Action::Same),
            "memref.dealloc" | "annotation.mark" => self.plain(Action::Nothing),
            "memref.copy" => self.pair(",").and_then(|operands| self.typed(Action::Copy, operands)),
            "bufferization.materialize_in_destination" => {
                self.pair("in").and_then(|operands| self.typed(Action::Copy, operands))
            }
            "memref.load" | "tensor.extract" => self.value().and_then(|it| self.indexed(Action::GetElement, vec![it])),
            "memref.store" => self.pair(",").and_then(|operands| self.indexed(Action::SetElement, operands)),
            "tensor.insert" => self.pair("into").and_then(|operands| self.indexed(Action::SetElement, operands)),
            "tensor.expand_shape" | "tensor.collapse_shape" | "tensor.reshape" => {
                let source = self.value()?;
                while self.tokens.peek() != ":" {
                    self.tokens.take()?;
                }
                self.types().map(|[_, ty]| (Action::Reshape(ty.shape), vec![source]))
            }
            "linalg.fill" | "linalg.copy" => {
                let (operands, _) = self.ins_and_outs()?;
                self.result_types()?;
                Ok((if name == "linalg.fill" { Action::Fill } else { Action::Copy }, operands))
            }
            "linalg.broadcast" => {
                let ((operands, ty), added) = (self.ins_and_outs()?, self.axes("dimensions")?);
                let mut own = 0..;
                let sources = (0..ty.shape.len()).map(|axis| if added.contains(&axis) { None } else { own.next() });
                Ok((Action::Rearrange(sources.collect()), operands))
            }
            "linalg.transpose" => {
                let ((operands, _), order) = (self.ins_and_outs()?, self.axes("permutation")?);
                Ok((Action::Rearrange(order.into_iter().map(Some).collect()), operands))
            }
            "linalg.reduce" => self.reduction(),
            "linalg.generic" => self.map(),
            "linalg.index" => self.number().and_then(|axis| self.typed(Action::Position(axis), Vec::new())),
            _ => self.arithmetic(name),
        }
    }

    fn lacks(&self, what: &str) -> crate::fault::Fault {
        self.tokens.fault(format_args!("Jumar's emulator lacks {what}"))
    }

    fn skip_flags(&mut self) -> Result {
        while ["restrict", "writable"].iter().any(|word| self.tokens.accept(word)) {}
        while ["fastmath", "overflow"].iter().any(|word| self.tokens.accept(word)) {
            self.tokens.expect("<")?;
            self.tokens.rest_of("<", ">")?;
        }
        Ok(())
    }

    fn typed(&mut self, action: Action, operands: Vec<Slot>) -> Parsed {
        self.skip_flags()?;
        self.types().map(|_| (action, operands))
    }

    fn plain(&mut self, action: Action) -> Parsed {
        self.value().and_then(|operand| self.typed(action, vec![operand]))
    }

    fn pair(&mut self, between: &str) -> Result<Vec<Slot>> {
        let first = self.value()?;
        self.tokens.expect(between)?;
        self.skip_flags()?;
        Ok(vec![first, self.value()?])
    }

    fn indexed(&mut self, action: Action, mut operands: Vec<Slot>) -> Parsed {
        operands.extend(self.list(["[", "]"], Self::value)?);
        self.typed(action, operands)
    }

    fn axes(&mut self, keyword: &str) -> Result<Vec<usize>> {
        self.tokens.expect(&format!("{keyword} ="))?;
        self.list(["[", "]"], Self::number)
    }

    fn result_types(&mut self) -> Result {
        if self.tokens.accept("->") { self.type_group().map(drop) } else { Ok(()) }
    }

    fn constant(&mut self) -> Parsed {
        let mut words = vec![self.tokens.take()?];
        let is_dense = words == ["dense"];
        if is_dense {
            self.tokens.expect("<")?;
            words = self.tokens.rest_of("<", ">")?.into_iter().filter(|word| !",[]".contains(word)).collect();
        }
        let flag = Type { element: Element::FLAG, shape: Vec::new(), is_buffer: false };
        let [_, ty] = if self.tokens.peek() == ":" { self.types()? } else { [flag.clone(), flag] };
        let shape: Vec<_> = ty.shape.iter().map(|size| size.unwrap_or(usize::MAX)).collect();
        check_room(ty.element, &shape).map_err(|fault| self.tokens.fault(fault.message))?;
        let data = literals(&words, ty.element).filter(|_| [1, shape.iter().product()].contains(&words.len()));
        let action = match data.ok_or_else(|| self.tokens.fault("the constant does not fit its type"))? {
            Data::Ints(values) if !is_dense => Action::Integer(values[0]),
            data => Action::Constant(Tile::new(ty.element, &shape, data)),
        };
        Ok((action, Vec::new()))
    }

    fn rule(&self, name: &str, predicate: &str, from: Element, to: Element) -> Result<Arithmetic> {
        let own_name = name.strip_prefix("arith.").or(name.strip_prefix("math."));
        own_name
            .and_then(|it| Arithmetic::new(it, predicate, from, to))
            .ok_or_else(|| self.lacks(&format!("the op {name}")))
    }

    fn arithmetic(&mut self, name: &str) -> Parsed {
        let mut predicate = "";
        if matches!(name, "arith.cmpf" | "arith.cmpi") {
            predicate = self.tokens.take()?;
            self.tokens.expect(",")?;
        }
        let arity = self.rule(name, predicate, Element::F32, Element::F32)?.arity();
        let operands = self.values()?;
        if operands.len() != arity {
            return Err(self.tokens.fault(format_args!("{name} takes {arity} operands")));
        }
        self.skip_flags()?;
        let [from, to] = self.types()?;
        Ok((Action::Arithmetic(self.rule(name, predicate, from.element, to.element)?), operands))
    }

    fn for_loop(&mut self) -> Parsed {
        let (mut arguments, mut operands) = (vec![self.definition()?], Vec::new());
        for keyword in ["=", "to", "step"] {
            self.tokens.expect(keyword)?;
            operands.push(self.value()?);
        }
        if self.tokens.accept("iter_args") {
            let carried = |it: &mut Self| Ok((it.definition()?, it.tokens.expect("=").and_then(|()| it.value())?));
            for (argument, first) in self.list(["(", ")"], carried)? {
                arguments.push(argument);
                operands.push(first);
            }
            self.result_types()?;
        }
        if self.tokens.accept(":") {
            self.type_group()?;
        }
        let body = self.region(arguments)?;
        self.tokens.attributes().map(|_| (Action::For(body), operands))
    }

    fn branch(&mut self) -> Parsed {
        let condition = self.value()?;
        self.result_types()?;
        let then = self.region(Vec::new())?;
        let otherwise = if self.tokens.accept("else") { self.region(Vec::new())? } else { Region::default() };
        self.tokens.attributes().map(|_| (Action::If([then, otherwise]), vec![condition]))
    }

    fn reinterpretation(&mut self) -> Parsed {
        let source = self.value()?;
        let mut after = |words| self.tokens.expect(words).and_then(|()| self.indices());
        let (offsets, sizes, strides) = (after("to offset :")?, after(", sizes :")?, after(", strides :")?);
        match offsets[..] {
            [offset] if sizes.len() == strides.len() => {
                self.typed(Action::Reinterpret { offset, sizes, strides }, vec![source])
            }
            _ => Err(self.tokens.fault("a view has one offset, and a stride for each size")),
        }
    }

    /// `own_type` is the position of the slice's type, first or last.
    fn slice(&mut self, own_type: usize) -> Result<Slice> {
        let (offsets, sizes, steps) = (self.indices()?, self.indices()?, self.indices()?);
        let shape = self.types()?[own_type].shape.clone();
        let mut kept = Vec::new();
        for (axis, &size) in sizes.iter().enumerate() {
            let can_drop = size == Index::Fixed(1) && sizes.len() - axis > shape.len().saturating_sub(kept.len());
            if !can_drop || shape.get(kept.len()) == Some(&Some(1)) {
                kept.push(axis);
            }
        }
        if kept.len() != shape.len() || offsets.len() != sizes.len() || steps.len() != sizes.len() {
            return Err(self.tokens.fault("the slice does not fit its type"));
        }
        Ok(Slice { offsets, sizes, steps, kept })
    }

    /// The operands, and the type of the last.
    fn ins_and_outs(&mut self) -> Result<(Vec<Slot>, Type)> {
        let side = |parser: &mut Self| {
            parser.tokens.expect("(")?;
            let (values, [_, ty]) = (parser.values()?, parser.types()?);
            parser.tokens.expect(")").map(|()| (values, ty))
        };
        let inputs = if self.tokens.accept("ins") { side(self)?.0 } else { Vec::new() };
        self.tokens.expect("outs")?;
        side(self).map(|(outputs, ty)| ([inputs, outputs].concat(), ty))
    }

    fn reduction(&mut self) -> Parsed {
        let (line, short_form) = (self.tokens.line(), self.tokens.attributes()?.first().copied());
        let ((operands, Type { element, .. }), axes) = (self.ins_and_outs()?, self.axes("dimensions")?);
        let combine = if let Some(name) = short_form {
            let ([a, b, result], rule) = ([(); 3].map(|()| self.new_slot()), self.rule(name, "", element, element)?);
            if rule.arity() != 2 {
                return Err(self.tokens.fault(format_args!("{name} does not combine two values")));
            }
            let op = Op { line, action: Action::Arithmetic(rule), operands: vec![a, b], results: vec![result] };
            Region { arguments: vec![a, b], ops: vec![op], yielded: vec![result] }
        } else {
            let arguments = self.typed_arguments()?.into_iter().map(|(slot, _)| slot).collect();
            self.region(arguments)?
        };
        Ok((Action::Reduce { axes, combine }, operands))
    }

    fn map(&mut self) -> Parsed {
        let attributes = self.tokens.attributes()?;
        let axes = loops_of_axes(&attributes).filter(|_| !attributes.contains(&"\"reduction\""));
        let axes = axes.ok_or_else(|| self.lacks("a linalg.generic that is not elementwise"))?;
        let ((operands, _), body) = (self.ins_and_outs()?, self.region(Vec::new())?);
        if axes.len() != operands.len() {
            return Err(self.tokens.fault("each operand needs a map"));
        }
        self.result_types().map(|()| (Action::Map { axes, body }, operands))
    }
}
