"""Quantized products against exact sums in NumPy, at the sizes and values where kernels go wrong.

ONNX Runtime is no judge here: with AVX2, its products of uint8 and int8 saturate.
"""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_models import Graph, assert_same, in_opdock, in_reference, port

import opdock

f32, u8, i8, i32 = np.float32, np.uint8, np.int8, np.int32
ROWS = [(1,), (2,), (3,), (5,), (2, 4), (67,), (0,), (1,)]  # in turn, on one model
SIZES = [(1, 1), (3, 17), (31, 7), (64, 64), (130, 33), (1031, 70)]  # depth and columns
SIGNS = list(itertools.product([u8, i8], repeat=2))
each = pytest.mark.parametrize


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def codes(rng, dtype, shape=(), extreme=False):
    """With `extreme`, only the ends of the range, and the larger in the first row and column."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if not extreme:
        return np.asarray(rng.integers(low, high + 1, shape), dtype)
    values = rng.choice([low, high], shape).astype(dtype)
    values[:1] = values[..., :1] = low or high
    return values


def scales(rng, shape, are_powers):
    """Powers of two keep every step exact, so that even ties have one right answer."""
    return f32(2.0 ** (rng.integers(-8, -5, shape) if are_powers else rng.uniform(-8, -5, shape)))


def centred(values, zero):
    """In float64, which holds these integers and their sums exactly."""
    return values.astype(np.float64) - (0 if zero is None else zero)


def assert_rounded(got, real, zero, is_exact):
    """`real` is in steps of the result. Unless it is exact, a near tie may go either way."""
    margin, ends = 0 if is_exact else 1e-3, np.iinfo(zero.dtype)
    low, high = (np.clip(np.rint(real + m) + zero, ends.min, ends.max) for m in (-margin, margin))
    assert_same([got], [np.clip(got, low, high).astype(zero.dtype)])
    assert got.shape == real.shape


@each("depth, columns", SIZES)
@each("left, right", SIGNS)
@each("zeros", ["none", "one", "columns"])
def test_integer_products_are_exact(rng, depth, columns, left, right, zeros):
    for extreme, is_constant in itertools.product([False, True], repeat=2):
        b = codes(rng, right, (depth, columns), extreme)
        a_zero = None if zeros == "none" else codes(rng, left)
        b_zero = None if zeros == "none" else codes(rng, right, columns if zeros != "one" else ())
        g = Graph()
        g.MatMulInteger(g.input(left, name="a"), b if is_constant else g.feed(b), a_zero, b_zero)
        run = in_opdock(g.model())
        for rows in ROWS:
            a = codes(rng, left, (*rows, depth), extreme)
            expected = centred(a, a_zero) @ centred(b, b_zero)
            assert_same(run({**g.feeds, "a": a}), [expected.astype(i32)])


@each(
    "a_shape, b_shape, a_zeros, b_zeros",
    [
        ((5, 9), (9, 5), (5,), (5,)),
        ((2, 5, 9), (9, 4), (2, 5, 1), (1,)),
        ((2, 5, 9), (2, 9, 4), (1,), (2, 1, 4)),
        ((5, 9), (3, 9, 4), (), ()),
        ((9,), (9, 4), (), (4,)),
        ((5, 9), (9,), (), ()),
        ((5, 0), (0, 4), (), ()),
    ],
)
def test_integer_products_of_batches_and_vectors(rng, a_shape, b_shape, a_zeros, b_zeros):
    a, b = codes(rng, u8, a_shape), codes(rng, i8, b_shape)
    a_zero, b_zero = codes(rng, u8, a_zeros), codes(rng, i8, b_zeros)
    g = Graph()
    g.MatMulInteger(g.feed(a), b, g.feed(a_zero), b_zero)
    expected = centred(a, a_zero[:, None] if a_zero.ndim == 1 else a_zero) @ centred(b, b_zero)
    assert_same(in_opdock(g.model())(g.feeds), [expected.astype(i32)])


def test_a_long_sum_keeps_bits_that_float32_would_lose():
    a, b = np.full((2, 30001), 255, u8), np.full((30001, 3), -128, i8)
    b[0] = 1
    g = Graph()
    g.MatMulInteger(g.feed(a), b)
    assert_same(in_opdock(g.model())(g.feeds), [np.full((2, 3), 255 - 30000 * 255 * 128, i32)])


def test_a_fed_weight_replaces_the_one_that_was_packed(rng):
    a, stored, fed = codes(rng, u8, (3, 32)), codes(rng, i8, (32, 16)), codes(rng, i8, (32, 16))
    g = Graph()
    g.MatMulInteger(g.feed(a), g.constant(stored, g.input(i8, stored.shape, "b")))
    run = in_opdock(g.model())
    for more, b in (({}, stored), ({"b": fed}, fed), ({}, stored)):
        assert_same(run({**g.feeds, **more}), [a.astype(i32) @ b])


def quantize_dynamically(x):
    low, high = x.min(initial=0), x.max(initial=0)
    scale = f32(high - low) / f32(255) if high > low else f32(1)
    zero = np.clip(np.rint(-low / scale), 0, 255)
    return np.clip(np.rint(x / scale) + zero, 0, 255), scale, zero


@each("depth, columns", SIZES)
@each("right, by_column", [(i8, False), (i8, True), (u8, False), (u8, True)])
@each("form", ["nodes", "nodes with bias", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"])
def test_dynamic_quantization(rng, depth, columns, right, by_column, form):
    shape = (columns,) if by_column else ()
    b, b_scale = codes(rng, right, (depth, columns), by_column), scales(rng, shape, False)
    b_zero = codes(rng, right, shape) if right == u8 else np.zeros(shape, i8)
    bias = f32(rng.normal(size=columns) * (form != "nodes"))
    g = Graph()
    g.input(f32, name="x")
    if form == "DynamicQuantizeMatMul":
        g.op("com.microsoft::" + form, "x", b, b_scale, b_zero, bias)
    else:
        a, a_scale, a_zero = g.DynamicQuantizeLinear("x", outputs=3)
        if form == "MatMulIntegerToFloat":
            g.op("com.microsoft::" + form, a, b, a_scale, b_scale, a_zero, b_zero, bias)
        else:
            product = g.Cast(g.MatMulInteger(a, b, a_zero, b_zero), to=TensorProto.FLOAT)
            y = g.Mul(product, g.Mul(a_scale, b_scale))
            if form != "nodes":
                g.Add(bias, y)
    run = in_opdock(g.model())
    for rows in ROWS:
        x = f32(rng.normal(size=(*rows, depth)))
        for given in (x, np.abs(x) + 1, -np.abs(x), f32(x > -1), 0 * x):
            a, a_scale, a_zero = quantize_dynamically(given)
            expected = centred(a, a_zero) @ centred(b, b_zero) * a_scale * b_scale + bias
            assert_same(run({"x": given}), [f32(expected)], 1e-6)


def test_a_scaled_product_has_the_dtype_of_its_scales():
    g, half = Graph(), np.float16(0.5)
    g.op(
        "com.microsoft::MatMulIntegerToFloat", g.feed(u8([[255] * 4])), i8([[-128]] * 4), half, half
    )
    assert_same(in_opdock(g.model())(g.feeds), [np.float16([[-255 * 128]])])


def test_products_that_share_a_quantized_input_leave_it_readable(rng):
    x, weights = f32(rng.normal(size=(5, 40))), codes(rng, i8, (2, 40, 24))
    g = Graph()
    a, scale, zero = g.DynamicQuantizeLinear(g.feed(x), outputs=3)
    sums = [g.MatMulInteger(a, b, zero) for b in weights]
    ys = [g.Mul(g.Cast(y, to=TensorProto.FLOAT), g.Mul(scale, f32(0.5))) for y in sums]
    got = in_opdock(g.model(*ys, sums[0], a, scale, zero))(g.feeds)
    a, scale, zero = quantize_dynamically(x)
    sums = centred(a, zero) @ weights
    assert_same(got, [*f32(sums * scale / 2), i32(sums[0]), u8(a), f32(scale), u8(zero)], 1e-6)


class Layer:
    """The weights of a statically quantized layer, whose output channels lie along `axis`."""

    def __init__(self, rng, left, right, shape, axis, by_channel, is_exact):
        channels = (shape[axis],) if by_channel else ()
        self.axis, self.is_exact = axis, is_exact
        self.x = [scales(rng, (), is_exact), codes(rng, left)]
        w_zero = codes(rng, right, channels) * right(right == u8 or not by_channel)
        self.w = [codes(rng, right, shape, by_channel), scales(rng, channels, is_exact), w_zero]
        self.bias = rng.integers(-5000, 5000, shape[axis]).astype(i32)
        self.unit = self.x[0] * self.w[1]
        # Most results fall within the range, and some saturate.
        spread = 2.0 ** np.round(np.log2(150 * (np.prod(shape) / shape[axis]) ** 0.5))
        self.y = [f32(spread * self.x[0] * self.w[1].max() * (1 if is_exact else 1.1)), left(100)]
        along_axis = [-1 if i == axis else 1 for i in range(len(shape))]
        self.centred = centred(self.w[0], w_zero.reshape(along_axis))

    def dequantized(self, g):
        return [
            g.DequantizeLinear("x", *self.x),
            g.DequantizeLinear(*self.w, axis=self.axis),
            g.DequantizeLinear(self.bias, self.unit, axis=0),
        ]

    def check(self, got, sums):
        """The channels come last."""
        assert_rounded(got, sums * self.unit / self.y[0], self.y[1], self.is_exact)


@each("depth, columns", SIZES[:-1] + [(255, 70)])
@each("left, right", SIGNS[:2] + SIGNS[3:])
@each("form", ["MatMul", "Gemm", "Gemm and Relu", "QLinearMatMul", "QGemm"])
def test_static_products(rng, depth, columns, left, right, form):
    is_gemm = "Gemm" in form
    shape, axis = ((columns, depth), 0) if is_gemm else ((depth, columns), 1)
    for by_channel, is_exact in itertools.product([False, True], repeat=2):
        layer, g = Layer(rng, left, right, shape, axis, by_channel, is_exact), Graph()
        g.input(left, name="x")
        if form == "QLinearMatMul":
            g.QLinearMatMul("x", *layer.x, *layer.w, *layer.y)
        elif form == "QGemm":
            g.op("com.microsoft::QGemm", "x", *layer.x, *layer.w, layer.bias, *layer.y, transB=1)
        else:
            x, w, bias = layer.dequantized(g)
            y = g.Gemm(x, w, bias, transB=1) if is_gemm else g.MatMul(x, w)
            g.QuantizeLinear(g.Relu(y) if "Relu" in form else y, *layer.y)
        run = in_opdock(g.model())
        for rows in [r for r in ROWS if len(r) == 1 or not is_gemm]:
            x = codes(rng, left, (*rows, depth), by_channel)
            a = centred(x, layer.x[1])
            sums = a @ layer.centred.T + layer.bias if is_gemm else a @ layer.centred
            layer.check(run({"x": x})[0], sums.clip(0) if "Relu" in form else sums)


def convolve(x, w, group=1, strides=None, dilations=None, pads=None):
    """The result has its channels last."""
    rank = x.ndim - 2
    strides, dilations, pads = (
        strides or [1] * rank,
        dilations or [1] * rank,
        pads or [0] * 2 * rank,
    )
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    reach = [(k - 1) * d + 1 for k, d in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, range(2, x.ndim))
    windows = windows[(..., *(slice(None, None, step) for step in strides + dilations))]
    axes = [1, *range(-rank, 0)]
    groups = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    return np.concatenate([np.tensordot(a, b, (axes, axes)) for a, b in groups], -1)


@each(
    "shape, window",
    [
        ((17, 3, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((16, 16, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((33, 35, 1, 1), {}),
        ((8, 5, 1, 1), {"strides": [2, 2]}),
        ((8, 3, 5, 4), {"strides": [2, 3], "pads": [2, 0, 1, 3]}),
        ((19, 1, 3, 3), {"group": 19, "pads": [1, 1, 1, 1]}),
        ((32, 1, 3, 3), {"group": 32, "strides": [2, 2], "pads": [0, 0, 1, 1]}),
        ((6, 1, 3, 3), {"group": 3}),
        ((6, 5, 2, 3), {"group": 2, "dilations": [2, 2], "pads": [1, 2, 1, 2]}),
        ((7, 9, 3), {"pads": [2, 0]}),
        ((3, 2, 2, 2, 2), {}),
    ],
)
@each("left, right", SIGNS[:2] + SIGNS[3:])
@each("form", ["Conv", "Conv and Relu", "QLinearConv", "ConvInteger"])
def test_static_convolutions(rng, shape, window, left, right, form):
    for by_channel, is_exact in itertools.product([False, True], repeat=2):
        layer, g = Layer(rng, left, right, shape, 0, by_channel, is_exact), Graph()
        g.input(left, name="x")
        if form == "ConvInteger":
            g.ConvInteger("x", layer.w[0], layer.x[1], layer.w[2], **window)
        elif form == "QLinearConv":
            g.QLinearConv("x", *layer.x, *layer.w, *layer.y, layer.bias, **window)
        else:
            y = g.Conv(*layer.dequantized(g), **window)
            g.QuantizeLinear(g.Relu(y) if "Relu" in form else y, *layer.y)
        run = in_opdock(g.model())
        for batch, sides in ((1, (5, 5, 3)), (2, (9, 19, 2))):
            channels = shape[1] * window.get("group", 1)
            x = codes(rng, left, (batch, channels, *sides[: len(shape) - 2]), by_channel)
            sums = convolve(centred(x, layer.x[1]), layer.centred, **window)
            got = np.moveaxis(run({"x": x})[0], 1, -1)
            if form == "ConvInteger":
                assert_same([got], [i32(sums)])
            else:
                layer.check(got, (sums + layer.bias).clip(0 if "Relu" in form else -np.inf))


@each("dtype", [u8, i8])
@each("kind, compute", [("Add", np.add), ("Mul", np.multiply)])
@each("is_fused, is_exact", list(itertools.product([False, True], repeat=2)))
def test_arithmetic_on_every_pair_of_codes(rng, dtype, kind, compute, is_fused, is_exact):
    a, b = np.indices((256, 256)).astype(dtype)
    first, second, result = ([scales(rng, (), is_exact), codes(rng, dtype)] for _ in range(3))
    g = Graph()
    left, right = [g.feed(a), *first], [g.feed(b), *second]
    if is_fused:
        g.op("com.microsoft::QLinear" + kind, *left, *right, *result)
    else:
        g.QuantizeLinear(g.op(kind, g.DequantizeLinear(*left), g.DequantizeLinear(*right)), *result)
    real = compute(centred(a, first[1]) * first[0], centred(b, second[1]) * second[0])
    assert_rounded(in_opdock(g.model())(g.feeds)[0], real / result[0], result[1], is_exact)


@each("dtype", [u8, i8, np.uint16, np.int16])
def test_quantizing_rounds_ties_to_even_and_saturates(dtype):
    x = f32([*np.arange(-300, 300, 0.25), 7e4, -7e4, 3e9, -3e9, 1e30, np.inf, -np.inf])
    g = Graph()
    g.QuantizeLinear(g.feed(x), f32(0.5), dtype(3))
    assert_rounded(in_opdock(g.model())(g.feeds)[0], x * 2.0, dtype(3), True)


def pack(fields, bits):
    """Along the last axis, from the low bits up."""
    stream = np.unpackbits(u8(fields)[..., None], -1, bits, "little")
    return np.packbits(stream.reshape(*fields.shape[:-1], -1), -1, "little")


BLOCKS = [(16, 1, 16), (32, 16, 32), (70, 7, 32), (96, 33, 16), (384, 70, 128), (1100, 19, 256)]


@each("depth, columns, block", BLOCKS)
@each("bits", [2, 4, 8])
@each("zeros", ["none", "packed", "floats"])
@each("level", [0, 4])
def test_products_with_blocks(rng, depth, columns, block, bits, zeros, level):
    count, top = -(-depth // block), 2**bits - 1
    fields = rng.integers(0, top + 1, (columns, count, block))
    points = rng.integers(0, top + 1, (columns, count))
    fields[0], points[0], fields[-1], points[-1] = 0, top, top, 0
    points = {"none": 0 * points + 2 ** (bits - 1), "packed": points, "floats": points + 0.25}[
        zeros
    ]
    stored = None if zeros == "none" else f32(points) if zeros == "floats" else pack(points, bits)
    scale = scales(rng, points.shape, False) * rng.choice(f32([-1, 1]), points.shape)
    w = ((fields - points[..., None]) * scale[..., None]).reshape(columns, -1)[:, :depth].T
    bias = f32(rng.normal(size=columns)) if columns % 2 else None
    g = Graph()
    g.op(
        "com.microsoft::MatMulNBits",
        *(g.input(f32, name="x"), pack(fields, bits), scale.ravel(), stored, None, bias),
        **{"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level},
    )
    run = in_opdock(g.model())
    for rows in ROWS:
        # Level 4 may round x to int8 in blocks. That loses nothing if each has 127 as its largest.
        whole = f32(rng.integers(-127, 128, (*rows, depth)))
        whole[..., ::16] = whole[:1] = -127
        noise = f32(rng.normal(size=whole.shape))
        for x, step in ((whole, 0), (0 * whole, 0), (noise, 1 / 127 if level == 4 else 0)):
            (got,), expected = run({"x": x}), x @ w + (0 if bias is None else bias)
            lost = step / 2 * np.abs(x).max(-1, keepdims=True) * np.abs(w).sum(0)
            rounding = 2e-6 * (np.abs(x) @ (np.abs(w) + np.abs(scale).max() * top) + 1)
            assert (got.dtype, got.shape) == (f32, expected.shape)
            assert (np.abs(got - expected) <= lost + rounding).all(), rows


@each("element", [TensorProto.INT4, TensorProto.UINT4, TensorProto.INT8])
@each("depth, columns, block", BLOCKS)
def test_weights_in_blocks_with_the_standard_operators(rng, element, depth, columns, block):
    dtype, count = helper.tensor_dtype_to_np_dtype(element), -(-depth // block)
    low = 0 if element == TensorProto.UINT4 else -8
    fields, points = (rng.integers(low, low + 16, (n, columns)) for n in (depth, count))
    scale, owners = scales(rng, points.shape, True), np.arange(depth) // block
    g = Graph()
    w = g.DequantizeLinear(
        fields.astype(dtype), scale, points.astype(dtype), axis=0, block_size=block
    )
    g.MatMul(g.input(f32, name="x"), w)
    run = in_opdock(g.model())
    for rows in ROWS:
        x = f32(rng.normal(size=(*rows, depth)))
        assert_same(run({"x": x}), [f32(x @ ((fields - points[owners]) * scale[owners]))], 1e-5)


E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
E4M3UZ, E5M2UZ = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz


@each(
    "left, right, result",
    [
        *((x, x, x) for x in (E4M3, E5M2, E4M3UZ, E5M2UZ)),
        *((E4M3, E5M2, u8), (u8, E4M3, i8), (E5M2, i8, E4M3), (u8, i8, E4M3)),
    ],
)
@each("rows, columns", [((), ()), ((5,), (5,))])
def test_products_with_float8(rng, left, right, result, rows, columns):
    """Quarters and powers of two keep the sums exact. The small scale makes results saturate."""
    a, a_zero = (rng.uniform(0, 9, shape).round(0).astype(left) for shape in [(5, 7), rows])
    b, b_zero = ((rng.integers(-20, 20, shape) / 4).astype(right) for shape in [(7, 5), columns])
    a_scale, b_scale = scales(rng, rows, True), scales(rng, columns, True)
    centred_a = a.astype(float) - a_zero.astype(float)[..., None]
    real = centred_a * a_scale[..., None] @ ((b.astype(float) - b_zero.astype(float)) * b_scale)
    for y_scale in f32([2**-12, 2**-26]):
        g = Graph()
        g.QLinearMatMul(g.feed(a), a_scale, a_zero, b, b_scale, b_zero, y_scale, result(0))
        is_whole = result in (u8, i8)
        ends = np.iinfo(result) if is_whole else ml_dtypes.finfo(result)
        steps = np.rint(real / y_scale) if is_whole else real / y_scale
        expected = steps.clip(float(ends.min), float(ends.max)).astype(result)
        model = g.model()
        model.graph.output[0].CopyFrom(port(model.graph.output[0].name, result))
        assert_same(in_opdock(model)(g.feeds), [expected])


# The elements and bytes of a block.
GGUF = {
    **{"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20)},
    **{"q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36)},
    **{"q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176)},
    **{"q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136)},
    **{"tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36)},
}


@each("name", GGUF)
@each("to", [None, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE])
def test_gguf_blocks_of_any_bytes_agree_with_the_reference(rng, name, to):
    (elements, size), g = GGUF[name], Graph(29)
    blocks = codes(rng, u8, (256, size))
    blocks[:, 0] = np.arange(256)  # some formats have a scale of one byte there
    options = {"format": "gguf:" + name, "shape": [2, 64, 2 * elements], "output_dtype": to}
    g.DequantizePacked(g.feed(blocks.ravel()), **options)
    with np.errstate(all="ignore"):
        assert_same(in_opdock(g.model())(g.feeds), in_reference(g.model())(g.feeds))


@each(
    "size, options, cause",
    [
        (66, {"format": "gguf:iq2_xxs", "shape": [256]}, "'gguf:iq2_xxs' is not supported.*q4_k"),
        (17, {"shape": [32]}, r"should have the shape \[18\], but has \[17\]"),
        (18, {"shape": [2, 16]}, "no whole blocks"),
        (18, {"shape": [-1, 32]}, "no negative one"),
        (18, {"shape": [2**40, 2**40]}, "exceeds 64 bits"),
        (18, {"shape": [32], "output_dtype": TensorProto.INT8}, "output_dtype"),
    ],
)
def test_gguf_blocks_that_do_not_fit_are_refused(size, options, cause):
    g = Graph(29)
    g.DequantizePacked(g.feed(np.zeros(size, u8)), **{"format": "gguf:q4_0", **options})
    with pytest.raises(opdock.Error, match=f"DequantizePacked.*{cause}"):
        in_opdock(g.model())(g.feeds)
