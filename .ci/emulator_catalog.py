"""Checks each entry of the emulator's catalog against the vendor's facts."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cross_check

Json = dict[str, Any]
CATALOG = Path(__file__).resolve().parent.parent / "crates/emulator/src/catalog/ops.txt"

DTYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "float64": "f64", "bool": "b8"}
DTYPES |= {f"{sign}int{bits}": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
LAYOUTS = {"NC1HWC0": "5HD", "NDC1HWC0": "6HD", "FRACTAL_Z": "FZ", "FRACTAL_Z_3D": "FZ3D", "FRACTAL_NZ": "NZ", "*": "*"}
LAYOUTS |= dict.fromkeys(["ND", "NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC", "DHWCN"], "ND")
LAYOUTS |= {"FRACTAL_ZN_RNN": "NZ", "ND_RNN_BIAS": "ND"}  # ACL has no names for these two. The nearest stand in.
PATTERNS = {"formatAgnostic": "agnostic", "broadcast": "broadcast", "reduce": "reduce"}
FAMILIES = {"A": "Ascend910", "B": "Ascend910B"}
REWRITTEN = {"LayerNormGrad", "BatchNorm", "BatchNormGrad", "AdaptiveAvgPool2d", "AdaptiveAvgPool2dGrad"}
REWRITTEN |= {"AvgPoolV2Grad", "DynamicRNNGrad", "DynamicRNNV2Grad", "DynamicGRUV2Grad"}
# Where a chip has a kernel with V2 added to one of these names, the vendor's compiler runs that.
RUNS_AS_V2 = {"Conv3DBackpropInput", "Conv3DBackpropFilter", "Conv3DTranspose"}
# The selectors of these were not sampled. Their sources offer the formats of the other op.
SELECTS_LIKE = {"BNTrainingUpdateV2": "BNTrainingUpdate"}
# Nor were these. Their sources offer the same rows for every shape, on both families.
SEGMENT_ROWS = [
    [f"{values}:ND", f"{ids}:ND", f"{count}:ND", f"{values}:ND"]
    for values in ("float16", "float32", "int32")
    for ids in ("int32", "int64")
    for count in ("int32", "int64")
]
SELECTED_ROWS = {"UnsortedSegmentMax": SEGMENT_ROWS, "UnsortedSegmentMin": SEGMENT_ROWS}
# The selectors of these offer other rows for a shape of whole tiles.
SELECTS_BY_TILES = {"LayerNorm", "LayerNormV3", "LayerNormXBackpropV3"}
# The tables list these, but the operator's definition gives that family no kernel.
UNBACKED = {("LayerNormGradV3", "A")}
# The selectors of these offer a dtype that their prototypes omit.
ALSO_TAKES = {"ConcatD": "bool"}
# The kernel tables name the attributes of an op type without a prototype, but not their types.
PRIVATE_ATTRS = {"IndexPutV2": ["accumulate:Bool=false"], "ApplyAdamW": ["amsgrad:Bool=false", "maximize:Bool=false"]}


def dtype_list(names: Iterable[str]) -> str:
    known = set(names)
    return ",".join(short for name, short in DTYPES.items() if name in known) or "_"


def slot_text(slot: Json) -> str:
    mark = {"required": "", "optional": "?", "dynamic": "*"}[slot["kind"]]
    return f"{slot['name']}{mark}:{dtype_list(slot.get('dtypes', DTYPES))}"


def attr_text(attr: Json) -> str:
    if attr["required"]:
        return f"{attr['name']}:{attr['type']}"
    default = attr["default"]
    text = default if isinstance(default, str) else json.dumps(default, separators=(",", ":"))
    return f"{attr['name']}:{attr['type']}={text}"


def columns(prototype: Json, kernel: Json) -> list[int | None]:
    """For each of the prototype's slots, the column of the kernel's rows that describes it."""
    found: list[int | None] = []
    start = 0
    for side in ("inputs", "outputs"):
        ours, theirs = ([slot["name"] for slot in entry[side]] for entry in (prototype, kernel))
        if len(ours) != len(theirs) and (set(theirs) <= set(ours) or set(ours) <= set(theirs)):
            found += [start + theirs.index(name) if name in theirs else None for name in ours]
        else:
            # The names differ, so go by position, past the inputs that a twin takes as attributes.
            free = iter(range(start, start + len(theirs)))
            constant = set(kernel["attrs"])
            found += [None if name in constant else next(free, None) for name in ours]
        start += len(theirs)
    return found


def row_lines(prototype: Json, kernel: Json, rows: list[list[str]]) -> Iterator[str]:
    order = columns(prototype, kernel)
    signatures: dict[str, dict[str, None]] = {}
    for row in rows:
        cells = [None if column is None or column >= len(row) else row[column].split(":") for column in order]
        # A mask of single bits is passed as bytes.
        cells = [["uint8", cell[1]] if cell and cell[0] == "uint1" else cell for cell in cells]
        if all(cell is None or (cell[0] in DTYPES and cell[1] in LAYOUTS) for cell in cells):
            dtypes = [DTYPES[cell[0]] if cell else "_" for cell in cells]
            distinct = set(dtypes) - {"_"}
            layouts = ",".join(LAYOUTS[cell[1]] if cell else "_" for cell in cells)
            signatures.setdefault(layouts, {})[",".join(distinct if len(distinct) == 1 else dtypes)] = None
    return (" ".join([layouts, *dtypes]) for layouts, dtypes in signatures.items())


def selected_lines(name: str, prototype: Json, kernel: Json, samples: list[Json]) -> Iterator[str]:
    """What a selector offered for the sampled shapes, with the condition of each row that has one."""
    groups: dict[str, list[list[str]]] = {}
    for sample in samples:
        condition = ""
        if name in SELECTS_BY_TILES:
            rows, width = sample["case"]["x"][-2:]
            condition = "tiled " if rows % 16 == width % 16 == 0 and width < 4096 else "untiled "
        groups.setdefault(condition, []).extend(sample.get("rows") or [])
    for condition, offered in groups.items():
        yield from (condition + line for line in row_lines(prototype, kernel, offered))


class Facts:
    def __init__(self, folder: Path) -> None:
        def load(name: str) -> Any:
            return json.loads((folder / name).read_text())

        self.prototypes, self.cpu, socs = load("prototypes.json"), load("aicpu.json"), load("socs.json")
        self.kernels = {letter: load(f"kernels-{family.lower()}.json") for letter, family in FAMILIES.items()}
        self.samples: dict[tuple[str, str], list[Json]] = {}
        for case in load("format-selection.json"):
            self.samples.setdefault((case["op"], socs[case["soc"]]["family"]), []).append(case)

    def core_lines(self, name: str, prototype: Json, letter: str) -> Iterator[str]:
        name = SELECTS_LIKE.get(name, name)
        kernel, twin = self.kernels[letter].get(name), self.kernels[letter].get(name + "D")
        if name in REWRITTEN:
            yield "rewritten"
        if (name, letter) in UNBACKED:
            yield "unbacked"
        if kernel:
            if pattern := PATTERNS.get(kernel.get("pattern")) or (not kernel["rows"] and "selector"):
                yield pattern
            if rows := kernel["rows"] or SELECTED_ROWS.get(name):
                yield from row_lines(prototype, kernel, rows)
            else:
                yield from selected_lines(name, prototype, kernel, self.samples.get((name, FAMILIES[letter]), []))
        if name in RUNS_AS_V2 and (successor := self.kernels[letter].get(name + "V2")):
            yield from row_lines(prototype, successor, successor["rows"])
        if twin:
            if not kernel and not twin["rows"]:
                yield "selector"
            yield from (f"twin {line}" for line in row_lines(prototype, twin, twin["rows"]))

    def cpu_dtypes(self, name: str, prototype: Json) -> Iterator[str]:
        libraries = [library for library in self.cpu[name].values() if isinstance(library, dict)]
        for side in ("inputs", "outputs"):
            for index, slot in enumerate(prototype[side]):
                listed: list[list[str]] = [
                    library[side][index]["dtypes"] if index < len(library[side]) else [] for library in libraries
                ]
                yield dtype_list(dtype for dtypes in listed for dtype in dtypes or slot.get("dtypes", DTYPES))

    def entry(self, name: str) -> Iterator[str]:
        prototype = self.prototypes.get(name) or self.kernels["B"][name]
        for slot in prototype["inputs"] + prototype["outputs"] if name in ALSO_TAKES else []:
            slot["dtypes"].append(ALSO_TAKES[name])
        yield name
        if name not in self.prototypes:
            yield "  private"
        attrs = map(attr_text, prototype["attrs"]) if name in self.prototypes else PRIVATE_ATTRS.get(name, [])
        for key, words in (
            ("in", map(slot_text, prototype["inputs"])),
            ("out", map(slot_text, prototype["outputs"])),
            ("attrs", attrs),
        ):
            if text := " ".join(words):
                yield f"  {key} {text}"
        lines = {letter: list(self.core_lines(name, prototype, letter)) for letter in FAMILIES}
        for line in dict.fromkeys(lines["A"] + lines["B"]):
            yield f"  {''.join(letter for letter in FAMILIES if line in lines[letter])} {line}"
        if name in self.cpu:
            yield f"  cpu {' '.join(self.cpu_dtypes(name, prototype))}"


def main() -> None:
    args = cross_check.arguments(__doc__)
    facts = Facts(args.facts)
    # The first paragraph explains the form.
    entries = {lines[0]: lines for lines in map(str.splitlines, CATALOG.read_text().split("\n\n")[1:])}
    known = facts.prototypes.keys() | facts.kernels["B"].keys()
    cross_check.check_or_print(CATALOG, entries, known, lambda name: list(facts.entry(name)), args.print)


if __name__ == "__main__":
    main()
