"""Lets one run take the decisions of another.

A ReLU decides which side of zero its operand is on, a pool which element is largest, and `grid_sample` between which
pixels a point lies. Rounding can tip such a decision, and that moves every gradient before it by far more than rounding
does. Two runs that decide alike differ by rounding alone.
"""

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

PIECEWISE_LINEAR = {"relu", "relu_", "relu6", "hardtanh", "leaky_relu"}
POOLED_AXES = {"max_pool1d": 1, "max_pool2d": 2, "max_pool3d": 3}
DECIDING_ARGUMENT = dict.fromkeys([*PIECEWISE_LINEAR, *POOLED_AXES], 0) | {"grid_sample": 1}


class Decisions(TorchFunctionMode):
    """Records the operand of each op that decides. Given those of another run, it decides as that run did."""

    def __init__(self, following=None):
        super().__init__()
        self.following = following
        self.operands = []
        self.margins = []
        """For each op, how far the other run's decisions moved the elements that they moved."""

    def around(self, function):
        def run(*inputs):
            with self:
                return function(*inputs)

        return run

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name not in DECIDING_ARGUMENT:
            return function(*args, **kwargs)
        self.operands.append(args[DECIDING_ARGUMENT[name]].detach().cpu().clone())
        if self.following is None:
            return function(*args, **kwargs)

        theirs = self.following[len(self.operands) - 1]
        assert theirs.shape == self.operands[-1].shape, f"the other run has another op in the place of this {name}"
        x, *rest = args
        if name == "grid_sample":
            grid, *rest = rest
            shift = theirs.to(torch.promote_types(grid.dtype, torch.float32)) - grid.detach()
            self._note(shift)
            return function(x, grid + shift, *rest, **kwargs)
        if name in POOLED_AXES:
            y = _pooled_like(theirs, x, name, rest, kwargs)
        else:
            y = _on_the_pieces_of(theirs, x, lambda operand: function(operand, *rest, **kwargs))
        scratch = x.detach().clone()
        own_choice = function(scratch, *rest, **kwargs)
        self._note(y.detach() - own_choice)
        is_in_place = own_choice is scratch
        return x.copy_(y) if is_in_place else y.to(own_choice.dtype)

    def _note(self, changes):
        self.margins.append(changes[changes != 0].abs())


def _pooled_like(theirs, x, name, args, kwargs):
    _, indices = getattr(F, f"{name}_with_indices")(theirs.double(), *args, **kwargs)
    first = -POOLED_AXES[name]
    return x.flatten(first).gather(-1, indices.flatten(first)).view(indices.shape)


def _on_the_pieces_of(theirs, x, function):
    """Each element of `x` goes through the straight line that `function` follows at their element."""
    with torch.enable_grad():
        at = theirs.double().detach().requires_grad_()
        values = function(at.clone())
        (slopes,) = torch.autograd.grad(values.sum(), at)
    offsets = (values - slopes * at).detach()
    return (x * slopes + offsets).to(x.dtype)


def tapping(backend, operands):
    """A backend whose graphs also give the operand of each op that decides, which it appends to `operands`."""

    def compile_graph(module, example_inputs, **settings):
        graph, taps = module.graph, []
        for node in list(graph.nodes):
            name = node.target if node.op == "call_method" else getattr(node.target, "__name__", "")
            if name in DECIDING_ARGUMENT:
                # Autocast widens a grid, and the compiler may then never round it to 16 bits.
                copy = {"dtype": torch.float32 if name == "grid_sample" else None, "copy": True}
                with graph.inserting_before(node):
                    operand = graph.call_method("detach", (node.args[DECIDING_ARGUMENT[name]],))
                    taps.append(graph.call_method("to", (operand,), copy))
        (outputs,) = graph.output_node().args
        graph.output_node().args = ((*outputs, *taps),)
        module.recompile()
        compiled = backend(module, example_inputs, **settings)

        def run(*inputs):
            results = compiled(*inputs)
            operands.extend(tap.detach().cpu() for tap in results[len(outputs) :])
            return results[: len(outputs)]

        return run

    return compile_graph
