"""Checks the compiler's table of aclnn functions against the vendor's facts: C types, directions, chips and versions.

Usage: function_table.py FACTS [LIBRARY]

FACTS is the folder that holds aclnn.json. With LIBRARY, the path of libtorch_npu.so, it also checks which functions
`jumar ops` says that the vendor's client calls.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TABLE = ROOT / "crates/ir/src/ascend/functions.txt"
LISTING = ROOT / "src/cli/ops/mod.rs"
ENTRY = re.compile(r"^(aclnn\w+)\((.*)\)(; since \S+)?\n((?:  .*\n)+)", re.MULTILINE)
OLDEST_CANN = "8.1.RC1"
# The C type of each of the table's, and the directions that it may have.
TENSORS = {
    "Tensor": ("aclTensor*", "in"),
    "Tensor?": ("aclTensor*", "in"),
    "Tensor[]": ("aclTensorList*", "in"),
    "Tensor[1]": ("aclTensorList*", "in"),
    "out": ("aclTensor*", "out"),
    "out?": ("aclTensor*", "out"),
    "out[1]": ("aclTensorList*", "out"),
    "null": ("aclTensorList*", "none"),
    "inout": ("aclTensor*", "inout"),
    "filled": ("aclTensor*", "inout"),
}
ATTRIBUTES = {"Scalar": "aclScalar*", "int[]": "aclIntArray*", "bool[]": "aclBoolArray*", "str": "char*"}
ATTRIBUTES |= {"int64": "int64_t", "uint64": "uint64_t", "int32": "int", "int8": "int8_t"}
ATTRIBUTES |= {"bool": "bool", "double": "double", "float": "float"}
ATTRIBUTES |= dict.fromkeys(["dtype", "result_dtype"], "aclDataType")


def mismatches(parameters: str, since: str, rows: str, vendor: dict[str, Any]) -> Iterator[str]:
    declared = [re.split("[ =]", parameter)[:2] for parameter in parameters.split(", ")]
    ours = [(name, *(TENSORS.get(kind) or (ATTRIBUTES[kind], "in"))) for kind, name in declared]
    theirs = [(name, kind.removeprefix("const "), direction) for name, kind, direction in vendor["params"]]
    # A null pointer has no direction.
    nulls = {name for kind, name in declared if kind == "null" and name.endswith("Optional")}
    theirs = [(name, kind, "none" if name in nulls else direction) for name, kind, direction in theirs]
    if ours != theirs:
        yield f"has the parameters {ours}, and the vendor's has {theirs}"
    if bool(since) == (OLDEST_CANN in vendor["in"]):
        yield f"is in {vendor['in']}, which `since` must say if {OLDEST_CANN} is not among them"
    for chip in sorted({word for row in rows.splitlines() for word in row.split(":")[0].split() if word[0].isdigit()}):
        if vendor.get("chips", {}).get(chip) is False:
            yield f"is not documented for the {chip}"


def main(facts: Path, library: Path | None) -> None:
    vendor = json.loads((facts / "aclnn.json").read_text())
    entries = ENTRY.findall(TABLE.read_text())
    found = [
        f"{name} {mismatch}"
        for name, parameters, since, rows in entries
        for mismatch in (mismatches(parameters, since, rows, vendor[name]) if name in vendor else ["is unknown"])
    ]
    if library:
        named = library.read_bytes()
        unnamed = [name for name, *_ in entries if f"{name}GetWorkspaceSize".encode() not in named]
        listed = re.findall(r"aclnn\w+", re.findall("const NOT_IN_CLIENT.*", LISTING.read_text())[0])
        if unnamed != listed:
            found.append(f"NOT_IN_CLIENT in {LISTING.name} must be {unnamed}")
    if found:
        sys.exit("\n".join(found))
    print(f"{len(entries)} aclnn functions agree with the vendor's facts")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)
