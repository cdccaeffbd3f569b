"""Attributes, inputs and seeds that would have no effect, or the wrong one."""

import json
from pathlib import Path

import numpy as np
import pytest

import opdock
from opdock import ops

X = np.float32([1, 2])


def test_an_attribute_that_something_overrides_is_refused():
    image = np.ones((1, 1, 4, 4), np.float32)
    with pytest.raises(opdock.Error, match="'kernel' and 'kernels' are one setting"):
        ops.MaxPool(image, kernel=2, kernels=[1, 1])
    with pytest.raises(opdock.Error, match="'stride' and 'stride_h' are one setting"):
        ops.MaxPool(image, kernel=2, stride=1, stride_h=2, stride_w=2)
    with pytest.raises(opdock.Error, match="'lr' has no effect beside the input"):
        ops.sgd_update(X, X, np.float32([1]), lr=0.5)
    with pytest.raises(opdock.Error, match="no effect without 'broadcast'"):
        opdock.Net().add("Add", ["a", "b"], "c", axis=0)
    with pytest.raises(TypeError, match="given twice"):
        ops.Scale(X, scale=1, scale_=2)
    assert ops.MaxPool(image, kernel=2, kernels=[2, 2]).shape == (1, 1, 3, 3)


def test_one_side_of_a_window_is_refused_without_the_others():
    image = np.ones((1, 1, 4, 4), np.float32)
    with pytest.raises(opdock.Error, match="'stride_h' has no effect without 'stride_w'"):
        ops.MaxPool(image, kernel=2, stride_h=2)
    with pytest.raises(opdock.Error, match="'pad_t' has no effect without 'pad_l'"):
        ops.PadImage(image, pad_t=1, pad_b=1)
    assert ops.MaxPool(image, kernel=2, stride_h=2, stride_w=1).shape == (1, 1, 2, 3)


def test_an_unknown_attribute_of_a_json_net_is_refused():
    op = {"type": "LeakyRelu", "inputs": ["x"], "outputs": ["y"], "args": {"negative_slope": 0.5}}
    Path("net.json").write_text(json.dumps({"ops": [op]}))
    net = opdock.Net.load("net.json")
    for use in [
        lambda: opdock.Session(net).run({"x": X}),
        lambda: opdock.Model("net.json"),
        lambda: net.save("net.pb"),
        lambda: net.differentiate("y", "x"),
    ]:
        with pytest.raises(opdock.Error, match="'negative_slope' is unknown"):
            use()


def test_a_model_refuses_to_predict_from_its_placeholder():
    init, net = opdock.Net(), opdock.Net()
    init.add("ConstantFill", [], "data", shape=[2])
    net.add("Exp", "data", "y")
    init.save("init.pb")
    net.save("net.pb")
    model = opdock.Model("net.pb", "init.pb")
    for nothing in [{}, None]:
        with pytest.raises(opdock.Error, match="missing input[^']*'data'"):
            model.predict(nothing)
    assert model.predict(X)["y"] == pytest.approx(np.exp(X))


def test_an_export_refuses_an_input_that_the_net_does_not_read():
    net, workspace = opdock.Net(), opdock.Workspace()
    net.add("Exp", "data", "y")
    workspace["data"] = X
    with pytest.raises(opdock.Error, match="did you mean 'data'"):
        workspace.export("m.opdock", net, inputs=["dta"])


def test_a_seed_takes_the_place_of_the_ones():
    net = opdock.Net()
    net.add("Scale", "x", "y", scale=3.0)

    def gradient(loss, feeds, **seeds):
        backward, names = net.differentiate(loss, by="x", output_gradients=seeds)
        session = opdock.Session(backward, outputs=[names["x"]])
        return session.run({"x": X, **feeds})[names["x"]].tolist()

    assert gradient("y", {"d": np.float32([10, 20])}, y="d") == [30, 60]
    assert gradient(["y", "y"], {}) == [3, 3]
    with pytest.raises(opdock.Error, match="no blob 'X' to differentiate by"):
        net.differentiate("y", by="X")
