//! Several devices in one process, virtual memory and callbacks.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::mpsc::{Sender, channel};

use jumar_acl::Status;
use jumar_acl::sys::*;
use jumar_emulator::drop_in::*;

use crate::bench::Input::On;
use crate::bench::{Bench, assert_refused};
use crate::client::*;

const PAGE: usize = 2 << 20;

#[test]
fn a_kernel_given_another_devices_memory_is_refused_unless_it_copies_from_a_peer() {
    let (first, second) = (Bench::new("Ascend910B2"), Bench::new("Ascend910B2"));
    let (x, y) = (first.floats(&[1]).filled(&[3.0]), second.floats(&[1]));
    assert_refused(second.issue("TensorMove", &[On(&x)], &y, &[]), Status::INVALID_PARAM, "is memory of device");
    let (peer, _current) = (Client::on(first.emulator.clone()), Client::on(second.emulator.clone()));
    acl!(aclrtDeviceEnablePeerAccess(peer.index, 0)).unwrap();
    assert_refused(second.issue("Neg", &[On(&x)], &y, &[]), Status::INVALID_PARAM, "is memory of device");
    assert_eq!((second.run("TensorMove", &[On(&x)], &y, &[]).unwrap(), x.values()), (vec![3.0], vec![3.0]));
}

#[test]
fn copies_and_events_reach_another_device_once_access_is_enabled() {
    let first = Client::new("Ascend910B2");
    let (x, ready, context) = (upload(&[1_u8]), new_event(), made!(|it| aclrtGetCurrentContext(it)).unwrap());
    fill(x, 2, first.stream).and(acl!(aclrtRecordEvent(ready, first.stream))).unwrap();
    let second = Client::new("Ascend910B2");
    let y = upload(&[0_u8]);
    assert_fails(copy(y, x, second.stream), Status::INVALID_PARAM, "aclrtDeviceEnablePeerAccess");
    assert_eq!(made!(|it| aclrtDeviceCanAccessPeer(it, second.index, first.index)), Ok(1));
    acl!(aclrtDeviceEnablePeerAccess(first.index, 0)).unwrap();

    acl!(aclrtMemcpy(y, 1, x, 1, aclrtMemcpyKind::DEVICE_TO_DEVICE)).unwrap();
    assert_eq!(byte(y), 1);
    acl!(aclrtStreamWaitEvent(second.stream, ready)).and(copy(y, x, second.stream)).and(second.wait()).unwrap();
    assert_eq!(byte(y), 2);
    fill(y, 3, second.stream).and(copy(x, y, second.stream)).and(second.wait()).unwrap();
    acl!(aclrtSetCurrentContext(context)).unwrap();
    assert_eq!(byte(x), 3);
}

#[test]
fn a_device_gives_its_properties_and_whether_it_is_in_use() {
    for (soc, expected) in [("Ascend910A", [32, 0, 32 << 20]), ("Ascend910B4", [20, 40, 96 << 20])] {
        let Client { index, emulator: _alive, .. } = &Client::new(soc);
        let ask = |property| made!(|it| aclGetDeviceCapability(index.cast_unsigned(), aclDeviceInfo(property), it));
        assert_eq!([0, 1, 2].map(ask), expected.map(Ok));
        assert_fails(
            made!(|it| aclrtGetDeviceInfo(index.cast_unsigned(), aclrtDevAttr(407), it)),
            Status(200001),
            "emulator",
        );
    }
    let client = Client::new("Ascend910B2");
    let (index, _chip) = (client.index, client.emulator.clone());
    let is_active = || made!(|it| aclrtGetPrimaryCtxState(index, null_mut(), it));
    assert_eq!(is_active(), Ok(1));
    drop(client);
    assert_eq!(is_active(), Ok(0));
}

fn new_piece(device: i32) -> Outcome<aclrtDrvMemHandle> {
    let location = aclrtMemLocation { id: device.cast_unsigned(), kind: aclrtMemLocationType::DEVICE };
    let attribute = aclrtMemAttr::HBM;
    let properties = aclrtPhysicalMemProp { handle_type: 0, allocation_type: 0, attribute, location, reserved: 0 };
    made!(|it| aclrtMallocPhysical(it, PAGE, &properties, 0))
}

#[test]
fn mapped_pieces_join_and_part_and_keep_their_content() {
    let client = Client::new("Ascend910B2");
    client.emulator.limit_memory(3 * PAGE);
    let start = made!(|it| aclrtReserveMemAddress(it, 1 << 36, 0, null_mut(), 1)).unwrap();
    let (page, pieces) =
        (|n: usize| start.wrapping_byte_add(n * PAGE), [(); 3].map(|()| new_piece(client.index).unwrap()));
    let map = |n, piece| acl!(aclrtMapMem(page(n), PAGE, 0, piece, 0));
    let seam = |n| page(n).wrapping_byte_sub(1);
    assert_fails(new_piece(client.index), Status::OUT_OF_MEMORY, "0 of");
    map(0, pieces[0]).and(map(2, pieces[2])).unwrap();
    assert_fails(write(seam(1), &[1_u8, 2]), Status::INVALID_PARAM, "overrun");
    assert_fails(map(2, pieces[1]), Status::INVALID_PARAM, "already");
    write(page(2), &[4_u8]).and(map(1, pieces[1])).and(write(seam(1), &[1_u8, 2])).unwrap();
    assert_eq!(read::<u8>(seam(2), 2), [0xff, 4]);

    assert_fails(acl!(aclrtFree(start)), Status::INVALID_PARAM, "not an allocation");
    assert_fails(acl!(aclrtFreePhysical(pieces[1])), Status::INVALID_PARAM, "still mapped");
    assert_fails(acl!(aclrtReleaseMemAddress(start)), Status::INVALID_PARAM, "still has memory");
    fill(page(1), 0, client.stream).and(acl!(aclrtUnmapMem(page(1)))).and(map(30000, pieces[1])).unwrap();
    assert_fails(client.wait(), Status::INVALID_PARAM, "not device memory");
    assert_eq!([seam(1), page(30000), page(2)].map(byte), [1, 2, 4]);

    [0, 2, 30000].into_iter().try_for_each(|n| acl!(aclrtUnmapMem(page(n)))).unwrap();
    pieces.into_iter().try_for_each(|it| acl!(aclrtFreePhysical(it))).and(acl!(aclrtReleaseMemAddress(start))).unwrap();
    assert_eq!(client.emulator.counters().live_bytes, 0);
}

#[test]
fn registered_host_memory_is_copied_in_the_streams_order() {
    let (client, mut host) = (Client::new("Ascend910B2"), [0_u8; 4]);
    let (x, address) = (upload(&[7_u8; 4]), host.as_mut_ptr().cast());
    let kind_of = |address| made!(|it| aclrtPointerGetAttributes(address, it)).unwrap().location.kind;
    acl!(aclrtHostRegisterV2(address, 4, 0)).unwrap();
    assert_eq!([address, x].map(|it| kind_of(it)), [aclrtMemLocationType::HOST, aclrtMemLocationType::DEVICE]);
    assert_fails(acl!(aclrtFreeHost(address)), Status::INVALID_PARAM, "not pinned");
    let download = || acl!(aclrtMemcpyAsync(address, 4, x, 4, aclrtMemcpyKind::DEVICE_TO_HOST, client.stream));
    download().and(client.wait()).and(download()).and(acl!(aclrtHostUnregister(address))).unwrap();
    assert_fails(client.wait(), Status::INVALID_PARAM, "before a queued copy had run");
    assert_eq!(host, [7; 4]);
}

/// Tells the test what a byte of the device holds when the callback runs.
struct Probe {
    context: aclrtContext,
    address: *mut c_void,
    seen: Sender<u8>,
}

unsafe extern "C" fn look(probe: *mut c_void) {
    // SAFETY: the test keeps its probe until it has synchronized.
    let probe = unsafe { &*probe.cast::<Probe>() };
    acl!(aclrtSetCurrentContext(probe.context)).unwrap();
    probe.seen.send(byte(probe.address)).unwrap();
}

#[test]
fn a_host_function_runs_in_the_streams_order_with_no_synchronize_and_in_each_replay() {
    let (client, (seen, sightings)) = (Client::new("Ascend910B2"), channel());
    let (x, stream, context) = (allocate(1), client.stream, made!(|it| aclrtGetCurrentContext(it)).unwrap());
    let mut probe = Probe { context, address: x, seen };
    let launch = |probe: *mut Probe| acl!(aclrtLaunchHostFunc(stream, Some(look), probe.cast()));
    fill(x, 1, stream).and(launch(&raw mut probe)).and(fill(x, 2, stream)).unwrap();
    assert_eq!(sightings.recv(), Ok(1));
    client.wait().unwrap();
    let graph = capture(stream, || launch(&raw mut probe).and(fill(x, 3, stream)).unwrap()).unwrap();
    replay(graph, stream).and(replay(graph, stream)).and(client.wait()).unwrap();
    assert_eq!(Vec::from_iter(sightings.try_iter()), [2, 3]);
}

#[test]
fn a_callback_needs_a_subscriber_and_holds_the_stream_until_that_thread_calls_it() {
    let (client, (seen, sightings)) = (Client::new("Ascend910B2"), channel());
    let (x, stream, context) = (allocate(1), client.stream, made!(|it| aclrtGetCurrentContext(it)).unwrap());
    let mut probe = Probe { context, address: x, seen };
    let data = (&raw mut probe).cast();
    let launch = || acl!(aclrtLaunchCallback(Some(look), data, aclrtCallbackBlockType::BLOCK, stream));
    assert_fails(launch(), Status::STREAM_NO_CALLBACK_THREAD, "aclrtSubscribeReport");
    acl!(aclrtSubscribeReport(libc::pthread_self() as _, stream)).and(fill(x, 1, stream)).and(launch()).unwrap();
    assert_eq!(made!(|it| aclrtStreamQuery(stream, it)), Ok(aclrtStreamStatus::NOT_READY));
    acl!(aclrtProcessReport(-1)).and(client.wait()).unwrap();
    assert_eq!(sightings.try_recv(), Ok(1));
    assert_fails(acl!(aclrtProcessReport(0)), Status::REPORT_TIMEOUT, "no callback");
}
