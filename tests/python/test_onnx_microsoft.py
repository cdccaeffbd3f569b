"""The operators of the domain com.microsoft, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_models import Graph, assert_same, in_opdock, in_runtime

import opdock

rng = np.random.default_rng(0)
f32, u8, i8, i32 = np.float32, np.uint8, np.int8, np.int32
CASES = []


def real(*shape):
    return rng.uniform(-1, 1, shape).astype(f32)


def scales(*shape):
    return rng.uniform(0.002, 0.01, shape).astype(f32)


def codes(dtype, *shape):
    """Small enough for ONNX Runtime's AVX2 kernels, which saturate on pairs of large products."""
    return rng.integers(*((0, 128) if dtype == u8 else (-64, 64)), shape).astype(dtype)


def case(kind, *inputs, **attributes):
    CASES.append(pytest.param(kind, inputs, attributes, id=f"{kind}-{len(CASES)}"))


def both(count):
    return itertools.product([False, True], repeat=count)


def maybe(is_given, value):
    return value if is_given else None


def activations():
    for x in (4 * real(2, 3, 19), 4 * real(1, 1, 19).astype(np.float16)):
        case("Gelu", x)
        case("BiasGelu", x, real(19).astype(x.dtype))
        case("FastGelu", x)
        case("FastGelu", x, real(19).astype(x.dtype))
        case("QuickGelu", x)
        case("QuickGelu", x, alpha=0.5)
    for a, b in both(2):
        left, right = real(2, 5, 3) if a else real(2, 3, 5), real(4, 5) if b else real(5, 4)
        case("FusedMatMul", left, right, transA=a, transB=b, alpha=maybe(a, 0.3))
    for a, b in both(2):
        left, right = real(5, 2, 3, 4) if a else real(4, 2, 3, 5), real(5, 2, 3, 6)
        right = right.swapaxes(0, 3).copy() if b else right
        case("FusedMatMul", left, right, transA=a, transB=b, transBatchA=1, transBatchB=1)
    case("FusedMatMul", real(4, 2, 5), real(2, 5, 3), transBatchA=1)
    case("FusedMatMul", real(5), real(2, 5, 4), alpha=2.0)
    case("FusedMatMul", real(5), real(5, 4), transA=1)
    image, window = (real(2, 4, 5, 5), real(6, 2, 3, 3)), {"group": 2, "pads": [1, 1, 1, 1]}
    settings = {"LeakyRelu": [0.3], "HardSigmoid": [0.4, 0.3], "Clip": [-0.5, 0.7]}
    for name in ("Relu", "Sigmoid", "Tanh", *settings):
        options = {"activation": name, "activation_params": settings.get(name), **window}
        case("FusedConv", *image, **options)
        case("FusedConv", *image, real(6), real(2, 6, 5, 5), **options)
    for name in "Relu Sigmoid Tanh Softplus Softsign".split():
        case("FusedGemm", real(3, 5), real(5, 4), activation=name)
    for name in ("Elu", "LeakyRelu", "HardSigmoid"):
        options = {"activation": name, "activation_alpha": 0.4, "activation_beta": 0.3}
        case("FusedGemm", real(3, 5), real(4, 5), real(4), transB=1, alpha=0.5, beta=2.0, **options)


def normalizations():
    for has_beta, has_bias, has_sum in both(3):
        options = {"outputs": maybe(has_sum, ["y", "", "", "sum"]), "epsilon": maybe(has_bias, 0.1)}
        given = real(2, 3, 10), real(2, 3, 10), real(10)
        bias = maybe(has_bias, real(10))
        case("SkipLayerNormalization", *given, maybe(has_beta, real(10)), bias, **options)
        if has_beta:
            case("SkipSimplifiedLayerNormalization", *given, bias, **options)
    for kind in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
        case(kind, real(2, 3, 10), real(3, 10), real(10))
        case(kind, real(2, 3, 10), real(1, 3, 10), real(10))
        case(kind, real(2, 3, 10) / 1e4, real(2, 3, 10) / 1e4, real(10))
        case(kind, *(x.astype(np.float16) for x in (real(3, 10), real(3, 10), real(10))))
    case("SimplifiedLayerNormalization", real(2, 3, 10) / 100, real(10))
    case("SimplifiedLayerNormalization", real(2, 3, 10), real(3, 10), axis=1, epsilon=0.1)
    for has_segments, has_mask, has_positions in both(3):
        case(
            "EmbedLayerNormalization",
            i32([[1, 6, 0], [4, 4, 2]]),
            maybe(has_segments, i32([[0, 1, 1], [0, 0, 1]])),
            *(real(7, 8), real(5, 8), maybe(has_segments, real(2, 8)), real(8), real(8)),
            maybe(has_mask, i32([[1, 1, 1], [1, 1, 0]])),
            maybe(has_positions, i32([[4, 2, 0]] if has_mask else [[4, 2, 0], [1, 1, 3]])),
            epsilon=maybe(has_mask, 0.1),
            outputs=2 + has_positions,
        )


def masks(keys):
    """For two sequences of three queries: ends, ends and starts, by key, and by query and key."""
    by_query = rng.integers(0, 2, (2, 3, keys)).astype(i32)
    by_query[..., 0] = 1
    return [None, i32([keys, 2]), i32([keys, 2, 0, 0]), by_query[:, 0], by_query]


def attention():
    x, weights = real(2, 3, 6), (real(6, 24), real(24))
    for has_past, causal in both(2):
        past, keys = maybe(has_past, real(2, 2, 2, 4, 4)), 3 + 4 * has_past
        options = {"num_heads": 2, "unidirectional": causal, "outputs": 1 + has_past}
        for mask in masks(keys):
            case("Attention", x, *weights, mask, past, **options)
        case("Attention", x, *weights, None, None, real(1, 2, 3, 3), scale=0.3, **options)
        case("Attention", x[:, :1], *weights, None, past, **options)
        for dtype, by_column in ((u8, ()), (i8, (24,))):
            case(
                "QAttention",
                *(codes(u8, 2, 3, 6), codes(dtype, 6, 24), real(24), scales(), scales(*by_column)),
                *(masks(keys)[1 if causal else 3], u8(60), codes(dtype, *by_column), past),
                **options,
            )
    case("Attention", x, *weights, i32([3, 3, 1, 2]), num_heads=2)
    case("Attention", x, *weights, i32([3, 0]), num_heads=2, mask_filter_value=-2.0)
    case("Attention", x, *weights, num_heads=2, outputs=2)
    case("Attention", x, *weights, num_heads=2, qkv_hidden_sizes=[6, 6, 12])


def multi_head_attention():
    kind, q = "MultiHeadAttention", real(2, 3, 8)
    for has_bias, has_past, causal in both(3):
        past = [real(2, 2, 4, 4), real(2, 2, 4, 4)] if has_past else []
        keys = 3 + 4 * has_past
        given = q, real(2, 3, 8), real(2, 3, 8), maybe(has_bias, real(24))
        options = {"num_heads": 2, "unidirectional": causal, "outputs": 1 + 2 * has_past}
        for mask in [m for i, m in enumerate(masks(keys)) if i != 2]:
            case(kind, *given, mask, None, *past, **options)
        case(kind, *given, None, real(2, 1, 3, keys), *past, scale=0.3, **options)
    for has_bias in (False, True):
        case(kind, q, real(2, 5, 8), real(2, 5, 12), maybe(has_bias, real(28)), num_heads=2)
        case(kind, q, real(2, 2, 5, 4), real(2, 2, 5, 4), maybe(has_bias, real(24)), num_heads=2)
    case(kind, q, real(2, 3, 8), real(2, 3, 8), num_heads=2, outputs=3)


def grouped_query_attention():
    def step(new, cached, totals, packed=False, tables=None, more=(), **options):
        batch = len(totals)
        parts = [real(batch, new, 16 * heads) for heads in (4, 2, 2)]
        past = [maybe(cached is not None, real(batch, 2, cached or 0, 16)) for _ in range(2)]
        for cache, (row, total) in itertools.product(past if cached else [], enumerate(totals)):
            cache[row, :, max(total - new, 0) :] = 0  # what lies beyond the end is not specified
        case(
            "GroupQueryAttention",
            *([np.concatenate(parts, 2), None, None] if packed else parts),
            *(*past, i32(totals) - 1, i32(max(totals))),
            *(maybe(tables, real(12, tables or 0)) for _ in range(2)),
            *more,
            **{"num_heads": 4, "kv_num_heads": 2, "do_rotary": bool(tables), "outputs": 3},
            **options,
        )

    # A prompt, one more token, and a second prompt; in a cache that grows or has room.
    steps = [(5, None, [5, 5]), (5, 0, [5]), (1, 5, [6, 6]), (1, 5, [6, 3]), (3, 5, [8])]
    for sizes in [*steps, (5, 10, [5]), (1, 10, [6, 3])]:
        step(*sizes)
        step(*sizes, packed=True, tables=8, scale=0.1)
        step(*sizes, tables=8, rotary_interleaved=1, softcap=0.5)
        step(*sizes, local_window_size=3)
    step(3, 5, [8], tables=8, more=[np.int64([[7, 2, 9]])])
    step(3, None, [3], tables=8, more=[np.int64([[0, 1, 2]])])
    step(3, 5, [8], more=[None, real(1, 4, 3, 8)])
    step(1, 10, [6], more=[None, real(1, 1, 1, 6)])
    step(3, None, [3], causal=0)


def rotary_embedding():
    for positions, interleaved in itertools.product([[2], [[0, 5, 1], [3, 3, 6]]], [0, 1]):
        for x in (real(2, 3, 16), real(2, 2, 3, 8)):
            given, options = (x, np.int64(positions)), {"interleaved": interleaved}
            case("RotaryEmbedding", *given, real(7, 4), real(7, 4), **options)
            options.update(num_heads=2, rotary_embedding_dim=4)
            case("RotaryEmbedding", *given, real(7, 2), real(7, 2), **options)


def quantized_products():
    for dtype, by_column, has_zero, has_bias in itertools.product(
        [u8, i8], [(), (5,)], *[[0, 1]] * 2
    ):
        b, b_scale = codes(dtype, 9, 5), scales(*by_column)
        b_zero, bias = maybe(has_zero, codes(dtype, *by_column)), maybe(has_bias, real(5))
        case("DynamicQuantizeMatMul", real(2, 3, 9), b, b_scale, b_zero, bias)
        a_zero = maybe(has_zero, u8(9))
        case("MatMulIntegerToFloat", codes(u8, 2, 3, 9), b, scales(), b_scale, a_zero, b_zero, bias)
    for a, b, is_quantized in both(3):
        by_column = (5,) if b else ()
        case(
            "QGemm",
            *(codes(u8, *((9, 3) if a else (3, 9))), scales(), u8(60)),
            *(codes(i8, *((5, 9) if b else (9, 5))), scales(*by_column), codes(i8, *by_column)),
            maybe(a or b, codes(i32, 5) * 9),
            *((f32(0.01), u8(100)) if is_quantized else ()),
            **{"transA": a, "transB": b, "alpha": maybe(a, 0.7)},
        )
    for (count, direction), by_gate in itertools.product(
        [(1, "forward"), (1, "reverse"), (2, "bidirectional")], [(), (12,)]
    ):
        # One step, on values that survive ONNX Runtime's quantization of the activations.
        x, h = (rng.integers(0, 256, s).astype(f32) / 256 for s in ((1, 2, 5), (count, 2, 3)))
        x[..., 0] = h[..., 0] = 255 / 256
        coding = [(scales(count, *by_gate), np.zeros((count, *by_gate), i8)) for _ in range(2)]
        case(
            "DynamicQuantizeLSTM",
            *(x, codes(i8, count, 5, 12), codes(i8, count, 3, 12), real(count, 24), None, h),
            *(real(count, 2, 3), None, *coding[0], *coding[1]),
            **{"hidden_size": 3, "direction": direction, "outputs": 3},
        )


def blocks():
    for bits, zeros, has_bias in itertools.product([2, 4, 8], range(3), [0, 1]):
        points = [None, codes(u8, 5 * -(-3 * bits // 8)), real(15) + 7][zeros]
        if bits == 4 or zeros < 2:
            case(
                "MatMulNBits",
                *(real(2, 3, 70), 2 * codes(u8, 5, 3, 4 * bits), scales(15), points, None),
                maybe(has_bias, real(5)),
                **{"K": 70, "N": 5, "bits": bits, "block_size": 32},
            )
    rows, options = np.int64([[4, 0, -1], [2, 2, 1]]), {"block_size": 16}
    for has_zero, bits in itertools.product([0, 1], [4, 8]):
        zeros = maybe(has_zero, 2 * codes(u8, 5, -(-3 * bits // 8)))
        data = 2 * codes(u8, 5, 6 * bits)
        case("GatherBlockQuantized", data, rows, scales(5, 3), zeros, bits=bits, **options)
    for has_zero, element in itertools.product([0, 1], [TensorProto.INT4, TensorProto.UINT4]):
        short = helper.tensor_dtype_to_np_dtype(element)
        data, zeros = ((codes(u8, 5, width) % 16).astype(short) for width in (40, 3))
        case("GatherBlockQuantized", data, rows, scales(5, 3), maybe(has_zero, zeros), **options)
        for gathered, axis in itertools.product([0, 1, -1, -3], [0, 2, -2]):
            shape = [20, 35, 18]
            data = (codes(u8, *shape) % 16).astype(short)
            shape[axis] = -(-shape[axis] // 16)
            zeros = maybe(has_zero, (codes(u8, *shape) % 16).astype(short))
            given = data, i32([[17, 0, -1], [-18, 99, -99]]), scales(*shape), zeros
            case(
                "GatherBlockQuantized", *given, gather_axis=gathered, quantize_axis=axis, **options
            )
    for indices in (np.int64(3), np.int64([]), np.int64([5, -6, 1])):
        case("GatherBlockQuantized", codes(u8, 5, 16), indices, scales(5, 2), **options)
    case("GatherBlockQuantized", 2 * codes(u8, 5, 8), rows, scales(5, 2), bits=2, **options)
    for element in (TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E5M2):
        data = (4 * real(5, 40)).astype(helper.tensor_dtype_to_np_dtype(element))
        for shape, block in [((5, 3), 16), ((1, 3), 16), ((5, 1), 0), ((1, 1), 0)]:
            case("GatherBlockQuantized", data, rows, scales(*shape), block_size=block)
        case("GatherBlockQuantized", data, rows, scales(5, 3).astype(np.float16), **options)
        case("GatherBlockQuantized", data, 9 * rows, scales(1, 3), gather_axis=1, **options)


def quantized_functions():
    def coded(dtype, *shape):
        return [codes(dtype, *shape), f32(4 * scales()), codes(dtype)]

    for dtype in (u8, i8):
        result = [f32(0.0313), dtype(20)]
        case("QuantizeLinear", 5 * real(2, 3, 4), *result)
        case("QuantizeLinear", real(2, 3, 4), scales(3), codes(dtype, 3), axis=1)
        case("DequantizeLinear", *coded(dtype, 2, 3))
        case("DequantizeLinear", codes(dtype, 2, 3), scales(2), codes(dtype, 2), axis=0)
        for kind, shape in itertools.product(["QLinearAdd", "QLinearMul"], [(2, 3, 7), (3, 1), ()]):
            case(kind, *coded(dtype, 2, 3, 7), *coded(dtype, *shape), *result)
        bare = [codes(dtype, 9), scales(), None]
        case("QLinearSigmoid", *bare, f32(1 / 256), dtype(0))
        case("QLinearSigmoid", *coded(dtype, 3, 30), f32(1 / 256), dtype(0))
        case("QLinearLeakyRelu", *coded(dtype, 3, 30), *result)
        case("QLinearLeakyRelu", *coded(dtype, 3, 30), *result, alpha=0.3)
        case("QLinearConcat", *result, *coded(dtype, 2, 3), *coded(dtype, 2, 5), axis=-1)
        case("QLinearWhere", real(2, 3) > 0, *coded(dtype, 2, 3), *coded(dtype, 3), *result)
        shares = [f32(1 / 256), dtype(np.iinfo(dtype).min)]
        for opset, axis in itertools.product([11, 13], [1, -1]):
            case("QLinearSoftmax", *coded(dtype, 2, 3, 4), *shares, opset=opset, axis=axis)
        for last in (0, 1):
            image = [*coded(dtype, 2, 5, 6, 5), *result]
            case("QLinearGlobalAveragePool", *image, channels_last=last)
            for window in (
                {"strides": [2, 2], "ceil_mode": 1},
                {"pads": [1, 0, 1, 1]},
                {"pads": [1, 0, 1, 1], "count_include_pad": 1},
                {"auto_pad": "SAME_UPPER"},
            ):
                case(
                    "QLinearAveragePool", *image, kernel_shape=[3, 2], channels_last=last, **window
                )


for add_cases in (
    activations,
    normalizations,
    attention,
    multi_head_attention,
    grouped_query_attention,
    rotary_embedding,
    quantized_products,
    blocks,
    quantized_functions,
):
    add_cases()


def one_node(kind, inputs, attributes, feeds_all):
    """The first input is fed, and the others are weights unless all are fed."""
    g = Graph()
    names = [
        g.feed(x) if x is not None and x.dtype.isbuiltin == 1 and (feeds_all or i == 0) else x
        for i, x in enumerate(inputs)
    ]
    domain = "" if kind == "SimplifiedLayerNormalization" else "com.microsoft::"
    g.op(domain + kind, *names, **{k: v for k, v in attributes.items() if v is not None})
    return g.model(), g.feeds


@pytest.mark.parametrize("kind, inputs, attributes", CASES)
def test_it_agrees_with_onnx_runtime(kind, inputs, attributes):
    model, feeds = one_node(kind, inputs, attributes, False)
    expected = in_runtime(model)(feeds)
    tolerance = 2e-3 if expected[0].dtype == np.float16 else 1e-5
    assert_same(in_opdock(model)(feeds), expected, tolerance)
    model, feeds = one_node(kind, inputs, attributes, True)
    assert_same(in_opdock(model)(feeds), expected, tolerance)


@pytest.mark.parametrize("packs_query, has_bias", both(2))
def test_packed_attention_means_what_its_parts_do(packs_query, has_bias):
    """ONNX Runtime takes the packed forms only on a GPU."""
    length = 3 if packs_query else 5
    q, k, v = real(2, 3, 8), real(2, length, 8), real(2, length, 8)
    rest = maybe(has_bias, real(24)), i32([length, 2])
    parts = [x.reshape(2, length, 2, 4) for x in ([q, k, v] if packs_query else [k, v])]
    packed = [np.stack(parts, 3), None] if packs_query else [q, np.stack(parts, 3)]
    model, feeds = one_node("MultiHeadAttention", [q, k, v, *rest], {"num_heads": 2}, True)
    expected = in_runtime(model)(feeds)
    model, feeds = one_node("MultiHeadAttention", [*packed, None, *rest], {"num_heads": 2}, True)
    assert_same(in_opdock(model)(feeds), expected, 1e-5)


@pytest.mark.parametrize(
    "element, width, mebibytes", [(TensorProto.UINT8, 1024, 1), (TensorProto.UINT4, 2048, 9)]
)
def test_a_quantized_table_stays_small(python, element, width, mebibytes):
    """As floats it would take 32 MiB. Packed bytes are read in place, and a uint4 takes a byte."""
    g = Graph()
    table = np.full((4096, width), 9, u8).astype(helper.tensor_dtype_to_np_dtype(element))
    given = table, g.input(np.int64, ["count"], "rows"), np.ones((4096, 16), f32)
    g.op("com.microsoft::GatherBlockQuantized", *given, outputs=["y"])
    onnx.save(g.model(), "table.onnx")
    program = f"""
        import opdock
        opdock.configure(memory_limit={mebibytes} << 20)
        print(opdock.Model("table.onnx").predict({{"rows": [7, 4095]}})["y"].shape)
    """
    assert python(program) == "(2, 2048)"


@pytest.mark.parametrize(
    "kind, count, attributes, cause",
    [
        ("Attention", 3, {"do_rotary": 1}, "'do_rotary' is not supported"),
        ("Attention", 3, {}, "'num_heads' is missing"),
        ("Attention", 7, {}, "more than 6 input"),
        ("MultiHeadAttention", 3, {"num_heads": 1, "outputs": 4}, "more outputs"),
        ("GroupQueryAttention", 7, {"smooth_softmax": 1}, "'smooth_softmax' is not supported"),
        ("GroupQueryAttention", 12, {}, "more than 11 input"),
        ("RotaryEmbedding", 4, {"is_packed_batching": 1}, "'is_packed_batching' is not"),
        ("SkipLayerNormalization", 3, {"outputs": 3}, "mean and inv_std_var"),
        ("MatMulNBits", 5, {}, "g_idx"),
        ("GatherBlockQuantized", 3, {"gather_axis": 1}, "uint8 needs gather_axis 0"),
    ],
)
def test_an_option_that_it_lacks_is_refused_by_name(kind, count, attributes, cause):
    model, _ = one_node(kind, [real(1, 1, 3)] * count, attributes, False)
    with pytest.raises(opdock.Error, match=f"{kind} node.*{cause}"):
        in_opdock(model)
