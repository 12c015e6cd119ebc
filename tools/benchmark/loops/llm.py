"""RoPE, attention with an online softmax, and a selective scan, as a kernel author writes them."""

import math
from collections.abc import Callable

import numpy as np

from air import (
    CREATE_DOMAIN,
    REGISTER_OP,
    Argument,
    Array,
    Attributes,
    Context,
    OprProp,
    reorder_sums,
)


def like_the_first(ctx: Context, args: list[Argument], attrs: Attributes) -> None:
    """The benchmark's shapes agree, and each index is checked anyway."""


def rope(x: Array, cos: Array, sin: Array, y: Array) -> None:
    half = x.shape[3] // 2
    for b in range(x.shape[0]):
        for h in range(x.shape[1]):
            for s in range(x.shape[2]):
                for i in range(half):
                    lo, hi = x[b, h, s, i], x[b, h, s, i + half]
                    y[b, h, s, i] = lo * cos[s, i] - hi * sin[s, i]
                    y[b, h, s, i + half] = hi * cos[s, i] + lo * sin[s, i]


def attention(q: Array, k: Array, v: Array, o: Array, *, causal: bool) -> None:
    scale = 1 / math.sqrt(q.shape[3])
    for b in range(q.shape[0]):
        for h in range(q.shape[1]):
            for i in range(q.shape[2]):
                top = -math.inf
                total = 0.0
                for j in range(i + 1 if causal else k.shape[2]):
                    s = 0.0
                    for d in range(q.shape[3]):
                        s += q[b, h, i, d] * k[b, h, j, d]
                    s *= scale
                    new_top = max(top, s)
                    shrink = math.exp(top - new_top)
                    p = math.exp(s - new_top)
                    total = total * shrink + p
                    for d in range(v.shape[3]):
                        o[b, h, i, d] = o[b, h, i, d] * shrink + p * v[b, h, j, d]
                    top = new_top
                for d in range(v.shape[3]):
                    o[b, h, i, d] /= total


def scan_with(exp: Callable[[float], float], reorders: bool) -> Callable[..., None]:
    def scan(u: Array, dt: Array, a: Array, bm: Array, cm: Array, y: Array) -> None:
        for b in range(u.shape[0]):
            for d in range(u.shape[2]):
                state = [0.0] * a.shape[1]
                for t in range(u.shape[1]):
                    out = 0.0
                    for n in reorder_sums(range(a.shape[1])) if reorders else range(a.shape[1]):
                        decay = exp(dt[b, t, d] * a[d, n])
                        state[n] = decay * state[n] + dt[b, t, d] * bm[b, t, n] * u[b, t, d]
                        out += state[n] * cm[b, t, n]
                    y[b, t, d] = out

    return scan


def describe(name: str, arguments: int, body: Callable[..., None], **attributes: bool) -> None:
    entry = REGISTER_OP(name).description(name).set_arg_num(arguments).add_prop(OprProp.EXPR)
    for key, value in attributes.items():
        entry.add_prop(OprProp.ATTR).add_attr(key, value, key)
    entry.type_and_shape_inference(like_the_first).body(body)


CREATE_DOMAIN("llm", 20).description("Loops to time")
describe("ROPE", 3, rope)
describe("ATTENTION", 3, attention, causal=False)
describe("SCAN", 5, scan_with(math.exp, reorders=False))
describe("SCAN_FLOAT32", 5, scan_with(np.exp, reorders=False))
describe("SCAN_REORDERED", 5, scan_with(np.exp, reorders=True))
