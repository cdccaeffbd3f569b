import csv
import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opdock

RINGS = Path(__file__).parents[2] / "examples" / "rings"
JOB = {
    "layers": [{"type": "FC", "size": 16}, {"type": "Relu"}, {"type": "FC"}],
    "loss": {"type": "SoftmaxWithLoss"},
    "optimizer": {"type": "adam"},
    "schedule": {"epochs": 8, "batch_size": 20, "rate": 0.03},
}
X = np.random.default_rng(0).normal(size=(400, 2)).astype(np.float32)
LABELS = (X[:, 0] * X[:, 1] > 0).astype(np.int64)


def scores(folder):
    return opdock.predict(folder, X)["scores"]


@pytest.fixture
def reference():
    opdock.train(JOB, (X, LABELS), output_dir="reference")
    return scores("reference")


def test_arrays():
    reports = []
    result = opdock.train(JOB, (X, LABELS), test=(X[:50], LABELS[:50]), on_report=reports.append)
    assert result["test_accuracy"] > 0.9 and result["output_dir"] == "out/job"
    assert reports == [json.loads(line) for line in open("out/job/metrics.jsonl")]
    predicted = opdock.predict("out/job", X, batch_size=64)
    assert (predicted["class"] == LABELS).mean() > 0.9
    assert_allclose(opdock.Model("out/job").predict(X)["scores"], predicted["scores"], atol=1e-5)


def test_arrays_an_iterator_and_files_give_one_model(reference):
    opdock.train(JOB, ((X[i : i + 33], LABELS[i : i + 33]) for i in range(0, 400, 33)))
    assert_array_equal(scores("out/job"), reference)
    np.save("x.npy", X)
    np.save("y.npy", LABELS)
    data = {"format": "npy", "train": {"data": Path("x.npy"), "labels": "y.npy"}}
    opdock.train({**JOB, "data": data}, output_dir="files")
    assert_array_equal(opdock.predict("files", "x.npy")["scores"], reference)


def test_an_earlier_run_is_set_aside_unless_it_is_discarded(reference):
    opdock.train({**JOB, "seed": 1}, (X, LABELS), output_dir="reference")
    assert_array_equal(scores("reference/previous/1"), reference)
    opdock.train(JOB, (X, LABELS), output_dir="reference", discard=True)
    assert [run.name for run in Path("reference/previous").iterdir()] == ["1"]
    with pytest.raises(ValueError, match="give one"):
        opdock.train(JOB, (X, LABELS), resume=True, discard=True)


def test_a_job_file_predicts_as_the_command_does():
    assert opdock.train(RINGS / "job.json", output_dir="rings")["test_accuracy"] > 0.9
    line = [opdock.command(), "predict", "rings", RINGS / "test.csv"]
    rows = list(csv.DictReader(subprocess.check_output(line, text=True).splitlines()))
    predicted = opdock.predict("rings", RINGS / "test.csv")
    assert predicted["class_name"].tolist() == [row["class"] for row in rows]
    with pytest.raises(opdock.Error, match="trained on csv files"):
        opdock.predict("rings", X)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_a_stopped_job_resumes_bit_for_bit(reference, error):
    def stop(report):
        if report["step"] >= 30:
            signal.raise_signal(signal.SIGINT) if error is KeyboardInterrupt else 1 / 0

    with pytest.raises(error):
        opdock.train(JOB, (X, LABELS), report_steps=10, on_report=stop)
    steps = []
    opdock.train(
        JOB, (X, LABELS), resume=True, report_steps=10, on_report=lambda r: steps.append(r["step"])
    )
    assert 30 < steps[0] <= 40
    assert_array_equal(scores("out/job"), reference)


@pytest.mark.parametrize("team", [{"devices": ["cpu", "cpu"]}, {"hogwild": 2}])
def test_several_trainers(team):
    assert opdock.train(JOB, (X, LABELS), test=(X, LABELS), **team)["test_accuracy"] > 0.8


def test_a_loaded_plugin_is_a_layer(plugin):
    job = {**JOB, "layers": [{"type": "FC", "size": 8}, {"type": "tests::Cube"}, {"type": "FC"}]}
    opdock.train(job, (X, LABELS))
    assert "tests::Cube" in [node.type for node in opdock.Model("out/job").net.operators]


@pytest.mark.parametrize(
    "job, data, error, words",
    [
        ({**JOB, "layer": []}, (X, LABELS), opdock.Error, "did you mean 'layers'"),
        (JOB, None, opdock.Error, "data"),
        (JOB, X, TypeError, r"\(x, labels\)"),
        (JOB, {"data": X}, opdock.Error, "labels"),
        (JOB, (X, LABELS[:9]), opdock.Error, "400 examples, but .* has 9"),
        (JOB, (X, ["a"] * 400), TypeError, "array of numbers"),
        (JOB, (X * np.nan, LABELS), opdock.Error, "example"),
        (JOB, iter([]), ValueError, "no examples"),
        (JOB, [(X, LABELS[:9])], ValueError, "batch 0"),
        (JOB, [(X, LABELS), (X[:, :1], LABELS)], opdock.Error, "'data'"),
    ],
)
def test_mistakes(job, data, error, words):
    with pytest.raises(error, match=words):
        opdock.train(job, data)
