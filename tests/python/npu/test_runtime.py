"""What ordinary torch_npu programs ask of the runtime: several devices, memory, callbacks and profilers."""

import json

import pytest
import torch
import torch_npu
from torch.testing import assert_close


def test_devices_have_properties_and_count_their_memory():
    assert torch.npu.device_count() == 8
    properties = torch.npu.get_device_properties(0)
    assert (properties.cube_core_num, properties.vector_core_num, properties.total_memory) == (24, 48, 64 << 30)
    assert not torch_npu._C._npu_hasPrimaryContext(7)
    with torch.npu.device(7):
        x = torch.empty(1 << 24, dtype=torch.uint8, device="npu")
        assert torch_npu._C._npu_hasPrimaryContext(7)
        assert torch.npu.mem_get_info()[0] == (64 << 30) - torch.npu.memory_reserved() <= (64 << 30) - x.numel()
        del x
        torch.npu.empty_cache()
        assert torch.npu.mem_get_info()[0] == 64 << 30


@pytest.mark.parametrize("view", [torch.clone, torch.t, lambda x: x[:, 1:3]])
def test_tensors_move_between_devices(view):
    x = torch.arange(12.0).view(3, 4)
    moved = view(x.to("npu:1") * 2).to("npu:2")
    assert_close((moved + 1).cpu(), view(x) * 2 + 1)


def test_torch_npu_casts_to_another_device_without_waiting_for_the_source():
    x = torch.ones(4).to("npu:1").add_(1)
    assert (x.to("npu:2", torch.float16).cpu() == 1).all()
    torch.npu.synchronize(1)
    assert (x.to("npu:2", torch.float16).cpu() == 2).all()


def test_pinned_memory_is_copied_in_a_streams_order_and_a_callback_sees_it():
    x, y, stream, seen = torch.arange(4.0).pin_memory(), torch.zeros(4).pin_memory(), torch.npu.Stream(), []
    torch_npu.npu._subscribe_report(stream)
    with torch.npu.stream(stream):
        y.copy_(x.npu(non_blocking=True) * 2, non_blocking=True)
    torch_npu.npu._launch_host_func(stream, lambda it: seen.append(it.tolist()), y)
    torch_npu.npu._unsubscribe_report(stream)
    assert seen == [[0, 2, 4, 6]]


def test_what_is_missing_is_said_to_be_the_emulators():
    with pytest.raises(RuntimeError, match="emulator lacks aclrtGetDeviceUtilizationRate"):
        torch.npu.utilization()


def test_the_profilers_record_the_host(tmp_path):
    with torch.profiler.profile() as profile:
        (torch.ones(4).npu() * 2).cpu()
    assert "aten::mul" in [event.name for event in profile.events()]
    with torch_npu.profiler.profile(on_trace_ready=torch_npu.profiler.tensorboard_trace_handler(str(tmp_path))):
        (torch.ones(4).npu() * 2).cpu()
    [trace] = tmp_path.rglob("trace_view.json")
    assert "aten::mul" in [event.get("name") for event in json.loads(trace.read_text())]


def test_the_environment_chooses_the_devices_and_expandable_segments(in_new_process):
    script = """
        assert torch.npu.device_count() == 2
        tensors = [torch.full([3 << 20], float(value)).to("npu:1") for value in range(6)]
        assert all(segment["is_expandable"] for segment in torch.npu.memory_snapshot())
        reserved = torch.npu.memory_reserved(1)
        del tensors[1:5]
        torch.npu.empty_cache()
        assert torch.npu.memory_reserved(1) < reserved
        assert ((tensors[0] + tensors[1]).cpu() == 5).all()
    """
    devices = {"JUMAR_EMULATOR_DEVICES": "4", "ASCEND_RT_VISIBLE_DEVICES": "1,3,4"}
    in_new_process(script, PYTORCH_NPU_ALLOC_CONF="expandable_segments:True", **devices)
