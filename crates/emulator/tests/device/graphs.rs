//! Capture and replay.

use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::thread;

use jumar_acl::Status;
use jumar_acl::sys::{aclmdlRICaptureMode as Mode, aclmdlRICaptureStatus as Capture, aclrtMemcpyKind};
use jumar_emulator::drop_in::*;
use jumar_emulator::{Audit, Emulator};

use crate::bench::Input::On;
use crate::bench::{Bench, assert_refused};
use crate::client::*;

#[test]
fn a_capture_runs_nothing_and_each_replay_reads_the_same_addresses() {
    let client = Client::new("Ascend910B2");
    let (x, y) = (upload(&[1_u8]), upload(&[0_u8]));
    let graph = capture(client.stream, || copy(y, x, client.stream).unwrap()).unwrap();
    client.wait().unwrap();
    assert_eq!(byte(y), 0);
    for (value, stream) in [(5_u8, client.stream), (6, new_stream()), (7, null_mut())] {
        write(x, &[value]).unwrap();
        replay(graph, stream).unwrap();
        assert_ne!(byte(y), value);
        acl!(aclrtSynchronizeStream(stream)).unwrap();
        assert_eq!(byte(y), value);
    }
    assert_eq!(client.emulator.counters().replays, 3);
}

#[test]
fn a_replay_of_freed_memory_fails_but_destroying_a_graph_waits_for_its_replays() {
    let client = Client::new("Ascend910B2");
    let (x, y) = (upload(&[1_u8]), upload(&[0_u8]));
    let [first, second] = [(); 2].map(|()| capture(client.stream, || copy(y, x, client.stream).unwrap()).unwrap());
    replay(first, client.stream).and(acl!(aclmdlRIDestroy(first))).and(acl!(aclrtFree(x))).unwrap();
    assert_eq!((client.wait(), byte(y)), (Ok(()), 1));
    assert_fails(replay(first, client.stream), Status::INVALID_PARAM, "does not exist");
    replay(second, client.stream).unwrap();
    assert_fails(client.wait(), Status::INVALID_PARAM, "it was freed");
}

#[test]
fn what_is_illegal_during_a_capture_is_refused_and_leaves_it_sound() {
    let client = Client::new("Ascend910B2");
    let (stream, x, event, earlier) = (client.stream, allocate(8), new_event(), new_event());
    let (plain, mut pageable) = (made!(|it| aclrtCreateEvent(it)).unwrap(), [0_u8; 8]);
    let (other, download) = (new_stream(), aclrtMemcpyKind::DEVICE_TO_HOST);
    let finished = capture(stream, || ()).unwrap();
    acl!(aclrtRecordEvent(earlier, other)).and(begin(stream)).and(acl!(aclrtRecordEvent(event, stream))).unwrap();
    let graph = made!(|it| aclmdlRICaptureGetInfo(stream, null_mut(), it)).unwrap();
    let refusals = [
        (acl!(aclrtSynchronizeStream(stream)), 107027),
        (acl!(aclrtSynchronizeDevice()), 107027),
        (made!(|it| aclrtStreamQuery(stream, it)).map(drop), 107027),
        (acl!(aclrtDestroyStream(stream)), 107027),
        (begin(stream), 107027),
        (replay(finished, stream), 107027),
        (replay(graph, other), 107026),
        (acl!(aclmdlRIDestroy(graph)), 107026),
        (acl!(aclrtSynchronizeEvent(event)), 107028),
        (made!(|it| aclrtQueryEventStatus(event, it)).map(drop), 107028),
        (made!(|it| aclrtEventElapsedTime(it, earlier, event)).map(drop), 107028),
        (acl!(aclrtStreamWaitEvent(stream, earlier)), 107024),
        (acl!(aclrtRecordEvent(plain, stream)), 207000),
        (acl!(aclrtStreamWaitEvent(null_mut(), event)), 107031),
        (fill(x, 0, null_mut()), 107031),
        (begin(null_mut()), 107000),
        (write(x, &[0_u8]), 107030),
        (acl!(aclrtMemset(x, 8, 0, 8)), 107030),
        (acl!(aclrtMemcpyAsync(pageable.as_mut_ptr().cast(), 8, x, 8, download, stream)), 107000),
        (acl!(aclrtMemcpyAsync(pageable.as_mut_ptr().cast(), 8, x, 8, download, other)), 107041),
        (end(other).map(drop), 107029),
    ];
    for (row, (result, code)) in refusals.into_iter().enumerate() {
        assert_eq!(result.map_err(|refusal| refusal.0), Err(Status(code)), "row {row}");
    }
    fill(x, 0, other).and(acl!(aclrtSynchronizeStream(other))).unwrap();
    assert_eq!(capture_status(stream), Capture::ACTIVE);
    assert_eq!((end(stream), capture_status(stream)), (Ok(graph), Capture::NONE));
}

#[test]
fn the_first_generation_cannot_capture() {
    assert_fails(begin(Client::new("Ascend910A").stream), Status::FEATURE_NOT_SUPPORTED, "Ascend910A cannot capture");
}

#[test]
fn an_aclop_command_invalidates_the_capture() {
    let mut bench = Bench::new("Ascend910B2");
    let (x, client) = (bench.floats(&[1]), Client::on(bench.emulator.clone()));
    // SAFETY: the stream lives as long as the chip.
    bench.stream = unsafe { jumar_acl::Stream::borrow(&bench.device, client.stream) };
    let handles = bench.emulator.counters().live_handles;
    let ended = capture(client.stream, || {
        assert_refused(bench.issue("Neg", &[On(&x)], &x, &[]), Status::STREAM_CAPTURED, "cannot be captured");
        assert_eq!(capture_status(client.stream), Capture::INVALIDATED);
    });
    assert_fails(ended, Status::STREAM_CAPTURE_INVALIDATED, "aclop");
    assert_eq!(bench.emulator.counters().live_handles, handles);
    bench.run("Neg", &[On(&x)], &x, &[]).unwrap();
}

#[test]
fn the_modes_say_which_threads_may_copy_and_which_may_end_the_capture() {
    let client = Client::new("Ascend910B2");
    let (x, stream) = (allocate(1).expose_provenance(), client.stream.expose_provenance());
    let context = made!(|it| aclrtGetCurrentContext(it)).unwrap().expose_provenance();
    let elsewhere = |work: &(dyn Fn() -> bool + Sync)| {
        let run = || acl!(aclrtSetCurrentContext(with_exposed_provenance_mut(context))).is_ok() && work();
        thread::scope(|scope| scope.spawn(run).join().unwrap())
    };
    let may_copy = |mut mode: Mode| {
        acl!(aclmdlRICaptureThreadExchangeMode(&mut mode)).unwrap();
        let copied = write(with_exposed_provenance_mut(x), &[0_u8]).is_ok();
        assert_eq!(mode, Mode::GLOBAL);
        acl!(aclmdlRICaptureThreadExchangeMode(&mut mode)).map(|()| copied).unwrap()
    };
    let modes = [Mode::GLOBAL, Mode::THREAD_LOCAL, Mode::RELAXED];
    let (only_relaxed, all) = ([false, false, true], [true; 3]);
    for (mode, own, others) in
        [(modes[0], only_relaxed, [false, true, true]), (modes[1], only_relaxed, all), (modes[2], all, all)]
    {
        acl!(aclmdlRICaptureBegin(client.stream, mode)).unwrap();
        assert_eq!((modes.map(may_copy), modes.map(|it| elsewhere(&|| may_copy(it)))), (own, others), "{mode:?}");
        let expected = (mode != Mode::RELAXED).then_some(Status::STREAM_CAPTURE_WRONG_THREAD);
        assert!(elsewhere(&|| end(with_exposed_provenance_mut(stream)).err().map(|it| it.0) == expected));
    }
}

#[test]
fn streams_that_join_must_join_back_even_through_each_other() {
    let client = Client::new("Ascend910B2");
    let ([x, y, z], main) = ([1_u8, 0, 0].map(|it| upload(&[it])), client.stream);
    let [second, third] = [new_stream(), new_stream()];
    let fork = || {
        follow(second, main).and(copy(y, x, second)).and(follow(third, second)).and(copy(z, y, third)).unwrap();
        assert_eq!(capture_status(third), Capture::ACTIVE);
        assert_fails(end(second), Status::STREAM_CAPTURE_UNMATCHED, "another stream");
    };
    let partly = capture(main, || (fork(), follow(main, second).unwrap()).1);
    assert_fails(partly, Status::STREAM_UNJOINED, "does not wait");
    let too_late = capture(main, || (fork(), follow(main, third).and(fill(x, 0, second)).unwrap()).1);
    assert_fails(too_late, Status::STREAM_UNJOINED, "does not wait");

    let graph = capture(main, || (fork(), follow(main, third).unwrap()).1).unwrap();
    let handles = client.emulator.counters().live_handles;
    replay(graph, main).and(client.wait()).unwrap();
    assert_eq!((byte(z), client.emulator.counters().live_handles), (1, handles));
    acl!(aclrtFree(x)).and(replay(graph, main)).unwrap();
    assert_fails(client.wait(), Status::INVALID_PARAM, "it was freed");
}

#[test]
fn a_missing_dependency_between_the_streams_of_a_graph_shows() {
    let client = Client::new("Ascend910B2");
    let (x, y, main, side) = (upload(&[0_u8]), upload(&[9_u8]), client.stream, new_stream());
    let race = || follow(side, main).and(fill(x, 1, side)).and(copy(y, x, main)).and(follow(main, side)).unwrap();
    replay(capture(main, race).unwrap(), main).and(client.wait()).unwrap();
    assert_eq!((byte(x), byte(y)), (1, 0));
}

#[test]
fn an_event_of_another_capture_invalidates_both() {
    let _client = Client::new("Ascend910B2");
    let streams = [new_stream(), new_stream()];
    streams.into_iter().try_for_each(begin).unwrap();
    assert_fails(follow(streams[0], streams[1]), Status::STREAM_CAPTURE_CONFLICT, "another capture");
    streams.into_iter().for_each(|it| assert_fails(end(it), Status::STREAM_CAPTURE_INVALIDATED, "another capture"));
}

#[test]
fn graphs_use_up_the_devices_streams_and_a_long_one_takes_several() {
    let client = Client::new("Ascend910B2");
    let (x, stream) = (allocate(1), client.stream);
    let graphs: Vec<_> = std::iter::from_fn(|| capture(stream, || ()).ok()).take(2000).collect();
    assert!((1980..1984).contains(&graphs.len()), "{}", graphs.len());
    assert_fails(made!(|it| aclrtCreateStream(it)), Status::NO_STREAM_RESOURCE, "all 1984 streams");
    acl!(aclmdlRIDestroy(graphs[0])).unwrap();
    let long = capture(stream, || assert_eq!((0..3000).take_while(|_| fill(x, 0, stream).is_ok()).count(), 2048));
    assert_fails(long, Status::STREAM_CAPTURE_INVALIDATED, "all 1984 streams");
    capture(stream, || ()).unwrap();
}

#[test]
fn an_external_event_holds_a_replay_until_another_stream_records_it() {
    let client = Client::new("Ascend910B2");
    let (x, y, main, other) = (upload(&[0_u8]), upload(&[0_u8]), client.stream, new_stream());
    let event = made!(|it| aclrtCreateEventWithFlag(it, 0x20)).unwrap();
    let gated =
        || acl!(aclrtStreamWaitEvent(main, event)).and(acl!(aclrtResetEvent(event, main))).and(copy(y, x, main));
    let graph = capture(main, || gated().unwrap()).unwrap();
    for value in [3, 4] {
        replay(graph, main).unwrap();
        assert_fails(acl!(aclrtSynchronizeStreamWithTimeout(main, 0)), Status::STREAM_SYNC_TIMEOUT, "external event");
        fill(x, value, other).and(acl!(aclrtRecordEvent(event, other))).and(fill(x, 9, other)).unwrap();
        client.wait().unwrap();
        assert_eq!(byte(y), value);
    }
}

#[test]
fn the_audit_counts_a_replay_as_one_launch_with_its_kernels() {
    let (client, trace) = (Client::on(Emulator::dry("Ascend910B2").unwrap()), tempfile::NamedTempFile::new().unwrap());
    let (x, y, stream) = (allocate(1), allocate(1), client.stream);
    client.emulator.trace_to(trace.path());
    let graph =
        capture(stream, || fill(x, 1, stream).and(copy(y, x, stream)).and(copy(x, y, stream)).unwrap()).unwrap();
    replay(graph, stream).and(replay(graph, stream)).and(client.wait()).unwrap();
    let section = &Audit::read(&std::fs::read(trace.path()).unwrap()[..]).unwrap().sections[0];
    assert_eq!((section.launches, section.replays, section.kernels, section.traffic_bytes), (2, 2, 6, 10));
}

#[test]
fn any_call_of_a_capture_and_a_replay_can_fail_without_a_leak() {
    let client = Client::new("Ascend910B2");
    let (x, stream) = (allocate(1), client.stream);
    let step = || {
        begin(stream)?;
        let filled = fill(x, 1, stream);
        // A call that was made to fail has not ended the capture.
        let (ended, graph) = end(stream).map_or_else(|error| (Err(error), end(stream).unwrap()), |it| (Ok(()), it));
        let replayed = filled.and(ended).and_then(|()| replay(graph, stream)).and_then(|()| client.wait());
        replayed.and(acl!(aclmdlRIDestroy(graph)))
    };
    let before = client.emulator.counters();
    step().unwrap();
    assert_eq!(client.emulator.counters().calls - before.calls, 5);
    for after in 0..5 {
        client.emulator.fail_call(Some(after));
        assert_fails(step(), Status::FAILURE, "was made to fail");
        assert_eq!(client.emulator.counters().live_handles, before.live_handles);
    }
}
