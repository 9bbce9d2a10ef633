//! HCCL's reductions. Each partial result is rounded to the dtype, as on a device.

use half::{bf16, f16};
use jumar_acl::sys::{HcclDataType, HcclReduceOp};

use crate::tensor::Overflow;

#[derive(Clone, Copy)]
pub(crate) struct Reduction {
    pub dtype: HcclDataType,
    pub op: HcclReduceOp,
}

impl Reduction {
    pub(super) fn combine(self, total: &mut [u8], term: &[u8], overflow: Overflow) {
        macro_rules! each {
            ($type:ty, $combine:expr) => {
                for (total, term) in total.as_chunks_mut().0.iter_mut().zip(term.as_chunks().0) {
                    let combine: &dyn Fn($type, $type) -> $type = &$combine;
                    *total = combine(<$type>::from_le_bytes(*total), <$type>::from_le_bytes(*term)).to_le_bytes();
                }
            };
        }
        // Integers wrap around.
        macro_rules! integers {
            ($type:ty) => {
                each!($type, |a, b| match self.op {
                    HcclReduceOp::SUM => a.wrapping_add(b),
                    HcclReduceOp::PROD => a.wrapping_mul(b),
                    HcclReduceOp::MAX => a.max(b),
                    _ => a.min(b),
                })
            };
        }
        let limit = if overflow == Overflow::Saturate { f16::MAX.into() } else { f64::INFINITY };
        match self.dtype {
            HcclDataType::INT8 => integers!(i8),
            HcclDataType::INT16 => integers!(i16),
            HcclDataType::INT32 => integers!(i32),
            HcclDataType::INT64 => integers!(i64),
            HcclDataType::UINT64 => integers!(u64),
            HcclDataType::FLOAT16 => each!(f16, |a, b| f16::from_f64(self.floats(a, b).clamp(-limit, limit))),
            HcclDataType::BFLOAT16 => each!(bf16, |a, b| bf16::from_f64(self.floats(a, b))),
            HcclDataType::FLOAT32 => each!(f32, |a, b| self.floats(a, b) as f32),
            _ => each!(f64, |a, b| self.floats(a, b)),
        }
    }

    fn floats<T: Into<f64>>(self, a: T, b: T) -> f64 {
        let (a, b) = (a.into(), b.into());
        match self.op {
            HcclReduceOp::SUM => a + b,
            HcclReduceOp::PROD => a * b,
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            HcclReduceOp::MAX => a.max(b),
            _ => a.min(b),
        }
    }
}
