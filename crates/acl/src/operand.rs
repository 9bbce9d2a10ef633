//! An operator's inputs and outputs.

use std::ptr;

use crate::error::{c_count, c_string, call, create};
use crate::sys::{aclDataBuffer, aclMemType, aclTensorDesc, c_int};
use crate::{Acl, Address, DataType, Error, Format, Result};

/// What ACL is told about a tensor.
#[derive(Clone, Copy, Debug)]
pub struct TensorSpec<'a> {
    dtype: DataType,
    origin_format: Format,
    origin_shape: &'a [i64],
    storage: Option<(Format, &'a [i64])>,
    name: Option<&'a str>,
}

impl<'a> TensorSpec<'a> {
    /// A dense tensor whose axes are as `format` names them.
    pub fn plain(dtype: DataType, format: Format, shape: &'a [i64]) -> Self {
        Self { dtype, origin_format: format, origin_shape: shape, storage: None, name: None }
    }

    /// The same tensor, with its bytes in another format.
    pub fn stored_as(self, format: Format, shape: &'a [i64]) -> Self {
        Self { storage: Some((format, shape)), ..self }
    }

    /// Gives it the prototype's name for it. The members of a dynamic input `x` are `x0`, `x1` and so on.
    pub fn named(self, name: &'a str) -> Self {
        Self { name: Some(name), ..self }
    }
}

/// One input or output.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operand<'a> {
    /// A tensor on the device, whose address is given later.
    Device {
        /// Its description.
        spec: TensorSpec<'a>,
        /// The size of its storage shape, without the slack that must follow it in memory.
        bytes: usize,
    },
    /// An input whose value is compiled in: a shape, a list of axes or a scalar.
    Constant {
        /// Its description.
        spec: TensorSpec<'a>,
        /// Its elements, which are copied.
        data: &'a [u8],
    },
    /// An optional input that is left out.
    Absent,
}

/// The descriptions and buffers of all inputs, or all outputs, as the arrays that a launch takes.
#[derive(Debug)]
pub(crate) struct Operands {
    acl: Acl,
    pub descs: Vec<*const aclTensorDesc>,
    pub buffers: Vec<*mut aclDataBuffer>,
    pub count: c_int,
    backing: Vec<Backing>,
    /// The position and origin shape of each operand whose storage has another shape.
    blocked: Vec<(usize, Vec<i64>)>,
}

#[derive(Debug)]
enum Backing {
    Device {
        bytes: usize,
        address: Address,
    },
    /// What a constant's buffer points at, in words so that it is aligned for any dtype.
    Host(Vec<u64>),
}

impl Operands {
    pub fn new(acl: &Acl, operands: &[Operand<'_>]) -> Result<Self> {
        let count = c_count("aclopCompile", operands)?;
        let mut list = Self {
            acl: acl.clone(),
            descs: Vec::new(),
            buffers: Vec::new(),
            count,
            backing: Vec::new(),
            blocked: Vec::new(),
        };
        operands.iter().try_for_each(|operand| list.push(operand))?;
        Ok(list)
    }

    pub fn set_address(&mut self, index: usize, new: Address) -> Result<()> {
        let Some(Backing::Device { bytes, address }) = self.backing.get_mut(index) else {
            return Err(Error::invalid("aclUpdateDataBuffer", format!("operand {index} is not on the device")));
        };
        if *address != new {
            // SAFETY: the buffer is alive, and ACL only stores the address.
            unsafe { call!(self.acl.table(), aclUpdateDataBuffer(self.buffers[index], new.pointer(), *bytes)) }?;
            *address = new;
        }
        Ok(())
    }

    /// Undoes what `aclopExecuteV2` does to the outputs of a kernel that takes its shapes at launch: it overwrites
    /// their origin shapes with their storage shapes.
    pub fn restore_origin_shapes(&self) -> Result<()> {
        self.blocked.iter().try_for_each(|(position, shape)| {
            let (desc, rank) = (self.descs[*position].cast_mut(), shape.len() as c_int);
            // SAFETY: the description is alive, and ACL copies the sizes.
            unsafe { call!(self.acl.table(), aclSetTensorOriginShape(desc, rank, shape.as_ptr())) }
        })
    }

    fn push(&mut self, operand: &Operand<'_>) -> Result<()> {
        let (spec, mut backing, size) = match *operand {
            Operand::Device { spec, bytes } => (spec, Backing::Device { bytes, address: Address(0) }, 0),
            Operand::Constant { spec, data } => (spec, Backing::Host(words(data)), data.len()),
            Operand::Absent => {
                (TensorSpec::plain(DataType::UNDEFINED, Format::UNDEFINED, &[]), Backing::Host(Vec::new()), 0)
            }
        };
        let data = match &mut backing {
            Backing::Host(words) if size > 0 => words.as_mut_ptr().cast(),
            _ => ptr::null_mut(),
        };
        if spec.storage.is_some() {
            self.blocked.push((self.backing.len(), spec.origin_shape.to_vec()));
        }
        self.backing.push(backing);
        let desc = self.push_desc(&spec)?;
        let table = self.acl.table();
        // SAFETY: `desc` is alive, and `data` is null or `size` bytes that `backing` keeps.
        unsafe {
            // ACL refuses an empty constant. An empty device tensor says the same.
            if size > 0 {
                call!(table, aclSetTensorPlaceMent(desc, aclMemType::HOST))?;
                call!(table, aclSetTensorConst(desc, data, size))?;
            }
            self.buffers.push(create!(table, aclCreateDataBuffer(data, size))?);
        }
        Ok(())
    }

    fn push_desc(&mut self, spec: &TensorSpec<'_>) -> Result<*mut aclTensorDesc> {
        const CALL: &str = "aclCreateTensorDesc";
        let table = self.acl.table();
        let rank = c_count(CALL, spec.origin_shape)?;
        let dims = if rank == 0 { ptr::null() } else { spec.origin_shape.as_ptr() };
        // SAFETY: every pointer comes with its own length, and ACL copies what it points at.
        unsafe {
            let desc = create!(table, aclCreateTensorDesc(spec.dtype, rank, dims, spec.origin_format))?;
            self.descs.push(desc);
            if let Some((format, shape)) = spec.storage {
                call!(table, aclSetTensorFormat(desc, format))?;
                call!(table, aclSetTensorShape(desc, c_count(CALL, shape)?, shape.as_ptr()))?;
            }
            if let Some(name) = spec.name {
                (table.aclSetTensorDescName)(desc, c_string(CALL, name)?.as_ptr());
            }
            Ok(desc)
        }
    }
}

impl Drop for Operands {
    fn drop(&mut self) {
        let table = self.acl.table();
        // SAFETY: each object was created by `push`, and is destroyed once.
        unsafe {
            self.descs.iter().for_each(|&desc| (table.aclDestroyTensorDesc)(desc));
            self.buffers.iter().for_each(|&buffer| _ = (table.aclDestroyDataBuffer)(buffer));
        }
    }
}

fn words(bytes: &[u8]) -> Vec<u64> {
    let word = |chunk: &[u8]| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        u64::from_ne_bytes(word)
    };
    bytes.chunks(8).map(word).collect()
}
