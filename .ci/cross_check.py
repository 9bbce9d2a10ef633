"""The command line of the scripts that check a table against the vendor's facts."""

import argparse
import difflib
import sys
from collections.abc import Callable, Container
from pathlib import Path


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("facts", type=Path, help="the folder of the vendor's facts")
    parser.add_argument("--print", nargs="+", metavar="OP", help="print the entries of these op types instead")
    return parser.parse_args()


def check_or_print(
    table: Path,
    entries: dict[str, list[str]],
    known: Container[str],
    vendors_entry: Callable[[str], list[str]],
    to_print: list[str] | None,
) -> None:
    """Exits with the differences between the lines of each entry and what the vendor's facts give for its op."""
    if unknown := [op for op in to_print or entries if op not in known]:
        sys.exit(f"The vendor has no op type {', '.join(unknown)}.")
    if to_print:
        print("\n\n".join("\n".join(vendors_entry(op)) for op in to_print))
        return
    differences = [
        line
        for op, lines in entries.items()
        for line in difflib.unified_diff(lines, vendors_entry(op), f"{op} in {table.name}", "the vendor's", lineterm="")
    ]
    if differences or not entries:
        sys.exit("\n".join(differences) or f"{table} has no entry.")
    print(f"The {len(entries)} entries of {table.name} agree with the vendor's facts.")
