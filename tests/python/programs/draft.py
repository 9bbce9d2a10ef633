"""A program while it is being drawn. Each line runs as it is added, so later choices can look at real tensors."""

import math
from dataclasses import replace

import torch

from programs.memory import LAYOUTS, WRITABLE_LAYOUTS, strides_of
from programs.program import FIRST_GENERATION, Program, Tensor
from programs.run import Run, namespace

FAR_FROM_OVERFLOW = 16384
EXTREMES = {
    torch.float16: (6e4, 300.0, 40.0, 1e-4, 1e-7),
    torch.bfloat16: (3e38, 1e30, 1e20, 1e13, 100.0, 1e-20, 1e-30),
    torch.float32: (3e38, 1e30, 1e20, 1e13, 100.0, 1e-20, 1e-30),
}


class Draft:
    """A recipe may first change `dtype`, `backward`, `is_wild` and `calls`. Then it adds tensors and lines."""

    def __init__(self, random, soc, device):
        self.random, self.soc, self.device = random, soc, device
        self.saturates = soc == FIRST_GENERATION
        self.halves = (torch.float16,) if self.saturates else (torch.float16, torch.bfloat16)
        # torch_npu's own copy of a negative view recurses until the process dies, so it has them only on the host.
        self.has_negative_views = device == "cpu"
        self.odd_layouts = ("shifted", "negative") if self.has_negative_views else ("shifted",)
        self.dtype = self.pick(torch.float32, *self.halves)
        self.backward = self.chance(0.4)
        self.is_wild = self.chance(0.5)
        self.calls = self.pick(1, 1, 2)
        self.settings = {}
        self._lines, self._outputs, self._arguments, self._values = [], [], {}, {}
        self._miss = None

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def near_miss(self, *parts):
        """Chooses the one part of a pattern, if any, in which `vary` departs from it."""
        self._miss = None if self.chance(0.45) else self.pick(*parts)

    def vary(self, part, exact, *misses):
        return self.pick(*misses) if self._miss == part else exact

    def special(self):
        """A zero, an extreme magnitude, an infinity or a NaN, as far as the chip has them."""
        if self.saturates:
            return self.pick(0.0, 0.0, 1e-4, 8.0)
        return self.pick(1, -1) * self.pick(0.0, math.inf, math.nan, *self.random.sample(EXTREMES[self.dtype], 2))

    def sizes(self, *choices):
        """A size that is another in each call."""
        return self.random.sample(choices, self.calls)

    def tensor(self, shape, dtype=None, values="normal", scale=1, *, layouts=LAYOUTS, wild=True, **fields):
        """A new argument. A size that changes is a list, with an entry for each call."""
        dtype = dtype or self.dtype
        shapes = [tuple(n[call] if isinstance(n, list) else n for n in shape) for call in range(self.calls)]
        layout = self.pick(*layouts) if self.chance(0.35) else layouts[0]
        fields.setdefault("grad", self.backward and dtype.is_floating_point)
        fields.setdefault("guarded", self.chance(0.9))
        is_wild = wild and self.is_wild and dtype.is_floating_point and self.chance(0.6)
        tensors = []
        for own in shapes:
            drawn = {
                "seed": self.random.randrange(10000),
                "planted": self._plants(own) if is_wild else (),
                "strides": None if layout == "contiguous" else strides_of(own, layout),
                "offset": self.pick(64, 64, 128, 1, 7, 0) if fields["guarded"] else 0,
            }
            tensors.append(Tensor(own, dtype, values, scale, **drawn | fields))
        return self.argument(tensors)

    def writable(self, shape, *args, **fields):
        return self.tensor(shape, *args, layouts=WRITABLE_LAYOUTS, grad=False, **fields)

    def argument(self, per_call):
        """A new argument, from its `Tensor` or its number in each call."""
        name = f"{'x' if isinstance(per_call[0], Tensor) else 's'}{len(self._arguments)}"
        self._arguments[name] = per_call
        alone = Run(Program((), (), tuple({name: x} for x in per_call), self.dtype, self.soc, self.device))
        for call in range(self.calls):
            self._values.setdefault(call, namespace(self.dtype)).update(alone.arguments(call))
        return name

    def described(self, name):
        return self._arguments[name]

    def let(self, expression):
        name = f"t{len(self._lines)}"
        self.do(f"{name} = {expression}")
        return name

    def do(self, statement):
        for values in self._values.values():
            exec(statement, values)
        self._lines.append(statement)

    def value(self, name):
        return self._values[0][name]

    def shape(self, name):
        per_axis = zip(*(values[name].shape for values in self._values.values()), strict=True)
        return tuple(sizes[0] if len(set(sizes)) == 1 else list(sizes) for sizes in per_axis)

    def output(self, *names):
        self._outputs += [name for name in dict.fromkeys(names) if name not in self._outputs]

    def finish(self):
        calls = tuple({name: each[call] for name, each in self._arguments.items()} for call in range(self.calls))
        program = Program(tuple(self._lines), tuple(self._outputs), calls, self.dtype, self.soc, self.device)
        if not self.backward:
            return replace(program, **{"inference_mode": self.chance(0.1)} | self.settings)
        drawn = {
            "tangents": self.pick(*LAYOUTS, *self.odd_layouts) if self.chance(0.4) else "contiguous",
            "saved": self.pick(*WRITABLE_LAYOUTS, *self.odd_layouts) if self.chance(0.1) else None,
            "checkpoint": self.pick("inside", "inside", "around") if self.chance(0.12) else None,
        }
        return replace(program, **drawn | self.settings)

    def _plants(self, shape):
        """One or two special elements, or a row of zeros."""
        indices = [tuple(map(self.random.randrange, shape)) for _ in range(self.pick(1, 1, 2))]
        if shape and self.chance(0.2):
            return (((*indices[0][:-1], None), 0.0),)
        return tuple((index, self.special()) for index in indices)


def is_admissible(program):
    """Whether eager PyTorch runs the program, and on a chip that saturates, with results far from overflow."""
    try:
        results = Run(program.without_hook()).results()
    except (RuntimeError, IndexError, TypeError, ValueError, AttributeError):
        return False
    limits = {torch.float16: FAR_FROM_OVERFLOW, torch.float32: 1e30}
    floats = [x for x in results.values() if x.dtype in limits]
    return program.soc != FIRST_GENERATION or all((x.abs() < limits[x.dtype]).all() for x in floats)
