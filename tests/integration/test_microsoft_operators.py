"""The operators of com.microsoft, one node at a time, against ONNX Runtime."""

import numpy as np
import pytest

from onnx_support import MODES, Refused, make_model, node, reference

DOMAIN = "com.microsoft"
RANDOM = np.random.default_rng(0)


def real(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def scale(*shape):
    return np.asarray(RANDOM.uniform(0.005, 0.02, shape), np.float32)


def unsigned(*shape):
    return np.asarray(RANDOM.integers(0, 256, shape), np.uint8)


def signed(*shape):
    """Of 7 bits, so that ONNX Runtime's sums of pairs don't saturate."""
    return np.asarray(RANDOM.integers(-64, 64, shape), np.int8)


def ints(values):
    return np.array(values, np.int32)


class Case:
    """`outputs` has a dot for each that is asked for, and a dash for each that is left out."""

    def __init__(self, op_type, *inputs, outputs=".", domain=DOMAIN, **attributes):
        names = ["" if it is None else f"x{i}" for i, it in enumerate(inputs)]
        results = [f"y{i}" if it == "." else "" for i, it in enumerate(outputs)]
        self.node = node(op_type, names, results, domain=domain, **attributes)
        self.feed = {name: it for name, it in zip(names, inputs, strict=True) if name}

    def model(self, opened=0, constant=False):
        """The first axes of the first input may be named, and the other inputs be weights."""
        first = self.feed["x0"]
        shape = [f"n{axis}" if axis < opened else size for axis, size in enumerate(first.shape)]
        others = {name: it for name, it in self.feed.items() if name != "x0"}
        inputs = {"x0": (first.dtype, shape), **({} if constant else others)}
        outputs = [name for name in self.node.output if name]
        weights = others if constant else None
        return make_model([self.node], inputs, outputs, weights, opset=14, domains=[DOMAIN])


def attention(*others, widths=(8, 8, 8), **how):
    inputs = real(2, 3, 6), real(6, sum(widths)), real(sum(widths))
    return Case("Attention", *inputs, *others, num_heads=2, **how)


def multi_head(*others, **how):
    inputs = real(2, 3, 8), real(2, 3, 8), real(2, 3, 8)
    return Case("MultiHeadAttention", *inputs, *others, num_heads=2, **how)


def grouped(length, past, lasts, total, packed=False, **how):
    batch = len(lasts)
    fresh = [real(batch, length, width) for width in (64, 32, 32)]
    fresh = [np.concatenate(fresh, 2), None, None] if packed else fresh
    cache = [real(batch, 2, past, 16), real(batch, 2, past, 16)]
    angles = [real(9, 8), real(9, 8)] if how.get("do_rotary") else []
    inputs = [*fresh, *cache, ints(lasts), ints(total), *angles]
    return Case("GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, outputs="...", **how)


def n_bits(bits, *others, depth=40, **how):
    inputs = real(2, 3, depth), unsigned(5, 3, 2 * bits), scale(15), *others
    return Case("MatMulNBits", *inputs, K=depth, N=5, bits=bits, block_size=16, **how)


def embedding(*others, segments=True, **how):
    ids, kinds = ints([[1, 4, 0], [6, 2, 2]]), ints([[0, 0, 1], [0, 1, 1]])
    tables = real(7, 8), real(5, 8), real(2, 8) if segments else None
    inputs = ids, kinds if segments else None, *tables, real(8), real(8), *others
    return Case("EmbedLayerNormalization", *inputs, **how)


def quantised(*shape):
    return unsigned(*shape), scale(), unsigned()


CASES = [
    Case("Gelu", real(2, 5) * 4),
    Case("BiasGelu", real(2, 3, 5), real(5)),
    Case("FastGelu", real(2, 5) * 4),
    Case("FastGelu", real(2, 3, 5), real(5)),
    Case("QuickGelu", real(2, 5) * 4),
    Case("QuickGelu", real(2, 5), alpha=1.0),
    Case("FusedMatMul", real(2, 3, 4), real(4, 5), alpha=0.5),
    Case("FusedMatMul", real(2, 4, 3), real(2, 5, 4), transA=1, transB=1),
    Case("FusedMatMul", real(3, 2, 6, 4), real(5, 2, 6, 4), transBatchA=1, transBatchB=1, transB=1),
    Case("FusedMatMul", real(2, 3, 4), real(4), transB=1),
    Case("FusedGemm", real(3, 4), real(5, 4), real(5), transB=1, beta=2.0, activation="Relu"),
    Case("FusedGemm", real(3, 4), real(4, 5), activation="LeakyRelu", activation_alpha=0.2),
    Case("FusedConv", real(2, 3, 5, 5), real(4, 3, 3, 3), pads=[1] * 4, activation="Sigmoid"),
    *(
        Case(
            "FusedConv",
            *(real(1, 2, 4, 4), real(4, 1, 3, 3), real(4), real(1, 4, 2, 2)),
            group=2,
            activation=name,
            activation_params=[0.2, 0.6],
        )
        for name in ("Clip", "HardSigmoid")
    ),
    Case("SkipLayerNormalization", real(2, 3, 8), real(2, 3, 8), real(8)),
    Case(
        "SkipLayerNormalization",
        *(real(2, 3, 8), real(3, 8), real(8), real(8), real(8)),
        epsilon=0.1,
        outputs=".--.",
    ),
    Case(
        "SkipSimplifiedLayerNormalization",
        *(real(2, 3, 8), real(2, 3, 8), real(8), real(8)),
        outputs=".--.",
    ),
    Case("SimplifiedLayerNormalization", real(2, 3, 8), real(3, 8), axis=1, domain=""),
    Case("LayerNormalization", real(2, 3, 8), real(8), real(8), domain=""),
    embedding(ints([[1, 1, 0], [1, 1, 1]]), outputs="..."),
    embedding(None, ints([[4, 0, 2]]), segments=False, outputs=".."),
    Case(
        "QEmbedLayerNormalization",
        *(ints([[1, 4, 0]]), ints([[0, 1, 1]]), unsigned(7, 8), unsigned(5, 8), unsigned(2, 8)),
        *(unsigned(8), unsigned(8), ints([[1, 1, 0]])),
        *(make() for make in [scale] * 5 + [unsigned] * 5),
        outputs="..",
    ),
    attention(),
    attention(ints([2, 3]), scale=0.3),
    attention(ints([3, 2, 1, 0])),
    attention(ints([[1, 0, 1], [1, 1, 0]]), mask_filter_value=-2.0),
    attention(ints(RANDOM.integers(0, 2, (2, 3, 3)) | np.eye(3, dtype=int))),
    attention(None, real(2, 2, 2, 4, 4), unidirectional=1, outputs=".."),
    attention(None, None, real(1, 2, 3, 3), widths=(8, 8, 4), qkv_hidden_sizes=[8, 8, 4]),
    Case(
        "QAttention",
        *(unsigned(2, 3, 8), signed(8, 24), real(24), scale(), scale(24), ints([2, 3])),
        *(unsigned(), signed(24)),
        num_heads=2,
    ),
    multi_head(real(24), ints([[1, 0, 1], [1, 1, 0]]), real(2, 1, 3, 3)),
    multi_head(
        None, None, None, real(2, 2, 4, 4), real(2, 2, 4, 4), unidirectional=1, outputs="..."
    ),
    Case("MultiHeadAttention", real(2, 3, 8), real(2, 5, 8), real(2, 5, 4), real(20), num_heads=2),
    Case("MultiHeadAttention", real(2, 3, 8), real(2, 2, 5, 4), real(2, 2, 5, 4), num_heads=2),
    grouped(3, 0, [2, 2], 3),
    grouped(1, 4, [4, 2], 5, do_rotary=1, softcap=0.5),
    grouped(3, 4, [6], 7, packed=True, do_rotary=1, rotary_interleaved=1, local_window_size=2),
    grouped(1, 8, [4, 2], 5),
    Case("RotaryEmbedding", real(2, 3, 8), np.array([2]), real(9, 2), real(9, 2)),
    Case(
        "RotaryEmbedding",
        *(real(2, 2, 3, 8), np.array([[0, 5, 1], [2, 3, 4]]), real(9, 2), real(9, 2)),
        interleaved=1,
        num_heads=2,
        rotary_embedding_dim=4,
    ),
    Case("MatMulIntegerToFloat", unsigned(2, 3, 8), signed(8, 5), scale(), scale(1)),
    Case(
        "MatMulIntegerToFloat",
        *(unsigned(3, 7), signed(7, 5), scale(1), scale(5), unsigned(), signed(5), real(5)),
    ),
    Case("DynamicQuantizeMatMul", real(2, 3, 8), signed(8, 5), scale(5), signed(5), real(5)),
    Case("DynamicQuantizeMatMul", real(3, 8), unsigned(8, 5), scale()),
    n_bits(4),
    n_bits(4, unsigned(10), None, real(5), depth=48),
    n_bits(4, real(15) + 8),
    n_bits(2, unsigned(5)),
    n_bits(8, unsigned(15)),
    Case("QGemm", *quantised(3, 8), signed(5, 8), scale(5), signed(5), ints(range(5)), transB=1),
    Case("QGemm", *quantised(3, 8), signed(8, 5), scale(), signed(), None, scale(), unsigned()),
    Case("QLinearAdd", *quantised(2, 3, 4), *quantised(4), np.array(0.03, np.float32), unsigned()),
    Case("QLinearMul", *quantised(2, 4), *quantised(2, 1), scale(), unsigned()),
    Case("QLinearSigmoid", *quantised(2, 9), scale(), None),
    Case("QLinearLeakyRelu", *quantised(2, 9), scale(), unsigned(), alpha=0.3),
    Case("QLinearGlobalAveragePool", *quantised(2, 3, 4, 5), scale(), unsigned()),
    Case("QLinearGlobalAveragePool", *quantised(2, 3, 4, 5), scale(), unsigned(), channels_last=1),
]


def assert_agree(found, wanted, tolerance=2e-5):
    assert found.keys() == wanted.keys()
    for name, array in wanted.items():
        # A byte may be rounded the other way.
        slack = 1 if array.itemsize == 1 else tolerance
        assert found[name].dtype == array.dtype
        np.testing.assert_allclose(
            found[name].astype(float), array.astype(float), tolerance, slack, strict=True
        )


def name_of(case):
    return case.node.op_type


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_a_node_gives_what_onnx_runtime_does(runner, case, mode):
    model = case.model()
    assert_agree(runner.run(model, case.feed, mode), reference(model, case.feed))


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_so_does_one_with_weights_and_open_sizes(runner, case):
    model, feed = case.model(opened=2, constant=True), {"x0": case.feed["x0"]}
    assert_agree(runner.run(model, feed), reference(model, feed))


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_the_bounds_of_a_node_hold_its_results(embedded, case):
    model, x = case.model(constant=True), case.feed["x0"]
    (embedded.folder / "m.onnx").write_bytes(model.SerializeToString())
    [report] = embedded.json("ranges", "m.onnx", "--input", f"x0={x.min()}:{x.max()}")
    bounds = report["tensors"]
    for name, array in reference(model, {"x0": x}).items():
        assert bounds[name]["lo"] - 1e-4 <= array.min() <= array.max() <= bounds[name]["hi"] + 1e-4


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("parameters", [(2,), (2, 16)])
def test_a_quantised_lstm_is_the_lstm_of_its_weights(runner, mode, parameters):
    x, codes = real(5, 2, 6), [signed(2, 6, 16), signed(2, 4, 16)]
    scales, zero = [scale(*parameters), scale(*parameters)], np.zeros(parameters, np.int8)
    rest = real(2, 32), ints([5, 3]), real(2, 2, 4), real(2, 2, 4), None
    how = {"hidden_size": 4, "direction": "bidirectional", "outputs": "..."}
    case = Case("DynamicQuantizeLSTM", x, *codes, *rest, scales[0], zero, scales[1], zero, **how)
    weights = [(w * s.reshape(2, 1, -1)).mT.copy() for w, s in zip(codes, scales, strict=True)]
    plain = Case("LSTM", x, *weights, *rest, domain="", **how)
    found = runner.run(case.model(), case.feed, mode)
    assert_agree(found, reference(plain.model(), plain.feed))
    assert_agree(found, reference(case.model(), case.feed), tolerance=0.02)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (attention(do_rotary=1), "do_rotary is not supported"),
        (attention(ints([1, 2, 3])), "one or two numbers for each sequence"),
        (attention(widths=(7, 7, 7)), "can't be split into 2 heads"),
        (n_bits(4, None, ints(range(40))), "g_idx is not supported"),
        (n_bits(3), "bits must be 2, 4 or 8"),
        (grouped(1, 4, [4], 5, smooth_softmax=1), "smooth_softmax is not supported"),
        (grouped(1, 4, [4], 5, kv_cache_bit_width=4), "kv_cache_bit_width"),
        (grouped(1, 2, [4], 5), "out of range"),
        (embedding(None, ints([[0, -1, 1]])), "out of range"),
        (Case("FusedGemm", real(2, 2), real(2, 2), activation="Cos"), "'Cos' is not supported"),
        (Case("QLinearSigmoid", *quantised(2)), "Y_scale is required"),
        (Case("Tokenizer", real(2)), r"com.microsoft.Tokenizer \(unknown\)"),
    ],
)
def test_what_is_not_supported_is_refused(runner, case, reason):
    with pytest.raises(Refused, match=reason):
        runner.run(case.model(), case.feed)


OWN_DOMAIN = """
from air import CREATE_DOMAIN, REGISTER_OP, OprProp, TypeRule

CREATE_DOMAIN("com.microsoft", 9)


def negate(x, y):
    for i in range(x.size):
        y[i] = -x[i]


op = REGISTER_OP("Gelu").description("Negates").set_arg_num(1).add_prop(OprProp.EXPR)
op.type_and_shape_inference(TypeRule("any")).body(negate)
"""


def test_a_registered_domain_of_the_same_name_comes_first(embedded):
    assert "MatMulNBits" in embedded.run("domain", "show", DOMAIN)[0]
    assert "built in" in embedded.refusal("domain", "remove", DOMAIN)
    x = real(4)
    nodes = [node("Gelu", "x", "y", domain=DOMAIN), node("QuickGelu", "x", "z", domain=DOMAIN)]
    model = make_model(nodes, {"x": x}, "y z", domains=[DOMAIN])
    (embedded.folder / "m.onnx").write_bytes(model.SerializeToString())
    (embedded.folder / "own.py").write_text(OWN_DOMAIN)
    embedded.save(x=x)
    wanted = reference(model, {"x": x})

    def run():
        embedded.run("run", "m.onnx", "--input", "x=x.npy", "-o", "out.npz")
        return dict(embedded.load("out.npz"))

    embedded.run("domain", "register", "own.py")
    assert_agree(run(), {**wanted, "y": -x})
    embedded.run("domain", "remove", DOMAIN)
    assert_agree(run(), wanted)


def test_a_cache_grows_from_nothing_as_tokens_come(runner):
    def step(length, past):
        return grouped(length, past, [past + length - 1], past + length, do_rotary=1)

    first = step(3, 0)
    sizes = {"x0": 1, "x1": 1, "x2": 1, "x3": 2, "x4": 2}
    model = first.model()
    for info in model.graph.input:
        if info.name in sizes:
            axis = sizes[info.name]
            info.type.tensor_type.shape.dim[axis].dim_param = f"n{axis}"
    loaded = runner.load(model)
    for case in (first, step(1, 3), step(1, 4), step(2, 5)):
        assert_agree(runner.outputs(loaded, case.feed), reference(model, case.feed))
    runner.unload(loaded)


def test_an_operator_can_be_called_by_itself(embedded):
    case = Case("BiasGelu", real(2, 5), real(5))
    embedded.run("call", f"{DOMAIN}.BiasGelu", *embedded.save(**case.feed), "-o", "y.npy")
    assert_agree({"y0": embedded.load("y.npy")}, reference(case.model(), case.feed))
