import gzip
import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

JOB = {
    "data": {
        "format": "idx",
        "train": {"images": "images.gz", "labels": "labels"},
        "test": {"images": "images.gz", "labels": "labels"},
    },
    "layers": [
        {"type": "Scale", "scale": 0.004},
        {"type": "FC", "size": 16},
        {"type": "Relu"},
        {"type": "FC"},
    ],
    "loss": {"type": "SoftmaxWithLoss"},
    "optimizer": {"type": "momentum_sgd", "momentum": 0.9},
    "schedule": {"epochs": 4, "batch_size": 16, "rate": 0.05},
}
FASHION = Path("/usr/share/datasets/fashion-mnist")
EXAMPLES = Path(__file__).parents[2] / "examples"


def idx(array):
    return struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def job(opdock):
    """Writes a job, away from the current folder, on images in which the class's row is bright."""
    draw = np.random.default_rng(0)
    labels = draw.integers(0, 3, 203).astype(np.uint8)
    images = draw.integers(0, 100, (203, 4, 6)).astype(np.uint8)
    images[np.arange(203), labels] += 150
    Path("jobs").mkdir()
    Path("jobs/images.gz").write_bytes(gzip.compress(idx(images)))
    Path("jobs/labels").write_bytes(idx(labels))

    def write(**changes):
        Path("jobs/job.json").write_text(json.dumps({**JOB, **changes}))
        return "jobs/job.json"

    return write


def predictions(opdock, folder):
    model = "--init", f"{folder}/init_net.pb", "--net", f"{folder}/predict_net.pb"
    opdock("run", *model, "--input", f"data={folder}/sample/data.npy", "--output-dir", "got")
    return np.load("got/class.npy"), np.load("got/scores.npy")


@pytest.mark.parametrize(
    ("optimizer", "rate"),
    [
        ({"type": "sgd", "weight_decay": 1e-4}, 0.3),
        ({"type": "momentum_sgd", "momentum": 0.9, "nesterov": True}, 0.05),
        ({"type": "adagrad"}, 0.1),
        ({"type": "adam", "beta1": 0.8}, 0.01),
        ({"type": "adadelta"}, 2),
        ({"type": "rmsprop"}, 0.01),
        ({"type": "ftrl", "beta": 0.1}, 0.2),
    ],
)
def test_each_optimizer_learns_and_exports(opdock, job, optimizer, rate):
    path = job(optimizer=optimizer, schedule={**JOB["schedule"], "rate": rate})
    report = opdock.json("train", path)
    assert report["test_accuracy"] == 1
    assert report["train_seconds"] > 0
    classes, scores = predictions(opdock, "out/job")
    assert np.array_equal(classes, np.load("out/job/sample/label.npy"))
    assert np.allclose(scores.sum(axis=1), 1)
    # Caffe2 allows few operators in place.
    opdock("convert", "out/job/predict_net.pb", "net.json")
    operators = json.loads(Path("net.json").read_text())["ops"]
    assert all(set(op["inputs"]).isdisjoint(op["outputs"]) for op in operators)


def test_any_operator_is_a_layer(opdock, job):
    gain = {"name": "gain", "init": {"type": "ConstantFill", "value": 1}}
    layers = [
        {"type": "Conv", "size": 4, "kernel": 3, "pad": 1},
        {"type": "SpatialBN", "name": "stem", "momentum": 0.5},
        {"type": "PRelu"},
        {"type": "Mul", "broadcast": 1, "axis": 1, "parameters": [gain], "name": "branch"},
        {"type": "Concat", "inputs": ["stem", "branch"]},
        {"type": "Dropout", "ratio": 0.2},
        {"type": "FC"},
        {"type": "Softmax"},
    ]
    schedule = {**JOB["schedule"], "rate": 0.01, "policy": "poly", "power": 1}
    path = job(layers=layers, loss={"type": "LabelCrossEntropy"}, schedule=schedule)
    report = opdock.json("train", path)
    assert report["test_accuracy"] == 1
    assert report["parameters"] == 40 + 16 + 4 + 4 + 3 * 192 + 3
    assert np.array_equal(predictions(opdock, "out/job")[0], np.load("out/job/sample/label.npy"))


@pytest.mark.skipif("OPDOCK_CAFFE2_PYTHON" not in os.environ, reason="needs a Python with Caffe2")
def test_caffe2_gives_the_same_predictions(opdock, job):
    stem = [{"type": "Conv", "size": 4, "kernel": 3}, {"type": "SpatialBN"}, {"type": "Dropout"}]
    opdock("train", job(layers=stem + JOB["layers"][1:]), "--output-dir", ".")
    program = (
        "import numpy; from caffe2.python import workspace;"
        "nets = [open(f'{name}_net.pb', 'rb').read() for name in ('init', 'predict')];"
        "outputs = workspace.Predictor(*nets).run([numpy.load('sample/data.npy')]);"
        "numpy.save('caffe2.npy', outputs[0])"
    )
    subprocess.run([os.environ["OPDOCK_CAFFE2_PYTHON"], "-c", program], check=True)
    assert np.allclose(np.load("caffe2.npy"), predictions(opdock, ".")[1], atol=1e-5)


def test_the_seed_alone_decides_the_result(opdock, job):
    def weights(path, *options):
        opdock("train", path, "--output-dir", "model", *options)
        return Path("model/init_net.pb").read_bytes()

    first = weights(job())
    assert weights(job(), "--net-type", "dag") == first
    assert weights(job(seed=1)) != first


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"optimiser": {}}, "unknown key 'optimiser' (did you mean 'optimizer'?)"),
        ({"layers": [{"type": "FC", "sise": 3}]}, "layers[0] has the unknown key 'sise' (did you"),
        ({"layers": [{"type": "Clip", "mni": 0}]}, "did you mean 'min'"),
        ({"layers": [{"type": "relu"}]}, "did you mean 'Relu'"),
        ({"layers": [{"type": "Relu", "inputs": ["dta"]}]}, "did you mean 'data'"),
        ({"layers": [{"type": "FC", "size": 2}]}, "the data has 3 classes"),
        ({"layers": [{"type": "Conv", "kernel": 9}]}, "layers[0]: operator 0 (Conv"),
        ({"layers": [{"type": "Relu"}]}, "nothing to train"),
        ({"layers": [{"type": "Conv", "kernel": 2, "pad_t": 1}]}, "all or none of pad_t, pad_l"),
        (
            {"optimizer": {"type": "ftrl"}, "schedule": {**JOB["schedule"], "rate": 0}},
            "divides by the rate",
        ),
        ({"optimizer": {"type": "adamm"}}, "did you mean 'adam'"),
        ({"optimizer": {"type": "adam", "beta1": "high"}}, "'beta1' should be a number"),
        ({"schedule": {"epochs": 0, "batch_size": 1, "rate": 1}}, "epochs should be at least 1"),
        ({"schedule": {"epochs": 1, "rate": 1}}, "schedule lacks 'batch_size'"),
        ({"schedule": {"epochs": 9, "batch_size": 9, "rate": 1e30}}, "try a lower rate"),
    ],
)
def test_a_bad_job_gets_its_cause(opdock, job, changes, cause):
    assert cause in opdock.refuses("train", job(**changes))


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("images.gz", lambda data: data[:-100], "images.gz: the gzip data is truncated"),
        ("labels", lambda data: data[:-1], "labels: the file is truncated"),
        ("labels", lambda data: b"label\n1\n", "labels: not an IDX file"),
        ("labels", lambda data: idx(np.zeros(5, np.uint8)), "has 203 examples, but"),
    ],
)
def test_bad_data_gets_its_cause(opdock, job, file, damage, cause):
    path = Path("jobs", file)
    path.write_bytes(damage(path.read_bytes()))
    assert cause in opdock.refuses("train", job())


@pytest.mark.real_data
@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
@pytest.mark.parametrize(("name", "least"), [("fashion_mlp", 0.87), ("fashion_convnet", 0.9)])
def test_the_examples_reach_their_accuracy(opdock, name, least):
    assert opdock.json("train", EXAMPLES / f"{name}.json")["test_accuracy"] >= least
