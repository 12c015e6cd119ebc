"""The page that `einloom ranges --report` writes. It is well-formed XML too, which is stricter."""

import re
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from onnx_support import make_model, node

X = {"x": ("float32", [2, 3])}
TAGS = {
    *("html", "head", "meta", "title", "style", "body", "h1", "h2", "h3", "p", "a", "span", "div"),
    *("code", "strong", "article", "figure", "figcaption", "footer", "table", "thead", "tbody"),
    *("tr", "th", "td", "svg", "rect", "line", "circle", "text"),
    *("section", "label", "input", "select", "option", "output", "meter", "script"),
}


def text_of(element):
    return "".join(element.itertext())


def page_of(cli, model, *flags, status=1, name="m.onnx"):
    """Checks that the page needs nothing else, and that each of its links leads somewhere."""
    onnx.save(model, cli.folder / name)
    cli.run("ranges", name, *flags, "--report", "page.html", status=status)
    page = ElementTree.parse(cli.folder / "page.html").getroot()
    assert {it.tag for it in page.iter()} <= TAGS
    assert len(page.findall(".//script")) == 1
    assert not re.search(r"url\(|@import", text_of(page.find("head/style")))
    ids = ["#" + it.get("id") for it in page.findall(".//*[@id]")]
    assert len(set(ids)) == len(ids)
    assert {it.get("href") for it in page.findall(".//a")} <= set(ids)
    for it in page.iter():
        assert not any(key == "src" or key.startswith("on") for key in it.attrib)
        assert not any(re.fullmatch(r"-?(nan|inf)%?", value) for value in it.attrib.values())
    return page


def row_of(page, name):
    return next(it for it in page.findall(".//tr[@id]") if it.find("td/code").text == name)


def ends_of(rect):
    start, length = (float(rect.get(key).rstrip("%")) for key in ("x", "width"))
    return start, start + length


def test_a_safe_model_shows_its_assumptions_and_bars_within_the_limits(cli):
    model = make_model([node("Relu", "x", "r"), node("Neg", "r", "y")], X, "y")
    page = page_of(cli, model, "--input", "x=-2:300", status=0)
    assert text_of(page.find(".//p[@class='verdict safe']")).startswith("Safe.")
    assert [*map(text_of, page.find(".//tbody/tr"))] == ["x", "float32", "2x3", "-2 to 300"]
    assert page.find(".//article") is None
    negative, positive, bar = map(ends_of, row_of(page, "r").findall(".//rect"))
    assert negative[1] < bar[0] == 50 < positive[0] < bar[1] < positive[1]
    mirrored = ends_of(row_of(page, "y").find(".//rect[@class='bounds']"))
    assert mirrored == pytest.approx((100 - bar[1], 50), abs=0.2)


def test_a_finding_is_marked_and_gives_its_chain(embedded):
    model = make_model([node("Relu", "x", "r"), node("Log", "r", "y", name="log")], X, "y")
    page = page_of(embedded, model, "--input", "x=-1:1")
    [finding] = page.findall(".//article")
    assert "Defect at Log log" in text_of(finding)
    assert "It reaches an output" in text_of(finding)
    assert [*map(text_of, finding.findall(".//tbody/tr")[-1])][:3] == ["r", "0 to 1", "Relu"]
    link = "#" + finding.get("id")
    assert page.find(".//a[@class='pin defect']").get("href") == link
    assert row_of(page, "y").find("td/a").get("href") == link
    assert ends_of(row_of(page, "y").find(".//rect[@class='spoilt']"))[0] == 0


def test_a_conversion_shows_both_models_the_kept_nodes_and_the_samples(embedded):
    nodes = [node("Exp", "x", "e", name="grow"), node("Log", "e", "y")]
    np.savez(embedded.folder / "in.npz", x=np.float32([[0, 1, 2], [3, 4, 5]]))
    flags = ["--input=x=0:20", "--as=float16", "--samples=in.npz", "-o", "out.onnx"]
    page = page_of(embedded, make_model(nodes, X, "y"), *flags, status=0)
    assert [it.text for it in page.findall("body/p/strong")] == [
        "Defect.",
        "Safe.",
        "Measured, not proved:",
    ]
    assert len(page.findall(".//figure")) == 2
    assert "1 to 148.4" in map(text_of, row_of(page, "e"))
    assert row_of(page, "e").find(".//rect[@class='seen']") is not None
    parts = [*page.find("body")]
    after = {text_of(it): text_of(then) for it, then in pairwise(parts)}
    assert "growExp" in after["Nodes to keep in float32"]
    assert re.search(r"^ysamples\d", after["Measured errors of the mixed-precision model"], re.M)


@pytest.mark.parametrize(
    "name", ["<script>x</script>", "\"'></title><b a='", "&lt;]]>{0}", "é\n\x1b"]
)
def test_names_stay_text(embedded, name):
    nodes = [node(name, ["x"], [name], name=name, domain="d"), node("Log", [name], ["y"])]
    file = name.replace("/", "") + ".onnx"
    page = page_of(embedded, make_model(nodes, X, "y", domains="d"), "--input=x=0:1", name=file)
    shown = name.replace("\n", r"\x0a").replace("\x1b", r"\x1b")
    assert row_of(page, shown) is not None
    assert shown.replace("/", "") in page.find("head/title").text
    assert f"at {shown} {shown}" in text_of(page.find(".//article"))


def test_two_thousand_tensors_take_less_than_a_kilobyte_each(embedded):
    names = ["x", *(f"t{i}" for i in range(2000))]
    nodes = [node("Neg", [a], [b]) for a, b in pairwise(names)]
    page = page_of(embedded, make_model(nodes, X, names[-1:]), "--input=x=0:1", status=0)
    assert len(page.findall(".//figure/svg/a")) == len(page.findall(".//tr[@id]")) == len(names)
    assert (embedded.folder / "page.html").stat().st_size < 1000 * len(names)
