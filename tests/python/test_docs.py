"""The code and the links of the README and docs/. `docs/testing.md` has the rules."""

import re

import pytest
from manual import FENCE, NEEDS_NPU, PAGES, ROOT, blocks, run_page, to_run

BLOCKS = [block for page in PAGES for block in blocks(page)]
NOT_CODE = ("text", "toml")


def marked(word):
    return pytest.mark.parametrize("block", [block for block in BLOCKS if block.marked(word)], ids=str)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def prose(page):
    return FENCE.sub("", page.read_text())


@each([page for page in PAGES if to_run(page, "")])
def test_the_code_runs(page, tmp_path, monkeypatch):
    run_page(page, "", tmp_path, monkeypatch)


@marked("not run:")
def test_a_block_that_cannot_run_is_reported(block):
    pytest.skip(f"NOT RUN: {block}: {block.marked('not run:')}")


@marked("from ")
def test_a_quote_is_in_its_source(block):
    def without_indentation(text):
        return "\n".join(line.strip() for line in text.splitlines())

    assert without_indentation(block.code) in without_indentation((ROOT / block.marked("from ")).read_text())


def is_checked(block):
    """Whether a test runs it or reports it, or it is not of a kind that tests run."""
    if block.marked("from ") or block.marked("not run:"):
        return True
    if name := block.marked("file "):
        commands = to_run(block.page, "") + to_run(block.page, NEEDS_NPU)
        return any(name in command.code and command.line > block.line for command in commands)
    if block.mark:
        return block.mark == NEEDS_NPU and block.is_runnable
    if block.language == "rust":
        return f'include_str!("../{block.page.relative_to(ROOT)}")' in (ROOT / "src/lib.rs").read_text()
    return block.is_runnable or block.language in ("sh", *NOT_CODE)


@each(PAGES)
def test_no_code_escapes_the_tests(page):
    assert [str(block) for block in blocks(page) if not is_checked(block)] == []
    assert re.findall(r"(?m)^ {4,}(?:jumar|import|jir) .*", prose(page)) == [], "an indented block needs a fence"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each([*PAGES, ROOT / "README.zh-CN.md"])
def test_links_lead_somewhere(page):
    def exists(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not exists(link)] == []
