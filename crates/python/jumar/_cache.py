"""Keeps the specialisations of one graph, and drops the least recently used."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable

from jumar._options import Options
from jumar._specialization import Specialization

_ALWAYS_KEPT = 32
# Batches that are padded to their longest text come in hundreds of lengths.
_MOST_KEPT = 512
_MOST_CONSTANT_BYTES = 256 << 20


class SpecializationCache:
    """Unless the user has set its size, it keeps many, as long as they hold little of the device."""

    def __init__(self, options: Options) -> None:
        self._least = options.cache_size or _ALWAYS_KEPT
        # Each capture takes one of the device's streams.
        self._most = self._least if options.cache_size or options.replay else _MOST_KEPT
        self._entries: OrderedDict[object, Specialization] = OrderedDict()

    def get(self, key: object, make: Callable[[], Specialization]) -> Specialization:
        """The entry for a key, which is made if there is none."""
        if key in self._entries:
            self._entries.move_to_end(key)
            return self._entries[key]
        entry = self._entries[key] = make()
        while len(self._entries) > (self._most if self._constant_bytes() <= _MOST_CONSTANT_BYTES else self._least):
            self._entries.popitem(last=False)
        return entry

    def _constant_bytes(self) -> int:
        return sum(entry.program.native.constant_bytes for entry in self._entries.values())
