"""What the backend has compiled."""

from __future__ import annotations

import json
from collections import deque
from dataclasses import dataclass
from typing import Any

from jumar import _native
from jumar._errors import Unsupported, listing

_REPORTS_KEPT = 64


class ProgramReport:
    """One compiled program. ``str`` gives the table that ``jumar compile`` prints."""

    def __init__(self, name: str, program: _native.Program) -> None:
        self.name = name
        self._program = program

    @property
    def figures(self) -> dict[str, Any]:
        """Launches, conversions, bytes and memory, as ``jumar compile --json`` gives them."""
        figures: dict[str, Any] = json.loads(self._program.report_json())
        return figures

    @property
    def source(self) -> str:
        """The graph that came from PyTorch, as ``.jir`` text."""
        return self._program.source_text()

    @property
    def compiled(self) -> str:
        """The graph after the last pass, as ``.jir`` text."""
        return self._program.compiled_text()

    def explain(self) -> str:
        """The page of ``jumar explain``, as HTML. It compiles the graph again to see each pass at work."""
        return self._program.explain(self.name)

    def __str__(self) -> str:
        return self._program.report_text()


@dataclass(frozen=True)
class Report:
    """What became of one of PyTorch's graphs, for one set of shapes."""

    name: str
    device: str
    """What runs it: a chip, or the emulator of one."""
    programs: tuple[ProgramReport, ...]
    """One, with forward and backward as its stages, unless ``fallbacks`` cut the graph into parts."""
    fallbacks: tuple[Unsupported, ...]
    """The nodes that run in PyTorch."""
    compile_seconds: float
    """The time taken to translate, compile and load it, without PyTorch's tracing."""
    not_replayed: tuple[str, ...] = ()
    """If replay was asked for, why a stage is launched command by command."""

    def __str__(self) -> str:
        fallbacks = [f"Left to PyTorch:{listing(self.fallbacks)}"] if self.fallbacks else []
        return "\n".join([f"{self.name} on {self.device}", *map(str, self.programs), *fallbacks, *self.not_replayed])


latest: deque[Report] = deque(maxlen=_REPORTS_KEPT)


def reports() -> list[Report]:
    """The reports of the last 64 graphs compiled in this process, oldest first."""
    return list(latest)


def clear_reports() -> None:
    """Forgets the reports so far."""
    latest.clear()
