"""Where a node comes from in the user's program, and how a message names it."""

from __future__ import annotations

import os
import re

import torch
from torch._ops import OpOverload
from torch.fx import Node

from jumar._errors import Unsupported
from jumar._tracing import op_name

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_TORCH_DIRECTORY = os.path.dirname(torch.__file__) + os.sep
# Dynamo writes a module's path as an expression, such as `L['self']._modules['layers'][0].mlp`.
_PATH_PUNCTUATION = re.compile(r"""[.\[\]()'"]|, """)
_PATH_SYNTAX = {"L", "G", "getattr", "_modules", "__dict__", "_orig_mod"}
# What it calls the module that was given to `torch.compile`.
_COMPILED_MODULE = {"self", "fn"}


def op_label(node: Node) -> str:
    """The name of a node's op, for the user."""
    return op_name(node.target) if isinstance(node.target, OpOverload) else getattr(node.target, "__name__", node.op)


def unsupported(node: Node, reason: str) -> Unsupported:
    """Describes a node for the user."""
    return Unsupported(node.name, op_label(node), source_line(node), reason)


def source_line(node: Node) -> str | None:
    """The innermost line of the user's program that the node comes from."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(_TORCH_DIRECTORY)] or frames
    return ":".join(own[-1]) if own else None


def module_path(node: Node) -> str:
    """The innermost module that the node, or the one that it is the gradient of, ran in, as `named_modules` has it."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    paths = [_path_steps(expression) for expression, _ in stack.values()]
    # A module from outside the model, such as a global one, counts for the module that calls it.
    steps = next((path for path in reversed(paths) if path[:1] == paths[0][:1]), [])
    return ".".join(steps[1:] if steps and steps[0] in _COMPILED_MODULE else steps)


def _path_steps(expression: str) -> list[str]:
    return [step for step in _PATH_PUNCTUATION.split(expression) if step and step not in _PATH_SYNTAX]
