"""The bounds of models with Scan or sequences, and the files that are written for them."""

import numpy as np
import onnx
import pytest
from ranges_support import bounds, ranges

from onnx_support import info, make_model, node, reference
from test_onnx_repetition import ANY, SCANS, collecting, floats, mapping, scan, scan_feed


def with_shapes(model, feed):
    """As the checker and the analysis want it."""
    for infos, arrays in ((model.graph.input, feed), (model.graph.output, reference(model, feed))):
        for each in infos:
            each.CopyFrom(info(each.name, arrays[each.name]))
    return model, feed


def models():
    for opset, attributes in SCANS:
        feed = scan_feed(4, attributes.get("scan_input_axes", (0, 0)))
        for item in (ANY, ("float32", [2, 3])):
            yield with_shapes(scan(opset, item, **attributes), feed)
    for model in (collecting(), mapping()):
        yield with_shapes(model, {"x": np.abs(floats(3, 4))})


@pytest.mark.parametrize(("model", "feed"), list(models()), ids=lambda _: "")
def test_the_bounds_hold_and_the_written_files_are_valid(embedded, model, feed):
    np.savez(embedded.folder / "samples.npz", **feed)
    flags = ["--as", "float16", "-o", "mixed.onnx", "--samples", "samples.npz"]
    result = ranges(embedded, model, dict.fromkeys(feed, (-1, 1)), *flags)
    onnx.save(model, embedded.folder / "given.onnx")
    embedded.run("onnx", "optimize", "given.onnx", "-o", "optimized.onnx")
    wanted = reference(model, feed)
    for name, values in wanted.items():
        lo, hi = bounds(result, name)
        assert -100 < lo <= values.min() <= values.max() <= hi < 100
    for path in ("mixed.onnx", "optimized.onnx"):
        written = onnx.load(embedded.folder / path)
        onnx.checker.check_model(written, full_check=True)
        for name, values in reference(written, feed).items():
            np.testing.assert_allclose(values, wanted[name], atol=1e-2, strict=True)


def test_an_item_is_within_the_hull_of_all(embedded):
    nodes = [
        node("SequenceConstruct", "a", "one"),
        node("SequenceInsert", "one b", "two"),
        node("SequenceErase", "two first", "rest"),
        node("SequenceAt", "rest first", "y"),
    ]
    model = make_model(nodes, dict.fromkeys("ab", ("float32", [2])), "y", {"first": 0})
    result = ranges(embedded, model, {"a": (1, 2), "b": (5, 7)})
    assert bounds(result, "y") == (1, 7)


def test_a_fault_after_a_sequence_has_a_witness(embedded):
    nodes = [
        node("SplitToSequence", "x", "rows"),
        node("ConcatFromSequence", "rows", "joined", axis=1),
        node("Sqrt", "joined", "y"),
    ]
    model = make_model(nodes, {"x": ("float32", [3, 2])}, "y")
    assert ranges(embedded, model, {"x": (0, 1)})["verdict"] == "safe"
    assert ranges(embedded, model, {"x": (-1, 1)})["verdict"] == "defect"
