"""The ``jumar`` command. It is the Rust one, which this lets read the files of ``torch.export`` too."""

import signal
import sys
import tempfile
from pathlib import Path

from jumar import _native

_READING_EXPORTS = ("compile", "explain")
_OUTPUT_FLAGS = ("-o", "--output")
_BACKWARD = "--backward"
_BAD_INPUT = 1


def main() -> int:
    """Runs the command line and returns its exit status."""
    # Python's own handler would wait for the native code to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    args = sys.argv[1:]
    is_export = (arg.lower().endswith(".pt2") and not arg.startswith("-") for arg in args)
    positions = (at for at, is_so in enumerate(is_export) if is_so and args[at - 1] not in _OUTPUT_FLAGS)
    position = next(positions, None)
    if position is None or args[0] not in _READING_EXPORTS:
        return _native.main(["jumar", *args])
    try:
        return _run_on_export(args, position)
    except (_native.Error, OSError) as fault:
        print(f"error: {fault}", file=sys.stderr)
        return _BAD_INPUT


def _run_on_export(args: list[str], position: int) -> int:
    from jumar._exported import graph_text  # PyTorch takes seconds to import.

    exported = Path(args[position])
    others = (Path(arg.removeprefix("-o").split("=")[-1]) for at, arg in enumerate(args) if at != position)
    if any(other.exists() and other.samefile(exported) for other in others):
        raise _native.Error(f"{exported}: is the input, and so cannot be the output")
    with tempfile.TemporaryDirectory() as directory:
        graph = Path(directory, exported.name).with_suffix(".jir")
        graph.write_text(graph_text(exported, with_backward=_BACKWARD in args), encoding="utf-8")
        args[position] = str(graph)
        return _native.main(["jumar", *(arg for arg in args if arg != _BACKWARD)])


if __name__ == "__main__":
    sys.exit(main())
