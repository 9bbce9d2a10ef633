"""Checks each entry of the compiler's operator table against the vendor's facts."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cross_check

Json = dict[str, Any]
Row = tuple[str, tuple[str, ...], tuple[str, ...]]  # engine and shapes, formats, dtypes

ROOT = Path(__file__).resolve().parent.parent
TABLE = ROOT / "crates/ir/src/ascend/operators.txt"
CHIPS = {"910A": ("kernels-ascend910.json", "Ascend910A"), "910B": ("kernels-ascend910b.json", "Ascend910B3")}
DTYPES = {"bool": "bool", "uint8": "u8", "int32": "i32", "int64": "i64", "float16": "f16", "bfloat16": "bf16"}
DTYPES |= {"float32": "f32", "uint16": "u16", "uint1": "u1", "uint64": "u64"}
FLOATS = {"f16", "bf16", "f32"}
FORMATS = dict.fromkeys(["ND", "NCHW", "NCDHW"], "ND")
FORMATS |= {name: name for name in ["NC1HWC0", "NDC1HWC0", "FRACTAL_Z", "FRACTAL_Z_3D", "FRACTAL_NZ"]}
INPUTS = {"required": "Input", "optional": "Input?", "dynamic": "Tensor[]"}
RESULTS = {"required": "", "optional": "?", "dynamic": "*"}
ATTRS = {"Int": "int", "Bool": "bool", "Float": "float", "String": "str", "Type": "ScalarType"}
ATTRS |= {"ListInt": "int[]", "ListFloat": "float[]", "ListBool": "bool[]"}
# CANN splits these into AI Core kernels of other names, so only their prototypes give their dtypes.
REWRITTEN = {"LayerNormGrad", "BatchNorm", "BatchNormGrad", "AdaptiveAvgPool2d", "AdaptiveAvgPool2dGrad"}
# CANN also runs these as the kernels of another op, which has more dtypes.
RUNS_AS = {f"DepthwiseConv2DBackprop{of}": f"DepthwiseConv2DBackprop{of}D" for of in ("Input", "Filter")}
RUNS_AS |= {f"Conv3D{kind}": f"Conv3D{kind}V2" for kind in ("BackpropInput", "BackpropFilter", "Transpose")}
# The selectors of these were not sampled. Their sources offer the formats of the other op.
SELECTS_LIKE = {"BNTrainingUpdateV2": "BNTrainingUpdate"}
# The selectors of these offer other dtypes for whole tiles than for other shapes.
SELECTS_BY_TILES = {"LayerNormV3", "LayerNormXBackpropV3"}
# What the sources of selectors offer beyond their samples, where that is not what the prototype allows.
SEGMENT_ROWS = ["f16|f32|i32 i32|i64 i32|i64 f16|f32|i32"]
UNSAMPLED = {
    "PadV3": ["i32 i32|i64 i32 i32"],
    "RealDiv": ["i32 i32 i32"],
    "Select": ["bool u8|i32|i64 u8|i32|i64 u8|i32|i64"],
    "Sort 910A": ["f16 f16 i32"],
    "Sort 910B": ["f16|bf16|f32 f16|bf16|f32 i32"],
    "UnsortedSegmentMax": SEGMENT_ROWS,
    "UnsortedSegmentMin": SEGMENT_ROWS,
}


def prototype_line(op: str, prototype: Json) -> str:
    params = [f"{INPUTS[slot['kind']]} {slot['name']}" for slot in prototype["inputs"]]
    params += [
        f"{ATTRS[attr['type']]}{'' if attr['required'] else '?'} {attr['name']}"
        for attr in prototype["attrs"]
        if attr["required"] or attr["type"] in ATTRS
    ]
    results = ", ".join(slot["name"] + RESULTS[slot["kind"]] for slot in prototype["outputs"])
    return f"ascend.{op}({', '.join(params)}) -> {results}"


def slots(entry: Json) -> list[Json]:
    return [*entry.get("inputs", []), *entry.get("outputs", [])]


def align(prototype: Json, kernel: Json, cells: list[Any]) -> list[Any]:
    """A kernel's cells in the prototype's slots, with None where the kernel has no such slot."""
    inputs = len(kernel.get("inputs", []))
    aligned: list[Any] = []
    for side, own in (("inputs", cells[:inputs]), ("outputs", cells[inputs:])):
        names = [slot["name"] for slot in prototype[side]]
        by_name = {slot["name"]: cell for slot, cell in zip(kernel.get(side, []), own, strict=False)}
        padded = [*own, *[None] * len(names)][: len(names)]
        # A twin that drops a leading input and gains others, as AvgPoolV2Grad's does, is not in the prototype's order.
        is_shifted = next(iter(by_name), None) in names[1:]
        aligned += [by_name.get(name) for name in names] if is_shifted or by_name.keys() <= set(names) else padded
    return aligned


def listed_rows(prototype: Json, kernel: Json, rows: list[list[str]]) -> Iterator[Row]:
    for row in rows:
        cells = [cell.split(":") if cell else ["*", "ND"] for cell in align(prototype, kernel, row)]
        dtypes = tuple(
            "*" if dtype == "*" else dtype_set([dtype], set(DTYPES.values()) - {"u64"}) for dtype, _ in cells
        )
        formats = tuple(FORMATS.get(form, form) for _, form in cells)
        # CANN reaches a format that Jumar lacks by converting inside the command, so such a row still gives dtypes.
        yield "core", formats if set(formats) <= set(FORMATS.values()) else (), dtypes


def dtype_set(names: list[str], keep: set[str]) -> str:
    wanted = keep if names == ["uint64"] else keep - {"u64"}  # Only random keys are ever uint64.
    return "|".join(short for name, short in DTYPES.items() if name in names and short in wanted) or "-"


def sampled_rows(op: str, prototype: Json, kernel: Json, cases: list[Json]) -> Iterator[Row]:
    """A selector's rows. Which formats a shape gets is the compiler's `FormatRule`, but dtypes are decided here."""
    offers: dict[str, set[frozenset[tuple[str, ...]]]] = {}
    for case in cases:
        head = "core"
        if op in SELECTS_BY_TILES:
            *_, rows, columns = next(value for value in case["case"].values() if isinstance(value, list))
            head += " tiled" if rows % 16 == columns % 16 == 0 else " untiled"
        offered = [(head, formats, dtypes) for _, formats, dtypes in listed_rows(prototype, kernel, case["rows"])]
        offers.setdefault(head, set()).add(frozenset(dtypes for _, _, dtypes in offered))
        yield from offered
    if any(len(variants) > 1 for variants in offers.values()):
        sys.exit(f"The dtypes that the selector of {op} offers depend on the shape. State its condition.")


def is_refused(op: str, chip: str, dtypes: tuple[str, ...]) -> bool:
    """Whether `check_supported` refuses a listed row of the AI Core at every static shape."""
    if op == "Cast":
        return "u16" in dtypes or (chip == "910A" and dtypes == ("f32", "bool"))
    return op == "ScatterElements"


def rows_of(op: str, prototype: Json, chip: str, facts: Json) -> Iterator[Row]:
    table, soc = CHIPS[chip]
    op = SELECTS_LIKE.get(op, op)
    kernel = facts[table].get(op)
    twin = facts[table].get(op + "D")
    available = set(DTYPES.values()) - ({"bf16"} if chip == "910A" else set())
    cases = [case for case in facts["format-selection.json"] if case["op"] == op and case["soc"] == soc]
    cases = [case for case in cases if case.get("rows")]
    unsampled = UNSAMPLED.get(f"{op} {chip}", UNSAMPLED.get(op, []))
    if kernel and cases and not kernel["rows"]:
        yield from sampled_rows(op, prototype, kernel, cases)
        if not unsampled:  # Only the selectors' float rows were sampled.
            yield "core", (), tuple(dtype_set(slot["dtypes"], available - FLOATS) for slot in slots(prototype))
    elif kernel and (kernel["rows"] or kernel.get("rowsDynamicShape")):
        yield from listed_rows(prototype, kernel, kernel["rows"] or kernel["rowsDynamicShape"])
    elif twin and twin["rows"] and not unsampled:
        yield from listed_rows(prototype, twin, twin["rows"])
    elif not unsampled and ((kernel and not kernel.get("placeholder")) or twin or op in REWRITTEN):
        yield "core", (), tuple(dtype_set(slot["dtypes"], available) for slot in slots(prototype))
    yield from (("core", (), tuple(row.split())) for row in unsampled)
    if stand_in := facts[table].get(RUNS_AS.get(op)):
        yield from listed_rows(prototype, stand_in, [row for row in stand_in["rows"] if "NCDHW" not in str(row)])
    for library in facts["aicpu.json"].get(op, {}).values():
        given = align(prototype, library, [slot["dtypes"] for slot in slots(library)])
        pairs = zip(given, slots(prototype), strict=True)
        yield "cpu", (), tuple(dtype_set(dtypes or slot["dtypes"], available) for dtypes, slot in pairs)


def entry(op: str, facts: Json) -> list[str]:
    prototype = facts["prototypes.json"][op]
    required = [slot["kind"] != "optional" for slot in slots(prototype)]
    pattern = next((facts[table][op].get("pattern") for table, _ in CHIPS.values() if op in facts[table]), None)
    lines = [prototype_line(op, prototype) + (f"; {pattern}" if pattern else "")]
    for chip in CHIPS:
        groups: dict[str, list[str]] = {}
        for engine, formats, dtypes in dict.fromkeys(rows_of(op, prototype, chip, facts)):
            usable = all(dtype != "-" or not needed for dtype, needed in zip(dtypes, required, strict=True))
            usable &= engine == "cpu" or not is_refused(op, chip, dtypes)
            if usable and not (chip == "910A" and "bf16" in dtypes):
                groups.setdefault(" ".join([chip, engine, *formats]), []).append(" ".join(dtypes))
        lines += [f"  {head}: {', '.join(rows)}" for head, rows in groups.items()]
    return lines


def listed_entries() -> dict[str, list[str]]:
    lines = [line for line in TABLE.read_text().splitlines() if line.strip() and not line.lstrip().startswith("#")]
    entries = re.split(r"\n(?=\S)", "\n".join(lines))
    return {text.removeprefix("ascend.").partition("(")[0]: text.splitlines() for text in entries}


def main() -> None:
    args = cross_check.arguments(__doc__)
    facts = {path.name: json.loads(path.read_text()) for path in args.facts.glob("*.json")}
    cross_check.check_or_print(
        TABLE, listed_entries(), facts["prototypes.json"], lambda op: entry(op, facts), args.print
    )


if __name__ == "__main__":
    main()
