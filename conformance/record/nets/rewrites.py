"""A net for each form that a bundled rewrite looks for. A function has its rewrite's name."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from common import LOOSE, Tolerance, f32, i32
from families import fused

from .builder import Blob, Net

ROUNDED_TO_HALF = Tolerance(1e-2, 1e-3)  # at every step, or only at the last


def swapped(n: Net, x: Blob) -> Blob:
    """Heads and positions change places."""
    return n("Transpose", x, axes=[0, 2, 1, 3])


def recognise_gates(n: Net) -> None:
    x = n.input("X", n.draw.uniform(-5, 5, 3, 7))
    n.case("gelu", x * (n("Erf@2", x / math.sqrt(2)) + 1.0) * 0.5)
    inner = (x + n("Pow", x, exponent=3.0) * 0.044715) * math.sqrt(2 / math.pi)
    n.case("gelu_by_tanh", x * 0.5 * (n("Tanh", inner) + 1.0))
    n.case("silu", x * n("Sigmoid", x))
    n.case("quick_gelu", n("Sigmoid", x * 1.702) * x)
    n.case("hard_swish_by_clip", x * n("Clip", x + 3.0, min=0.0, max=6.0) / 6.0)
    n.case("hard_swish", x * n("HardSigmoid@2", x, alpha=1 / 6, beta=0.5))


def recognise_normalizations(n: Net) -> None:
    def mean(blob: Blob) -> Blob:
        return n("ReduceMean", blob, axes=[2], keepdims=1)

    x = n.input("X", n.draw.normal(2, 3, 7, mean=1))
    scale, bias = (n.constant(name, n.draw.nonzero(7)) for name in ("scale", "bias"))
    centred = x - mean(x)
    deviation = n("Sqrt", mean(n("Pow", centred, exponent=2.0)) + 0.05)
    n.case("layer", centred / deviation * scale + bias)
    n.case("rms", x * n("Reciprocal@2", n("Sqrt", mean(x * x) + 0.05)) * scale)
    n.case("rms_by_power", scale * (x * n("Pow", mean(n("Sqr", x)) + 0.1, exponent=-0.5)))


def recognise_rotary(n: Net) -> None:
    x = n.input("X", n.draw.normal(1, 2, 3, 6))
    first, second = (n("Slice@2", x, [a], [b], [-1]) for a, b in ((0, 3), (3, 2**63 - 1)))
    crossed, _ = n.several("Concat", "crossed sizes", n("Negative", second), first, axis=-1)
    for name, shape in (("rank_4_tables", (1, 1, 3, 6)), ("matrices", (3, 6))):
        cos, sin = (n.input(table, n.draw.uniform(-1, 1, *shape)) for table in ("cos", "sin"))
        n.case(name, x * cos + crossed * sin)


def recognise_attention(n: Net) -> None:
    r = n.draw

    def operands(*batch: int) -> Any:
        shapes = {"Q": (3, 4), "K": (5, 4), "V": (5, 6)}
        return (n.input(name, r.normal(*batch, *shape)) for name, shape in shapes.items())

    q, k, v = operands(1, 2)
    scores = n("BatchMatMul", q, n("Transpose", k, axes=[0, 1, 3, 2])) / 2.0
    masked = scores + n.input("mask", r.normal(3, 5))
    n.case("added_mask", n("BatchMatMul", n("Softmax", masked, axis=3), v))

    q, k, v = operands(2)
    seen = n.input("seen", np.tri(3, 5, 1, dtype=bool))
    filled = n("Where@2", seen, n("BatchMatMul", q * 0.6, k, trans_b=1), -3e38)
    n.case("filled_rank_3", n("BatchMatMul", n("Softmax", filled, axis=-1), v))


def stride_heads(n: Net) -> None:
    r = n.draw
    shapes = {"Q": (1, 3, 2, 4), "K": (1, 5, 2, 4), "V": (1, 5, 2, 6)}
    heads = [swapped(n, n.input(name, r.normal(*shape))) for name, shape in shapes.items()]
    n.case("transposed", swapped(n, n("Attention@2", *heads)))

    def repeated(name: str, size: int) -> Blob:
        apart = n("ExpandDims", n.input(name, r.normal(1, 2, 5, size)), dims=[2])
        expanded = n("Expand@2", apart, [1, 1, 3, 1, 1])
        return n.several("Reshape", f"{name}6 {name}_shape", expanded, shape=[0, 6, -1, size])[0]

    q = n.input("Q", r.normal(1, 6, 3, 4))
    n.case("repeated", n("Attention@2", q, repeated("K", 4), repeated("V", 2), causal=1))


def grow_caches(n: Net) -> None:
    r = n.draw

    def past(name: str, size: int) -> Blob:
        store = n.input(f"{name}_store", r.normal(1, 2, 7, size))
        return n(
            "ReadState@2", store, n.input(f"{name}_extent", np.zeros((1, 2, 5, size, 0), "u1"))
        )

    def new(name: str, size: int) -> Blob:
        return n.input(name, r.normal(1, 2, 3, size))

    keys, values = (
        n.several("Concat", f"{name}s {name}_sizes", past(name, size), new(name, size), axis=2)[0]
        for name, size in (("key", 4), ("value", 6))
    )
    n.case("joined", n("Attention@2", new("Q", 4), keys, values), keys)
    start = n.input("start", np.array([1]))
    n.case("updated", n("CacheUpdate@2", past("key", 4), new("key", 4), start))


def fuse_elementwise(n: Net) -> None:
    r = n.draw
    x, y = n.input("X", r.normal(2, 3, 7)), n.input("Y", r.normal(2, 3, 7))
    row, column = n.input("row", r.nonzero(7, low=0.5)), n.input("column", r.normal(3, 1))
    n.case("broadcast", n("Tanh", (x - column) / row) * y + 1.5)
    shared = n("LeakyRelu", x * y, alpha=0.2)
    n.case("shared_step", n("Exp", n("Negative", n("Abs", shared))) - shared)
    product = n("MatMul@2", x, n.constant("W", r.normal(7, 5)))
    n.case("after_product", n("Relu", product) * column)

    # Powers of two keep each step exact, so no result depends on a rounding.
    codes = n.input("codes", r.ints(0, 256, 3, 7, dtype="u1"))
    floats = n("Relu", n("DequantizeLinear@2", codes, 0.125, np.uint8(100)) - 0.75)
    n.case("between_bytes", n("QuantizeLinear@2", floats, 0.25, np.int8(-20)))


def bytes_of(n: Net, *shape: int, dtype: str = "u1") -> Any:
    return n.draw.ints(0, 256, *shape).astype(dtype)


def fuse_products(n: Net) -> None:
    r = n.draw
    x, bias = n.input("X", r.normal(2, 3, 7)), n.constant("bias", r.normal(5))
    n.case("bias", n("MatMul@2", x, n.constant("W", r.normal(7, 5))) + bias)
    n.case("transposed", bias + n("MatMul@2", x, n.constant("W", r.normal(5, 7)), trans_b=1))

    a, w = n.input("A", bytes_of(n, 3, 7)), n.constant("W", bytes_of(n, 7, 5, dtype="i1"))
    sums = n("Cast", n("MatMulInteger@2", a, w, np.uint8(120)), to=1)
    n.case("integers", sums * n.constant("scale", r.uniform(1, 2, 5) / 1024) + bias)

    a, w = n.input("A", r.normal(3, 64)), n.constant("W", bytes_of(n, 5, 2, 16))
    scales = n.constant("scales", r.uniform(0.01, 0.1, 5, 2))
    blocks = n("MatMulNBits@2", a, w, scales, K=64, N=5, block_size=32)
    n.case("blocks", blocks + bias, tolerance=LOOSE)


def join_products(n: Net) -> None:
    r = n.draw
    x = n.input("X", r.normal(2, 3, 7))
    q, k, v = (n("MatMul@2", x, n.constant(f"W{d}", r.normal(7, d))) for d in (4, 5, 6))
    n.case("three", q + n.constant("bias", r.normal(4)), k, v)


def multiply_integers(n: Net) -> None:
    def image(*shape: int) -> Blob:
        return n("DequantizeLinear@2", n.input("X", bytes_of(n, *shape)), 0.02, np.uint8(120))

    def weights(*shape: int, axis: int) -> Blob:
        scale = n.constant("scale", n.draw.uniform(1, 2, shape[axis]) / 128)
        codes = n.constant("W", bytes_of(n, *shape, dtype="i1"))
        return n("DequantizeLinear@2", codes, scale, axis=axis)

    n.case("product", n("MatMul@2", image(3, 7), weights(7, 5, axis=1)), tolerance=LOOSE)
    bias = n.constant("bias", n.draw.normal(4))
    y = n("Conv", image(1, 2, 5, 6), weights(4, 2, 3, 3, axis=0), bias, kernel=3, stride=2, pad=1)
    n.case("convolution", y, tolerance=LOOSE)


def fuse_convolutions(n: Net) -> None:
    r = n.draw

    def conv(x: Blob, name: str, *shape: int, **args: Any) -> Blob:
        filters = n.constant(name, r.normal(*shape, std=0.5))
        bias = n.constant(f"{name}_bias", r.normal(shape[0]))
        return n("Conv", x, filters, bias, kernels=list(shape[2:]), **args)

    def normalized(x: Blob) -> Blob:
        size = x.value.shape[1]
        terms = [n.constant(name, r.nonzero(size)) for name in ("scale", "shift", "mean")]
        variance = n.constant("variance", r.uniform(0.5, 2, size))
        return n("SpatialBN", x, *terms, variance, is_test=1, epsilon=0.1)

    x = n.input("X", r.normal(1, 2, 5, 6))
    y = normalized(conv(x, "W", 4, 2, 3, 3, pads=[1, 0, 0, 0]))
    residual = n.input("residual", r.normal(*y.value.shape))
    n.case("normalization_and_residual", n("Relu", n("Sum", y, residual)), tolerance=LOOSE)
    y = n("PRelu", conv(x, "W", 2, 1, 3, 3, group=2), n.constant("slopes", r.uniform(0, 1, 2)))
    y = n("Clip", conv(y, "W2", 3, 2, 1, 1), min=-0.5, max=1.5)
    n.case("depthwise_then_pointwise", y, tolerance=LOOSE)
    pooled = n("MaxPool", conv(x, "W", 4, 2, 1, 3), kernel=2, stride=2)
    n.case("normalization_after_pool", n("Relu", normalized(pooled)), tolerance=LOOSE)
    branches = conv(x, "W", 3, 2, 3, 3), n("Sigmoid", conv(x, "W2", 4, 2, 3, 3))
    n.case("branches", n.several("Concat", "Y sizes", *branches, axis=1)[0], tolerance=LOOSE)
    # Eight channels and more than 28 pixels make Winograd's tiles worth their while.
    y = conv(n.input("X", r.normal(1, 8, 5, 6)), "W", 9, 8, 3, 3, pad=1)
    n.case("winograd", n("LeakyRelu", y, alpha=0.2), tolerance=LOOSE)


def channel_terms(n: Net) -> None:
    """A rewrite gives this operator only constants, so that it is folded out of every plan."""

    def composed(bias: Any, *rest: Any, epsilon: float, **_: Any) -> Any:
        # The steps are affine, so what they make of 0 and 1 gives the shift and the factor.
        x = np.array([[0.0], [1.0]]) + bias
        y = (
            n.references["SpatialBN"](x, *rest[:4], is_test=1, epsilon=epsilon)[0] - rest[4]
        ) * rest[5]
        return np.stack([y[1] - y[0], y[0], rest[6]])

    names = "bias scale shift mean variance offset gain slopes".split()
    operands = [n.input(name, n.draw.uniform(0.2, 2, 1 if name == "gain" else 7)) for name in names]
    args: dict[str, Any] = {"channels": 7, "steps": [0, 3, 1, 2, 4], "epsilon": 0.1}
    n.case("every_step", *n.several("cpu::ChannelTerms", "terms", *operands, by=composed, **args))
    n.refuses("too few operands", "cpu::ChannelTerms", "terms", operands[0], **args)


def keep_height(n: Net) -> None:
    r = n.draw
    x = n.input("X", r.normal(2, 3, 11))
    y = n("Tanh", n("Conv@2", x, n.constant("W", r.normal(4, 3, 2, std=0.5)))) * 1.5
    n.case("two_layers", n("Conv@2", y, n.constant("W2", r.normal(5, 4, 3)), strides=[2]))


def widen_floats(n: Net) -> None:
    r = n.draw
    # The rewrite wants 4,096 weights, which are made from a few.
    table = n("Tile@2", n.constant("W", r.normal(7, 5).astype("f2")), [120, 1])
    rows = n("Gather", table, n.input("ids", r.ints(0, 840, 3)))
    sums = rows + n.input("X", r.normal(3, 5).astype("f2"))
    y = n("Softmax@2", n("Transpose", sums))
    n.case("float16", y, tolerance=ROUNDED_TO_HALF, dtype=np.float16)


def fuse_lookup_update(n: Net) -> None:
    r = n.draw
    indices, lengths = n.input("indices", r.repeated(5, 6)), n.input("lengths", i32(2, 0, 1, 3))
    dy, rate = n.input("dY", r.nonzero(4, 7)), n.input("lr", f32(-0.3))
    param, moment = n.input("param", r.normal(5, 7)), n.input("moment", r.uniform(0.1, 2, 5, 7))

    for name, mean in (("table_sum", 0), ("table_mean", 1)):
        grad = n("SparseLengthsTableGradient", param, indices, lengths, dy, mean=mean)
        inputs: Any = param, moment, grad, rate
        n.case(name, *n.several("Adagrad", "param moment", *inputs, by=fused.on_table("Adagrad")))
    grad = n("SparseLengthsIndicesInGradientSumGradient", dy, lengths, indices)
    n.case(
        "slices", *n.several("SparseAdagrad", "param moment", param, moment, indices, grad, rate)
    )
    grad = n("SparseLengthsIndicesInGradientMeanGradient", dy, lengths, indices)
    inputs = param, n.input("moment", r.uniform(0.1, 2, 5)), indices, grad, rate
    n.case("row_wise_mean", *n.several("RowWiseSparseAdagrad", "param moment", *inputs))


def fill_from_shapes(n: Net) -> None:
    """It fires only on a device."""
    x = n.input("X", n.draw.normal(3, 7))
    n.case("like_a_result", n("ConstantFill", n("Relu", x), value=1.5) - x)


FILES = {
    **{
        f"cpu.{fill.__name__}": fill
        for fill in (
            fill_from_shapes,
            fuse_convolutions,
            fuse_elementwise,
            fuse_lookup_update,
            fuse_products,
            grow_caches,
            join_products,
            keep_height,
            multiply_integers,
            recognise_attention,
            recognise_gates,
            recognise_normalizations,
            recognise_rotary,
            stride_heads,
            widen_floats,
        )
    },
    "channel_terms": channel_terms,
}
