"""Installs einloom as a user would, far from the checkout. `./dev test-wheel` runs these."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from environments import ROOT, Bullseye, Environment

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())

# Those of the libraries that manylinux promises which are not for graphics.
SYSTEM_LIBRARY = re.compile(
    r"(ld-linux[\w-]*|lib(anl|atomic|c|dl|gcc_s|m|mvec|nsl|pthread|resolv|rt|stdc\+\+|util|z))\.so.*"
)

CONTRACT = "print(api.einsum('ij,jk->ik', [[1.0, 2.0]], [[3.0], [4.0]])[0, 0])"

# Code for 16-bit floats calls the most routines of the system's libraries.
RUN_A_MODEL = """
import einloom, numpy, onnx.parser
text = '<ir_version: 9, opset_import: ["" : 19]> g (float16[3] x) => (float16[3] y) { y = Sqrt(x) }'
onnx.save(onnx.parser.parse_model(text), "m.onnx")
print(einloom.load_model("m.onnx").run({"x": numpy.float16([0.25, 1, 4])})["y"])
"""


@pytest.fixture(scope="module")
def wheel():
    (path,) = (ROOT / "dist").glob("einloom-*-cp311-abi3-manylinux_2_28_*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("wheel"), wheel, "onnx", "grpcio-tools")


def test_the_readme_example_runs(installed):
    installed.check_readme()


@pytest.mark.parametrize("program", ["einloom", "einloomd"])
def test_a_program_has_the_version_of_the_wheel(installed, program):
    (metadata,) = installed.site.glob("einloom-*.dist-info")
    assert metadata.stem.removeprefix("einloom-") in installed.run(program, "--version")


def test_a_shipped_domain_registers_with_no_python_on_the_path(installed, monkeypatch):
    monkeypatch.setitem(installed.variables, "PATH", str(installed.folder))
    description = installed.site / "einloom/share/einloom/domains/nn.py"
    installed.run("einloom", "domain", "register", description)
    assert installed.run("einloom", "domain", "list").startswith("nn (id ")


def test_the_package_calls_the_installed_daemon(installed):
    with installed.daemon() as address:
        script = f"import einloom; api = einloom.connect('{address}'); {CONTRACT}"
        assert installed.run("python", "-c", script) == "11.0\n"


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the floors are for the oldest Python")
def test_it_works_with_the_oldest_dependencies_that_it_allows(wheel, tmp_path):
    floors = PROJECT["project"]["dependencies"]
    assert all(">=" in floor for floor in floors)
    [torch] = [it for it in PROJECT["dependency-groups"]["peers"] if it.startswith("torch==")]
    oldest = Environment(tmp_path, wheel, torch, *(it.replace(">=", "==") for it in floors))
    oldest.check_readme()
    script = Path(__file__).with_name("at_the_floors.py")
    description = oldest.site / "einloom/share/einloom/domains/nn.py"
    with oldest.daemon() as address:
        assert oldest.run("python", script, address, description) == "done\n"


@pytest.mark.parametrize("order", [1, -1])
def test_it_imports_beside_other_builds_of_protobuf(installed, order):
    modules = ", ".join(["onnx", "grpc", "grpc_tools.protoc", "einloom as api"][::order])
    script = f"import air, {modules}; {CONTRACT}; print(onnx.ModelProto(ir_version=9).ir_version)"
    assert installed.run("python", "-c", script) == "11.0\n9\n"


@pytest.mark.parametrize("binary", ["_native.abi3.so", "bin/einloom", "bin/einloomd"])
def test_only_manylinux_libraries_come_from_outside(installed, binary):
    listing = subprocess.check_output(
        ["ldd", installed.site / "einloom" / binary], env=installed.variables, text=True
    )
    assert "not found" not in listing
    libraries = [Path(path) for path in re.findall(r"(/.*) \(0x", listing)]
    outside = [path.name for path in libraries if not path.resolve().is_relative_to(installed.site)]
    assert "libc.so.6" in outside
    assert [name for name in outside if not SYSTEM_LIBRARY.fullmatch(name)] == []


def test_it_holds_one_engine_with_licences_and_nothing_to_build_with(installed):
    (metadata,) = installed.site.glob("einloom-*.dist-info")
    record = (metadata / "RECORD").read_text().splitlines()
    names = [Path(line.partition(",")[0]).name for line in record]
    assert [name for name in names if re.match(r"libeinloom[.-]", name)] == ["libeinloom.so"]
    assert [name for name in names if name.endswith((".a", ".h", ".cmake"))] == []
    licences = metadata / "licenses/third-party"
    versions = dict(line.split()[:2] for line in (licences / "packages.txt").open())
    assert {"libgrpc", "libsqlite", "libstdcxx", "llvmdev", "metis", "tbb"} <= set(versions)
    assert all(any((licences / package).iterdir()) for package in set(versions) - {"libsqlite"})
    assert "LICENSE" in names


def test_its_runtime_and_the_systems_never_bind_to_each_other(installed):
    script = (
        "import ctypes; ctypes.CDLL('libstdc++.so.6', ctypes.RTLD_GLOBAL);"
        f" import einloom as api; {CONTRACT}; import onnx"
    )
    variables = installed.variables | {"LD_DEBUG": "bindings", "LD_BIND_NOW": "1"}
    command = [installed.prefix / "bin/python", "-c", script]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    bindings = set(re.findall(r"binding file (\S+) \[0\] to (\S+) ", done.stderr))
    ours = re.compile(r"site-packages/einloom[./]")
    assert any("libstdc++_einloom" in to for _, to in bindings)
    assert not [user for user, to in bindings if ours.search(to) and not ours.search(user)]
    versioned = re.findall(r"binding file (\S+) .*\[(?:GLIBCXX|CXXABI)_", done.stderr)
    assert not [user for user in versioned if ours.search(user)]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can enter another root")
def test_it_works_on_an_older_system(wheel, tmp_path):
    old = Bullseye(tmp_path / "bullseye", wheel, "onnx")
    assert old.run("python", "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == (
        "glibc 2.31\n"
    )
    old.check_readme()
    assert old.run("python", "-c", RUN_A_MODEL) == "[0.5 1.  2. ]\n"
    with old.daemon() as address:
        script = f"import einloom; api = einloom.connect('{address}'); {CONTRACT}"
        assert old.run("python", "-c", script) == "11.0\n"


def test_the_readme_example_runs_from_a_git_url(tmp_path):
    Environment(tmp_path, f"git+{ROOT.as_uri()}").check_readme()
