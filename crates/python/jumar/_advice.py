"""What a user can do about the slow parts of a compiled graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jumar._errors import Unsupported

_MOST_OF_A_KIND = 8


def about_program(figures: Mapping[str, Any]) -> Iterator[str]:
    """Attention that is not fused, and commands on the AI CPU."""
    for warning in figures.get("warnings", ()):
        yield f"{warning[0].upper()}{warning[1:]}. Change the call so that it meets this limit."
    commands = (command for stage in figures["stages"] if stage["stage"] != "load" for command in stage["commands"])
    slow = Counter(
        (it["op"], it["source"]) for it in commands if it["is_on_ai_cpu"] and not it.get("is_on_side_stream")
    )
    yield from _first_few(
        [
            f"{op}{f' at {source}' if source else ''} runs on the AI CPU{_times(count)}, which is far slower than the "
            "modelled time. Try another dtype, such as int32 or float32, or another op."
            for (op, source), count in slow.items()
        ]
    )


def about_fallbacks(fallbacks: Sequence[Unsupported]) -> Iterator[str]:
    """Ops that run in PyTorch."""
    lines = []
    for op, count in Counter(map(str, fallbacks)).items():
        step = "Nothing needs to change." if "c10d_functional" in op else "Use supported ops there if you can."
        lines.append(f"Left to PyTorch{_times(count)}, and not in the modelled time: {op}. {step}")
    yield from _first_few(lines)


def about_new_sizes(count: int, change: str) -> str:
    """A graph's second specialisation, or a later one."""
    return f"Jumar has compiled this graph {count} times, now because {change}. Pad inputs to a few sizes."


def about_new_trace(reason: str) -> str:
    """A frame that Dynamo has traced before."""
    return (
        f"PyTorch traced this code again, because a guard failed: {reason}. If a size changes, pass dynamic=True to "
        "torch.compile. If a Python value changes, make it a tensor."
    )


def about_graph_break(reason: str, source: str | None) -> str:
    """A graph that ends before its frame does."""
    place = f" at {source}" if source else ""
    return f"PyTorch ended this graph{place}: {reason}. Pass fullgraph=True to torch.compile to see the details."


def _times(count: int) -> str:
    return f" {count} times" if count > 1 else ""


def _first_few(lines: list[str]) -> Iterator[str]:
    yield from lines[:_MOST_OF_A_KIND]
    if len(lines) > _MOST_OF_A_KIND:
        yield f"There are {len(lines) - _MOST_OF_A_KIND} more of that kind."
