"""The bounds of every built-in operator hold at points of random inputs, and say something.

EINLOOM_TEST_SEEDS sets how many inputs are drawn.
"""

import copy
import os
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundness
from boxes import between, draw_box, draw_feeds, mild_ends, narrow_ends, wild_ends
from onnx import defs
from operator_examples import examples

from onnx_support import Refused

SEEDS = range(int(os.environ.get("EINLOOM_TEST_SEEDS", "3")))
# test_onnx_domain.py keeps this file equal to the daemon's list.
MASTER = Path(__file__).parents[3] / "od/domains/onnx/ai_onnx.master"
LISTED = [line.split()[1] for line in MASTER.read_text().splitlines() if line[:1].isdigit()]
# A sequence can't be a model's input or output, so test_sequences.py has those operators.
OPERATORS = [op for op in LISTED if "Sequence" not in op or op == "ReverseSequence"]
# The shapes of their results depend on the elements, so they have no blocks.
SELECTIONS = ("Compress", "NonMaxSuppression", "NonZero", "Unique")
PEERS_NEWEST_OPSET = 28  # ONNX Runtime refuses a model past it.


def can_run(runner, example):
    try:
        runner.run(example.model(()), {}, "compute")
    except Refused:
        return False
    return True


def draw_example(runner, rng, op, dtype=np.float32, opset=None):
    """One that runs: with that type and version if the operator has such a form."""
    known = examples()[op]
    order = [known[i] for i in rng.permutation(len(known))]
    for change in (lambda it: it.as_type(dtype), lambda it: it):
        for example in order:
            if can_run(runner, changed := change(replace(example, opset=opset or example.opset))):
                return changed
    assert opset, f"no example of {op} runs; add one to operator_examples.py"
    return None


def draw_inputs(rng, example, draw_ends, split):
    """Half of the time some operands stay as weights, which take other paths."""
    names = [name for name in example.arrays if not example.is_setting(name)]
    if names and rng.integers(2):
        names = [name for name in names if rng.integers(2)] or names[:1]
    boxes = {}
    for name in names:
        like = example.arrays[name]
        ends = between(like.min(), like.max()) if example.is_index(name) else draw_ends
        boxes[name] = draw_box(rng, like, ends, split)
    return boxes


def run_points(runner, rng, example, boxes):
    """The example's own indices make sure that some runs aren't refused."""
    valid = {name: example.arrays[name] for name in boxes if example.is_index(name)}
    feeds = list(draw_feeds(rng, boxes))
    feeds += [feed | valid for feed in feeds[5:8] if valid]
    return soundness.runs(runner, example.model(boxes), feeds)


def trials(op, purpose):
    """A generator of random numbers, a type and a way to draw ends, for each seed."""
    for seed in SEEDS:
        rng = np.random.default_rng([zlib.crc32(f"{op} {purpose}".encode()), seed])
        dtype = rng.choice(["float16", "float32", "float64"]) if seed % 3 == 2 else "float32"
        yield rng, dtype, wild_ends if seed % 3 else mild_ends


@pytest.mark.parametrize("op", OPERATORS)
def test_the_room_for_rounding_is_enough_for_onnx_runtime(runner, op):
    for rng, dtype, _ in trials(op, "narrow"):
        example = draw_example(runner, rng, op, dtype)
        check_hulls(runner, rng, example, draw_inputs(rng, example, narrow_ends, split=False))


def suits_the_peer(example):
    op = example.node.op_type
    if op in ("Div", "Mod"):  # It traps on some integers.
        return all(it.dtype.kind == "f" for it in example.arrays.values())
    # It crashes on a bias that is listed with no name.
    return example.peer and not (op == "LayerNormalization" and "" in example.node.input)


def peer_fault(example, model, bounds, done):
    op = example.node.op_type
    if op in ("GRU", "LSTM", "RNN") and any(np.any(it.nan) for it in bounds.values()):
        return None  # Bounds hold up to the first overflow, and its gates may hide one.
    if defs.get_schema(op, example.opset).since_version <= PEERS_NEWEST_OPSET < example.opset:
        model = copy.deepcopy(model)
        model.opset_import[0].version = PEERS_NEWEST_OPSET
    feeds = [feed for feed, _ in done]
    theirs = soundness.peer_runs(model, feeds) if suits_the_peer(example) else []
    fault = soundness.escape(bounds, theirs)
    return fault and f"in ONNX Runtime, {fault}"


def check_hulls(runner, rng, example, boxes, max_blocks=0):
    model = example.model(boxes)
    report = soundness.analyse(runner, model, boxes, max_blocks)
    done, bounds = run_points(runner, rng, example, boxes), soundness.hulls(report)
    fault = soundness.escape(bounds, done)
    if not fault and soundness.is_safe(report):
        fault = soundness.spoilt(done, done[0][1])
    fault = fault or peer_fault(example, model, bounds, done)
    assert not fault, f"{fault}\n{soundness.describe(model, boxes)}"
    return report, done


@pytest.mark.parametrize("op", OPERATORS)
def test_no_point_is_outside_the_range_of_a_result(runner, op):
    for rng, dtype, draw_ends in trials(op, "hulls"):
        example = draw_example(runner, rng, op, dtype)
        boxes = draw_inputs(rng, example, draw_ends, split=False)
        check_hulls(runner, rng, example, boxes, rng.choice([0, 0, 0, 4]))


@pytest.mark.parametrize("op", sorted({*OPERATORS} - {*SELECTIONS, "If", "Loop"}))
def test_no_element_is_outside_the_range_of_its_block(runner, op):
    for rng, dtype, draw_ends in trials(op, "blocks"):
        example = draw_example(runner, rng, op, dtype, soundness.NEWEST_OPSET)
        assert example, "no example has the operator's newest form"
        boxes = draw_inputs(rng, example, draw_ends, split=True)
        model = example.model(boxes)
        bounds = soundness.query(runner, model, boxes)
        done = run_points(runner, rng, example, boxes)
        fault = soundness.escape(bounds, done) or peer_fault(example, model, bounds, done)
        assert not fault, f"{fault}\n{soundness.describe(model, boxes)}"


def tame_ends(op):
    floats = (1.5, 3) if op == "Acosh" else (0.25, 0.75)
    return lambda rng, dtype: {"f": floats, "b": (False, True)}.get(dtype.kind, (1, 3))


# No range is harmless for MeanVarianceNormalization: in ONNX Runtime a flat input gives 0 / 0.
@pytest.mark.parametrize("op", sorted({*OPERATORS} - {"MeanVarianceNormalization"}))
def test_harmless_inputs_are_proved_safe_with_bounds_near_the_values(runner, op):
    for rng, _, _ in list(trials(op, "tame"))[::3]:
        example = draw_example(runner, rng, op)
        boxes = draw_inputs(rng, example, tame_ends(op), split=False)
        if any(it.name == "ignore_index" for it in example.node.attribute):
            # If every target may be the one to ignore, a mean loss may truly be 0 / 0.
            boxes = {name: box for name, box in boxes.items() if not example.is_index(name)}
        report, done = check_hulls(runner, rng, example, boxes)
        if soundness.spoilt(done, done[0][1]):
            continue  # The example's weights or attributes do the harm.
        problems = [finding.reason for finding in report.findings]
        for name, (lo, hi, _) in soundness.hulls(report).items():
            values = [outputs[name].astype(float) for _, outputs in done if name in outputs]
            seen = max((np.abs(it).max(initial=1) for it in values), default=np.inf)
            if lo <= hi and max(-lo, hi) > 1000 * seen:
                problems.append(f"{name} reaches {seen}, but has the bounds {lo} to {hi}")
        where = soundness.describe(example.model(boxes), boxes)
        assert soundness.is_safe(report) and not problems, f"{problems}\n{where}"
