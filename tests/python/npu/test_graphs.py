"""torch_npu's graph capture over the emulator, with no Jumar compiler involved."""

import copy

import torch
from torch.testing import assert_close


def network():
    return torch.nn.Sequential(torch.nn.Linear(6, 9), torch.nn.ReLU(), torch.nn.Linear(9, 3))


def test_a_replay_reads_the_same_tensors_with_the_same_scalars():
    x, scale, graph = torch.zeros(4).npu(), 2.0, torch.npu.NPUGraph()
    total = torch.zeros(4).npu()
    with torch.npu.graph(graph):
        total.add_(x * scale)
    assert not total.cpu().any()
    values = torch.randn(3, 4)
    for row in values:
        scale += 1
        x.copy_(row)
        graph.replay()
    assert_close(total.cpu(), 2 * values.sum(0))


def test_a_side_stream_joins_a_capture():
    x, side, graph = torch.zeros(4).npu(), torch.npu.Stream(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            doubled = x * 2
        torch.npu.current_stream().wait_stream(side)
        y = doubled + x
    x.copy_(torch.arange(4.0))
    graph.replay()
    assert_close(y.cpu(), 3 * torch.arange(4.0))


def test_a_whole_training_step_is_replayed():
    reference = network()
    model, x, graph = copy.deepcopy(reference).npu(), torch.zeros(5, 6).npu(), torch.npu.NPUGraph()

    def step(model, x):
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()

    with torch.npu.graph(graph):
        step(model, x)
    for batch in torch.randn(3, 5, 6):
        x.copy_(batch)
        graph.replay()
        step(reference, batch)
    assert_close([it.cpu() for it in model.parameters()], list(reference.parameters()))


def test_graphed_callables_give_pytorchs_gradients():
    reference = network()
    model = torch.npu.make_graphed_callables(copy.deepcopy(reference).npu(), (torch.zeros(5, 6).npu(),))
    for batch in torch.randn(2, 5, 6):
        for it, x in (reference, batch), (model, batch.npu()):
            it.zero_grad()
            it(x).square().sum().backward()
        assert_close([it.grad.cpu() for it in model.parameters()], [it.grad for it in reference.parameters()])


def test_a_task_group_is_updated_while_the_replay_waits_for_it():
    x, y = torch.arange(4.0).npu(), torch.zeros(4).npu()
    graph, updater, updated = torch.npu.NPUGraph(), torch.npu.Stream(), torch.npu.ExternalEvent()
    with torch.npu.graph(graph):
        stream = torch.npu.current_stream()
        updated.wait(stream)
        updated.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        torch.mul(x, 2, out=y)
        group = torch.npu.graph_task_group_end(stream)
    for scale in 3, 5:
        graph.replay()
        with torch.npu.stream(updater):
            torch.npu.graph_task_update_begin(updater, group)
            torch.mul(x, scale, out=y)
            torch.npu.graph_task_update_end(updater)
            updated.record(updater)
        assert_close(y.cpu(), scale * torch.arange(4.0))
