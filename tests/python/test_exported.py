"""The command line on files from `torch.export`."""

import json
import re
import sys

import pytest
import torch
import torch.nn.functional as F
from behaviour import doubled
from safetensors.torch import save_file
from torch import nn

import jumar
from jumar.__main__ import main
from jumar._exported import graph_text


class Model(nn.Module):
    def __init__(self, middle=torch.tanh):
        super().__init__()
        self.linear, self.norm, self.middle = nn.Linear(16, 16), nn.LayerNorm(16), middle
        self.register_buffer("scale", torch.rand(16))

    def forward(self, x):
        y = self.middle(self.norm(self.linear(x)) * self.scale)
        return F.scaled_dot_product_attention(y, y, y)


@pytest.fixture
def run(monkeypatch, capfd):
    def run(*args):
        monkeypatch.setattr(sys, "argv", ["jumar", *map(str, args)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        return main(), *capfd.readouterr()

    return run


def exported(path, model, x, **options):
    with path.open("wb") as file:
        torch.export.save(torch.export.export(model, (x,), **options), file)
    return path


@pytest.mark.parametrize("dynamic_shapes", [None, [{2: torch.export.Dim.DYNAMIC}]])
def test_compile_gives_one_stage_or_two(dynamic_shapes, run, tmp_path):
    path = exported(
        tmp_path / "Model.PT2", Model().half(), torch.randn(2, 2, 8, 16).half(), dynamic_shapes=dynamic_shapes
    )
    for flags, expected in [([], ["forward"]), (["--backward"], ["forward", "backward"])]:
        status, output, errors = run("compile", *flags, path, "--json")
        assert status == 0, errors
        stages = [stage for stage in json.loads(output)["stages"] if stage["stage"] != "load"]
        assert [stage["stage"] for stage in stages] == expected
        assert all(any("FlashAttention" in command["op"] for command in stage["commands"]) for stage in stages)


def test_the_graph_gives_pytorchs_gradients(run, tmp_path):
    model, x, tangent = Model(), torch.randn(2, 2, 8, 16), torch.randn(2, 2, 8, 16)
    graph, given, wanted = (tmp_path / name for name in ("model.jir", "in.safetensors", "out.safetensors"))
    graph.write_text(graph_text(exported(tmp_path / "model.pt2", model, x), with_backward=True))
    model(x).backward(tangent)
    weights = {name.replace(".", "_"): weight for name, weight in model.state_dict().items()}
    save_file({"x": x, "tangents_1": tangent, **weights}, given)
    save_file({f"grad_{name.replace('.', '_')}": weight.grad for name, weight in model.named_parameters()}, wanted)
    status, output, errors = run("run", graph, "--inputs", given, "--expect", wanted)
    assert status == 0, output + errors


def test_explain_shows_source_lines_and_ops_left_to_pytorch(run, tmp_path):
    path, page = exported(tmp_path / "model.pt2", Model(doubled), torch.randn(2, 2, 8, 16)), tmp_path / "page.html"
    with pytest.warns(jumar.FallbackWarning, match="doubled"):
        assert run("explain", path, "--backward", "-o", page)[0] == 0
    assert "test_exported.py" in page.read_text() and "jumar_test.doubled" in page.read_text()


@pytest.mark.parametrize(
    "middle", [lambda y: y * y[y > 0].sum(), lambda y: y.double().sin().float()], ids=["mask", "float64"]
)
def test_what_the_device_cannot_hold_is_left_to_pytorch(middle, run, tmp_path):
    path = exported(tmp_path / "a b=c.v1.pt2", Model(middle), torch.randn(2, 2, 8, 16))
    with pytest.warns(jumar.FallbackWarning):
        status, output, errors = run("compile", path, "--backward", "--json")
    assert status == 0 and "foreign" in output, errors


def test_tied_weights_get_one_gradient_and_statistics_are_updated(tmp_path):
    model = nn.Sequential(nn.Embedding(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 8, bias=False))
    model[2].weight = model[0].weight
    text = graph_text(exported(tmp_path / "model.pt2", model, torch.arange(4)), with_backward=True)
    assert len(set(re.findall(r"grad_[02]_weight", text))) == 1 and "updated_1_running_mean" in text


def test_another_command_says_which_ones_read_it(run, tmp_path):
    status, _, errors = run("run", exported(tmp_path / "model.pt2", nn.ReLU(), torch.ones(3)), "--random-inputs")
    assert status == 1 and "only `jumar compile` and `jumar explain`" in errors


def test_bad_input_is_named_and_the_file_is_kept(run, tmp_path):
    path = tmp_path / "model.pt2"
    for content in (None, b"", b"jir 1"):
        if content is not None:
            path.write_bytes(content)
        status, _, errors = run("compile", path)
        assert status == 1 and f"error: {path}: cannot be read" in errors
    status, _, errors = run("explain", path, "-o", path)
    assert (status, path.read_bytes()) == (1, b"jir 1") and "cannot be the output" in errors
    status, _, errors = run("compile", exported(path, nn.Identity(), torch.arange(3)), "--backward")
    assert status == 1 and "has no backward" in errors
