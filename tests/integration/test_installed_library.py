"""Builds the files of the Value library's tutorial against what was installed."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest

from conftest import ROOT
from install_support import WITHOUT_UNWANTED, build, files_of, run

pytestmark = pytest.mark.no_sanitizer("a user's project doesn't link the sanitizers")

EMBEDDING = """
#include <einloom/value_llvm.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>

using namespace einloom::value;

int main() {
  llvm::LLVMContext context;
  llvm::Module module("host", context);
  llvm::IRBuilder<> builder(context);
  auto* type = llvm::FunctionType::get(builder.getInt32Ty(), {builder.getPtrTy()}, false);
  auto* twice = llvm::Function::Create(type, llvm::Function::ExternalLinkage, "twice", module);
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "entry", twice));
  builder.CreateRet(EmitInto(builder, [&] {
    const Vector x = Value(twice->getArg(0), DType::kFloat32, 8);
    For(x, [&](Scalar i) { x(i) *= 3; });
  }));
  module.print(llvm::outs(), nullptr);
  return llvm::verifyModule(module, &llvm::errs());
}
"""
SAVING = """
#include <einloom/value.h>

using namespace einloom::value;

struct Scale : CompilableCodeNode {
  Scale() : CompilableCodeNode("Scale", {{"by", 2.5}}, "mine") {}
  std::vector<Value> Define(std::vector<Value> inputs) override { return {inputs[0] * 2.5f}; }
};

int main() {
  Model model;
  Port x = model.Input("x", DType::kFloat32, MemoryLayout({2, 3}));
  Port root = Sqrt(Plus(x, model.Constant(Vector{1.0f, 2.0f, 3.0f})));
  model.Output(root);
  model.Output(Cast(MatMul(root, model.Constant(Vector{1.0f, 0.0f, -1.0f})), DType::kFloat64));
  model.Save("plain.onnx");
  model.Output(model.Add(Scale(), {root}, "scaled")[0]);
  model.Save("custom.onnx");
}
"""
MORE_TARGETS = """
add_executable(saving EXCLUDE_FROM_ALL saving.cc)
target_link_libraries(saving PRIVATE einloom::value)
add_executable(embedding EXCLUDE_FROM_ALL embedding.cc)
target_link_libraries(embedding PRIVATE einloom::value_llvm)
"""


@pytest.fixture(scope="module")
def tutorial():
    return files_of("docs/how-to/value-tutorial.md")


@pytest.fixture(scope="module")
def project(tutorial, prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name, text in tutorial.items():
        (folder / name).write_text(text + (MORE_TARGETS if name == "CMakeLists.txt" else ""))
    (folder / "embedding.cc").write_text(EMBEDDING)
    (folder / "saving.cc").write_text(SAVING)
    build(folder, folder / "build", prefix)
    return folder


@pytest.fixture(scope="module")
def printed(project):
    """What the tutorial's program prints. Running it also dumps the kernel."""
    return run(project / "build/tutorial", cwd=project)


def test_the_prefix_holds_only_what_is_public(prefix):
    assert [path.name for path in (prefix / "include").iterdir()] == ["einloom"]
    headers = {path.name for path in prefix.rglob("*.h")}
    assert headers >= {"value.h", "value_llvm.h", "model.h"}
    assert not headers & {"stored_code.h", "store.h", "semantics.h", "ir.h", "graph.h"}
    assert (prefix / "share/einloom/einloom_gdb.py").is_file()
    for path in prefix.rglob("*.cmake"):
        # The package names where its dependencies were found, which may be in the checkout.
        assert str(ROOT) not in path.read_text().replace(str(ROOT / ".conda"), "")


def test_the_tutorial_prints_what_its_page_says(tutorial, project, printed):
    assert printed == tutorial["tutorial.out"]
    assert not re.search("grpc|protobuf|sqlite", run("ldd", project / "build/tutorial"))


@pytest.mark.usefixtures("printed")
def test_a_dumped_kernel_links_into_plain_c(tutorial, project):
    run("cc", "-Wall", "-Werror", "caller.c", "lookup.o", "-lm", "-o", "caller", cwd=project)
    assert run(project / "caller") == tutorial["caller.out"]


def test_value_llvm_brings_the_headers_of_llvm(project):
    run("cmake", "--build", "build", "--target", "embedding", cwd=project)
    assert "fmul float" in run(project / "build/embedding")


def test_a_saved_model_runs_in_onnx_runtime_and_in_einloom(project, bin_dir):
    run("cmake", "--build", "build", "--target", "saving", cwd=project)
    run(project / "build/saving", cwd=project)
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    root = np.sqrt(x + np.array([1, 2, 3]))
    np.save(project / "x.npy", x)
    command = ["--store", "store.db", "run", "plain.onnx", "--input", "x=x.npy", "-o", "y.npz"]
    run(bin_dir / "einloom", *command, cwd=project)
    theirs = onnxruntime.InferenceSession(project / "plain.onnx").run(None, {"x": x})
    for first, second in (theirs, np.load(project / "y.npz").values()):
        np.testing.assert_allclose(first, root, rtol=1e-6)
        np.testing.assert_allclose(second, root[:, 0] - root[:, 2], rtol=1e-5)

    custom = onnx.load(project / "custom.onnx")
    onnx.checker.check_model(custom, full_check=True)
    node = custom.graph.node[-1]
    assert (node.domain, node.op_type, node.attribute[0].f) == ("mine", "Scale", 2.5)


def test_the_library_can_be_configured_alone(tmp_path):
    run(
        "cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", "-DEINLOOM_VALUE_ONLY=ON", *WITHOUT_UNWANTED
    )
    archives = set(re.findall(r"lib(einloom\w*)\.a", run("ninja", "-C", tmp_path, "-n")))
    assert archives == {"einloom_base", "einloom_core", "einloom_graph", "einloom_value"}
