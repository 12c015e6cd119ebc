"""einloom.torch.einsum, against torch.einsum."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import einloom
from benchmark import training
from einloom.torch import einsum
from einsum_cases import CASES, random_case
from package_support import BUILD

pytestmark = pytest.mark.usefixtures("package_environment")

CHAIN = "bi,ir,rj->bj"


@pytest.fixture(autouse=True)
def afresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def tensors(shapes, dtype=torch.float64, **options):
    return [torch.randn(shape, dtype=dtype, requires_grad=True, **options) for shape in shapes]


def chain(batch=8, **options):
    return tensors([(batch, 16), (16, 4), (4, 5)], **options)


def loss(contract, expr, *operands):
    return contract(expr, *operands).sin().sum().real


def with_gradients(function, operands):
    value = function(*operands)
    return value, *torch.autograd.grad(value, operands)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.calls.append((operator.name(), arguments))
        return operator(*arguments, **options or {})


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(("expr", "shapes"), CASES)
def test_derivatives_match_differences_in_both_modes_and_to_second_order(expr, shapes, dtype):
    operands, ours = tensors(shapes, dtype), partial(einsum, expr)
    assert_close(ours(*operands), torch.einsum(expr, *operands))
    assert torch.autograd.gradcheck(ours, operands, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(ours, operands, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("seed", range(60))
def test_random_expressions_have_pytorchs_gradients(seed):
    expr, shapes = random_case(seed)
    operands = tensors(shapes, [torch.float64, torch.complex128][seed % 2])
    ours, theirs = einsum(expr, *operands), torch.einsum(expr, *operands)
    gradients = partial(
        torch.autograd.grad, inputs=operands, grad_outputs=torch.randn_like(ours), retain_graph=True
    )
    assert_close(ours, theirs)
    assert_close(gradients(ours), gradients(theirs))
    assert_close(gradients(ours, create_graph=True), gradients(theirs))


def test_a_third_derivative():
    x = torch.tensor(2.0, requires_grad=True)
    value = einsum(",,,", x, x, x, x)
    for _ in range(3):
        [value] = torch.autograd.grad(value, x, create_graph=True)
    assert value == 48


def test_a_backward_is_one_pass_for_the_operands_that_need_it():
    x, u, v = chain()
    value = einsum(CHAIN, x.detach(), u, v).sum()
    with Recorder() as recorder:
        value.backward()
    ours = [(name, given[-1]) for name, given in recorder.calls if name.startswith("einloom")]
    assert ours == [("einloom::gradients", [1, 2])]


def test_an_operand_that_was_overwritten_fails_the_backward():
    x, u, v = chain()
    value = einsum(CHAIN, x := x.detach(), u, v).sum()
    x += 1
    with pytest.raises(RuntimeError, match="inplace"):
        value.backward()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_result_may_be_changed_in_place(dtype):
    x = torch.ones(2, 3, dtype=dtype, requires_grad=True)
    einsum("ij,kj", x, x).mul_(2).sum().backward()
    assert_close(x.grad, torch.full_like(x, 8))


@pytest.mark.parametrize(
    ("dtype", "each"), [(torch.bool, 1), (torch.int8, 100), (torch.int32, 2**30)]
)
def test_a_sum_within_one_operand_counts_integers_in_int64(dtype, each):
    x, ones = torch.full((3, 3), each, dtype=dtype), torch.ones(3, dtype=dtype)
    assert_close(einsum("ij->i", x), torch.full((3,), 3 * each))
    assert_close(einsum("ij,i->i", x, ones), torch.full((3,), 3 * each))
    assert_close(einsum("ii", x), torch.tensor(3 * each))
    assert_close(einsum("...j->j", x), torch.full((3,), 3 * each))
    assert einsum("ij,j->i", x, ones).dtype == dtype
    assert einsum("ij,ij->ij", x[:1], x).dtype == dtype


def test_functionalize():
    def square(x):
        return einsum("i,i", x.clone().add_(1), x)

    x = torch.tensor([1.0, 2.0])
    assert torch.func.functionalize(square)(x) == 8
    assert torch.func.functionalize(torch.func.grad(square))(x).tolist() == [3, 5]


def test_an_operands_storage_can_still_be_resized():
    x = torch.ones(4)
    einsum("i,i", x, x)
    assert x.untyped_storage().resizable()


def test_the_calling_forms_of_pytorch():
    a, b = tensors([(2, 3, 4), (4, 5)])
    for arguments in [
        ("...j, jk -> k...", [a, b]),
        ("...j,jk", (a, b)),
        (a, [..., 30], b, [30, 1]),
        (a, [27, 0, 2], b, [2, 26]),
        (a, [..., 0], b, [0, 1], [1]),
    ]:
        assert_close(einsum(*arguments), torch.einsum(*arguments))
    assert einsum("ijk->kji", a).data_ptr() == a.data_ptr()


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_there_may_be_more_labels_than_letters(device):
    x = torch.eye(2, requires_grad=True, device=device)
    value = einsum(*(it for i in range(60) for it in (x, [i, (i + 1) % 60])))
    [gradient] = torch.autograd.grad(value, x, create_graph=True)
    assert_close(gradient, 60 * x)


def test_types_are_promoted_as_in_pytorch():
    x, n = torch.ones(3, requires_grad=True), torch.arange(3)
    assert_close(einsum("i,i", n, n), torch.tensor(5))
    assert_close(einsum("i,i", x, n), torch.tensor(3.0))
    einsum("i,i", x, n * 1j).imag.backward()
    assert_close(x.grad, n.float())


def test_views_with_a_conjugate_or_negative_bit_or_odd_strides():
    def function(contract, z):
        views = z.conj(), z.conj().imag.to(z.dtype).T, z[:1, 1:].expand(3, 2)
        real = contract("ij,ij", z.conj().imag, z.real)
        return contract("ij,jk,kl->l", *views).conj().sum().imag + real

    z = tensors([(3, 3)], torch.complex128)
    assert z[0].conj().imag.is_neg()
    assert_close(*(with_gradients(partial(function, it), z) for it in (einsum, torch.einsum)))


def test_mistakes_are_named():
    x = torch.ones(2, 3)
    with pytest.raises(ValueError, match="label 'j' has size 3 in operand 0 but size 2"):
        einsum("ij,jk", x, x)
    with pytest.raises(TypeError, match="operand 1 must be a tensor, not ndarray"):
        einsum("ij,ij", x, np.ones((2, 3)))
    with pytest.raises(TypeError, match=r"no type torch\.float8_e5m2"):
        einsum("ij->", x.to(torch.float8_e5m2))
    with pytest.raises(TypeError, match="one type"):
        torch.ops.einloom.einsum("ij,ij", [x, x.half()])
    with pytest.raises(NotImplementedError, match="Sparse"):
        einsum("ij,ij", x, x.to_sparse())


@pytest.mark.parametrize("expr", ["ij,jk", "ij,ij->ij", "ij,ij->", "ij->i", "ij,kl->ik"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
def test_autocast_gives_pytorchs_types(expr, dtype):
    operands = [torch.ones(3, 3, dtype=dtype)] * (expr.count(",") + 1)
    with torch.autocast("cpu"):
        assert_close(einsum(expr, *operands), torch.einsum(expr, *operands))


def test_under_autocast_a_gradient_has_its_operands_type():
    x = torch.ones(3, 3, requires_grad=True)
    with torch.autocast("cpu", torch.float16):
        value = einsum("ij,jk->", x, x)
    value.backward()
    assert value.dtype == torch.float16
    assert_close(x.grad, torch.full_like(x, 6))


@pytest.mark.parametrize(("expr", "shapes"), CASES[:-1])
def test_the_transforms_of_torch_func(expr, shapes):
    first, *others = (it.detach() for it in tensors(shapes))
    batch = torch.stack([first, 2 * first, -first], -1)

    def results(contract):
        function = partial(loss, contract, expr)
        every, axes = tuple(range(len(shapes))), (-1, *[None] * len(others))
        return (
            torch.vmap(torch.func.grad(function, every), axes)(batch, *others),
            torch.func.grad(lambda it: torch.vmap(function, axes)(it, *others).sum())(batch),
            torch.func.hessian(function, every)(first, *others),
            torch.func.jacrev(partial(contract, expr))(first, *others),
            torch.func.jacfwd(torch.func.jacfwd(function, every), every)(first, *others),
        )

    assert_close(results(einsum), results(torch.einsum))


@pytest.mark.parametrize("name", ["jacobian", "hessian"])
def test_the_vectorized_functions_of_autograd(name):
    x, u, _ = chain(2)

    def results(contract):
        derivative = getattr(torch.autograd.functional, name)
        return derivative(lambda x, u: loss(contract, "bi,ir,jr", x, u, u), (x, u), vectorize=True)

    assert_close(results(einsum), results(torch.einsum))


def test_the_operators_pass_pytorchs_own_checks():
    operands = chain()
    found = torch.library.opcheck(torch.ops.einloom.einsum, (CHAIN, operands))
    arguments = CHAIN, [it.detach() for it in operands], torch.ones(8, 5).double(), [0, 2]
    found_too = torch.library.opcheck(torch.ops.einloom.gradients, arguments)
    assert {*found.values(), *found_too.values()} == {"SUCCESS"}


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_one_compiled_graph_serves_every_size(backend):
    compiled = torch.compile(
        partial(loss, einsum, CHAIN), fullgraph=True, dynamic=True, backend=backend
    )
    for batch in (8, 3, 21):
        operands = chain(batch)
        with torch.compiler.set_stance("default" if batch == 8 else "fail_on_recompile"):
            found = with_gradients(compiled, operands)
        assert_close(found, with_gradients(partial(loss, torch.einsum, CHAIN), operands))


def test_sublists_autocast_and_transforms_compile():
    def function(contract, x, w):
        def one(row, w):
            return contract(row, [..., 0], w, [0, 1], w, [0, 2]).sum()

        with torch.autocast("cpu"):
            narrow = contract("bi,ij", [x, w])
        return narrow, torch.vmap(torch.func.grad(one, 1), (0, None))(x, w)

    x, w = torch.arange(6.0).reshape(2, 3), torch.ones(3, 4)
    compiled = torch.compile(partial(function, einsum), fullgraph=True, backend="aot_eager")
    assert_close(compiled(x, w), function(torch.einsum, x, w))


def test_an_exported_program_has_the_operator_and_its_gradients():
    class Layer(torch.nn.Module):
        def forward(self, x, u, v):
            return loss(einsum, CHAIN, x, u, v)

    sizes = [{0: torch.export.Dim("batch")}, None, None]
    program = torch.export.export(Layer(), (*chain(),), dynamic_shapes=sizes)
    assert "einloom.einsum" in str(program)
    operands = chain(5)
    assert_close(with_gradients(program.module(), operands), with_gradients(Layer(), operands))


@pytest.mark.filterwarnings("error:Dynamo")
@pytest.mark.parametrize("entry", ["einsum", "tensordot", "plan", "gradient", "planned gradient"])
def test_a_plain_call_is_a_graph_break(entry):
    plan = einloom.plan("ij,jk", (3, 3), (3, 3))
    call = {
        "einsum": lambda a, b: einloom.einsum("ij,jk", a, b, optimize=[(0, 1)], alpha=2),
        "tensordot": lambda a, b: einloom.tensordot(a, b, 1),
        "plan": lambda a, b: plan(a, b, alpha=2),
        "gradient": lambda a, b: einloom.value_and_grad("ij,jk", a, b, wrt=[1])[1][0],
        "planned gradient": lambda a, b: plan.value_and_grad(a, b, wrt=[1])[1][0],
    }[entry]

    def function(x):
        return torch.from_numpy(call(x.bfloat16(), (2 * x).numpy())) + 1

    x = torch.randn(3, 3)
    assert_close(torch.compile(function, backend="aot_eager")(x), function(x))


def test_another_device_follows_our_path_with_pytorchs_kernels():
    operands = tensors([(300, 200), (200, 100), (100, 2)], device="meta")
    with Recorder() as recorder:
        result = einsum("ij,jk,kl->il", *operands)
    assert (result.shape, result.device.type) == ((300, 2), "meta")
    products = [given for name, given in recorder.calls if name == "aten::bmm"]
    assert [a.numel() * b.shape[-1] for a, b in products] == [200 * 100 * 2, 300 * 200 * 2]
    assert torch.autograd.grad(result.sum(), operands)[1].shape == (200, 100)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
def test_it_runs_on_pytorchs_threads_and_leaves_einlooms_count_alone():
    code = """
import os, numpy, torch, einloom.torch
x = torch.from_numpy(numpy.ones((600, 600)))

def threads_started_by(call):
    before = len(os.listdir("/proc/self/task"))
    call()
    return len(os.listdir("/proc/self/task")) - before

for ours, theirs in (2, 1), (1, 2):
    einloom.set_num_threads(ours)
    torch.set_num_threads(theirs)
    started = threads_started_by(lambda: einloom.torch.einsum("ij,jk", x, x))
    print(started, einloom.get_num_threads())
print(threads_started_by(x.sin))
"""
    assert python(code).splitlines() == ["0 2", "1 1", "0"]


def test_a_step_that_is_large_enough_for_threads():
    operands = tensors([(300, 400), (400, 200), (200, 500)])
    found = (with_gradients(partial(loss, it, CHAIN), operands) for it in (einsum, torch.einsum))
    assert_close(*found)


def test_the_package_imports_neither_framework():
    assert python("import einloom, sys; print({'torch', 'jax'} & {*sys.modules})") == "set()\n"


def test_the_example_trains_a_layer():
    example = Path(__file__).parents[3] / "examples/tensor_train_layer.py"
    assert "The loss fell from" in python(example.read_text())


def test_the_blocks_of_the_manual_run():
    page = (Path(__file__).parents[3] / "docs/how-to/frameworks.md").read_text()
    blocks = [block.partition("```")[0] for block in page.split("```python\n")[1:]]
    assert python("\n".join(blocks)).splitlines() == ["torch.Size([64, 8])", "(32, 64, 8)"]


def test_the_benchmark_of_training_runs_and_its_contenders_agree(tmp_path):
    versions = dict.fromkeys(training.PACKAGES, "1")
    assert training.compare([training.peps(2, bond=2)], versions, BUILD, 1, tmp_path)
    assert "| peps_2x2_bond2 |" in (tmp_path / "training.md").read_text(encoding="utf-8")
