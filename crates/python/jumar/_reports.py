"""What the backend has compiled."""

from __future__ import annotations

import json
from collections import deque
from dataclasses import dataclass
from typing import Any

from jumar import _advice, _native
from jumar._errors import Unsupported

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

    def chrome_trace(self) -> str:
        """The modelled time of each command, by stream, as JSON for Perfetto."""
        return self._program.chrome_trace()

    def __str__(self) -> str:
        return self._program.report_text()


@dataclass(frozen=True)
class Report:
    """What became of one of PyTorch's graphs, for one set of shapes."""

    name: str
    device: str
    """What runs it: a chip, or the emulator of one."""
    programs: tuple[ProgramReport, ...]
    """One, with forward and backward as its stages."""
    fallbacks: tuple[Unsupported, ...]
    """The nodes that run in PyTorch."""
    compile_seconds: float
    """The time taken to translate, compile and load it, without PyTorch's tracing."""
    not_replayed: tuple[str, ...] = ()
    """If replay was asked for, why a stage is launched command by command."""
    tracing: tuple[str, ...] = ()
    """Why the graph was traced or compiled again, and why it ends where it does."""

    def __str__(self) -> str:
        advice = [
            *(line for program in self.programs for line in _advice.about_program(program.figures)),
            *_advice.about_fallbacks(self.fallbacks),
            *(f"{reason[0].upper()}{reason[1:]}." for reason in self.not_replayed),
            *self.tracing,
        ]
        steps = "".join(f"\n- {line}" for line in advice) or " nothing. Jumar found no slow path."
        return "\n".join([f"{self.name} on {self.device}", *map(str, self.programs), f"What to do next:{steps}"])


latest: deque[Report] = deque(maxlen=_REPORTS_KEPT)


def reports() -> list[Report]:
    """The reports of the last 64 graphs compiled in this process, oldest first."""
    return list(latest)


def clear_reports() -> None:
    """Forgets the reports so far."""
    latest.clear()
