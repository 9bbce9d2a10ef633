"""Sets Dynamo up for training code while it traces a frame for Jumar, and at no other time.

Dynamo has traced a frame before it calls a backend, so the backend itself would be too late.
"""

from __future__ import annotations

import re
import sys
import traceback
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch._dynamo import convert_frame, symbolic_convert
from torch._dynamo.callback import callback_handler
from torch._dynamo.variables.builder import VariableBuilder

from jumar import _advice, _versions
from jumar._tracing import ops_kept_whole

_FRAME_NUMBER = re.compile(r"^\d+/\d+: ")
_original_wrap_float = VariableBuilder.wrap_symfloat


def prepare_tracing_for(backend: Callable[..., Any]) -> None:
    """From now on, applies the settings around each frame that is compiled with `backend`."""
    settings = ExitStack()

    def start(*_: object) -> None:
        if _current_backend() is backend:
            _apply(settings)

    _keep_registered(callback_handler.register_start_callback, start)
    _keep_registered(callback_handler.register_end_callback, lambda *_: settings.close())


def _apply(settings: ExitStack) -> None:
    settings.enter_context(_versions.side_effects_in_checkpoints())
    settings.enter_context(mock.patch.object(VariableBuilder, "wrap_symfloat", _wrap_float))
    if "torch_npu" in sys.modules:
        # torch_npu's own kernels would tie the graph to the sizes at hand.
        settings.enter_context(ops_kept_whole())
        # torch_npu's version asks the device for its name, and tracing that raises.
        devices = sys.modules["torch.optim.optimizer"]._get_foreach_kernels_supported_devices
        settings.enter_context(mock.patch.object(devices, "_dynamo_marked_constant", True, create=True))


def _wrap_float(builder: VariableBuilder, value: float) -> Any:
    """Dynamo takes a float for a constant until it has seen it change. A learning rate is expected to."""
    if all(getattr(builder.source, key, None) != "lr" for key in ["index", "local_name"]):
        return _original_wrap_float(builder, value)
    with torch._dynamo.config.patch(assume_static_by_default=False):
        return _original_wrap_float(builder, value)


def tracing_notes() -> list[str]:
    """Why Dynamo is tracing the frame in hand again, and why its graph ends early."""
    notes = []
    if isinstance(reason := _local_of_dynamos("recompile_reason"), str):
        notes.append(
            _advice.about_new_trace(_FRAME_NUMBER.sub("", reason.splitlines()[0]).partition("#")[0].strip(" ."))
        )
    translator = getattr(symbolic_convert.tls, "current_tx", None)
    ending = getattr(getattr(translator, "output", None), "compile_subgraph_reason", None)
    if ending is not None and ending.graph_break:
        source = next((f"{frame.filename}:{frame.lineno}" for frame in reversed(ending.user_stack)), None)
        notes.append(_advice.about_graph_break(ending.reason.strip().partition("\n")[0], source))
    return notes


def _local_of_dynamos(name: str) -> Any:
    """A variable of the functions that compile the frame in hand. Dynamo tells its callbacks and backends little."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    compiling = (frame for frame in frames if frame.f_globals is vars(convert_frame))
    return next((frame.f_locals[name] for frame in compiling if name in frame.f_locals), None)


def _current_backend() -> object:
    """What the frame in hand is compiled with."""
    backend = _local_of_dynamos("compiler_fn")
    # It may be wrapped for DistributedDataParallel, for debugging, and with the options of `torch.compile`.
    backend = getattr(getattr(backend, "__self__", None), "backend_compile_fn", backend)
    backend = getattr(backend, "_torchdynamo_orig_backend", backend)
    return getattr(backend, "compiler_fn", backend)


def _keep_registered(register: Callable[[Any], object], callback: Callable[..., None]) -> None:
    """`torch.compiler.reset` drops all callbacks, and does not load a backend again."""
    entry = partial(callback)
    register(entry)
    weakref.finalize(entry, _keep_registered, register, callback).atexit = False
