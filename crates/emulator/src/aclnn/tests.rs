//! No arguments, however senseless, make a function panic.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::ptr::null_mut;

use jumar_acl::sys::{aclDataType, aclError};
use jumar_acl::{Format, Memory, Stream};

use super::arguments::Raw;
use super::declare::{Class, Function, Parameter};
use super::objects::{Described, Handle, Object, create, objects};
use super::scalar::Scalar;
use super::types::has;
use super::{executor, functions};
use crate::kernels::random;
use crate::tensor::DType;
use crate::{Emulator, drop_in};

const ROUNDS: usize = 500;
const BYTES: usize = 1 << 16;

/// Makes arguments that are often alike, so that many calls pass their first checks.
struct Dice {
    stream: random::Stream,
    thrown: usize,
    shape: Vec<i64>,
    address: usize,
    made: Vec<Handle>,
}

impl Dice {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        self.thrown += 1;
        options[self.stream.below(self.thrown, options.len() as u64) as usize]
    }

    fn several<T>(&mut self, counts: &[usize], mut one: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.pick(counts)).map(|_| one(self)).collect()
    }

    fn create(&mut self, object: Object) -> Handle {
        let handle = create(object).unwrap();
        self.made.push(handle);
        handle
    }

    fn int(&mut self) -> i64 {
        self.pick(&[0, 0, 0, 1, 1, 1, 1, 2, 2, 3, -1, -2, 1000, i64::MAX, i64::MIN])
    }

    fn new_shape(&mut self) -> Vec<i64> {
        self.several(&[0, 1, 1, 2, 2, 3, 4, 4, 5], |dice| dice.pick(&[0, 1, 1, 2, 2, 2, 2, 3]))
    }

    fn tensor(&mut self, parameter: &Parameter) -> Handle {
        let shape = if self.pick(&[true, true, false]) { self.shape.clone() } else { self.new_shape() };
        let dtypes =
            [(DType::Float32, 0), (DType::Float16, 1), (DType::Int64, 9), (DType::Int32, 3), (DType::Bool, 12)];
        let accepted: Vec<_> =
            dtypes.iter().filter(|it| has(parameter.accepted, it.0)).map(|it| it.1).chain([4]).collect();
        let dtype = aclDataType(if self.pick(&[true, true, true, false]) { accepted[0] } else { self.pick(&accepted) });
        let format =
            [Format::NCL, Format::NCHW, Format::NCDHW].get(shape.len().wrapping_sub(3)).map_or(Format::ND, |it| *it);
        let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        let (offset, storage_shape, address) = (0, Vec::new(), self.address);
        self.create(Object::Tensor(Described { dtype, shape, strides, offset, format, storage_shape, address }))
    }

    fn scalar(&mut self) -> Handle {
        let scalar = if self.pick(&[true, false]) { Scalar::from(self.int()) } else { Scalar::from(self.float()) };
        self.create(Object::Scalar(Ok(scalar)))
    }

    fn float(&mut self) -> f64 {
        self.pick(&[0.0, 0.5, 1.0, 1.0, 2.0, -1.0, f64::INFINITY, f64::NAN])
    }

    fn argument(&mut self, parameter: &Parameter) -> Raw {
        let object = match parameter.class {
            Class::Int => return Raw::Int(self.int()),
            Class::Float => return Raw::Float(self.float()),
            Class::Type => return Raw::Int(self.pick(&[0, 0, 1, 9])),
            Class::Text => return Raw::Text(self.pick(&[c"", c"mean", c"none", c"BNSD", c"BSH", c"TND"]).as_ptr()),
            _ if parameter.is_optional && self.pick(&[true, false]) => return Raw::Object(Handle::NULL),
            Class::Tensor(_) => return Raw::Object(self.tensor(parameter)),
            Class::Scalar => return Raw::Object(self.scalar()),
            Class::Tensors(_) => Object::Tensors(self.several(&[0, 1, 1, 1, 2, 4], |dice| dice.tensor(parameter))),
            Class::Scalars => Object::Scalars(self.several(&[0, 1, 1, 2], Self::scalar)),
            Class::Ints => Object::Ints(self.several(&[0, 1, 1, 2, 2, 3, 4], Self::int)),
            Class::Bools => Object::Bools(self.several(&[2, 3], |dice| dice.pick(&[true, false]))),
        };
        Raw::Object(self.create(object))
    }
}

fn pointer(memory: &Memory) -> *mut std::ffi::c_void {
    std::ptr::without_provenance_mut(memory.address().0)
}

/// The status of both phases and of the wait.
fn call(function: &'static Function, raw: &[Raw], workspace: &Memory) -> aclError {
    let (mut size, mut made) = (0, Handle::NULL);
    // SAFETY: the texts are literals, and the pointers are to locals.
    let mut status = unsafe { executor::first_phase(function, raw, &raw mut size, &raw mut made) };
    if status == aclError::SUCCESS {
        status = executor::second_phase(pointer(workspace), BYTES as u64, made, null_mut(), function);
    }
    // SAFETY: null is the default stream.
    if status == aclError::SUCCESS { unsafe { drop_in::aclrtSynchronizeStream(null_mut()) } } else { status }
}

#[test]
fn no_arguments_make_a_function_panic() {
    let mut bugs = BTreeSet::new();
    for soc in ["Ascend910B2", "Ascend950PR_9599"] {
        let device = Emulator::new(soc).unwrap().open().unwrap();
        let (stream, memory) =
            (Stream::new(&device).unwrap(), [BYTES; 2].map(|size| Memory::new(&device, size).unwrap()));
        let (_current, address) = (stream.bind().unwrap(), pointer(&memory[0]));
        let mut dice = Dice {
            stream: random::Stream::new(&[]),
            thrown: 0,
            shape: Vec::new(),
            address: address.addr(),
            made: Vec::new(),
        };
        for function in functions::GROUPS.iter().copied().flatten().flat_map(|&it| std::iter::repeat_n(it, ROUNDS)) {
            dice.shape = dice.new_shape();
            let raw: Vec<_> = function.parameters.iter().map(|parameter| dice.argument(parameter)).collect();
            // SAFETY: the emulator checks the address. A failure leaves a message, which lives until the next fetch.
            unsafe {
                assert_eq!(drop_in::aclrtMemset(address, BYTES, 0, 4096), aclError::SUCCESS);
                if call(function, &raw, &memory[1]) != aclError::SUCCESS {
                    let message = CStr::from_ptr(drop_in::aclGetRecentErrMsg()).to_string_lossy();
                    bugs.extend(message.contains("a bug in the emulator").then_some(function.name));
                }
            }
            dice.made.drain(..).for_each(|handle| drop(objects().remove(handle)));
        }
    }
    assert!(bugs.is_empty(), "{bugs:?}");
}
