"""The CPU's rewrites, on the spellings that exporters use, on near misses, and as sizes change."""

import itertools
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import Graph, assert_same, in_opdock, in_runtime
from test_onnx_quantized import centred, codes, pack, scales

import opdock
from opdock._installed import command, command_environment

f32, i64, u8, i8 = np.float32, np.int64, np.uint8, np.int8
LOWEST, END = np.finfo(f32).min, np.iinfo(i64).max
# A batch, a length and a number of keys: b, n and m.
SIZES = [(1, 1, 1), (2, 5, 7), (0, 3, 3), (1, 4, 4), (4, 1, 9), (2, 0, 2), (3, 19, 33)]
each = pytest.mark.parametrize


class Net(Graph):
    """A graph that makes up its inputs. In their shapes, b, n and m stand for the SIZES."""

    def __init__(self, opset=21):
        super().__init__(opset)
        self.rng, self.makers = np.random.default_rng(0), {}

    def given(self, *shape, make=f32):
        """`make` turns normal numbers into the input."""
        name = self.input(make(np.zeros((1,) * len(shape))).dtype, shape)
        self.makers[name] = shape, make
        return name

    def weights(self, *shape):
        return f32(self.rng.normal(size=shape))

    def made_up(self, sizes):
        sizes = dict(zip("bnm", sizes, strict=True))
        return {
            name: np.asarray(make(self.rng.normal(size=[sizes.get(x, x) for x in shape])))
            for name, (shape, make) in self.makers.items()
        }

    def shaped(self, x, *sizes):
        """A size is a number, or a value and one of its axes."""
        parts = [
            self.Shape(s[0], start=s[1], end=s[1] + 1) if isinstance(s, tuple) else i64([s])
            for s in sizes
        ]
        return self.Reshape(x, self.Concat(*parts, axis=0), allowzero=1)

    def swapped(self, x):
        return self.Transpose(x, perm=[0, 2, 1, 3])


def printed(*arguments):
    return subprocess.run(
        [command(), *arguments],
        env=command_environment(),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=120,
    ).stdout


def plan(model):
    """The types of its steps."""
    Path("model.onnx").write_bytes(model.SerializeToString())
    symbols = {d.dim_param for x in model.graph.input for d in x.type.tensor_type.shape.dim}
    sizes = [f"--dim={s}={n}" for s, n in zip("bnm", SIZES[1], strict=True) if s in symbols]
    steps = json.loads(printed("inspect", "--json", "--model", "model.onnx", *sizes))["steps"]
    return [step["type"] for step in steps]


def agree(g, model, sizes=SIZES):
    """Three models run all the sizes, and each starts with another."""
    peer, feeds = in_runtime(model), [g.made_up(size) for size in sizes]
    runs = [(given, peer(given)) for given in feeds]
    for first in range(min(3, len(runs))):
        run = in_opdock(model)
        for given, expected in runs[first:] + runs[:first]:
            assert_same(run(given), expected, 2e-5)


def check(build, has=None, lacks=(), sizes=SIZES):
    """`build` adds the nodes to a Net. The last one gives the output."""
    g = Net()
    build(g)
    agree(g, g.model(), sizes)
    if has:
        steps = plan(g.model())
        assert has in steps and not set(lacks) & set(steps), steps


def table(**rows):
    return each("build", rows.values(), ids=list(rows))


def using(function, *arguments, **keywords):
    return lambda g: function(g, *arguments, **keywords)


def hiding(value):
    """A mask that hides half of the keys, and all of them from the first query."""

    def make(x):
        x[..., :1, :] = -1
        return x < 0 if value is None else f32(np.where(x < 0, value, 0))

    return make


def added(value, *shape):
    return lambda g, s: g.Add(s, g.given(*(shape or ("b", 1, "n", "m")), make=hiding(value)))


def filled(value, *shape):
    shape = shape or ("b", 1, "n", "m")
    return lambda g, s: g.Where(g.given(*shape, make=hiding(None)), f32(value), s)


def as_matrices(g, k):
    turned = g.Transpose(g.Reshape(k, i64([-1, 6, 8])), perm=[0, 2, 1])
    return g.shaped(turned, (k, 0), 4, 8, 6)


def attention(g, q=None, k=None, v=None, scale="scores", mask=None, axis=-1, after=None, turn=None):
    q = q(g) if q else g.given("b", 4, "n", 8)
    k = k(g) if k else g.given("b", 4, "m", 8)
    v = v(g) if v else g.given("b", 4, "m", 8)
    k = turn(g, k) if turn else g.Transpose(k, perm=[0, 1, 3, 2])
    if scale == "both":
        size = g.Cast(g.Shape(q, start=-1), to=TensorProto.FLOAT)
        root = g.Sqrt(g.Div(f32([1]), g.Sqrt(size)))
        q, k = g.Mul(q, root), g.Mul(k, root)
    scores = g.MatMul(g.Mul(f32(-0.3), q) if scale == "queries" else q, k)
    if scale == "scores":
        scores = g.Div(scores, f32(8**0.5))
    weights = g.Softmax(mask(g, scores) if mask else scores, axis=axis)
    return g.MatMul(after(g, weights) if after else weights, v)


def guarded(value):
    return lambda g, p: g.Where(g.IsNaN(p), f32(value), p)


def of(*shape):
    return lambda g: g.given(*shape)


def flat_attention(g, **keywords):
    keys = of("b", "m", 8)
    attention(
        g, of("b", "n", 8), keys, keys, turn=lambda g, k: g.Transpose(k, perm=[0, 2, 1]), **keywords
    )


def repeated(g, heads=2, axis=2, by_position=False):
    x = g.swapped(g.given("b", "m", heads, 8)) if by_position else g.given("b", heads, "m", 8)
    copies = [4 // heads if i == axis else 1 for i in range(5)]
    return g.shaped(g.Expand(g.Unsqueeze(x, i64([axis])), i64(copies)), (x, 0), 4, (x, 2), 8)


def self_attention(g):
    x = g.given("b", "n", 32)

    def heads(g):
        y = g.Add(g.weights(32), g.MatMul(x, g.weights(32, 32) / 6))
        return g.shaped(y, (x, 0), (x, 1), 4, 8)

    q = v = lambda g: g.swapped(heads(g))
    mask = added(LOWEST, "b", 1, 1, "n")
    y = attention(g, q, heads, v, mask=mask, turn=lambda g, k: g.Transpose(k, perm=[0, 2, 3, 1]))
    g.shaped(g.swapped(y), (x, 0), (x, 1), 32)


@table(
    bare=using(attention, scale=None),
    scaled_queries=using(attention, scale="queries", mask=added(-9, "n", "m")),
    lowest=using(attention, mask=added(LOWEST)),
    infinite=using(attention, mask=added(-np.inf)),
    guarded=using(attention, scale="both", mask=added(-np.inf), after=guarded(0)),
    filled=using(attention, mask=filled(LOWEST)),
    filled_with_infinity=using(attention, mask=filled(-np.inf, "n", "m")),
    kept=using(
        attention, mask=lambda g, s: g.Where(g.given("n", "m", make=hiding(None)), s, LOWEST)
    ),
    two_masks=using(attention, mask=lambda g, s: added(LOWEST)(g, filled(LOWEST)(g, s))),
    bias_first=using(attention, mask=lambda g, s: g.Add(g.given(4, "n", "m"), s)),
    matrices=using(attention, k=of("b", 4, 6, 8), v=of("b", 4, 6, 8), turn=as_matrices),
    one_key_head=using(attention, k=of("b", 1, "m", 8), v=of("b", 1, "m", 5)),
    flat=using(flat_attention, mask=added(LOWEST, "b", "n", "m")),
    flat_filled=using(flat_attention, mask=filled(LOWEST, "n", "m")),
    grouped=using(attention, k=repeated, v=repeated),
    grouped_by_position=lambda g: g.swapped(
        attention(g, None, *[using(repeated, by_position=True)] * 2)
    ),
    projected=self_attention,
)
def test_attention(build):
    check(build, "Attention@2", ["Softmax", "BatchMatMul", "Transpose", "Expand@2"])


@table(
    other_axis=using(attention, axis=2),
    mild_fill=using(attention, mask=filled(-2)),
    mild_fill_of_whole_rows=using(attention, mask=filled(-1e4)),
    other_guard=using(attention, mask=added(-np.inf), after=guarded(0.5)),
    scaled_mask=using(attention, mask=lambda g, s: g.Mul(added(-3)(g, s), f32(0.5))),
    subtracted=using(attention, mask=lambda g, s: g.Sub(s, g.given("n", "m"))),
    doubled=using(attention, mask=lambda g, s: g.Add(s, s)),
    mask_by_query=using(attention, mask=added(-3, "n", 1)),
    fill_by_query=using(attention, mask=filled(LOWEST, "n", 1)),
    factor_by_key=using(attention, mask=lambda g, s: g.Mul(s, g.given("m"))),
    larger_mask=using(attention, *[of(1, 4, x, 8) for x in "nmm"], mask=added(-3)),
    shared_queries=using(attention, q=of(1, 4, "n", 8)),
    shared_keys=using(attention, k=of(1, 4, "m", 8)),
    shared_values=using(attention, v=of("b", 1, "m", 8)),
    one_query_head=using(attention, of(2, 1, "n", 8), of(2, "m", 3, 8), of(2, "m", 3, 8)),
    tiled_heads=using(attention, None, *[using(repeated, axis=1)] * 2),
    only_keys_repeated=using(attention, k=repeated),
    other_groups=using(attention, k=repeated, v=using(repeated, heads=1)),
    other_turn=lambda g: g.Transpose(attention(g), perm=[2, 1, 0, 3]),
)
def test_nearly_attention(build):
    check(build, sizes=[s for s in SIZES if s[0]])


@each("value", [np.nan, np.inf])
def test_filling_hides_whatever_a_key_holds(value):
    g = Net()
    attention(g, mask=filled(-np.inf, 1, "m"))
    feeds = g.made_up((1, 2, 3))
    _, keys, _, mask = feeds.values()
    keys[:, :, 1], mask[:] = value, [False, True, False]
    assert_same(in_opdock(g.model())(feeds), in_runtime(g.model())(feeds), 2e-5)


SQUARES = {"Pow": lambda g, x: g.Pow(x, f32(2)), "Mul": lambda g, x: g.Mul(x, x)}
QUOTIENTS = {
    "Div": lambda g, x, v: g.Div(x, g.Sqrt(v)),
    "Reciprocal": lambda g, x, v: g.Mul(g.Reciprocal(g.Sqrt(v)), x),
    "one over": lambda g, x, v: g.Mul(x, g.Div(f32(1), g.Sqrt(v))),
    "Pow": lambda g, x, v: g.Mul(x, g.Pow(v, f32(-0.5))),
}


def norm(g, centre=-1, square=SQUARES["Pow"], quotient=QUOTIENTS["Div"], **changes):
    usual = {"shape": ("b", "n", 12), "axes": [-1], "epsilon": f32(0.01), "row": (12,)}
    shape, axes, epsilon, row = {**usual, **changes}.values()
    x = g.given(*shape)
    if centre:
        x = g.Sub(x, g.ReduceMean(x, i64([centre])))
    variance = g.Add(g.ReduceMean(square(g, x), i64(axes)), epsilon)
    y = g.Mul(g.weights(*row), quotient(g, x, variance))
    return g.Add(y, g.weights(*row)) if centre else y


@each("centre, fused", [(2, "LayerNorm"), (None, "RMSNorm@2")])
@each("square, quotient", list(zip(itertools.cycle(SQUARES), QUOTIENTS)))
def test_normalizations(centre, fused, square, quotient):
    check(using(norm, centre, SQUARES[square], QUOTIENTS[quotient]), fused, ["ReduceMean"])


@each("centre", [-1, 1, None])
@each(
    "changes",
    [
        {"axes": [1]},
        {"axes": [1, 2]},
        {"epsilon": f32(0)},
        {"epsilon": f32(-1e-3)},
        {"epsilon": f32([[[[0.1]]]])},
        {"epsilon": f32(np.arange(1, 13))},
        {"row": ()},
        {"row": (1, 1, 1, 12)},
        {"row": (12, 1), "shape": ("b", 12, 12)},
        {"row": (1,), "shape": ("b", 3, "m")},
        {"square": lambda g, x: g.Pow(x, f32(4))},
        {"square": lambda g, x: g.Mul(x, g.Tanh(x))},
        {"quotient": lambda g, x, v: g.Div(x, v)},
        {"quotient": lambda g, x, v: g.Div(g.Neg(x), g.Sqrt(v))},
        {"quotient": lambda g, x, v: g.Mul(x, g.Div(f32(2), g.Sqrt(v)))},
    ],
)
def test_nearly_normalizations(centre, changes):
    check(using(norm, centre, **changes), sizes=[s for s in SIZES if all(s)])


@each("centre", [-1, None])
def test_a_row_of_one_is_spread_by_the_scale(centre):
    check(using(norm, centre, shape=(2, "m")), sizes=[(1, 1, 12), (1, 1, 1)])


def erf(g, x, root=2**0.5, one=1):
    return g.Add(g.Erf(g.Div(x, f32(root))), f32(one))


def tanh(g, x, cube=None, weight=0.044715):
    inner = g.Add(x, g.Mul(f32(weight), cube or g.Pow(x, f32(3))))
    return g.Add(f32(1), g.Tanh(g.Mul(inner, f32((2 / np.pi) ** 0.5))))


def fast_tanh(g, x):
    inner = g.Add(f32(1), g.Mul(g.Mul(x, f32(0.044715)), x))
    return g.Add(g.Tanh(g.Mul(g.Mul(x, f32(0.7978845608)), inner)), f32(1))


def relu6(g, x, shift=3, top=6):
    return g.Clip(g.Add(x, f32(shift)), f32(0), f32(top))


HALF = f32(0.5)
GATES = [
    ("Gelu", lambda g, x: g.Mul(g.Mul(x, erf(g, x)), HALF)),
    ("Gelu", lambda g, x: g.Mul(g.Mul(x, HALF), erf(g, x))),
    ("Gelu", lambda g, x: g.Mul(x, g.Mul(HALF, erf(g, x)))),
    ("Gelu", lambda g, x: g.Mul(g.Mul(HALF, x), tanh(g, x))),
    ("Gelu", lambda g, x: g.Mul(x, g.Div(tanh(g, x, g.Mul(x, g.Mul(x, x))), f32(2)))),
    ("Gelu", lambda g, x: g.Mul(g.Mul(x, HALF), fast_tanh(g, x))),
    ("Swish@2", lambda g, x: g.Mul(x, g.Sigmoid(x))),
    ("Swish@2", lambda g, x: g.Mul(g.Sigmoid(g.Mul(x, f32(1.702))), x)),
    ("HardSwish@2", lambda g, x: g.Div(g.Mul(x, relu6(g, x)), f32(6))),
    ("HardSwish@2", lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6))),
    (None, lambda g, x: g.Mul(x, erf(g, x))),
    (None, lambda g, x: g.Mul(g.Mul(x, erf(g, x, root=1.4)), HALF)),
    (None, lambda g, x: g.Mul(g.Mul(x, erf(g, x, one=2)), HALF)),
    (None, lambda g, x: g.Mul(g.Mul(x, erf(g, x)), f32([[[HALF]]]))),
    (None, lambda g, x: g.Mul(g.Mul(g.Mul(x, erf(g, x)), x), HALF)),
    (None, lambda g, x: g.Mul(g.Mul(x, HALF), tanh(g, x, weight=0.05))),
    (None, lambda g, x: g.Mul(g.Mul(x, HALF), tanh(g, x, g.Mul(x, x)))),
    (None, lambda g, x: g.Mul(g.given("n", 40), g.Sigmoid(x))),
    (None, lambda g, x: g.Mul(x, g.Sigmoid(g.Add(x, HALF)))),
    (None, lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, f32([[[-2]]]))))),
    (None, lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, f32(-2))))),
    (None, lambda g, x: g.Div(g.Sigmoid(x), x)),
    (None, lambda g, x: g.Mul(*[g.Sigmoid(x)] * 2)),
    (None, lambda g, x: g.Div(g.Mul(x, relu6(g, x, top=5)), f32(6))),
    (None, lambda g, x: g.Div(g.Mul(x, relu6(g, x, shift=2)), f32(6))),
    (None, lambda g, x: g.Mul(x, g.HardSigmoid(x))),
]


@each("fused, gate", GATES)
def test_gates(fused, gate):
    check(lambda g: gate(g, g.given("n", 40, make=lambda x: f32(2 * x))), fused)


def rotary(g, tables=(1, 1, "n", 8), x=("b", 4, "n", 8), cut=4, negated=0, axis=-1, step=1):
    x, cos, sin = g.given(*x), g.given(*tables), g.given(*tables)
    cut = i64([cut]) if cut else g.Div(g.Shape(x, start=3), i64([2]))
    zero, end = i64([0]), i64([END])
    spans = [(cut, end), (zero, cut)] if step == 1 else [(i64([1]), end), (zero, end)]
    parts = [g.Slice(x, *span, i64([axis]), i64([step])) for span in spans]
    parts[negated] = g.Neg(parts[negated])
    return g.Add(g.Mul(x, cos), g.Mul(g.Concat(*parts, axis=axis), sin))


@table(
    shared=rotary,
    by_sample=using(rotary, ("b", 1, "n", 8), axis=3),
    matrix=using(rotary, ("n", 8), cut=None),
    from_the_end=using(rotary, (1, "n", 8), cut=-4),
)
def test_rotary_embeddings(build):
    check(build, "RotaryEmbedding@2", ["Concat"])


@table(
    uneven=using(rotary, cut=3),
    other_sign=using(rotary, negated=1),
    interleaved=using(rotary, step=2),
    other_axis=using(rotary, (8, 8), ("b", 4, 8, 8), axis=2),
    by_head=using(rotary, (1, "m", "n", 8), ("b", "m", "n", 8)),
    by_head_of_rank_3=using(rotary, ("b", "n", 8), ("b", "b", "n", 8)),
    by_position=using(rotary, (1, "n", 1, 8), ("b", "n", "m", 8)),
    one_position=using(rotary, (1, 1, 1, 8)),
    larger_tables=using(rotary, ("b", 1, "n", 8), (1, 4, 1, 8)),
)
def test_nearly_rotary_embeddings(build):
    check(build)


@each("cut", [4, -4, None])
def test_rotated_heads_change_their_size(cut):
    check(using(rotary, (3, "m"), (1, 2, 3, "m"), cut), sizes=[(1, 1, m) for m in (8, 12, 7, 8)])


def dense(g, x=None, columns=24):
    return g.MatMul(x or g.given("n", 24), g.weights(24, columns))


def picked(g, x):
    """Some rows, whose number no plan knows."""
    return g.Gather(x, g.Reshape(g.NonZero(g.given("n", make=lambda x: x < 9)), i64([-1])))


def long_chain(g):
    x = y = g.given("b", "n", 100)
    shapes = [(100,), ("n", 1), ("b", 1, 100), ("n", 100), (), ("b", "n", 100), ("b", 1, 1)]
    for kind, shape in zip(itertools.cycle(["Add", "Mul", "Sub"]), shapes * 2):
        y = g.Tanh(g.op(kind, g.given(*shape), y))
    return g.Sub(y, x)


def diamond(g, x):
    y = g.Relu(x)
    return g.Div(g.Sub(g.Mul(y, y), g.Sub(f32(1), y)), g.Add(g.Abs(x), f32(1)))


def rounded(g, x, zero=None):
    zero = u8(128) if zero is None else zero
    return g.DequantizeLinear(g.QuantizeLinear(x, f32(1 / 32), zero), f32(1 / 32), zero)


def both_ways(g):
    w = g.constant(g.weights(24, 24))
    g.Gemm(g.Gemm(g.given("n", 24), w, g.weights(24)), w, g.weights(1, 24), transB=1, alpha=0.5)


@table(
    bias=lambda g: g.Relu(g.Add(g.weights(1, 24), dense(g))),
    fed_bias=lambda g: g.Add(dense(g), g.given(24)),
    residual=lambda g: g.Add(dense(g, x := g.given("b", "n", 24)), x),
    by_row=lambda g: g.Add(dense(g), g.given("n", 1)),
    twice=lambda g: g.Add(*[dense(g)] * 2),
    gated=lambda g: g.Mul(g.Mul(y := dense(g), g.Sigmoid(y)), dense(g)),
    diamond=lambda g: diamond(g, dense(g)),
)
def test_products_finish_their_results(build):
    check(build, "cpu::FloatProduct", ["Add", "Mul", "Relu", "cpu::Elementwise"])


@table(
    long=long_chain,
    diamond=lambda g: diamond(g, g.given("b", "n", 100)),
    growing=lambda g: g.Mul(g.Add(g.Exp(g.Neg(g.given("n", 1))), g.given("m")), g.given("b", 1, 1)),
    bytes=lambda g: g.Add(y := rounded(g, g.given("n", 70), i8(3)), g.Softmax(g.Neg(y))),
    unknown=lambda g: g.Relu(g.Add(picked(g, g.given("n", 9)), g.given(9))),
)
def test_elementwise_operators_share_a_pass(build):
    check(build, "cpu::Elementwise")


@table(
    vector=lambda g: g.Add(dense(g, x := g.given(24)), x),
    both_ways=both_ways,
    larger_residual=lambda g: g.Relu(g.Add(dense(g, g.given(1, 24)), g.given("n", 24))),
    larger_batch=lambda g: g.Mul(dense(g, g.given(1, "n", 24)), g.given("b", "n", 24)),
    larger_bias=lambda g: g.Add(dense(g, columns=1), g.given("m")),
    bias_of_higher_rank=lambda g: g.Add(dense(g), g.weights(1, 1, 24)),
    bias_by_row=lambda g: g.Add(dense(g, g.given(24, 24)), g.weights(24, 1)),
    number_of_higher_rank=lambda g: g.Relu(g.Mul(dense(g), f32([[[2]]]))),
    no_columns=lambda g: g.Relu(dense(g, columns=0)),
    no_depth=lambda g: g.Add(g.MatMul(g.given("n", 0), g.weights(0, 5)), g.weights(5)),
    unknown_rows=lambda g: g.Relu(g.Add(dense(g, x := picked(g, g.given("n", 24))), x)),
    unknown_larger_residual=lambda g: g.Add(
        dense(g, g.Compress(g.given(2, 24), g.given(2, make=lambda x: x == x.max()), axis=0)),
        picked(g, g.given("n", 24)),
    ),
)
def test_operands_that_a_product_cannot_take(build):
    check(build)


def convolved(g, x=None, rank=2):
    x = x or g.given("b", 6, "m", 5)
    return g.Conv(x, g.weights(6, 6, *[3] * rank) / 6, g.weights(6), pads=[1] * 2 * rank)


def between(step, rank=2):
    first = of("b", 6, "m", 5) if rank == 2 else of("b", 6, "m")
    return lambda g: convolved(g, step(g, convolved(g, first(g), rank)), rank)


def in_bytes(g, y, step):
    return g.Cast(step(g.QuantizeLinear(y, f32(100), u8(3))), to=TensorProto.FLOAT)


STEPS = {
    "Relu": lambda g, y, row: g.Relu(y),
    "number first": lambda g, y, row: g.Div(f32(2), g.Add(f32(1), g.Abs(y))),
    "row first": lambda g, y, row: g.Add(g.weights(*row), g.Mul(g.weights(1, *row), y)),
    "from a row": lambda g, y, row: g.Sub(g.weights(*row), y),
    "over a row": lambda g, y, row: g.Div(g.weights(1, *row), g.Exp(y)),
    "fed row": lambda g, y, row: g.Mul(g.given("b", *row), y),
    "gate": lambda g, y, row: g.Mul(y, g.Sigmoid(g.GlobalAveragePool(y))),
    "GELU": lambda g, y, row: GATES[0][1](g, y),
    "slopes": lambda g, y, row: g.PRelu(g.Tanh(y), g.weights(*row)),
    "one slope": lambda g, y, row: g.PRelu(g.Tanh(y), g.weights(1)),
    "fed slopes": lambda g, y, row: g.PRelu(y, g.given(*row)),
    "Softmax": lambda g, y, row: g.Softmax(y, axis=2),
    "bytes": lambda g, y, row: g.Add(y, in_bytes(g, y, g.Identity)),
    "pooled bytes": lambda g, y, row: g.Add(
        y, in_bytes(g, y, lambda q: g.MaxPool(q, kernel_shape=[1] * (len(row) - 1)))
    ),
}


@each("rank", [1, 2])
@each("step", STEPS)
def test_steps_between_convolutions(step, rank):
    build = between(lambda g, y: STEPS[step](g, y, (6, 1, 1)[: rank + 1]), rank)
    check(build, sizes=[s for s in SIZES if s[0]])


def test_slopes_that_no_chain_takes(python):
    """Only a net of opdock's own has PRelu with slopes that are not constant."""
    program = """
        import numpy as np, opdock
        net = opdock.Net()
        net.add("ConstantFill", [], "w", shape=[2, 2, 1, 1], value=1.0)
        net.add("PRelu", [net.add("Conv", ["x", "w"], "sums", kernel=1), "slopes"], "y")
        feeds = {"x": -np.ones((1, 2, 1, 1), "f"), "slopes": np.float32([2, 3])}
        print(opdock.Session(net, outputs="y").run(feeds)["y"].ravel().tolist())
    """
    assert python(program) == "[-4.0, -6.0]"


def test_signals_stay_images_between_convolutions():
    g = Net()
    between(lambda g, y: g.Relu(y), 1)(g)
    steps = plan(g.model())
    assert [steps.count(x) for x in ("cpu::FusedConv", "NCHW2NHWC", "Relu")] == [2, 1, 0], steps


def quantized(g, x_scale=None, axis=1, x_axis=None):
    x = g.given("n", 4, make=lambda x: i8(np.clip(40 * x, -128, 127)))
    x = g.DequantizeLinear(x, x_scale(g) if x_scale else f32(0.1), axis=x_axis)
    w = g.DequantizeLinear(codes(g.rng, i8, (4, 4)), scales(g.rng, 4, False), axis=axis)
    return g.Relu(g.Add(g.MatMul(x, w), g.weights(4)))


@table(constant_scale=quantized, fed_scale=using(quantized, of()))
def test_dequantized_products(build):
    check(build, "cpu::IntegerProduct", ["DequantizeLinear@2", "Add", "Relu"])


@table(
    weights_by_depth=using(quantized, axis=0),
    left_by_depth=using(quantized, of(4), x_axis=1),
    left_by_row=using(quantized, of("n"), x_axis=0),
)
def test_scales_that_do_not_leave_the_sum(build):
    check(build, sizes=[(1, n, 1) for n in (1, 4, 3)])


def test_a_dequantized_sum_may_exceed_int32():
    g, x = Graph(), np.full((2, 40000), 255, u8)
    g.MatMul(g.DequantizeLinear(g.feed(x), f32(1 / 255)), g.DequantizeLinear(x.T, f32(1 / 255)))
    assert_same(in_opdock(g.model())(g.feeds), [np.full((2, 2), 40000, f32)], 1e-4)


@table(
    attention=using(attention, scale="both", mask=added(-np.inf), after=guarded(0)),
    projected=self_attention,
    grouped=lambda g: g.swapped(attention(g, k=repeated, v=repeated)),
    layer_norm=norm,
    gelu=lambda g: GATES[3][1](g, dense(g)),
    rotary=rotary,
    diamond=lambda g: diamond(g, g.Add(dense(g), g.weights(24))),
    bytes=lambda g: g.Add(y := rounded(g, g.Neg(g.given("n", 9))), g.Relu(y)),
    quantized=quantized,
    signal=between(lambda g, y: g.Add(g.Relu(y), y), 1),
    image=between(lambda g, y: g.Relu(g.Mul(g.weights(6, 1, 1), y))),
)
def test_each_inner_value_may_be_fetched_or_used_again(build):
    g = Net()
    build(g)
    *inner, last = [node.output[0] for node in g.nodes]
    for name in inner:
        agree(g, g.model(last, name), SIZES[1:2])
        agree(g, g.model(last, g.Neg(g.Cast(name, to=TensorProto.FLOAT))), SIZES[1:2])
        del g.nodes[-2:]


@pytest.fixture(params=[1, 2])
def threads(request):
    before = opdock.threads()
    opdock.configure(threads=request.param)
    yield
    opdock.configure(threads=before)


def float_product(g, depth, columns):
    w = g.weights(depth, columns)
    return g.MatMul(g.given("n", depth), w), lambda x: x @ np.float64(w)


def byte_product(g, depth, columns):
    w, scale = codes(g.rng, u8, (depth, columns)), scales(g.rng, columns, False)
    zero = codes(g.rng, u8, columns)
    x = g.given("n", depth, make=lambda x: u8(np.clip(128 + 99 * x, 0, 255)))
    y = g.MatMul(g.DequantizeLinear(x, f32(1 / 64), u8(99)), g.DequantizeLinear(w, scale, zero))
    return y, lambda x: centred(x, 99) / 64 @ (centred(w, zero) * scale)


def block_product(g, depth, columns, level=0):
    fields = g.rng.integers(0, 16, (columns, -(-depth // 32), 32))
    scale = scales(g.rng, fields.shape[:2], False)
    w = ((fields - 8) * scale[..., None]).reshape(columns, -1)[:, :depth].T
    # Rounding these to int8 loses nothing.
    x = g.given("n", depth, make=lambda x: f32(np.where(x < 0, -1, 1)))
    settings = {"K": depth, "N": columns, "bits": 4, "block_size": 32, "accuracy_level": level}
    y = g.op("com.microsoft::MatMulNBits", x, pack(fields, 4), scale.ravel(), **settings)
    return y, lambda x: x @ w


PRODUCTS = {
    "floats": ("cpu::FloatProduct", float_product),
    "bytes": ("cpu::IntegerProduct", byte_product),
    "blocks": ("cpu::BlockProduct", block_product),
    "rounded blocks": ("cpu::BlockProduct", lambda *x: block_product(*x, level=4)),
}


@each("kind", PRODUCTS)
@each("depth, columns", [(40, 333), (150, 777), (1100, 203), (33, 4201)])
@each("has_steps", [False, True])
def test_wide_products(threads, kind, depth, columns, has_steps):
    g, (fused, product) = Net(), PRODUCTS[kind]
    y, exact = product(g, depth, columns)
    bias, row = g.weights(2, columns)
    y = g.Add(y, bias)
    if has_steps:
        g.Add(g.Mul(g.Mul(g.Relu(y), row), g.given("n", 1)), g.given("n", columns))
    run = in_opdock(g.model())
    for rows in (*range(1, 10), 300 if columns < 1000 else 13, 1):
        feeds = g.made_up((1, rows, 1))
        x, *more = feeds.values()
        expected = exact(x) + bias
        if has_steps:
            expected = expected.clip(0) * row * more[0] + more[1]
        assert_same(run(feeds), [f32(expected)], 1e-5)
    if depth == 40:
        assert plan(g.model()) == [fused]


def test_products_on_each_vector_target(python):
    program = f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        import numpy as np
        import test_onnx_fusions as fusions
        import test_onnx_quantized as quantized

        rng = np.random.default_rng(0)
        for signs in quantized.SIGNS:
            quantized.test_integer_products_are_exact(rng, 130, 33, *signs, "columns")
            quantized.test_static_products(rng, 31, 7, *signs, "Gemm and Relu")
            for shape, window in (((17, 3, 3, 3), dict(pads=[1] * 4)), ((8, 8, 2, 2), dict())):
                quantized.test_static_convolutions(rng, shape, window, *signs, "Conv")
        quantized.test_a_long_sum_keeps_bits_that_float32_would_lose()
        quantized.test_dynamic_quantization(rng, 64, 64, np.int8, True, "nodes with bias")
        quantized.test_arithmetic_on_every_pair_of_codes(rng, np.uint8, "Add", np.add, False, True)
        quantized.test_quantizing_rounds_ties_to_even_and_saturates(np.int8)
        for zeros in ("none", "packed"):
            for level in (0, 4):
                quantized.test_products_with_blocks(rng, 384, 70, 128, 4, zeros, level)
        for kind in fusions.PRODUCTS:
            fusions.test_wide_products(None, kind, 70, 333, True)
    """
    lines = [line.split() for line in printed("plugins").splitlines()]
    (targets,) = [words[1:] for words in lines if words[:1] == ["vector_targets"]]
    for target in targets:
        python(program, OPDOCK_CPU_TARGET=target)


def test_inspect_says_what_was_fused():
    g = Net()
    x = g.MatMul(g.given("b", 8), g.weights(8, 8))
    g.Mul(x, g.Sigmoid(x))
    Path("model.onnx").write_bytes(g.model().SerializeToString())
    text = printed("inspect", "--model", "model.onnx")
    assert "cpu.recognise_gates turned 1 Mul, 1 Sigmoid into 1 Swish@2" in text
    rewrites = json.loads(printed("inspect", "--json", "--model", "model.onnx"))["rewrites"]
    assert rewrites[-1] == {"name": "cpu.fuse_elementwise", "removed": {"Swish@2": 1}, "added": {}}
