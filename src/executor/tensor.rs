//! Tensors that stay on the device.

use jumar_acl::{Address, Memory};
use jumar_ir::{DType, Format, Literal, TensorType};

use super::{Device, layout};
use crate::{Error, Result};

/// A tensor in device memory, in any format. The host always sees it plain.
///
/// Nothing here waits for a stream: synchronize before reading, writing or dropping what queued work uses.
#[derive(Debug)]
pub struct DeviceTensor {
    ty: TensorType,
    memory: Memory,
}

impl DeviceTensor {
    /// Allocates a tensor whose content is undefined.
    pub fn new(device: &Device, ty: &TensorType) -> Result<Self> {
        ty.check_limits()?;
        if ty.dtype == DType::U1 {
            return Err(Error::Misuse(format!("a tensor of type {ty} cannot pass between host and device")));
        }
        Ok(Self { memory: device.allocate(ty.bytes(), format_args!("a tensor of type {ty}"))?, ty: ty.clone() })
    }

    /// Copies a host tensor to the device, stored in `format`.
    pub fn upload(device: &Device, tensor: &Literal, format: Format) -> Result<Self> {
        let uploaded = Self::new(device, &tensor.ty().with_format(format))?;
        uploaded.write(tensor)?;
        Ok(uploaded)
    }

    /// Overwrites it with a host tensor of its dtype and shape.
    pub fn write(&self, tensor: &Literal) -> Result<()> {
        if *tensor.ty() != self.ty.with_format(Format::Plain) {
            return Err(Error::Misuse(format!("cannot write {} to a tensor of type {}", tensor.ty(), self.ty)));
        }
        Ok(self.memory.write(0, &layout::block(tensor, self.ty.format))?)
    }

    /// Copies it to the host.
    pub fn download(&self) -> Result<Literal> {
        let mut stored = vec![0; self.ty.bytes() as usize];
        self.memory.read(0, &mut stored)?;
        layout::unblock(stored, &self.ty)
    }

    /// Its type.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// Its first byte, for [`Bindings`](super::Bindings).
    pub fn address(&self) -> Address {
        self.memory.address()
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }
}
