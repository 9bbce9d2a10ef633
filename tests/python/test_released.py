"""The names and options of the released Python package still work."""

import pytest
import torch

import jumar

NAMES = [
    *("Error", "FallbackWarning", "PrecisionWarning", "ProgramReport", "Report", "Unsupported", "UnsupportedError"),
    *("__version__", "clear_reports", "reports"),
]


def test_names_are_exported():
    assert set(NAMES) <= set(jumar.__all__) & set(dir(jumar))
    assert issubclass(jumar.UnsupportedError, jumar.Error) and issubclass(jumar.Error, RuntimeError)
    assert issubclass(jumar.FallbackWarning, UserWarning) and issubclass(jumar.PrecisionWarning, UserWarning)


def test_every_option_is_taken_and_the_report_has_its_fields(tmp_path):
    options = {"strict": True, "soc": "Ascend910A", "allow_float16": True, "optimize": True}
    options |= {"without": ["cse"], "dump": tmp_path, "cache_size": 1}
    x = torch.randn(4)
    torch.testing.assert_close(torch.compile(torch.relu, backend="jumar", options=options)(x), x.relu())
    assert list(tmp_path.glob("graph_*.jir"))

    [report] = jumar.reports()
    assert isinstance(report, jumar.Report) and report.name in str(report)
    assert "Ascend910A" in report.device and report.fallbacks == () and isinstance(report.compile_seconds, float)
    [program] = report.programs
    assert isinstance(program, jumar.ProgramReport) and isinstance(program.name, str)
    assert program.figures["version"] == 1 and "aten.relu" in program.source and "ascend.Relu" in program.compiled
    assert "<title>" in program.explain()


def test_an_unsupported_op_has_its_fields():
    with pytest.raises(jumar.UnsupportedError) as raised:
        torch.compile(torch.exp, backend="jumar", options={"strict": True})(torch.ones(2, dtype=torch.complex64))
    [op] = raised.value.ops
    assert isinstance(op, jumar.Unsupported)
    assert jumar.Unsupported(node=op.node, op=op.op, source=op.source, reason=op.reason) == op
