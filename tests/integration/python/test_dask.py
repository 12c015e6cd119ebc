"""einloom.dask, on clusters of real processes."""

import os
import signal
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from distributed import WorkerPlugin
from numpy.testing import assert_allclose, assert_array_equal
from slicing_support import lattice, local_cluster, ring

import einloom
import einloom.dask
from gradient_support import SEMIRINGS, assert_close, cycle, reference

pytestmark = pytest.mark.usefixtures("package_environment")

RANGES = 24


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with local_cluster(2, tmp_path_factory.mktemp("pair")) as client:
        yield client


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    with local_cluster(1, tmp_path_factory.mktemp("single")) as client:
        yield client


@pytest.fixture
def watch(tmp_path):
    """Has the workers log each result that they come to hold, as (process, kind, how)."""
    log, clients = tmp_path / "log", []

    class Watcher(WorkerPlugin):
        def __init__(self, dies_after):
            self.dies_after = dies_after
            self.is_victim = False

        def transition(self, key, start, finish, **details):
            kind = key[0].partition("-")[0].removeprefix("einloom_")
            if finish == "memory":
                with log.open("a") as file:
                    file.write(f"{os.getpid()} {kind} {start}\n")
            # The victim is the worker that was first given the operands.
            if (kind, start, finish) == ("operands", "executing", "memory"):
                self.is_victim = log.read_text().count("operands executing") == 1
            if self.is_victim and (kind, finish) == ("range", "memory"):
                self.dies_after -= 1
                if self.dies_after == 0:
                    with log.open("a") as file:
                        file.write(f"{os.getpid()} death signal\n")
                    os.kill(os.getpid(), signal.SIGKILL)

    def start(client, dies_after=-1):
        client.register_plugin(Watcher(dies_after), name="watcher")
        clients.append((client, len(client.nthreads())))
        return lambda: [tuple(line.split()) for line in log.read_text().splitlines()]

    yield start
    for client, workers in clients:
        client.wait_for_workers(workers, timeout=60)
        client.unregister_worker_plugin("watcher")


def sliced_lattice(dtype=float, constants=()):
    expr, operands = lattice(4, 3, open_legs=2)
    operands = [it.astype(dtype) for it in operands]
    path = einloom.plan(expr, *operands, constants=constants).path
    sliced = [expr[-1], "f", "i", "l"]
    plan = einloom.plan(expr, *operands, constants=constants, optimize=path, sliced=sliced)
    assert plan.slices == 81
    return plan, [it for i, it in enumerate(operands) if i not in constants]


@pytest.mark.parametrize("constants", [(), range(4), range(16)])
def test_the_answer_is_that_of_one_process(pair, constants):
    plan, operands = sliced_lattice(constants=constants)
    for ranges in (1, 7, 256):
        result = einloom.dask.contract(pair, plan, *operands, ranges=ranges)
        assert_allclose(result, plan(*operands), rtol=1e-12, strict=True)
        assert result.flags.writeable


def test_the_bits_are_those_of_a_fixed_tree_with_any_workers(single, pair):
    plan, operands = sliced_lattice("f4")
    a, b, c, d, e = (
        plan(*operands, slices=range(81 * i // 5, 81 * (i + 1) // 5)) for i in range(5)
    )
    assert_array_equal(einloom.dask.contract(pair, plan, *operands, ranges=5), a + b + (c + d) + e)
    one, two = (einloom.dask.contract(client, plan, *operands) for client in (single, pair))
    assert one.tobytes() == two.tobytes()


def test_each_worker_gets_the_operands_once_and_the_cluster_adds(pair, watch):
    plan, operands = sliced_lattice()
    events = watch(pair)
    einloom.dask.contract(pair, plan, *operands, ranges=81)
    holders = [process for process, kind, _ in events() if kind == "operands"]
    assert len(holders) == len(set(holders)) == 2
    ran = [kind for _, kind, how in events() if how == "executing"]
    assert [ran.count(kind) for kind in ("operands", "range", "sum")] == [1, 81, 80]


def test_as_many_ranges_as_workers_go_one_to_each(pair, watch):
    plan, operands = sliced_lattice()
    events = watch(pair)
    einloom.dask.contract(pair, plan, *operands, ranges=2)
    assert len({process for process, *rest in events() if rest == ["range", "executing"]}) == 2


def test_the_operands_leave_the_client_once(pair, monkeypatch):
    w, sent = np.ones((1000, 2000)), []
    plan = einloom.plan("ij->", w.shape, optimize=[(0,)], sliced=["i"])
    send = pair._send_to_scheduler
    monkeypatch.setattr(pair, "_send_to_scheduler", lambda it: (sent.append(it), send(it)))
    assert einloom.dask.contract(pair, plan, w, ranges=RANGES) == w.size
    [graph] = [it["expr_ser"] for it in sent if it["op"] == "update-graph"]
    assert w.nbytes < sum(memoryview(frame).nbytes for frame in graph.frames) < 1.1 * w.nbytes


@pytest.mark.parametrize(
    ("cluster", "ranges"), [("pair", RANGES), ("single", RANGES), ("single", 2)]
)
def test_a_worker_killed_midway_changes_no_bit(request, watch, cluster, ranges):
    """A single worker takes the only copy of the operands with it, and is then restarted."""
    client = request.getfixturevalue(cluster)
    plan, operands = sliced_lattice("f4")
    expected = einloom.dask.contract(client, plan, *operands, ranges=ranges)
    events = watch(client, dies_after=min(2, ranges - 1))
    result = einloom.dask.contract(client, plan, *operands, ranges=ranges)
    assert result.tobytes() == expected.tobytes()
    assert_allclose(result, plan(*operands), rtol=1e-4)
    ran = [kind for _, kind, how in events() if how != "flight"]
    death = ran.index("death")
    assert "range" in ran[:death]
    assert "range" in ran[death:]


@pytest.mark.parametrize("scale", [1e30, 1e-30])
@pytest.mark.parametrize("constants", [(), range(2, 39)])
def test_an_exponent_is_kept_apart(pair, scale, constants):
    expr, operands, logarithm = ring(40, scale)
    path = einloom.plan(expr, *operands, constants=constants).path
    plan = einloom.plan(expr, *operands, constants=constants, optimize=path, sliced=[*"abc"])
    given = [it for i, it in enumerate(operands) if i not in constants]
    mantissa, exponent = einloom.dask.contract(pair, plan, *given, separate_exponent=True)
    assert 0.5 <= mantissa < 1
    assert np.log2(mantissa) + exponent == pytest.approx(logarithm, abs=1e-9)


@pytest.mark.parametrize("unit", [1, 1j])
def test_zeros_don_t_drown_a_tiny_sum(pair, unit):
    x = np.array([1, 1, 0, 2.0**-900])
    y = np.array([1, -1, 0, 2.0**-900]) * unit
    plan = einloom.plan("i,i", x, y, optimize=[(0, 1)], sliced=["i"])
    assert einloom.dask.contract(pair, plan, x, y, separate_exponent=True) == (unit / 2, -1799)


@pytest.mark.parametrize(
    ("dtype", "values", "total"),
    [
        (np.float16, [60000, 60000, 1, 2048, -60000, -60000, -2048, 0], 1),
        (ml_dtypes.bfloat16, [256, 1, -256, 0], 1),
        (np.int8, [100, 100, 100], 44),
        (bool, [False, True, True], True),
    ],
)
def test_partial_sums_are_rounded_only_at_the_end(pair, dtype, values, total):
    x = np.array(values, dtype)
    plan = einloom.plan("i->", x.shape, optimize=[(0,)], sliced=["i"])
    for ranges in (2, 8):
        result = einloom.dask.contract(pair, plan, x, ranges=ranges)
        assert (result, result.dtype) == (total, x.dtype)


def test_a_daemon_s_plan_runs_on_the_cluster_too(pair, daemon):
    a, x = np.arange(9.0).reshape(3, 3), np.arange(3.0)
    with einloom.connect(daemon.address) as api:
        plan = api.plan("ij,jk,k", a, a, x, constants=[0, 1], optimize=[(0, 1)] * 2, sliced=["k"])
        assert_array_equal(einloom.dask.contract(pair, plan, api.upload(x)), a @ a @ x)


def test_a_task_has_its_own_threads_whatever_the_worker_s_default(single):
    def threads_of_tasks():
        einloom.set_num_threads(64)
        return [einloom.dask._engine(threads).threads() for threads in (1, 2)]

    assert [*single.run(threads_of_tasks).values()] == [[1, min(2, len(os.sched_getaffinity(0)))]]


def test_errors_name_their_cause(pair):
    x = np.arange(4)
    plan = einloom.plan("i->", x.shape)
    with pytest.raises(ValueError, match="ranges is 0"):
        einloom.dask.contract(pair, plan, x, ranges=0)
    with pytest.raises(ValueError, match="operand 0 has shape"):
        einloom.dask.contract(pair, plan, x[1:])
    with pytest.raises(TypeError, match="not dict"):
        einloom.dask.contract(pair, plan.export(), x)
    with pytest.raises(ValueError, match="is for floats"):
        einloom.dask.contract(pair, plan, x, separate_exponent=True)
    assert einloom.dask.contract(pair, plan, x) == 6


def test_dask_is_imported_only_on_demand():
    script = "import sys, einloom; assert 'dask' not in sys.modules; sys.modules['dask'] = None\n"
    done = subprocess.run(
        [sys.executable, "-c", script + "import einloom.dask"], capture_output=True, text=True
    )
    assert "pip install 'einloom[dask]'" in done.stderr


@pytest.mark.parametrize("semiring", SEMIRINGS)
@pytest.mark.parametrize("ranges", [1, 5, 256])
def test_values_and_gradients_in_each_semiring(pair, semiring, ranges):
    expr, operands, cotangent, path = cycle()
    options = {"optimize": path, "sliced": {"a": 1, "c": 2}, "semiring": semiring}
    plan = einloom.plan(expr, *operands, constants=[1], **options)
    given = [operands[0], *operands[2:]]
    value, each = reference(expr, operands, cotangent, semiring)
    assert_allclose(einloom.dask.contract(pair, plan, *given, ranges=ranges), value)
    got = einloom.dask.value_and_grad(
        pair, plan, *given, wrt=[2, 0], cotangent=cotangent, ranges=ranges
    )
    assert_close(got, (value, [each[3], each[0]]))


def test_ranges_that_tie_give_one_assignment(pair):
    options = {"optimize": [(0, 1), (0, 1)], "sliced": ["a", "b"], "semiring": "max-plus"}
    operands = [1 - np.eye(3)] * 3
    plan = einloom.plan("ab,bc,ca->", *operands, **options)
    assert_close(einloom.dask.value_and_grad(pair, plan, *operands), plan.value_and_grad(*operands))


@pytest.mark.parametrize("semiring", ["plus-times", "log"])
def test_gradients_have_their_operands_types_and_the_cotangent_is_checked(pair, semiring):
    expr, operands, _, path = cycle("f2")
    plan = einloom.plan(expr, *operands, optimize=path, sliced=["c"], semiring=semiring)
    value, each = einloom.dask.value_and_grad(pair, plan, *operands)
    assert {it.dtype.name for it in (value, *each)} == {"float16"}
    assert_close((value, each), reference(expr, operands, None, semiring), 1e-3)
    for cotangent, words in [(np.ones(2), "has shape"), (np.ones((3, 2), complex), "is complex")]:
        with pytest.raises(ValueError, match=f"the cotangent {words}"):
            einloom.dask.value_and_grad(pair, plan, *operands, cotangent=cotangent)
