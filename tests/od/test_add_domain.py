"""A project that fetches einloom, and has neither LLVM nor gRPC, builds a domain."""

import subprocess

import pytest
from od_support import ROOT, description

pytestmark = pytest.mark.no_sanitizer("it builds and runs an einloom-od of its own")

PROJECT = f"""
cmake_minimum_required(VERSION 3.25)
project(parent CXX)
include(FetchContent)
FetchContent_Declare(einloom SOURCE_DIR "{ROOT}")
FetchContent_MakeAvailable(einloom)
einloom_add_domain(ops "my ops/d.py" MASTER d.master NAMESPACE acme::ops)
add_executable(program main.cc)
target_link_libraries(program PRIVATE ops)
"""
MAIN = """
#include "d.h"
namespace generated = acme::ops;
int main() {}
"""
ABSENT = ("LLVM", "gRPC", "TBB", "SQLite3", "GTest", "PkgConfig")


def test_a_fetched_einloom_regenerates_and_guards_the_opcodes(tmp_path):
    def run(*command, fails=False):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1200)
        assert (done.returncode != 0) == fails, done.stdout + done.stderr
        return done.stdout

    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "main.cc").write_text(MAIN)
    (tmp_path / "my ops").mkdir()
    (tmp_path / "my ops/d.py").write_text("import part\n")
    part, master = tmp_path / "my ops/part.py", tmp_path / "d.master"
    header = tmp_path / "build/ops_generated/d.h"
    part.write_text(description("FIRST"))
    flags = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ABSENT]
    run("cmake", "-S", ".", "-B", "build", "-GNinja", *flags)
    build = ("cmake", "--build", "build")
    run(*build)
    run(tmp_path / "build/program")
    assert "no work to do" in run(*build)

    assert "CMAKE_BUILD_TYPE:STRING=\n" in (tmp_path / "build/CMakeCache.txt").read_text()
    compile_main = run("ninja", "-C", "build", "-t", "commands", "CMakeFiles/program.dir/main.cc.o")
    for flag in ("-Wall", "-O2", "-fvisibility", "ccache"):
        assert flag not in compile_main.splitlines()[-1].replace(str(tmp_path), "")

    part.write_text(description("FIRST", "SECOND"))
    run(*build)
    assert "SECOND" in header.read_text()
    assert master.read_text().endswith("0 FIRST\n1 SECOND\n")

    frozen = master.read_text()
    master.write_text(frozen.replace("1 SECOND", "0 SECOND"))
    assert "can't reuse the number 0" in run(*build, fails=True)
    master.write_text(frozen)
    part.write_text(description("SECOND", "FIRST"))
    assert "can't be reordered" in run(*build, fails=True)
    run(*build, "--target", "clean")
    assert master.read_text() == frozen
