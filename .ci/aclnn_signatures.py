"""Checks the emulator's aclnn declarations against the vendor's: C types, directions, formats and chips.

Usage: aclnn_signatures.py FACTS

FACTS is the folder that holds aclnn.json.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CRATES = Path(__file__).resolve().parent.parent / "crates"
DECLARATION = re.compile(r"^    (aclnn\w+)\(([^)]*)\)\s*(?:on (\w+)\s*)?\|", re.MULTILINE)
PARAMETER = re.compile(r"\w+: (?:Option<)?(\w+)>?(?:\[([^\]]*)\])?")
C_TYPES = dict.fromkeys(["In", "Out", "InOut"], "aclTensor*")
C_TYPES |= dict.fromkeys(["InList", "OutList", "InOutList"], "aclTensorList*")
C_TYPES |= {"Scalar": "aclScalar*", "Scalars": "aclScalarList*", "Text": "char*", "DType": "aclDataType"}
C_TYPES |= {"Ints": "aclIntArray*", "Floats": "aclFloatArray*", "Bools": "aclBoolArray*", "bool": "bool"}
C_TYPES |= {"i8": "int8_t", "i32": "int32_t", "i64": "int64_t", "u64": "uint64_t", "f32": "float", "f64": "double"}
CHIPS = {"": {"910B", "950"}, "Only910B": {"910B"}, "Only950": {"950"}, "BothDespiteManual": {"910B", "950"}}


def mismatches(parameters: str, chips: str, vendor: dict[str, Any]) -> Iterator[str]:
    ours = PARAMETER.findall(parameters)
    if len(ours) != len(vendor["params"]):
        yield f"has {len(ours)} parameters, not {len(vendor['params'])}"
    for (kind, accepted), (name, c_type, direction) in zip(ours, vendor["params"], strict=False):
        if C_TYPES[kind] != re.sub("^int$", "int32_t", c_type.removeprefix("const ")):
            yield f"{name} is {c_type}, not {kind}"
        # The manual calls many a tensor that is changed in place an input or an output, so InOut always passes.
        is_reversed = (kind.removesuffix("List"), direction) in [("In", "out"), ("In", "inout"), ("Out", "in")]
        if is_reversed and not vendor.get("directions_inferred"):
            yield f"{name} is {direction}, not {kind}"
        if re.search(r"\b(NZ|BLOCKED)\b", accepted) and name not in vendor.get("private_formats", {}):
            yield f"{name} takes no blocked format"

    manual = {chip: has for chip, has in vendor.get("chips", {}).items() if chip != "910A"}
    denied = {chip for chip in CHIPS[chips] if manual.get(chip) is False}
    if bool(denied) != (chips == "BothDespiteManual") or any(manual[chip] for chip in manual.keys() - CHIPS[chips]):
        yield f"is declared on {chips or 'Both'}, but the manual says {manual}"


def main(facts: Path) -> int:
    vendor = json.loads((facts / "aclnn.json").read_text())
    code = "".join(path.read_text() for path in sorted((CRATES / "emulator/src/aclnn/functions").rglob("*.rs")))
    declared = DECLARATION.findall(code)
    names = [name for name, _, _ in declared]
    exported = re.findall(r"aclnn[A-Z]\w+", (CRATES / "ascendcl/src/aclnn/symbols.rs").read_text())

    problems = [f"{name} is not exported" for name in sorted((vendor.keys() | names) - set(exported))]
    problems += [f"{name} is declared twice" for name in sorted(set(names)) if names.count(name) > 1]
    problems += [f"{name} cannot be read" for name in re.findall(r"(?m)^ +(aclnn\w+)\(", code) if name not in names]
    for name, parameters, chips in declared:
        found = (
            mismatches(parameters, chips, vendor[name]) if name in vendor else ["is not among the vendor's functions"]
        )
        problems += [f"{name}: {mismatch}" for mismatch in found]
    print("\n".join(problems) or f"{len(declared)} aclnn functions agree with the vendor's declarations")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
