//! Compares a group's kernels with its commands, on the device.

use jumar_acl::Memory;
use jumar_ir::{Body, DType, Format, Literal, TensorType, Value};

use super::fused::Fused;
use super::unfused::Unfused;
use crate::Result;
use crate::executor::{Device, block, unblock};
use crate::testing::{Difference, Tolerance};

/// Large tensors repeat this many elements. It is a prime, so that no tile or row meets the same ones as the next.
const PERIOD: usize = 65_521;
/// What results hold before a kernel runs: NaN, or no bool.
const UNWRITTEN: u8 = 0xff;
/// The most elements of a tensor without padding that the host holds at once.
const PIECE: usize = 64 * PERIOD;

/// How the two differ on made-up operands, if they do.
pub(super) fn run(body: &Body, fused: &mut Fused, device: &Device) -> Result<Option<String>> {
    let (graph, mut random) = (body.graph(), fastrand::Rng::with_seed(0));
    let allocate = |bytes| device.allocate(bytes, "checking a generated kernel");
    let filled = |ty: &TensorType, piece: &[u8]| -> Result<Memory> {
        let memory = allocate(ty.bytes())?;
        pieces(ty).try_for_each(|(start, length)| memory.write(start, &piece[..length]))?;
        Ok(memory)
    };
    let largest = graph.inputs().iter().map(|&input| graph.ty(input).numel()).max().unwrap_or(0);
    let operand = |&input: &Value| {
        let ty = graph.ty(input);
        if !graph.nodes().any(|(_, node)| jumar_codegen::pool_indices(node) == Some(input)) {
            return filled(ty, &made_up(ty, ty.numel() < largest, &mut random)?);
        }
        let (memory, map) = (allocate(ty.bytes())?, made_up_indices(ty, &mut random));
        (0..ty.bytes() as usize).step_by(map.bytes().len()).try_for_each(|start| memory.write(start, map.bytes()))?;
        Ok(memory)
    };
    let operands: Vec<_> = graph.inputs().iter().map(operand).collect::<Result<_>>()?;
    let types = Vec::from_iter(graph.outputs().iter().map(|output| graph.ty(output.value)));
    let unwritten = || types.iter().map(|ty| filled(ty, &vec![UNWRITTEN; piece_bytes(ty)])).collect::<Result<Vec<_>>>();
    let (actual, expected) = (unwritten()?, unwritten()?);

    let mut unfused = Unfused::new(body, None, device)?;
    let (workspace, stream) = (allocate(unfused.workspace_bytes.max(fused.workspace_bytes))?, device.stream()?);
    let tensors = |results: &[Memory]| Vec::from_iter(operands.iter().chain(results).map(Memory::address));
    let stream = stream.bind()?;
    // SAFETY: each tensor has an allocation of its own, and all outlive the wait.
    let launched = unsafe {
        let first = unfused.launch(&tensors(&expected), workspace.address(), &stream);
        first.and_then(|()| fused.launch(&tensors(&actual), workspace.address(), &stream))
    };
    launched.and(stream.synchronize())?;
    for (position, ty) in types.into_iter().enumerate() {
        if let Some(found) = difference([&actual[position], &expected[position]], ty, Tolerance::of_graph(graph))? {
            return Ok(Some(format!("its kernel differs from its commands in result {position}, where {found}")));
        }
    }
    Ok(None)
}

fn difference(both: [&Memory; 2], ty: &TensorType, tolerance: Tolerance) -> Result<Option<Difference>> {
    for (start, length) in pieces(ty) {
        let mut read = [vec![0; length], vec![0; length]];
        both.iter().zip(&mut read).try_for_each(|(memory, bytes)| memory.read(start, bytes))?;
        if read[0] != read[1] {
            let flat = ty.with_shape([8 * length as i64 / ty.dtype.bits() as i64]);
            let [actual, expected] = read.map(|bytes| unblock(bytes, if ty.is_padded() { ty } else { &flat }));
            let difference = Difference::between(&actual?, &expected?);
            if !difference.is_within(tolerance) {
                return Ok(Some(difference));
            }
        }
    }
    Ok(None)
}

fn piece_bytes(ty: &TensorType) -> usize {
    let whole = ty.bytes() as usize;
    if ty.is_padded() { whole } else { whole.min(PIECE * ty.dtype.bits().div_ceil(8) as usize) }
}

/// The start and the length of each piece, in bytes.
fn pieces(ty: &TensorType) -> impl Iterator<Item = (usize, usize)> {
    let (whole, piece) = (ty.bytes() as usize, piece_bytes(ty));
    (0..whole).step_by(piece.max(1)).map(move |start| (start, piece.min(whole - start)))
}

/// The stored bytes of a piece of an operand. The largest take few values, so that none is within rounding of a ReLU's edge, and
/// the others are positive, as a variance is.
fn made_up(ty: &TensorType, is_small: bool, random: &mut fastrand::Rng) -> Result<Vec<u8>> {
    let element = |_| match ty.dtype {
        DType::U8 => f64::from(random.u8(..)),
        dtype if !dtype.is_float() => f64::from(random.u8(..2)),
        _ if is_small => 0.5 + random.f64(),
        _ => f64::from(2 * random.i8(-8..8) + 1) / 8.0,
    };
    let period = Literal::vector(ty.dtype, (0..PERIOD.min(ty.numel() as usize)).map(element));
    let length = piece_bytes(ty).min(ty.with_format(Format::Plain).bytes() as usize);
    let mut bytes = period.bytes().repeat(length.div_ceil(period.bytes().len().max(1)));
    bytes.truncate(length);
    Ok(if ty.is_padded() { block(&Literal::from_bytes(ty.dtype, &ty.shape, bytes)?, ty.format).into() } else { bytes })
}

/// One map of the indices of a max pool whose windows are two elements long on each axis.
fn made_up_indices(ty: &TensorType, random: &mut fastrand::Rng) -> Literal {
    let indices = ty.shape[2..].iter().fold(vec![0], |outer, &size| {
        outer
            .into_iter()
            .flat_map(|outer| (0..size).map(move |at| (outer, at)))
            .map(|(outer, at)| 2 * (outer * size + at) + random.i64(0..2))
            .collect()
    });
    Literal::vector(ty.dtype, indices.into_iter().map(|index: i64| index as f64))
}
