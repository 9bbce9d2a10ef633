//! A step on an ACL whose launches do nothing, so that all that is left is the executor's own work.

use std::ffi::{c_int, c_void};

use jumar::acl::sys::{aclDataBuffer, aclError, aclopHandle, aclrtStream};
use jumar::acl::{self, Acl};
use jumar::emulator::Emulator;
use jumar::{Address, Bindings, Device, Executable, Interface, Pipeline, Stage, Stream, Target};

pub const COMMANDS: usize = 1000;

pub struct IdleStep {
    executable: Executable,
    stream: Stream,
    base: usize,
    /// Keeps the borrowed context open.
    _owner: acl::Device,
}

extern "C" fn skip_launch(
    _: *mut aclopHandle,
    _: c_int,
    _: *const *const aclDataBuffer,
    _: c_int,
    _: *const *mut aclDataBuffer,
    _: aclrtStream,
) -> aclError {
    aclError::SUCCESS
}

extern "C" fn skip_update(_: *mut aclDataBuffer, _: *mut c_void, _: usize) -> aclError {
    aclError::SUCCESS
}

impl IdleStep {
    #[expect(clippy::disallowed_methods, reason = "it stands in for CANN")]
    pub fn new() -> Self {
        let owner = Emulator::new("Ascend910B2").unwrap().open().unwrap();
        let mut table = *owner.acl().table();
        (table.aclopExecWithHandle, table.aclUpdateDataBuffer) = (skip_launch, skip_update);
        let owners_stream = Stream::new(&owner).unwrap();
        let _current = owners_stream.bind().unwrap();
        // SAFETY: the table is the emulator's but for two functions that touch nothing, and `owner` is kept.
        let device =
            Device::from_acl(unsafe { acl::Device::borrow_current(&Acl::from_table(table)) }.unwrap()).unwrap();
        let device = device.with_host_jit(false);

        let link = |at: usize| format!("%v{} = aten.{}(%v{at}, %v{})\n", at + 1, ["mul", "maximum"][at % 2], at / 2);
        let text =
            format!("jir 1\n%v0 = input : f32[64]\n{}output %v{COMMANDS}", (0..COMMANDS).map(link).collect::<String>());
        let mut target = Target::new(device.chip());
        target.interface = Some(Interface::Aclop);
        let program = Pipeline::unoptimized().compile(&text.parse().unwrap(), &target).unwrap();
        assert_eq!(program.stage(Stage::Forward).commands.len(), COMMANDS);
        let (executable, stream) = (Executable::load(program, &device).unwrap(), device.stream().unwrap());
        Self { executable, stream, base: 0, _owner: owner }
    }

    /// Every address differs from the last step's, which is the worst case.
    pub fn launch(&mut self) {
        self.base += 64;
        let [input, output, scratch] = [1 << 20, 2 << 20, 3 << 20].map(|offset| Address(self.base + offset));
        let (inputs, outputs) = ([input], [output]);
        let bindings = Bindings::new(&inputs, &outputs, Address(0), scratch);
        // SAFETY: no launch reaches the device, so nothing reads the addresses.
        unsafe { self.executable.launch(Stage::Forward, &self.stream, &bindings) }.unwrap();
    }
}
