"""The text of `plan --format stablehlo`. What it computes is tested in peers/, with JAX."""

import re

import pytest


def export(cli, expr, shapes, *options):
    return cli.run("plan", expr, "--shapes", shapes, "--format", "stablehlo", *options)[0]


def operations(module):
    return " ".join(re.findall(r"= stablehlo\.(\w+)", module))


def test_a_product_is_one_dot_general(cli):
    a, b, c = "tensor<5x2x3xf32>", "tensor<5x3x4xf32>", "tensor<5x2x4xf32>"
    assert export(cli, "bij,bjk->bik", "5x2x3,5x3x4", "--no-layout").splitlines() == [
        "// bij,bjk->bik 5x2x3,5x3x4 float32",
        "module @einsum {",
        f"  func.func public @main(%arg0: {a}, %arg1: {b}) -> {c} {{",
        "    %0 = stablehlo.dot_general %arg0, %arg1, batching_dims = [0] x [0], "
        f"contracting_dims = [2] x [1], precision = [HIGHEST, HIGHEST] : ({a}, {b}) -> {c}",
        f"    return %0 : {c}",
        "  }",
        "}",
    ]


@pytest.mark.parametrize(
    ("expr", "shapes", "options", "wanted"),
    [
        ("ij,jk->ki", "2x3,3x4", "--no-layout", "dot_general"),
        ("ij,jk->ki", "2x3,3x4", "", "transpose transpose dot_general"),
        ("ij->ij", "2x3", "", ""),
        ("ijk->ki", "2x3x4", "", "constant reduce transpose"),
        ("iji->ij", "2x3x2", "", "transpose reshape slice"),
        ("i,i->i", "1,3", "", "reshape dot_general"),
        ("ij,j->i", "2x0,0", "", "constant"),
        ("i,i->", "3,3", "--dtype=bfloat16", "convert convert dot_general convert"),
    ],
)
def test_only_what_is_needed_is_written(embedded, expr, shapes, options, wanted):
    assert operations(export(embedded, expr, shapes, *options.split())) == wanted


def test_bool_sums_with_or(embedded):
    assert "applies stablehlo.or " in export(embedded, "i->", "3", "--dtype", "bool")


def test_labels_stay_in_the_comment(embedded):
    comment, rest = export(embedded, "\u2028\u0085é->é", "2x3x4").split("\n", 1)
    assert comment.startswith("// ")
    assert comment.isprintable()
    assert rest == export(embedded, "abc->c", "2x3x4").split("\n", 1)[1]
