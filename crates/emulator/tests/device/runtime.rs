//! Memory, contexts, streams and events.

use std::{ptr, thread};

use jumar_acl::sys::{aclrtMemMallocPolicy, aclrtMemcpyKind};
use jumar_acl::{Address, CompileOption, Memory, Op, Status, Stream};
use jumar_emulator::drop_in;

use crate::bench::Input::On;
use crate::bench::{Array, Bench, assert_refused};

#[test]
fn fresh_memory_is_nan_and_work_waits_for_a_synchronize() {
    let bench = Bench::new("Ascend910B2");
    let (x, y) = (bench.floats(&[2]).filled(&[-1.0, 2.0]), bench.floats(&[2]));
    bench.issue("Relu", &[On(&x)], &y, &[]).unwrap();
    assert!(y.values().iter().all(|value| value.is_nan()));
    bench.stream.synchronize().unwrap();
    assert_eq!(y.values(), [0.0, 2.0]);
}

#[test]
fn freeing_what_queued_work_uses_fails_the_synchronize_and_no_later_one() {
    let bench = Bench::new("Ascend910B2");
    let y = bench.floats(&[2]).filled(&[-3.0]);
    bench.issue("Relu", &[On(&bench.floats(&[2]))], &y, &[]).unwrap();
    assert_refused(bench.stream.synchronize(), Status::AI_CORE_EXCEPTION, "freed, or never allocated, in Relu");
    assert_eq!(bench.run("Neg", &[On(&y)], &y, &[]).unwrap(), [3.0; 2]);
}

#[test]
fn overruns_are_refused() {
    let bench = Bench::new("Ascend910B2");
    let (mut x, y) = (bench.floats(&[2]), bench.floats(&[3]));
    // SAFETY: the emulator reports misused device memory as an error.
    let copied = unsafe { bench.stream.bind().unwrap().copy(x.memory.address(), y.memory.address(), 12) };
    assert_refused(copied, Status::INVALID_PARAM, "overrun an allocation of 8");
    x.shape = vec![3];
    assert_refused(bench.run("Relu", &[On(&x)], &y, &[]), Status::GE_PARAM_INVALID, "the buffer has 8 bytes");
}

#[test]
fn a_copy_that_takes_a_device_address_for_the_hosts_is_refused() {
    let bench = Bench::new("Ascend910B2");
    let x = bench.floats(&[2]);
    let address = ptr::without_provenance_mut(x.memory.address().0);
    for kind in [aclrtMemcpyKind::HOST_TO_DEVICE, aclrtMemcpyKind::DEVICE_TO_HOST, aclrtMemcpyKind::HOST_TO_HOST] {
        // SAFETY: the emulator reports misused device memory as an error.
        assert_eq!(unsafe { drop_in::aclrtMemcpy(address, 8, address, 8, kind) }, Status::INVALID_PARAM);
    }
}

#[test]
fn an_op_may_outlive_the_devices_own_streams_but_not_a_destroyed_one() {
    let bench = Bench::new("Ascend910B2");
    let x = bench.floats(&[1]).filled(&[1.0]);
    let mut op = Op::new(&bench.device, "Neg", &[x.operand()], &[x.operand()], &[]).unwrap();
    op.set_input(0, x.memory.address()).and(op.set_output(0, x.memory.address())).unwrap();
    // SAFETY: `x` outlives the wait.
    let run = |stream: Stream| unsafe { op.launch(&stream.bind().unwrap()) }.and(stream.synchronize());
    (0..3).for_each(|_| run(Stream::new(&bench.device).unwrap()).unwrap());
    assert_eq!(x.values(), [-1.0]);

    let on_passing_stream = || {
        let mut raw = ptr::null_mut();
        // SAFETY: the emulator reports an op that has outlived a stream as an error.
        unsafe {
            assert_eq!(drop_in::aclrtCreateStream(&mut raw), Status::SUCCESS);
            let result = run(Stream::borrow(&bench.device, raw));
            assert_eq!(drop_in::aclrtDestroyStream(raw), Status::SUCCESS);
            result
        }
    };
    on_passing_stream().unwrap();
    assert_refused(on_passing_stream(), Status::INVALID_PARAM, "has outlived a stream");
}

#[test]
fn a_compile_option_gives_its_length_but_not_its_value() {
    let (bench, option) = (Bench::new("Ascend910B2"), CompileOption::PRECISION_MODE);
    assert!(!bench.device.has_compile_option(option).unwrap());
    bench.device.set_compile_option(option, "force_fp16").unwrap();
    assert!(bench.device.has_compile_option(option).unwrap());
    // SAFETY: the buffer has this length.
    assert_eq!(unsafe { drop_in::aclGetCompileopt(option, [0; 64].as_mut_ptr(), 64) }, Status::API_NOT_SUPPORTED);
}

#[test]
fn a_new_thread_has_no_context_until_an_owner_binds_it() {
    let bench = Bench::new("Ascend910A");
    let device = &bench.device;
    let on_new_thread = || {
        // SAFETY: the pointer is to a local.
        let status = unsafe { drop_in::aclrtMalloc(&mut ptr::null_mut(), 8, aclrtMemMallocPolicy::HUGE_FIRST) };
        assert_eq!(status, Status::NO_CONTEXT);
        Memory::new(device, 8).unwrap();
    };
    thread::scope(|scope| scope.spawn(on_new_thread).join().unwrap());
}

#[test]
fn chips_on_one_thread_and_on_several_do_not_interfere() {
    let overflow = |bench: &Bench| {
        let x = bench.halves(&[1]).filled(&[60000.0]);
        bench.run("Add", &[On(&x), On(&x)], &x, &[]).unwrap()[0]
    };
    let both = || {
        let (old, new) = (Bench::new("ascend910a"), Bench::new("Ascend910B4"));
        for _ in 0..50 {
            assert_eq!((overflow(&old), overflow(&new)), (65504.0, f32::INFINITY));
        }
        assert_eq!((old.device.soc_name().unwrap().as_str(), old.emulator.counters().launches), ("Ascend910A", 50));
    };
    thread::scope(|scope| [(); 3].map(|()| scope.spawn(both)).into_iter().for_each(|it| it.join().unwrap()));
}

#[test]
fn a_stream_that_waits_for_an_event_runs_the_other_only_that_far() {
    let bench = Bench::new("Ascend910B2");
    let (x, y) = (bench.floats(&[1]), bench.floats(&[1]));
    let fill = |stream, memory: &Memory| {
        // SAFETY: device addresses are never dereferenced.
        unsafe { drop_in::aclrtMemsetAsync(ptr::without_provenance_mut(memory.address().0), 4, 0, 4, stream) }
    };
    let (_bound, mut other, mut event) = (bench.stream.bind().unwrap(), ptr::null_mut(), ptr::null_mut());
    let default = ptr::null_mut();
    // SAFETY: the pointers are to locals, or are handles that the emulator has just given.
    let statuses = unsafe {
        [
            drop_in::aclrtCreateStream(&mut other),
            drop_in::aclrtCreateEvent(&mut event),
            fill(other, &x.memory),
            drop_in::aclrtRecordEvent(event, other),
            fill(other, &y.memory),
            drop_in::aclrtStreamWaitEvent(default, event),
            drop_in::aclrtSynchronizeStream(default),
        ]
    };
    assert_eq!(statuses, [Status::SUCCESS; 7]);
    assert!(x.values() == [0.0] && y.values()[0].is_nan());
}

#[test]
fn a_kernel_overwrites_the_rest_of_its_last_block_but_a_copy_does_not() {
    let bench = Bench::new("Ascend910B2");
    let x = bench.floats(&[3]).filled(&[1.0]);
    let mut op = Op::new(&bench.device, "Neg", &[x.operand()], &[x.operand()], &[]).unwrap();
    op.set_input(0, x.memory.address()).unwrap();
    for start in [0, 1] {
        let [written, copied] = [(); 2].map(|()| bench.floats(&[12]).filled(&[7.0]));
        let [output, target] = [&written, &copied].map(|array| Address(array.memory.address().0 + 4 * start));
        op.set_output(0, output).unwrap();
        let stream = bench.stream.bind().unwrap();
        // SAFETY: the arrays outlive the wait.
        unsafe { op.launch(&stream).and(stream.copy(target, x.memory.address(), 12)) }.unwrap();
        bench.stream.synchronize().unwrap();
        let changed = |array: &Array| (0..12).filter(|at| array.values()[*at] != 7.0).collect::<Vec<_>>();
        assert_eq!(changed(&written), Vec::from_iter(start..start + 8));
        assert_eq!(changed(&copied), Vec::from_iter(start..start + 3));
    }
}
