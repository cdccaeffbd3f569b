"""Plugins' optimizers and layers in jobs, and the plugins that a bundle names."""

import shutil

import numpy as np
import pytest
from clusters import needs_grpc, write
from jobs import saved, weights, write_job
from own_plugins import LION, RIVAL

STRICT = "--fallback", "fail"


def lion_job(storage="dense", epochs=4, **settings):
    """Only its first fill is random, as the storage moves the others to other random streams."""
    layers = [
        {"type": "EmbeddingBag", "name": "bag", "inputs": ["tags"], "size": 3, "storage": storage},
        {"type": "Concat", "inputs": ["x", "bag"]},
        {"type": "FC", "init": {"type": "ConstantFill", "value": 0.01}},
    ]
    optimizer = {"type": "example::Lion", "weight_decay": 0.1, **settings}
    return write_job(layers=layers, optimizer=optimizer, schedule={"epochs": epochs, "rate": 0.02})


def test_lion_follows_its_formula(opdock):
    rows = np.array([[1, 0.5], [2, -1], [-1, 3]], np.float32)
    labels = np.array([[1], [-2], [0.5]], np.float32)
    np.save("rows.npy", rows)
    np.save("labels.npy", labels)
    files = {"data": "rows.npy", "labels": "labels.npy"}
    fc = {"type": "FC", "init": {"type": "ConstantFill", "value": 0.5}}
    job = {
        "data": {"format": "npy", "train": files, "task": "numbers"},
        "layers": [{**fc, "parameters": [{"name": "b", "decay_multiplier": 0}]}],
        "loss": {"type": "SquaredL2Distance"},
        "optimizer": {"type": "example::Lion", "beta1": 0.5, "beta2": 0.8, "weight_decay": 0.3},
        "schedule": {"epochs": 30, "batch_size": 3, "rate": 0.07},
    }
    opdock("train", write("job.json", job), *LION, *STRICT)

    inputs = np.c_[rows, np.ones(3)]
    expected, moment = np.array([0.5, 0.5, 0]), np.zeros(3)
    for _ in range(30):
        grad = inputs.T @ (inputs @ expected - labels.ravel()) / 3
        expected -= 0.07 * (np.sign(0.5 * moment + 0.5 * grad) + expected * [0.3, 0.3, 0])
        moment = 0.8 * moment + 0.2 * grad
    w, b, state = saved(opdock, "fc1_w", "fc1_b", "optimizer/fc1_w/moment")
    np.testing.assert_allclose([*w.ravel(), *b], expected, atol=1e-5)
    np.testing.assert_allclose(state.ravel(), moment[:2], atol=1e-5)


@pytest.mark.parametrize("lazy_update", [0, 1])
def test_lion_resumes_exactly_with_tables_in_either_storage(opdock, lazy_update):
    results = []
    for storage in ["dense", "row_sparse"]:
        train = "train", lion_job(storage, lazy_update=lazy_update), *LION, *STRICT, "--discard"
        assert opdock.json(*train)["test_accuracy"] == 1
        results.append(weights())
        opdock("train", lion_job(storage, 2, lazy_update=lazy_update), *train[2:])
        assert weights() != results[-1]
        resume = "train", lion_job(storage, lazy_update=lazy_update), *LION, *STRICT, "--resume"
        assert "resuming from" in opdock(*resume).stderr
        assert weights() == results[-1]
    assert results[0] == results[1]
    opdock("predict", "out/job", "data.csv")
    message = opdock.refuses("train", lion_job("row_sparse", type="adagrad"), "--resume")
    assert "it was trained with example::Lion, and this job has adagrad" in message


@pytest.mark.parametrize(
    "more", [pytest.param(["--cluster", "cluster.json"], marks=needs_grpc), ["--devices=cpu,cpu"]]
)
def test_lion_trains_a_shared_job_as_it_does_one_process(opdock, more):
    write("cluster.json", {"servers_per_group": 2})
    train = "train", lion_job("row_sparse"), *LION, *STRICT
    alone, shared = opdock.json(*train, "--output-dir", "alone"), opdock.json(*train, *more)
    assert shared["test_loss"] == pytest.approx(alone["test_loss"], abs=1e-4)


def test_lion_trains_with_hogwild(opdock):
    train = "train", lion_job("row_sparse", 12), *LION, *STRICT, "--hogwild", 2
    assert opdock.json(*train)["test_accuracy"] > 0.9


def test_a_dense_optimizer_gets_sparse_gradients_by_a_fallback(opdock):
    expected = opdock.json("train", write_job(optimizer={"type": "sgd"}))["test_loss"]
    train = "train", write_job(optimizer={"type": "rival::Descend"}), *RIVAL
    assert opdock.json(*train)["test_loss"] == pytest.approx(expected, abs=1e-5)
    assert "is made dense" in opdock.refuses(*train, *STRICT)


@pytest.mark.parametrize(
    ("optimizer", "cause"),
    [
        ({"type": "example::Lion"}, "or an operator of a plugin that is loaded with --plugin"),
        ({"type": "rival::Descent"}, "did you mean 'rival::Descend'"),
        ({"type": "Adam"}, "should be one of sgd"),
        ({"type": "signum_update"}, "should be one of sgd"),
        ({"type": "rival::Silu"}, "rival::Silu is no optimizer"),
        ({"type": "rival::Forget"}, "never gives back its state 'moment'"),
        ({"type": "rival::Descend", "weight_decay": 0.1}, "takes no weight decay"),
        ({"type": "rival::Descend", "beta": 0.1}, "beta"),
    ],
)
def test_a_wrong_optimizer_is_refused_before_the_data_is_read(opdock, optimizer, cause):
    job = write_job(optimizer=optimizer, data={"train": "missing.csv"})
    assert cause in opdock.refuses("train", job, *RIVAL)


def dense_job(**keys):
    first = {"type": "rival::Dense", "name": "first", "inputs": ["x"], **keys}
    return write_job(layers=[first, {"type": "rival::Dense", "name": "last"}])


def test_a_layer_declares_its_parameters(opdock):
    assert opdock.json("train", dense_job(size=5), *RIVAL)["test_accuracy"] == 1
    first, offset, last = saved(opdock, "first_kernel", "first_offset", "last_kernel")
    assert (first.shape, last.shape, offset.tolist()) == ((5, 2), (2, 5), [0.25] * 5)
    assert opdock.json("ops", "rival::Dense", *RIVAL)["declares_parameters"]


def test_a_job_changes_the_settings_of_declared_parameters(opdock):
    settings = {"init": {"type": "ConstantFill", "value": 2}, "rate_multiplier": 0}
    job = dense_job(units=3, **settings, parameters=[{"name": "offset", "train": True}])
    opdock("train", job, *RIVAL)
    kernel, offset = saved(opdock, "first_kernel", "first_offset")
    assert kernel.tolist() == [[2, 2]] * 3
    assert (offset != 0.25).all()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"units": 3, "size": 4}, "rival::Dense makes no use of 'size'"),
        ({"parameters": [{"name": "w"}]}, "no parameter 'w'; it has kernel, offset"),
        ({"mistake": "name"}, "the parameters of rival::Dense: it declares 'kernel' twice"),
        ({"mistake": "shape"}, "the parameters of rival::Dense: "),
        ({"mistake": "fill"}, "NoFill"),
    ],
)
def test_a_wrong_layer_is_refused(opdock, keys, cause):
    assert cause in opdock.refuses("train", dense_job(**keys), *RIVAL)


def test_a_bundle_names_its_plugins_and_loads_none(opdock):
    opdock("train", dense_job(size=3), *RIVAL)
    model = "--model", "out/job/model.opdock"
    listed = {p.pop("name"): p for p in opdock.json("describe", *model, *RIVAL)["plugins"]}
    assert listed.keys() == {"cpu", "rival"}
    assert listed["rival"] == {"version": "0.7", "operators": ["rival::Dense"]}
    for folder in [".", "out/job"]:
        shutil.copy(RIVAL[1], folder)
    opdock("export", *model, *RIVAL, "--bundle", "again.opdock")
    for command in [
        ("describe", *model),
        ("predict", "out/job", "data.csv"),
        ("run", "--model", "again.opdock"),
    ]:
        message = opdock.refuses(*command)
        assert "needs these plugins:\n  'rival', version 0.7, for rival::Dense\n" in message


def test_a_bundle_names_the_plugin_with_the_only_kernel(opdock, write_net, x):
    export = "export", *x, *RIVAL, "--bundle", "m.opdock", "--net"
    outranked = opdock.json(*export, write_net(("Relu", ["x"], ["y"])))
    assert [plugin["name"] for plugin in outranked["plugins"]] == ["cpu"]
    np.save("x.npy", np.ones((2, 3), np.uint8))
    opdock(*export, write_net(("Softmax", ["x"], ["y"])))
    message = opdock.refuses("run", "--model", "m.opdock", *x)
    assert "exported with the plugin 'rival', version 0.7, for Softmax" in message
    assert opdock("run", "--model", "m.opdock", *x, *RIVAL).stderr == ""
