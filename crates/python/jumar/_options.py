"""The ``options`` of ``torch.compile``."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from jumar import _native


@dataclass(frozen=True)
class Options:
    """``docs/pytorch.md`` describes each."""

    strict: bool = False
    soc: str | None = None
    interface: str | None = None
    allow_float16: bool = False
    optimize: bool = True
    without: Sequence[str] = ()
    dump: str | os.PathLike[str] | None = None
    cache_size: int | None = None
    replay: bool = False
    generate_kernels: bool = True
    freeze: bool = False

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Options:
        """Checks what the user gave, so that a slip is not taken for a default."""
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in given if name not in known]:
            raise ValueError(f"unknown Jumar option {unknown[0]!r}; the options are {', '.join(known)}")
        for name, value in given.items():
            if not isinstance(value, _TYPES[name][0]):
                raise TypeError(f"the Jumar option {name!r} must be {_TYPES[name][1]}, not {value!r}")
        options = cls(**given)
        if options.cache_size is not None and options.cache_size < 1:
            raise ValueError(f"the Jumar option 'cache_size' must be at least 1, not {options.cache_size}")
        options.compiler(None)
        return options

    def compiler(self, device: _native.Device | None) -> _native.Compiler:
        """The passes and target that these options ask for on a device."""
        target = (self.soc, self.interface, self.allow_float16)
        return _native.Compiler(device, *target, self.optimize, list(self.without), self.generate_kernels)


_TYPES: dict[str, tuple[type | tuple[type, ...], str]] = {
    "strict": (bool, "True or False"),
    "soc": ((str, type(None)), "a chip's name"),
    "interface": ((str, type(None)), "'aclop', 'aclnn' or None"),
    "allow_float16": (bool, "True or False"),
    "generate_kernels": (bool, "True or False"),
    "optimize": (bool, "True or False"),
    "without": ((list, tuple), "a list of passes"),
    "dump": ((str, os.PathLike, type(None)), "a directory"),
    "cache_size": ((int, type(None)), "a number of specializations"),
    "replay": (bool, "True or False"),
    "freeze": (bool, "True or False"),
}
