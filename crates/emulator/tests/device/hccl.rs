//! HCCL. Each rank is a thread with its own chip, except the one that dies.

use std::ffi::c_void;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::Barrier;
use std::{env, thread};

use half::{bf16, f16};
use jumar_acl::Status;
use jumar_acl::sys::{HcclDataType as Type, HcclReduceOp as Op, *};
use jumar_emulator::Audit;
use jumar_emulator::drop_in::*;

use crate::client::*;

const INT: Type = Type::INT32;

/// Makes a call to HCCL.
macro_rules! hccl {
    ($call:expr) => {
        // SAFETY: as for `acl!`.
        outcome(unsafe { $call }, HcclResult::SUCCESS)
    };
}

struct Rank {
    client: Client,
    rank: u32,
    comm: HcclComm,
    stream: aclrtStream,
}

impl Rank {
    fn join(soc: &str, root: &HcclRootInfo, rank: u32, size: u32) -> Self {
        let (client, mut comm) = (Client::new(soc), null_mut());
        hccl!(HcclCommInitRootInfo(size, root, rank, &mut comm)).unwrap();
        Self { stream: client.stream, client, rank, comm }
    }

    fn sum(&self, x: *mut c_void, count: u64) -> Outcome<(), HcclResult> {
        hccl!(HcclAllReduce(x, x, count, INT, Op::SUM, self.comm, self.stream))
    }

    /// What `issue` leaves in a new buffer of `count` integers.
    fn result(&self, count: usize, issue: impl FnOnce(*mut c_void) -> Outcome<(), HcclResult>) -> Vec<i32> {
        let output = upload(&vec![-1; count]);
        issue(output).unwrap();
        self.client.wait().unwrap();
        read(output, count)
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        hccl!(HcclCommDestroy(self.comm)).unwrap();
    }
}

fn new_root() -> HcclRootInfo {
    let mut root = HcclRootInfo([0; size_of::<HcclRootInfo>()]);
    hccl!(HcclGetRootInfo(&mut root)).map(|()| root).unwrap()
}

fn on_ranks(soc: &str, size: u32, work: impl Fn(&Rank) + Sync) {
    let (root, work) = (&new_root(), &work);
    thread::scope(|scope| (0..size).for_each(|rank| _ = scope.spawn(move || work(&Rank::join(soc, root, rank, size)))));
}

#[test]
fn each_collective_moves_what_it_should() {
    on_ranks("Ascend910B2", 3, |it| {
        let (&Rank { comm, stream, .. }, rank, place) = (it, it.rank as i32, it.rank as usize);
        let x = upload(&[1, 2, 3, 4, 5, 6].map(|value| value + 10 * rank));
        let sums = [33, 36, 39, 42, 45, 48];
        assert_eq!(it.result(6, |y| hccl!(HcclAllReduce(x, y, 6, INT, Op::SUM, comm, stream))), sums);
        let reduced = it.result(2, |y| hccl!(HcclReduce(x, y, 2, INT, Op::MAX, 1, comm, stream)));
        assert_eq!(reduced, if rank == 1 { [21, 22] } else { [-1; 2] });
        let scattered = it.result(2, |y| hccl!(HcclReduceScatter(x, y, 2, INT, Op::SUM, comm, stream)));
        assert_eq!(scattered, sums[2 * place..][..2]);
        assert_eq!(it.result(6, |y| hccl!(HcclAllGather(x, y, 2, INT, comm, stream))), [1, 2, 11, 12, 21, 22]);
        let of_root = if rank == 2 { x } else { null_mut() };
        assert_eq!(it.result(1, |y| hccl!(HcclScatter(of_root, y, 1, INT, 2, comm, stream))), [21 + rank]);
        let transposed = it.result(3, |y| hccl!(HcclAlltoAll(x, 1, INT, y, 1, INT, comm, stream)));
        assert_eq!(transposed, [1 + rank, 11 + rank, 21 + rank]);

        let (counts, offsets) = ([2_u64, 0, 1], [2_u64, 0, 0]);
        let (count, counts, offsets) = (counts[place], counts.as_ptr().cast(), offsets.as_ptr().cast());
        let gathered = it.result(4, |y| hccl!(HcclAllGatherV(x, count, y, counts, offsets, INT, comm, stream)));
        assert_eq!(gathered, [21, -1, 1, 2]);
        let parts =
            it.result(2, |y| hccl!(HcclReduceScatterV(x, counts, offsets, y, count, INT, Op::SUM, comm, stream)));
        assert_eq!(parts, [[39, 42], [-1, -1], [33, -1]][place]);
        let (own, spaced) = ([count; 3], [0_u64, 2, 4]);
        let (own, spaced) = (own.as_ptr().cast(), spaced.as_ptr().cast());
        let swapped =
            it.result(6, |y| hccl!(HcclAlltoAllV(x, counts, offsets, INT, y, own, spaced, INT, comm, stream)));
        assert_eq!(swapped, [[3, 4, 13, 14, 23, 24], [-1; 6], [1, -1, 11, -1, 21, -1]][place]);
        let matrix = [1_u64, 2, 0, 0, 0, 1, 1, 0, 1];
        let swapped = it.result(2, |y| hccl!(HcclAlltoAllVC(x, matrix.as_ptr().cast(), INT, y, INT, comm, stream)));
        assert_eq!(swapped, [[1, 21], [2, 3], [11, 22]][place]);

        hccl!(HcclBroadcast(x, 1, INT, 1, comm, stream)).and(hccl!(HcclBarrier(comm, stream))).unwrap();
        it.client.wait().unwrap();
        assert_eq!(read::<i32>(x, 2), [11, 2 + 10 * rank]);
    });
}

#[test]
fn sends_meet_their_receives_alone_in_a_batch_and_in_a_group() {
    on_ranks("Ascend910B2", 2, |it| {
        let (&Rank { comm, stream, rank, .. }, peer) = (it, 1 - it.rank);
        let (x, expected) = (upload(&[rank + 5]), [peer as i32 + 5]);
        let send = || hccl!(HcclSend(x, 1, INT, peer, comm, stream));
        let receive = |y| hccl!(HcclRecv(y, 1, INT, peer, comm, stream));
        assert_eq!(it.result(1, |y| if rank == 0 { send().and(receive(y)) } else { receive(y).and(send()) }), expected);
        let grouped = |y| hccl!(HcclGroupStart()).and(send()).and(receive(y)).and(hccl!(HcclGroupEnd()));
        assert_eq!(it.result(1, grouped), expected);
        for (peer, expected) in [(peer, expected), (rank, [rank as i32 + 5])] {
            let item = |direction, buffer| HcclSendRecvItem { direction, buffer, count: 1, dtype: INT, peer };
            let items = |y| [item(HcclSendRecvType::SEND, x), item(HcclSendRecvType::RECEIVE, y)];
            assert_eq!(it.result(1, |y| hccl!(HcclBatchSendRecv(items(y).as_mut_ptr(), 2, comm, stream))), expected);
        }
    });
}

#[test]
fn reductions_round_as_their_dtype_does() {
    fn reduce<T: Copy + Default>(it: &Rank, dtype: Type, op: Op, values: [T; 2]) -> T {
        let x = upload(&[values[it.rank as usize]]);
        hccl!(HcclAllReduce(x, x, 1, dtype, op, it.comm, it.stream)).unwrap();
        it.client.wait().map(|()| read(x, 1)[0]).unwrap()
    }
    on_ranks("Ascend910B2", 2, |it| {
        assert_eq!(reduce(it, Type::INT8, Op::SUM, [100_i8, 100]), -56);
        assert_eq!(reduce(it, Type::INT16, Op::MIN, [-300_i16, 7]), -300);
        assert_eq!(reduce(it, Type::INT64, Op::PROD, [(1_i64 << 60) + 1, 3]), (3 << 60) + 3);
        assert_eq!(reduce(it, Type::BFLOAT16, Op::SUM, [256.0, 3.0].map(bf16::from_f32)).to_f32(), 260.0);
        assert_eq!(reduce(it, Type::FLOAT16, Op::SUM, [f16::MAX; 2]), f16::INFINITY);
        assert!(reduce(it, Type::FLOAT32, Op::MAX, [1.0, f32::NAN]).is_nan());
    });
    on_ranks("Ascend910A", 2, |it| assert_eq!(reduce(it, Type::FLOAT16, Op::SUM, [f16::MAX; 2]), f16::MAX));
}

#[test]
fn a_call_that_the_chip_or_the_arguments_do_not_allow_is_refused() {
    on_ranks("Ascend910B2", 1, |it| {
        let (&Rank { comm, stream, .. }, x, bad) = (it, allocate(16), HcclResult::BAD_PARAMETER);
        for (dtype, op) in [(Type::FLOAT64, Op::SUM), (Type::UINT8, Op::MAX), (Type::BFLOAT16, Op::PROD)] {
            assert_fails(hccl!(HcclAllReduce(x, x, 1, dtype, op, comm, stream)), HcclResult::NOT_SUPPORTED, "has no");
        }
        assert_fails(it.sum(x, 5), bad, "overrun");
        assert_fails(it.sum(x, u64::MAX), bad, "too many");
        assert_fails(it.sum(x.wrapping_byte_add(2), 1), bad, "not aligned");
        assert_fails(hccl!(HcclBroadcast(x, 1, INT, 1, comm, stream)), bad, "no rank 1");
        assert_fails(hccl!(HcclAllGatherV(x, 1, x, null(), null(), INT, comm, stream)), bad, "null");
        assert_fails(hccl!(HcclSend(x, 1, INT, 0, comm, stream)), bad, "to itself");
        assert_fails(hccl!(HcclBarrier(x, stream)), bad, "does not exist");
        assert_fails(hccl!(HcclGroupEnd()), bad, "no group");
        assert_fails(
            hccl!(HcclCommInitRootInfo(1, &HcclRootInfo([0; 4108]), 0, &mut null_mut())),
            bad,
            "HcclGetRootInfo",
        );
        let _other = Client::new("Ascend910B2");
        assert_fails(it.sum(x, 1), bad, "not of the current device");
    });
    on_ranks("Ascend910A", 1, |it| {
        let refused = hccl!(HcclBroadcast(allocate(2), 1, Type::BFLOAT16, 0, it.comm, it.stream));
        assert_fails(refused, HcclResult::NOT_SUPPORTED, "no BFLOAT16 on the Ascend910A");
    });
}

#[test]
fn a_rank_that_does_not_synchronize_still_serves_the_others_but_reads_stale_data() {
    let finished = Barrier::new(2);
    on_ranks("Ascend910B2", 2, |it| {
        let (x, y, side) = (upload(&[0]), upload(&[1]), new_stream());
        fill(x, 4, side).and(follow(it.stream, side)).unwrap();
        it.sum(x, 1).and(it.sum(y, 1)).unwrap();
        if it.rank == 0 {
            it.client.wait().unwrap();
        }
        finished.wait();
        assert_eq!([x, y].map(byte), [8, if it.rank == 0 { 2 } else { 1 }]);
    });
}

#[test]
fn ranks_may_wait_for_two_communicators_in_opposite_orders() {
    on_ranks("Ascend910B2", 3, |it| {
        let Some(place) = [2, 0].iter().position(|member| *member == it.rank) else {
            return it.sum(upload(&[1]), 1).unwrap();
        };
        let (mut parent, mut sub, side, x, y) = (it.comm, null_mut(), new_stream(), upload(&[1]), upload(&[it.rank]));
        hccl!(HcclCreateSubCommConfig(&mut parent, 2, [2, 0].as_mut_ptr(), 7, place as u32, null_mut(), &mut sub))
            .unwrap();
        it.sum(x, 1).and(hccl!(HcclBroadcast(y, 1, INT, 0, sub, side))).unwrap();
        let order = if place == 0 { [it.stream, side] } else { [side, it.stream] };
        order.into_iter().try_for_each(|stream| acl!(aclrtSynchronizeStream(stream))).unwrap();
        assert_eq!([x, y].map(byte), [3, 2]);
        hccl!(HcclCommDestroy(sub)).unwrap();
    });
}

#[test]
fn ranks_that_disagree_are_all_told_so_even_on_a_stream_that_only_waits() {
    on_ranks("Ascend910B2", 3, |it| {
        let (x, waiter, mut error) = (allocate(8), new_stream(), HcclResult::SUCCESS);
        it.sum(x, if it.rank == 2 { 2 } else { 1 }).unwrap();
        let waited = follow(waiter, it.stream).and(acl!(aclrtSynchronizeStream(waiter)));
        assert_fails(waited, Status::RUNTIME_PARAM_INVALID, "rank 2 issued HcclAllReduce(2 INT32, SUM)");
        hccl!(HcclGetCommAsyncError(it.comm, &mut error)).unwrap();
        assert_fails(outcome(error, HcclResult::SUCCESS), HcclResult::BAD_PARAMETER, "the ranks disagree");
    });
    on_ranks("Ascend910B2", 2, |it| {
        let (x, counts) = (allocate(16), [1 + u64::from(it.rank), 1]);
        let (counts, offsets) = (counts.as_ptr().cast(), [0_u64, 2]);
        hccl!(HcclAllGatherV(x, 1, x, counts, offsets.as_ptr().cast(), INT, it.comm, it.stream)).unwrap();
        assert_fails(
            it.client.wait(),
            Status::RUNTIME_PARAM_INVALID,
            "rank 0 sends 4 bytes to rank 1, which expects 8",
        );
    });
}

#[test]
fn a_rank_that_dies_gives_the_others_an_error_and_leaves_no_files() {
    const ROOT: &str = "ROOT_OF_THE_RANK_THAT_DIES";
    if let Ok(root) = env::var(ROOT) {
        let _rank = Rank::join("Ascend910B2", &HcclRootInfo(root.into_bytes().try_into().unwrap()), 1, 2);
        std::process::exit(0);
    }
    let (root, name) = (new_root(), "hccl::a_rank_that_dies_gives_the_others_an_error_and_leaves_no_files");
    let mut other = Command::new(env::current_exe().unwrap());
    other.args(["--exact", name]).env(ROOT, str::from_utf8(&root.0).unwrap());
    // Each process numbers its chips from 0, and two ranks may not have the same.
    let _first = Client::new("Ascend910B2");
    let other = thread::spawn(move || other.output().unwrap());
    let (it, mut name) = (Rank::join("Ascend910B2", &root, 0, 2), [0_u8; 128]);
    for _ in 0..2 {
        it.sum(allocate(4), 1).unwrap();
        assert_fails(it.client.wait(), Status::TASK_TIMEOUT, "rank 1 has died, in HcclAllReduce");
    }
    assert!(other.join().unwrap().status.success());
    hccl!(HcclGetCommName(it.comm, name.as_mut_ptr().cast())).unwrap();
    let folder = std::ffi::CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap();
    assert!(folder.starts_with("jumar-hccl-") && !env::temp_dir().join(folder).exists());
}

#[test]
fn a_call_that_is_made_to_fail_leaves_the_ranks_in_step() {
    on_ranks("Ascend910B2", 2, |it| {
        let x = upload(&[1]);
        if it.rank == 1 {
            it.client.emulator.fail_call(Some(0));
            assert_fails(it.sum(x, 1), HcclResult::INTERNAL, "HcclAllReduce was made to fail");
        }
        it.sum(x, 1).unwrap();
        assert_eq!((it.client.wait(), byte(x)), (Ok(()), 2));
    });
}

#[test]
fn a_collective_can_be_replayed_and_is_audited_with_its_bytes() {
    on_ranks("Ascend910B2", 2, |it| {
        let (x, y, trace) = (upload(&[1; 10]), allocate(80), tempfile::NamedTempFile::new().unwrap());
        let graph = capture(it.stream, || it.sum(x, 10).unwrap()).unwrap();
        it.client.emulator.trace_to(trace.path());
        replay(graph, it.stream).and(replay(graph, it.stream)).unwrap();
        hccl!(HcclAllGather(x, y, 10, INT, it.comm, it.stream)).unwrap();
        let section = &Audit::read(&std::fs::read(trace.path()).unwrap()[..]).unwrap().sections[0];
        assert_eq!((section.launches, section.collectives, section.collective_bytes), (3, 3, 160));
        assert_eq!((it.client.wait(), read::<i32>(y, 20)), (Ok(()), vec![4; 20]));
    });
}
