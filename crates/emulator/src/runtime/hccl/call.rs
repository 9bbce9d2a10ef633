//! A call to HCCL while it is described: what each chip allows, and what the ranks must agree on.

use std::sync::Arc;

use jumar_acl::sys::{HcclDataType as Type, HcclReduceOp, HcclSendRecvItem, HcclSendRecvType};

use super::{Channel, Communicator, Leg, Operation, Reduction, Span};
use crate::catalog::Family;
use crate::chip::Chip;
use crate::fault::{Result, ensure, fault};
use crate::runtime::Device;

/// The products that HCCL's manual tells apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
enum Product {
    First,
    A2,
    A3,
    Ascend950,
}

impl Product {
    fn of(chip: &Chip) -> Self {
        match chip.family {
            Family::Ascend910 => Self::First,
            Family::Ascend950 => Self::Ascend950,
            Family::Ascend910B if chip.name().starts_with("Ascend910_93") => Self::A3,
            Family::Ascend910B => Self::A2,
        }
    }
}

/// Each dtype's bytes, the first product that moves it, and the first that reduces it.
const DTYPES: [(Type, u64, Product, Option<Product>); 16] = [
    (Type::INT8, 1, Product::First, Some(Product::First)),
    (Type::INT16, 2, Product::First, Some(Product::A2)),
    (Type::INT32, 4, Product::First, Some(Product::First)),
    (Type::INT64, 8, Product::First, Some(Product::First)),
    (Type::UINT8, 1, Product::First, None),
    (Type::UINT16, 2, Product::First, None),
    (Type::UINT32, 4, Product::First, None),
    (Type::UINT64, 8, Product::First, Some(Product::Ascend950)),
    (Type::FLOAT16, 2, Product::First, Some(Product::First)),
    (Type::BFLOAT16, 2, Product::A2, Some(Product::A2)),
    (Type::FLOAT32, 4, Product::First, Some(Product::First)),
    (Type::FLOAT64, 8, Product::First, Some(Product::Ascend950)),
    (Type::HIFLOAT8, 1, Product::Ascend950, None),
    (Type::FLOAT8_E4M3, 1, Product::Ascend950, None),
    (Type::FLOAT8_E5M2, 1, Product::Ascend950, None),
    (Type::FLOAT8_E8M0, 1, Product::Ascend950, None),
];

pub(crate) struct Call {
    name: &'static str,
    communicator: Arc<Communicator>,
    chip: Chip,
    dtype: Type,
    element_bytes: u64,
    first_to_reduce: Option<Product>,
    op: Option<HcclReduceOp>,
    root: Option<usize>,
}

impl Call {
    pub fn new(name: &'static str, communicator: Arc<Communicator>, device: &Arc<Device>, dtype: Type) -> Result<Self> {
        let is_its_device = communicator.device.ptr_eq(&Arc::downgrade(device));
        ensure!(is_its_device, INVALID_PARAM, "the communicator is not of the current device, {}", device.index);
        let (chip, product) = (device.chip, Product::of(&device.chip));
        let is_uneven = matches!(name, "HcclAllGatherV" | "HcclReduceScatterV");
        ensure!(!is_uneven || product > Product::First, API_NOT_SUPPORTED, "the {} has no {name}", chip.name());
        let row = DTYPES.into_iter().find(|&(own, _, first_to_move, _)| own == dtype && first_to_move <= product);
        let (_, element_bytes, _, first_to_reduce) =
            row.ok_or_else(|| fault!(UNSUPPORTED_DATA_TYPE, "{name} takes no {dtype:?} on the {}", chip.name()))?;
        Ok(Self { name, communicator, chip, dtype, element_bytes, first_to_reduce, op: None, root: None })
    }

    pub fn reducing(self, op: HcclReduceOp) -> Result<Self> {
        let (Self { name, dtype, chip, .. }, product) = (&self, Product::of(&self.chip));
        ensure!(op.name().is_some(), INVALID_PARAM, "{op:?} is not a reduction");
        let is_reducible = self.first_to_reduce.is_some_and(|first| first <= product);
        let lacks_prod = op == HcclReduceOp::PROD && matches!(*dtype, Type::INT16 | Type::BFLOAT16);
        let lacks_uneven_form = *name == "HcclReduceScatterV"
            && (matches!(*dtype, Type::UINT64 | Type::FLOAT64)
                || (*dtype == Type::INT64 && product < Product::A3)
                || (op == HcclReduceOp::PROD && product < Product::Ascend950));
        ensure!(
            is_reducible && !lacks_prod && !lacks_uneven_form,
            UNSUPPORTED_DATA_TYPE,
            "{name} has no {op:?} of {dtype:?} on the {}",
            chip.name()
        );
        Ok(Self { op: Some(op), ..self })
    }

    pub fn rooted(self, root: u32) -> Result<Self> {
        Ok(Self { root: Some(self.check_rank(root)?), ..self })
    }

    fn check_rank(&self, rank: u32) -> Result<usize> {
        ensure!((rank as usize) < self.size(), INVALID_PARAM, "there is no rank {rank} among {}", self.size());
        Ok(rank as usize)
    }

    pub fn rank(&self) -> usize {
        self.communicator.rank
    }

    pub fn size(&self) -> usize {
        self.communicator.size
    }

    pub fn is_root(&self) -> bool {
        self.root == Some(self.rank())
    }

    /// `count` elements of a buffer, from element `offset`.
    pub fn span(&self, buffer: usize, offset: u64, count: u64) -> Result<Span> {
        let bytes = |elements: u64| usize::try_from(elements.checked_mul(self.element_bytes)?).ok();
        let span = || Some(Span { address: buffer.checked_add(bytes(offset)?)?, size: bytes(count)? });
        let is_aligned = self.op.is_none() || (buffer as u64).is_multiple_of(self.element_bytes);
        ensure!(is_aligned, INVALID_PARAM, "{buffer:#x} is not aligned for {:?}", self.dtype);
        span().ok_or_else(|| fault!(INVALID_PARAM, "{count} elements from element {offset} are too many"))
    }

    /// One of a buffer's blocks of `count` elements.
    pub fn block(&self, buffer: usize, number: usize, count: u64) -> Result<Span> {
        self.span(buffer, count.saturating_mul(number as u64), count)
    }

    /// `swap` gives what is sent to a rank, and where its answer goes. Any `count` must be the same on all ranks.
    pub fn collective(&self, count: Option<u64>, swap: impl Fn(usize) -> Result<(Span, Span)>) -> Result<Operation> {
        let arguments = [
            Some(count.map_or(String::new(), |count| format!("{count} ")) + &format!("{:?}", self.dtype)),
            self.op.map(|op| format!("{op:?}")),
            self.root.map(|root| format!("root {root}")),
        ];
        let terms = format!("{}({})", self.name, arguments.into_iter().flatten().collect::<Vec<_>>().join(", "));
        let legs = (0..self.size()).map(|peer| Ok(self.leg(peer, Channel::Collective, terms.clone(), swap(peer)?)));
        let reduction = self.op.map(|op| Reduction { dtype: self.dtype, op });
        Ok(Operation { name: self.name, legs: legs.collect::<Result<_>>()?, reduction })
    }

    pub fn transfer(&self, item: &HcclSendRecvItem) -> Result<Leg> {
        let (peer, span) = (self.check_rank(item.peer)?, self.span(item.buffer.addr(), 0, item.count)?);
        let terms = format!("a transfer of {} {:?}", item.count, self.dtype);
        match item.direction {
            HcclSendRecvType::SEND => Ok(self.leg(peer, Channel::Send, terms, (span, Span::default()))),
            HcclSendRecvType::RECEIVE => Ok(self.leg(peer, Channel::Receive, terms, (Span::default(), span))),
            other => Err(fault!(INVALID_PARAM, "{other:?} is neither a send nor a receive")),
        }
    }

    fn leg(&self, peer: usize, channel: Channel, terms: String, (source, target): (Span, Span)) -> Leg {
        Leg { communicator: self.communicator.clone(), peer, channel, terms, source, target }
    }
}
