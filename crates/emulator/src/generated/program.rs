//! A kernel, as it is read from its text.

use super::arithmetic::Arithmetic;
use super::tile::{Element, Tile};

/// The number of a value.
pub type Slot = usize;

pub struct Kernel {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Its arguments are the parameters.
    pub body: Region,
    pub slots: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    Pointer(Element),
    Scalar(Element),
}

#[derive(Default)]
pub struct Region {
    pub arguments: Vec<Slot>,
    pub ops: Vec<Op>,
    pub yielded: Vec<Slot>,
}

pub struct Op {
    pub line: usize,
    pub action: Action,
    pub operands: Vec<Slot>,
    pub results: Vec<Slot>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Index {
    Fixed(i64),
    Of(Slot),
}

/// Some elements of a tile or a buffer.
pub struct Slice {
    pub offsets: Vec<Index>,
    pub sizes: Vec<Index>,
    pub steps: Vec<Index>,
    /// The axes that the slice has. The others have one element.
    pub kept: Vec<usize>,
}

/// Where an op has operands, its comment gives their order.
pub enum Action {
    Integer(i64),
    Constant(Tile),
    Arithmetic(Arithmetic),
    /// The start, the end, the step, and the first values of what is carried.
    For(Region),
    /// The condition.
    If([Region; 2]),
    /// The sizes that the type leaves open.
    Empty {
        element: Element,
        shape: Vec<Option<usize>>,
        is_buffer: bool,
    },
    /// A buffer. The view is counted from the start of its memory.
    Reinterpret {
        offset: Index,
        sizes: Vec<Index>,
        strides: Vec<Index>,
    },
    /// A tile or a buffer.
    Slice(Slice),
    /// The part, and the whole.
    Insert(Slice),
    /// A buffer, as a tile.
    Load,
    /// The source and the target.
    Copy,
    /// A tile or a buffer, and an index for each axis.
    GetElement,
    /// The element, a tile or a buffer, and an index for each axis.
    SetElement,
    /// A tile. At most one size is left open.
    Reshape(Vec<Option<usize>>),
    /// A value whose type alone changes.
    Same,
    /// The element and the target.
    Fill,
    /// The source and the target, for each of whose axes this has the source's, if any.
    Rearrange(Vec<Option<usize>>),
    /// The inputs, and as many first values.
    Reduce {
        axes: Vec<usize>,
        combine: Region,
    },
    /// The inputs and then the outputs. For each, `axes` has the loop that each of its axes follows.
    Map {
        axes: Vec<Vec<usize>>,
        body: Region,
    },
    /// The position along a loop of the `Map` around it.
    Position(usize),
    Nothing,
}
