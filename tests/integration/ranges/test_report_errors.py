"""What the page of `einloom ranges --report` says of a conversion's errors, and its one script."""

import base64
import hashlib

import pytest
from test_report import X, page_of, text_of

from onnx_support import make_model, node

ODD = "</script><b a='\"&amp;"
MODEL = make_model(
    [node("Relu", "x", "r", name=ODD), node("Sin", "r", "s", name="wave"), node("Neg", "s", "y")],
    X,
    "y",
)
FLAGS = ["--input=x=0:9000", "--as=float16", "-o", "out.onnx"]


def test_the_page_shows_the_node_at_which_the_error_arises(embedded):
    page = page_of(embedded, MODEL, *FLAGS, "--convert=*", "--keep=Neg")
    assert "misses the tolerance of 1%" in text_of(page.find("body/p[@class='measured defect']"))
    assert "The exit status is 1, since the written model misses" in text_of(page.find("body"))
    [section] = [it for it in page.iter("section") if it.find(".//meter") is not None]
    rows = section.findall(".//tbody/tr")
    assert [[*map(text_of, row)][:3] for row in rows] == [
        [ODD, "Relu", "converted"],
        ["wave", "Sin", "converted"],
        ["y", "Neg", "kept"],
    ]
    bars = [float(row.find(".//meter").get("value")) for row in rows]
    assert bars == pytest.approx([0, 1, 0], abs=0.01)
    headings = [*map(text_of, section.find(".//thead/tr"))]
    boxes = section.findall(".//*[@data-column]")
    assert [headings[int(it.get("data-column"))] for it in boxes] == ["Node", "Operator", "Is"]


def test_the_policy_allows_the_script_and_no_other(embedded):
    page = page_of(embedded, MODEL, FLAGS[0], status=0)
    [script] = page.iter("script")
    digest = base64.b64encode(hashlib.sha256(script.text.encode()).digest()).decode()
    assert page.find("head/meta[@http-equiv]").get("content").split("; ") == [
        "default-src 'none'",
        "style-src 'unsafe-inline'",
        f"script-src 'sha256-{digest}'",
    ]


def test_the_name_of_a_size_with_a_range_stays_text(embedded):
    model = make_model([node("Neg", "x", "y")], {"x": ("float32", [2, ODD])}, "y")
    page = page_of(embedded, model, "--input=x=0:1", f"--dim={ODD}=1:7", status=0)
    assert [[*map(text_of, row)] for row in page.find(".//tbody")] == [
        ["x", "float32", f"2 x {ODD}", "0 to 1"],
        [f"{ODD} (a size)", "", "", "1 to 7"],
    ]
