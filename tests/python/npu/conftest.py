"""These tests need torch_npu over the emulator, and so a process of their own for each chip: see docs/emulator.md.

They run with torch_npu's default settings, but for those in `single_operator` and `aclnn`, which change some and so
need processes of their own too.
"""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
import torch_npu  # noqa: F401


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def in_new_process():
    """Runs a script that needs other settings, or that fails: torch_npu does not recover from a device error."""

    def run(script, check=True, **settings):
        source = "import eager, torch; eager.configure()\n" + textwrap.dedent(script)
        command, folder = [sys.executable, "-c", source], Path(__file__).parent
        environment = os.environ | {"JUMAR_EMULATOR_TRACE": ""} | settings
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done

    return run
