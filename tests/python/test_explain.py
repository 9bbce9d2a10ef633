"""The page of `jumar explain`, in Chromium."""

import os
import re
import shutil
from pathlib import Path

import pytest
import torch
from playwright.sync_api import expect, sync_playwright

import jumar
from jumar import _native

RESNET50 = Path(__file__).parents[2] / "benches/graphs/resnet50.jir"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("NOT RUN: there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*OFFLINE, "--disable-sync"])


@pytest.fixture
def explain(browser, tmp_path):
    """Opens the page of a graph. Afterwards, no script may have failed and nothing else have been asked for."""
    page, file = browser.new_page(viewport={"width": 1280, "height": 800}), tmp_path / "page.html"
    complaints, requests = [], []
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(graph):
        assert _native.main(["jumar", "explain", str(graph), "--soc", "910A", "--output", str(file)]) == 0
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert (complaints, requests) == ([], [file.as_uri()])


def test_the_controls_on_a_training_step_of_resnet50(explain):
    page = explain(RESNET50)
    current, details, search = page.locator("li.current"), page.locator("#details"), page.get_by_role("searchbox")

    conversions = page.locator("#conversions tr:has(td)")
    count = int(page.locator(".figures li", has_text="conversions").locator("b").inner_text())
    cells = conversions.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")
    assert len(cells) == count > 0
    assert all(", and " in reason and moves.endswith("B") for *_, reason, moves in cells)

    # A link leads to the node in both drawings, and the details repeat the reason.
    conversions.first.locator("a").click()
    expect(current).to_contain_text("TransData")
    expect(current).to_be_in_viewport()
    expect(page.locator("#before li.chosen").first).to_be_attached()
    expect(page.locator("#after path.chosen").first).to_be_attached()
    expect(details).to_contain_text(f"because {cells[0][4]}")
    details.locator("a").last.click()
    expect(current).to_contain_text("Conv2D")

    search.fill("conv2dbackpropfilter")
    expect(page.locator("#matches")).to_contain_text("1 of 53")
    search.press("Shift+Enter")
    expect(page.locator("#matches")).to_contain_text("53 of 53")
    expect(current).to_be_in_viewport()
    expect(page.locator("#before li.chosen").first).to_contain_text("convolution")
    colours = "[...document.querySelectorAll('#after li')].map(row => getComputedStyle(row).borderLeftColor)"
    assert len(set(page.evaluate(colours))) == 4, "plain, NC1HWC0, FRACTAL_Z and FRACTAL_NZ"

    found = current.get_attribute("id")
    current.click()
    page.keyboard.press("ArrowUp")
    expect(current).not_to_have_id(found)
    page.keyboard.press("ArrowDown")
    expect(current).to_have_id(found)
    search.fill("no such node")
    expect(page.locator("#matches")).to_have_text("no match")

    expect(page.locator("#after li.free").first).to_be_hidden()
    page.get_by_role("checkbox").check()
    expect(page.locator("#after li[hidden]")).to_have_count(0)
    expect(current).to_be_in_viewport()

    page.locator(".chart").hover()
    expect(page.locator("#pointed")).to_contain_text("GB in use at command")
    pointed = page.locator("#pointed").inner_text()
    page.locator(".chart").click()
    expect(current).to_be_in_viewport()
    assert pointed.endswith(current.locator("span").inner_text())
    expect(page.locator("#passes tr", has_text="propagate-formats")).to_contain_text("TransData")


def test_a_name_that_looks_like_markup_stays_text(explain, tmp_path):
    graph = tmp_path / "<s>.jir"
    graph.write_text(r"""jir 1
        %"</script><b>" = input : f16[20,18]
        %w = parameter : f16[18,5]
        %"\"'><u>" = aten.mm(%"</script><b>", %w) at "<img src=x onerror=alert(1)>"
        output y = %"\"'><u>"
    """)
    page = explain(graph)
    expect(page.locator("#conversions")).to_contain_text("the caller gives %</script><b> plain")
    page.get_by_role("searchbox").fill("</script><b>")
    expect(page.locator("li.current span")).to_have_text("%</script><b>")
    page.locator("#details a").click()
    expect(page.locator("#details")).to_contain_text("at <img src=x onerror=alert(1)>")
    expect(page.locator("#details a")).to_have_text(["%</script><b>", "%w"])
    expect(page.locator("h1")).to_contain_text("<s>.jir")
    expect(page.locator("s, u, img, b b, span b, a b")).to_have_count(0)
    expect(page.locator("script")).to_have_count(1)


def test_a_graph_without_commands(explain, tmp_path):
    (tmp_path / "idle.jir").write_text("jir 1\n%x = input : f32[2]")
    page = explain(tmp_path / "idle.jir")
    page.locator("#after li").click()
    expect(page.locator("#details")).to_contain_text("%x = input : f32[2]")


def test_python_gives_the_command_lines_page(tmp_path):
    torch.compile(lambda x: (x @ x).relu(), backend="jumar")(torch.ones(3, 3, requires_grad=True))
    [program] = jumar.reports()[0].programs
    (tmp_path / program.name).write_text(program.source)
    assert _native.main(["jumar", "explain", str(tmp_path / program.name), "-o", str(tmp_path / "page.html")]) == 0
    # Read from a file, an input's source line is its line there.
    written = re.sub(rf", at {re.escape(str(tmp_path))}/{program.name}:\d+", "", (tmp_path / "page.html").read_text())
    assert program.explain() == written
