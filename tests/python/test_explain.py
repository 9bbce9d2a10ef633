"""The page of `jumar explain`, in Chromium."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import torch
from playwright.sync_api import expect, sync_playwright
from torch import nn
from workloads import WORKLOADS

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


def write_page(graph, soc, file):
    assert _native.main(["jumar", "explain", str(graph), "--soc", soc, "--output", str(file)]) == 0
    return file


@pytest.fixture(scope="module")
def resnet50(tmp_path_factory):
    return write_page(RESNET50, "910A", tmp_path_factory.mktemp("resnet50") / "page.html")


@pytest.fixture
def show(browser):
    """Opens a page. Afterwards, no script may have failed and nothing else have been asked for."""
    context, complaints, requests, opened = browser.new_context(), [], set(), set()

    def open_page(file, fragment="", width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: requests.add(request.url.split("#")[0]))
        opened.add(file.as_uri())
        page.goto(file.as_uri() + fragment)
        return page

    yield open_page
    context.close()
    assert (complaints, requests) == ([], opened)


@pytest.fixture
def explain(show, tmp_path):
    """Opens the page of a graph's text."""

    def open_page(text, soc="910A", name="g.jir"):
        (tmp_path / name).write_text(text)
        return show(write_page(tmp_path / name, soc, tmp_path / "page.html"))

    return open_page


def fact(page, term):
    return page.locator(f'#details dd[data-term="{term}"]')


def number(locator):
    return float(locator.inner_text().split()[0])


def test_the_controls_on_a_training_step_of_resnet50(show, resnet50):
    page = show(resnet50)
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
    expect(page.locator("#before li.chosen").first).to_be_in_viewport()
    expect(page.locator("#after path.chosen").first).to_be_attached()
    expect(details).to_contain_text(f"because {cells[0][4]}")
    fact(page, "Gives").locator("a").first.click()
    expect(current).to_contain_text("Conv2D")

    search.fill("conv2dbackpropfilter")
    expect(page.locator("#matches")).to_contain_text("1 of 53")
    search.press("Shift+Enter")
    expect(page.locator("#matches")).to_contain_text("53 of 53")
    expect(current).to_be_in_viewport()
    expect(page.locator("#before li.chosen").first).to_contain_text("convolution")
    colours = "[...document.querySelectorAll('#after li')].map(row => getComputedStyle(row).borderLeftColor)"
    assert len(set(page.evaluate(colours))) >= 2, "NC1HWC0 and FRACTAL_Z"
    search.fill("no such node")
    expect(page.locator("#matches")).to_have_text("no match")

    expect(page.locator("#after li.view")).to_have_count(0)
    height = page.locator("#after ol").bounding_box()["height"]
    page.get_by_label("Show inputs and views").check()
    assert page.locator("#after ol").bounding_box()["height"] > height
    expect(current).to_be_in_viewport()
    expect(page.locator("#passes tr", has_text="propagate-formats")).to_contain_text("TransData")


def test_search_lists_one_op_type(show, resnet50):
    page = show(resnet50)
    page.get_by_role("searchbox").fill("Conv2D")
    expect(page.locator("#matches")).to_contain_text("1 of 53")
    page.locator("#op-types").get_by_role("link", name="Relu", exact=True).click()
    expect(page.locator("#matches")).to_contain_text("1 of 49")
    assert set(page.locator("#after li b").all_inner_texts()) == {"Relu"}
    assert page.locator("#after ol").bounding_box()["height"] == 49 * 20


def test_every_node_names_the_very_results_that_it_reads(show, resnet50):
    page = show(resnet50)
    read = page.evaluate("""() => after.nodes.filter(node => node.kind !== "output").map(node => {
        describe(node);
        return [node.statement, [...details.querySelectorAll("[data-term=Reads] a")].map(link => link.textContent)];
    })""")
    assert len(read) > 1000
    for statement, names in read:
        assert re.findall(r"%[\w.]+", statement.split(" = ", 1)[1]) == names, statement


def test_an_op_with_several_results_and_the_outputs(explain):
    page = explain("""jir 1
        %x = input : f32[8,32]
        %y, %mean, %rstd = aten.native_layer_norm(%x, [32], none, none, 1e-5)
        %negated = aten.neg(%rstd)
        output %y, scale = %negated
    """)
    page.locator("#before li", has_text="aten.neg").click()
    expect(fact(page, "Reads")).to_have_text("self %rstd f32[8,1]")
    fact(page, "Reads").locator("a").click()
    expect(fact(page, "Gives").locator("li")).to_have_text(
        ["%y f32[8,32] read by output y", "%mean f32[8,1] not read", "%rstd f32[8,1] read by %negated"]
    )
    for side in ["before", "after"]:
        assert sorted(page.locator(f"#{side} li.output span").all_inner_texts()) == ["scale", "y"]
    page.locator("#after li.output", has_text="scale").click()
    expect(page.locator("#before li.chosen")).to_have_text("output scale f32[8,1]")


def test_fused_and_removed_nodes_say_where_they_went(explain):
    page = explain(
        """jir 1
        %x = input : f32[512,512]
        %a = aten.exp(%x)
        %twin = aten.exp(%x)
        %dead = aten.sin(%x)
        %b = aten.mul(%a, %twin)
        %y = aten.relu(%b)
        %z = aten.cumsum(%y, 1)
        output %z""",
        soc="910B2",
    )
    page.locator("#after li", has_text="group").click()
    expect(page.locator("#before li.chosen span")).to_have_text(["%a", "%twin", "%b", "%y"])
    expect(fact(page, "Fused with").locator("li")).to_have_text(
        ["source %a aten.exp by group-kernels", "source %b aten.mul by group-kernels"]
    )
    expect(fact(page, "Not fused with")).to_contain_text("no formula for aclnnCumsum")
    fact(page, "Kernel").locator("a").click()
    expect(page.locator("#kernels pre")).to_be_in_viewport()
    expect(page.locator("#kernels pre")).to_contain_text("func.func")
    page.locator("#before li", has_text="%twin").click()
    expect(fact(page, "Duplicate of")).to_have_text("compiled %y group by cse")
    page.locator("#before li", has_text="%dead").click()
    expect(fact(page, "Removed")).to_be_visible()


def test_a_selection_is_in_the_address_and_back_undoes_it(show, resnet50):
    page = show(resnet50)
    current, link = page.locator("li.current"), page.locator("#commands a").first
    link.click()
    first, address = current.get_attribute("id"), page.url
    assert address.endswith(f"#node={first}")
    expect(current.locator("span")).to_have_text(link.inner_text())
    expect(page.locator("#after")).to_be_focused()
    fact(page, "Comes from").locator("a").click()
    expect(page.locator("#before")).to_be_focused()

    page.go_back()
    expect(current).to_have_id(first)
    page.go_back()
    expect(current).to_have_count(0)
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()
    page.go_forward()
    expect(current).to_have_id(first)

    page.get_by_role("searchbox").fill("op:Relu")
    page.get_by_role("searchbox").press("Enter")
    expect(page).to_have_url(re.compile(f"node={current.get_attribute('id')}&find=op:Relu$"))
    shared = show(resnet50, "#" + page.url.split("#")[1])
    expect(shared.locator("#matches")).to_contain_text("2 of 49")
    expect(shared.locator("li.current")).to_be_in_viewport()
    expect(show(resnet50, "#node=after-99999&command=x&section=%3Cb%3E").locator("#pointed")).to_contain_text("peak")


def test_the_keyboard_alone_reaches_nodes_and_their_links(show, resnet50):
    page = show(resnet50)
    current, press = page.locator("li.current"), page.keyboard.press
    press("/")
    page.keyboard.type("MaxPoolGrad")
    found = current.get_attribute("id")
    for _ in range(4):
        press("Tab")
    expect(page.locator("#after")).to_be_focused()
    press("ArrowUp")
    expect(current).to_contain_text("ReluGrad")
    press("ArrowDown")
    expect(page.locator("#after")).to_have_attribute("aria-activedescendant", found)
    press("ArrowLeft")
    expect(current).to_contain_text("prim.max_pool_backward")
    expect(page.locator("#before")).to_be_focused()
    press("ArrowRight")
    expect(current).to_have_id(found)

    press("Tab")
    expect(page.locator("#details")).to_be_focused()
    fact(page, "Comes from").locator("a").focus()
    press("Enter")
    expect(page.locator("#before")).to_be_focused()
    press("End")
    expect(current).to_be_in_viewport()
    assert current.get_attribute("aria-posinset") == current.get_attribute("aria-setsize")


def test_the_memory_table_follows_the_cursor_and_adds_up(show, resnet50):
    page = show(resnet50)
    chart, pointed = page.get_by_role("slider"), page.locator("#pointed")

    def held():
        *parts, total = page.locator("#held td.number").evaluate_all("cells => cells.map(it => +it.dataset.bytes)")
        assert sum(parts) == total
        return parts

    expect(pointed).to_contain_text("(the peak)")
    assert chart.locator(".tick").all_inner_texts() == ["0 B", *(f"{size}.0 GB" for size in range(2, 12, 2))]
    peak, cursor = (chart.locator(part).bounding_box() for part in [".peak", ".cursor"])
    assert peak["x"] < cursor["x"] < peak["x"] + peak["width"]
    at_peak = held()
    chart.hover(position={"x": 200, "y": 50})
    assert held() != at_peak
    page.locator("#memory h2").hover()
    assert held() == at_peak

    chart.press("Home")
    chart.press("ArrowRight")
    expect(pointed).to_contain_text("at command 2:")
    expect(page).to_have_url(re.compile("#command=2$"))
    assert held() != at_peak
    chart.press("p")
    assert held() == at_peak
    chart.press("Enter")
    expect(page.locator("li.current span")).to_have_text(pointed.locator("a").inner_text())
    expect(page.locator("li.current")).to_be_in_viewport()


@pytest.mark.parametrize("width", [640, 800])
def test_a_narrow_window_shows_the_details_and_the_costs(show, resnet50, width):
    page = show(resnet50, width=width)
    page.locator("#after li").nth(3).click()
    expect(page.locator("li.current")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#details")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#before")).to_be_hidden()
    page.get_by_role("button", name="Source graph").click()
    expect(page.locator("#before li.chosen").first).to_be_in_viewport()
    page.locator("#commands a").first.click()
    expect(page.locator("#after li.current")).to_be_in_viewport()
    expect(page.locator("#details")).to_be_in_viewport(ratio=0.99)

    page.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    edges = page.locator("td.number").evaluate_all("cells => cells.map(it => it.getBoundingClientRect().right)")
    assert min(edges) > 0 and max(edges) <= width


def test_ten_thousand_nodes_make_only_the_rows_in_view(explain):
    links = "".join(f"%v{n + 1} = aten.{['exp', 'neg'][n % 2]}(%v{n})\n" for n in range(10_000))
    page = explain(f"jir 1\n%v0 = input : f32[64]\n{links}output %v10000")
    page.get_by_role("searchbox").fill("%v9876 ")
    expect(page.locator("#after li.current")).to_be_in_viewport()
    expect(page.locator("#before li.chosen")).to_contain_text("%v9876")
    page.locator("#after").press("End")
    expect(page.locator("li.current")).to_have_text("output v10000 f32[64]")
    assert page.locator(".graph li").count() < 60 and page.locator(".graph path").count() < 120


def test_a_language_models_cost_by_module(show, tmp_path):
    model, inputs, _ = WORKLOADS["llama"]("small")
    torch.compile(model, backend="jumar")(*inputs)
    [program] = jumar.reports()[0].programs
    for stage in program.figures["stages"][-2:]:
        modules = {command["module"] for command in stage["commands"] if command["op"] == "aclnnMm"}
        assert modules == {name for name, module in model.named_modules() if isinstance(module, nn.Linear)}
    assert set(re.findall(r' in "(.*)"', program.source)) <= dict(model.named_modules()).keys()

    (tmp_path / "page.html").write_text(program.explain())
    page = show(tmp_path / "page.html")
    totals = page.locator(".tree > details > summary > :last-child, .tree > p > span:last-child").all()
    assert sum(map(number, totals)) == pytest.approx(program.figures["step"]["modelled_ms"], abs=0.001 * len(totals))
    page.locator(".tree").get_by_role("link", name=re.compile(r"layers\.1\.mlp$")).click()
    assert page.evaluate("after.shown.map(node => node.op)").count("aclnnMm") == 9, "three layers, three products each"


def test_modules_are_named_as_named_modules_names_them():
    blocks = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.Tanh(), nn.Linear(4, 4)))
    heads = nn.ModuleDict({"a b": nn.Linear(4, 2)})
    torch.compile(blocks, backend="jumar")(torch.ones(3, 4))
    torch.compile(lambda x: heads["a b"](x).sin(), backend="jumar")(torch.ones(3, 4))
    found = [set(re.findall(r' in "(.*)"', report.programs[0].source)) for report in jumar.reports()]
    assert found == [{"0", "1.0", "1.1"}, {"heads.a b"}]


def test_attention_that_is_not_fused_says_why(show, tmp_path):
    q = torch.ones(1, 2, 128, 32, requires_grad=True)
    mask = torch.ones(1, 2, 128, 128, requires_grad=True)
    attend = torch.compile(lambda q, mask: nn.functional.scaled_dot_product_attention(q, q, q, mask), backend="jumar")
    with pytest.warns(jumar.PerformanceWarning):
        attend(q, mask)
    (tmp_path / "page.html").write_text(jumar.reports()[0].programs[0].explain())
    page = show(tmp_path / "page.html")
    page.locator("#fusions tr", has_text="no gradient for its mask").locator("a").click()
    expect(page.locator("li.current")).to_contain_text("prim.attention_backward")
    expect(fact(page, "Attention")).to_have_text("not fused, because the kernel gives no gradient for its mask")


def test_a_name_that_looks_like_markup_stays_text(explain):
    text = r"""jir 1
        %"</script><b>" = input : f16[20,18]
        %w = parameter : f16[18,5]
        %"\"'><u>" = aten.mm(%"</script><b>", %w) at "<img src=x onerror=alert(1)>" in "<!--<s>.\"&only=<u>"
        output y = %"\"'><u>"
    """
    page = explain(text, name="<s>.jir")
    expect(page.locator("#conversions")).to_contain_text("the caller gives %</script><b> plain")
    page.get_by_role("searchbox").fill("op:input")
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator("#before li.current span")).to_have_text("%</script><b>")
    fact(page, "Gives").locator("a").click()
    expect(page.locator("#details")).to_contain_text("at <img src=x onerror=alert(1)>")
    expect(fact(page, "Reads").locator("a")).to_have_text(["%</script><b>", "%w"])
    page.locator(".tree a").last.click()
    expect(page.get_by_role("searchbox")).to_have_value('module:<!--<s>."&only=<u>')
    expect(page.locator("#after li", has_text="MatMulV2")).to_be_visible()
    expect(page.locator("h1")).to_contain_text("<s>.jir")
    expect(page.locator("s, u, img, b b, a b")).to_have_count(0)
    expect(page.locator("script")).to_have_count(2)


def test_a_graph_without_commands(explain):
    page = explain("jir 1\n%x = input : f32[2]")
    page.locator("#after li").click()
    expect(page.locator("#details")).to_contain_text("%x = input : f32[2]")


def test_the_native_program_gives_a_chrome_trace():
    builder = _native.Builder()
    x = builder.input("x", "input", _native.DType("float32"), [4, 4], "ND")
    builder.set_origin("y", "m.py:1", "head", False)
    builder.output("y", builder.call("aten.mm", [x, x], {})[0], "ND")
    program, _ = _native.Compiler(None, "910B2", None, False, True, [], True).compile(builder, set())
    [command] = [event for event in json.loads(program.chrome_trace())["traceEvents"] if event.get("cat") == "AI Core"]
    assert (command["name"], command["args"]["module"], command["args"]["source"]) == ("aclnnMm", "head", "m.py:1")


def test_python_gives_the_command_lines_page(tmp_path):
    torch.compile(lambda x: (x @ x).relu(), backend="jumar")(torch.ones(3, 3, requires_grad=True))
    [program] = jumar.reports()[0].programs
    (tmp_path / program.name).write_text(program.source)
    assert _native.main(["jumar", "explain", str(tmp_path / program.name), "-o", str(tmp_path / "page.html")]) == 0
    # Read from a file, an input's source line is its line there.
    written = re.sub(
        rf',"source":"{re.escape(str(tmp_path))}/{program.name}:\d+"', "", (tmp_path / "page.html").read_text()
    )
    assert program.explain() == written
