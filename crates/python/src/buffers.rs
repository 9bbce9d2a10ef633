//! Which of the caller's buffers a stage touches.

use jumar::passes::Region;
use jumar::{Address, Stage};

/// The positions, among the graph's inputs and outputs, of the caller's buffers that one stage touches.
#[derive(Default)]
pub(crate) struct Buffers {
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

impl Buffers {
    pub fn of(program: &jumar::Program, stage: Stage) -> Self {
        let mut buffers = Self::default();
        for region in program.stage(stage).regions() {
            match region {
                Region::Input(position) => buffers.inputs.push(position),
                Region::Output(position) => buffers.outputs.push(position),
                _ => {}
            }
        }
        buffers
    }

    /// Puts an address for each of these buffers at its position among all of the graph's inputs, and outputs.
    pub fn scattered(
        &self,
        program: &jumar::Program,
        inputs: impl IntoIterator<Item = usize>,
        outputs: impl IntoIterator<Item = usize>,
    ) -> (Vec<Address>, Vec<Address>) {
        let graph = program.graph();
        (
            scattered(inputs, &self.inputs, graph.inputs().len()),
            scattered(outputs, &self.outputs, graph.outputs().len()),
        )
    }
}

fn scattered(addresses: impl IntoIterator<Item = usize>, positions: &[usize], count: usize) -> Vec<Address> {
    let mut all = vec![Address(0); count];
    for (address, &position) in addresses.into_iter().zip(positions) {
        all[position] = Address(address);
    }
    all
}
