"""Long work shows its progress on a terminal, and nowhere else."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from jumar import _native

SEEDNET = str(Path(__file__).parents[2] / "examples/seednet/backward.jir")


@pytest.fixture
def on_terminal(monkeypatch):
    """Does some work with a terminal as standard error, and gives what that was sent."""
    monkeypatch.setenv("TERM", "xterm")

    def read_all(screen):
        shown = b""
        # Reading fails when the other end is closed.
        with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as file:
            while part := file.read(4096):
                shown += part
        return shown.decode()

    def watch(work):
        (screen, terminal), before = os.openpty(), os.dup(2)
        with ThreadPoolExecutor() as pool:
            shown = pool.submit(read_all, screen)
            os.dup2(terminal, 2)
            try:
                work()
            finally:
                os.dup2(before, 2)
                os.close(before)
                os.close(terminal)
        return shown.result()

    return watch


def first_step():
    torch.compile(lambda x: (x @ x).relu(), backend="jumar")(torch.ones(3, 3))


def test_the_first_step_shows_its_kernels_compiling(on_terminal):
    assert "compiling kernels" in on_terminal(first_step)


def test_a_log_gets_no_bar(capfd):
    first_step()
    assert "compiling kernels" not in "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("command", "activities"),
    [
        (["run", SEEDNET, "--random-inputs"], ["compiling kernels", "running"]),
        (
            ["run", SEEDNET, "--inputs", SEEDNET.replace("backward.jir", "inputs.safetensors"), "--check"],
            ["checking commands", "comparing with"],
        ),
        (["selftest", "--only", "Conv2D", "--output", os.devnull], ["choosing samples", "testing"]),
    ],
)
def test_a_command_shows_what_it_is_doing(on_terminal, command, activities):
    shown = on_terminal(lambda: _native.main(["jumar", *command, "--emulate"]))
    assert all(activity in shown for activity in activities), shown
