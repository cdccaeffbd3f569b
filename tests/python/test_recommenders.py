"""The layers, optimizers, weights and files of recommenders."""

import json
import subprocess
from itertools import combinations
from pathlib import Path

import clicks
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opdock

pytestmark = pytest.mark.filterwarnings("ignore::opdock.OpdockWarning")
FRAME = clicks.frame()
VECTORS = [f"{name}_bag" for name in clicks.BAGS]


def with_layers(*layers):
    job = clicks.job()
    return job | {"layers": [*job["layers"][: len(VECTORS)], *layers]}


def blobs(folder, data, *names):
    return list(opdock.Model(folder, outputs=names).predict(data).values())


def test_pairwise_products_and_the_factorization_machine():
    job = with_layers(
        {"type": "PairwiseProducts", "name": "pairs", "inputs": VECTORS},
        {"type": "FactorizationMachine", "name": "fm", "inputs": VECTORS},
        {"type": "Concat", "inputs": ["numbers", "pairs", "fm"]},
        {"type": "FC"},
    )
    assert opdock.train(job, FRAME, test=FRAME, output_dir="model")["test_auc"] > 0.8
    pairs, fm, *vectors = blobs("model", FRAME, "pairs", "fm", *VECTORS)
    order = sorted((j, i) for i, j in combinations(range(len(vectors)), 2))
    expected = np.stack([(vectors[j] * vectors[i]).sum(1) for j, i in order], 1)
    assert_allclose(pairs, expected, atol=1e-5)
    assert_allclose(fm[:, 0], expected.sum(1), atol=1e-5)


@pytest.mark.parametrize("rank", [{}, {"rank": 3}])
def test_the_cross_network(rank):
    cross = {"type": "CrossNetwork", "name": "cross", "inputs": VECTORS, "layers": 2, **rank}
    opdock.train(with_layers(cross, {"type": "FC"}), FRAME, output_dir="model")
    got, *vectors = blobs("model", FRAME, "cross", *VECTORS)
    x = first = np.hstack(vectors)
    for level in "level1", "level2":
        mixed = x
        for part in [f"{level}_down"] * bool(rank) + [level]:
            w, b, _ = blobs("model", FRAME, f"cross_{part}_w", f"cross_{part}_b", "cross")
            mixed = mixed @ w.T + b
        x = first * mixed + x
    assert_allclose(got, x, atol=1e-5)


def test_rowwise_adagrad_and_an_optimizer_for_each_layer():
    ids, y = np.array([0, 2, 2, 1], np.int16), np.float32([[1, 2], [3, -4], [0, 1], [2, 2]])
    zeros = {"type": "ConstantFill", "value": 0.0}
    own = {"type": "rowwise_adagrad", "rate": 0.5, "epsilon": 0.01}
    bias = {"name": "b", "shape": [2], "init": zeros}
    job = {
        "data": {"task": "numbers"},
        "layers": [
            {"type": "EmbeddingBag", "name": "bag", "init": zeros, "optimizer": own},
            {"type": "Add", "name": "add", "parameters": [bias]},
        ],
        "loss": {"type": "SquaredL2Distance"},
        "optimizer": {"type": "sgd"},
        "schedule": {"epochs": 3, "batch_size": 4, "rate": 0.1},
    }
    result = opdock.train(job, (ids, y), test=(ids, y), output_dir="model")
    table, b, squares = np.zeros((3, 2)), np.zeros(2), np.zeros((3, 1))
    for _ in range(3):
        errors, gradient = (table[ids] + b - y) / 4, np.zeros((3, 2))
        np.add.at(gradient, ids, errors)
        squares += (gradient**2).mean(1, keepdims=True)
        table, b = table - 0.5 * gradient / (np.sqrt(squares) + 0.01), b - 0.1 * errors.sum(0)
    assert_allclose(opdock.predict("model", ids)["scores"], table[ids] + b, atol=1e-5)
    assert result["test_baseline_rmse"] == pytest.approx(np.sqrt(y.var(0).mean()))
    own["type"] = "adagrad"
    with pytest.raises(opdock.Error, match="trained with sgd, rowwise_adagrad for bag"):
        opdock.train(job, (ids, y), output_dir="model", resume=True)


def test_an_array_of_tokens_is_embedded_and_quantized():
    tokens = np.random.default_rng(0).integers(9, size=(300, 4))
    layers = [{"type": "Embedding", "size": 16}, {"type": "GRU", "size": 8}, {"type": "FC"}]
    job = clicks.job(layers=layers, schedule=clicks.schedule(8)) | {"data": {}}
    data = tokens, tokens[:, -1] % 2
    assert opdock.train(job, data, test=data, output_dir="model")["test_accuracy"] == 1
    export = "export", "--model", "model", "--tables", "int4", "--bundle", "small.opdock"
    subprocess.run([opdock.command(), *export], check=True, capture_output=True)
    assert_array_equal(opdock.Model("small.opdock").predict(tokens)["class"], data[1])
    with pytest.raises(opdock.Error, match="negative or huge"):
        opdock.train(job, (tokens - 1, data[1]))


@pytest.mark.parametrize("loss", ["SoftmaxWithLoss", "SigmoidCrossEntropyWithLogits"])
@pytest.mark.parametrize(
    ("keys", "share"),
    [
        ({}, 0.25),
        ({"weight": "w"}, 6 / 9),
        ({"class_weights": "balanced"}, 0.5),
        ({"class_weights": {"yes": 2}, "weight": "w"}, 12 / 15),
    ],
)
def test_weights_move_the_probability_as_copies_of_the_rows_would(loss, keys, share):
    table = {"x": [0] * 4, "clicked": ["no", "no", "no", "yes"], "w": [1, 0, 2, 6]}
    data = {"features": {"x": {"type": "dense", "columns": "x"}}, **keys}
    layers = [{"type": "FC", "size": 2 if loss == "SoftmaxWithLoss" else 1}]
    job = clicks.job(data, layers=layers, loss={"type": loss}, schedule=clicks.schedule(200, 0.5))
    opdock.train(job | {"checkpoints": {"every_epochs": 0}}, table, output_dir="model")
    assert opdock.predict("model", {"x": [0]})["probability"] == pytest.approx([share], abs=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"weight": "age"}, "row 0: column 'age': '' is no weight"),
        ({"class_weights": {"2": 3}}, "names no class"),
    ],
)
def test_bad_weights_are_refused(keys, message):
    with pytest.raises(opdock.Error, match=message):
        opdock.train(clicks.job(keys), FRAME)


def test_rare_categories_count_as_unknown():
    table = {"user": ["b", "rare", "a", "B", "a", "a"], "clicked": [0, 1, 1, 0, 1, 1]}
    data = {"features": {"user": {"type": "category", "min_count": 2}}}
    opdock.train(clicks.job(data, layers=[{"type": "EmbeddingBag"}]), table, output_dir="model")
    (ids, lengths) = blobs("model", {"user": ["rare", "b", "a"]}, "user", "user_lengths")
    assert (ids.tolist(), lengths.tolist()) == ([1, 0], [0, 1, 1])


@pytest.mark.parametrize("validation", [{}, {"validation": 0.2}])
def test_several_files_train_as_one_does(validation):
    frame = clicks.frame(6000)
    frame.to_csv("all.csv", index=False)
    Path("[days]").mkdir()
    for day, (first, end) in enumerate([(0, 2500), (2500, 2500), (2500, 2510), (2510, 6000)]):
        part = frame[first:end][frame.columns[:: (-1) ** day]]
        part.to_csv(f"[days]/{day}.csv{'.gz' * (day == 2)}", index=False, sep=",;"[day % 2])
    got = []
    for files in (
        {"train": "all.csv"},
        {"folder": "[days]", "train": "*.csv*"},
        {"folder": "[days]", "train": ["0.csv", "[1-3].*"]},
    ):
        data = {"format": "csv", "cache_mb": 0, "workers": 2, **files, **validation}
        opdock.train(clicks.job(data), output_dir="model")
        got.append(opdock.predict("model", sorted(Path("[days]").iterdir()))["scores"])
    assert_array_equal(got[1], got[0])
    assert_array_equal(got[2], got[0])
    with pytest.raises(opdock.Error, match=r"no file matches \*.tsv"):
        opdock.train(clicks.job({"format": "csv", "train": "*.tsv"}))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([{"type": "FC"}], "nothing reads the layer 'user_bag'"),
        ([{"type": "Sum", "inputs": VECTORS}, {"type": "Softmax"}], "remove the Softmax"),
        ([{"type": "Sum", "inputs": VECTORS}, {"type": "Sigmoid"}], "remove the Sigmoid"),
        ([{"type": "PairwiseProducts", "inputs": ["numbers", *VECTORS]}], "has the size 2, but"),
    ],
)
def test_layers_that_cannot_be_meant_are_refused(layers, message):
    with pytest.raises(opdock.Error, match=message):
        opdock.train(with_layers(*layers), FRAME)


def test_bench_and_inspect_take_a_job():
    def run(*words):
        done = subprocess.run([opdock.command(), *words, "--json"], check=True, capture_output=True)
        return done.stdout.decode()

    FRAME.to_csv("clicks.csv")
    Path("job.json").write_text(json.dumps(clicks.job({"format": "csv", "train": "clicks.csv"})))
    timed = json.loads(run("bench", "job.json", "--seconds", "0", "--trace", "trace.json"))
    traced = {event["name"] for event in json.loads(Path("trace.json").read_text())["traceEvents"]}
    assert traced == {row["type"] for row in timed["types"]} and "Adagrad" in traced
    assert "SoftmaxWithLossGradient" in run("inspect", "job.json") and not Path("out").exists()
    assert subprocess.run([opdock.command(), "bench"], capture_output=True).returncode == 2
