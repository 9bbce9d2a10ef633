//! Checks a command against its op type's prototype, and its descriptions against their formats.

use std::mem::discriminant;

use jumar_acl::Format;

use super::{Plan, Port, Role};
use crate::catalog::{Arity, Layout, Slot};
use crate::command::Operand;
use crate::fault::{Result, ensure, fault};
use crate::layout::{Blocking, lanes};

/// The operands that are present, each as yet taken by the kernel as it is stored.
pub(super) fn ports(plan: &Plan) -> Result<Vec<Port>> {
    let Plan { command, op, kernel, .. } = plan;
    if command.is_strict() {
        check_attrs(plan)?;
    }
    let mut ports = Vec::with_capacity(command.inputs.len() + command.outputs.len());
    for is_output in [false, true] {
        let (operands, slots, mask) = match is_output {
            false => (&command.inputs, &op.inputs, kernel.mask_input),
            true => (&command.outputs, &op.outputs, kernel.mask_output),
        };
        let (first_position, first_slot) = if is_output { (command.inputs.len(), op.inputs.len()) } else { (0, 0) };
        let mismatch = |message: String| match is_output {
            false => fault!(OP_INPUT_NOT_MATCH, "inputs: {message}"),
            true => fault!(OP_OUTPUT_NOT_MATCH, "outputs: {message}"),
        };
        for (index, slot) in assign(operands, slots, command.is_strict()).map_err(mismatch)?.into_iter().enumerate() {
            let Some(operand) = operands[index].clone() else { continue };
            let mut port = Port {
                position: first_position + index,
                slot: first_slot + slot,
                is_output,
                is_mask: mask == Some(index),
                stored: None,
                kernel_dtype: operand.dtype,
                kernel_layout: operand.layout(),
                operand,
            };
            if let ("Identity", [source], false) = (op.name, &ports[..], command.is_strict()) {
                infer_converted_shape(source, &mut port.operand);
            }
            check_format(plan, &mut port).map_err(|fault| fault.about(slots[slot].name))?;
            ports.push(port);
        }
    }
    ensure!(!ports.is_empty(), OP_OUTPUT_NOT_MATCH, "there are no operands");
    // torch_npu describes the output of ViewCopy by its view, and passes the buffer of the whole destination.
    if let ("ViewCopy", [destination, .., output]) = (op.name, &mut ports[..])
        && output.stored.is_none()
        && !command.is_strict()
    {
        output.operand.shape.clone_from(&destination.operand.shape);
    }
    Ok(ports)
}

/// torch_npu converts a whole storage into a view of another, which it describes by the view's shape and the storage's
/// blocks. CANN takes the shape from the input.
fn infer_converted_shape(source: &Port, target: &mut Operand) {
    let inferred = Operand { shape: source.operand.shape.clone(), ..target.clone() };
    let fills_storage = match target.layout() {
        Layout::Plain => inferred.len() == target.storage_shape.iter().product::<usize>(),
        _ => stored_blocking(&inferred, false).is_some_and(|blocking| blocking.storage_shape == target.storage_shape),
    };
    if fills_storage {
        *target = inferred;
    }
}

/// For one-byte elements torch_npu has its own idea of the lanes: 32 in FRACTAL_NZ, and 16 in the other formats.
fn stored_blocking(operand: &Operand, strict: bool) -> Option<Blocking> {
    let c0 = match operand.storage_shape.last() {
        Some(&given @ (16 | 32)) if operand.dtype.size() == 1 && !strict => given,
        _ => lanes(operand.dtype),
    };
    Blocking::new(operand.layout(), &operand.shape, c0)
}

/// The slot of each operand.
fn assign(operands: &[Option<Operand>], slots: &[Slot], strict: bool) -> std::result::Result<Vec<usize>, String> {
    let spare = (operands.len() + 1).saturating_sub(slots.len());
    let width = |slot: &Slot| if slot.arity == Arity::Dynamic { spare } else { 1 };
    let places: Vec<_> = (0..slots.len()).flat_map(|slot| (0..width(&slots[slot])).map(move |n| (slot, n))).collect();
    if operands.len() > places.len() {
        return Err(format!("{} are given, but the prototype has {}", operands.len(), places.len()));
    }
    for (index, &(slot, member)) in places.iter().enumerate() {
        let Slot { name, arity, .. } = slots[slot];
        match operands.get(index).and_then(Option::as_ref) {
            None if arity != Arity::Optional => return Err(format!("{name} is missing")),
            Some(Operand { name: given, .. }) if strict && !given.is_empty() => {
                let expected = if arity == Arity::Dynamic { format!("{name}{member}") } else { name.to_owned() };
                if *given != expected {
                    return Err(format!("{expected} is named {given}"));
                }
            }
            _ => {}
        }
    }
    Ok(places[..operands.len()].iter().map(|place| place.0).collect())
}

fn check_attrs(Plan { command, op, .. }: &Plan) -> Result {
    // Names that start with an underscore are hints to the compiler, not attributes of the op.
    for (name, value) in command.attrs.iter().filter(|(name, _)| !name.starts_with('_')) {
        let spec = op.attr(name).ok_or_else(|| fault!(OP_ATTR_NOT_MATCH, "the prototype has no attribute {name}"))?;
        let same_type = discriminant(value) == discriminant(&spec.default);
        ensure!(same_type, OP_ATTR_NOT_MATCH, "{name} is {value:?}, but must be of the type of {:?}", spec.default);
    }
    match op.attrs.iter().find(|spec| spec.required && !command.attrs.contains_key(spec.name)) {
        Some(spec) => Err(fault!(OP_ATTR_NOT_MATCH, "the attribute {} is required", spec.name)),
        None => Ok(()),
    }
}

fn check_format(plan: &Plan, port: &mut Port) -> Result {
    let Operand { origin_format: origin, storage_format: storage, .. } = port.operand;
    let (layout, strict) = (port.operand.layout(), plan.command.is_strict());
    let channels_first = |format| !matches!(format, Format::NHWC | Format::HWCN | Format::NDHWC);
    let known = origin.name().is_some() && storage.name().is_some();
    let modelled = origin == storage || (channels_first(origin) && channels_first(storage));
    ensure!(known && modelled, FORMAT_NOT_MATCH, "the emulator lacks {origin:?} stored as {storage:?}");
    ensure!(port.on_device() || !port.is_output, INVALID_PARAM, "an output cannot be in host memory");
    if strict && matches!(plan.role, Role::Convolution { .. }) && port.rank() >= 4 {
        ensure!(origin != Format::ND, FORMAT_NOT_MATCH, "a convolution's operand needs named axes, not ND");
    }
    if layout == Layout::Plain || port.is_mask {
        return Ok(());
    }
    let origin_fits = match layout {
        Layout::Nc1hwc0 | Layout::FractalZ => origin == Format::NCHW,
        Layout::Ndc1hwc0 | Layout::FractalZ3d => origin == Format::NCDHW,
        _ => origin != storage,
    };
    let blocking = stored_blocking(&port.operand, strict).filter(|_| port.on_device() && (origin_fits || !strict));
    let blocking = blocking.ok_or_else(|| fault!(FORMAT_NOT_MATCH, "this tensor cannot be stored as {storage:?}"))?;
    let expected = &blocking.storage_shape;
    ensure!(*expected == port.operand.storage_shape, FORMAT_NOT_MATCH, "the storage shape must be {expected:?}");
    port.stored = Some(blocking);
    Ok(())
}
