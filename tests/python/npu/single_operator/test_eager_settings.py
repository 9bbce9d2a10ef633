"""The drop-in library's environment variables, and its errors as a user of torch_npu sees them."""

import json
import os
import subprocess
import sys
import textwrap


def test_a_dry_run_traces_more_than_the_host_could_hold(in_new_process, tmp_path):
    trace = tmp_path / "trace.jsonl"
    script = """
        import ctypes
        x = torch.empty(1 << 18, 1 << 17, dtype=torch.half, device="npu")
        assert ctypes.CDLL("libascendcl.so").jumarEmulatorMark(b"step") == 0
        assert x.relu()[0, 0].item() == 0
    """
    in_new_process(script, JUMAR_EMULATOR_DRY="1", JUMAR_EMULATOR_TRACE=str(trace))
    records = [json.loads(line) for line in trace.read_text().splitlines()]
    step = records[records.index({"mark": "step"}) :]
    assert sum(record.get("malloc", 0) for record in records) >= 128 << 30
    assert [record["launch"]["op"] for record in step if "launch" in record] == ["Relu"]


def test_an_unknown_chip_is_named(in_new_process):
    failure = in_new_process("torch.ones(1).npu()", check=False, JUMAR_EMULATOR_SOC="Ascend9000")
    assert failure.returncode != 0
    assert 'JUMAR_EMULATOR_SOC: cannot emulate "Ascend9000"' in failure.stderr


def test_torch_npu_starts_as_an_a3_with_its_default_settings():
    script = """
        import torch, torch_npu
        assert torch.npu.get_device_name() == "Ascend910_9382"
        x = torch.arange(6.0).view(2, 3).bfloat16()
        assert torch.equal((x.npu() @ x.npu().t()).cpu(), x @ x.t())
    """
    environment = os.environ | {"JUMAR_EMULATOR_SOC": "Ascend910_9382", "JUMAR_EMULATOR_TRACE": ""}
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], env=environment, check=True)
