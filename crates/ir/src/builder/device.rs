//! The part of the builder that lowerings use: it adds vendor ops, and only ones that the chip has a kernel for.

use super::Builder;
use crate::arg::{Arg, Args};
use crate::ascend::{self, Engine, Support};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::graph::{Value, Values};
use crate::literal::Literal;
use crate::op::{Family, Lower, Op};
use crate::signature::Param;
use crate::target::{Interface, Target};
use crate::types::{DType, Format, TensorType, Types};
use crate::{args, refuse};

/// The highest rank that the device's kernels take.
pub const DEVICE_RANK: usize = 8;

/// Ways to reach a kernel that lacks a dtype: compute in a wider one that loses nothing.
const WIDENINGS: [(DType, DType); 6] = [
    (DType::F16, DType::F32),
    (DType::BF16, DType::F32),
    (DType::Bool, DType::F16),
    (DType::Bool, DType::I32),
    (DType::U8, DType::I32),
    (DType::I32, DType::I64),
];

/// A change of dtype around a vendor op.
#[derive(Clone, Copy)]
struct Retyping {
    from: DType,
    to: DType,
    /// False for an op such as a comparison, whose result has its dtype whatever the operands'.
    results_too: bool,
}

impl Retyping {
    const NONE: Self = Self { from: DType::F32, to: DType::F32, results_too: false };

    fn both_ways((from, to): (DType, DType)) -> [Self; 2] {
        [false, true].map(|results_too| Self { from, to, results_too })
    }

    fn operand(self, dtype: DType) -> DType {
        if dtype == self.from { self.to } else { dtype }
    }

    fn result(self, dtype: DType) -> DType {
        if self.results_too { self.operand(dtype) } else { dtype }
    }
}

impl Builder {
    /// From here on, lowers each primitive as it is added.
    #[doc(hidden)]
    pub fn lower_for(&mut self, target: Target) {
        self.target = Some(target);
        self.interface = target.usual_interface().unwrap_or(Interface::Aclop);
    }

    /// Asks the lowerings to come for `interface`, if the target offers it.
    #[doc(hidden)]
    pub fn prefer(&mut self, interface: Interface) {
        if self.target().offers(interface) {
            self.interface = interface;
        }
    }

    /// The interface whose operators a lowering should issue, if it has the choice.
    pub fn interface(&self) -> Interface {
        self.interface
    }

    /// What is being lowered for.
    pub fn target(&self) -> Target {
        self.target.unwrap_or_default()
    }

    /// Whether anything reads this result of the op being lowered. For one that is not read, a lowering may return
    /// any value.
    pub fn is_read(&self, position: usize) -> bool {
        !self.unread.contains(&position)
    }

    /// Adds a vendor op with one result. See [`ascend_many`](Self::ascend_many).
    pub fn ascend(&mut self, op_type: &str, args: Args, ty: &TensorType) -> Result<Value> {
        Ok(self.ascend_many(op_type, args, std::slice::from_ref(ty))?[0])
    }

    /// Adds a vendor op, such as `Relu` of aclop or `aclnnRelu`: inputs in the prototype's order, then attributes. All
    /// types are taken as plain, since formats are chosen later.
    ///
    /// An input may be on the host: a [`Literal`]; a list of integers, which takes the width that the kernel wants; or a
    /// number, which takes the dtype of the first tensor. Where the chip lacks a dtype the op runs in a wider one,
    /// between casts, and an AI Core kernel reached so is preferred to an AI CPU one. It runs in a narrower one only if
    /// the [`Target`] allows it.
    pub fn ascend_many(&mut self, op_type: &str, args: Args, types: &[TensorType]) -> Result<Values> {
        let mut call = self.vendor_call(op_type, args, types)?;
        self.target().admit(call.op())?;
        let ranks = call.operands().map(|operand| self.rank(operand)).chain(types.iter().map(TensorType::rank));
        if let Some(rank) = ranks.max().filter(|&rank| rank > DEVICE_RANK) {
            refuse!("{op_type} would get a tensor of rank {rank}, and the device's limit is {DEVICE_RANK}");
        }
        let (retyping, list_dtype) = self.choose_dtypes(&call, types)?;
        call.replace_known(|_, arg| match arg {
            Arg::Literal(literal) if literal.ty().dtype != retyping.operand(literal.ty().dtype) => {
                Some(literal.cast(retyping.to).into())
            }
            _ => None,
        });
        ascend::settle_integer_lists(&mut call, list_dtype);
        for operand in call.operands_mut() {
            *operand = self.cast(*operand, retyping.operand(self.dtype(*operand)))?;
        }
        if call.op().interface() == Some(Interface::Aclnn) {
            self.place_host_inputs(&mut call)?;
        }
        let computed: Types = types.iter().map(|ty| ty.with_dtype(retyping.result(ty.dtype))).collect();
        let results = self.emit(call, computed)?;
        results.into_iter().zip(types).map(|(result, ty)| self.cast(result, ty.dtype)).collect()
    }

    /// Where the chip would run this vendor op in exactly these dtypes, if it can.
    pub(crate) fn engine_for(&self, op_type: &str, args: Args, types: &[TensorType]) -> Option<Engine> {
        let call = self.vendor_call(op_type, args, types).ok().filter(|call| self.target().has(call.op()))?;
        [Engine::AiCore, Engine::AiCpu]
            .into_iter()
            .find(|&on| self.list_dtype(&call, types, Retyping::NONE, on).is_some())
    }

    /// Whether the AI Core would run this vendor op, in these dtypes or in wider ones.
    pub(crate) fn runs_on_core(&self, op_type: &str, args: Args, types: &[TensorType]) -> bool {
        self.vendor_call(op_type, args, types)
            .is_ok_and(|call| self.target().has(call.op()) && self.lossless_on(Engine::AiCore, &call, types).is_some())
    }

    /// Gives the bytes of `x` from `offset` on another type, at no cost. The offset must be a multiple of 64.
    pub fn reinterpret(&mut self, x: Value, offset: u64, ty: TensorType) -> Result<Value> {
        if offset == 0 && *self.ty(x) == ty {
            return Ok(x);
        }
        Ok(self.emit(Call::new(Op::find("reinterpret")?, args![x, offset as i64])?, ty)?[0])
    }

    /// Runs a primitive's lowering for the target, and holds it to the types that its shape rule gave.
    pub(super) fn lower(&mut self, call: &Call, types: &Types, lowering: &Lower) -> Result<Values> {
        let chip = self.target().chip;
        let mut dtypes = call.operands().map(|operand| self.dtype(operand)).chain(types.iter().map(|ty| ty.dtype));
        if let Some(dtype) = dtypes.find(|&dtype| !chip.has_dtype(dtype)) {
            refuse!("the {chip:#} has no {dtype}");
        }
        if types.iter().all(|ty| ty.numel() == 0) {
            return types.iter().map(|ty| self.constant(Literal::from_bytes(ty.dtype, &ty.shape, [])?)).collect();
        }
        let results = self.on_either_interface(|b| lowering(b, call, types))?;
        if results.len() != types.len() {
            return Err(Error::Invalid(format!("its lowering gave {} results, not {}", results.len(), types.len())));
        }
        for (position, (&result, ty)) in results.iter().zip(types).enumerate() {
            let lowered = self.ty(result).with_format(Format::Plain);
            if self.is_read(position) && lowered != *ty {
                return Err(Error::Invalid(format!("its lowering gave {lowered} for result {position}, not {ty}")));
            }
        }
        Ok(results)
    }

    /// Runs `lower` for the interface that is wanted, and if it refuses, for the target's other one.
    fn on_either_interface(&mut self, lower: impl Fn(&mut Self) -> Result<Values>) -> Result<Values> {
        let (wanted, lowered) = (self.interface, lower(self));
        let is_refused = lowered.as_ref().is_err_and(|fault| matches!(fault.cause(), Error::Unsupported(_)));
        let Some(other) = self.target().interfaces().find(|&other| is_refused && other != wanted) else {
            return lowered;
        };
        self.interface = other;
        let again = lower(self);
        self.interface = wanted;
        again.or(lowered)
    }

    fn vendor_call(&self, op_type: &str, args: Args, types: &[TensorType]) -> Result<Call> {
        let mut call = Call::new(Op::of_vendor(op_type)?, args)?;
        let first_tensor =
            call.operands().map(|operand| self.dtype(operand)).chain(types.iter().map(|ty| ty.dtype)).next();
        ascend::settle_numbers(&mut call, first_tensor.unwrap_or(DType::F32));
        Ok(call)
    }

    fn choose_dtypes(&self, call: &Call, types: &[TensorType]) -> Result<(Retyping, DType)> {
        let engines = [Engine::AiCore, Engine::AiCpu];
        if let Some(found) = engines.into_iter().find_map(|engine| self.lossless_on(engine, call, types)) {
            return Ok(found);
        }
        let Target { chip, allow_float16, .. } = self.target();
        let op_type = call.op().op_type();
        match self.first_on(Engine::AiCore, call, types, Retyping::both_ways((DType::F32, DType::F16))) {
            Some(found) if allow_float16 => Ok(found),
            Some(_) => refuse!(
                "the {chip} has {op_type} in float16 but not in float32; use float16, or set `allow_float16` to accept the loss"
            ),
            None => refuse!("the {chip} has no {op_type} kernel for {}", ascend::describe_dtypes(self, call, types)),
        }
    }

    fn lossless_on(&self, engine: Engine, call: &Call, types: &[TensorType]) -> Option<(Retyping, DType)> {
        // A cast that needed casts around it would never end.
        let widenings = if call.op().family() == Family::Cast { &[][..] } else { &WIDENINGS };
        let retypings = [Retyping::NONE].into_iter().chain(widenings.iter().copied().flat_map(Retyping::both_ways));
        self.first_on(engine, call, types, retypings)
    }

    fn first_on(
        &self,
        engine: Engine,
        call: &Call,
        types: &[TensorType],
        retypings: impl IntoIterator<Item = Retyping>,
    ) -> Option<(Retyping, DType)> {
        retypings.into_iter().find_map(|retyping| Some((retyping, self.list_dtype(call, types, retyping, engine)?)))
    }

    /// The dtype of integer lists with which `engine` has a kernel for the retyped call.
    fn list_dtype(&self, call: &Call, types: &[TensorType], retyping: Retyping, engine: Engine) -> Option<DType> {
        let kernels = || call.op().kernels(&self.target().chip).filter(|kernel| kernel.engine == engine);
        let needs_64_bits = |(param, arg): (&Param, &Arg)| {
            param.is_tensor() && matches!(arg, Arg::Ints(list) if list.iter().any(|&int| i32::try_from(int).is_err()))
        };
        let widths = if call.known_args().any(needs_64_bits) { &[DType::I64][..] } else { &[DType::I32, DType::I64] };
        widths.iter().copied().find(|&list_dtype| {
            let input = |arg: Arg| match arg {
                Arg::Ints(_) => Some(list_dtype),
                other => ascend::dtype_of(self, &other).map(|dtype| retyping.operand(dtype)),
            };
            let results = types.iter().map(|ty| Some(retyping.result(ty.dtype)));
            let dtypes: ascend::SlotDTypes = ascend::inputs(call).map(input).chain(results).collect();
            let support = Support::of(self, call, types, &dtypes, &self.target().chip);
            kernels().any(|kernel| support.admits(kernel) && kernel.takes(&dtypes))
        })
    }
}
