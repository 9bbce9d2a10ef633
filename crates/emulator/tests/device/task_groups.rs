//! aclnn calls in a graph, and their replacement.

use std::ptr::{null, null_mut};

use jumar_acl::sys::*;
use jumar_acl::{DataType, Format, Status};
use jumar_emulator::aclnn::symbol;
use jumar_emulator::drop_in::*;

use crate::client::*;

/// Issues `x += amount` on one float32, and destroys the arguments at once.
fn add(x: *mut c_void, amount: f32, stream: aclrtStream) -> Outcome {
    type Object = *mut c_void;
    macro_rules! call {
        ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
            std::mem::transmute::<*const c_void, unsafe extern "C" fn($($type),*) -> $result>(
                symbol(stringify!($name)).unwrap(),
            )($($argument),*)
        };
    }
    let (dtype, mut size, mut executor) = (DataType::FLOAT32, 0, null_mut());
    // SAFETY: the signatures are aclnn's, and the pointers are to locals.
    unsafe {
        let tensor = call!(aclCreateTensor(
            &1 => *const i64, 1 => u64, dtype => DataType, null() => *const i64, 0 => i64, Format::ND => Format,
            &1 => *const i64, 1 => u64, x => *mut c_void
        ) -> Object);
        let scalars = [amount, 1.0].map(|it| call!(aclCreateScalar(&it => *const f32, dtype => DataType) -> Object));
        let planned = call!(aclnnInplaceAddsGetWorkspaceSize(
            tensor => Object, scalars[0] => Object, scalars[1] => Object, &mut size => *mut u64,
            &mut executor => *mut Object
        ) -> Status);
        assert_eq!((planned, size), (Status::SUCCESS, 0));
        let issued = call!(aclnnInplaceAdds(null_mut() => *mut c_void, 0 => u64, executor => Object, stream => aclrtStream) -> Status);
        let issued = outcome(issued, Status::SUCCESS);
        scalars.into_iter().for_each(|it| _ = call!(aclDestroyScalar(it => Object) -> Status));
        _ = call!(aclDestroyTensor(tensor => Object) -> Status);
        issued
    }
}

fn begin_group(stream: aclrtStream) -> Outcome {
    acl!(aclmdlRICaptureTaskGrpBegin(stream))
}

fn end_group(stream: aclrtStream) -> Outcome<aclrtTaskGrp> {
    made!(|it| aclmdlRICaptureTaskGrpEnd(stream, it))
}

#[test]
fn a_call_keeps_its_scalars_until_an_update_has_run() {
    let client = Client::new("Ascend910B2");
    let (x, main, updater) = (upload(&[0_f32]), client.stream, new_stream());
    begin(main).and(add(x, 1.0, main)).and(begin_group(main)).and(add(x, 10.0, main)).unwrap();
    let (group, graph) = (end_group(main).unwrap(), end(main).unwrap());
    let replayed = || replay(graph, main).and_then(|()| client.wait()).map(|()| read::<f32>(x, 1)[0]);
    assert_eq!(replayed(), Ok(11.0));
    acl!(aclmdlRICaptureTaskUpdateBegin(updater, group)).and(add(x, 100.0, updater)).unwrap();
    acl!(aclmdlRICaptureTaskUpdateEnd(updater)).unwrap();
    assert_eq!(replayed(), Ok(22.0));
    follow(main, updater).unwrap();
    assert_eq!(replayed(), Ok(123.0));
    acl!(aclrtFree(x)).unwrap();
    assert_fails(replayed(), Status::AI_CORE_EXCEPTION, "freed, or never allocated, in aclnnInplaceAdds");
}

#[test]
fn a_task_group_holds_operators_and_is_replaced_by_as_many() {
    let client = Client::new("Ascend950PR_9599");
    let (x, stream) = (allocate(4), client.stream);
    assert_fails(begin_group(stream), Status::STREAM_NOT_CAPTURED, "not capturing");
    assert_fails(capture(stream, || begin_group(stream).unwrap()), Status::TASK_GROUP_STATUS, "has not ended");
    begin(stream).unwrap();
    assert_fails(end_group(stream), Status::TASK_GROUP_STATUS, "no task group");
    begin_group(stream).and(add(x, 1.0, stream)).unwrap();
    assert_fails(begin_group(stream), Status::TASK_GROUP_STATUS, "has not ended");
    assert_fails(fill(x, 0, stream), Status::TASK_TYPE_NOT_SUPPORTED, "only operators");
    let group = end_group(stream).unwrap();
    let (begin_update, end_update) =
        (|| acl!(aclmdlRICaptureTaskUpdateBegin(stream, group)), || acl!(aclmdlRICaptureTaskUpdateEnd(stream)));
    assert_fails(begin_update(), Status::STREAM_CAPTURED, "capturing");
    let graph = end(stream).unwrap();

    assert_fails(end_update(), Status::TASK_GROUP_STATUS, "no update");
    assert_fails(begin_update().and(end_update()), Status::RUNTIME_INTERNAL, "replaced 0 of the group's 1");
    begin_update().and(add(x, 2.0, stream)).unwrap();
    assert_fails(begin_update(), Status::TASK_GROUP_STATUS, "has not ended");
    assert_fails(add(x, 2.0, stream), Status::RUNTIME_INTERNAL, "has only 1");
    end_update().and(acl!(aclmdlRIDestroy(graph))).unwrap();
    assert_fails(begin_update(), Status::INVALID_PARAM, "does not exist");
}
