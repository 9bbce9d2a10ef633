"""torch.distributed on the emulator's HCCL. The checks that each rank makes are in `ranks.py`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

JOB = str(Path(__file__).with_name("ranks.py"))
EXAMPLES = Path(__file__).resolve().parents[3] / "examples/pytorch"
TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]


def launch(folder, *arguments):
    """Runs Python, and gives the names of the traces that it leaves."""
    settings = {"JUMAR_EMULATOR_TRACE": str(folder / "step.jsonl")}
    done = subprocess.run([sys.executable, *arguments], env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return sorted(path.name for path in folder.glob("step*"))


@pytest.mark.parametrize("size", [2, pytest.param(4, marks=pytest.mark.exhaustive)])
def test_torchrun_gives_one_processs_gradients_and_a_trace_for_each_rank(size, tmp_path):
    traces = launch(tmp_path, *TORCHRUN, f"--nproc-per-node={size}", JOB)
    assert traces == [f"step.rank{rank}.jsonl" for rank in range(size)]
    command = [sys.executable, "-m", "jumar", "audit", "--json", tmp_path / traces[-1]]
    environment = os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    [section] = json.loads(subprocess.check_output(command, env=environment))["sections"]
    assert (section["collectives"], section["collective_bytes"]) == (1, 4000)


def test_four_forked_ranks_agree_and_a_rank_that_dies_or_disagrees_is_an_error(tmp_path):
    assert launch(tmp_path, JOB, tmp_path) == ["step.jsonl", "step.npu1.jsonl", "step.npu2.jsonl", "step.npu3.jsonl"]


@pytest.mark.parametrize("options", [[], ["--tensor-parallel"]], ids=["fsdp2", "tensor_parallel"])
def test_a_compiled_sharded_model_ends_with_the_weights_of_one_process(options, tmp_path):
    assert len(launch(tmp_path, *TORCHRUN, "--nproc-per-node=2", EXAMPLES / "sharded.py", *options)) == 2
