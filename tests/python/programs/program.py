"""A program as plain data, which prints as a script that runs it again."""

import re
from dataclasses import MISSING, dataclass, fields, replace

import torch

FIRST_GENERATION = "Ascend910A"
SECOND_GENERATION = "Ascend910B2"


@dataclass(frozen=True, repr=False)
class Tensor:
    """An argument: its elements, and where they lie in a storage that is otherwise guard bytes."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    values: str = "normal"
    """A key of `memory.VALUES`."""
    scale: float = 1
    seed: int = 0
    planted: tuple = ()
    """Pairs of an index and the number put there. None in an index stands for a whole axis."""
    strides: tuple[int, ...] | None = None
    offset: int = 0
    guarded: bool = True
    """If not, the storage ends with the tensor, as that of a new tensor does."""
    storage: str | None = None
    """Arguments that name the same storage are aliases."""
    negative: bool = False
    on_host: bool = False
    grad: bool = False

    def __repr__(self):
        return f"Tensor({', '.join([repr(self.shape), repr(self.dtype), *_settings(self)])})"


@dataclass(frozen=True)
class Program:
    """A function, the arguments of each call of it, and how it is compiled and differentiated."""

    lines: tuple[str, ...]
    """The body. The references widen what it calls `dtype` and `float32`, but not a dtype written with `torch.`."""
    outputs: tuple[str, ...]
    calls: tuple[dict, ...]
    dtype: torch.dtype
    """The narrowest float that it computes in."""
    soc: str
    device: str
    tangents: str | None = None
    """The layout of the outputs' gradients, if there is a backward pass."""
    saved: str | None = None
    """The layout in which a hook gives saved tensors back."""
    checkpoint: str | None = None
    """Whether a checkpoint is "inside" or "around" the compiled function."""
    inference_mode: bool = False

    @property
    def source(self):
        body = [*self.lines, f"return ({', '.join(self.outputs)},)"]
        return "\n    ".join([f"def function({', '.join(self.calls[0])}):", *body]) + "\n"

    def without_hook(self):
        """A hook keeps the values, so it must change nothing. But some of PyTorch's CPU kernels ignore its strides."""
        return replace(self, saved=None)

    def mentions(self, name):
        return any(name in names_in(line) for line in (*self.lines, *self.outputs))

    def script(self):
        """Python that checks this program alone."""
        lines = "".join(f"        {line!r},\n" for line in self.lines)
        arguments = ("".join(f"            {name}={x!r},\n" for name, x in call.items()) for call in self.calls)
        calls = "".join(f"        dict(\n{call}        ),\n" for call in arguments)
        settings = [f"dtype={self.dtype}", f"soc={self.soc!r}", f"device={self.device!r}", *_settings(self)]
        return (
            "from math import inf, nan\n\nimport torch\nfrom programs.program import Program, Tensor\n"
            "from programs.verdict import judge\n\n"
            f"program = Program(\n    lines=(\n{lines}    ),\n    outputs={self.outputs!r},\n"
            f"    calls=(\n{calls}    ),\n    {', '.join(settings)},\n)\n"
            "verdict = judge(program)\nassert not verdict.faults, verdict\n"
        )


def names_in(line):
    return re.findall(r"[A-Za-z_]\w*", line)


def _settings(value):
    optional = [field for field in fields(value) if field.default is not MISSING]
    return [f"{f.name}={getattr(value, f.name)!r}" for f in optional if getattr(value, f.name) != f.default]
