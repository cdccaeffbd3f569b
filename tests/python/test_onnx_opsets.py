"""What an operator means in each opset, and the rules of graphs, mostly against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import Graph, assert_same, in_opdock, in_reference, in_runtime

import opdock

i64, f32 = np.int64, np.float32


def old_rows(kind, axis):
    return lambda g, x: g.op(kind, x, axis=axis)


def summing(g, x, inputs, **options):
    body = g.inner()
    total = body.Add(body.input(f32), body.input(f32))
    graph = body.graph(total, body.Identity(total))
    g.Scan(*inputs, body=graph, num_scan_inputs=1, outputs=2, **options)


def counting(limit, condition):
    def build(g, x):
        body = g.inner()
        count, _, carried = body.input(i64, []), body.input("?", []), body.input(f32, [2, 3, 4])
        results = body.Less(count, i64(2)), body.Add(carried, x), body.Neg(carried)
        g.Loop(limit, condition, x, body=body.graph(*results), outputs=2)

    return build


def nested(g, x):
    """A branch in a loop reads the loop's values, the main graph's, and one of its own."""
    doubled, body = g.Add(x, x), g.inner()
    count, going, carried = body.input(i64, []), body.input("?", []), body.input(f32)
    first, second = body.inner(), body.inner()
    chosen = body.If(
        body.Equal(count, i64(1)),
        then_branch=first.graph(first.Mul(carried, doubled)),
        else_branch=second.graph(second.Sub(carried, f32([1, 2, 3, 4]))),
    )
    g.Loop(i64(3), np.True_, x, body=body.graph(body.Identity(going), chosen))


def untaken(g, x):
    """The branch that is not taken could not run."""
    first, second = g.inner(), g.inner()
    g.If(
        g.Greater(g.ReduceMax(x, keepdims=0), f32(-99)),
        then_branch=first.graph(first.Neg(x)),
        else_branch=second.graph(second.Reshape(x, second.Add(second.Shape(x), i64(1)))),
    )


def functions(g, x):
    """One calls another, hands on an attribute that has a default, and leaves out an input."""
    inner, outer = g.inner(), g.inner()
    leaky = inner.LeakyRelu(inner.Clip(inner.input(None), inner.input(None), inner.input(None)))
    called = outer.op("local::Inner", outer.input(None), None, outer.Constant(value_float=1.0))
    for node in (inner.nodes[-1], outer.nodes[-1]):
        node.attribute.add(name="alpha", ref_attr_name="alpha", type=onnx.AttributeProto.FLOAT)
    default = [helper.make_attribute("alpha", 0.5)]
    g.functions.append(inner.function("Inner", leaky, attributes=["alpha"]))
    g.functions.append(outer.function("Outer", called, attribute_protos=default))
    g.Add(g.op("local::Outer", x), g.op("local::Outer", x, alpha=0.25))


def image(g, x):
    return g.Reshape(x, i64([1, 1, 4, 6]))


def statistics(*shape):
    return [np.arange(np.prod(shape), dtype=f32).reshape(shape) + i for i in range(1, 5)]


# The reference knows only the newest meaning of most of these.
MEANINGS = {
    **{
        f"{kind} from axis {axis}": ([7, 11, 13], old_rows(kind, axis))
        for kind in ("Softmax", "LogSoftmax", "Hardmax")
        for axis in (None, 0, 2)
    },
    "Hardmax of nothing": ([11, 13], lambda g, x: g.Hardmax(g.Slice(x, *i64([[0], [0], [2]])))),
    "Dropout's mask": ([12, 13], lambda g, x: g.Dropout(x, f32(0.5), outputs=2)),
    "Dropout's ratio": ([7, 10], lambda g, x: g.Dropout(x, ratio=0.5)),
    "Squeeze of all": ([7, 13], lambda g, x: g.Squeeze(image(g, x))),
    "statistics by place": (
        [7],
        lambda g, x: g.BatchNormalization(x, *statistics(3, 4), spatial=0),
    ),
    "groups": ([21], lambda g, x: g.GroupNormalization(x, *statistics(3)[:2], num_groups=1)),
    "Resize down": ([10], lambda g, x: g.Resize(image(g, x), f32([1, 1, 0.8, 0.7]))),
    "Resize up": ([10], lambda g, x: g.Resize(image(g, x), f32([1, 1, 1.7, 2]))),
    "Resize down and up": ([10], lambda g, x: g.Resize(image(g, x), f32([1, 1, 1.7, 0.7]))),
    "Resize to sizes": ([11], lambda g, x: g.Resize(x, f32([]), f32([]), i64([2, 5, 3]))),
    "Resize as TensorFlow": (
        [11],
        lambda g, x: g.Resize(
            x, f32([]), f32([1, 1, 1.7]), coordinate_transformation_mode="tf_half_pixel_for_nn"
        ),
    ),
    "RoiAlign": (
        [10, 16],
        lambda g, x: g.RoiAlign(image(g, x), f32([[1, 0.5, 4, 3]]), i64([0]), output_width=2),
    ),
    "GridSample": ([16, 20], lambda g, x: g.GridSample(image(g, x), f32([[[[0.3, -0.6]]]]))),
    "Scan of a batch": (
        [8],
        lambda g, x: summing(g, x, [None, np.ones((2, 4), f32), x], directions=[1]),
    ),
    "Scan of sequences with lengths": (
        [8],
        lambda g, x: summing(g, x, [i64([3, 1]), np.ones((2, 4), f32), x]),
    ),
    "Scan of sequences with lengths, backwards": (
        [8],
        lambda g, x: summing(g, x, [i64([2, 3]), np.ones((2, 4), f32), x], directions=[1]),
    ),
    "Scan": ([9, 11], lambda g, x: summing(g, x, [np.ones((3, 4), f32), x])),
    "Loop while": ([11, 21], counting(None, np.True_)),
    "Loop that never starts": ([11, 21], counting(i64(5), np.False_)),
    "Loop of no steps": ([11, 21], counting(i64(0), np.True_)),
    "If in Loop": ([11, 21], nested),
    "functions": ([13, 21], functions),
    "Binarizer": ([21], lambda g, x: g.op("ai.onnx.ml::Binarizer", x, threshold=0.3)),
    "features": ([21], lambda g, x: g.op("ai.onnx.ml::ArrayFeatureExtractor", x, i64([[3], [0]]))),
    "features of a vector": (
        [21],
        lambda g, x: g.op(
            "ai.onnx.ml::ArrayFeatureExtractor", g.Reshape(x, i64([-1])), i64([7, 2])
        ),
    ),
}


@pytest.mark.parametrize("name, opset", [(n, v) for n, row in MEANINGS.items() for v in row[0]])
def test_an_opsets_own_meaning(name, opset):
    g = Graph(opset)
    MEANINGS[name][1](g, g.feed(np.random.default_rng(0).normal(size=(2, 3, 4)).astype(f32)))
    assert_same(in_opdock(g.model())(g.feeds), in_runtime(g.model())(g.feeds), 1e-5)


def test_a_scans_lengths_may_change_and_must_fit():
    g, x = Graph(8), np.arange(24, dtype=f32).reshape(2, 3, 4)
    summing(g, None, [g.input(i64, [2], "lengths"), np.zeros((2, 4), f32), g.feed(x)])
    run = in_opdock(g.model())
    for lengths in i64([[3, 3], [0, 2], [1, 0], [0, 0]]):
        is_inside = (np.arange(3) < lengths[:, None])[..., None]
        expected = [(x * is_inside).sum(1), x.cumsum(1) * is_inside]
        assert_same(run({**g.feeds, "lengths": lengths}), expected)
    for lengths in i64([[4, 1], [1, -1]]):
        with pytest.raises(opdock.Error, match="Scan"):
            run({**g.feeds, "lengths": lengths})


@pytest.mark.parametrize("dtype, tolerance", [(np.float16, 2e-3), (f32, 1e-5), (np.float64, 1e-7)])
@pytest.mark.parametrize(
    "opset, shape, axes",
    [(9, (5, 3, 4, 2), (0, 2, 3)), (7, (5, 3), (0,)), (7, (5, 3, 4), (0,))],
)
def test_batch_normalization_saves_the_batchs_statistics(dtype, tolerance, opset, shape, axes):
    rng, g = np.random.default_rng(0), Graph(opset)
    x = rng.normal(1, 2, shape).astype(dtype)
    mean, variance = (f(x, axes, np.float64, keepdims=True) for f in (np.mean, np.var))
    given = rng.uniform(1, 2, (4, *mean.shape)).astype(dtype)
    scale, bias, old_mean, old_variance = given.astype(np.float64)
    spatial = 0 if len(axes) + 1 < len(shape) else None
    inputs = g.feed(x), *(v.squeeze(axes) for v in given)
    g.BatchNormalization(*inputs, outputs=5, epsilon=0.5, momentum=0.75, spatial=spatial)
    running = 0.75 * old_mean + 0.25 * mean, 0.75 * old_variance + 0.25 * variance
    expected = [(x - mean) / np.sqrt(variance + 0.5) * scale + bias]
    expected += [v.squeeze(axes) for v in (*running, mean, variance)]
    assert_same(in_opdock(g.model())(g.feeds), [v.astype(dtype) for v in expected], tolerance)


@pytest.mark.parametrize(
    "kind, states, options",
    [
        ("Adagrad", 1, {"decay_factor": 0.3, "epsilon": 0.1}),
        ("Adam", 2, {}),
        ("Adam", 2, {"alpha": 0.7, "beta": 0.6, "epsilon": 0.1, "norm_coefficient_post": 0.2}),
        ("Momentum", 1, {"alpha": 0.7, "beta": 0.6, "mode": "standard"}),
        ("Momentum", 1, {"alpha": 0.7, "beta": 0.6, "mode": "nesterov"}),
    ],
)
def test_an_optimizer_at_its_first_step_and_later(kind, states, options):
    rng, g = np.random.default_rng(0), Graph()
    given = [g.feed(f32(rng.uniform(0.1, 1, shape))) for shape in [(2, 3), (4,)] * (2 + states)]
    g.op(
        "ai.onnx.preview.training::" + kind,
        *(f32(0.1), g.input(i64, [], "step"), *given),
        **{"norm_coefficient": 0.05, "outputs": 2 + 2 * states, **options},
    )
    run, reference = in_opdock(g.model()), in_reference(g.model())
    for step in (0, 1, 5):
        feeds = {**g.feeds, "step": np.array(step, i64)}
        assert_same(run(feeds), reference(feeds), 1e-5)
    g.nodes[-1].input.pop()
    with pytest.raises(opdock.Error, match=f"{kind}.*for each tensor"):
        in_opdock(g.model())


def test_nodes_may_come_in_any_order_and_outputs_may_be_any_value():
    g = Graph()
    x, weight, constant = g.feed(f32([1, -2])), g.constant(f32([3])), g.Constant(value_ints=[4])
    first, twin = g.Add(x, weight), g.Add(x, weight)
    outputs = x, weight, constant, first, twin, g.Neg(g.Identity(first))
    expected = in_runtime(g.model(*outputs))(g.feeds)
    g.nodes.reverse()
    assert_same(in_opdock(g.model(*outputs))(g.feeds), expected)


def test_both_branches_must_fit_where_data_chooses():
    g = Graph(13)
    untaken(g, g.feed(np.ones((2, 3, 4), f32)))
    with pytest.raises(opdock.Error, match="If.*Reshape.*do not fit the shape"):
        in_opdock(g.model())(g.feeds)


def test_a_rank_that_depends_on_data_is_refused():
    g = Graph()
    g.Squeeze(g.NonZero(g.feed(f32([1, 0, 2]))))
    with pytest.raises(opdock.Error, match="Squeeze.*depend on values, so name the axes"):
        in_opdock(g.model())(g.feeds)
