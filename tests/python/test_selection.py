"""Metrics, the best model, early stopping and warm starts."""

import json
import shutil
from pathlib import Path

import clicks
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opdock

pytestmark = pytest.mark.filterwarnings("ignore::opdock.OpdockWarning")
TRAIN, VALIDATION, TEST = (clicks.frame(seed=seed) for seed in range(3))


def scores(folder, frame=TEST):
    return opdock.predict(folder, frame)["scores"]


def reports(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def overfit(folder, epochs=12, validation=(), test=TEST, **options):
    job = clicks.job(schedule=clicks.schedule(epochs, 0.3)) | {"validation": dict(validation)}
    return opdock.train(job, TRAIN, validation=VALIDATION, test=test, output_dir=folder, **options)


def test_the_metrics_are_those_of_the_best_model_which_is_exported():
    result = overfit("model")
    curve = [epoch["validation_auc"] for epoch in result["epochs"]]
    assert result["validation_auc"] == max(curve) > curve[-1]
    assert result["best"]["epoch"] == np.argmax(curve) + 1 and not result["stopped_early"]
    p, y = scores("model")[:, 1].astype(float), TEST.clicked.to_numpy() == 1
    pairs = p[y][:, None] - p[~y]
    assert result["test_auc"] == pytest.approx(np.mean(pairs > 0) + np.mean(pairs == 0) / 2, 1e-4)
    assert result["test_log_loss"] == pytest.approx(-np.log(np.where(y, p, 1 - p)).mean(), 1e-4)
    shares = np.array([y.mean(), 1 - y.mean()])
    assert result["test_baseline_accuracy"] == pytest.approx(shares.max())
    assert result["test_baseline_log_loss"] == pytest.approx(-(shares * np.log(shares)).sum())
    assert f"that of step {result['best']['step']}," in Path("model/metrics.html").read_text()
    assert len(list(Path("model/checkpoints").glob("best-*"))) == 1


def test_test_data_never_chooses():
    flipped = overfit("flipped", test=TEST.assign(clicked=1 - TEST.clicked))
    assert flipped["best"]["step"] == overfit("model")["best"]["step"]
    result = opdock.train(clicks.job(schedule=clicks.schedule(12, 0.3)), TRAIN, test=TEST)
    assert result["best"] is None and result["test_auc"] == result["epochs"][-1]["test_auc"]


@pytest.mark.parametrize("team", [{}, {"devices": ["cpu", "cpu"]}, {"hogwild": 2}])
@pytest.mark.parametrize("every_steps", [0, 4])
def test_a_job_stops_when_its_patience_runs_out(team, every_steps):
    settings = {"metric": "loss", "patience": 3, "every_steps": every_steps}
    result = overfit("model", 50, settings, **team)
    judged = [report for report in reports("model") if "validation_loss" in report]
    assert result["stopped_early"] and judged[-4]["step"] == result["best"]["step"]
    assert result["validation_loss"] == min(report["validation_loss"] for report in judged)
    assert judged[0]["step"] == (every_steps or 13)
    p = scores("model", VALIDATION)[np.arange(len(VALIDATION)), VALIDATION.clicked]
    assert -np.log(p).mean() == pytest.approx(result["validation_loss"], 1e-4)


@pytest.mark.parametrize("last_step", [4, 24, 100])
def test_a_resumed_job_finds_the_same_best_model(last_step):
    def interrupt(report):
        if report["step"] >= last_step:
            raise KeyboardInterrupt

    whole = overfit("whole", validation={"every_steps": 4})
    with pytest.raises(KeyboardInterrupt):
        overfit("parts", validation={"every_steps": 4}, on_report=interrupt)
    resumed = overfit("parts", validation={"every_steps": 4}, resume=True)
    assert (resumed["best"]["step"], resumed["test_auc"]) == (
        whole["best"]["step"],
        whole["test_auc"],
    )
    assert_array_equal(scores("parts"), scores("whole"))


def test_a_job_that_stopped_early_goes_on_with_more_patience():
    first = overfit("model", validation={"patience": 1})
    assert overfit("model", validation={"patience": 1}, resume=True)["epochs"] == first["epochs"]
    assert len(overfit("model", resume=True)["epochs"]) == 12
    overfit("whole")
    assert_array_equal(scores("model"), scores("whole"))


@pytest.mark.parametrize("cache_mb", [0, 32])
def test_a_share_is_held_out_from_training_and_its_vocabulary(cache_mb):
    rows = 20_000
    table = {"user": np.arange(rows), "clicked": np.arange(rows) % 2}
    data = {"features": {"user": {"type": "category"}}, "validation": 0.2, "cache_mb": cache_mb}
    job = clicks.job(data, layers=[{"type": "EmbeddingBag"}], schedule=clicks.schedule(3, 1))
    result = opdock.train(job, table, output_dir="model")
    known = json.loads(Path("model/features.json").read_text())["features"][0]
    assert len(known) == pytest.approx(0.8 * rows, rel=0.02)
    assert result["epochs"][-1]["accuracy"] == 1 and result["validation_auc"] == 0.5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"validation": {"patience": 2}}, "has no 'validation'"),
        ({"validation": {"metric": "rmse"}, "data": {"validation": 0.1}}, "needs the task"),
        ({"data": {"validation": 10}}, "such as 0.1"),
        ({"data": {"validation": 1e-9}}, "no examples for its validation share"),
        ({"start_from": "nowhere"}, "cannot start from nowhere"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, message):
    with pytest.raises(opdock.Error, match=message):
        opdock.train(clicks.job(**keys), TRAIN)


OPTIMIZERS = [
    ({}, "adagrad"),
    ({"storage": "row_sparse"}, "adagrad"),
    ({"dtype": "float16"}, "momentum_sgd"),
    ({"optimizer": {"type": "rowwise_adagrad", "rate": 0.2}}, "rmsprop"),
]


@pytest.mark.parametrize(("bag", "optimizer"), OPTIMIZERS)
def test_a_warm_start_on_the_same_data_is_a_further_epoch(bag, optimizer):
    def train(folder, epochs, **options):
        keys = {"optimizer": {"type": optimizer}, "schedule": clicks.schedule(epochs, 0.01)}
        job = clicks.job({"shuffle": False}, bag, **keys)
        opdock.train(job, TRAIN, output_dir=folder, **options)

    train("both", 2)
    train("model", 1)
    train("model", 1, start_from="model")
    assert_array_equal(scores("model"), scores("both"))


@pytest.mark.parametrize(("bag", "optimizer"), OPTIMIZERS)
def test_vocabularies_and_tables_grow_and_keep_their_rows(bag, optimizer):
    def job(rate):
        return clicks.job(bag=bag, optimizer={"type": optimizer}, schedule=clicks.schedule(1, rate))

    opdock.train(job(0.01), TRAIN, output_dir="old")
    today = clicks.frame(seed=5).assign(user=lambda f: f.user + 1, age=3, seen="2 90")
    still = json.loads(json.dumps(job(0)).replace('"rate": 0.2', '"rate": 0'))
    opdock.train(still, today, start_from="old", output_dir="new")
    assert_array_equal(scores("new", TRAIN), scores("old", TRAIN))
    old, new = (
        json.loads(Path(f, "features.json").read_text())["features"] for f in ("old", "new")
    )
    assert new[1][:20] == old[1] and len(new[1]) == 40 and (old[4], new[4]) == (30, 91)


@pytest.mark.filterwarnings("error::opdock.OpdockWarning")
def test_a_warm_start_takes_the_best_model_and_says_what_it_lacks():
    frame = TRAIN.assign(city="Oslo")
    still = clicks.job(schedule=clicks.schedule(1, 0))
    job = clicks.job(schedule=clicks.schedule(8, 0.3))
    assert opdock.train(job, frame, validation=VALIDATION, output_dir="old")["best"]["epoch"] < 8
    opdock.train(still, frame, start_from="old", output_dir="new")
    assert_allclose(scores("new", frame), scores("old", frame))
    with pytest.warns(opdock.OpdockWarning, match="optimizer starts anew.*not adam"):
        opdock.train(still | {"optimizer": {"type": "adam"}}, frame, start_from="old", discard=True)
    shutil.rmtree("old/checkpoints")
    with pytest.warns(opdock.OpdockWarning, match="no checkpoint"):
        opdock.train(still, frame, start_from="old", output_dir="bare")
    assert_allclose(scores("bare", frame), scores("old", frame))


def test_a_bad_day_does_not_replace_a_better_model():
    first = opdock.train(clicks.job(), TRAIN, validation=VALIDATION, output_dir="old")
    spoiled = TRAIN.assign(clicked=1 - TRAIN.clicked)
    job = clicks.job(schedule=clicks.schedule(2, 1))
    second = opdock.train(job, spoiled, validation=VALIDATION, start_from="old", output_dir="new")
    assert (second["best"]["step"], second["validation_auc"]) == (0, first["validation_auc"])
    assert_array_equal(scores("new"), scores("old"))


def test_a_warm_start_tells_of_other_classes():
    opdock.train(clicks.job(), TRAIN, output_dir="old")
    with pytest.raises(opdock.Error, match="none of the earlier model's classes"):
        opdock.train(clicks.job(), TRAIN.assign(clicked=TRAIN.clicked == 1), start_from="old")
    with pytest.warns(opdock.OpdockWarning, match="'-1' is a new class"):
        opdock.train(clicks.job(), TRAIN.assign(clicked=-TRAIN.clicked), start_from="old")
    assert Path("out/job/classes.txt").read_text().split() == ["0", "1", "-1"]


def test_a_warm_start_refuses_another_model():
    opdock.train(clicks.job(), TRAIN, output_dir="model")
    before = scores("model")
    features = clicks.FEATURES | {"city": {"type": "category", "buckets": 60}}
    for job, message in [
        (clicks.job({"features": features}), r"buckets=50.*but the job's.*buckets=60"),
        (clicks.job(bag={"size": 4}), "only the number of rows can grow"),
    ]:
        with pytest.raises(opdock.Error, match=message):
            opdock.train(job, TRAIN, start_from="model", output_dir="model", discard=True)
    assert_array_equal(scores("model"), before)
    assert list(Path("model/checkpoints").iterdir())
