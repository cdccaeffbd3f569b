"""Parameters, tags, towers and sequences in job files, and what a run reports."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from jobs import LAYERS, saved, write_job

ROOT = Path(__file__).parents[2]


def exported(opdock):
    opdock("convert", "out/job/predict_net.pb", "net.json")
    return json.loads(Path("net.json").read_text())


def test_parameters_are_shared_and_have_their_own_rate_and_decay(opdock):
    def gain(name, **settings):
        init = {"type": "ConstantFill", "value": 1}
        parameter = {"name": "w", "shape": [1], "init": init, **settings}
        return {"type": "Mul", "name": name, "parameters": [parameter]}

    layers = [
        gain("plain"),
        gain("again", share="plain_w"),
        gain("fast", rate_multiplier=3, decay_multiplier=0),
        gain("frozen", train=False),
        gain("half", dtype="float16", rate_multiplier=1e-4),
    ]
    job = write_job(
        "label,x\n1,1\n",
        {"features": None, "task": "numbers"},
        {"epochs": 1, "rate": 0.1},
        layers=layers,
        loss={"type": "DotProduct"},
        optimizer={"type": "sgd", "weight_decay": 0.5},
    )
    assert opdock.json("train", job)["parameters"] == 4
    *plain, half, master = saved(opdock, "plain_w", "fast_w", "frozen_w", "half_w", "half_w/master")
    assert np.allclose(np.concatenate(plain), [1 - 0.1 * 2.5, 1 - 0.3, 1])
    # The step is too small for float16, and the master keeps it.
    assert half.dtype == np.float16 and half == 1
    assert master == pytest.approx(1 - 1.5e-5, abs=1e-7)


def test_tags_choose_the_nets_and_the_outputs(opdock):
    layers = [
        *LAYERS[:3],
        {"type": "Tanh", "name": "hidden", "tags": ["output"]},
        {"type": "Sqr", "name": "penalty", "tags": ["training", "loss", "output"]},
        {"type": "FC"},
        {"type": "Negative", "tags": ["evaluation"]},
    ]
    assert opdock.json("train", write_job(layers=layers))["test_accuracy"] == 0
    net = exported(opdock)
    assert net["outputs"] == ["scores", "class", "hidden"]
    assert {"Sqr", "Negative"}.isdisjoint(op["type"] for op in net["ops"])
    assert opdock("predict", "out/job", "data.csv").stdout.startswith("class,score,hidden_1,")


def test_two_layers_that_densify_one_feature_export_one_input(opdock):
    layers = [
        {"type": "Densify", "name": "low", "inputs": ["tags"], "ids": [1, 2]},
        {"type": "Densify", "name": "high", "inputs": ["tags"], "ids": [9007199254740993]},
        {"type": "Concat", "inputs": ["low", "high"]},
        {"type": "FC"},
    ]
    rows = "label,tags\n" + "a,1 2\nb,9007199254740993\nc,9007199254740992\n" * 20
    job = write_job(rows, {"features": {"tags": {"type": "id_list"}}}, layers=layers)
    assert opdock.json("train", job)["test_accuracy"] == 1
    inputs = opdock.json("describe", "--model", "out/job/model.opdock")["inputs"]
    assert [port["name"] for port in inputs] == ["tags", "tags_lengths"]
    assert opdock("predict", "out/job", "data.csv").stdout.split()[2].startswith("b,")


def test_two_towers_score_by_cosine_and_a_bias(opdock):
    rows = "".join(f"{int(a == b)},{a},{b}\n" for a in range(3) for b in range(3))
    layers = [
        {"type": "EmbeddingBag", "name": "left", "inputs": ["a"], "size": 4},
        {"type": "EmbeddingBag", "name": "right", "inputs": ["b"], "size": 4},
        {"type": "CosineScore", "name": "score", "inputs": ["left", "right"]},
    ]
    job = write_job(
        "label,a,b\n" + rows * 10,
        {"features": {"a": {"type": "category"}, "b": {"type": "category"}}},
        layers=layers,
        loss={"type": "SigmoidCrossEntropyWithLogits"},
    )
    assert opdock.json("train", job)["test_accuracy"] == 1
    left, right, bias = saved(opdock, "left_table", "right_table", "score_b")
    cosine = left[0] @ right[0] / np.linalg.norm(left[0]) / np.linalg.norm(right[0])
    first = opdock("predict", "out/job", "data.csv").stdout.split()[1]
    assert bias != 0
    assert float(first.split(",")[1]) == pytest.approx(1 / (1 + np.exp(-cosine - bias[0])))


def test_an_empty_tower_gets_no_gradient(opdock):
    layers = [
        {"type": "EmbeddingBag", "inputs": ["tags"], "size": 2},
        {"type": "FC", "name": "tower", "size": 2},
        {"type": "CosineScore", "inputs": ["tower", "x"]},
    ]
    loss = {"type": "SigmoidCrossEntropyWithLogits"}
    schedule = {"epochs": 1, "batch_size": 60}
    opdock(
        "train", write_job(None, (), schedule, layers=layers, loss=loss, optimizer={"type": "sgd"})
    )
    assert 0 < np.abs(saved(opdock, "tower_b")).max() < 10


def test_an_array_is_a_time_series(opdock):
    x = np.random.default_rng(0).normal(size=(90, 4, 2))
    np.savez("series.npz", x=x, y=x[:, 1, 0] > 0)
    files = {"data": "series.npz:x", "labels": "series.npz:y"}
    data = {"format": "npz", "train": files, "test": files, "label": None, "features": None}
    layers = [{"type": "LSTM", "size": 8}, {"type": "FC"}]
    job = write_job(None, data, {"epochs": 10}, layers=layers)
    assert opdock.json("train", job)["test_accuracy"] > 0.9


@pytest.mark.parametrize("cell", ["LSTM", "GRU"])
def test_a_recurrent_net_remembers_what_comes_next(opdock, cell):
    data = {"format": "text", "task": "next_token", "unit": "character"}
    job = write_job(
        "axb\nöxxd\n" * 24,
        {**data, "label": None, "features": None},
        {"epochs": 10, "rate": 0.05},
        layers=[
            {"type": "Embedding", "size": 8},
            {"type": cell, "size": 16, "layers": 2, "dropout": 0.05},
            {"type": "FC"},
        ],
        optimizer={"type": "adam", "clip_norm": 5},
    )
    # Of the nine tokens in two lines, only a first letter is a guess.
    assert opdock.json("train", job)["test_accuracy"] == pytest.approx(8 / 9)
    Path("new.txt").write_text("axb\naxd\n")
    seen, unseen = np.loadtxt(
        opdock("predict", "out/job", "new.txt").stdout.split()[1:], delimiter=","
    )
    assert seen[0] == 4 and seen[1] > -1.2 and unseen[1] < -3


def test_metrics_are_printed_logged_and_drawn(opdock):
    job = Path(write_job()).rename("<b>.json")
    done = opdock("train", job, "--output-dir", "out", "--report-interval", 5)
    assert done.stderr.count(" step ") == 4 and "examples/s" in done.stderr
    assert all(stage in done.stdout for stage in ("read", "parse", "batch", "copy", "compute"))
    rows = [json.loads(line) for line in Path("out/metrics.jsonl").read_text().splitlines()]
    assert [row["step"] for row in rows] == [5, 8, 10, 15, 16, 20, 24]
    page = Path("out/metrics.html").read_text()
    assert "<b></h1>" not in page and page.count("<polyline") == 6 and "http" not in page
    opdock("train", job, "--report-interval", "0", status=2)


def test_a_loss_that_is_not_finite_names_its_first_cause(opdock):
    layers = [*LAYERS[:3], {"type": "Log", "name": "culprit"}, {"type": "FC"}]
    assert "(Log), in 'culprit'" in opdock.refuses("train", write_job(layers=layers))


@pytest.mark.real_data
@pytest.mark.skipif(not Path("/usr/share/wordnet").exists(), reason="needs Debian's wordnet-base")
def test_the_wordnet_examples_learn(opdock):
    subprocess.run([ROOT / "scripts/prepare-wordnet", "out/wordnet-data"], check=True)
    Path("examples").mkdir()

    def accuracy(name):
        Path("examples/job.json").write_text((ROOT / f"examples/{name}.json").read_text())
        return opdock.json("train", "examples/job.json", "--fallback", "fail")["test_accuracy"]

    assert accuracy("wordnet_links") >= 0.7
    assert accuracy("wordnet_towers") >= 0.7
    # A twentieth of the text, to save minutes.
    for file in Path("out/wordnet-data").glob("*.txt"):
        file.write_text("".join(file.read_text().splitlines(True)[::20]))
    assert accuracy("wordnet_characters") >= 0.35
