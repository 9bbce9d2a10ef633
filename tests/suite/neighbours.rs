//! No byte outside the tensors that a caller gives may change, though kernels store whole blocks.

use jumar::nn::Model;
use jumar::train::{Optimizer, Recipe, Trainer};
use jumar::{Address, Bindings, Chip, Device, Executable, Memory, Stage};

use crate::common::{compile, tensors};

/// The floats 0, 1, 2 and so on, in which each tensor starts at a multiple of 16.
fn counting(device: &Device) -> (Memory, Vec<f32>) {
    let floats: Vec<_> = (0..48).map(|number| number as f32).collect();
    let memory = device.allocate(4 * 48, "the caller's tensors").unwrap();
    memory.write(0, &floats.iter().flat_map(|float| float.to_le_bytes()).collect::<Vec<_>>()).unwrap();
    (memory, floats)
}

fn floats_of(memory: &Memory) -> Vec<f32> {
    let mut bytes = vec![0; memory.size()];
    memory.read(0, &mut bytes).unwrap();
    bytes.as_chunks().0.iter().map(|&float| f32::from_le_bytes(float)).collect()
}

#[test]
fn an_output_and_an_updated_input_leave_what_follows_them_alone() {
    let text = "jir 1\n%x = input : f32[3]\n%y = aten.add(%x, %x)\n%s = aten.sum(%y)\noutput %y updates %x\noutput %s";
    let device = Device::emulator(Chip::default()).unwrap();
    let executable = Executable::load(compile(text, device.chip()), &device).unwrap();
    let ((memory, mut expected), stream) = (counting(&device), device.stream().unwrap());
    let scratch = device.allocate(executable.program().stage(Stage::Forward).scratch_bytes, "scratch").unwrap();
    let (inputs, outputs) = ([memory.address()], [Address(0), memory.address().offset(64)]);
    let bindings = Bindings::new(&inputs, &outputs, Address(0), scratch.address());
    for _ in 0..2 {
        // SAFETY: the buffers outlive the wait.
        unsafe { executable.launch(Stage::Forward, &stream, &bindings) }.unwrap();
    }
    stream.synchronize().unwrap();
    expected[..3].copy_from_slice(&[0.0, 4.0, 8.0]);
    expected[16] = 12.0;
    assert_eq!(floats_of(&memory), expected);
}

#[test]
fn a_trainer_that_updates_its_batch_leaves_what_follows_that_alone() {
    let text = "jir 1\n%x = input : f32[3]\n%w = parameter : f32[3]\n%y = aten.mul(%x, %w)\n%loss = aten.sum(%y)
        %next = aten.add(%x, 1)\noutput %loss\noutput %next updates %x";
    let model = Model::new(text.parse().unwrap(), tensors(&[("w", &[3], &[1., 1., 1.])]));
    let device = Device::emulator(Chip::default()).unwrap();
    let (memory, mut expected) = counting(&device);
    let mut trainer = Trainer::new(&device, &model, &Recipe::new(Optimizer::sgd(0.0), 0.1)).unwrap();
    // SAFETY: the batch outlives the wait for the loss.
    unsafe { trainer.launch_gradients(&[("x", memory.address())]) }.unwrap();
    assert_eq!(trainer.loss().unwrap(), 3.0);
    expected[..3].copy_from_slice(&[1.0, 2.0, 3.0]);
    assert_eq!(floats_of(&memory), expected);
}
