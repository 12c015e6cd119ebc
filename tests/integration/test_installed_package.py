"""The installed programs and einloom::einloom, as a user's project finds them."""

import os
import re
import subprocess

import onnx
import pytest

from conftest import ROOT, Daemon
from install_support import build, files_of, run, without
from onnx_support import make_model, node
from tls_support import make_server_files, tls_flags

pytestmark = pytest.mark.no_sanitizer("a user's project doesn't link the sanitizers")

ALONE = without("gRPC", "Protobuf", "LLVM", "fmt", "TBB", "SQLite3")
TOUR = "gram: 14 32 32 77\nsquare: 13 1 1 31\nfirst step: 1 2\nmultiply-adds: 500000\ny: -1 -1\n"

# A global client, which is still tuning its kernels at exit, beside the Value library.
BOTH = """
#include <einloom/einloom.h>
#include <einloom/value.h>

#include <iostream>

const einloom::Client client = einloom::Client::Local({.store = ""});

int main() {
  using namespace einloom::value;
  Model model;
  model.Output(Sqrt(model.Input("x", DType::kFloat32, MemoryLayout({2}))));
  model.Save("root.onnx");
  const float x[] = {9, 16};
  const auto outputs = client.LoadModel("root.onnx").Run({{"x", {x, {2}}}});
  const einloom::OwnedTensor& y = outputs.begin()->second;
  std::cout << einloom::DTypeName(y.dtype()) << ' ' << y.elements<float>()[1] << '\\n';

  const std::vector<float> ones(200 * 200, 1);
  const einloom::TensorView square(ones, {200, 200});
  for (int i = 0; i < 200; ++i) client.Contract("ij,jk", {square, square});
}
"""
COMPILED = """
#include "negate.h"

int main() {
  alignas(64) static char workspace[1 << 16];
  float x[2] = {1, 2}, y[2];
  return negate_run(x, y, workspace, sizeof workspace, nullptr) != EINLOOM_OK || y[1] != -2;
}
"""
MORE_TARGETS = """
find_package(einloom REQUIRED COMPONENTS cli daemon value)
add_executable(both both.cc)
target_link_libraries(both PRIVATE einloom::value einloom::einloom)
einloom_add_compiled(negate model model.onnx DIMS rows=1)
add_executable(compiled compiled.cc)
target_link_libraries(compiled PRIVATE negate)
file(GENERATE OUTPUT daemon.txt CONTENT $<TARGET_FILE:einloom::daemon>)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has model.onnx, which negates rows of two numbers."""
    folder = tmp_path_factory.mktemp("project")
    model = make_model([node("Neg", "x", "y")], {"x": ("float32", ["rows", 2])}, "y")
    onnx.save(model, folder / "model.onnx")
    return folder


@pytest.fixture
def here(folder, tmp_path):
    """How to run a program in that folder, with a store of its own."""
    return {"cwd": folder, "env": os.environ | {"EINLOOM_STORE": str(tmp_path / "store.db")}}


@pytest.fixture(scope="module")
def tour(prefix, folder):
    strict = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Wshadow -Werror"
    # Or the compiler would be silent about the installed headers.
    flags = [*ALONE, strict, "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON"]
    build(ROOT / "examples/cpp_project", folder / "tour", prefix, flags)
    return folder / "tour/tour"


@pytest.fixture(scope="module")
def page():
    return files_of("docs/how-to/cpp.md")


@pytest.fixture(scope="module")
def built(page, prefix, folder):
    more = {"both.cc": BOTH, "compiled.cc": COMPILED}
    for name, text in (page | more).items():
        (folder / name).write_text(text + (MORE_TARGETS if name == "CMakeLists.txt" else ""))
    build(folder, folder / "build", prefix)
    return folder / "build"


def test_every_binary_finds_its_libraries_in_the_moved_prefix(prefix):
    programs = sorted((prefix / "bin").iterdir())
    assert [path.name for path in programs] == ["einloom", "einloom-od", "einloomd"]
    for path in [*programs, *prefix.rglob("*.so")]:
        libraries = run("ldd", path)
        assert "not found" not in libraries
        for found in re.findall(r"libeinloom\S* => (\S+)", libraries):
            assert found.startswith(str(prefix)), path


def test_the_installed_program_finds_its_python_and_its_domains(prefix, here):
    run(
        prefix / "bin/einloom", "domain", "register", prefix / "share/einloom/domains/nn.py", **here
    )
    assert re.search(r"\bnn\b", run(prefix / "bin/einloom", "domain", "list", **here))
    packages = {path.name for path in (prefix / "share/einloom/python").iterdir()}
    assert packages == {"air", "einloom_compare"}


def test_the_library_has_a_soname_and_headers_that_need_only_the_standard_library(prefix, tour):
    needed = re.findall(r"NEEDED.*\[(libeinloom.*)\]", run("readelf", "-d", tour))
    assert len(needed) == 1 and re.fullmatch(r"libeinloom_api\.so\.\d+\.\d+", needed[0])
    pending, seen = ["einloom/einloom.h"], set()
    while pending:
        seen.add(header := pending.pop())
        text = (prefix / "include" / header).read_text()
        assert not re.search(r"#include <.*[./]", text), header
        pending += set(re.findall(r'#include "(.*)"', text)) - seen
    assert "einloom/client.h" in seen


def test_the_example_runs_in_its_own_process(tour, here):
    assert run(tour, "model.onnx", **here) == TOUR


def test_the_example_calls_the_installed_daemon_with_tls_and_a_token(prefix, tour, here, tmp_path):
    make_server_files(tmp_path)
    (tmp_path / "token").write_text(token := "a-token-that-is-long-enough")
    flags = [*tls_flags(tmp_path), f"--token-file={tmp_path / 'token'}"]
    daemon = Daemon(prefix / "bin/einloomd", tmp_path, *flags)
    try:
        command = [tour, "model.onnx", daemon.address, tmp_path / "ca.pem"]
        refused = subprocess.run(command, capture_output=True, text=True, timeout=60, **here)
        assert (refused.returncode, "needs a token" in refused.stderr) == (1, True)
        here["env"]["EINLOOM_TOKEN"] = token
        assert run(*command, **here) == TOUR
    finally:
        assert daemon.stop() == 0, daemon.log()


def test_the_program_of_the_manual_prints_what_its_page_says(page, built, here):
    assert run(built / "first", **here) == page["main.out"]


def test_one_program_links_both_libraries_and_exits_with_a_live_client(built, here):
    assert run(built / "both", **here) == "float32 4\n"


def test_the_programs_are_imported_targets(built, prefix):
    run(built / "compiled")
    assert str(prefix / "bin/einloom") in run("ninja", "-C", built, "-t", "commands", "negate")
    assert (built / "daemon.txt").read_text() == str(prefix / "bin/einloomd")


@pytest.mark.parametrize(
    ("components", "words"),
    [
        ("", "Generating done"),
        ("COMPONENTS value", "it needs fmt"),
        ("COMPONENTS gpu", "no component gpu"),
    ],
)
def test_only_a_component_that_is_asked_for_must_be_there(prefix, tmp_path, components, words):
    project = "cmake_minimum_required(VERSION 3.20)\nproject(user NONE)\n"
    (tmp_path / "CMakeLists.txt").write_text(
        f"{project}find_package(einloom REQUIRED {components})"
    )
    command = [
        "cmake",
        "-S",
        ".",
        "-B",
        "build",
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        *ALONE,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode == 0) == (not components)
    assert words in " ".join((done.stdout + done.stderr).split())


def test_one_target_builds_all_that_is_installed(bin_dir):
    script = (bin_dir.parent / "cmake_install.cmake").read_text()
    folder = re.escape(str(bin_dir.parent))
    installed = set(re.findall(rf'"{folder}/(bin/[^"]+|[^"]+\.(?:a|so))"', script))
    assert {"bin/einloomd", "lib/libeinloom_api.so"} <= installed
    graph = run("ninja", "-C", bin_dir.parent, "-t", "graph", "einloom_installed")
    installed |= {"share/einloom/domains/nn.py", "share/einloom/python/air/__init__.py"}
    assert installed <= set(re.findall(r'label="([^"]+)"', graph))


@pytest.mark.parametrize("program", ["einloom", "einloomd", "einloom-od"])
def test_a_built_program_loads_no_library_from_the_current_folder(bin_dir, tmp_path, program):
    for name in ["libc.so.6", "libm.so.6", "libeinloom_spec.so", "libtbb.so.12"]:
        (tmp_path / name).write_text("not a library")
    subprocess.run([bin_dir / program, "--help"], cwd=tmp_path, check=True, capture_output=True)
