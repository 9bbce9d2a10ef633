import json
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def fit():
    """The program that fit.rs builds."""
    build = ["cargo", "build", "--quiet", "--example", "fit", "--message-format=json"]
    messages = subprocess.run(build, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True).stdout
    return next(filter(None, (json.loads(line).get("executable") for line in messages.splitlines())))
