"""Pickles and copies of workspaces and models, and their use in other processes."""

import copy
import multiprocessing
import operator
import os
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import opdock
from opdock import ops

COPIES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
}
each_copy = pytest.mark.parametrize("duplicate", COPIES.values(), ids=COPIES)


@each_copy
def test_a_workspace_with_every_kind_of_value(duplicate):
    workspace = opdock.Workspace()
    workspace["dense"], workspace["empty\udcff"] = np.float16([[1, 2]]), np.zeros((0, 3), bool)
    workspace["words"] = ["a", "", "立方"]
    workspace["rows"] = opdock.RowSparse(np.float32([[1, 2]]), [2], (4, 2))
    workspace["csr"] = scipy.sparse.csr_array(np.eye(3))
    twin = duplicate(workspace)
    assert twin.keys() == workspace.keys()
    for name in workspace:
        values = [workspace[name], twin[name]]
        assert type(values[0]) is type(values[1])
        assert_array_equal(*(getattr(v, "toarray", lambda v=v: v)() for v in values), strict=True)
    twin["dense"] = [0]
    assert workspace["dense"].tolist() == [[1, 2]]


def test_a_copy_keeps_frozen_blobs_and_the_random_stream():
    net, workspace = opdock.Net("noise"), opdock.Workspace()
    net.add("GaussianFill", [], "x", shape=[4])
    workspace["w"] = workspace["v"] = [1.0]
    workspace.freeze("w")
    first = opdock.Session(net, workspace).run()["x"]
    twin = copy.copy(workspace)
    second, same = (opdock.Session(net, each).run()["x"] for each in (workspace, twin))
    assert second.tolist() == same.tolist() != first.tolist()
    assert twin.__getstate__()["frozen"] == ["w"]


def test_objects_are_saved_or_refused(plugin):
    workspace = opdock.Workspace()
    workspace["memo"] = ops.WriteMemo()
    twin = copy.copy(workspace)
    assert "tests::Memo" in repr(twin["memo"]) and b"remember" in pickle.dumps(twin)
    workspace["lock"] = ops.CreateMutex()
    with pytest.raises(TypeError, match="'lock'"):
        pickle.dumps(workspace)


def onnx_model():
    text = """
        <ir_version: 10, opset_import: ["": 21, "tests": 1], metadata_props: ["by": "us"]>
        cubes (float[batch, 2] x) => (float[batch, 2] y, float[batch, 2] z) <float[2] w = {1, 2}> {
          y = Mul(x, w)
          z = tests.Cube(y)
        }
    """
    return onnx.parser.parse_model(text)


@each_copy
def test_a_model_outlives_its_files(plugin, duplicate):
    onnx.save(onnx_model(), "model.onnx")
    model = opdock.Model("model.onnx", outputs="z")
    model.predict([[0.0, 0.0]])
    os.remove("model.onnx")
    twin = duplicate(model)
    assert (twin.inputs, twin.outputs) == (model.inputs, model.outputs)
    assert (twin.net, twin.metadata) == (model.net, {"by": "us"})
    assert {name: y.tolist() for name, y in twin.predict([[1, 1]]).items()} == {"z": [[1, 8]]}
    with pytest.raises(opdock.Error, match="axis 1"):
        twin.predict([[1, 1, 1]])


def test_a_model_keeps_its_options():
    net = opdock.Net()
    net.add("Exp", "x", "y")
    net.save("net.pb")
    twin = copy.copy(opdock.Model("net.pb", fallback="fail"))
    with pytest.raises(opdock.Error, match="sparse"):
        twin.predict(scipy.sparse.csr_array(np.eye(2, dtype=np.float32)))


def test_a_copy_of_a_net_with_state_starts_anew():
    init, net = opdock.Net(), opdock.Net()
    init.add("GaussianFill", [], "total", shape=[1])
    net.add("Add", ["total", "x"], "total")
    net.add("Copy", "total", "y")
    init.save("init.pb")
    net.save("net.pb")
    model = opdock.Model("net.pb", "init.pb")
    first = model.predict([1.0])["y"]
    assert model.predict([1.0])["y"] > first
    assert copy.copy(model).predict([1.0])["y"] == first


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes(plugin, method):
    model, workspace = opdock.Model.from_bytes(onnx_model().SerializeToString()), opdock.Workspace()
    workspace["w"] = [3]
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        predicted = pool.submit(operator.methodcaller("predict", [[2, 1]]), model)
        assert predicted.result(60)["z"].tolist() == [[8, 8]]
        assert pool.submit(copy.copy, workspace).result(60)["w"] == 3
