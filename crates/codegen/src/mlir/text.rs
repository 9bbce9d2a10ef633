//! The lines of a function, in nested regions that each remember what they have computed.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use jumar_ir::DType;
use rustc_hash::FxHashMap;

use super::{Argument, Kernel};
use crate::expr::Id;
use crate::nest::Buffer;

const ATTRIBUTES: &str =
    r#"SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", parallel_mode = "simd""#;

pub(super) const STORE: &str = "bufferization.materialize_in_destination";

#[derive(Default)]
struct Region {
    lines: String,
    /// The name of each pure op, by its text.
    known: FxHashMap<String, String>,
    values: FxHashMap<Id, String>,
}

pub(super) struct Text {
    /// The function's body, then each open region inside it. A line for an outer one goes before the inner ones.
    regions: Vec<Region>,
    aliases: BTreeMap<String, String>,
    parameters: Vec<(String, String, Argument)>,
    counts: FxHashMap<String, usize>,
    /// What sets the aliases and parameters of one part of a kernel apart from those of the others.
    suffix: String,
}

impl Default for Text {
    fn default() -> Self {
        Self {
            regions: vec![Region::default()],
            aliases: BTreeMap::new(),
            parameters: Vec::new(),
            counts: FxHashMap::default(),
            suffix: String::new(),
        }
    }
}

impl Text {
    /// The depth of the innermost region.
    pub fn depth(&self) -> usize {
        self.regions.len() - 1
    }

    /// The lines of one of several parts, for [`enclose`](Self::enclose).
    pub fn of_part(number: usize) -> Self {
        Self { suffix: format!("_p{number}"), ..Self::default() }
    }

    /// Adds a part as a region after `head`.
    pub fn enclose(&mut self, head: impl Display, mut part: Self) {
        self.aliases.append(&mut part.aliases);
        part.parameters.retain(|own| self.parameters.iter().all(|known| known.0 != own.0));
        self.parameters.append(&mut part.parameters);
        self.open();
        part.regions[0].lines.lines().for_each(|line| self.line(1, &line[2..]));
        self.close(head);
    }

    pub fn alias(&mut self, name: String, meaning: String) -> String {
        let name = name + &self.suffix;
        self.aliases.insert(name.clone(), meaning);
        name
    }

    /// Declares a parameter, unless there is one of this name.
    pub fn parameter(&mut self, mut name: String, ty: String, argument: Argument) -> String {
        let is_shared = matches!(argument, Argument::Buffer(Buffer::Operand(_) | Buffer::Result(_)));
        name += if is_shared { "" } else { &self.suffix };
        if self.parameters.iter().all(|known| known.0 != name) {
            self.parameters.push((name.clone(), ty, argument));
        }
        name
    }

    pub fn size_parameter(&mut self, name: &str, value: i64) -> String {
        let given = self.parameter(format!("%{name}_given"), "i64".into(), Argument::Size(value));
        self.pure(0, name, format!("arith.index_cast {given} : i64 to index"))
    }

    pub fn buffer(&mut self, buffer: Buffer, ty: String) -> String {
        if let Some(known) = self.parameters.iter().find(|known| known.2 == Argument::Buffer(buffer)) {
            return known.0.clone();
        }
        let name = match buffer {
            Buffer::Operand(position) => format!("%in{position}"),
            Buffer::Result(position) => format!("%out{position}"),
            _ => self.name("partials"),
        };
        self.parameter(name, ty, Argument::Buffer(buffer))
    }

    /// A new name that starts with `hint`.
    pub fn name(&mut self, hint: &str) -> String {
        let count = self.counts.entry(hint.to_owned()).or_default();
        *count += 1;
        if *count == 1 && !hint.is_empty() {
            format!("%{hint}")
        } else if hint.is_empty() {
            format!("%{count}")
        } else {
            format!("%{hint}_{count}")
        }
    }

    pub fn line(&mut self, depth: usize, line: impl Display) {
        _ = writeln!(self.regions[depth].lines, "{:indent$}{line}", "", indent = 2 * depth + 2);
    }

    /// Adds an op with one result.
    pub fn op(&mut self, depth: usize, hint: &str, op: impl Display) -> String {
        let name = self.name(hint);
        self.line(depth, format_args!("{name} = {op}"));
        name
    }

    /// Adds an op without an effect, unless its result is at hand.
    pub fn pure(&mut self, depth: usize, hint: &str, op: String) -> String {
        if let Some(known) = self.regions[..=depth].iter().find_map(|region| region.known.get(&op)) {
            return known.clone();
        }
        let name = self.op(depth, hint, &op);
        self.regions[depth].known.insert(op, name.clone());
        name
    }

    pub fn index(&mut self, value: i64) -> String {
        self.pure(0, &format!("c{value}"), format!("arith.constant {value} : index"))
    }

    pub fn float(&mut self, value: f32) -> String {
        let digits = format!("{value:?}");
        let literal = match digits.split_once('e') {
            _ if !value.is_finite() => format!("0x{:08X}", value.to_bits()),
            Some((whole, exponent)) if !whole.contains('.') => format!("{whole}.0e{exponent}"),
            _ => digits,
        };
        self.pure(0, "number", format!("arith.constant {literal} : f32"))
    }

    pub fn empty(&mut self, ty: &str) -> String {
        self.pure(0, "empty", format!("tensor.empty() : {ty}"))
    }

    /// The block's own number, and how many there are.
    pub fn grid(&mut self) -> [String; 2] {
        [("block", "%id_x"), ("blocks", "%grid_x")]
            .map(|(name, given)| self.op(0, name, format_args!("arith.index_cast {given} : i32 to index")))
    }

    pub fn filled(&mut self, depth: usize, number: &str, element: &str, ty: &str) -> String {
        let empty = self.empty(ty);
        self.pure(depth, "all", format!("linalg.fill ins({number} : {element}) outs({empty} : {ty}) -> {ty}"))
    }

    pub fn transposed(&mut self, depth: usize, tile: &str, [from, to]: [&str; 2]) -> String {
        let empty = self.empty(to);
        let operands = format!("ins({tile} : {from}) outs({empty} : {to})");
        self.op(depth, "", format_args!("linalg.transpose {operands} permutation = [1, 0]"))
    }

    pub fn value(&self, id: Id) -> Option<String> {
        self.regions.iter().find_map(|region| region.values.get(&id).cloned())
    }

    pub fn set_value(&mut self, depth: usize, id: Id, name: String) {
        self.regions[depth].values.insert(id, name);
    }

    pub fn open(&mut self) {
        self.regions.push(Region::default());
    }

    /// Ends the innermost region, and writes it after `head`.
    pub fn close(&mut self, head: impl Display) {
        let (lines, depth) = (self.regions.pop().unwrap_or_default().lines, self.depth());
        self.line(depth, format_args!("{head} {{"));
        self.regions[depth].lines.push_str(&lines);
        self.line(depth, "}");
    }

    pub fn finish(mut self, name: &'static str, blocks: i64) -> Kernel {
        let kind = |argument: &Argument| match *argument {
            Argument::Buffer(Buffer::Operand(position)) => (0, position),
            Argument::Buffer(Buffer::Result(position)) => (1, position),
            Argument::Buffer(_) => (2, 0),
            Argument::Size(_) => (3, 0),
            Argument::Number(_) => (4, 0),
        };
        self.parameters.sort_by_key(|parameter| kind(&parameter.2));
        let mut text = String::from_iter(self.aliases.iter().map(|(name, meaning)| format!("{name} = {meaning}\n")));
        _ = writeln!(text, "func.func @{name}(%lock: memref<?xi8>, %workspace: memref<?xi8>,");
        for row in
            self.parameters.chunk_by(|left, right| kind(&left.2).0 == kind(&right.2).0).flat_map(|it| it.chunks(5))
        {
            _ = writeln!(text, "    {},", joined(row.iter().map(|(name, ty, _)| format!("{name}: {ty}"))));
        }
        text += "    %grid_x: i32, %grid_y: i32, %grid_z: i32, %id_x: i32, %id_y: i32, %id_z: i32)\n";
        _ = writeln!(text, "    attributes {{{ATTRIBUTES}}} {{\n{}  return\n}}", self.regions[0].lines);
        let arguments = self.parameters.into_iter().map(|parameter| parameter.2).collect();
        Kernel { name, text, arguments, blocks: blocks as u32 }
    }
}

pub(super) fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// `tensor<4x8xf32>`, or the like. `rest` follows the sizes.
pub(super) fn shaped(kind: &str, sizes: &[impl Display], rest: &str) -> String {
    format!("{kind}<{}{rest}>", String::from_iter(sizes.iter().map(|size| format!("{size}x"))))
}

/// What a dtype is stored as.
pub(super) fn element(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool | DType::U8 | DType::U1 => "i8",
        other => other.short_name(),
    }
}

/// The offsets, sizes and strides of a tile's first elements.
pub(super) fn window(sizes: &[String]) -> String {
    format!("[{}] [{}] [{}]", joined(sizes.iter().map(|_| 0)), joined(sizes), joined(sizes.iter().map(|_| 1)))
}

/// Sizes or strides as a type has them.
pub(super) fn in_type(numbers: &[String]) -> Vec<&str> {
    numbers.iter().map(|number| if number.starts_with('%') { "?" } else { number }).collect()
}
