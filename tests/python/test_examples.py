"""The examples run as their users would run them."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_quickstart_learns():
    lines = run(EXAMPLES / "pytorch/quickstart.py").splitlines()
    first, *_, last = (float(line.split()[-1]) for line in lines if ": loss " in line)
    assert last < first / 2


def test_two_ranks_end_with_the_weights_of_one_process():
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--local-addr=127.0.0.1"]
    script = [EXAMPLES / "pytorch/distributed.py", "--bucket-mb=1"]
    assert run(*torchrun, "--rdzv-endpoint=127.0.0.1:0", *script).count("has the weights of one eager process") == 2


def test_seednets_files_can_be_made_again(tmp_path):
    run(EXAMPLES / "seednet/regenerate.py", tmp_path)
    graph, inputs, expected = (
        tmp_path / name for name in ("backward.jir", "inputs.safetensors", "expected.safetensors")
    )
    assert "9 of 9 outputs match" in run("-m", "jumar", "run", graph, "--inputs", inputs, "--expect", expected)


@pytest.mark.exhaustive
def test_fine_tuning_follows_eager_pytorch():
    """It downloads the pretrained weights."""
    assert len(run(EXAMPLES / "pytorch/finetune.py").splitlines()) == 21


@pytest.mark.exhaustive
def test_lora_under_a_trainer_follows_eager_pytorch():
    """It downloads the pretrained weights."""
    assert run(EXAMPLES / "pytorch/lora.py").splitlines()[-1].startswith("evaluation")
