import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import opdock


@pytest.fixture
def line():
    """y = 3x + 1, in a workspace."""
    net, workspace = opdock.Net("line"), opdock.Workspace()
    net.add("Add", [net.add("Mul", ["x", "a"], "ax"), "b"], "y")
    workspace["a"], workspace["b"] = 3.0, 1.0
    return net, workspace


def test_a_net_learns():
    init = opdock.Net()
    init.add("ConstantFill", [], "w", shape=[1, 2])
    init.add("ConstantFill", [], "b", shape=[1])
    net = opdock.Net()
    net.add("FC", ["x", "w", "b"], "y")
    net.add("AveragedLoss", net.add("SquaredL2Distance", ["y", "target"], "distance"), "loss")
    step, gradients = net.differentiate("loss", ["w", "b"])
    for name, gradient in gradients.items():
        step.add("sgd_update", [name, gradient], name, lr=0.5)
    workspace = opdock.Workspace()
    workspace.run(init)
    session = opdock.Session(step, workspace, outputs="loss")
    x = np.random.default_rng(1).normal(size=(64, 2)).astype(np.float32)
    for _ in range(100):
        results = session.run({"x": x, "target": x @ np.float32([[2], [-3]]) + 1})
    assert results["loss"] < 1e-8 and len(net) == 3
    assert_allclose(workspace["w"], [[2, -3]], 1e-4)
    assert sorted(workspace) == ["b", "w"]


def test_given_output_gradients_and_a_sparse_result():
    net = opdock.Net()
    net.add("SparseLengthsSum", ["table", "ids", "lengths"], "y")
    net, gradients = net.differentiate([], "table", output_gradients={"y": "dy"})
    inputs = {"table": np.ones((9, 1), "f"), "ids": [7, 2, 7], "lengths": [3], "dy": [[2.0]]}
    (result,) = opdock.Session(net, outputs=gradients.values()).run(inputs).values()
    assert (result.indices.tolist(), result.values.tolist()) == ([2, 7], [[2], [4]])


def test_an_input_hides_a_blob_for_one_run(line):
    net, workspace = line
    workspace.freeze(["a", "b"])
    session = opdock.Session(net, workspace)
    assert [session.run({"x": 2.0, **more})["y"] for more in ({}, {"a": 5.0}, {})] == [7, 11, 7]
    with pytest.raises(opdock.Error, match="missing input"):
        session.run()
    with pytest.raises(opdock.Error, match="does not read the input 'A'"):
        session.run({"x": 2.0, "A": 5.0})
    assert dict(workspace) == {"a": 3, "b": 1}
    with pytest.raises(KeyError):
        workspace["x"]
    workspace.export("after.opdock", net, inputs="x")
    assert opdock.Model("after.opdock").predict(2.0) == {"y": 7}
    del workspace["a"]
    with pytest.raises(opdock.Error, match="missing input"):
        session.run({"x": 2.0})


def test_a_net_never_changes_an_input_or_keeps_it():
    net, workspace, x = opdock.Net(), opdock.Workspace(), np.float32([-1, 1])
    net.add("Alias", "x", "kept")
    net.add("Relu", "x", "x")
    assert opdock.Session(net, outputs="x").run({"x": x})["x"].tolist() == [0, 1]
    workspace.run(net, {"x": x})
    assert x.tolist() == [-1, 1]
    x[:] = 5
    assert workspace["kept"].tolist() == [-1, 1]


@pytest.mark.parametrize("name", ["输入", "вход/1", "<b>&\"'", "\udce9"])
@pytest.mark.parametrize("file", ["net.pb", "net.pbtxt"])
def test_names_in_any_script(name, file):
    net = opdock.Net(name)
    net.add("Negative", name, name + "!")
    net.save(name[0] + file)
    loaded = opdock.Net.load(name[0] + file)
    assert loaded == net and loaded.operators[0].inputs == (name,)
    assert opdock.Session(loaded).run({name: 1.0}) == {name + "!": -1}
    with pytest.raises(opdock.Error, match=name):
        opdock.Session(loaded).run()
    assert ElementTree.fromstring(net._repr_svg_().encode()).tag.endswith("svg")


def test_the_picture_names_operators_and_blobs_as_text():
    net = opdock.Net()
    net.add("Relu", "<script>", "y")
    text = "".join(ElementTree.fromstring(net._repr_svg_()).itertext())
    assert "Relu" in text and "<script>" in text


def test_nested_nets_and_copies():
    branch, net = opdock.Net(), opdock.Net()
    branch.add("Scale", "x", "y", scale=2)
    net.add("If", "condition", [], then_net=branch)
    for twin in (pickle.loads(pickle.dumps(net)), copy.deepcopy(net)):
        assert twin == net and twin.operators[0].attributes["then_net"] == branch
    assert opdock.Session(net, outputs="y").run({"condition": True, "x": 4.0}) == {"y": 8}


def test_a_mistake_is_reported_where_it_is_made():
    net = opdock.Net()
    with pytest.raises(opdock.Error, match="takes 3"):
        net.add("FC", "x", "y")
    with pytest.raises(TypeError, match="must be a str"):
        net.add("Relu", [1], "y")
    with pytest.raises(ValueError, match="net_type"):
        opdock.Session(net, net_type="fast")
    assert len(net) == 0


def test_fallbacks_warn_or_fail():
    net = opdock.Net()
    net.add("Exp", "x", "y")
    inputs = {"x": scipy.sparse.eye(2, dtype="f")}
    with pytest.raises(opdock.Error, match="fallback"):
        opdock.Session(net, fallback="fail").run(inputs)
    with pytest.warns(opdock.OpdockWarning, match="dens") as caught:
        opdock.Session(net).run(inputs)
    assert caught[0].filename == __file__


def test_threads_take_turns_with_a_workspace():
    net, workspace = opdock.Net(), opdock.Workspace()
    net.add("Add", ["count", "one"], "count")
    workspace["count"] = 0
    session = opdock.Session(net, workspace, outputs=[])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.run({"one": 1}), range(2000)))
    assert workspace["count"] == 2000


def test_a_model_serves_many_threads(line):
    net, workspace = line
    workspace.export("line.opdock", net, inputs="x", metadata={"autor": "équipe"})
    model = opdock.Model("line.opdock")
    assert [port.name for port in model.inputs + model.outputs] == ["x", "y"]
    assert model.metadata == {"autor": "équipe"} and len(model.net) == 2

    def is_right(length):
        x = np.arange(length, dtype=np.float32)
        return all((model.predict(x)["y"] == 3 * x + 1).all() for _ in range(200))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(1, 9)))
    assert [model.predict({"x": 1.0, **more})["y"] for more in ({"a": 9.0}, {})] == [10, 4]
    with pytest.raises(opdock.Error, match="no input 'z'; its inputs are x"):
        model.predict({"z": 1.0})


def test_a_model_from_two_nets(line):
    init = opdock.Net()
    init.add("ConstantFill", [], "a", value=2.0)
    init.save("init_net.pb")
    line[0].save("predict_net.pb")
    model = opdock.Model("predict_net.pb", "init_net.pb", outputs=["ax", "y"])
    assert model.predict({"x": 3.0, "b": 1.0}) == {"ax": 6, "y": 7}
    with pytest.raises(opdock.Error, match="by name"):
        model.predict(3.0)
    with pytest.raises(opdock.Error, match="nowhere"):
        opdock.Model("nowhere")


def test_a_size_that_only_a_list_of_sizes_shows_is_followed():
    net = opdock.Net()
    net.add("ReduceSum@2", ["x", "axes"], "sums")
    net.add("Shape", "x", "sizes")
    net.add("Expand@2", ["sums", "sizes"], "y")
    session = opdock.Session(net, outputs=["y"])
    for size in (4, 37, 5, 4):
        feeds = {"x": np.ones((2, 3, size), np.float32), "axes": np.array([0, 2])}
        np.testing.assert_array_equal(session.run(feeds)["y"], np.full((2, 3, size), 2 * size))
