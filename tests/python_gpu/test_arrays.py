"""Arrays on a GPU, through DLPack."""

import gc

import numpy as np
import onnx
import pytest
import tiny_decoder as tiny
from conftest import upload

import opdock
from opdock import ops

pytestmark = pytest.mark.filterwarnings("error::opdock.OpdockWarning")
ON_GPU = {"device": "emulated_cuda:0", "fallback": "fail"}
X = np.float32([[-1, 2, 3], [4, -5, 6]])


class Foreign:
    """Another library's array, which notes the streams that it is told of."""

    def __init__(self, array):
        self.array, self.streams = array, []
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=-1)


def test_an_operator_runs_where_its_inputs_are():
    x = Foreign(upload(X))
    y = ops.Add(x, np.float32([1, 1, 1]))
    assert (y.shape, y.dtype, y.device) == ((2, 3), "float32", "emulated_cuda:0")
    assert y.__dlpack_device__() == (2, 0)
    assert np.array_equal(ops.Relu(y).numpy(), np.maximum(X + 1, 0))
    with pytest.raises(TypeError, match="its method numpy"):
        np.asarray(y)
    assert len(x.streams) == 1
    assert x.streams[0] > 2
    assert np.array_equal(ops.Relu(x, device="cpu").numpy(), np.maximum(X, 0))
    assert np.array_equal(ops.Relu(X, device="emulated_cuda:0"), np.maximum(X, 0))


def test_results_go_to_places_on_either_side():
    x, other, on_cpu = upload(X), upload(X), np.empty_like(X)
    assert ops.Negative(x, out=other) is other
    ops.Negative(other, out=on_cpu)
    ops.Relu(x, out=x)
    assert np.array_equal(on_cpu, X)
    assert np.array_equal(x.numpy(), np.maximum(X, 0))
    ops.Negative(X, out=x)
    assert np.array_equal(x.numpy(), -X)


def test_a_sparse_result_stays_on_the_gpu():
    bags = np.int64([1, 1]), np.int32([2])
    gradient = ops.SparseLengthsTableGradient(upload(X), *bags, np.ones((1, 3), np.float32))
    assert isinstance(gradient.values, opdock.GpuArray)
    assert gradient.toarray().tolist() == [[0, 0, 0], [2, 2, 2]]


def test_a_result_outlives_its_array_while_another_library_holds_it():
    x = Foreign(upload(X))
    y = ops.Negative(x)
    capsule = y.__dlpack__(stream=x.streams[0])
    with pytest.raises(BufferError):
        y.__dlpack__(dl_device=(1, 0))
    del y
    gc.collect()
    ops.Exp(x)
    x.__dlpack__ = lambda stream: capsule
    assert np.array_equal(ops.Negative(x).numpy(), X)


def test_a_bad_index_is_an_error():
    with pytest.raises(opdock.Error, match="the index 7"):
        ops.Gather(upload(X), upload(np.int64([7])))


def test_a_workspace_keeps_an_array_on_the_gpu():
    workspace = opdock.Workspace()
    workspace["x"] = upload(X)
    assert np.array_equal(workspace["x"], X)


def test_a_transformer_predicts_as_on_the_cpu():
    onnx.save(tiny.decoder(), "tiny.onnx")
    model, on_cpu = opdock.Model("tiny.onnx", **ON_GPU), opdock.Model("tiny.onnx")
    for seed in range(8):
        inputs = tiny.with_places(tiny.batch(seed, 2, 7 if seed < 6 else 3)[0])
        expected = on_cpu.predict(inputs)["logits"]
        logits = model.predict({name: upload(x) for name, x in inputs.items()})["logits"]
        np.testing.assert_allclose(logits.numpy(), expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(model.predict(inputs)["logits"], expected, rtol=1e-4, atol=1e-4)


def test_a_transformer_trains_as_on_the_cpu():
    onnx.save(tiny.decoder(), "tiny.onnx")
    losses = []
    for settings in ({}, ON_GPU):
        tuner = opdock.Tuner("tiny.onnx", schedule={"rate": 0.01}, **settings)
        losses.append([tuner.step(*tiny.batch(seed, 4, 5 + seed // 10)) for seed in range(30)])
    assert losses[0][-1] < 0.5 * losses[0][0]
    np.testing.assert_allclose(*losses, rtol=1e-3)
