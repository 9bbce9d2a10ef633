"""What the report, the warnings and a profile tell a user whose step is slow."""

import json
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from behaviour import doubled

import jumar

HERE = re.escape(Path(__file__).name)


def advice():
    return str(jumar.reports()[-1]).partition("What to do next:")[2]


def test_a_graph_without_a_slow_path_says_so():
    torch.compile(torch.sin, backend="jumar")(torch.ones(3))
    assert advice() == " nothing. Jumar found no slow path."


def test_unfused_attention_names_its_line_and_its_limit():
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x)

    with pytest.warns(jumar.PerformanceWarning) as caught:
        torch.compile(attend, backend="jumar")(torch.randn(1, 1, 4, 1024).half())
    assert re.search(rf"- Attention at .*{HERE}:\d+: it is not fused.*1024", advice())
    assert {warning.filename for warning in caught if warning.category is jumar.PerformanceWarning} == {__file__}


def test_a_fallback_names_its_line():
    with pytest.warns(jumar.FallbackWarning) as caught:
        torch.compile(lambda x: doubled(doubled(x) + 1), backend="jumar")(torch.ones(3))
    assert re.search(rf"- Left to PyTorch 2 times.*jumar_test.doubled.default at .*{HERE}:\d+", advice())
    assert {warning.filename for warning in caught if warning.category is jumar.FallbackWarning} == {__file__}


def test_a_command_on_the_ai_cpu_names_its_line():
    torch.compile(lambda x: x.cumsum(0), backend="jumar", options={"soc": "Ascend910A"})(torch.arange(9))
    assert re.search(rf"- \w+ at .*{HERE}:\d+ runs on the AI CPU", advice())


def test_each_recompilation_names_its_cause():
    function = torch.compile(lambda batch: batch * 2, backend="jumar")
    function(torch.ones(3))
    function(torch.ones(4))
    assert re.search(r"PyTorch traced this code again.*batch.*size mismatch", advice())
    function(torch.ones(5))
    assert re.search(r"compiled this graph 2 times, now because `\w+` was \[4\] and is \[5\]", advice())


def test_a_graph_break_names_its_line():
    def function(x):
        x = x * 2
        print(end="")
        return x

    torch.compile(function, backend="jumar")(torch.ones(3))
    assert re.search(rf"- PyTorch ended this graph at .*{HERE}:\d+", advice())


def test_a_profile_shows_each_stage():
    function, x = torch.compile(torch.sin, backend="jumar"), torch.ones(3, requires_grad=True)
    with torch.profiler.profile() as profile:
        for _ in range(2):
            function(x).sum().backward()
    prefix = f"jumar::{jumar.reports()[-1].name} "
    names = [event.name.removeprefix(prefix) for event in profile.events() if event.name.startswith(prefix)]
    assert names == ["compile", "forward", "backward", "forward", "backward"]


def test_the_chrome_trace_has_each_command_of_the_report():
    torch.compile(lambda x: (x @ x).sin(), backend="jumar")(torch.ones(3, 3))
    [program] = jumar.reports()[-1].programs
    spans = [event for event in json.loads(program.chrome_trace())["traceEvents"] if event["ph"] == "X"]
    assert {command["op"] for command in program.figures["stages"][0]["commands"]} <= {span["name"] for span in spans}
