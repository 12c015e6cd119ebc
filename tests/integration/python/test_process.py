"""The package among threads, forks, signals and other libraries."""

import os
import subprocess
import sys
import textwrap

import pytest

CORES = len(os.sched_getaffinity(0))
PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import einloom
a = np.arange(300.0 * 300).reshape(300, 300) % 7
def endless():
    einloom.einsum("i,i", *[np.broadcast_to(1.0, 2**55)] * 2, memory_limit="none")
"""


@pytest.fixture
def python(package_environment, tmp_path, monkeypatch):
    monkeypatch.delenv("EINLOOM_TEST_MACHINE", raising=False)  # These are about the real cores.

    def run(code, prelude=PRELUDE, **environment):
        done = subprocess.run(
            [sys.executable, "-c", prelude + textwrap.dedent(code)],
            env=os.environ | {"EINLOOM_STORE": str(tmp_path / "store.db")} | environment,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


def test_ctrl_c_stops_a_contraction_while_other_threads_run(python):
    code = """
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        endless()
    except KeyboardInterrupt:
        print(einloom.einsum("i->", np.ones(3)))
    """
    assert python(code) == "3.0"


def test_python_exits_while_a_daemon_thread_contracts(python):
    code = """
    def work():
        while True:
            einloom.einsum("ij,jk", a[:9, :9], a[:9, :9])
    for target in (work, work, endless):
        threading.Thread(target=target, daemon=True).start()
    time.sleep(0.2)
    print("done")
    """
    assert python(code) == "done"


def test_python_exits_while_a_kernel_is_being_compiled(python):
    code = """
    x = np.ones((4001, 2, 2))
    tasks = len(os.listdir("/proc/self/task"))
    for _ in range(20000):
        einloom.einsum("bij,bjk->bik", x, x)
        if len(os.listdir("/proc/self/task")) > tasks:
            break
    print("done")
    """
    assert python(code, OMP_NUM_THREADS="1") == "done"


def test_threads_share_the_engine(python):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    def check(n):
        return (einloom.einsum("ij,jk,k", a[:n], a, a[0]) == a[:n] @ a @ a[0]).all()
    print(all(ThreadPoolExecutor(8).map(check, [*range(280, 300)] * 10)))
    """
    assert python(code) == "True"


def test_children_that_are_forked_at_any_moment_compute_and_store(python):
    code = """
    import itertools, sqlite3, warnings
    warnings.simplefilter("error", RuntimeWarning)
    def busy():
        for n in itertools.cycle(range(100, 300)):
            einloom.einsum("ij,jk,kl,l,l,l,l", a[:n], a, a, *a[:4])
    einloom.einsum("ij,jk", a, a)
    threading.Thread(target=busy, daemon=True).start()
    plan = einloom.plan("ij,jk", a, a.shape, constants=[0])
    expected = a @ a
    for n in range(1, 41):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            right = einloom.get_num_threads() == 1
            einloom.set_num_threads(1 + n % 2)
            einloom.einsum("i,i,i,i,i,j,j->", *[np.ones(1 + n % 8)] * 5, *[np.ones(1 + n // 8)] * 2)
            os._exit(0 if right and (plan(a) == expected).all() else 1)
        assert os.waitpid(child, 0)[1] == 0
    store = sqlite3.connect(os.environ["EINLOOM_STORE"])
    print(*store.execute("PRAGMA integrity_check").fetchone())
    print(sum("i,i,i,i,i" in line for line in store.iterdump()))
    """
    assert python(code).split() == ["ok", "40"]


def test_the_number_of_threads_follows_the_environment_and_the_caller(python):
    code = """
    print(einloom.get_num_threads())
    before = len(os.listdir("/proc/self/task"))
    einloom.einsum("ij,jk", a, a)
    print(len(os.listdir("/proc/self/task")) - before)
    einloom.set_num_threads(2)
    print(einloom.get_num_threads())
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    einloom.einsum("ij,jk", a, a)
    print(einloom.get_num_threads(), len(os.listdir("/proc/self/task")) - before)
    """
    assert python(code, OMP_NUM_THREADS="1,4").split() == ["1", "0", str(min(2, CORES)), "1", "0"]


needs_two_cores = pytest.mark.skipif(CORES < 2, reason="one core can't be narrowed")
PINNING = """
everywhere = os.sched_getaffinity(0)
def pinned():
    os.sched_setaffinity(0, {min(everywhere)})
    einloom.einsum("ij,jk", a, a)
    assert einloom.get_num_threads() == 1
def workers_cores():
    "Of the threads that a long product starts."
    before = {*os.listdir("/proc/self/task")}
    large = np.ones((1000, 1000))
    for _ in range(100):
        einloom.einsum("ij,jk", large, large)
        found = [os.sched_getaffinity(int(it)) for it in {*os.listdir("/proc/self/task")} - before]
        if everywhere in found:
            return everywhere
"""


@needs_two_cores
@pytest.mark.parametrize(
    "first",
    [
        "from concurrent.futures import ThreadPoolExecutor as Pool; Pool().submit(pinned).result()",
        "pinned(); os.sched_setaffinity(0, everywhere)",
    ],
)
def test_a_first_call_from_a_pinned_thread_caps_no_other(python, first):
    code = f"{first}\nprint(workers_cores() == everywhere, einloom.get_num_threads())"
    usual = python("print(einloom.get_num_threads())")
    assert python(code, prelude=PRELUDE + PINNING) == f"{usual != '1'} {usual}"


@pytest.mark.parametrize(
    "change",
    [
        "os.sched_setaffinity(0, everywhere)",
        "einloom.set_num_threads(1)",
        "einloom.set_num_threads(2); einloom.set_num_threads(None)",
    ],
)
def test_domains_in_memory_outlast_a_change_of_threads(python, tmp_path, change):
    description = tmp_path / "mine.py"
    description.write_text('from air import CREATE_DOMAIN\nCREATE_DOMAIN("mine", 40)\n')
    code = f"""
    pinned()
    before = repr(einloom.register_domain({str(description)!r}))
    {change}
    print(repr(einloom.domain("mine")) == before)
    """
    no_store = dict.fromkeys(["HOME", "XDG_DATA_HOME", "EINLOOM_STORE"], "")
    assert python(code, prelude=PRELUDE + PINNING, **no_store) == "True"


@needs_two_cores
def test_openmp_s_binding_is_no_limit_but_the_program_s_own_is(python):
    code = """
    import ctypes
    ctypes.CDLL("libgomp.so.1")
    bound = os.sched_getaffinity(0)
    print(len(bound), workers_cores() == everywhere, einloom.get_num_threads())
    assert os.sched_getaffinity(0) == bound
    """
    settings = {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}
    usual = python("print(einloom.get_num_threads())")
    assert python(code, prelude=PRELUDE + PINNING, **settings) == f"1 {usual != '1'} {usual}"
    code = """
    import ctypes
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    ctypes.CDLL("libgomp.so.1")
    print(einloom.get_num_threads())
    """
    assert python(code, **settings) == "1"


def test_pooled_memory_can_be_released(python):
    code = """
    einloom.einsum("i,j", np.ones(1000), np.ones(1000))
    print(einloom.release_memory() >= 8e6, einloom.release_memory())
    """
    assert python(code) == "True 0"


def test_a_store_that_cannot_be_written_is_a_warning(python):
    code = """
    import warnings
    with warnings.catch_warnings(record=True) as caught:
        result = einloom.einsum("i,i,i,i,i,i,i", *[np.ones(2)] * 7)
        print(result, "in memory" in str(caught[0].message))
    """
    assert python(code, EINLOOM_STORE="/dev/null/store.db") == "2.0 True"


def test_only_connect_imports_grpc(python):
    code = """
    einloom.einsum("ij,jk", a, a)
    print("google.protobuf" in sys.modules)
    einloom.plan("ij,jk", a, a)(a, a)
    print("grpc" in sys.modules, "libgrpc" in open("/proc/self/maps").read())
    einloom.connect("unix:/nowhere")
    print("grpc" in sys.modules)
    """
    assert python(code).split() == ["False", "False", "False", "True"]


@pytest.mark.parametrize(
    "order",
    [
        "einloom, onnx, onnxruntime, grpc, grpc_tools.protoc",
        "grpc_tools.protoc, grpc, onnxruntime, onnx, einloom",
    ],
)
def test_it_is_imported_beside_other_users_of_protobuf(python, order):
    code = """
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    model, x = onnx.parser.parse_model(text).SerializeToString(), {"x": numpy.ones(1, "f4")}
    [theirs] = onnxruntime.InferenceSession(model).run(None, x)
    print(*einloom.load_model(model).run(x)["y"], *theirs)
    """
    assert python(code, prelude=f"import {order}, numpy\n") == "-1.0 -1.0"
