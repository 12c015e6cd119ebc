"""The operators of engine/ops/onnx/tensor, on seeded variations and at their edges.

ONNX Runtime is the judge where it has the operator for the type, and NumPy elsewhere.
"""

import math
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto

from onnx_support import MODES, Refused, make_model, node, reference

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SPECIAL = np.float32([0, -0.0, 1, -1, 0.5, -2.5, 1e-20, 90, -90, 1e30, np.inf, -np.inf, np.nan])
END = 2**63 - 1


class Case:
    """One node. An array is fed when it runs, a list or a Fixed is a weight, and None is absent."""

    def __init__(self, op_type, *inputs, opset=21, results=1, **attributes):
        names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
        given = {name: value for name, value in zip(names, inputs, strict=True) if name}
        self.feed = {k: np.asarray(v) for k, v in given.items() if hasattr(v, "dtype")}
        weights = {
            name: value.array if isinstance(value, Fixed) else np.array(value, np.int64)
            for name, value in given.items()
            if name not in self.feed
        }
        outputs = [f"y{i}" for i in range(results)]
        nodes = [node(op_type, names, outputs, **attributes)]
        self.model = make_model(nodes, self.feed, outputs, weights, opset)
        self.text = f"{op_type}-{opset} {attributes} of {inputs}"

    def check(self, runner, *wanted, rtol=1e-5, atol=1e-6):
        wanted = wanted or reference(self.model, self.feed).values()
        for mode in MODES:
            results = runner.run(self.model, self.feed, mode).values()
            for got, want in zip(results, map(np.asarray, wanted), strict=True):
                where = f"{self.text} in {mode} mode"
                assert (got.dtype, got.shape) == (want.dtype, want.shape), where
                if want.dtype.kind == "f":
                    assert_allclose(got, want, rtol, atol, err_msg=where)
                else:
                    assert_array_equal(got, want, where)


class Fixed:
    def __init__(self, values, dtype=None):
        self.array = np.asarray(values, dtype)

    def __repr__(self):
        return repr(self.array)


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(zlib.crc32(seed.encode()))

    def int(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def one_of(self, *items):
        return items[self.int(0, len(items) - 1)]

    def shape(self, least_rank=1, least=1):
        return [self.int(least, 5) for _ in range(self.int(least_rank, 4))]

    def array(self, shape, dtype=None):
        dtype = np.dtype(dtype or self.one_of("float32", "float32", "float64", "int32", "int64"))
        if dtype.kind == "f":
            return np.asarray(self.rng.normal(0, 2, shape), dtype)
        return self.indices(shape, 4).astype(dtype)

    def indices(self, shape, size):
        return np.asarray(self.rng.integers(-size, size, shape))

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def axes(self, rank, least=1):
        chosen = self.rng.permutation(rank)[: self.int(least, rank)]
        return [int(axis) - rank * self.int(0, 1) for axis in chosen]

    def narrowed(self, shape):
        """A shape that broadcasts to this one."""
        return [self.one_of(1, size, size) for size in shape[self.int(0, len(shape)) :]]

    def fed_or_fixed(self, array):
        return self.one_of(array, Fixed(array))


def broadcasting(d):
    shape, dtype = d.shape(0, 0), d.one_of("float32", "int32", "int64")
    a, b, c = (d.array(d.narrowed(shape), dtype) for _ in range(3))
    yield Case(d.one_of("Add", "Sub", "Mul", "Less", "Equal", "GreaterOrEqual"), a, b)
    yield Case(d.one_of("Min", "Max"), a, b, c)
    yield Case("Where", d.array(d.narrowed(shape), "bool"), a, b)
    yield Case("Clip", a, *(d.one_of(None, d.array([], dtype)) for _ in range(2)))


def reductions(d):
    x = d.array(d.shape())
    options = {"keepdims": d.int(0, 1)}
    name = d.one_of("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare")
    small = np.sign(x) if name == "Prod" else x
    yield Case(f"Reduce{name}", small, d.axes(x.ndim, 0), **options)
    positive = np.abs(d.array(x.shape, "float32"))
    name = d.one_of("ReduceLogSum", "ReduceLogSumExp")
    yield Case(name, positive * 100, axes=d.axes(x.ndim), opset=13, **options)
    options |= {"axis": d.axis(x.ndim), "select_last_index": d.int(0, 1)}
    yield Case(d.one_of("ArgMax", "ArgMin"), d.array(x.shape, "int32"), **options)


def scans(d):
    x = d.array(d.shape(least=0))
    yield Case("CumSum", x, np.int32(d.axis(x.ndim)), exclusive=d.int(0, 1), reverse=d.int(0, 1))
    x = d.array([d.int(1, 3), d.int(1, 70), d.int(1, 3)])
    k = d.int(0, x.shape[1])
    yield Case("TopK", x, [k], axis=d.one_of(1, -2), largest=d.int(0, 1), results=2)


def shapes(d):
    x = d.array(d.shape(0, 0))
    yield Case("Flatten", x, axis=d.int(-x.ndim, x.ndim))
    yield Case("Shape", x, start=d.int(-5, 5), end=d.int(-5, 5))
    yield Case("Unsqueeze", x, [d.axis(x.ndim + 1)])
    yield Case("Expand", d.array(d.narrowed(x.shape)), d.narrowed(x.shape))
    x = d.array(d.shape())
    yield Case("Tile", x, [d.int(0, 3) for _ in x.shape])
    yield Case("Transpose", x, perm=d.rng.permutation(x.ndim).tolist())
    yield Case("Reshape", x, d.one_of([0, -1], [-1], [1, -1, x.shape[-1]]))
    image, block = d.array([2, 36, 6, 6], "float32"), d.int(1, 3)
    yield Case("DepthToSpace", image, blocksize=block, mode=d.one_of("DCR", "CRD"))
    yield Case("SpaceToDepth", image, blocksize=block)


def slices(d):
    x = d.array(d.shape())
    axes = d.axes(x.ndim)
    steps = [d.one_of(1, 1, 2, -1, -2, 100) for _ in axes]
    starts = [d.one_of(0, 1, -1, -2, d.int(-7, 7)) for _ in axes]
    ends = [d.one_of(END if step > 0 else -END - 1, d.int(-7, 7)) for step in steps]
    yield Case("Slice", x, starts, ends, axes, steps)
    axis = d.axis(x.ndim)
    cut = d.int(0, x.shape[axis])
    yield Case("Split", x, [cut, 0, x.shape[axis] - cut], axis=axis, results=3)
    yield Case("Split", d.array([2, d.int(7, 12)]), axis=1, num_outputs=3, results=3)
    yield Case("Concat", x, x.take(range(cut), axis), Fixed(x), axis=axis)
    yield Case("Trilu", d.array(d.shape(2, 0)), np.int64(d.int(-5, 5)), upper=d.int(0, 1))


def pads(d):
    x = d.array(d.shape(least=4))
    axes = d.axes(x.ndim)
    yield Case("Pad", x, [d.int(-1, 3) for _ in axes * 2], d.array([], x.dtype), axes)
    mode = d.one_of("edge", "reflect", "wrap")
    yield Case("Pad", x, [d.int(-1, 1) for _ in axes * 2], None, axes, mode=mode)
    yield Case("CenterCropPad", x, [d.int(1, 8) for _ in axes], axes=axes)


def gathers(d):
    x = d.array(d.shape())
    axis = d.axis(x.ndim)
    size = x.shape[axis]
    yield Case("Gather", x, d.fed_or_fixed(d.indices(d.shape(0, 0)[:2], size)), axis=axis)
    within = [d.int(1, n) for n in x.shape]
    yield Case("GatherElements", x, d.indices(within, size).astype("int32"), axis=axis)
    batch = d.int(0, x.ndim - 1)
    outer = [*x.shape[:batch], *d.shape(0)[:2]]
    indexed = x.shape[batch : d.int(batch + 1, x.ndim)]
    tuples = np.stack([d.indices(outer, n) for n in indexed], -1)
    yield Case("GatherND", x, d.fed_or_fixed(tuples), batch_dims=batch)
    x, time = d.array(d.shape(2)), d.int(0, 1)
    lengths = d.rng.integers(1, x.shape[time] + 1, x.shape[1 - time])
    yield Case("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time)


def scatters(d):
    x = d.array(d.shape(), "float32")
    reduction = d.one_of("none", "none", "add", "mul", "max", "min")
    axis, within = d.axis(x.ndim), [d.int(1, n) for n in x.shape]
    indices, updates = d.fed_or_fixed(d.indices(within, x.shape[axis])), d.array(within, x.dtype)
    yield Case("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)
    indexed = x.shape[: d.int(1, x.ndim)]
    box = [np.arange(d.int(0, n - 1), n - d.int(0, 1), d.one_of(1, 1, 1, 2)) for n in indexed]
    scattered = np.stack([d.indices([4], n) for n in indexed], -1)
    for tuples in (Fixed(np.stack(np.meshgrid(*box, indexing="ij"), -1)), Fixed(scattered)):
        updates = d.array(tuples.array.shape[:-1] + x.shape[len(indexed) :], x.dtype)
        yield Case("ScatterND", x, tuples, updates, reduction=reduction)
    yield Case("ScatterND", x, scattered, updates, reduction=reduction)


def sources(d):
    dtype = d.one_of("float32", "int32", "int64")
    ends = d.array([2], dtype) * 3
    yield Case("Range", ends[0], ends[1], np.array(d.one_of(1, -1, 2.5, -3), dtype))
    yield Case("EyeLike", d.array([d.int(1, 4), d.int(1, 4)]), k=d.int(-4, 4), dtype=1)
    indices = d.indices(d.shape(), 6)
    yield Case("OneHot", indices, np.int64(4), np.float32([2, 5]), axis=d.axis(indices.ndim + 1))


def selections(d):
    x = np.abs(d.array(d.shape(), "int64")) // 3
    axis = d.one_of({}, {"axis": d.axis(x.ndim)})
    yield Case("NonZero", x)
    yield Case("Unique", x, sorted=d.int(0, 1), results=4, **axis)
    length = x.shape[axis["axis"]] if axis else x.size
    yield Case("Compress", x, d.rng.random(d.int(1, length)) < 0.5, **axis)


FAMILIES = [broadcasting, reductions, scans, shapes, slices, pads, gathers, scatters, sources]


@pytest.mark.parametrize("family", [*FAMILIES, selections])
def test_variations_agree_with_onnx_runtime(runner, family):
    draw = Draw(family.__name__)
    for _ in range(12):
        for case in family(draw):
            case.check(runner, atol=1e-5)


def softplus(x):
    return np.logaddexp(x, 0)


FUNCTIONS = {
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": softplus,
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Celu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Sign": np.sign,
    "Round": np.rint,
    "Relu": lambda x: np.maximum(x, 0),
}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_accurate_from_tiny_arguments_to_huge_ones(runner, name, dtype):
    limits = np.finfo(dtype)
    overflow = math.log(limits.max)
    with np.errstate(all="ignore"):
        steps = np.geomspace(float(limits.tiny), float(limits.max) / 2, 500)
        x = np.r_[steps, 1 + steps, 1 - steps, np.linspace(0, 20, 999), overflow + 0.5, SPECIAL]
        x = np.r_[x, -x].astype(dtype)
        want = FUNCTIONS[name](x.astype(np.longdouble)).astype(dtype)
    Case(name, x).check(runner, want, rtol=5 * limits.eps, atol=limits.tiny)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 8, 9, -1, -2, 0.5, -0.5, 1.5])
def test_a_fixed_power_is_that_of_pow(runner, exponent):
    with np.errstate(all="ignore"):
        want = np.power(SPECIAL.astype("float64"), np.full((1, SPECIAL.size), exponent))
        want = want.astype("float32")
    Case("Pow", SPECIAL, Fixed([[exponent]], "float32")).check(runner, want, atol=1e-37)


def test_powers_of_integers_are_exact(runner):
    base, exponent = np.int64([3, -3, 2, -1, -1, 1, 7, 0]), np.int32([39, 3, -1, -3, -4, -9, 0, 0])
    Case("Pow", base, exponent).check(runner, np.int64([3**39, -27, 0, -1, 1, 1, 1, 1]))
    Case("Pow", base, [3]).check(runner, base**3)
    Case("Pow", np.int32([4, 27]), np.float32(0.5)).check(runner, np.int32([2, 5]))
    Case("Pow", np.float32([-1]), np.int64([2**24 + 1])).check(runner, np.float32([-1]))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_keep_all_their_bits(runner, dtype):
    limits = np.iinfo(dtype)
    a = np.array([limits.max, limits.min, limits.max - 1, 0, 7, limits.min + 7], dtype)
    b = np.array([3, 5, limits.max, 2, limits.min + 2, 4], dtype)
    for name, function in [
        ("Add", np.add),
        ("Mul", np.multiply),
        ("Mod", np.mod),
        ("Max", np.maximum),
        ("Less", np.less),
        ("BitwiseXor", np.bitwise_xor),
    ]:
        Case(name, a, b).check(runner, function(a, b))
    Case("Sign", a).check(runner, np.sign(a))
    Case("ArgMax", a[::-1], keepdims=0).check(runner, np.int64(5))
    Case("Unique", a).check(runner, np.unique(a))
    Case("ReduceMean", np.full(300, 100, dtype), keepdims=0).check(runner, np.array(100, dtype))


def test_integer_division_never_traps(runner):
    a, b = np.int32([7, -7, 1, -(2**31)]), np.int32([-2, 2, 0, -1])
    Case("Div", a, b).check(runner, np.int32([-3, -3, 0, -(2**31)]))
    Case("Mod", a, b).check(runner, np.int32([-1, 1, 0, 0]))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "complex64"])
def test_elements_of_any_type_are_moved(runner, dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    Case("Trilu", x).check(runner, np.triu(x))
    Case("Pad", x, [0, 1, 1, 0]).check(runner, np.pad(x, [(0, 1), (1, 0)]))
    Case("ScatterND", x, np.int64([[1], [0]]), x).check(runner, x[::-1])
    Case("NonZero", x).check(runner, np.array(np.nonzero(x)))


def test_a_cast_rounds_once(runner):
    x = np.float64([1 + 2**-11 + 2**-40, 1e6, np.nan])
    with np.errstate(over="ignore"):
        want = x.astype("float16")
    Case("Cast", x, to=TensorProto.FLOAT16).check(runner, want, rtol=0, atol=0)
    Case("CastLike", SPECIAL, np.array([True])).check(runner, SPECIAL != 0)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pads_may_be_longer_than_the_axis(runner, mode):
    x = np.arange(6, dtype="float32").reshape(2, 1, 3)
    want = np.pad(x, [(2, 1), (3, 0), (7, 8)], mode)
    Case("Pad", x, [2, 3, 7, 1, 0, 8], mode=mode).check(runner, want)


def test_reductions_of_nothing_and_over_nothing(runner):
    empty = np.zeros((2, 0), "float32")
    for name, value in {"Sum": 0, "Prod": 1, "Max": -np.inf, "LogSumExp": -np.inf, "L2": 0}.items():
        Case(f"Reduce{name}", empty, [1]).check(runner, np.full((2, 1), value, "float32"))
    x = np.float32([-2, 3])
    Case("ReduceSum", x, noop_with_empty_axes=1).check(runner, x)
    Case("ReduceSumSquare", x, [], noop_with_empty_axes=1).check(runner, x * x)
    Case("ReduceMean", np.float32(3)).check(runner, np.float32(3))
    Case("ReduceMax", np.array([[False, True], [False, False]]), [1]).check(runner)


def test_nan_and_infinities_are_ranked(runner):
    x = np.float32([1, np.nan, -np.inf, np.inf, np.nan, 1])
    Case("ArgMin", x).check(runner, np.int64([1]))
    Case("ReduceMax", x).check(runner, np.float32([np.nan]))
    Case("ReduceLogSumExp", x[2:4]).check(runner, np.float32([np.inf]))
    for largest, order in enumerate(np.int64([[2, 0, 5, 3, 1], [1, 4, 3, 0, 5]])):
        Case("TopK", x, [5], largest=largest, results=2).check(runner, x[order], order)
    Case("Unique", x).check(runner, np.unique(x))


def test_early_versions_take_attributes(runner):
    x = np.arange(12, dtype="float32").reshape(3, 1, 4)
    for case in [
        Case("Slice", x, starts=[1, -3], ends=[END, -1], axes=[0, 2], opset=9),
        Case("Pad", x, pads=[0, 1, -1, 1, 0, 2], value=1.5, opset=10),
        Case("Clip", x, min=2.0, opset=10),
        Case("TopK", x, k=2, opset=9, results=2),
        Case("Split", x, split=[1, 2], opset=11, results=2),
        Case("Squeeze", x, axes=[1], opset=11),
        Case("Unsqueeze", x, axes=[4, 0], opset=11),
        Case("Scatter", x, np.int64([[[2, 0]]]), np.float32([[[-1, -2]]]), opset=9),
    ]:
        case.check(runner)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu(runner, approximate):
    Case("Gelu", np.linspace(-30, 30, 601, dtype="float32"), approximate=approximate).check(runner)


SQUARE = np.zeros((2, 2), "float32")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "case",
    [
        Case("Gather", SQUARE, np.int64([2])),
        Case("Gather", SQUARE, [-3]),
        Case("GatherElements", SQUARE, np.int64([[0, 2]])),
        Case("GatherND", SQUARE, np.int64([[0, 2]])),
        Case("ScatterND", SQUARE, np.int64([[0, 2]]), np.float32([1])),
        Case("ScatterND", SQUARE, [[0, 2]], np.float32([1])),
        Case("ScatterElements", SQUARE, np.int64([[-3]]), np.float32([[1]])),
        Case("ReverseSequence", SQUARE, np.int64([1, 3])),
        Case("ReverseSequence", SQUARE, np.int64([1, -1])),
        Case("Compress", SQUARE, np.array([True, False, True]), axis=0),
    ],
    ids=lambda case: case.model.graph.node[0].op_type,
)
def test_an_index_out_of_range_is_refused(runner, case, mode):
    with pytest.raises(Refused, match="index"):
        runner.run(case.model, case.feed, mode)
