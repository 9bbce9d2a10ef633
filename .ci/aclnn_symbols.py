"""Writes the aclnn symbols that the drop-in library exports, sorted by what torch_npu does if a function is absent.

Usage: aclnn_symbols.py FACTS OP_PLUGIN

FACTS is the folder that holds aclnn.json, and OP_PLUGIN the op_plugin folder of Ascend/op-plugin. Run it for a new
torch_npu or CANN. Declaring a function in the emulator needs no change here.
"""

from __future__ import annotations

import json
import re
import sys
import textwrap
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parent.parent
SYMBOLS = ROOT / "crates/ascendcl/src/aclnn/symbols.rs"
# These are no operators: they have one phase, and arguments of their own.
HOST_ONLY = re.compile("Calculate|Exist|aclnn(Init|Finalize)$")


def names(pattern: str, text: str) -> set[str]:
    return set(re.findall(pattern, text))


def main(facts: Path, plugin: Path) -> None:
    code = "".join(path.read_text(errors="ignore") for path in sorted(plugin.glob("*/**/*.[ch]*")))
    generated, generated_with_aclop = set(), set()
    for entries in yaml.safe_load((plugin / "config/op_plugin_functions.yaml").read_text()).values():
        for entry in entries or []:
            if isinstance(entry, dict) and (called := names(r"aclnn\w+", str(entry.get("gen_opapi")))):
                generated |= called
                generated_with_aclop |= called if "acl_op" in entry else set()

    probe = r'check_aclnn_kernel_available\(\s*"(aclnn\w+)'
    demanded = names(r"TORCH_CHECK\(\s*" + probe, code)
    demanded |= {name for _, name in re.findall(rf'(\w+)\s*=\s*{probe}"\);\s*TORCH_CHECK\(\s*\1', code)}
    others = names(probe, code) - demanded | names(r"DO_COMPATIBILITY_COMMON\(\s*(aclnn[A-Z]\w+)", code)
    aclop = (names(r"DO_COMPATIBILITY\(\s*(aclnn[A-Z]\w+)", code) | generated_with_aclop) - others
    known = set(json.loads((facts / "aclnn.json").read_text())) | generated
    known |= names(r"EXEC\w*\(\s*(aclnn[A-Z]\w+)", code)
    boundary = "".join(
        (ROOT / f"crates/emulator/src/aclnn/{name}.rs").read_text() for name in ("object_calls", "reuse")
    )
    groups = {"objects": names(r"\n    fn (acl\w+)\(", boundary)}
    for group, members in [("TakesOthers", others), ("TakesAclop", aclop), ("Fails", known - others - aclop)]:
        groups[group] = {name for name in members if not HOST_ONLY.search(name) and "GetWorkspaceSize" not in name}

    text = "// Every aclnn symbol that CANN 9.1 or torch_npu 2.13 knows. Written by .ci/aclnn_symbols.py.\nexport! {\n"
    for group, members in groups.items():
        lines = textwrap.fill(" ".join(sorted(members)), 120, initial_indent=" " * 8, subsequent_indent=" " * 8)
        text += f"    {group} {{\n{lines}\n    }}\n"
    SYMBOLS.write_text(text + "}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
