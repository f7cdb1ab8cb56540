import json
import shutil

import pytest

import eqsat_opt
from tests.meaning import RULES, function

HOSTILE = '</script><img src=x onerror="document.title=1">\n(panic "escaped") @DATA@'
PROGRAM = (
    function(
        """%0 = stablehlo.constant dense<[1.0, 4.0]> : T
%1 = stablehlo.sqrt %0 : T
%2 = stablehlo.constant dense<[1.0, 2.0]> : T
%3 = stablehlo.transpose %x, dims = [0] : (T) -> T
%4 = stablehlo.add %3, %1 : T
%r = stablehlo.multiply %4, %2 : T""",
        T="tensor<2xf32>",
    )
    + f"// {HOSTILE.splitlines()[0]}\n"
    + '"acme.use"() {map = affine_map<(d0) -> ((d0 floordiv 4) floordiv 8)>} : () -> ()\n'
)
FILES = [RULES / name for name in ("fold.egg", "transpose.egg", "affine.egg")]


def test_stock_egglog_builds_the_same_e_graph():
    from egglog.bindings import EGraph

    text, statistics = eqsat_opt.optimize(PROGRAM, FILES, emit="egglog", filename=HOSTILE)
    numbers = {
        line.split()[4].rstrip(","): line.split()[2].rstrip(")")
        for line in text.splitlines()
        if line.startswith(";; (Val")
    }
    egraph = EGraph()
    sizes = dict(egraph.parse_and_run_program(text)[-1].sizes)
    assert sizes["type-of"] + sizes["affine-class"] == statistics.iterations[-1].classes
    egraph.parse_and_run_program(f"(check (= (Val {numbers['%3']}) (Val {numbers['%x']})))")
    egraph.parse_and_run_program(f"(check (= (Val {numbers['%1']}) (Constant op folded)))")
    egraph.parse_and_run_program(f"(fail (check (= (Val {numbers['%4']}) (Constant op folded))))")


def test_extraction_gym_finds_the_same_cost():
    text, statistics = eqsat_opt.optimize(PROGRAM, FILES, emit="extraction-gym")
    egraph = json.loads(text)
    nodes, best = egraph["nodes"], {}
    assert all(node.keys() == {"op", "children", "eclass", "cost"} for node in nodes.values())
    for _ in range(12):
        for name, node in nodes.items():
            children = [nodes[child]["eclass"] for child in node["children"]]
            if all(child in best for child in children):
                used = frozenset([name]).union(*(best[child][1] for child in children))
                found = sum(nodes[item]["cost"] for item in used), used
                best[node["eclass"]] = min(best.get(node["eclass"], found), found, key=lambda item: item[0])
    assert sum(best[root][0] for root in egraph["root_eclasses"]) == statistics.cost_after


@pytest.fixture
def browser():
    path = shutil.which("chromium") or pytest.skip("chromium is not installed")
    playwright = pytest.importorskip("playwright.sync_api")
    flags = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=flags.split())


@pytest.fixture
def report(tmp_path, rule_file):
    mine = rule_file('(rewrite (stablehlo.add x y) (stablehlo.add y x) :name "<b>commute</b>")')
    text = eqsat_opt.optimize(PROGRAM, [*FILES[1:], mine], emit="html", filename=HOSTILE).text
    (tmp_path / "report.html").write_text(text, "utf-8")
    return tmp_path / "report.html"


def test_no_name_becomes_markup(report):
    text = report.read_text("utf-8")
    assert "<img" not in text and "<b>" not in text
    data = json.loads(text.partition('type="application/json">')[2].partition("</script>")[0])
    assert data["name"] == HOSTILE
    assert data["before"] == PROGRAM.splitlines()


def test_the_page_works_offline_in_a_browser(browser, report):
    page, faults, requests = browser.new_page(offline=True), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
    page.goto(report.as_uri())
    page.click("#before .line >> text=stablehlo.add")
    page.wait_for_selector(".react-flow__node-node >> text=%x")
    labels = page.locator(".react-flow__node-node").all_inner_texts()
    assert sorted(label.split("\n")[0] for label in labels if "add" in label) == [
        "stablehlo.add",
        "✓ ◦ stablehlo.add",
    ]
    page.fill("#find", "floordiv 8")
    page.wait_for_selector(".react-flow__node-node >> text=32")
    assert page.text_content("#name") == HOSTILE
    assert "d0 floordiv 32" in page.text_content("#after")
    page.fill("#find-rule", "commute")
    assert page.locator("#rules td").all_inner_texts()[:3:2] == ["<b>commute</b>", "matched"]
    assert page.locator("#growth tr").count() > 2
    assert not faults
    assert set(requests) <= {"file", "blob", "data"}
