"""Gradients that depend on types: those of typed makers, and of nets that are recognised first."""

import itertools

import numpy as np
import pytest
from onnx_models import Graph

import opdock

f32 = np.float32


def gradients(net, feeds, by, **options):
    step, names = net.differentiate("y", by, **options)
    results = opdock.Session(step, outputs=list(names.values())).run(feeds)
    return step, [results[names[name]] for name in by]


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((3,), (3,)),
        ((3,), (2, 3, 3)),
        ((2, 3, 3), (3,)),
        ((2, 3, 3), (3, 3)),
        ((2, 1, 3, 3), (4, 3, 3)),
    ],
)
def test_the_gradient_of_a_product_follows_the_ranks(a_shape, b_shape):
    random = np.random.default_rng(0)
    a, b = (f32(random.integers(-3, 4, shape)) for shape in (a_shape, b_shape))
    for turns in itertools.product([0, 1], repeat=2):

        def product(*factors, turns=turns):
            turned = [
                x.swapaxes(-1, -2) if t and x.ndim > 1 else x
                for x, t in zip(factors, turns, strict=True)
            ]
            return np.matmul(*turned)

        weights = f32(random.integers(-3, 4, product(a, b).shape))
        net = opdock.Net()
        net.add("MatMul@2", ["a", "b"], "product", trans_a=turns[0], trans_b=turns[1])
        net.add("Mul", ["product", "weights"], "y")
        _, (da, db) = gradients(net, {"a": a, "b": b, "weights": weights}, ["a", "b"])
        # It is linear in each, so a factor with a single 1 gives that element's derivative.
        for unit, found in zip(np.eye(a.size).reshape(-1, *a.shape), da.flat, strict=True):
            assert found == (product(unit, b) * weights).sum()
        for unit, found in zip(np.eye(b.size).reshape(-1, *b.shape), db.flat, strict=True):
            assert found == (product(a, unit) * weights).sum()
        assert (da.shape, db.shape) == (a_shape, b_shape)


def test_a_net_is_expanded_and_recognised_before_it_is_differentiated():
    g = Graph()
    x = g.MatMul(g.input(f32, ["n", 4], "x"), g.input(f32, [4, 3], "w"))
    gated = g.Mul(x, g.Sigmoid(g.Mul(x, g.input(f32, [], "slope"))))
    g.Mul(g.Softmax(gated), g.input(f32, [3], "shares"), outputs=["y"])
    net = opdock.Model.from_bytes(g.model().SerializeToString()).net
    with pytest.raises(opdock.Error, match="a gradient is needed"):
        net.differentiate("y", ["w"])

    random = np.random.default_rng(0)
    feeds = {"x": f32(random.normal(size=(2, 4))), "w": f32(random.normal(size=(4, 3)))}
    feeds["shares"] = f32([1, -2, 3])
    types = opdock.Workspace()
    for name, value in (feeds | {"slope": f32(1.5)}).items():
        types[name] = value
    types.freeze(["slope"])
    feeds["x"] = f32(random.normal(size=(5, 4)))
    step, (dw,) = gradients(net, feeds, ["w"], types=types)
    kinds = {node.type for node in step.operators}
    assert any(kind.startswith("Swish") for kind in kinds) and "Sigmoid" not in kinds

    def loss(w):
        z = feeds["x"] @ w
        weights = np.exp(z / (1 + np.exp(-1.5 * z)))
        return (weights / weights.sum(1, keepdims=True) * feeds["shares"]).sum()

    units = 1e-6 * np.eye(12).reshape(-1, 4, 3)
    expected = [(loss(feeds["w"] + unit) - loss(feeds["w"] - unit)) / 2e-6 for unit in units]
    np.testing.assert_allclose(dw.ravel(), expected, atol=1e-5)
