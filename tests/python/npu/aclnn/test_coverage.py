"""Every function that the emulator declares is issued by the vendor's client in some test, or is a listed exception."""

import importlib
import re
from pathlib import Path

from harness import functions

HERE = Path(__file__).parent
DECLARATIONS = HERE.parents[3] / "crates/emulator/src/aclnn/functions"


def test_each_declared_function_has_a_case_or_a_reason():
    code = "".join(path.read_text() for path in DECLARATIONS.rglob("*.rs"))
    declared = set(re.findall(r"^    (aclnn\w+)\(", code, re.MULTILINE))
    titles, exceptions = [], []
    for path in HERE.glob("test_*.py"):
        group = vars(importlib.import_module(path.stem))
        titles += [title for name, cases in group.items() if name.endswith("CASES") for title in cases]
        titles += re.findall(r'issuing\(\s*"([^"]*)"', path.read_text())
        exceptions += group.get("UNREACHED", {})
    tested, unreached = (set().union(*map(functions, side)) for side in (titles, exceptions))
    assert sorted(declared - tested) == sorted(unreached)
