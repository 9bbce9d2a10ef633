"""Finds and runs the code blocks of the README and docs/. `docs/testing.md` has the rules."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# tests/suite/docs.rs checks that the Chinese README has the same code.
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(
    r"^(?:<!-- (?P<mark>[^\n]*) -->\n)?(?P<indent> *)```(?P<language>[^\n]*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
JUMAR_FROM_A_CHECKOUT = "cargo run --release -- "
NEEDS_NPU = "needs torch_npu"


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    code: str
    mark: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    def marked(self, word):
        """What follows `word` in the comment before the block, or None."""
        return self.mark.removeprefix(word).strip() if self.mark.startswith(word) else None

    @property
    def shell_code(self):
        return self.code.replace(JUMAR_FROM_A_CHECKOUT, "jumar ")

    @property
    def is_runnable(self):
        calls_jumar = re.search(r"(?:^|[;&|(]|=\S*) *jumar ", self.shell_code, re.MULTILINE)
        return self.language in ("python", "jir") or (self.language == "sh" and bool(calls_jumar))


def blocks(page):
    text = page.read_text()
    return [
        Block(
            page,
            text.count("\n", 0, found.start("code")),
            found["language"],
            re.sub(f"(?m)^{found['indent']}", "", found["code"]),
            found["mark"] or "",
        )
        for found in FENCE.finditer(text)
    ]


def to_run(page, mark):
    return [block for block in blocks(page) if block.is_runnable and block.mark == mark]


def run_page(page, mark, folder, monkeypatch):
    """Runs the page's blocks that have this mark, in order, in a folder that has the checkout's examples."""
    _enter(folder, monkeypatch)
    chosen, variables = to_run(page, mark), {"__name__": "__main__"}
    for block in blocks(page):
        if name := block.marked("file "):
            Path(name).write_text(block.code)
        elif block in chosen:
            _run(block, variables)


def _enter(folder, monkeypatch):
    tools = folder / "bin"
    tools.mkdir()
    python = shlex.quote(sys.executable)
    for name, command in {"python": python, "jumar": f"{python} -m jumar"}.items():
        (tools / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (tools / name).chmod(0o755)
    shutil.copytree(ROOT / "examples", folder / "examples")
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(folder)


def _run(block, variables):
    # The blank lines give a traceback or an error the line of the page.
    source = Path(f"{block.page.stem}_{block.line}.{block.language}").resolve()
    source.write_text("\n" * block.line + block.code)
    if block.language == "python":
        exec(compile(source.read_text(), source, "exec"), variables)
        return
    command = ["sh", "-ec", block.shell_code] if block.language == "sh" else ["jumar", "run", source, "--random-inputs"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{block}\n{done.stdout}{done.stderr}"
