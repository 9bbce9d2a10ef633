"""The ``jumar`` command."""

import signal
import sys

from jumar import _native


def main() -> int:
    """Runs the command line and returns its exit status."""
    # Python's own handler would wait for the native code to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["jumar", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
