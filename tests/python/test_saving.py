"""A function that one process has compiled and saved runs in another without being traced."""

import os
import subprocess
import sys
from pathlib import Path

import oracle
import pytest
import torch
import torch.nn.functional as F
from behaviour import doubled
from settings import needs_torch
from torch.utils.checkpoint import checkpoint
from transformers import LlamaConfig, LlamaModel

import jumar

pytestmark = needs_torch("2.13", "saving a compiled function")


def attend(x, weight):
    y = F.scaled_dot_product_attention(x @ weight, x, x, is_causal=True)
    return F.layer_norm(y.transpose(1, 2), [16]).mean(1), x.sum(-1)


def check(function, length, with_gradient):
    x, weight = torch.randn(2, 2, length, 16), torch.randn(16, 16, requires_grad=with_gradient)
    results = [each(x, weight) for each in (function, attend)]
    gradients = [torch.autograd.grad(y[..., 0].sum(), weight) if with_gradient else () for y, _ in results]
    torch.testing.assert_close(*zip(results, gradients, strict=True), rtol=1e-4, atol=1e-4)


def load_and_check(path, lengths, with_gradient):
    with open(path, "rb") as file, torch.compiler.set_stance("fail_on_recompile"):
        function = torch.compiler.load_compiled_function(file)
        for length in lengths:
            check(function, length, with_gradient)
    assert [report.device.endswith("Ascend950PR_9599") for report in jumar.reports()] == [True] * len(lengths)


@pytest.mark.parametrize(("lengths", "with_gradient"), [([9], False), ([9], True), ([9, 12], True)])
def test_a_saved_function_gives_pytorchs_results(lengths, with_gradient, tmp_path):
    x, weight = torch.randn(2, 2, 9, 16), torch.randn(16, 16, requires_grad=with_gradient)
    if len(lengths) > 1:
        torch._dynamo.mark_dynamic(x, 2)
    options = {"strict": True, "soc": "Ascend950PR_9599"}
    function = torch.compile(attend, backend="jumar", fullgraph=True, options=options).aot_compile(((x, weight), {}))
    function.save_compiled_function(path := str(tmp_path / "attend.bin"))
    check(function, 9, with_gradient)
    script = f"import test_saving; test_saving.load_and_check({path!r}, {lengths}, {with_gradient})"
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def train_through_the_cache(lengths):
    """Prints how often PyTorch's cache was missed and hit."""
    sizes = {"vocab_size": 32, "hidden_size": 32, "intermediate_size": 48}
    model = LlamaModel(LlamaConfig(**sizes, num_hidden_layers=3, num_attention_heads=2, use_cache=False))
    compiled = torch.compile(model, backend="jumar", options={"strict": True})
    for length in lengths:
        tokens = torch.randint(32, (2, length))
        results = [each(tokens).last_hidden_state for each in (compiled, model)]
        gradients = [torch.autograd.grad(y[..., 0].mean(), list(model.parameters())) for y in results]
        torch.testing.assert_close(*zip(results, gradients, strict=True), rtol=1e-3, atol=1e-5)
    assert "modeling_llama.py" in jumar.reports()[-1].programs[0].source
    print(*(torch._dynamo.utils.counters["aot_autograd"][f"autograd_cache_{it}"] for it in ["miss", "hit"]))


def test_a_second_process_finds_a_large_graph_in_pytorchs_cache(tmp_path):
    script = "import test_saving; test_saving.train_through_the_cache([9, 12, 14])"
    for expected in ("2 0", "0 2"):
        env = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
        assert (done.returncode, done.stdout.strip()) == (0, expected), done.stderr


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """Stores graphs of any size, and gives PyTorch's counters."""
    monkeypatch.setattr("jumar._trace_cache._LEAST_NODES_CACHED", 0)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    counters = torch._dynamo.utils.counters["aot_autograd"]
    counters.clear()
    return counters


def check_calls(function, calls, **options):
    torch.compiler.reset()
    compiled = torch.compile(function, backend="jumar", **options)
    for length, *rest in calls:
        x = torch.randn(length, requires_grad=True)
        results = [each(x, *rest) for each in (compiled, function)]
        torch.testing.assert_close(*[(y, torch.autograd.grad(y.sum(), x)) for y in results])


@pytest.mark.filterwarnings("error:.*LeafSpec", "ignore::jumar.FallbackWarning")
class TestCache:
    def test_a_hit_gives_what_a_miss_gave(self, cache):
        def function(x, total):
            total += x.detach().double().sum()
            y = checkpoint(lambda x: F.dropout(x.sin()).cos(), x, use_reentrant=False)
            return y * torch.tensor([1.0, 2, 3]) + x[x > 0].sum()

        given, results = (torch.randn(8, 3, requires_grad=True), torch.zeros(1)), []
        for _ in range(2):
            torch.compiler.reset()
            torch.manual_seed(1)
            results.append(oracle.step(function, given, wrap=lambda it: oracle.compiled(it, strict=False)))
        torch.testing.assert_close(*results, rtol=0, atol=0)
        assert cache["autograd_cache_hit"] == 1

    @pytest.mark.filterwarnings("ignore::jumar.FallbackWarning")
    def test_a_custom_op_is_traced_again_since_its_gradient_may_have_changed(self, cache):
        oracle.check(lambda x: doubled(x).sin(), torch.randn(3, requires_grad=True), strict=False)
        assert cache["autograd_cache_miss"] == cache["autograd_cache_saved"] == 0

    def test_a_float_that_tracing_has_fixed_may_change(self, cache):
        def function(x, rate):
            return x.sin() * rate + torch.add(x, x, alpha=rate)

        for rates in ([0.1, 0.2, 0.3], [0.1, 0.4, 0.5]):
            check_calls(function, [(4, rate) for rate in rates])

    def test_a_hit_keeps_the_conditions_of_its_own_function(self, cache):
        # As if the user had edited the line. A variable would become a symbol.
        for limit in (3, 7):
            scope = {}
            exec(f"def function(x): return x.sin() if len(x) > {limit} else x.cos()", scope)
            check_calls(scope["function"], [(9,), (5,)], dynamic=True)
        assert cache["autograd_cache_hit"] == 1

    def test_a_damaged_file_is_passed_over(self, cache, tmp_path):
        for _ in range(2):
            check_calls(lambda x: x.sin(), [(4,)])
            for file in filter(Path.is_file, (tmp_path / "aotautograd").rglob("*")):
                file.write_bytes(file.read_bytes()[:-100])
        assert cache["autograd_cache_miss"] == 2
