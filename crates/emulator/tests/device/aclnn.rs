//! aclnn through its C interface: the two phases, the workspace, reuse, and what is refused.

use std::ffi::c_void;
use std::ptr::null_mut;

use jumar_acl::sys::{aclDataType, aclrtStream};
use jumar_acl::{Format, Status};

use crate::client::*;

type Object = *mut c_void;

const NULL_ARGUMENT: Status = Status(161001);
const BAD_ARGUMENT: Status = Status(161002);
const INNER: Status = Status(561000);
const NO_KERNEL: Status = Status(561003);
const INNER_NULL: Status = Status(561103);

/// Looks a function up by its name, and calls it with variables of the given C types.
macro_rules! call {
    ($name:expr, ($($argument:ident: $ty:ty),*) -> $result:ty) => {{
        let address = jumar_emulator::aclnn::symbol($name).unwrap();
        // SAFETY: the types are the vendor's. Tests pass pointers to locals, and objects, which the emulator checks.
        unsafe {
            std::mem::transmute::<*const c_void, unsafe extern "C" fn($($ty),*) -> $result>(address)($($argument),*)
        }
    }};
    ($name:expr, $($argument:ident: $ty:ty),*) => {
        outcome(call!($name, ($($argument: $ty),*) -> Status), Status::SUCCESS)
    };
}

/// Runs a first phase.
macro_rules! plan {
    ($name:expr, $($argument:ident: $ty:ty),*) => {{
        let mut plan = Plan { name: $name, workspace: 0, executor: null_mut() };
        let (size, executor) = (&raw mut plan.workspace, &raw mut plan.executor);
        let first_phase = format!("{}GetWorkspaceSize", $name);
        call!(&first_phase, $($argument: $ty,)* size: *mut u64, executor: *mut Object).map(|()| plan)
    }};
}

#[derive(Clone, Copy, Debug)]
struct Plan {
    name: &'static str,
    workspace: u64,
    executor: Object,
}

impl Plan {
    fn launch(self, workspace: *mut c_void, size: u64, stream: aclrtStream) -> Outcome {
        let executor = self.executor;
        call!(self.name, workspace: *mut c_void, size: u64, executor: Object, stream: aclrtStream)
    }

    fn run(self, client: &Client) -> Outcome {
        self.launch(allocate(self.workspace.max(1) as usize), self.workspace, client.stream)
            .and_then(|()| client.wait())
    }

    fn keep(self) -> Outcome<Self> {
        let executor = self.executor;
        call!("aclSetAclOpExecutorRepeatable", executor: Object).map(|()| self)
    }

    fn move_tensor(self, function: &str, index: usize, tensor: Object, address: *mut c_void) -> Outcome {
        let executor = self.executor;
        call!(function, executor: Object, index: usize, tensor: Object, address: *mut c_void)
    }
}

fn destroy(function: &str, object: Object) -> Outcome {
    call!(function, object: Object)
}

fn described(
    dtype: aclDataType,
    format: Format,
    [shape, strides, stored]: [&[i64]; 3],
    address: *mut c_void,
) -> Object {
    let (rank, stored_rank, offset) = (shape.len() as u64, stored.len() as u64, 0);
    let [shape, strides, stored] = [shape, strides, stored].map(<[i64]>::as_ptr);
    call!("aclCreateTensor", (
        shape: *const i64, rank: u64, dtype: aclDataType, strides: *const i64, offset: i64, format: Format,
        stored: *const i64, stored_rank: u64, address: *mut c_void
    ) -> Object)
}

/// Four floats as a square matrix.
fn matrix(address: *mut c_void, strides: [i64; 2]) -> Object {
    described(aclDataType::FLOAT32, Format::ND, [&[2, 2], &strides, &[4]], address)
}

const DENSE: [i64; 2] = [2, 1];
const TRANSPOSED: [i64; 2] = [1, 2];
const VALUES: [f32; 4] = [1.0, 2.0, 3.0, 4.0];

fn negate(x: Object, out: Object) -> Outcome<Plan> {
    plan!("aclnnNeg", x: Object, out: Object)
}

#[test]
fn a_strided_input_is_made_dense_in_the_workspace() {
    let (client, y) = (Client::new("Ascend910B2"), allocate(16));
    let (x, out) = (upload(&VALUES), matrix(y, DENSE));
    assert_eq!(negate(matrix(x, DENSE), out).unwrap().workspace, 0);
    let plan = negate(matrix(x, TRANSPOSED), out).unwrap();
    let workspace = allocate(plan.workspace as usize);
    plan.launch(workspace, plan.workspace, client.stream).unwrap();
    assert!(read::<f32>(y, 1)[0].is_nan());
    client.wait().unwrap();
    assert_eq!(read::<f32>(workspace, 4), [1.0, 3.0, 2.0, 4.0]);
    assert_eq!(read::<f32>(y, 4), [-1.0, -3.0, -2.0, -4.0]);
    assert_eq!(client.emulator.counters().hidden_conversions, 1);
}

#[test]
fn a_workspace_that_is_too_small_or_in_use_is_refused() {
    let (client, y) = (Client::new("Ascend910B2"), allocate(1024));
    let plan = || negate(matrix(upload(&VALUES), TRANSPOSED), matrix(y, DENSE)).unwrap();
    let size = plan().workspace;
    assert_fails(plan().launch(allocate(1024), size - 1, client.stream), BAD_ARGUMENT, "the workspace has");
    assert_fails(plan().launch(allocate(8), size, client.stream), BAD_ARGUMENT, "the workspace");
    assert_fails(plan().launch(null_mut(), size, client.stream), NULL_ARGUMENT, "the workspace");
    assert_fails(plan().launch(y, size, client.stream), BAD_ARGUMENT, "the workspace overlaps");
}

#[test]
fn the_second_phase_frees_its_executor_and_needs_its_arguments() {
    let client = Client::new("Ascend950PR_9599");
    let (x, out) = (matrix(upload(&VALUES), DENSE), matrix(allocate(16), DENSE));
    let plan = negate(x, out).unwrap();
    plan.run(&client).unwrap();
    assert_fails(plan.run(&client), BAD_ARGUMENT, "the executor is freed");
    assert_fails(Plan { executor: null_mut(), ..plan }.run(&client), INNER_NULL, "null");
    assert_fails(Plan { name: "aclnnAbs", ..negate(x, out).unwrap() }.run(&client), BAD_ARGUMENT, "another function's");
    let plan = negate(x, out).unwrap();
    destroy("aclDestroyTensor", x).unwrap();
    assert_fails(plan.run(&client), BAD_ARGUMENT, "must outlive");
    assert_fails(destroy("aclDestroyTensor", x), BAD_ARGUMENT, "destroyed");
}

#[test]
fn bad_arguments_are_refused_in_the_first_phase() {
    let _client = Client::new("Ascend910B2");
    let (memory, dense) = (allocate(4096), matrix(allocate(16), DENSE));
    let vector = |dtype, stored| described(dtype, Format::ND, [&[4], &[1], &[stored]], memory);
    assert_fails(negate(null_mut(), dense), NULL_ARGUMENT, "x");
    assert_fails(negate(vector(aclDataType::BOOL, 4), dense), BAD_ARGUMENT, "x is bool");
    assert_fails(negate(vector(aclDataType::FLOAT32, 4), dense), BAD_ARGUMENT, "must have the shape [4]");
    assert_fails(negate(vector(aclDataType::FLOAT32, 3), dense), BAD_ARGUMENT, "beyond its storage");
}

#[test]
fn batch_norm_refuses_a_blocked_format_and_one_that_names_no_channels() {
    let _client = Client::new("Ascend910B2");
    let image =
        |format, stored| described(aclDataType::FLOAT16, format, [&[1, 2, 1, 1], &[2, 1, 1, 1], stored], allocate(64));
    let normalise = |x: Object| {
        let (none, training, number, out) = (null_mut(), false, 0.1, image(Format::NCHW, &[2]));
        plan!(
            "aclnnBatchNorm", x: Object, none: Object, none: Object, none: Object, none: Object, training: bool,
            number: f64, number: f64, out: Object, none: Object, none: Object
        )
    };
    normalise(image(Format::NCHW, &[2])).unwrap();
    assert_fails(normalise(image(Format::NC1HWC0, &[1, 1, 1, 1, 16])), BAD_ARGUMENT, "cannot be NC1HWC0");
    assert_fails(normalise(image(Format::ND, &[2])), BAD_ARGUMENT, "must be NCHW");
}

#[test]
fn a_function_that_the_chip_lacks_has_no_kernel() {
    for (soc, words) in [("Ascend910B2", "the Ascend910B2 has no"), ("Ascend910A", "the emulator's Ascend910A has no")]
    {
        let (_client, x, scale) = (Client::new(soc), matrix(allocate(16), DENSE), 1.0);
        assert_fails(plan!("aclnnDropoutV3Grad", x: Object, x: Object, scale: f64, x: Object), NO_KERNEL, words);
    }
}

#[test]
fn a_repeatable_executor_follows_its_tensors_to_new_addresses() {
    let (client, y) = (Client::new("Ascend910B2"), allocate(16));
    let (x, out) = (matrix(upload(&VALUES), DENSE), matrix(allocate(16), DENSE));
    assert_fails(negate(x, out).unwrap().move_tensor("aclSetTensorAddr", 1, out, y), BAD_ARGUMENT, "not repeatable");
    let plan = negate(x, out).and_then(Plan::keep).unwrap();
    plan.move_tensor("aclSetOutputTensorAddr", 0, out, y).unwrap();
    for value in [5.0, 6.0] {
        plan.move_tensor("aclSetInputTensorAddr", 0, x, upload(&[value; 4])).and_then(|()| plan.run(&client)).unwrap();
        assert_eq!(read::<f32>(y, 4), [-value; 4]);
    }
    assert_fails(plan.move_tensor("aclSetTensorAddr", 0, out, y), BAD_ARGUMENT, "is not number 0");
    assert_fails(plan.move_tensor("aclSetTensorAddr", 1, out, y.wrapping_byte_add(4)), BAD_ARGUMENT, "multiple of 32");
    destroy("aclDestroyAclOpExecutor", plan.executor).unwrap();
    assert_fails(plan.run(&client), BAD_ARGUMENT, "the executor is freed");
}

#[test]
fn reuse_is_refused_where_the_vendor_may_refuse_it() {
    let draw = || {
        let (x, low, high, seed) = (matrix(allocate(16), DENSE), 0.0, 1.0, 0);
        plan!("aclnnInplaceUniform", x: Object, low: f64, high: f64, seed: u64, seed: u64).unwrap()
    };
    let on_950 = Client::new("Ascend950PR_9599");
    draw().keep().unwrap();
    drop(on_950);
    let (client, x) = (Client::new("Ascend910B2"), matrix(upload(&VALUES), DENSE));
    let points = described(aclDataType::INT64, Format::ND, [&[4, 2], &DENSE, &[8]], allocate(64));
    let refused = [
        (draw(), "random-number unit"),
        (plan!("aclnnNonzero", x: Object, points: Object).unwrap(), "depends on data"),
        (plan!("aclnnInverse", x: Object, x: Object).unwrap(), "AI CPU"),
        (plan!("aclnnInplaceCopy", x: Object, x: Object).unwrap(), "onto itself"),
    ];
    for (plan, reason) in refused {
        assert_fails(plan.keep(), INNER, reason);
        plan.run(&client).unwrap();
    }
}

#[test]
fn a_graph_keeps_its_addresses_when_the_executor_and_the_tensors_are_gone() {
    let (client, source, y) = (Client::new("Ascend910B2"), upload(&VALUES), allocate(16));
    let (x, out) = (matrix(source, DENSE), matrix(y, DENSE));
    let graph =
        capture(client.stream, || negate(x, out).unwrap().launch(null_mut(), 0, client.stream).unwrap()).unwrap();
    destroy("aclDestroyTensor", x).and(destroy("aclDestroyTensor", out)).and(write(source, &[7.0_f32; 4])).unwrap();
    replay(graph, client.stream).and_then(|()| client.wait()).unwrap();
    assert_eq!(read::<f32>(y, 4), [-7.0; 4]);
}

#[test]
fn any_call_can_fail_without_a_leak() {
    let (client, source, y) = (Client::new("Ascend910B2"), upload(&VALUES), allocate(16));
    let step = || {
        let (x, out) = (matrix(source, DENSE), matrix(y, DENSE));
        let done = negate(x, out).and_then(|plan| {
            let run = || {
                plan.keep()?
                    .move_tensor("aclSetTensorAddr", 1, out, y)
                    .and_then(|()| plan.launch(null_mut(), 0, client.stream))
            };
            run().and(destroy("aclDestroyAclOpExecutor", plan.executor))
        });
        done.and(destroy("aclDestroyTensor", x)).and(destroy("aclDestroyTensor", out)).and(client.wait())
    };
    let before = client.emulator.counters();
    step().unwrap();
    let calls = client.emulator.counters().calls - before.calls;
    assert_eq!(calls, 7);
    for after in 0..calls {
        client.emulator.fail_call(Some(after));
        assert!(step().is_err());
        assert_eq!(client.emulator.counters().live_handles, before.live_handles, "{:?}", client.emulator.failed_call());
    }
    step().unwrap();
    assert_eq!(read::<f32>(y, 4), VALUES.map(|value| -value));
}
