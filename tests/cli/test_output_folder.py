"""What training does to earlier runs and to the user's files, and what it exports."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from jobs import LAYERS, checkpoints, contents_of, table, text_of, weights, write_job

# Written by version 1.0, each with its name as the optimizer of job.json.
VERSION_1_RUNS = Path(__file__).parents[1] / "data/version_1_runs"
COLOUR_ONLY = {"features": {"colour": {"type": "category"}}}
FLOAT16 = [
    {**layer, "dtype": "float16"} if layer["type"] != "Concat" else layer for layer in LAYERS
]


def run_in(folder):
    """The visible files, without those of earlier runs."""
    files = contents_of(folder).items()
    return {name: data for name, data in files if not name.startswith(("previous/", "."))}


def version_1_job(optimizer):
    shutil.copytree(VERSION_1_RUNS, ".", dirs_exist_ok=True)
    job = json.loads(Path("job.json").read_text())
    job["optimizer"]["type"], job["schedule"]["epochs"] = optimizer, 2
    Path("job.json").write_text(json.dumps(job))
    return "job.json"


def test_every_earlier_run_is_set_aside_whole(opdock):
    runs = []
    for seed in range(3):
        messages = opdock("train", write_job(seed=seed)).stderr
        assert (f"set aside in out/job/previous/{seed}" in messages) == (seed > 0)
        runs.append(run_in("out/job"))
    assert [run_in(f"out/job/previous/{n}") for n in (1, 2)] == runs[:2]
    assert len({run["model.opdock"] for run in runs}) == 3

    job = write_job(seed=0, schedule={"epochs": 4})
    assert (
        "resuming" in opdock("train", job, "--output-dir", "out/job/previous/1", "--resume").stderr
    )
    assert run_in("out/job") == runs[2]


def test_a_model_is_refused_beside_the_vocabulary_of_another(opdock):
    opdock("train", write_job(), "--output-dir", "first")
    other = write_job(data=COLOUR_ONLY, layers=[LAYERS[0], LAYERS[3]])
    opdock("train", other, "--output-dir", "second")
    features = Path("first/features.json")
    features.write_bytes(features.read_bytes().replace(b"\n", b"\r\n"))
    opdock("predict", "first", "data.csv")
    shutil.copy("second/model.opdock", "first")
    assert "copy the two together" in opdock.refuses("predict", "first", "data.csv")


def test_a_run_without_checkpoints_survives_resume(opdock):
    opdock("train", write_job(checkpoints={"every_epochs": 0}))
    first = run_in("out/job")
    opdock("train", write_job(seed=1), "--resume")
    assert run_in("out/job/previous/1") == first


def test_a_failed_run_leaves_the_model_and_does_not_claim_it(opdock):
    opdock("train", write_job())
    first = weights()
    opdock.refuses("train", write_job(schedule={"rate": 3e38}), "--report-interval", 1)
    assert weights() == weights("out/job/previous/1") == first
    opdock("train", write_job(seed=1))
    assert set(run_in("out/job/previous/2")) == {"metrics.jsonl", "metrics.html"}


def test_discard_deletes_only_the_earlier_run(opdock):
    opdock("train", write_job(schedule={"epochs": 5}))
    mine = [Path("out/job", name) for name in ("sample/notes", "checkpoints/step-best.checkpoint")]
    for file in mine:
        file.write_text("mine")
    numbers = {"task": "numbers", "features": {"y": {"type": "dense", "columns": ["size"]}}}
    job = write_job(data=numbers, layers=[{"type": "FC"}], loss={"type": "SquaredL2Distance"})
    opdock("train", job, "--discard", "--resume", status=2)
    opdock("train", job, "--discard")
    opdock("train", job, "--output-dir", "fresh")
    for file in mine:
        assert file.read_text() == "mine"
        file.unlink()
    assert set(contents_of("out/job")) == set(contents_of("fresh"))


@pytest.mark.parametrize(
    "name",
    "model.opdock init_net.pb predict_net.pb features.json classes.txt sample/x.npy sample "
    "metrics.jsonl metrics.html".split(),
)
def test_a_file_of_the_users_is_never_replaced(opdock, name):
    job = write_job()
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text('{"epoch": 1}\n')
    before = contents_of(".")
    for options in [[], ["--resume"], ["--discard"]]:
        message = opdock.refuses("train", job, "--output-dir", ".", *options)
        assert f"would replace ./{name}," in message and "epoch 1" not in message
    assert contents_of(".") == before


@pytest.mark.parametrize("name", ["classes.txt", "sample/x.npy"])
def test_a_file_that_the_user_has_changed_is_the_users(opdock, name):
    opdock("train", write_job())
    Path("out/job", name).write_text("mine")
    assert name in opdock.refuses("train", write_job(schedule={"epochs": 4}), "--resume")


def test_a_file_that_appears_during_training_is_kept_too(opdock):
    # Its reports fill the pipe, so it cannot end before they are read.
    job = write_job(schedule={"epochs": 250}, checkpoints={"every_epochs": 0})
    command = [opdock.program, "train", job, "--report-interval", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        process.stderr.readline()
        Path("out/job/classes.txt").write_text("mine")
        assert "exported to out/job/export-1" in process.stderr.read()
    assert Path("out/job/classes.txt").read_text() == "mine"
    opdock("predict", "out/job/export-1", "data.csv")


@pytest.mark.parametrize("optimizer", ["adagrad", "momentum_sgd"])
def test_a_folder_of_version_1_resumes_or_is_set_aside(opdock, optimizer):
    job = version_1_job(optimizer)
    shutil.copytree(optimizer, "anew")
    opdock("train", job, "--output-dir", "anew")
    assert run_in("anew/previous/1") == run_in(optimizer)
    assert "resuming" in opdock("train", job, "--output-dir", optimizer, "--resume").stderr
    assert np.allclose(scores_of(opdock, optimizer), scores_of(opdock, "anew"), atol=1e-5)


def scores_of(opdock, folder):
    rows = opdock("predict", folder, "data.csv").stdout.split()[1:]
    return [float(row.split(",")[1]) for row in rows]


@pytest.mark.parametrize("pair", [("adagrad", "momentum_sgd"), ("momentum_sgd", "adagrad")])
def test_resume_refuses_another_optimizer(opdock, pair):
    before, after = pair
    opdock("train", version_1_job(before), "--output-dir", "today")
    job = version_1_job(after)
    for folder in ["today", before]:
        files = contents_of(folder)
        message = opdock.refuses("train", job, "--output-dir", folder, "--resume")
        assert before in message and f"this job has {after}" in message
        assert contents_of(folder) == files


def test_the_sample_tells_nothing_of_the_data(opdock):
    samples = []
    for first in (51000, 73000):
        rows = "label,salary\n" + "".join(f"{i % 2},{first + i}\n" for i in range(20))
        opdock("train", write_job(rows, {"features": None}, layers=[{"type": "FC"}]))
        samples.append(np.load("out/job/sample/data.npy"))
    assert np.array_equal(*samples) and samples[0].shape == (16, 1) and samples[0].max() <= 1


def test_the_samples_labels_are_the_models_answers(opdock):
    opdock("train", write_job())
    feeds = [f"--input={f.stem}={f}" for f in Path("out/job/sample").iterdir() if f.stem != "label"]
    opdock("run", "--model", "out/job/model.opdock", *feeds, "--output-dir", ".")
    assert np.array_equal(np.load("class.npy"), np.load("out/job/sample/label.npy"))


def test_a_second_run_keeps_the_files_modes(opdock):
    opdock("train", write_job())
    files = [Path("out/job", name) for name in run_in("out/job")]
    for file in files:
        file.chmod(0o600)
    opdock("train", write_job(seed=1))
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


def test_weights_beyond_two_nets_are_exported_as_a_bundle(opdock):
    opdock("train", write_job())
    # Dense, this table would take 2.2 GB; it stores no row.
    table_of_zeros = {"storage": "row_sparse", "init": {"type": "SparseZeros"}, "train": False}
    features = {"tags": {"type": "id_list", "buckets": 1 << 20}}
    layers = [{"type": "EmbeddingBag", "size": 512, **table_of_zeros}, {"type": "FC"}]
    done = opdock("train", write_job(data={"features": features}, layers=layers), "--json")
    assert "only the bundle" in done.stderr and "2 GiB" in done.stderr
    assert json.loads(done.stdout)["two_nets"] is False
    assert not list(Path("out/job").glob("*.pb"))
    assert len(scores_of(opdock, "out/job")) == 60


def float16_scores(opdock):
    """Trains such a job, and runs its bundle on its sample."""
    opdock("train", write_job(layers=FLOAT16), "--output-dir", ".")
    feeds = [f"--input={f.stem}={f}" for f in Path("sample").iterdir() if f.stem != "label"]
    opdock("run", "--model", "model.opdock", *feeds, "--output-dir", "got")
    return feeds, np.load("got/scores.npy")


def test_a_float16_jobs_two_nets_hold_float32(opdock):
    feeds, scores = float16_scores(opdock)
    opdock("export", "--model", "model.opdock", "--output-dir", "again")
    for folder in [".", "again"]:
        nets = "--net", f"{folder}/predict_net.pb", "--init", f"{folder}/init_net.pb"
        outputs = "--output", "scores", "--output", "fc1_w", "--output", "bag_table"
        opdock("run", *nets, *feeds, *outputs, "--output-dir", "two")
        assert np.load("two/fc1_w.npy").dtype == np.load("two/bag_table.npy").dtype == np.float32
        assert np.allclose(np.load("two/scores.npy"), scores, atol=1e-6)


@pytest.mark.skipif("OPDOCK_CAFFE2_PYTHON" not in os.environ, reason="needs a Python with Caffe2")
def test_caffe2_runs_a_float16_job(opdock):
    _, scores = float16_scores(opdock)
    program = """
import numpy, pathlib
from caffe2.python import workspace
for file in pathlib.Path("sample").iterdir():
    workspace.FeedBlob(file.stem, numpy.load(file))
for name in ("init_net.pb", "predict_net.pb"):
    workspace.RunNetOnce(open(name, "rb").read())
numpy.save("caffe2.npy", workspace.FetchBlob("scores"))
"""
    subprocess.run([os.environ["OPDOCK_CAFFE2_PYTHON"], "-c", program], check=True)
    assert np.allclose(np.load("caffe2.npy"), scores, atol=1e-5)


def retrained_job(opdock):
    """Trains into old/, and returns a job whose classes and vocabulary differ."""
    short = {"data": COLOUR_ONLY, "layers": [LAYERS[0], LAYERS[3]], "schedule": {"epochs": 1}}
    opdock("train", write_job(**short), "--output-dir", "old")
    return write_job(text_of(table()).replace("\n1,", "\n-2,").replace(",r,", ",a,"), **short)


def model_in(folder):
    files = run_in(folder).items()
    return {name: data for name, data in files if not name.startswith(("metrics", "checkpoints"))}


def test_an_export_that_finds_no_room_leaves_the_old_model(opdock):
    retrained_job(opdock)
    old = model_in("old")
    rows = "label,colour\n" + "".join(f"{i % 2},{str(i) * 900}\n" for i in range(20))
    job = write_job(rows, COLOUR_ONLY, layers=[LAYERS[0], LAYERS[3]])
    done = opdock.with_file_limit(20000, "train", job, "--output-dir", "old")
    assert done.returncode == 1 and "cannot write old/model.opdock" in done.stderr
    assert model_in("old") == old and not list(Path("old").glob(".*.stage"))


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_one_whole_model_and_loses_no_run(opdock, watched):
    job = retrained_job(opdock)
    opdock("train", job, "--output-dir", "new")
    old, new, earlier = model_in("old"), model_in("new"), run_in("old")
    seen = []
    while True:
        shutil.rmtree("folder", ignore_errors=True)
        shutil.copytree("old", "folder")
        status = watched("train", job, "--output-dir", "folder", KILL_AT_RENAME=len(seen) + 1)
        if status == 0:
            break
        assert status == -signal.SIGKILL and model_in("folder") in (old, new)
        seen.append(model_in("folder") == new)
        assert watched("train", job, "--output-dir", "folder") == 0
        assert model_in("folder") == new and run_in("folder/previous/1") == earlier
        assert len(checkpoints("folder")) == 1
        left = [f for f in Path("folder").rglob("*") if f.is_symlink() or f.name[0] == "."]
        assert {file.name for file in left} == {".opdock-export.json"}
    assert seen == sorted(seen) and set(seen) == {False, True}


@pytest.mark.slow
def test_an_export_is_flushed_to_the_disk(opdock, watched):
    assert watched("train", write_job(), FLUSH_LOG="flushed") == 0
    flushed = set(map(int, Path("flushed").read_text().split()))
    for name in [*model_in("out/job"), "sample", ".", ".."]:
        assert Path("out/job", name).stat().st_ino in flushed, name
