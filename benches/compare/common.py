"""What the comparison and the check of the passes share."""

import subprocess
from collections.abc import Iterable, Sequence
from typing import Any

Json = dict[str, Any]


def jumar(*args: object) -> str:
    return subprocess.run(["jumar", *map(str, args)], check=True, stdout=subprocess.PIPE, text=True).stdout


def print_table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(
        f"### {title}\n", *("| " + " | ".join(row) + " |" for row in [head, ["---"] * len(head), *rows]), "", sep="\n"
    )
