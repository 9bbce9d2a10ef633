//! The seam, with a launcher that does what aclop cannot: it takes strides, and needs workspace.

use jumar_acl::{Address, BoundStream};
use jumar_ir::{Chip, DType, Interface, Literal, Stage, Target};
use jumar_passes::{Command, Operand, Pipeline, Planning, Program, Strides};

use super::aclop::Aclop;
use super::launcher::Launcher;
use crate::{Device, Executable, Report, Result, Tensors};

/// Of 16 floats.
const ROW_BYTES: usize = 64;

/// Takes commands whose first input is a view of rows. It gathers them in its workspace, and has aclop do the rest.
#[derive(Default)]
struct Gathering {
    aclop: Aclop,
    /// For each kernel, the element at which each row starts.
    rows: Vec<Vec<i64>>,
}

impl Launcher for Gathering {
    fn takes(&self, command: &Command) -> bool {
        matches!(command.inputs[0].1, Operand::Strided(..))
    }

    fn prepare(
        &mut self,
        program: &Program,
        device: &Device,
        commands: &[&Command],
        done: &mut dyn FnMut(),
    ) -> Result<()> {
        for &command in commands {
            let Operand::Strided(ty, place, view) = &command.inputs[0].1 else { unreachable!() };
            let Strides { strides, offset, .. } = &**view;
            let start = |row| offset + row / ty.shape[1] * strides[0] + row % ty.shape[1] * strides[1];
            self.rows.push((0..ty.shape[0] * ty.shape[1]).map(start).collect());
            let mut dense = command.clone();
            dense.inputs[0].1 = Operand::Device(ty.clone(), *place);
            self.aclop.prepare(program, device, &[&dense], done)?;
        }
        Ok(())
    }

    fn workspace_bytes(&self, kernel: usize) -> u64 {
        (self.rows[kernel].len() * ROW_BYTES) as u64
    }

    unsafe fn launch(
        &mut self,
        kernel: usize,
        operands: &[Address],
        workspace: Address,
        stream: &BoundStream<'_>,
    ) -> jumar_acl::Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            for (row, &start) in self.rows[kernel].iter().enumerate() {
                stream.copy(workspace.offset(row * ROW_BYTES), operands[0].offset(4 * start as usize), ROW_BYTES)?;
            }
            self.aclop.launch(kernel, &[&[workspace], &operands[1..]].concat(), Address(0), stream)
        }
    }
}

/// `%swapped` is the last reader of `%square` and has its type, so with no strides it would be computed in place.
const SWAPS: &str = "jir 1
    %x = input : f32[2,2,16]
    %square = aten.mul(%x, %x)
    %view = strided(%square, [16, 32, 1]) : f32[2,2,16]
    %swapped = aten.neg(%view)
    %last = strided(%x, [0, 0, 1], 48) : f32[2,2,16]
    %y = aten.sub(%last, %swapped)
    output %y";

/// Runs `SWAPS`, and gives the workspace that the executor allocates.
fn swap(planning: Planning) -> u64 {
    let (chip, graph) = (Chip::default(), SWAPS.parse().unwrap());
    let mut target = Target::new(chip);
    (target.interface, target.generate_kernels) = (Some(Interface::Aclop), false);
    let program = Pipeline::default().with_planning(planning).compile(&graph, &target).unwrap();
    let commands = &program.stage(Stage::Forward).commands;
    assert_ne!(commands[0].outputs, commands[1].outputs, "a view with strides is not overwritten as it is read");

    let (device, planned, mut counts) = (Device::emulator(chip).unwrap(), Report::new(&program), Vec::new());
    let launchers = vec![Box::new(Gathering::default()) as _, Box::new(Aclop::default()) as _];
    let executable = Executable::prepare_with(program, &device, launchers, |done, of| counts.push((done, of))).unwrap();
    assert_eq!(counts, [(0, 3), (1, 3), (2, 3), (3, 3)]);

    let x = Literal::new(DType::F32, [2, 2, 16], 0..64).unwrap();
    let expected = [0, 2, 1, 3].into_iter().flat_map(|row| (0..16).map(move |at| 48 + at + i32::pow(16 * row + at, 2)));
    let outputs = executable.run(&Tensors::from([("x".into(), x)])).unwrap();
    assert_eq!(outputs["y"], Literal::new(DType::F32, [2, 2, 16], expected).unwrap());

    let loaded = Report::of_loaded(&executable);
    assert_eq!(loaded.peak_bytes, planned.peak_bytes + loaded.workspace_bytes);
    loaded.workspace_bytes
}

#[test]
fn workspace_is_allocated_for_each_stream_unless_enough_is_planned() {
    let mut planning = Planning::default();
    assert_eq!(swap(planning), 256);
    planning.workspace_bytes = |_, _, _| 255;
    assert_eq!(swap(planning), 256);
    planning.is_aside = |_, node, _| node.origin.name() == "swapped";
    assert_eq!(swap(planning), 512);
    planning.workspace_bytes = |_, _, _| 256;
    assert_eq!(swap(planning), 0);
}
