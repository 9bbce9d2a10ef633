"""The backend on CPU tensors."""

import ctypes
import operator
import signal
import subprocess
import sys
import threading
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import oracle
import pytest
import torch
from behaviour import *  # noqa: F403
from behaviour import doubled, eager_scales, scales
from foreign import *  # noqa: F403
from freezing import *  # noqa: F403
from settings import needs_torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import jumar
from jumar import _devices, _tables


@pytest.fixture
def device():
    return "cpu"


def test_strict_lists_every_unsupported_op_at_once():
    def function(x, weight):
        y = torch.conv2d(doubled(x), weight)
        return y.double().sum()

    with pytest.raises(jumar.UnsupportedError) as caught:
        oracle.compiled(function, soc="910a")(torch.randn(1, 2, 5, 5), torch.randn(3, 2, 3, 3))
    reasons = {op.op: op.reason for op in caught.value.ops}
    assert "no such op" in reasons["jumar_test.doubled.default"]
    assert "float32" in reasons["aten.convolution.default"]
    assert "float64" in reasons["aten.sum.default"]
    assert all("test_backend.py:" in op.source and str(op) in str(caught.value) for op in caught.value.ops)


def test_float16_may_be_allowed_for_what_the_910a_lacks():
    inputs = torch.randn(1, 2, 5, 5), torch.randn(3, 2, 3, 3, requires_grad=True)
    oracle.check(torch.conv2d, *inputs, soc="Ascend910A", allow_float16=True, tolerance=5e-3)


@pytest.mark.parametrize("soc", ["Ascend910A", "Ascend910B2"])
def test_a_gradient_scaler_skips_exactly_the_steps_that_overflow(soc):
    assert scales("cpu", torch.amp.GradScaler, soc=soc) == eager_scales()


@pytest.mark.filterwarnings("ignore::jumar.FallbackWarning")
class TestGraphsWithForeignOps:
    def test_changing_sizes_and_retain_graph(self):
        def function(x):
            return doubled(x.exp()).view(x.shape[0] * 2, -1).sin().double().sum(0)

        compiled = oracle.compiled(function, strict=False)
        for rows in (2, 3, 5):
            x = torch.randn(rows, 4, requires_grad=True)
            loss = compiled(x).sum()
            loss.backward(retain_graph=True)
            loss.backward()
            torch.testing.assert_close(x.grad, 2 * torch.autograd.grad(function(x).sum(), x)[0], rtol=1e-4, atol=1e-4)

    def test_an_output_that_the_program_saved_may_change(self):
        x = torch.randn(3, requires_grad=True)
        y = oracle.compiled(lambda x: doubled(x).exp(), strict=False)(x)
        y.detach().zero_()
        torch.testing.assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(doubled(x).exp().sum(), x))

    def test_an_output_that_pytorch_saved_must_not_change(self):
        y = oracle.compiled(lambda x: doubled(x).double().exp(), strict=False)(torch.randn(3, requires_grad=True))
        y.detach().zero_()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()

    @needs_torch("2.10", "tracing sizes that depend on the data")
    def test_sizes_that_depend_on_the_data(self):
        x = torch.randn(9, requires_grad=True)
        report = oracle.check(lambda x: (x.exp()[x > 0] * 2).sum().sin(), x, strict=False)
        assert report.programs and report.fallbacks

    def test_strided_inputs_that_the_chip_cannot_take(self):
        x, narrow = torch.randn(3, requires_grad=True), torch.randn(3, 4, dtype=torch.bfloat16).t()
        report = oracle.check(lambda x, narrow: (x.sin(), narrow.cos()), x, narrow, strict=False, soc="Ascend910A")
        assert {op.reason for op in report.fallbacks} == {"the Ascend910A has no bfloat16"}

    def test_a_gradient_that_passes_through_in_a_dtype_that_the_chip_lacks(self):
        inputs = [torch.randn(3, dtype=torch.bfloat16, requires_grad=True) for _ in range(2)]
        assert oracle.check(operator.add, *inputs, strict=False, soc="Ascend910A").fallbacks

    def test_an_input_past_the_limit_on_rank(self):
        x = torch.randn([2] + [1] * 16, requires_grad=True)
        report = oracle.check(lambda x: x.flatten().exp(), x, strict=False)
        assert "limit of 16" in report.fallbacks[0].reason

    def test_a_float64_constant_that_an_input_meets(self):
        def function(x):
            table = torch.arange(3, dtype=torch.float64).cos()
            return (x * table).float() + x * table.float()

        oracle.check(function, torch.randn(3, requires_grad=True), strict=False)

    def test_control_flow(self):
        x = torch.randn(4, requires_grad=True)
        oracle.check(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) * x, x, strict=False)


def test_gradients_that_own_no_memory_or_belong_to_views():
    x = torch.randn(3, 4, requires_grad=True)
    oracle.compiled(torch.exp)(x).sgn().sum().backward()
    assert not x.grad.any()
    oracle.check(lambda x: (x.exp()[:1].expand(5, -1), x.sin()[:, ::2], x.cos().t()), x)


@needs_torch("2.13", "inlining a nested region")
def test_a_nested_region_is_compiled_with_the_rest():
    region = torch.compiler.nested_compile_region(lambda x: torch.tanh(x) * x)
    oracle.check(lambda x: region(region(x)), torch.randn(4, requires_grad=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strikt": True}, "unknown Jumar option 'strikt'; the options are strict, "),
        ({"strict": "False"}, "'strict' must be True or False"),
        ({"soc": "Ascend310"}, "unknown chip `Ascend310`"),
        ({"without": ["simplifier"]}, "unknown pass `simplifier`"),
        ({"cache_size": 0}, "at least 1"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend="jumar", options=options)(torch.ones(2))


def test_a_dumped_graph_compiles_on_the_command_line(tmp_path, capfd):
    report = oracle.check(nn.Linear(3, 2), torch.randn(4, 3), dump=tmp_path / "graphs")
    [file] = (tmp_path / "graphs").iterdir()
    assert file.name == f"{report.name}.jir"
    assert jumar._native.main(["jumar", "compile", str(file)]) == 0
    assert str(report.programs[0]).strip() in capfd.readouterr().out
    assert "emulator" in report.device
    assert "aclnnAddmm" in report.programs[0].explain()


def test_tracing_leaves_pytorchs_kernels_as_they_were():
    op = torch.ops.aten.upsample_trilinear3d.vec
    before = dict(op.py_kernels)
    x = torch.randn(1, 1, 2, 2, 2, requires_grad=True)
    report = oracle.check(lambda x: nn.functional.interpolate(x, scale_factor=1.9, mode="trilinear"), x)
    assert "aclnnUpsampleTrilinear3dBackward" in report.programs[0].compiled
    assert op.py_kernels == before


def test_affine_grid_with_one_row_and_a_symbolic_batch():
    def function(theta):
        return nn.functional.affine_grid(theta, [theta.shape[0], 1, 1, 4], align_corners=False)

    compiled = oracle.compiled(function)
    for batch in (2, 3, 4):
        theta, seed = torch.randn(batch, 2, 3, requires_grad=True), torch.randn(batch, 1, 4, 2)
        torch.testing.assert_close(*(torch.autograd.grad(f(theta), theta, seed) for f in (compiled, function)))


def test_threads_share_a_compiled_model():
    model = nn.Linear(8, 8).requires_grad_(False)
    compiled, inputs, results = oracle.compiled(model), torch.randn(4, 16, 8), {}
    compiled(inputs[0])

    def work(index):
        results[index] = [compiled(inputs[index]) for _ in range(20)]

    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.testing.assert_close(results, {index: [model(x)] * 20 for index, x in enumerate(inputs)})


def test_a_first_compilation_under_inference_mode_does_not_spoil_training():
    script = """if True:
        import torch
        with torch.inference_mode():
            torch.compile(lambda x: x.sin(), backend="jumar")(torch.ones(2))
        x = torch.ones(2, requires_grad=True)
        torch.compile(lambda x: x * 3, backend="jumar")(x).sum().backward()
        assert x.grad.tolist() == [3, 3]
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_ctrl_c_stops_an_emulated_stage_between_its_commands(monkeypatch):
    def function(x, count):
        count += 1
        return x.sin().cos().tanh()

    compiled, x, count = oracle.compiled(function), torch.ones(1024, 1024), torch.zeros(1)
    compiled(x, count)
    run = _devices.HostTensors.run

    def run_interrupted(device, launch, *rest):
        # With no Python between the two calls, only the stage itself can see the signal before it updates `count`.
        def run_from_host(*args):
            calls = [partial(ctypes.CDLL(None)["raise"], signal.SIGINT), partial(native, *args)]
            return list(map(operator.call, calls))[1]

        native = launch.executable.run_from_host
        return run(device, replace(launch, executable=SimpleNamespace(run_from_host=run_from_host)), *rest)

    monkeypatch.setattr(_devices.HostTensors, "run", run_interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            compiled(x, count)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert count.item() == 1


def test_tables_that_share_steps_compute_each_once(monkeypatch):
    def function(x):
        table = torch.arange(x.shape[1], dtype=torch.float64)
        for _ in range(20):
            table = table * 1.001
            x = x + table.float()
        return x

    compiled = torch.compile(function, backend="jumar", dynamic=True, options={"strict": True})
    steps = []

    class Counting(_tables.Interpreter):
        def run_node(self, node):
            steps.append(node)
            return super().run_node(node)

    monkeypatch.setattr(_tables, "Interpreter", Counting)
    for length in (4, 6):
        steps.clear()
        torch.testing.assert_close(compiled(torch.ones(3, length)), function(torch.ones(3, length)))
        assert len(steps) == len(set(steps)) > 40


@pytest.mark.parametrize(
    "function",
    [lambda x: torch.linalg.inv(x) * 2, lambda x: torch.linalg.eigvals(x).abs()],
    ids=["in forward", "in backward"],
)
def test_an_op_with_an_effect_falls_back(function):
    """PyTorch checks these ops' errors in an effect, whose token is one more input and output of the graph."""
    with pytest.warns(jumar.FallbackWarning, match="with_effects|linalg_"):
        oracle.check(function, (torch.eye(3) * 3 + torch.rand(3, 3)).requires_grad_(), strict=False)


def test_two_hundred_lengths_in_rotation_are_compiled_once_each():
    compiled = oracle.compiled(lambda x: x.cumsum(0))
    lengths = [3, *range(2, 202)]
    for length in lengths:
        compiled(torch.ones(length))
    jumar.clear_reports()
    assert [float(compiled(torch.ones(length))[-1]) for length in lengths] == lengths
    assert not jumar.reports()


def test_dynamo_is_changed_only_while_it_traces_for_jumar():
    def settings():
        return torch._dynamo.config.get_config_copy(), torch._dynamo.variables.builder.VariableBuilder.wrap_symfloat

    def another_backend(module, _):
        seen.append(settings()[1])
        return module

    before, seen = settings(), []
    oracle.compiled(torch.sin)(torch.ones(2))
    torch.compile(lambda x: x.cos(), backend=another_backend)(torch.ones(2))
    assert (settings(), seen) == (before, [before[1]])


def test_a_checkpointed_function_that_sets_a_variable_is_compiled_or_warns():
    calls = []

    def layer(x):
        calls.append(1)
        return x.sin().exp()

    compiled = torch.compile(lambda x: checkpoint(layer, x, use_reentrant=False) * 2, backend="jumar")
    is_traceable = torch.__version__ >= "2.10"
    with nullcontext() if is_traceable else pytest.warns(jumar.PerformanceWarning, match="runs eagerly"):
        compiled(torch.ones(2, requires_grad=True)).sum().backward()
    assert any("aten.exp" in program.source for it in jumar.reports() for program in it.programs) == is_traceable
