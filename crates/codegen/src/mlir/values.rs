//! Arithmetic on tiles.

use jumar_ir::DType;

use super::text::{element, in_type, joined, shaped, window};
use super::{Argument, Writer};
use crate::expr::{Binary, Expr, Id, Test, Unary};
use crate::nest::Loops;
use crate::schedule::Level;

fn name_of(op: Binary) -> &'static str {
    match op {
        Binary::Add => "arith.addf",
        Binary::Sub => "arith.subf",
        Binary::Mul => "arith.mulf",
        Binary::Div => "arith.divf",
        Binary::Max => "arith.maximumf",
        Binary::Min => "arith.minimumf",
    }
}

impl Writer<'_> {
    /// Computes what `roots` need up to the level `deepest`, each in the outermost loop that it can be in.
    pub(super) fn compute(&mut self, roots: impl IntoIterator<Item = Id>, deepest: Level) {
        let levels = &self.schedule.levels;
        for id in self.missing(roots).into_iter().filter(|&id| levels[id] <= deepest) {
            self.define(id, levels[id] as usize);
        }
    }

    /// Computes what `roots` need in the innermost region.
    pub(super) fn compute_here(&mut self, roots: impl IntoIterator<Item = Id>) {
        self.missing(roots).into_iter().for_each(|id| self.define(id, self.text.depth()));
    }

    /// The tile of a computed value, repeated to span `loops`.
    pub(super) fn operand(&mut self, id: Id, loops: Loops, depth: usize) -> String {
        let nest = &self.schedule.nest;
        match nest.exprs.list[id] {
            Expr::Number(bits) => self.constant(f32::from_bits(bits), loops),
            Expr::Argument(at) => {
                let given = self.text.parameter(
                    format!("%count{at}"),
                    "f32".into(),
                    Argument::Number(self.schedule.numbers[at]),
                );
                self.filled(0, &given, loops, "f32")
            }
            expr => {
                let tile = self.text.value(id).expect("a value is computed before it is read");
                self.spread(depth, tile, [nest.varies[id], loops], element(expr.dtype()))
            }
        }
    }

    /// Repeats a tile that spans the first set of loops, so that it spans the second.
    pub(super) fn spread(&mut self, depth: usize, tile: String, [from, to]: [Loops; 2], element: &str) -> String {
        let (own, wanted, ty) = (self.axes(from), self.axes(to), self.tile_type(from, element));
        if own == wanted {
            return tile;
        }
        if own.is_empty() {
            let zero = self.text.index(0);
            let number = self.text.pure(depth, "", format!("tensor.extract {tile}[{zero}] : {ty}"));
            return self.filled(depth, &number, to, element);
        }
        let (whole, added) = (self.tile_type(to, element), usize::from(own[0] == wanted[0]));
        let empty = self.text.empty(&whole);
        let op = format!("linalg.broadcast ins({tile} : {ty}) outs({empty} : {whole}) dimensions = [{added}]");
        self.text.pure(depth, "", op)
    }

    pub(super) fn constant(&mut self, value: f32, loops: Loops) -> String {
        let number = self.text.float(value);
        self.filled(0, &number, loops, "f32")
    }

    pub(super) fn binary(&mut self, depth: usize, op: Binary, [x, y]: [&str; 2], loops: Loops) -> String {
        let ty = self.tile_type(loops, "f32");
        self.text.op(depth, "", format_args!("{} {x}, {y} : {ty}", name_of(op)))
    }

    /// `tile` where it is filled along the loops `over`, and `rest` elsewhere.
    pub(super) fn masked(&mut self, tile: String, rest: &str, loops: Loops, over: Loops) -> String {
        let (axes, depth, cuts) = (self.axes(loops), self.text.depth(), &self.schedule.tiling.cuts);
        let is_masked = |at: usize| over >> at & 1 == 1 && cuts[at].is_ragged();
        if !axes.iter().any(|&at| is_masked(at)) {
            return tile;
        }
        let sizes = Vec::from_iter(
            axes.iter().map(|&at| if is_masked(at) { self.extent(at) } else { cuts[at].tile.to_string() }),
        );
        let (window, part, ty) =
            (window(&sizes), shaped("tensor", &in_type(&sizes), "f32"), self.tile_type(loops, "f32"));
        let filled = self.text.op(depth, "", format_args!("tensor.extract_slice {tile}{window} : {ty} to {part}"));
        self.text.op(depth, "", format_args!("tensor.insert_slice {filled} into {rest}{window} : {part} into {ty}"))
    }

    /// Reduces a tile along those of its axes that are among `over`, the columns first.
    pub(super) fn reduced(&mut self, op: Binary, mut tile: String, mut loops: Loops, over: Loops) -> String {
        let (depth, name) = (self.text.depth(), name_of(op));
        for (position, at) in self.axes(loops).into_iter().enumerate().rev().filter(|(_, at)| over >> at & 1 == 1) {
            let mut ty = self.tile_type(loops, "f32");
            loops &= !(1 << at);
            let (start, result) = (self.constant(op.identity() as f32, loops), self.tile_type(loops, "f32"));
            let mut dimension = position;
            if self.axes(loops).is_empty() {
                let size = self.schedule.tiling.cuts[at].tile;
                let row = shaped("tensor", &[1, size], "f32");
                let op = format!("tensor.expand_shape {tile} [[0, 1]] output_shape [1, {size}] : {ty} into {row}");
                (tile, ty, dimension) = (self.text.op(depth, "", op), row, 1);
            }
            let op = format!(
                "linalg.reduce {{{name}}} ins({tile} : {ty}) outs({start} : {result}) dimensions = [{dimension}]"
            );
            tile = self.text.op(depth, "", op);
        }
        tile
    }

    pub(super) fn convert(&mut self, depth: usize, op: &str, tile: &str, [from, to]: [&str; 2]) -> String {
        self.text.op(depth, "", format_args!("arith.{op} {tile} : {from} to {to}"))
    }

    fn missing(&self, roots: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let (exprs, is_known) = (&self.schedule.nest.exprs, |id| self.text.value(id).is_some());
        let needed = exprs.needed_by(roots, is_known);
        let is_free = |id: Id| matches!(exprs.list[id], Expr::Number(_) | Expr::Argument(_));
        (0..needed.len()).filter(|&id| needed[id] && !is_known(id) && !is_free(id)).collect()
    }

    fn filled(&mut self, depth: usize, number: &str, loops: Loops, element: &str) -> String {
        let ty = self.tile_type(loops, element);
        self.text.filled(depth, number, element, &ty)
    }

    fn define(&mut self, id: Id, depth: usize) {
        let nest = &self.schedule.nest;
        let (expr, loops) = (nest.exprs.list[id], nest.varies[id]);
        let span = if let Expr::Reduce(.., at) = expr { loops | nest.reductions[at].over } else { loops };
        let operands = Vec::from_iter(expr.operands().into_iter().map(|operand| self.operand(operand, span, depth)));
        let ty = self.tile_type(loops, "f32");
        let name = match expr {
            Expr::Number(_) | Expr::Argument(_) | Expr::Pieced => return,
            Expr::Load(at, _) => self.load_tile(&nest.loads[at], depth),
            Expr::Widen(x) => self.cast(depth, &operands[0], loops, [nest.exprs.list[x].dtype(), DType::F32]),
            Expr::Narrow(_, dtype) => self.cast(depth, &operands[0], loops, [DType::F32, dtype]),
            Expr::Unary(op, _) => {
                let name = match op {
                    Unary::Abs => "absf",
                    Unary::Ceil => "ceil",
                    Unary::Erf => "erf",
                    Unary::Exp => "exp",
                    Unary::Floor => "floor",
                    Unary::Log => "log",
                    Unary::Sqrt => "sqrt",
                };
                self.text.op(depth, "", format_args!("math.{name} {} : {ty}", operands[0]))
            }
            Expr::Binary(op, ..) => self.binary(depth, op, [&operands[0], &operands[1]], loops),
            Expr::Bits(x) => {
                let [float, integer] = [element(nest.exprs.list[x].dtype()), "i16"].map(|it| self.tile_type(loops, it));
                let bits = self.convert(depth, "bitcast", &operands[0], [&float, &integer]);
                self.convert(depth, "sitofp", &bits, [&integer, &ty])
            }
            Expr::Count(_, step) => {
                let step = self.text.pure(0, "number", format!("arith.constant {step} : i64"));
                let (steps, ty) = (self.filled(0, &step, loops, "i64"), self.tile_type(loops, "i64"));
                self.text.op(depth, "", format_args!("arith.addi {}, {steps} : {ty}", operands[0]))
            }
            Expr::Select(test, _) => {
                let test = match test {
                    Test::Eq => "oeq",
                    Test::Ne => "une",
                    Test::Lt => "olt",
                    Test::Le => "ole",
                };
                let holds = self.text.pure(depth, "", format!("arith.cmpf {test}, {} : {ty}", joined(&operands[..2])));
                let flags = self.tile_type(loops, "i1");
                self.text.op(
                    depth,
                    "",
                    format_args!("arith.select {holds}, {} : {flags}, {ty}", joined(&operands[2..])),
                )
            }
            Expr::Reduce(op, _, at) => {
                let over = nest.reductions[at].over;
                let identity = self.constant(op.identity() as f32, span);
                let filled = self.masked(operands[0].clone(), &identity, span, over);
                self.reduced(op, filled, span, over)
            }
        };
        self.text.set_value(depth, id, name);
    }

    /// To or from float32. Bytes pass through float16, as the instructions do.
    fn cast(&mut self, depth: usize, tile: &str, loops: Loops, [from, to]: [DType; 2]) -> String {
        let op = match (from, to) {
            (DType::U1, _) => return self.unpacked(depth, tile, loops),
            (DType::Bool, DType::F32) => {
                let half = self.cast(depth, tile, loops, [from, DType::F16]);
                return self.cast(depth, &half, loops, [DType::F16, to]);
            }
            (_, DType::Bool) => {
                let (zero, [wide, flags, bytes]) =
                    (self.constant(0.0, loops), ["f32", "i1", "i8"].map(|it| self.tile_type(loops, it)));
                let holds = self.text.pure(depth, "", format!("arith.cmpf une, {tile}, {zero} : {wide}"));
                return self.convert(depth, "extui", &holds, [&flags, &bytes]);
            }
            _ if !from.is_float() => "sitofp",
            _ if !to.is_float() => "fptosi",
            (_, DType::F32) => "extf",
            _ => "truncf",
        };
        let [from, to] = [from, to].map(|dtype| self.tile_type(loops, element(dtype)));
        self.convert(depth, op, tile, [&from, &to])
    }
}
