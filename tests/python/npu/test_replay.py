"""`mode="reduce-overhead"` replays captured stages, and changes no result."""

import copy
import ctypes
import json

import pytest
import torch
from torch import nn
from workloads import WORKLOADS

import jumar

pytestmark = pytest.mark.filterwarnings("error::jumar.PerformanceWarning")


@pytest.fixture
def commands_of(tmp_path):
    """Gives the kinds of the commands that the host issues during a call."""
    trace = tmp_path / "trace.jsonl"
    trace.touch()

    def run(function):
        torch.npu.synchronize()
        assert ctypes.CDLL("libascendcl.so").jumarEmulatorTrace(bytes(trace)) == 0
        function()
        torch.npu.synchronize()
        kinds = [next(iter(json.loads(line))) for line in trace.read_text().splitlines()[1:]]
        return [kind for kind in kinds if kind not in ("malloc", "free", "stream")]

    return run


def replayed(function):
    return torch.compile(function, backend="jumar", mode="reduce-overhead")


def network():
    return nn.Sequential(nn.Linear(7, 9), nn.Tanh(), nn.LayerNorm(9), nn.Linear(9, 3))


@pytest.mark.parametrize("name", ["bert", "llama"])
def test_twenty_replayed_steps_equal_twenty_launched_ones_in_few_commands(name, commands_of):
    model, inputs, loss_of = WORKLOADS[name]("small")
    inputs, results = [x.npu() for x in inputs], []
    for mode in (None, "reduce-overhead"):
        torch.compiler.reset()
        own = copy.deepcopy(model).npu()
        forward, optimizer = torch.compile(own, backend="jumar", mode=mode), torch.optim.SGD(own.parameters(), 0.1)
        schedule, losses = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9), []
        torch.manual_seed(1)
        for _ in range(20):
            optimizer.zero_grad()
            with torch.autocast("npu", torch.bfloat16):
                loss = loss_of(forward(*inputs).float())
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        results.append([losses, [x.detach().cpu() for x in own.parameters()]])
    torch.testing.assert_close(results[1], results[0], rtol=0, atol=0)

    def step():
        own.zero_grad()
        with torch.autocast("npu", torch.bfloat16):
            output = forward(*inputs)
        output.backward(output.detach())

    commands = [commands_of(step) for _ in range(6)][-1]
    assert commands.count("replay") == 2 and len(commands) <= 10, commands


def test_outputs_that_are_kept_stay_and_the_captures_end(commands_of):
    model = network()
    own, batches = copy.deepcopy(model).npu(), torch.randn(30, 5, 7)
    forward, inputs = replayed(own), [x.npu().requires_grad_() for x in batches]
    # Every forward call comes before any backward call, so no address repeats.
    outputs = [forward(x) for x in inputs]
    for output in outputs:
        output.square().sum().backward()
    expected = model(batches.requires_grad_())
    expected.square().sum().backward()
    torch.testing.assert_close(torch.stack(outputs).cpu(), expected)
    torch.testing.assert_close(torch.stack([x.grad for x in inputs]).cpu(), batches.grad)
    for ours, theirs in zip(own.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad.cpu(), theirs.grad, rtol=1e-4, atol=1e-4)
    assert set(commands_of(lambda: outputs.append(forward(inputs[0])))) == {"replay", "device_copy"}


def test_an_input_that_is_updated_may_move():
    def count(total, x):
        total.add_(x)
        return total * 2

    compiled, totals, x = replayed(count), [torch.full((5,), float(n)).npu() for n in range(20)], torch.ones(5).npu()
    doubled = [compiled(total, x) for total in totals]
    expected = torch.arange(1.0, 21)[:, None].expand(20, 5)
    torch.testing.assert_close((torch.stack(totals).cpu(), torch.stack(doubled).cpu()), (expected, expected * 2))


def test_each_replay_draws_a_new_mask():
    drop, x = replayed(lambda x: torch.dropout(x, 0.5, True)), torch.ones(256).npu()
    assert len({tuple(drop(x).tolist()) for _ in range(5)}) == 5


def test_a_replayed_function_can_be_part_of_the_callers_own_graph():
    function, x, graph = replayed(lambda x: x.tanh() * 2), torch.zeros(8).npu(), torch.npu.NPUGraph()
    for _ in range(3):
        function(x)
    with torch.npu.graph(graph):
        y = function(x)
    x.fill_(1)
    graph.replay()
    torch.testing.assert_close(y.cpu(), torch.ones(8).tanh() * 2)


@pytest.mark.parametrize(("device", "reason"), [("npu", "aclop commands cannot be"), ("cpu", "tensors are on the CPU")])
def test_what_cannot_be_captured_runs_and_says_why(device, reason):
    x, weight = torch.randn(2, 16, 6, 6).half(), torch.randn(16, 16, 3, 3).half()
    convolve = replayed(lambda x, weight: torch.conv2d(x, weight))
    with pytest.warns(jumar.PerformanceWarning, match=reason):
        outputs = [convolve(x.to(device), weight.to(device)).cpu() for _ in range(3)]
    torch.testing.assert_close(outputs, [torch.conv2d(x.float(), weight.float()).half()] * 3, rtol=2e-3, atol=2e-2)
    assert reason in str(jumar.reports()[-1])
