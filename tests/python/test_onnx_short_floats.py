"""Models in float16, and the caller's choice of bfloat16."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import assert_same, in_opdock
from test_onnx_fusions import Net, plan

import opdock

f16, f32 = np.float16, np.float32


def encoder_layer(dtype):
    """Its numbers fit float16 in either dtype."""
    g = Net()
    x = g.input(dtype, ["b", "n", 96], "x")

    def linear(x):
        return g.Add(g.MatMul(x, dtype(f16(g.weights(96, 96) / 10))), dtype(f16(g.weights(96))))

    def heads(order):
        return g.Transpose(g.Reshape(linear(x), [0, 0, 3, 32]), perm=order)

    q, k, v = heads([0, 2, 1, 3]), heads([0, 2, 3, 1]), heads([0, 2, 1, 3])
    mixed = g.MatMul(g.Softmax(g.Mul(g.MatMul(q, k), dtype(0.125))), v)
    y = g.Add(x, linear(g.Reshape(g.swapped(mixed), [0, 0, 96])))
    g.LayerNormalization(y, dtype(f16(g.weights(96))), dtype(f16(g.weights(96))))
    return g.model()


def test_a_float16_model_is_fused_like_one_in_float32_and_rounds_once():
    short, wide = plan(encoder_layer(f16)), plan(encoder_layer(f32))
    assert [step for step in short if step != "Cast"] == [s for s in wide if s != "Copy"]
    assert short.count("Cast") <= 3 and "Attention@2" in wide
    x = f16(np.random.default_rng(0).normal(size=(2, 19, 96)))
    (expected,) = in_opdock(encoder_layer(f32))({"x": f32(x)})
    assert_same(in_opdock(encoder_layer(f16))({"x": x}), [f16(expected)], 5e-4)


def test_a_rounding_that_is_meant_or_compared_stays():
    g = Net()
    y = g.MatMul(g.input(f32, [1, 64], "x"), np.eye(64, dtype=f32))
    short = g.Cast(y, to=TensorProto.FLOAT16)
    outputs = g.Cast(short, to=TensorProto.FLOAT), g.Equal(short, f16(1)), g.Ceil(short)
    results = in_opdock(g.model(*outputs))({"x": np.full((1, 64), 1.0001, f32)})
    assert [x.min() == x.max() == 1 for x in results] == [True] * 3


def test_bfloat16_is_near_and_never_the_default():
    g = Net()
    g.MatMul(g.input(f32, ["b", 200], "x"), g.weights(200, 150))
    data, x = g.model().SerializeToString(), g.weights(9, 200)
    default, exact, rounded = (
        list(opdock.Model.from_bytes(data, precision=precision).predict(x).values())
        for precision in (None, "float32", "bfloat16")
    )
    assert_same(default, exact)
    assert 1e-4 < np.linalg.norm(rounded[0] - exact[0]) / np.linalg.norm(exact[0]) < 4e-3
    with pytest.raises(ValueError, match="precision is 'float32', 'tf32' or 'bfloat16'"):
        opdock.Model.from_bytes(data, precision="int8")
