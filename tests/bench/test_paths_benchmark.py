"""The networks, the costs and the reports of `./dev bench --only paths`."""

import itertools
import json
import math
import re
from collections import Counter

import cotengra
import pytest

from benchmark.paths import networks, peer, report, section
from benchmark.paths.contest import Contest, Found, Row, plan_with_einloom
from benchmark.paths.cost import Cost, Plan, cost_of
from benchmark.paths.networks import Network
from package_support import PACKAGES

EINLOOM = PACKAGES.parents[2] / "bin/einloom"
RING = Network(["ab", "bc", "cd", "da"], {"a": 2, "b": 3, "c": 5, "d": 7})
HALVES = [(0, 1), (0, 1), (0, 1)]


def holders(network):
    return Counter(Counter("".join(network.inputs)).values())


class ReadyWorker:
    """Answers every search with one plan, and notes the times that it was given."""

    def __init__(self, plan):
        self.plan, self.seconds = plan, []

    def stream(self, _function, _search, _network, seconds, _size):
        self.seconds.append(seconds)
        yield self.plan, seconds


@pytest.mark.parametrize("name", networks.SEARCHED)
def test_a_network_is_repeatable_and_closed(name):
    network = networks.SEARCHED[name]()
    assert network == networks.SEARCHED[name]()
    assert min(holders(network)) >= 2 or name.startswith("model_count")
    assert all(len(set(labels)) == len(labels) > 0 for labels in network.inputs)


def test_a_regular_graph_has_no_double_edge():
    network = networks.regular(5, 20, range(2, 5))
    assert [len(labels) for labels in network.inputs] == [5] * 20
    assert all(len(set(a) & set(b)) < 2 for a, b in itertools.combinations(network.inputs, 2))
    assert set(network.sizes.values()) == {2, 3, 4}


def test_the_other_kinds_have_their_structure():
    assert networks.lattice([3], 4).job() == {"expr": "a,ab,b->", "shapes": [[4], [4, 4], [4]]}
    assert holders(networks.lattice([3, 3, 3], 2)) == {2: 54}
    assert holders(networks.star(10, 2)) == {10: 1, 2: 10}
    assert max(holders(networks.model_count(20, 40, 10))) > 2
    # Each of the 53 qubits has one wire fewer than it has gates.
    circuit = networks.circuit(8)
    assert holders(circuit) == {2: 2 * len(circuit.inputs) - 53}


@pytest.mark.parametrize(
    ("blocks", "multiply_adds", "intermediates", "slices"),
    [
        ({}, 30 + 70 + 10, 10 + 10, 1),
        ({"a": 1}, 30 + 70 + 10, 5 + 5, 2),
        ({"d": 1}, 30 + 70 + 7 * 10, 10 + 10, 7),  # The first step is done once.
        ({"b": 2, "c": 2}, 30 + 2 * 70 + 2 * 10, 4 + 4, 6),  # The last blocks are short.
    ],
)
def test_costs_of_a_ring(blocks, multiply_adds, intermediates, slices):
    peak = (6 + 15 + 35 + 14) + 1 + intermediates
    assert cost_of(RING, Plan(HALVES, blocks)) == Cost(multiply_adds, peak, slices)


def test_a_label_of_many_operands_costs_what_cotengra_says():
    network = networks.model_count(20, 40, 10)
    tree = cotengra.array_contract_tree(network.inputs, (), network.sizes, optimize="greedy")
    assert cost_of(network, Plan(tree.get_path())).multiply_adds == tree.contraction_cost()


@pytest.mark.parametrize(
    "plan",
    [
        Plan(HALVES[1:]),
        Plan([(0, 0), *HALVES[1:]]),
        Plan([*HALVES[1:], (0, 2)]),
        Plan(HALVES, {"z": 1}),
    ],
)
def test_a_false_plan_has_no_cost(plan):
    with pytest.raises(ValueError, match=r"can't|not a pair"):
        cost_of(RING, plan)


def test_calls_of_compiled_code_are_seen():
    assert "math" in peer.native_calls(lambda: math.sqrt(2))
    assert "math" not in peer.native_calls(lambda: 2**0.5)


def test_the_cheapest_search_counts_unless_einloom_took_longer():
    theirs = {"a": Found(Cost(900, 1, 1), 9), "b": Found(Cost(300, 1, 1), 2), "c": None}
    assert Row("x", 4, Found(Cost(100, 1, 1), 1)).ratio(theirs) == pytest.approx(3)
    assert Row("x", 4, Found(Cost(100, 1, 1), 3)).ratio(theirs) is None


def test_cotengra_gets_the_time_of_the_whole_command():
    worker = ReadyWorker(Plan(HALVES))
    row = Contest(EINLOOM, worker).unsliced("ring", RING, 1e-6, 1000)
    assert worker.seconds == [row.ours.seconds] * 4 + [1000]
    ratio = f"{110 / row.ours.cost.multiply_adds:.2f}"
    assert report.unsliced([row], 1, 10).endswith(f"| {ratio} |  | {ratio} |\n")


def test_einloom_is_held_to_the_peak_of_cotengra():
    network = networks.lattice([5, 5], 4)
    tree = cotengra.array_contract_tree(network.inputs, (), network.sizes, optimize="greedy")
    tree.slice_(target_size=4**3, seed=0)
    plan = Plan(tree.get_path(), dict.fromkeys(tree.sliced_inds, 1))
    row = Contest(EINLOOM, ReadyWorker(plan)).sliced("grid", network, 0.05, 4**3)
    assert row.ours.cost.slices > 1
    assert row.ours.cost.peak_elements <= cost_of(network, plan).peak_elements
    assert f"| {row.ours.cost.slices:,} | {tree.nslices:,} |" in report.sliced([row], 5)


def test_a_refusal_is_reported(capsys):
    assert plan_with_einloom(EINLOOM, "ring", RING, "--memory-limit=8") is None
    assert "memory limit" in capsys.readouterr().err


def test_cotengra_is_left_out_without_its_accelerators(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(networks.SEARCHED, "regular3_240", lambda: RING)
    names = section.find_names(re.compile("regular3_240"))
    assert section.compare(names, {"cotengra": "0.8"}, EINLOOM, section.Times(0.01), tmp_path)
    assert "it needs cotengrust" in capsys.readouterr().err
    raw = json.loads((tmp_path / "paths.json").read_text())
    assert [(row["name"], row["theirs"]) for row in raw["unsliced"]] == [("regular3_240", {})]
    assert raw["sliced"] == []
    assert "| regular3_240 | 4 |" in (tmp_path / "paths.md").read_text(encoding="utf-8")
