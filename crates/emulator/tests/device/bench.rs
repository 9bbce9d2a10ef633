//! A chip with a stream, and short ways to put tensors on it and run commands.

use half::f16;
use jumar_acl::{
    AttrValue, CompileOption, DataType, Device, Error, Format, Memory, Op, Operand, Status, Stream, TensorSpec,
};
use jumar_emulator::{Audit, Emulator};

pub struct Bench {
    pub emulator: Emulator,
    pub device: Device,
    pub stream: Stream,
}

pub struct Array {
    pub dtype: DataType,
    pub shape: Vec<i64>,
    pub storage: Option<(Format, Vec<i64>)>,
    pub memory: Memory,
}

/// An input of a command.
pub enum Input<'a> {
    On(&'a Array),
    Ints(&'a [i64]),
    Absent,
}

pub type Attrs<'a> = &'a [(&'a str, AttrValue<'a>)];

pub const UNIT_CONVOLUTION: Attrs = &[
    ("strides", AttrValue::Ints(&[1; 4])),
    ("pads", AttrValue::Ints(&[0; 4])),
    ("data_format", AttrValue::String("NCHW")),
];

fn size(dtype: DataType) -> usize {
    match dtype {
        DataType::BOOL | DataType::UINT8 => 1,
        DataType::FLOAT16 => 2,
        DataType::INT64 => 8,
        _ => 4,
    }
}

impl Array {
    pub fn operand(&self) -> Operand<'_> {
        let origin = match self.shape.len() {
            4 => Format::NCHW,
            5 => Format::NCDHW,
            _ => Format::ND,
        };
        let spec = TensorSpec::plain(self.dtype, origin, &self.shape);
        let spec = self.storage.as_ref().map_or(spec, |(format, shape)| spec.stored_as(*format, shape));
        Operand::Device { spec, bytes: self.memory.size() }
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.memory.size()];
        self.memory.read(0, &mut bytes).unwrap();
        bytes
    }

    /// The elements of an array of integers that are not negative.
    pub fn ints(&self) -> Vec<i64> {
        let join = |bytes: &[u8]| bytes.iter().rfold(0, |value, byte| value << 8 | i64::from(*byte));
        self.bytes().chunks(size(self.dtype)).map(join).collect()
    }

    /// Sets the first element of an array of integers.
    pub fn holding(self, value: i64) -> Self {
        self.memory.write(0, &value.to_le_bytes()[..size(self.dtype)]).unwrap();
        self
    }

    /// The elements as they are stored now, without waiting.
    pub fn values(&self) -> Vec<f32> {
        let bytes = self.bytes();
        match self.dtype {
            DataType::FLOAT16 => bytes.as_chunks().0.iter().map(|it| f16::from_le_bytes(*it).to_f32()).collect(),
            DataType::BOOL => bytes.into_iter().map(f32::from).collect(),
            _ => bytes.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it)).collect(),
        }
    }

    /// Repeats `values` over the stored elements.
    pub fn filled(self, values: &[f32]) -> Self {
        let bytes = values.iter().cycle().flat_map(|value| match self.dtype {
            DataType::FLOAT16 => f16::from_f32(*value).to_le_bytes().to_vec(),
            DataType::BOOL => vec![*value as u8],
            _ => value.to_le_bytes().to_vec(),
        });
        self.memory.write(0, &bytes.take(self.memory.size()).collect::<Vec<_>>()).unwrap();
        self
    }
}

impl Bench {
    pub fn new(soc: &str) -> Self {
        Self::on(Emulator::new(soc).unwrap())
    }

    pub fn on(emulator: Emulator) -> Self {
        let device = emulator.open().unwrap();
        device.set_compile_option(CompileOption::JIT_COMPILE, "enable").unwrap();
        Self { emulator, stream: Stream::new(&device).unwrap(), device }
    }

    pub fn array(&self, dtype: DataType, shape: &[i64], storage: Option<(Format, &[i64])>) -> Array {
        let count: i64 = storage.map_or(shape, |storage| storage.1).iter().product();
        let memory = Memory::new(&self.device, count as usize * size(dtype)).unwrap();
        Array { dtype, shape: shape.to_vec(), storage: storage.map(|(format, shape)| (format, shape.to_vec())), memory }
    }

    pub fn halves(&self, shape: &[i64]) -> Array {
        self.array(DataType::FLOAT16, shape, None)
    }

    pub fn floats(&self, shape: &[i64]) -> Array {
        self.array(DataType::FLOAT32, shape, None)
    }

    /// One pixel of `channels` channels, in one block.
    pub fn pixel(&self, channels: i64) -> Array {
        self.array(DataType::FLOAT16, &[1, channels, 1, 1], Some((Format::NC1HWC0, &[1, 1, 1, 1, 16])))
    }

    pub fn issue(&self, op_type: &str, inputs: &[Input], output: &Array, attrs: Attrs) -> Result<(), Error> {
        self.issue_all(op_type, inputs, &[output], attrs)
    }

    pub fn issue_all(&self, op_type: &str, inputs: &[Input], outputs: &[&Array], attrs: Attrs) -> Result<(), Error> {
        let constant = |input: &Input| match input {
            Input::On(_) | Input::Absent => Default::default(),
            Input::Ints(ints) => ([ints.len() as i64], ints.iter().flat_map(|int| int.to_le_bytes()).collect()),
        };
        let constants: Vec<([i64; 1], Vec<u8>)> = inputs.iter().map(constant).collect();
        let operands = inputs.iter().zip(&constants).map(|(input, (shape, data))| match input {
            Input::On(array) => array.operand(),
            Input::Absent => Operand::Absent,
            Input::Ints(_) => Operand::Constant { spec: TensorSpec::plain(DataType::INT64, Format::ND, shape), data },
        });
        let results: Vec<_> = outputs.iter().map(|output| output.operand()).collect();
        let mut op = Op::new(&self.device, op_type, &operands.collect::<Vec<_>>(), &results, attrs)?;
        for (index, input) in inputs.iter().enumerate() {
            if let Input::On(array) = input {
                op.set_input(index, array.memory.address())?;
            }
        }
        outputs.iter().enumerate().try_for_each(|(index, output)| op.set_output(index, output.memory.address()))?;
        // SAFETY: the emulator reports misused device memory as an error.
        unsafe { op.launch(&self.stream.bind()?) }
    }

    pub fn run(&self, op_type: &str, inputs: &[Input], output: &Array, attrs: Attrs) -> Result<Vec<f32>, Error> {
        self.issue(op_type, inputs, output, attrs)?;
        self.stream.synchronize()?;
        Ok(output.values())
    }
}

/// The audit of what `issue` does on a dry chip.
pub fn audit(soc: &str, issue: impl FnOnce(&Bench)) -> Audit {
    let (bench, trace) = (Bench::on(Emulator::dry(soc).unwrap()), tempfile::NamedTempFile::new().unwrap());
    bench.emulator.trace_to(trace.path());
    issue(&bench);
    Audit::read(&std::fs::read(trace.path()).unwrap()[..]).unwrap()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, status: Status, words: &str) {
    let error = result.unwrap_err();
    assert!(error.status == status && error.message.contains(words), "{error}");
}
