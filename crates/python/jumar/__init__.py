"""Compiles PyTorch training graphs, backward included, to Huawei Ascend operators.

``torch.compile(model, backend="jumar")`` is all that most scripts need; ``docs/pytorch.md`` has the rest.
"""

from jumar._errors import FallbackWarning, PerformanceWarning, PrecisionWarning, Unsupported, UnsupportedError
from jumar._native import Error, __version__
from jumar._reports import ProgramReport, Report, clear_reports, reports

__all__ = [
    "Error",
    "FallbackWarning",
    "PerformanceWarning",
    "PrecisionWarning",
    "ProgramReport",
    "Report",
    "Unsupported",
    "UnsupportedError",
    "__version__",
    "clear_reports",
    "reports",
]
