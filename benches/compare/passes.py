"""Prints what each pass contributes, and fails if switching one off lowers a graph's modelled time by more than 1%."""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from common import jumar, print_table

MOST_LOST = 0.01
# This pass trades time for memory, up to its own bound.
MOST_LOST_BY = {"`recompute-activations`": 0.03}
# For each generation, by the chip that graphs are traced on: that chip, the slowest and the fastest. Bandwidth and peak
# grow together, so the ratio of two programs' times on any other chip lies between those on the last two.
CHIPS = {
    "Ascend910A": ["Ascend910A", "Ascend910B", "Ascend910PremiumA"],
    "Ascend910B2": ["Ascend910B2", "Ascend910_9362", "Ascend910_9392"],
    "Ascend950PR_9599": ["Ascend950PR_9599", "Ascend950PR_9579", "Ascend950DT_9591"],
}
PASSES = """dead-code cse simplify fold-transposes fuse-patterns fuse-attention fuse-norms sink-reshapes fuse-epilogues
    save-less propagate-formats permute-weights merge-moves hoist-constants cut-stages recompute-activations
    group-kernels batch-kernels plan-memory"""
ALL = "All of them"
SWITCHES = {f"`{name}`": ["--without", name] for name in PASSES.split()} | {ALL: ["--unoptimized"]}
GRAPH_NAME = re.compile(rf"\w+-(?P<dtype>b?float16)-(?P<chip>{'|'.join(CHIPS)})(-eager)?(\.\d+)?\.jir")


@dataclass(frozen=True)
class Growth:
    """The figures of one graph with something switched off, as multiples of those with every pass on."""

    graph: Path
    dtype: str
    chip: str
    switched_off: str
    time: float
    peak: float


def growths(graph: Path, dtype: str, chip: str) -> list[Growth]:
    def figures(*switches: str) -> tuple[float, float]:
        report = json.loads(jumar("compile", graph, "--soc", chip, "--json", *switches))
        return report["step"]["modelled_ms"], report["peak_bytes"]

    time, peak = figures()
    off = {label: figures(*switches) for label, switches in SWITCHES.items()}
    return [Growth(graph, dtype, chip, label, own[0] / time, own[1] / peak) for label, own in off.items()]


def measure(folder: Path, with_extremes: bool) -> list[Growth]:
    trials: list[tuple[Path, str, str]] = []
    for graph in sorted(folder.glob("*.jir")):
        if not (name := GRAPH_NAME.fullmatch(graph.name)):
            sys.exit(f"{graph} is not named WORKLOAD-DTYPE-CHIP[-eager].jir, with a chip among {', '.join(CHIPS)}")
        trials += [(graph, name["dtype"], chip) for chip in (CHIPS[name["chip"]] if with_extremes else [name["chip"]])]
    if not trials:
        sys.exit(f"{folder} holds no graphs")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [growth for found in pool.map(lambda trial: growths(*trial), trials) for growth in found]


def print_contributions(measured: Sequence[Growth]) -> None:
    settings = sorted({(growth.chip, growth.dtype) for growth in measured if growth.chip in CHIPS})

    def cells(label: str) -> Iterable[str]:
        own = [growth for growth in measured if growth.switched_off == label]
        for setting in settings:
            pairs = [(growth.time, growth.peak) for growth in own if (growth.chip, growth.dtype) == setting]
            yield ", ".join(f"{geometric_mean(ratios) - 1:+.1%}" for ratios in zip(*pairs, strict=True))
        yield f"{min(growth.time for growth in own) - 1:+.2%}"

    head = ["Switched off: time, peak", *(" ".join(setting) for setting in settings), "Time, worst case"]
    print_table("What each pass contributes", head, ([label, *cells(label)] for label in SWITCHES))


def check(folder: Path, with_extremes: bool = True) -> bool:
    """Prints the table, the worst case and every other that loses too much. Returns whether none does."""
    measured = sorted(measure(folder, with_extremes), key=lambda growth: growth.time)
    print_contributions(measured)
    failures = [growth for growth in measured if growth.time < 1 - MOST_LOST_BY.get(growth.switched_off, MOST_LOST)]
    for growth in failures or measured[:1]:
        verdict = "FAILED" if failures else "Worst case"
        print(
            f"{verdict}: {growth.graph.stem} on the {growth.chip}, {growth.switched_off} off: {growth.time - 1:+.2%}\n"
        )
    return not failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", type=Path, help="the folder `graphs` that `benches/compare --keep` leaves")
    parser.add_argument("--quick", action="store_true", help="leave out the slowest and the fastest chips")
    args = parser.parse_args()
    sys.exit(not check(args.graphs, with_extremes=not args.quick))
