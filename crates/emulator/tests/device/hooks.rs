//! The hooks for testing a client, and the safe owners under them.

use jumar_acl::{Memory, Status};

use crate::bench::Input::On;
use crate::bench::{Bench, assert_refused};

#[test]
fn any_call_can_fail_without_a_leak() {
    let bench = Bench::new("Ascend910A");
    let (x, y) = (bench.pixel(2).filled(&[-1.0]), bench.pixel(2));
    let step = || bench.issue("Neg", &[On(&x)], &y, &[]).and(bench.stream.synchronize());
    let before = bench.emulator.counters();
    step().unwrap();
    let calls = bench.emulator.counters().calls - before.calls;
    assert!(calls > 10);
    for after in 0..calls {
        bench.emulator.fail_call(Some(after));
        let error = step().unwrap_err();
        assert_eq!(Some(error.call), bench.emulator.failed_call());
        assert_eq!(bench.emulator.counters().live_handles, before.live_handles, "{error}");
    }
    assert_eq!(bench.run("Neg", &[On(&x)], &y, &[]).unwrap(), [1.0; 16]);
}

#[test]
fn memory_can_be_limited() {
    let bench = Bench::new("Ascend910A");
    bench.emulator.limit_memory(100);
    let first = Memory::new(&bench.device, 60).unwrap();
    assert_refused(Memory::new(&bench.device, 60), Status::OUT_OF_MEMORY, "60 bytes: 40 of 100 are free");
    drop(first);
    assert_eq!(bench.device.memory_info().unwrap(), (100, 100));
}

#[test]
fn one_kernel_can_be_made_wrong() {
    let bench = Bench::new("Ascend910A");
    let (x, y) = (bench.floats(&[1]).filled(&[2.0]), bench.floats(&[1]));
    bench.emulator.break_kernel(Some("Relu"));
    assert_ne!(bench.run("Relu", &[On(&x)], &y, &[]).unwrap(), [2.0]);
    assert_eq!(bench.run("Abs", &[On(&x)], &y, &[]).unwrap(), [2.0]);
}
