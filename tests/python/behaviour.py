"""What a training script may do around a compiled model. The suites for CPU and for npu tensors both run these."""

import copy
import ctypes
import gc
from contextlib import nullcontext
from functools import partial

import oracle
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import jumar

__all__ = ["TestArrivals", "TestCalls", "TestFallback", "TestLayouts", "TestMemory", "TestRandomness", "same_as_eager"]

close = partial(torch.testing.assert_close, rtol=1e-3, atol=1e-4, check_device=False)


def place(module, device):
    return module.npu() if device == "npu" else module


def network():
    """Where torch_npu lets float32 convolutions round to HF32, as it does by default, it has products instead."""
    if hasattr(torch, "npu") and torch.npu.conv.allow_hf32:
        return nn.Sequential(nn.Linear(7, 5, bias=False), nn.BatchNorm2d(3), nn.Tanh(), nn.Linear(5, 2))
    return nn.Sequential(nn.Conv2d(3, 5, 3, bias=False), nn.BatchNorm2d(5), nn.Tanh(), nn.Conv2d(5, 2, 1))


def images(batch=2):
    return torch.randn(batch, 3, 6, 7)


@pytest.fixture
def same_as_eager(device):
    """Runs `script(model, forward, to_device)` eagerly and compiled, and compares all that it returns or changes."""

    def compare(script, model=None, **options):
        model = model or network()
        results = []
        for where in ("cpu", device):
            own = place(copy.deepcopy(model), where)
            torch.manual_seed(1)
            forward = oracle.compiled(own, **options) if results else own
            returned = script(own, forward, lambda x, where=where: x.to(where))
            results.append([returned, own.state_dict(), [parameter.grad for parameter in own.parameters()]])
        close(results[1], results[0])
        assert jumar.reports()

    return compare


class TestCalls:
    def test_two_forwards_before_their_backwards(self, same_as_eager):
        def script(model, forward, put):
            first, second = forward(put(images())), forward(put(images()))
            first.sum().backward()
            second.square().sum().backward()

        same_as_eager(script)

    def test_retain_graph(self, same_as_eager):
        def script(model, forward, put):
            loss = forward(put(images())).square().sum()
            loss.backward(retain_graph=True)
            loss.backward()
            with pytest.raises(RuntimeError, match="a second time"):
                loss.backward()

        same_as_eager(script)

    def test_accumulation_and_optimiser_steps(self, same_as_eager):
        def script(model, forward, put):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=False)
            for _ in range(3):
                optimizer.zero_grad()
                for _ in range(2):
                    forward(put(images())).square().mean().backward()
                optimizer.step()

        same_as_eager(script)
        assert len(jumar.reports()) == 1

    def test_frozen_parameters_eval_and_no_grad(self, same_as_eager):
        def script(model, forward, put):
            model[0].requires_grad_(False)
            forward(put(images())).square().sum().backward()
            model.eval()
            forward(put(images())).square().sum().backward()
            with torch.no_grad():
                return forward(put(images()))

        same_as_eager(script)

    def test_inference_mode(self, same_as_eager):
        def script(model, forward, put):
            with torch.inference_mode():
                return forward(put(torch.randn(2, 3, 4)))

        same_as_eager(script, nn.Sequential(nn.Linear(4, 5, bias=False), nn.Softmax(-1)))

    @pytest.mark.parametrize("fullgraph", [False, True])
    def test_compiled_autograd(self, same_as_eager, fullgraph):
        def script(model, forward, put):
            compiler = torch.compile(backend="jumar", fullgraph=fullgraph, options={"strict": True})
            inputs = [put(torch.randn(batch, 4)).requires_grad_() for batch in (2, 2, 3, 5)]
            for x in inputs:
                y = forward(x)
                with torch._dynamo.compiled_autograd._enable(compiler) if forward is not model else nullcontext():
                    y.backward(y.detach())
            return [x.grad for x in inputs]

        same_as_eager(script, nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3)))

    def test_tied_weights(self, same_as_eager):
        model = nn.Sequential(nn.Embedding(7, 4), nn.Tanh(), nn.Linear(4, 7))
        model[2].weight = model[0].weight
        same_as_eager(lambda _, forward, put: forward(put(torch.tensor([1, 3, 3]))).square().sum().backward(), model)

    def test_weights_changed_in_any_way_are_seen(self, same_as_eager):
        def script(model, forward, put):
            x, first = put(images()), model[0]
            changes = [
                lambda: None,
                lambda: first.weight.data.add_(put(torch.randn(first.weight.shape))),
                lambda: setattr(first.weight, "data", put(torch.randn(first.weight.shape))),
                lambda: setattr(first, "weight", nn.Parameter(put(torch.randn(first.weight.shape)))),
                lambda: model.load_state_dict(network().state_dict()),
            ]
            return [(change(), forward(x).detach())[1] for change in changes]

        same_as_eager(script)

    def test_an_input_or_output_may_change_unless_pytorch_saves_it(self, device):
        x, w = (torch.randn(4, 4, device="cpu").to(device).requires_grad_() for _ in range(2))
        data = x.detach().clone()
        y = oracle.compiled(lambda data, w: torch.tanh((data + 1) * w))(data, w)
        data.zero_()
        y.detach().zero_()
        y.sum().backward()
        close(w.grad, (x + 1) / torch.cosh((x + 1) * w) ** 2)

        y = oracle.compiled(torch.mm)(data, w)
        data.zero_()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()

    def test_changing_sizes_specialise_one_symbolic_graph(self, same_as_eager):
        def script(model, forward, put):
            for batch, length in [(2, 5), (3, 7), (4, 6), (3, 7), (1, 9)]:
                forward(put(torch.randn(batch, length, 8))).square().mean().backward()

        same_as_eager(script, nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu", batch_first=True))
        assert len(jumar.reports()) == 4

    def test_a_backward_outlives_its_place_in_the_cache(self, same_as_eager):
        def script(model, forward, put):
            sum(forward(put(images(batch))).square().sum() for batch in (2, 3, 4, 3)).backward()

        same_as_eager(script, cache_size=1)
        assert len(jumar.reports()) == 4

    def test_a_python_number_that_changes(self, device):
        function = oracle.compiled(lambda x, scale: torch.tanh(x * scale) / scale)
        for scale in (0.5, 0.25, 0.125, 3.0):
            x = torch.randn(3).to(device).requires_grad_()
            function(x, scale).sum().backward()
            close(x.grad, torch.cosh(x * scale) ** -2)
        assert len(jumar.reports()) == 2


LAYOUTS = {
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(0, 3),
    "expanded": lambda x: x[:1, :, :1].expand(2, -1, 4, -1),
    "sliced": lambda x: x[:, 1:, ::2, 1:4],
    "offset": lambda x: x[1],
    "empty": lambda x: x[:0],
    "0-d": lambda x: x[1, 2, 3, 4],
}


class TestLayouts:
    @pytest.mark.parametrize("layout", LAYOUTS)
    def test_inputs(self, device, layout):
        if (device, layout) == ("npu", "channels last") and torch.__version__ < "2.9":
            pytest.skip("this PyTorch asks for the gradient in a way that its torch_npu rejects")
        x = LAYOUTS[layout](torch.randn(2, 3, 4, 5)).requires_grad_()
        oracle.check(lambda x: (torch.tanh(x) * x, x.sum()), x, device=device)

    @pytest.mark.parametrize("layout", ["transposed", "sliced", "offset"])
    def test_an_input_changed_in_place(self, device, layout):
        whole = torch.randn(2, 3, 4, 5)
        changed = whole.to(device, copy=True)
        result = oracle.compiled(lambda x: x.mul_(2).sum())(LAYOUTS[layout](changed))
        close((result, changed), (LAYOUTS[layout](whole).mul_(2).sum(), whole))

    def test_outputs_have_pytorchs_strides_and_aliases(self, device):
        def function(x):
            y = x + 1
            return y, y.t(), (x * 2)[:, 1::2], (x * 3)[:1].expand(5, -1), (x * 4).t(), x[1:], x.new_empty(0, 2)

        x = torch.randn(3, 4)
        placed = x.to(device)
        expected, actual = function(x), oracle.compiled(function)(placed)
        close(actual, expected, check_stride=device == "cpu")
        assert [y.stride() for y in actual] == [y.stride() for y in expected]
        assert actual[0].data_ptr() == actual[1].data_ptr()
        assert actual[5].data_ptr() == placed[1:].data_ptr()

    def test_as_strided_counts_in_memory(self, device):
        def function(x):
            y = x.t() * 2
            return y.as_strided((2, 3), (1, 4), 1) + y[1:].as_strided((3,), (2,))

        oracle.check(function, torch.randn(3, 4, requires_grad=True), device=device)

    def test_a_constant_and_a_cpu_scalar(self, device):
        x = torch.randn(3).to(device)
        function = oracle.compiled(lambda x, s: x * s + torch.tensor([1.0, 2.0, 3.0], device=x.device))
        close(function(x, torch.tensor(2.0)), x.cpu() * 2 + torch.arange(1, 4))


def elsewhere(x):
    """The same values with gaps between them, in reversed order of axes, at an odd offset."""
    memory = torch.zeros(2 * x.numel() + 1, dtype=x.dtype)
    reverse = list(range(x.dim()))[::-1]
    view = memory[1::2].view(x.permute(reverse).shape).permute(reverse).copy_(x.cpu())
    return memory.to(x.device).as_strided(view.shape, view.stride(), 1)


HOOKS = {
    "contiguous": lambda x: x.contiguous(),
    "with gaps": elsewhere,
    "negated twice": lambda x: torch._neg_view(-x) if x.is_floating_point() else x,
    "wider": lambda x: x.float(),
    "left on the host": lambda x: x.cpu(),
}


class TestArrivals:
    """Tensors that come otherwise than they were traced, or that have neighbours."""

    @pytest.mark.parametrize("hook", HOOKS)
    def test_saved_tensors_that_a_hook_has_changed(self, device, hook):
        def function(x, transposed, expanded):
            return torch.tanh(x @ transposed) * expanded

        given, gradients = [torch.randn(shape).half() for shape in [(3, 4), (5, 4), (3, 1)]], []
        for run, on, pack in [(function, "cpu", lambda x: x), (oracle.compiled(function), device, HOOKS[hook])]:
            x, w, column = (tensor.to(on, copy=True) for tensor in given)
            with torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x):
                y = run(x.requires_grad_(), w.t(), column.expand(3, 5))
            y.backward(torch.ones_like(y))
            gradients.append(x.grad)
        close(*gradients, rtol=1e-2, atol=1e-2)

    def test_a_checkpoint_whose_input_comes_back_with_other_strides(self, device):
        def function(x):
            return (x.tanh() * 2).exp().sin()

        given, gradients = torch.randn(16, 16), []
        for run, on in [(function, "cpu"), (oracle.compiled(function), device)]:
            x = given.to(on, copy=True).requires_grad_()
            with torch.autograd.graph.saved_tensors_hooks(
                lambda x: x.cpu().contiguous(), partial(torch.Tensor.to, device=on)
            ):
                y = checkpoint(run, x.t(), use_reentrant=False)
            y.backward(torch.ones(16, 16).to(on))
            gradients.append(x.grad)
        close(*gradients, rtol=1e-4, atol=1e-4)

    def test_checkpoints_of_two_sizes_before_one_backward(self, device):
        """The second size makes a symbolic graph, in which the first call is then repeated."""

        def function(x, w):
            return (x * w).exp().sin()

        given, gradients = [torch.randn(shape) for shape in [(4, 16), (6, 16), (16,)]], []
        for run, on in [(function, "cpu"), (oracle.compiled(function), device)]:
            *batches, w = leaves = [x.to(on, copy=True).requires_grad_() for x in given]
            outputs = [checkpoint(run, x, w, use_reentrant=False) for x in batches]
            gradients.append(torch.autograd.grad(outputs, leaves, [torch.ones(y.shape).to(on) for y in outputs]))
        close(*gradients, rtol=1e-3, atol=1e-3)

    def test_a_saved_tensor_of_another_shape_is_refused(self, device):
        x, w = (torch.randn(4, 4).to(device).requires_grad_() for _ in range(2))
        with torch.autograd.graph.saved_tensors_hooks(lambda x: x[:2] if x.dim() == 2 else x, lambda x: x):
            y = oracle.compiled(lambda x, w: x @ w)(x, w)
        with pytest.raises(jumar.Error, match=r"has shape \[2, 4\], but the graph was compiled for \[4, 4\]"):
            y.backward(torch.ones_like(y))

    def test_negative_views(self, device):
        x, tangent = torch.arange(4.0).to(device).requires_grad_(), torch._neg_view(torch.ones(4).to(device))
        y = oracle.compiled(lambda x, w: x * w)(x, torch._neg_view(torch.full((4,), 2.0).to(device)))
        y.backward(tangent)
        close((y, x.grad), (torch.arange(4.0) * -2, torch.full((4,), 2.0)))

    def test_strided_cpu_tensors_beside_the_devices(self, device):
        function, x = oracle.compiled(lambda x, host: host.to(x.device) + x), torch.ones(3).to(device)
        table = torch.arange(12.0).view(3, 4)
        for host in (table[:, :-1], table.t(), table[1:, :1].expand(2, 3), table[:, 2]):
            close(function(x, host), host + 1)

    def test_as_strided_counts_from_the_start_of_the_storage(self, device):
        def function(x):
            x.as_strided((2,), (1,), 4).mul_(2)
            return x.as_strided((2,), (1,), 4) + 1

        compiled, whole = oracle.compiled(lambda x: x.as_strided((2,), (1,), 4) * 1), torch.arange(12.0).to(device)
        close([compiled(whole[start : start + 4]) for start in (3, 2, 4)], [torch.tensor([4.0, 5.0])] * 3)
        for start in (3, 2):
            expected, placed = torch.arange(12.0), torch.arange(12.0).to(device)
            close(oracle.compiled(function)(placed[start : start + 8]), function(expected[start : start + 8]))
            close(placed, expected)

    @pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64])
    def test_an_update_leaves_its_neighbours_alone(self, device, dtype):
        function, expected = oracle.compiled(lambda x: x.mul_(2) + 1), torch.arange(80).to(dtype)
        whole = expected.to(device, copy=True)
        for part in (slice(3), slice(32, 35), slice(5, 8), slice(77, 80)):
            close(function(whole[part]), expected[part].mul_(2) + 1)
            close(whole, expected)

    def test_an_update_is_not_seen_early_through_an_alias(self, device):
        def function(x, y):
            return torch.tanh(y) + x.add_(1) * y

        x, compiled = torch.randn(16), oracle.compiled(function)
        compiled(*(x.to(device, copy=True) for _ in range(2)))
        placed = x.to(device, copy=True)
        # Dynamo does not trace again for this, so the graph reads all inputs before it updates any.
        close(compiled(placed, placed[:]), function(x.clone(), x))


def block(x, w):
    return F.dropout(torch.tanh(torch.tanh(x @ w) @ w), 0.5) @ w


class TestRandomness:
    def test_dropout_follows_the_seed_and_backward_has_its_mask(self, device):
        function = oracle.compiled(lambda x: F.dropout(x, 0.25))

        def draw():
            x = torch.ones(64, 64, device=device, requires_grad=True)
            y = function(x)
            y.sum().backward()
            close(x.grad, y)
            return y.cpu()

        torch.manual_seed(3)
        first, second = draw(), draw()
        torch.manual_seed(3)
        assert torch.equal(draw(), first)
        assert not torch.equal(first, second)
        assert 0.22 < (first == 0).float().mean() < 0.28

    @pytest.mark.parametrize("inside", [True, False], ids=["inside the graph", "around the graph"])
    def test_checkpointing_repeats_the_random_numbers(self, device, inside):
        plain = oracle.compiled(block)
        checkpointed = partial(checkpoint, plain, use_reentrant=False)
        if inside:
            checkpointed = oracle.compiled(lambda x, w: checkpoint(block, x, w, use_reentrant=False))
        inputs = [torch.randn(shape).to(device).requires_grad_() for shape in [(256, 16), (16, 16)]]
        gradients = []
        for function in (plain, checkpointed):
            torch.manual_seed(2)
            gradients.append(torch.autograd.grad(function(*inputs).sum(), inputs))
        close(*gradients)
        if inside:
            without, with_checkpoint = (report.programs[0].figures["saved_bytes"] for report in jumar.reports())
            assert with_checkpoint < without / 4


class TestFallback:
    def test_unsupported_ops_run_in_pytorch_after_one_warning(self, device):
        def function(x, w, count):
            count += 1
            return torch.tanh(doubled(x @ w) @ w) * count

        inputs = torch.randn(3, 4, requires_grad=True), torch.randn(4, 4, requires_grad=True), torch.ones(4)
        with pytest.warns(jumar.FallbackWarning, match=r"jumar_test.doubled.default at .*behaviour.py:\d+") as caught:
            report = oracle.check(function, *inputs, strict=False, device=device)
        assert sum(warning.category is jumar.FallbackWarning for warning in caught) == 1
        assert {op.op for op in report.fallbacks} == {"jumar_test.doubled.default"}
        [program] = report.programs
        listings = [command["listing"] for stage in program.figures["stages"] for command in stage["commands"]]
        assert sum(listing.startswith("foreign[jumar_test.doubled.default]") for listing in listings) == 2

    def test_an_op_that_is_checkpointed_takes_no_other_with_it(self, device):
        def function(x, w):
            return checkpoint(lambda x: doubled(x).view(-1, 4) @ w, x, use_reentrant=False)

        inputs = torch.randn(2, 3, 4, requires_grad=True), torch.randn(4, 4, requires_grad=True)
        with pytest.warns(jumar.FallbackWarning):
            report = oracle.check(function, *inputs, strict=False, device=device)
        assert {op.op for op in report.fallbacks} == {"jumar_test.doubled.default"}


@torch.library.custom_op("jumar_test::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return x * 2


doubled.register_fake(torch.empty_like)
doubled.register_autograd(lambda _, gradient: doubled(gradient))


def scales(device, make_scaler, wrap=oracle.compiled, **options):
    """The loss scale after each of some float16 steps, the first of which overflow inside the backward stage."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 8, bias=False), nn.Linear(8, 1, bias=False))
    nn.init.constant_(model[1].weight, 100)
    model = place(model, device)
    forward, x = wrap(model, **options), (torch.randn(4, 8) / 64).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6, foreach=False)
    scaler, history = make_scaler(device, init_scale=4096.0, growth_interval=2), []
    for _ in range(8):
        optimizer.zero_grad()
        with torch.autocast(device, torch.float16):
            loss = forward(x).float().sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append(scaler.get_scale())
    return history


def eager_scales():
    history = scales("cpu", torch.amp.GradScaler, wrap=lambda model: model)
    assert history == [2048, 1024, 512, 512, 1024, 512, 512, 1024]
    return history


class _Heap(ctypes.Structure):
    """The C library's `struct mallinfo2`."""

    _fields_ = (("before", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("between", ctypes.c_size_t * 2),
                ("used", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))  # fmt: skip


_mallinfo = ctypes.CDLL(None).mallinfo2
_mallinfo.restype = _Heap


def allocated_bytes():
    """Unlike the resident size, this does not move with the system's paging."""
    heap = _mallinfo()
    return heap.mapped + heap.used


class TestMemory:
    def test_a_thousand_steps_leave_it_flat(self, device):
        """The emulator's memory is the process's, so the heap covers the device's too."""
        model = place(nn.Sequential(nn.Linear(32, 64), nn.BatchNorm1d(64), nn.Dropout(), nn.Linear(64, 4)), device)
        forward, x = oracle.compiled(model), torch.randn(64, 32).to(device)

        def use_after(steps):
            for _ in range(steps):
                model.zero_grad()
                forward(x).sum().backward()
            reserved = torch.npu.synchronize() or torch.npu.memory_reserved() if device == "npu" else 0
            return torch.tensor([allocated_bytes(), len(gc.get_objects()), reserved])

        # Without the collector, anything that only it could free would show.
        gc.disable()
        try:
            early = use_after(100)
            heap_bytes, objects, reserved = use_after(1000) - early
        finally:
            gc.enable()
        # The allocator's caches still fill a little. One allocation lost in each step would take at least 32 bytes.
        assert heap_bytes < 32 * 1000 and objects < 500 and reserved == 0
