"""The one line that switches PySCF, quimb and threadpoolctl, each time in a new Python."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"

pytestmark = pytest.mark.usefixtures("package_environment")


def run(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def printed(*parts):
    return run("-c", "\n".join(map(dedent, parts))).split()


def both_orders(library):
    orders = [f"import {library}, einloom", f"import einloom, {library}"]
    return pytest.mark.parametrize("imports", orders)


def test_importing_einloom_imports_none_of_them():
    script = """
        import sys, einloom
        theirs = {"autoray", "cotengra", "opt_einsum", "pyscf", "quimb", "threadpoolctl"}
        print(*theirs & set(sys.modules))
    """
    assert printed(script) == []


def test_a_library_that_is_imported_later_keeps_its_own_loader():
    script = """
        import einloom
        from importlib import resources, util
        print(util.find_spec("cotengra").loader.is_package("cotengra"))
        import cotengra
        print(type(cotengra.__loader__).__name__, cotengra.__spec__.loader is cotengra.__loader__)
        print((resources.files("cotengra") / "__init__.py").is_file())
    """
    assert printed(script) == ["True", "SourceFileLoader", "True", "True"]


def test_the_example_of_ccsd():
    assert "The correlation energy is -0.2133" in run(EXAMPLES / "pyscf_ccsd.py")


def test_pyscf_is_patched_and_restored_in_solvers_imported_before_and_after():
    script = """
        import einloom
        from pyscf import lib
        from pyscf.cc import gintermediates as before
        theirs = lib.einsum
        def show():
            names = {theirs: "theirs", einloom.einsum: "ours"}
            print(*{names[module.einsum] for module in (lib, lib.numpy_helper, before, after)})
        with einloom.patch_pyscf() as patch:
            from pyscf.gw import rpa as after
            show()
            einloom.patch_pyscf().undo()
            show()
        show()
        einloom.patch_pyscf()
        patch.undo()
        show()
    """
    assert printed(script) == ["ours", "ours", "theirs", "ours"]


@pytest.mark.parametrize(
    "energy",
    [
        "cc.GCCSD(water.GHF().run(conv_tol=1e-12)).run().e_corr",
        "cc.UCCSD(water.UHF().run(conv_tol=1e-12)).run().ccsd_t()",
        "adc.ADC(water.RHF().run(conv_tol=1e-12)).kernel(nroots=1)[0][0]",
    ],
)
def test_a_solver_of_pyscf_calls_einloom_and_gets_the_same_energy(energy):
    script = f"""
        import einloom
        from unittest.mock import Mock
        from pyscf import adc, cc, gto
        water = gto.M(atom="O 0 0 0; H 0 -0.757 0.587; H 0 0.757 0.587", basis="sto-3g", verbose=0)
        print({energy})
        einloom.einsum = Mock(wraps=einloom.einsum)
        einloom.patch_pyscf()
        print({energy}, einloom.einsum.call_count)
    """
    theirs, ours, calls = map(float, printed(script)[-3:])
    assert ours == pytest.approx(theirs, abs=1e-7)
    assert calls > 20


@both_orders("quimb.tensor")
def test_quimb_and_cotengra_follow_our_path_by_name(imports):
    script = """
        import cotengra, numpy
        network = quimb.tensor.TN2D_rand(4, 4, 3, seed=0)
        expected = network.contract(optimize="greedy")
        for backend in ("numpy", "einloom"):
            print(numpy.isclose(network.contract(optimize="einloom", backend=backend), expected))
        ours = network.contraction_cost(optimize=einloom.path_optimizer())
        print(network.contraction_cost(optimize="einloom") == ours)
        tree = cotengra.einsum_tree("ij,jk,k", (9, 9), (9, 9), (9,), optimize="einloom")
        print(tree.contraction_cost())
    """
    assert printed(imports, script) == ["True", "True", "True", "162"]


@both_orders("opt_einsum")
def test_opt_einsum_follows_our_path_by_name(imports):
    script = """
        shapes = (9, 9), (9, 9), (9,)
        path, _ = opt_einsum.contract_path("ij,jk,k", *shapes, shapes=True, optimize="einloom")
        print(*sorted(path[0]))
    """
    assert printed(imports, script) == ["1", "2"]


@both_orders("threadpoolctl")
def test_threadpoolctl_sees_limits_and_restores_our_threads(imports):
    script = """
        def show():
            [ours] = (it for it in threadpoolctl.threadpool_info() if it["user_api"] == "einloom")
            assert ours["version"] == einloom.__version__
            print(ours["num_threads"], einloom.get_num_threads())
        show()
        for user_api in (None, "einloom", "blas"):
            with threadpoolctl.threadpool_limits(1, user_api):
                show()
            show()
    """
    found = printed(imports, script)
    usual, one = [found[0]] * 2, ["1"] * 2
    assert found == usual + one + usual + one + usual + usual + usual


@pytest.mark.parametrize("first_call", ["before", "after"])
def test_a_limit_that_has_ended_leaves_a_forked_child_as_it_would_be(first_call):
    script = f"""
        import os, einloom, threadpoolctl
        if {first_call == "before"}:
            einloom.get_num_threads()
        for limit in (1, 1000):
            with threadpoolctl.threadpool_limits(limit, "einloom"):
                pass
        if os.fork() == 0:
            print(einloom.get_num_threads(), flush=True)
            os._exit(0)
        os.wait()
        print(einloom.get_num_threads())
    """
    child, parent = printed(script)
    assert child == ("1" if first_call == "before" else parent)
