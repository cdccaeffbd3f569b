"""Attributes, feeds and init files that would have no effect are refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from jobs import write_job

RELU = """op { type: "LeakyRelu" input: "x" output: "y" arg { name: "alpha" f: 0.5 }
  arg { name: "use_cudnn" i: 1 } arg { name: "made_by" s: "a script" } }"""


def test_an_unknown_attribute_is_refused_wherever_json_is_read(opdock, write_net, x):
    slip = ("LeakyRelu", ["x"], ["y"], {"negative_slope": 0.5})
    cause = "'negative_slope' is unknown: LeakyRelu takes alpha"
    net = write_net(slip)
    for command in ["run", "bench", "inspect", "describe"]:
        assert cause in opdock.refuses(command, "--net", net, *x)
    assert cause in opdock.refuses("export", "--net", net, "--bundle", "m.opdock")
    assert cause in opdock.refuses("convert", net, "net.pb")

    branch = json.loads(Path(net).read_text())
    yes = ("ConstantFill", [], ["c"], {"value": 1, "dtype": "bool"})
    net = write_net(yes, ("If", ["c"], ["y"], {"then_net": branch, "else_net": branch}))
    assert cause in opdock.refuses("run", "--net", net, *x)
    assert cause in opdock.refuses("convert", net, "net.pb")

    init = write_net(("ConstantFill", [], ["x"], {"valeu": 1.0}), path="init.json")
    net = write_net(("Relu", ["x"], ["y"]))
    assert "did you mean 'value'" in opdock.refuses("run", "--net", net, "--init", init)


def test_an_unknown_attribute_is_not_recorded(opdock):
    op = {"type": "LeakyRelu", "inputs": ["X"], "outputs": ["Y"], "args": {"slope": 0.5}}
    inputs = {"X": {"dtype": "float32", "shape": [1], "data": [-1]}}
    Path("cases.jsonl").write_text(json.dumps({"name": "a", "op": op, "inputs": inputs}))
    assert "'slope' is unknown" in opdock.refuses("conform", "--record", "out", "cases.jsonl")


def test_the_extras_of_a_caffe2_file_pass_in_every_format(opdock, write_net, x):
    Path("net.pbtxt").write_text(RELU)
    opdock("convert", "net.pbtxt", "net.json")
    opdock("convert", "net.json", "net.pb")
    opdock("export", "--net", "net.json", "--bundle", "net.opdock")
    for net in ["net.pbtxt", "net.json", "net.pb", "net.opdock"]:
        done = opdock("run", "--net", net, *x)
        assert "1 -1 3 -2 5 -3" in done.stdout and done.stderr == ""
    assert b"made_by" in Path("net.pb").read_bytes()
    hints = {"order": "NCHW", "use_cudnn": 1, "cudnn_exhaustive_search": 0}
    opdock("run", "--net", write_net(("Relu", ["x"], ["y"], hints)), *x)


@pytest.mark.parametrize(
    ("kind", "inputs", "args", "cause"),
    [
        ("MaxPool", "i", {"kernel": 2, "kernels": [1, 1]}, "'kernel' and 'kernels' are one"),
        ("MaxPool", "i", {"kernel": 1, "stride": 1, "stride_h": 2, "stride_w": 2}, "'stride_h'"),
        ("MaxPool", "i", {"kernel": 2, "pad": 1, "pads": [0, 0, 0, 0]}, "'pads'"),
        ("AveragePool", "i", {"kernel": 2, "global_pooling": 1}, "'global_pooling'"),
        ("Add", "i i", {"axis": 0}, "without 'broadcast'"),
        ("Tile", "i two", {"tiles": 3}, "beside the input 'two'"),
        ("LeakyRelu", "i", {"alpha": []}, "is empty"),
    ],
)
def test_an_overridden_attribute_is_refused(opdock, write_net, kind, inputs, args, cause):
    image = ("ConstantFill", [], ["i"], {"shape": [1, 1, 4, 4]})
    two = ("GivenTensorIntFill", [], ["two"], {"shape": [1], "values": [2]})
    net = write_net(image, two, (kind, inputs.split(), ["y"], args))
    assert cause in opdock.refuses("run", "--net", net)


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ({"type": "FC", "dtype": "int8"}, "dtype"),
        ({"type": "FC", "init": {"type": "XavierFill", "shape": [7]}}, "'shape' cannot change"),
        ({"type": "Embedding", "size": 0}, "size"),
        ({"type": "Embedding", "size": 2, "train": "no"}, "train"),
        ({"type": "Add", "axis": 0, "inputs": ["embedding1", "embedding1"]}, "'broadcast'"),
    ],
)
def test_a_mistake_in_a_layer_is_an_error(opdock, layer, cause):
    job = write_job(layers=[{"type": "EmbeddingBag", "size": 2, "inputs": ["tags"]}, layer])
    assert cause in opdock.refuses("train", job)


@pytest.fixture
def model(opdock, write_net):
    """Two nets as Caffe2's exporters write them, with a placeholder for the input."""
    np.save("x.npy", np.float32([1, 2]))
    data = ("ConstantFill", [], ["data"], {"shape": [2]})
    write_net(data, ("ConstantFill", [], ["w"], {"shape": [2], "value": 3.0}), path="init.json")
    net = write_net(("Mul", ["data", "w"], ["y"]), ("Negative", ["w"], ["z"]))
    return "--net", net, "--init", "init.json"


def test_a_feed_that_nothing_reads_is_refused(opdock, write_net, model):
    for command in ["run", "bench", "inspect"]:
        assert "did you mean 'data'" in opdock.refuses(command, *model, "--input", "dta=x.npy")
    data = "--input", "data=x.npy"
    assert "input 'W'" in opdock.refuses("run", *model, *data, "--input", "W=x.npy")
    assert "input 'y'" in opdock.refuses("run", *model, *data, "--input", "y=x.npy")
    assert "1 4" in opdock("run", *model, *data, "--input", "w=x.npy").stdout
    alone = write_net(("Relu", ["data"], ["y"]))
    assert "input 'more'" in opdock.refuses("run", "--net", alone, *data, "--input", "more=x.npy")


def test_a_training_step_takes_a_whole_saved_workspace(opdock, model):
    step = 'op { type: "Mul" input: "data" input: "w" output: "y" is_gradient_op: true }'
    Path("step.pbtxt").write_text(step)
    run = "run", "--net", "step.pbtxt", "--init", "init.json"
    feeds = "--input", "data=x.npy", "--input", "spare=x.npy"
    assert "1 4" in opdock(*run, *feeds, "--input", "w=x.npy").stdout
    assert "input 'spare'" in opdock.refuses(*run, *feeds)
    opdock("convert", model[1], "net.pb")
    run = "run", "--net", "net.pb", "--init", "init.json"
    assert "input 'spare'" in opdock(*run, *feeds, "--input", "w=x.npy").stderr
    assert "input 'spare'" in opdock.refuses(*run, *feeds)


def test_an_input_that_is_needed_must_be_fed(opdock, model):
    opdock("export", *model, "--bundle", "m.opdock")
    for form in [model, ("--model", "m.opdock")]:
        for command in ["run", "bench"]:
            assert "missing input" in opdock.refuses(command, *form)
        assert "3 6" in opdock("run", *form, "--input", "data=x.npy").stdout
        assert "-3 -3" in opdock("run", *form, "--output", "z").stdout
        assert "float32[2]" in opdock("inspect", *form).stdout


def test_zeros_that_a_net_leaves_out_of_its_inputs_are_weights(opdock, model):
    add = {"type": "Add", "inputs": ["data", "x"], "outputs": ["y"]}
    Path("net.json").write_text(json.dumps({"inputs": ["x"], "ops": [add]}))
    done = opdock("run", *model, "--input", "x=x.npy")
    assert "1 2" in done.stdout and done.stderr == ""


def test_a_misspelt_name_in_an_init_file_is_told(opdock, write_net):
    def fills(*names):
        ops = [("ConstantFill", [], [name], {"shape": [2], "value": 5.0}) for name in names]
        return "--init", write_net(*ops, path="i.json")

    net = write_net(("Sum", ["fc1_b", "fc2_b"], ["y"]))
    opdock("export", "--net", net, *fills("fc1_b", "fc2_b"), "--bundle", "m.opdock")
    done = opdock("run", "--model", "m.opdock", *fills("fc1_b", "fc2b"))
    assert "'fc2b' replaces no weight" in done.stderr and "fc2_b" in done.stderr


def test_an_init_file_must_share_a_name_with_the_bundle(opdock, write_net, model):
    opdock("export", *model, "--bundle", "m.opdock")
    run = "run", "--model", "m.opdock", "--input", "data=x.npy", "--init"

    def init(name):
        return write_net(("ConstantFill", [], [name], {"shape": [2], "value": 5.0}), path="i.json")

    assert "5 10" in opdock(*run, init("w")).stdout
    checkpoint = Path(__file__).parents[1] / "data/checkpoint.minidb"
    assert "shares no name" in opdock.refuses(*run, checkpoint)
    for name in ["W", "data"]:
        assert "shares no name" in opdock.refuses(*run, init(name))
