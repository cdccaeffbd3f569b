"""Seeded random graphs, against ONNX Runtime and ONNX's reference evaluator.

A graph grows step by step. Each step is checked alone, so that a failure shows a few nodes; then
the whole graph runs at changing shapes. OPDOCK_ONNX_SEEDS=1000:5000 tries other seeds.
"""

import os
import random
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import (
    Graph,
    difference,
    element_type,
    in_opdock,
    in_reference,
    in_runtime,
    is_float,
)

import opdock

SEEDS = range(*map(int, os.environ.get("OPDOCK_ONNX_SEEDS", "0:300").split(":")))
RUNS, STEPS = 3, 10
BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
DTYPES = [np.dtype(x) for x in "f4 f4 f4 f4 f4 f4 f8 f8 f2 i8 i8 i4 i2 i1 u1 u2 u4 u8 ?".split()]
DTYPES.append(BFLOAT16)
TOLERANCES = {"float64": 1e-6, "float32": 1e-5, "float16": 3e-3, "bfloat16": 3e-2}
i64, f32 = np.int64, np.float32
RECIPES = []


@dataclass(eq=False)
class Value:
    name: str
    runs: list  # an array for each set of sizes


def random_array(rng, dtype, shape):
    """Small multiples of 1/4, which every float type holds, and which often tie."""
    low = 0 if np.dtype(dtype).kind in "ub" else -8
    numbers = np.random.default_rng(rng.getrandbits(32)).integers(low, 9, shape)
    if dtype == "?":
        return np.asarray(numbers > 4)
    return np.asarray(numbers / 4 if is_float(dtype) else numbers).astype(dtype)


class Step(Graph):
    """A few nodes that read `x`, whose shape in the first run is `shape`, and maybe more."""

    def __init__(self, opset, prefix, rng, pool):
        super().__init__(opset, prefix)
        self.rng, self.pool, self.reads = rng, pool, {}
        self.value = pool[-1] if rng.random() < 0.5 else rng.choice(pool)
        self.x, first = self.read(self.value), self.value.runs[0]
        self.dtype, self.shape, self.rank = first.dtype, first.shape, first.ndim
        self.pick, self.between = lambda *options: rng.choice(options), rng.randint

    def read(self, value):
        if value.name not in self.reads:
            self.reads[value.name] = value
            self.input(value.runs[0].dtype, [None] * value.runs[0].ndim, value.name)
        return value.name

    def maybe(self, value, since=0):
        return self.pick(value, None) if self.opset >= since else None

    def flag(self, since=0):
        return self.maybe(self.between(0, 1), since)

    def array(self, *shape, dtype=None):
        return random_array(self.rng, np.dtype(dtype or self.dtype), shape)

    def numbers(self, count, low, high):
        return [self.between(low, high) for _ in range(count)]

    def other(self, dtype=None):
        """Something that broadcasts with x."""
        dtype, sizes = dtype or self.dtype, self.sizes()
        fitting = [
            v
            for v in self.pool
            if v.runs[0].dtype == dtype
            and all(
                a == b or 1 in (a, b)
                for a, b in zip(v.runs[0].shape[::-1], self.shape[::-1], strict=False)
            )
        ]
        if fitting and self.pick(True, False):
            return self.read(self.pick(*fitting))
        shape = [self.pick(n or 1, 1) for n in sizes[self.between(0, self.rank) :]]
        return self.array(*shape, dtype=dtype)

    def sizes(self):
        """None for those that change."""
        by_axis = zip(*(x.shape for x in self.value.runs), strict=True)
        return [sizes[0] if len(set(sizes)) == 1 else None for sizes in by_axis]

    def least(self, axis):
        return min(x.shape[axis] for x in self.value.runs)

    def axes(self, count=None, rank=None):
        rank = rank or self.rank
        chosen = self.rng.sample(range(rank), count or self.between(1, rank))
        return [axis - rank * (self.opset >= 11 and self.pick(0, 1)) for axis in chosen]

    def axis(self, rank=None):
        return self.axes(1, rank)[0]

    def moved(self, since, kind, lists, **attributes):
        """With these attributes, which later opsets have as inputs."""
        if self.opset < since:
            return self.op(kind, self.x, **lists, **attributes)
        given = [i64(x) if isinstance(x, list) else x for x in lists.values()]
        return self.op(kind, self.x, *given, **attributes)


def recipe(kinds, ranks=range(7), weight=2):
    def add(build):
        for kind in kinds.split():
            RECIPES.extend([(kind, ranks, build)] * weight)
        return build

    return add


SOME, IMAGES = range(1, 7), range(3, 6)
# These turn a last bit into a large difference, so they get only values that were not rounded.
ABRUPT = """Ceil Floor Round Sign Log Sqrt Reciprocal Tan Sin Cos Acos Asin Acosh Atanh
    Shrink Div Mod Pow ThresholdedRelu Equal Less Greater LessOrEqual GreaterOrEqual
    Cast CastLike ArgMax ArgMin TopK Hardmax NonZero Unique MaxPool ReduceLogSum
    LpNormalization LayerNormalization RMSNormalization InstanceNormalization
    MeanVarianceNormalization""".split()
# The specification does not say how these round integers, or what these make of an empty image.
FOR_FLOATS = "Erf ReduceMean ReduceLogSum ReduceLogSumExp".split()
NEED_ELEMENTS = """Conv ConvTranspose MaxPool AveragePool LpPool GlobalAveragePool
    GlobalMaxPool LRN Resize InstanceNormalization BatchNormalization LayerNormalization
    RMSNormalization RNN GRU LSTM""".split()
# The reference alone is no judge of these: it errs, is too lenient, or knows only one meaning.
NEED_RUNTIME = """Loop Scan Softmax LogSoftmax Hardmax MaxPool Split Slice GatherElements
    ScatterElements ScatterND ReduceMean""".split()
CRASH_RUNTIME_IF_EMPTY = ["Scan", "Einsum", "GRU"]
NEWEST_IN_RUNTIME = 26


@recipe(
    """Abs Neg Relu Sigmoid Tanh Exp Log Sqrt Reciprocal Ceil Floor Round Sign Erf Sin
    Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Softplus Softsign HardSwish Mish
    Gelu Not BitwiseNot IsNaN IsInf Identity Dropout Size Shrink""",
    weight=1,
)
def unary(s, kind):
    s.op(kind, s.x)


@recipe("Elu Celu Selu LeakyRelu HardSigmoid ThresholdedRelu", weight=1)
def with_alpha(s, kind):
    s.op(kind, s.x, alpha=s.maybe(0.75))


@recipe("Add Sub Mul", weight=6)
@recipe(
    "Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor BitwiseAnd BitwiseXor PRelu", weight=1
)
def binary(s, kind):
    s.op(
        kind,
        *s.rng.sample([s.x, s.other()], 2)
        if kind != "PRelu"
        else (s.x, s.array(*(n or 1 for n in s.sizes()[-1:]))),
    )


@recipe("Div Mod Pow")
def division(s, kind):
    right = i64(s.pick(1, 2, 3) if kind == "Pow" or s.dtype.kind == "u" else s.pick(-3, 2, 5))
    fmod = None if kind != "Mod" else 1 if is_float(s.dtype) else s.flag()
    s.op(kind, s.x, right if kind == "Pow" and s.flag(12) else right.astype(s.dtype), fmod=fmod)


@recipe("Sum Mean Min Max")
def variadic(s, kind):
    s.op(kind, s.x, *(s.other() if s.opset >= 8 else s.x for _ in range(s.between(0, 2))))


@recipe("Where")
def where(s, kind):
    s.Where(s.other(np.dtype("?")), s.other(), s.x)


@recipe("Clip")
def clip(s, kind):
    number = float if s.opset < 11 else s.dtype.type
    s.moved(11, kind, {"min": s.maybe(number(0)), "max": s.maybe(number(1))})


@recipe("Cast CastLike", weight=4)
def cast(s, kind):
    to = s.pick(*DTYPES)
    # Beyond an integer's range, the result is not specified.
    fits = not is_float(s.dtype) or to.kind not in "iu"
    if fits or all(((x >= (0 if to.kind == "u" else -99)) & (x < 99)).all() for x in s.value.runs):
        s.Cast(s.x, to=element_type(to)) if kind == "Cast" else s.CastLike(s.x, s.array(dtype=to))


@recipe("ReduceSum ReduceMean ReduceMax ReduceMin")
@recipe("ReduceProd ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", weight=1)
def reduction(s, kind):
    since = 13 if kind == "ReduceSum" else 18
    axes = s.maybe(s.axes()) if s.rank else None
    s.moved(since, kind, {"axes": axes}, keepdims=s.flag(), noop_with_empty_axes=s.flag(since))


@recipe("ArgMax ArgMin", SOME)
def position(s, kind):
    s.op(kind, s.x, axis=s.maybe(s.axis()), keepdims=s.flag(), select_last_index=s.flag(12))


@recipe("Softmax LogSoftmax Hardmax Flatten LpNormalization", SOME)
def along_axis(s, kind):
    s.op(kind, s.x, axis=s.maybe(s.axis()) if s.rank > 1 else s.axis())


@recipe("CumSum", SOME)
def running_sum(s, kind):
    s.CumSum(s.x, i64(s.axis()), exclusive=s.flag(), reverse=s.flag())


@recipe("TopK", SOME)
def top(s, kind):
    axis = s.axis()
    k = min(s.between(1, 3), s.least(axis))
    s.moved(10, kind, {"k": k if s.opset < 10 else [k]}, axis=axis, largest=s.flag(11), outputs=2)


@recipe("Transpose", SOME, 4)
def transpose(s, kind):
    s.Transpose(s.x, perm=s.maybe(s.rng.sample(range(s.rank), s.rank)))


@recipe("Reshape", weight=4)
def reshape(s, kind):
    kept = s.between(0, s.rank)
    if s.pick(True, False):
        return s.Reshape(s.x, i64([0] * kept + s.pick([-1], [1, -1], [-1, 2])))
    # As exporters spell it, from the sizes at run time.
    sizes = [s.Gather(s.Shape(s.x), i64([axis])) for axis in s.rng.sample(range(s.rank), kept)]
    rest = i64([1 if kept == s.rank else -1])
    s.Reshape(s.x, s.Concat(*sizes, rest, axis=0), allowzero=s.flag(14))


@recipe("Shape")
def shape_of(s, kind):
    s.Shape(s.x, start=s.maybe(s.between(-5, 5), 15), end=s.maybe(s.between(-5, 5), 15))


@recipe("ConstantOfShape Range", SOME)
def from_sizes(s, kind):
    if kind == "Range":
        return s.Range(
            i64(s.pick(0, 3)), s.Gather(s.Shape(s.x), i64(s.axis())), i64(s.pick(1, 2, -1))
        )
    s.ConstantOfShape(s.Shape(s.x), value=s.maybe(numpy_helper.from_array(s.array(1))))


@recipe("Unsqueeze", range(4))
def unsqueeze(s, kind):
    count = s.between(1, 2)
    s.moved(13, kind, {"axes": s.axes(count, s.rank + count)})


@recipe("Squeeze", SOME)
def squeeze(s, kind):
    ones = [axis - s.rank * bool(s.flag(11)) for axis, n in enumerate(s.sizes()) if n == 1]
    # Without axes, the rank must be known before the run, so the sizes may not depend on data.
    if ones or s.value in s.pool[:3]:
        s.moved(13, kind, {"axes": ones[:2] or None})


@recipe("Concat", SOME, 4)
def concat(s, kind):
    def beside_axis(value):
        return [(x.dtype, x.ndim, *np.delete(x.shape, axis % x.ndim)) for x in value.runs if x.ndim]

    axis = s.axis()
    alike = [v for v in s.pool if beside_axis(v) == beside_axis(s.value)]
    s.Concat(s.x, *(s.read(s.pick(*alike)) for _ in range(s.between(0, 2))), axis=axis)


@recipe("Split", SOME)
def split(s, kind):
    axis = s.axis()
    first = s.between(0, s.shape[axis])
    sizes = s.maybe([first, s.shape[axis] - first])
    count = 2 if sizes is None and s.opset >= 18 else None
    s.moved(13, kind, {"split": sizes}, axis=axis, num_outputs=count, outputs=2)


@recipe("Slice", SOME, 5)
def cut(s, kind):
    axes = s.axes()
    steps = [s.pick(1, 1, 2, -1, -2) if s.opset >= 10 else 1 for _ in axes]
    lists = {
        "starts": [s.pick(0, 0, 1, -1, -2, -9, 9) for _ in axes],
        "ends": [s.pick(2, -1, 9, -9, (2**63 - 1) * (1 if step > 0 else -1)) for step in steps],
        "axes": s.maybe(axes),
        "steps": s.maybe(steps, 10),
    }
    s.moved(10, kind, lists)


@recipe("Pad", SOME, 3)
def pad(s, kind):
    mode = s.pick(None, "reflect", "edge", s.maybe("wrap", 19))
    axes = s.maybe(s.axes(), 18)
    reach = [2 if mode is None else min(2, s.least(a) - 1) for a in axes or range(s.rank)]
    pads = [s.between(-1 if mode is None and s.least(0) > 2 else 0, max(n, 0)) for n in reach * 2]
    value = s.maybe(1.5 if s.opset < 11 else s.array())
    s.moved(11, kind, {"pads": pads, "value": value, "axes": axes}, mode=mode)


@recipe("Tile Expand", range(5))
def repeat(s, kind):
    stretched = [s.pick(1, 1, 2, 0) if n == 1 else 1 for n in [1, *s.sizes()]]
    s.op(kind, s.x, i64(s.numbers(s.rank, s.pick(0, 1, 1), 2) if kind == "Tile" else stretched))


@recipe("Gather GatherElements GatherND Scatter ScatterElements ScatterND", SOME)
def by_index(s, kind):
    axis = 0 if kind.endswith("ND") else s.axis()
    size = s.least(axis)
    low = -size if s.opset >= 11 else 0
    indices = i64(s.numbers(s.between(0, 4) if size else 0, low, size - 1))
    options = {} if kind.endswith("ND") else {"axis": axis}
    if kind.startswith("Scatter"):
        options["reduction"] = s.maybe(s.pick("add", "mul", s.maybe("max", 18)), 16)
        indices = indices if options["reduction"] else indices[:1]
    if kind == "Gather":
        indices = s.pick(indices, indices[None].astype(np.int32), *indices[:1])
    elif kind.endswith("ND"):
        indices = indices[:, None]
    else:
        indices = indices.reshape(
            [len(indices) if a == axis % s.rank else 1 for a in range(s.rank)]
        )
    updates = s.array(*(indices.shape if kind != "ScatterND" else (len(indices), *s.shape[1:])))
    s.op(kind, s.x, indices, updates if kind.startswith("Scatter") else None, **options)


@recipe("NonZero Compress Unique", SOME)
def sized_by_data(s, kind):
    if kind == "Compress":
        axis = s.axis()
        axis = s.maybe(axis) if all(x.size for x in s.value.runs) else axis
        return s.Compress(s.x, s.array(s.least(axis or 0), dtype="?"), axis=axis)
    s.NonZero(s.x) if kind == "NonZero" else s.Unique(s.x, sorted=s.flag(), outputs=s.pick(1, 4))


@recipe("Trilu EyeLike", range(2, 5))
def diagonal(s, kind):
    k = s.between(-2, 2)
    s.Trilu(s.x, s.maybe(i64(k)), upper=s.flag()) if kind == "Trilu" else s.EyeLike(s.x, k=k)


@recipe("OneHot", range(4))
def one_hot(s, kind):
    if s.dtype.kind == "i" and s.opset >= 11:
        s.OneHot(s.x, i64(4), f32([-1, 2]), axis=s.maybe(s.axis(s.rank + 1)))


@recipe("MatMul Einsum", SOME, 4)
def product(s, kind):
    if kind == "Einsum":
        return s.Einsum(
            s.x, s.x, equation=s.pick("...i,...i->...", "...i,...j", "i...,j...->...ji")
        )
    if s.sizes()[-1] is None and s.rank > 1:
        return s.MatMul(s.x, s.Transpose(s.x, perm=[*range(s.rank - 2), s.rank - 1, s.rank - 2]))
    n = s.shape[-1]
    s.MatMul(s.x, s.array(*s.pick([n], [n, 3], [n, 17], [2, 1, n, 2])))


@recipe("Gemm", [2], 8)
def gemm(s, kind):
    a, b = s.flag(), s.flag()
    weights = s.array(s.shape[0 if a else 1], 3)
    bias = s.pick(s.array(3), s.array(1, 1), s.array(), None if s.opset >= 11 else s.array(1, 3))
    factors = {"alpha": s.maybe(0.5), "beta": s.maybe(2.0)}
    s.Gemm(s.x, weights.T if b else weights, bias, transA=a, transB=b, **factors)


@recipe("Conv ConvTranspose MaxPool AveragePool LpPool", IMAGES, 5)
def windows(s, kind):
    n, channels = s.rank - 2, s.shape[1]
    kernel = [s.between(1, max(1, min(3, s.least(2 + a)))) for a in range(n)]
    dilates = {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}.get(kind, 0)
    options = {"kernel_shape": kernel, "strides": s.maybe(s.numbers(n, 1, 2))}
    if s.between(0, 3):
        options["pads"] = s.maybe([s.between(0, k - 1) for k in kernel * 2])
        spread = [s.pick(1, 2) if s.least(2 + a) >= 2 * k else 1 for a, k in enumerate(kernel)]
        options["dilations"] = s.maybe(spread, dilates)
    else:
        options["auto_pad"] = s.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        options["strides"] = [s.between(1, k) for k in kernel]  # else the peers differ
    if "Pool" in kind:
        if "auto_pad" not in options:
            options["ceil_mode"] = s.flag(18 if kind == "LpPool" else 10)
        options["count_include_pad"] = s.flag() if kind == "AveragePool" else None
        return s.op(kind, s.x, outputs=2 if kind == "MaxPool" and s.flag(8) else 1, **options)
    group = s.pick(1, channels or 1)
    leading = (2 * group, channels // group) if kind == "Conv" else (channels, 2)
    s.op(kind, s.x, s.array(*leading, *kernel), s.maybe(s.array(2 * group)), group=group, **options)


@recipe("GlobalAveragePool GlobalMaxPool", IMAGES)
@recipe("MeanVarianceNormalization", [4])
def on_images(s, kind):
    s.op(kind, s.x)


@recipe("BatchNormalization InstanceNormalization", IMAGES, 3)
def by_channel(s, kind):
    if s.sizes()[1] is None:
        return
    given = [s.array(s.shape[1]) for _ in range(3)] + [np.full(s.shape[1], 0.5).astype(s.dtype)]
    s.op(kind, s.x, *given[: 4 if kind == "BatchNormalization" else 2], epsilon=s.maybe(0.25))


@recipe("LayerNormalization RMSNormalization", SOME, 3)
def by_row(s, kind):
    axis = s.pick(-1, s.axis())
    bias = s.maybe(s.array(*s.shape[axis:])) if kind == "LayerNormalization" else None
    s.op(kind, s.x, s.array(*s.shape[axis:]), bias, axis=axis, epsilon=0.125)


@recipe("LRN DepthToSpace SpaceToDepth", [4], 4)
def on_planes(s, kind):
    if kind == "LRN":
        return s.LRN(s.x, size=3, alpha=s.maybe(0.5))
    repeats, mode = ([1, 4, 1, 1], s.maybe("CRD", 11)) if kind[0] == "D" else ([1, 1, 2, 2], None)
    s.op(kind, s.Tile(s.x, i64(repeats)), blocksize=2, mode=mode)


@recipe("Resize", [4], 15)
def resize(s, kind):
    factors = [
        1.0,
        1.0,
        *(s.pick(1.0, 2.0, 1.5, s.pick(0.5, 0.625) if s.opset >= 10 else 3.0) for _ in range(2)),
    ]
    mode = s.pick(None, "linear", s.maybe("cubic", 11)) if is_float(s.dtype) else None
    if s.opset < 11:
        kind = "Upsample" if s.opset < 10 else kind
        return s.moved(9, kind, {"scales": factors if s.opset < 9 else f32(factors)}, mode=mode)
    mapping = s.pick(
        None,
        "asymmetric",
        "align_corners",
        "pytorch_half_pixel",
        s.maybe("half_pixel_symmetric", 19) if mode else None,
    )
    rounding = s.pick(None, "floor", "ceil", "round_prefer_ceil")
    options = {"mode": mode, "coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    s.Resize(s.x, f32([]) if s.opset < 13 else None, f32(factors), **options)


@recipe("RNN GRU LSTM", [3], 4)
def recurrent(s, kind):
    direction, count = s.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    rows = 2 * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    weights = s.array(count, rows, s.shape[2]), s.array(count, rows, 2)
    options = {"linear_before_reset": s.flag()} if kind == "GRU" else {}
    bias = s.maybe(s.array(count, 2 * rows))
    s.op(kind, s.x, *weights, bias, hidden_size=2, direction=direction, outputs=2, **options)


@recipe("SplitToSequence", SOME)
def sequence(s, kind):
    parts = s.SplitToSequence(s.x, axis=s.axis(), keepdims=s.flag())
    longer = s.SequenceInsert(parts, s.SequenceAt(parts, i64(-1)), i64(0))
    s.ConcatFromSequence(longer, axis=0, new_axis=s.flag())


@recipe("If", weight=6)
def branch(s, kind):
    """The condition depends on sizes or on data, and the branches may differ in shape."""
    measure = s.Size(s.x) if s.pick(0, 1) else s.ReduceSum(s.Cast(s.Greater(s.x, s.array()), to=1))
    first, second = s.inner(), s.inner()
    longer = first.Concat(s.x, s.x, axis=0) if s.rank and s.opset >= 11 else first.Identity(s.x)
    s.If(
        s.Less(s.Cast(measure, to=1), f32(s.pick(1, 4, 20))),
        then_branch=first.graph(longer),
        else_branch=second.graph(second.Sub(s.x, s.array())),
    )


@recipe("Loop", weight=6)
def loop(s, kind):
    body, grows = s.inner(), s.rank and s.opset >= 11 and s.pick(0, 1)
    count, going, carried = body.input(i64, []), body.input("?", []), body.input(s.dtype)
    carried = body.Concat(carried, s.x, axis=-1) if grows else body.Add(carried, s.x)
    stops = body.Less(body.Cast(count, to=1), f32(s.between(0, 2)))
    results = s.pick(stops, body.Identity(going)), carried, body.Mul(s.x, s.array())
    limit = s.pick(i64(1), i64(3), s.Size(s.Shape(s.x)) if s.rank else i64(2))
    s.Loop(limit, np.True_, s.x, body=body.graph(*results), outputs=2)


@recipe("Scan", SOME, 6)
def scan(s, kind):
    if s.opset < 9:
        return
    body, axis = s.inner(), s.axis()
    state, item = body.input(s.dtype), body.input(s.dtype)
    s.Scan(
        s.Gather(s.x, i64(0), axis=axis),
        s.x,
        body=body.graph(body.Add(state, item), body.Sub(state, item)),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_output_axes=s.maybe([s.axis()]),
        scan_input_directions=s.maybe([1]),
        scan_output_directions=s.maybe([1]),
        outputs=2,
    )


@recipe("Function", SOME, 4)
def function(s, kind):
    """It is called twice, with another attribute each time."""
    body, name = s.inner(), s.new_name()
    joined = body.Concat(body.input(None), body.Abs(body.input(None)))
    body.nodes[-1].attribute.add(name="axis", ref_attr_name="along", type=onnx.AttributeProto.INT)
    s.functions.append(body.function(name, joined, attributes=["along"]))
    once = s.op("local::" + name, s.x, s.x, along=s.axis())
    s.op("local::" + name, once, once, along=s.axis())


def tolerance_for(arrays):
    return max(TOLERANCES.get(x.dtype.name, 0) for x in arrays)


def is_unrounded(value):
    runs = [x.astype(np.float64) * 64 for x in value.runs]
    return value.runs[0].dtype.kind in "iub" or all((x == x.round()).all() for x in runs)


def answers(kind, model, feeds):
    """For each peer that runs it, the outputs of each run. Nothing if the step is not valid."""
    opset, found = model.opset_import[0].version, []
    try:
        typed = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        if any(
            onnx.defs.get_schema(n.op_type, opset).deprecated
            for n in model.graph.node
            if not n.domain
        ):
            return []
    except (onnx.shape_inference.InferenceError, onnx.defs.SchemaError):
        return []
    elements = [output.type.tensor_type.elem_type for output in typed.graph.output]
    older = onnx.ModelProto.FromString(model.SerializeToString())
    for part in (older, *older.functions):
        part.opset_import[0].version = min(opset, NEWEST_IN_RUNTIME)
    has_bfloat16 = TensorProto.BFLOAT16 in elements + [
        element_type(x.dtype) for x in feeds[0].values()
    ]
    try:
        run = None if has_bfloat16 else in_runtime(older)
    except Exception:  # it has no kernel for the dtype
        run = None
    try:
        if run:
            found.append([run(feed) for feed in feeds])
        if run or kind not in NEED_RUNTIME:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                runs = list(map(in_reference(model), feeds))
            if all([element_type(x.dtype) for x in outputs] == elements for outputs in runs):
                found.append(runs)
    except Exception:  # what ONNX Runtime rejects, the lenient reference is not asked about
        pass
    return found


def text_of(model):
    return onnx.printer.to_text(model)


def grow(rng, g, pool):
    """Adds a step if its peers agree on it, and checks it if any of them runs it."""
    kind, ranks, build = rng.choice(RECIPES)
    s = Step(g.opset, g.new_name() + "_", rng, pool)
    if s.rank not in ranks or (kind in FOR_FLOATS and not is_float(s.dtype)):
        return
    if kind in NEED_ELEMENTS and not all(all(x.shape[1:]) for x in s.value.runs):
        return
    if kind in CRASH_RUNTIME_IF_EMPTY and not all(x.size for x in s.value.runs):
        return
    build(s, kind)
    reads = s.reads.values()
    if not s.nodes or (kind in ABRUPT and not all(map(is_unrounded, reads))):
        return
    model, feeds = s.model(), [{v.name: v.runs[i] for v in reads} for i in range(RUNS)]
    peers = answers(kind, model, feeds)
    if not peers:
        return
    tolerance = tolerance_for([*peers[0][0], *feeds[0].values()])

    def reports(got, expected):
        return [r for a, b in zip(got, expected, strict=True) if (r := difference(a, b, tolerance))]

    run = in_opdock(model)
    for i, feed in enumerate(feeds):
        try:
            faults = [reports(run(feed), peer[i]) for peer in peers]
        except opdock.Error as error:
            faults = [error]
        if all(faults):
            shapes = [x.shape for x in feed.values()]
            pytest.fail(f"{kind} of {shapes}: {faults}\n{text_of(model)}\n{feed}", False)
    arrays = [x.astype(np.float64) for outputs in peers[0] for x in outputs]
    is_tame = all(x.ndim < 6 and x.size < 2000 and (np.abs(x) < 100).all() for x in arrays)
    if is_tame and not any(map(reports, peers[0], peers[-1])):
        g.nodes += s.nodes
        g.initializers += s.initializers
        g.functions += s.functions
        for output, *runs in zip(model.graph.output, *peers[0], strict=True):
            if len({x.ndim for x in runs}) == 1:
                pool.append(Value(output.name, runs))


def start(rng):
    g, pool = Graph(rng.randint(7, onnx.defs.onnx_opset_version())), []
    symbols = {name: [rng.randint(1, 5), rng.randint(1, 7), rng.randint(0, 2)] for name in "mn"}
    shape = [
        rng.choice(["m", "n", 1, 2, 3, 4, 5, 9]) for _ in range(rng.choice([1, 2, 2, 3, 3, 4, 4]))
    ]
    dtype = rng.choice(DTYPES)
    for dims in (shape[rng.randint(0, len(shape)) :], shape):
        shapes = [[symbols[n][i] if n in symbols else n for n in dims] for i in range(RUNS)]
        pool.append(Value(g.input(dtype, dims), [random_array(rng, dtype, s) for s in shapes]))
    feeds = [{v.name: v.runs[i] for v in pool} for i in range(RUNS)]
    # An initializer that is an input too, and is fed in one run only.
    stored, fed = (
        random_array(rng, dtype, [n if n not in symbols else 1 for n in shape]) for _ in "ab"
    )
    name = g.constant(stored, g.input(dtype, stored.shape))
    feeds[1][name] = fed
    return g, [Value(name, [stored, fed, stored]), *pool], feeds


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph(seed):
    rng = random.Random(seed)
    g, pool, feeds = start(rng)
    given = len(pool)
    for _ in range(8 * STEPS):
        if len(pool) < given + STEPS:
            grow(rng, g, pool)
    read = {name for node in g.nodes for name in node.input}
    outputs = [v for v in pool[given:] if v.name not in read or rng.random() < 0.2] or pool[-1:]
    model = g.model(*(v.name for v in outputs))
    if pool[0].name not in read:  # a weight that nothing reads cannot be fed
        del feeds[1][pool[0].name]
    tolerance = 10 * tolerance_for(v.runs[0] for v in pool)  # errors add up
    for net_type in ("simple", "dag"):
        run = in_opdock(model, net_type=net_type)
        for i in (*range(RUNS), 0):
            for got, value in zip(run(feeds[i]), outputs, strict=True):
                report = difference(got, value.runs[i], tolerance)
                assert not report, f"{value.name} in run {i}: {report}\n{text_of(model)}"
