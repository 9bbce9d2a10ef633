//! Runs one block of a kernel.

use std::cell::RefCell;
use std::rc::Rc;

use super::arithmetic::{Arithmetic, VECTOR_BYTES};
use super::port::{Access, Port};
use super::program::{Action, Index, Kernel, Op, Region, Slice, Slot};
use super::tile::{Data, Element, Tile, View, check_room, misuse};
use crate::fault::{Result, ensure};

#[derive(Clone)]
pub enum Value {
    Integer(i64),
    /// A float scalar is one without axes.
    Tile(Rc<Tile>),
    Buffer(Rc<Buffer>),
}

pub struct Buffer {
    home: Home,
    element: Element,
    view: View,
}

#[derive(Clone)]
enum Home {
    /// Behind the pointer that is this parameter.
    Device(usize),
    Core(Rc<RefCell<Tile>>),
}

impl From<Tile> for Value {
    fn from(tile: Tile) -> Self {
        Self::Tile(tile.into())
    }
}

impl Value {
    /// A pointer does not say how much lies behind it.
    pub fn pointer(parameter: usize, element: Element) -> Self {
        let view = View { offset: 0, sizes: vec![1 << 48], strides: vec![1] };
        Self::Buffer(Buffer { home: Home::Device(parameter), element, view }.into())
    }

    /// `tile` as a buffer in the core.
    fn holding(tile: Tile) -> Self {
        let (element, view) = (tile.element, View::dense(&tile.shape));
        Self::Buffer(Buffer { home: Home::Core(RefCell::new(tile).into()), element, view }.into())
    }

    fn layout(&self) -> Result<(Element, View)> {
        match self {
            Self::Integer(_) => Err(misuse("an integer stands for a tile")),
            Self::Tile(tile) => Ok((tile.element, View::dense(&tile.shape))),
            Self::Buffer(buffer) => Ok((buffer.element, buffer.view.clone())),
        }
    }

    /// A tile's part is a copy, and a buffer's is not.
    fn part(&self, view: View) -> Result<Self> {
        match self {
            Self::Integer(_) => Err(misuse("an integer has no parts")),
            Self::Tile(tile) => tile.read(&view).map(Self::from),
            Self::Buffer(it) => Ok(Self::Buffer(Buffer { home: it.home.clone(), element: it.element, view }.into())),
        }
    }
}

pub struct Machine<'a> {
    pub port: Port<'a>,
    pub cycles: usize,
    block: u32,
    values: Vec<Value>,
    /// The loops of the map whose body is running.
    loops: Vec<usize>,
}

impl<'a> Machine<'a> {
    pub fn new(kernel: &Kernel, port: Port<'a>) -> Self {
        Self { port, cycles: 0, block: 0, values: vec![Value::Integer(0); kernel.slots], loops: Vec::new() }
    }

    pub fn run(&mut self, kernel: &Kernel, block: u32, arguments: Vec<Value>) -> Result {
        self.block = block;
        self.region(&kernel.body, arguments).map(drop).map_err(|fault| fault.about(&format!("block {block}")))
    }

    fn region(&mut self, region: &Region, arguments: Vec<Value>) -> Result<Vec<Value>> {
        self.assign(&region.arguments, arguments)?;
        for op in &region.ops {
            let has_line = |message: &str| message.starts_with("line ");
            self.op(op)
                .map_err(|it| if has_line(&it.message) { it } else { it.about(&format!("line {}", op.line)) })?;
        }
        Ok(self.all(&region.yielded))
    }

    fn assign(&mut self, slots: &[Slot], values: Vec<Value>) -> Result {
        ensure!(slots.len() == values.len(), AI_CORE_EXCEPTION, "{} values have {} names", values.len(), slots.len());
        slots.iter().zip(values).for_each(|(&slot, value)| self.values[slot] = value);
        Ok(())
    }

    fn all(&self, slots: &[Slot]) -> Vec<Value> {
        slots.iter().map(|&slot| self.values[slot].clone()).collect()
    }

    fn integer(&self, slot: Slot) -> Result<i64> {
        match &self.values[slot] {
            Value::Integer(value) => Ok(*value),
            Value::Tile(tile) if tile.shape.is_empty() && tile.first_unfilled().is_none() => Ok(tile.ints()?[0]),
            _ => Err(misuse("an index, a size or a condition is not an integer, or comes from an unfilled tile")),
        }
    }

    fn size(&self, index: Index) -> Result<usize> {
        let value = match index {
            Index::Fixed(value) => value,
            Index::Of(slot) => self.integer(slot)?,
        };
        let size = usize::try_from(value).ok().filter(|size| *size < 1 << 48);
        size.ok_or_else(|| misuse(format!("{value} is not a valid offset, size or stride")))
    }

    fn sizes(&self, indices: &[Index]) -> Result<Vec<usize>> {
        indices.iter().map(|&index| self.size(index)).collect()
    }

    /// The elements of any value. An integer is taken to be an `element`.
    fn tile(&mut self, value: &Value, element: Element) -> Result<Rc<Tile>> {
        let buffer = match value {
            Value::Integer(value) => return Ok(Tile::integer(element, *value).into()),
            Value::Tile(tile) => return Ok(tile.clone()),
            Value::Buffer(buffer) => buffer,
        };
        let (element, view, block) = (buffer.element, &buffer.view, self.block);
        Ok(Rc::new(match &buffer.home {
            Home::Device(pointer) => self.port.load(Access { pointer: *pointer, element, view, block })?,
            Home::Core(tile) => tile.borrow().read(view)?,
        }))
    }

    fn tile_in(&mut self, slot: Slot) -> Result<Rc<Tile>> {
        self.tile(&self.values[slot].clone(), Element::INDEX)
    }

    /// Writes `source` to the part of `target` in `view`. A buffer is changed, and a tile is copied.
    fn put(&mut self, source: &Tile, target: &Value, view: &View) -> Result<Value> {
        let (element, shape, block) = (target.layout()?.0, &source.shape, self.block);
        let fits = source.element == element && (shape.is_empty() || *shape == view.sizes);
        ensure!(fits, AI_CORE_EXCEPTION, "{:?}{shape:?} is copied to {element:?}{:?}", source.element, view.sizes);
        match target {
            Value::Buffer(buffer) => match &buffer.home {
                Home::Device(pointer) => self.port.store(Access { pointer: *pointer, element, view, block }, source)?,
                Home::Core(tile) if !self.port.is_counting() => tile.borrow_mut().write(view, source)?,
                Home::Core(_) => {}
            },
            Value::Tile(tile) if !self.port.is_counting() => {
                let mut copy = Tile::clone(tile);
                return copy.write(view, source).map(|()| copy.into());
            }
            _ => {}
        }
        Ok(target.clone())
    }

    /// [`put`](Self::put) for the whole of a target.
    fn put_all(&mut self, source: &Value, target: Slot) -> Result<Value> {
        let target = self.values[target].clone();
        let (element, view) = target.layout()?;
        let source = self.tile(source, element)?;
        self.put(&source, &target, &view)
    }

    fn slice(&self, whole: &Value, slice: &Slice) -> Result<View> {
        let (whole, offsets) = (whole.layout()?.1, self.sizes(&slice.offsets)?);
        let (sizes, steps) = (self.sizes(&slice.sizes)?, self.sizes(&slice.steps)?);
        let is_inside = |axis: usize| {
            let last = offsets[axis].saturating_add(sizes[axis].saturating_sub(1).saturating_mul(steps[axis]));
            sizes[axis] == 0 || last < whole.sizes[axis]
        };
        let fits = sizes.len() == whole.sizes.len() && (0..sizes.len()).all(is_inside);
        ensure!(fits, AI_CORE_EXCEPTION, "{sizes:?} elements at {offsets:?} leave the shape {:?}", whole.sizes);
        let skipped = offsets.iter().zip(&whole.strides).map(|(at, &stride)| at.saturating_mul(stride as usize));
        Ok(View {
            offset: skipped.fold(whole.offset, usize::saturating_add),
            sizes: slice.kept.iter().map(|&axis| sizes[axis]).collect(),
            strides: slice.kept.iter().map(|&axis| whole.strides[axis].saturating_mul(steps[axis] as isize)).collect(),
        })
    }

    fn element(&mut self, whole: &Value, indices: &[Slot]) -> Result<View> {
        let (offsets, ones) = (indices.iter().copied().map(Index::Of).collect(), vec![Index::Fixed(1); indices.len()]);
        self.cycles += 1;
        self.slice(whole, &Slice { offsets, sizes: ones.clone(), steps: ones, kept: Vec::new() })
    }

    fn op(&mut self, op: &Op) -> Result {
        let operands = &op.operands[..];
        let result = match (&op.action, operands) {
            (Action::For(body), _) => return self.repeat(body, operands).and_then(|it| self.assign(&op.results, it)),
            (Action::If([then, otherwise]), &[condition]) => {
                let results = self.region(if self.integer(condition)? == 0 { otherwise } else { then }, Vec::new())?;
                return self.assign(&op.results, results);
            }
            (Action::Reduce { axes, combine }, _) => {
                return self.reduce(axes, combine, operands).and_then(|results| self.assign(&op.results, results));
            }
            (Action::Map { axes, body }, _) => {
                return self.map(axes, body, operands).and_then(|results| self.assign(&op.results, results));
            }
            (Action::Nothing, _) => return Ok(()),
            (action, _) => self.value_of(action, operands)?,
        };
        match op.results[..] {
            [] => {}
            [slot] => self.values[slot] = result,
            _ => return Err(misuse("the op has one result")),
        }
        Ok(())
    }

    fn value_of(&mut self, action: &Action, operands: &[Slot]) -> Result<Value> {
        let operand = |position: usize| self.values[operands[position]].clone();
        match (action, operands) {
            (Action::Integer(value), _) => Ok(Value::Integer(*value)),
            (Action::Constant(tile), _) => Ok(tile.clone().into()),
            (Action::Arithmetic(rule), _) => self.compute(rule, operands),
            (Action::Empty { element, shape, is_buffer }, _) => {
                let tile = self.unfilled(*element, shape, operands)?;
                Ok(if *is_buffer { Value::holding(tile) } else { tile.into() })
            }
            (Action::Reinterpret { offset, sizes, strides }, _) => {
                let strides = self.sizes(strides)?.into_iter().map(usize::cast_signed).collect();
                operand(0).part(View { offset: self.size(*offset)?, sizes: self.sizes(sizes)?, strides })
            }
            (Action::Slice(slice), _) => operand(0).part(self.slice(&operand(0), slice)?),
            (Action::Insert(slice), &[part, _]) => {
                let (whole, part) = (operand(1), self.tile_in(part)?);
                self.pass_over(&part);
                self.put(&part, &whole, &self.slice(&whole, slice)?)
            }
            (Action::Load, &[buffer]) => self.tile_in(buffer).map(Value::Tile),
            (Action::Copy | Action::Fill, &[_, target]) => self.put_all(&operand(0), target),
            (Action::GetElement, [_, indices @ ..]) => {
                let whole = operand(0);
                let part = whole.part(self.element(&whole, indices)?)?;
                self.tile(&part, Element::INDEX).map(Value::Tile)
            }
            (Action::SetElement, [_, _, indices @ ..]) => {
                let (source, whole) = (operand(0), operand(1));
                let (source, view) = (self.tile(&source, whole.layout()?.0)?, self.element(&whole, indices)?);
                self.put(&source, &whole, &view)
            }
            (Action::Reshape(shape), &[source]) => reshaped(&*self.tile_in(source)?, shape).map(Value::from),
            (Action::Same, _) => Ok(operand(0)),
            (Action::Rearrange(sources), &[source, target]) => {
                let shape = operand(1).layout()?.1.sizes;
                let result = self.tile_in(source)?.rearranged(&shape, sources)?;
                self.pass_over(&result);
                self.put_all(&result.into(), target)
            }
            (Action::Position(axis), _) => self.positions(*axis).map(Value::from),
            _ => Err(misuse("the op has the wrong number of operands")),
        }
    }

    fn pass_over(&mut self, tile: &Tile) {
        self.cycles += (tile.len() * tile.element.size().min(4)).div_ceil(VECTOR_BYTES);
    }

    fn unfilled(&self, element: Element, shape: &[Option<usize>], open_sizes: &[Slot]) -> Result<Tile> {
        let mut open_sizes = open_sizes.iter().map(|&slot| self.size(Index::Of(slot)));
        let size = |size: &Option<usize>| {
            size.map(Ok).or_else(|| open_sizes.next()).ok_or_else(|| misuse("a size is missing"))?
        };
        let shape = shape.iter().map(size).collect::<Result<Vec<_>>>()?;
        check_room(element, &shape)?;
        Ok(Tile { unfilled: (!self.port.is_counting()).then(|| vec![true].into()), ..Tile::zeros(element, &shape) })
    }

    fn compute(&mut self, rule: &Arithmetic, operands: &[Slot]) -> Result<Value> {
        let (mut integers, mut count) = ([0; 3], 0);
        for &slot in operands {
            if let Value::Integer(value) = self.values[slot] {
                (integers[count], count) = (value, count + 1);
            }
        }
        if count == operands.len()
            && let Some(result) = rule.on_integers(&integers[..count])?
        {
            return Ok(Value::Integer(result));
        }
        let tiles = operands.iter().map(|&slot| self.tile_in(slot)).collect::<Result<Vec<_>>>()?;
        let result = rule.on_tiles(&tiles.iter().map(Rc::as_ref).collect::<Vec<_>>())?;
        self.cycles += rule.cycles(result.len());
        Ok(result.into())
    }

    fn repeat(&mut self, body: &Region, operands: &[Slot]) -> Result<Vec<Value>> {
        let (start, end, step) = (self.integer(operands[0])?, self.integer(operands[1])?, self.integer(operands[2])?);
        ensure!(step > 0, AI_CORE_EXCEPTION, "a loop's step is {step}");
        let mut carried = self.all(&operands[3..]);
        for index in (start..end).step_by(step as usize) {
            carried.insert(0, Value::Integer(index));
            carried = self.region(body, carried)?;
        }
        Ok(carried)
    }

    /// Combines the halves of what is reduced, again and again, so that the region runs on whole tiles.
    fn reduce(&mut self, axes: &[usize], combine: &Region, operands: &[Slot]) -> Result<Vec<Value>> {
        let (inputs, firsts) = operands.split_at(operands.len() / 2);
        let inputs = inputs.iter().map(|&slot| self.tile_in(slot)).collect::<Result<Vec<_>>>()?;
        let shape = inputs.first().ok_or_else(|| misuse("nothing is reduced"))?.shape.clone();
        let order: Vec<_> = axes.iter().copied().chain((0..shape.len()).filter(|axis| !axes.contains(axis))).collect();
        let sizes: Vec<_> = order.iter().filter_map(|&axis| shape.get(axis).copied()).collect();
        let order: Vec<_> = order.into_iter().map(Some).collect();
        let mut terms =
            inputs.iter().map(|it| it.rearranged(&sizes, &order).map(Rc::new)).collect::<Result<Vec<_>>>()?;
        ensure!(sizes.len() == shape.len(), AI_CORE_EXCEPTION, "an axis is reduced twice");
        let (reduced, kept) = sizes.split_at(axes.len());
        let (mut count, width) = (reduced.iter().product::<usize>(), kept.iter().product::<usize>());
        let rows = |terms: &[Rc<Tile>], first: usize, shape: &[usize]| {
            let view = View { offset: first * width, ..View::dense(shape) };
            terms.iter().map(|term| term.read(&view).map(Value::from)).collect::<Result<Vec<_>>>()
        };
        let mut totals = self.all(firsts);
        while count > 0 {
            if count % 2 == 1 {
                totals = self.region(combine, [rows(&terms, count - 1, kept)?, totals].concat())?;
            }
            count /= 2;
            if count > 0 {
                let halves = [rows(&terms, count, &[count * width])?, rows(&terms, 0, &[count * width])?].concat();
                let combined = self.region(combine, halves)?;
                terms = combined.iter().map(|it| self.tile(it, Element::INDEX)).collect::<Result<_>>()?;
            }
        }
        Ok(totals)
    }

    /// Runs the body once, on whole tiles.
    fn map(&mut self, axes: &[Vec<usize>], body: &Region, operands: &[Slot]) -> Result<Vec<Value>> {
        let first_output = operands.len().checked_sub(body.yielded.len()).filter(|first| *first < operands.len());
        let first_output = first_output.ok_or_else(|| misuse("the body must yield each output"))?;
        let are_in_order = axes[first_output..].iter().all(|own| own.iter().copied().eq(0..own.len()));
        ensure!(are_in_order, AI_CORE_EXCEPTION, "Jumar's emulator lacks a linalg.generic that permutes its output");
        let loops = self.values[operands[first_output]].layout()?.1.sizes;
        let mut arguments = Vec::new();
        for (&slot, own) in operands.iter().zip(axes) {
            let sources: Vec<_> = (0..loops.len()).map(|it| own.iter().position(|axis| *axis == it)).collect();
            arguments.push(self.tile_in(slot)?.rearranged(&loops, &sources)?.into());
        }
        self.loops = loops;
        let results = self.region(body, arguments)?;
        results.iter().zip(&operands[first_output..]).map(|(result, &output)| self.put_all(result, output)).collect()
    }

    fn positions(&mut self, axis: usize) -> Result<Tile> {
        let size = *self.loops.get(axis).ok_or_else(|| misuse("there is no such loop"))?;
        let values: Vec<_> = (0..if self.port.is_counting() { 1 } else { size as i64 }).collect();
        let sources: Vec<_> = (0..self.loops.len()).map(|it| (it == axis).then_some(0)).collect();
        let tile = Tile::new(Element::INDEX, &[size], Data::Ints(values.into())).rearranged(&self.loops, &sources)?;
        self.pass_over(&tile);
        Ok(tile)
    }
}

fn reshaped(tile: &Tile, shape: &[Option<usize>]) -> Result<Tile> {
    let known = shape.iter().flatten().fold(1_usize, |count, &size| count.saturating_mul(size));
    let sizes: Vec<_> = shape.iter().map(|size| size.unwrap_or(tile.len() / known.max(1))).collect();
    check_room(tile.element, &sizes)?;
    let fits = sizes.iter().product::<usize>() == tile.len();
    ensure!(fits, AI_CORE_EXCEPTION, "a tile of shape {:?} does not become {sizes:?}", tile.shape);
    Ok(Tile { shape: sizes, ..tile.clone() })
}
