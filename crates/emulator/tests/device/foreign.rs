//! Commands from other clients, through the raw interface.

use std::ffi::{CStr, c_void};
use std::ptr::{self, null, null_mut};

use jumar_acl::sys::{aclopCompileType, aclopEngineType};
use jumar_acl::{DataType, Format, Status};
use jumar_emulator::drop_in::*;

use crate::bench::{Array, Bench};

/// Runs a command with an attribute that no prototype has, on the default stream.
fn run(op_type: &CStr, inputs: &[&Array], output: &Array) -> Status {
    let arrays = || inputs.iter().copied().chain([output]);
    let address = |array: &Array| ptr::without_provenance_mut::<c_void>(array.memory.address().0);
    // SAFETY: every pointer is to a local, or to an object made here that is destroyed last.
    unsafe {
        let describe = |it: &Array| aclCreateTensorDesc(it.dtype, it.shape.len() as _, it.shape.as_ptr(), Format::ND);
        let descs: Vec<_> = arrays().map(|array| describe(array).cast_const()).collect();
        let buffers: Vec<_> = arrays().map(|array| aclCreateDataBuffer(address(array), array.memory.size())).collect();
        let (attr, count) = (aclopCreateAttr(), inputs.len());
        assert_eq!(aclopSetAttrInt(attr, c"unheard_of".as_ptr(), 1), Status::SUCCESS);
        let status = aclopCompileAndExecute(
            op_type.as_ptr(),
            count as _,
            descs.as_ptr(),
            buffers.as_ptr().cast(),
            1,
            &descs[count],
            &buffers[count],
            attr,
            aclopEngineType::SYSTEM,
            aclopCompileType::SYSTEM,
            null(),
            null_mut(),
        );
        aclopDestroyAttr(attr);
        descs.into_iter().for_each(|desc| aclDestroyTensorDesc(desc));
        buffers.into_iter().for_each(|buffer| _ = aclDestroyDataBuffer(buffer));
        if status == Status::SUCCESS { aclrtSynchronizeStream(null_mut()) } else { status }
    }
}

#[test]
fn unknown_attributes_are_tolerated_and_missing_kernels_reached_by_casts() {
    let bench = Bench::new("Ascend910B2");
    let (x, y) = (bench.halves(&[1]).filled(&[1.5]), bench.floats(&[1]).filled(&[2.0]));
    assert_eq!(run(c"Add", &[&x, &y], &y), Status::SUCCESS);
    assert_eq!((y.values(), bench.emulator.counters().hidden_casts), (vec![3.5], 1));
}

#[test]
fn a_message_is_fetched_once() {
    let bench = Bench::new("Ascend910B2");
    let x = bench.floats(&[1]);
    assert_eq!(run(c"Frobnicate", &[&x], &x), Status::OP_NOT_FOUND);
    // SAFETY: the message lives until the next fetch.
    unsafe {
        assert!(CStr::from_ptr(aclGetRecentErrMsg()).to_str().unwrap().contains("Frobnicate"));
        assert!(aclGetRecentErrMsg().is_null());
    }
}

#[test]
fn null_pointers_and_impossible_shapes_are_errors() {
    let bench = Bench::new("Ascend910B2");
    // SAFETY: the emulator checks for null.
    unsafe {
        assert!(aclCreateTensorDesc(DataType::FLOAT32, 2, null(), Format::ND).is_null());
        assert_eq!(aclSetTensorFormat(null_mut(), Format::ND), Status::INVALID_PARAM);
        assert_eq!(aclrtCreateStream(null_mut()), Status::INVALID_PARAM);
    }
    let mut x = bench.floats(&[1]);
    x.shape = vec![i64::MAX, i64::MAX];
    assert_eq!(run(c"Relu", &[&x], &x), Status::INVALID_PARAM);
}
