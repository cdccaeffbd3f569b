"""A job on a cluster trains each of its batches once, or fails."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from clusters import BAG, TEXT, children_of, needs_grpc, serve, statuses, until, write, write_job

pytest_plugins = ["clusters"]
pytestmark = needs_grpc

ROWS = 800


@pytest.fixture
def loss(opdock):
    """Writes a job of 400 batches that share no weight, so only a lost or doubled one changes
    the result, which is returned."""
    Path("rows.csv").write_text("id,y\n" + "".join(f"{i},{i % 3}\n" for i in range(ROWS)))
    data = {"format": "csv", "train": "rows.csv", "test": "rows.csv", "label": "y"}
    job = {
        "data": data | {"features": {"id": {"type": "id_list", "buckets": ROWS}}},
        "layers": [{"type": "EmbeddingBag"}],
        "loss": {"type": "SoftmaxWithLoss"},
        "optimizer": {"type": "sgd"},
        "schedule": {"epochs": 1, "batch_size": 2, "rate": 4},
    }
    return opdock.json("train", write("job.json", job), "--output-dir", "alone")["test_loss"]


def held_at(spawn, step, *words):
    """A job that is soon after that step, where its reports have filled the pipe."""
    words = "train", "job.json", "--json", "--report-interval", 1, *words
    job = spawn(*words, stderr=subprocess.PIPE, pipesize=4096)
    while f"step {step} ".encode() not in (line := job.stderr.buffer.raw.readline()):
        assert line
    return job


def result_of(job):
    output, log = job.communicate(timeout=240)
    assert job.returncode == 0, log
    return json.loads(output)["test_loss"]


@pytest.mark.parametrize(
    ("sizes", "tolerance"),
    [
        ({}, 1e-6),
        ({"servers_per_group": 2}, 1e-6),
        # Where a group is late, two server groups may both take a batch.
        pytest.param({"worker_groups": 2, "server_groups": 2}, 1e-2, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_what_a_killed_server_has_lost_is_trained_again(spawn, loss, sizes, tolerance):
    job = held_at(spawn, 250, "--cluster", write("cluster.json", sizes))
    os.kill(children_of(job)[0], signal.SIGKILL)
    assert result_of(job) == pytest.approx(loss, tolerance)


def test_the_servers_start_from_the_earlier_model(opdock, loss):
    job = json.loads(Path("job.json").read_text())
    job["schedule"]["rate"] = 0
    cluster = write("cluster.json", {"worker_groups": 3})
    words = "train", write("job.json", job), "--cluster", cluster, "--start-from", "alone"
    assert opdock.json(*words)["test_loss"] == pytest.approx(loss, 1e-6)


def test_the_turns_of_a_killed_worker_group_are_trained(spawn, loss):
    settings = {"worker_groups": 2, "warmup_steps": 150, "lease_seconds": 1}
    job = held_at(spawn, 10, "--cluster", write("cluster.json", settings))
    os.kill(children_of(job)[-1], signal.SIGKILL)
    assert result_of(job) == pytest.approx(loss, 1e-6)


def test_a_job_that_was_killed_repeats_no_batch_that_the_servers_have(opdock, spawn, loss):
    settings = json.loads(Path("job.json").read_text()) | {"checkpoints": {"every_steps": 150}}
    write("job.json", settings)
    cluster = write("cluster.json", {"hostfile": "hosts"})
    serve(spawn, cluster, "--local")
    job = held_at(spawn, 180, "--cluster", cluster)
    job.kill()
    job.wait()
    resumed = opdock.json("train", "job.json", "--cluster", cluster, "--resume")
    assert resumed["test_loss"] == pytest.approx(loss, 1e-6)


def test_a_checkpoint_tells_which_batches_a_lagging_group_has_left_out(opdock, spawn, loss):
    settings = {"worker_groups": 2, "warmup_steps": 150, "lease_seconds": 600}
    job = held_at(spawn, 10, "--cluster", write("cluster.json", settings))
    os.kill(children_of(job)[-1], signal.SIGKILL)
    while b"step 200 " not in (line := job.stderr.buffer.raw.readline()):
        assert line
    job.send_signal(signal.SIGINT)
    assert "interrupted" in job.communicate()[1]
    assert "resume it with --cluster" in opdock.refuses("train", "job.json", "--resume")

    os.remove("out/job/checkpoints/server-0.checkpoint")
    cluster = write("cluster.json", {})
    assert opdock.json("train", "job.json", "--cluster", cluster, "--resume")["test_loss"] < loss


@pytest.mark.slow
def test_a_job_fails_if_a_replica_keeps_its_changes(opdock, spawn, loss):
    settings = {"server_groups": 2, "timeout_seconds": 3, "hostfile": "hosts"}
    cluster = write("cluster.json", settings)
    local, _ = serve(spawn, cluster, "--local")
    job = held_at(spawn, 10, "--cluster", cluster)
    os.kill(children_of(local)[1], signal.SIGSTOP)
    try:
        log = job.communicate(timeout=240)[1]
    finally:
        os.kill(children_of(local)[1], signal.SIGCONT)
    assert job.returncode == 1
    assert "server 1 at" in log
    assert not Path("out/job/sample").exists()


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"rate": 0.1}, "seed, shuffling or schedule"),
        ({"optimizer": {"type": "adagrad", "clip_norm": 1}}, "model or optimizer"),
    ],
)
def test_worker_groups_with_different_jobs_are_refused(opdock, spawn, change, part):
    settings = {"worker_groups": 2, "hostfile": "hosts", "lease_seconds": 0.5}
    cluster = write("cluster.json", settings)
    serve(spawn, cluster, "--local")
    shutil.copy(write_job(epochs=1000, **change), "other.json")
    write_job(epochs=1000)
    first = held_at(spawn, 1, "--cluster", cluster, "--worker-group", 0)
    second = "train", "other.json", "--cluster", cluster, "--worker-group", 1
    assert part in opdock.refuses(*second)
    first.kill()
    until(lambda: f"differs from this job in its {part}" in opdock.refuses(*second))
    assert statuses(opdock, cluster)[0]["updates"] < 1000


def test_a_job_resumes_from_servers_that_kept_no_record_of_batches(opdock, spawn):
    """Version 1 wrote these checkpoints, in two epochs of this job."""
    shutil.copytree(Path(__file__).parents[1] / "data/cluster_v1", "out/job/checkpoints")
    settings = {"worker_groups": 2, "server_groups": 2, "hostfile": "hosts", "lease_seconds": 60}
    cluster = write("cluster.json", settings)
    serve(spawn, cluster, "--local", "--checkpoint-dir", "out/job/checkpoints")
    job = write_job(TEXT | {"buckets": 13}, [BAG | {"size": 2}], epochs=3)
    *_, stored, resumed = opdock.json("train", job, "--cluster", cluster, "--resume")["epochs"]
    assert resumed["test_loss"] < stored["test_loss"] == pytest.approx(0.585, abs=1e-3)
    assert sum(s["updates"] / s["slices"] for s in statuses(opdock, cluster)) == 8


def test_a_hostfile_of_the_user_is_not_replaced(opdock, spawn):
    os.mkdir("out")
    Path("out/hostfile").write_text("node1 slots=4\n")
    opdock("train", write_job(), "--cluster", write("cluster.json", {}), "--output-dir", "out")
    assert [path.read_text() for path in Path("out").glob("hostfile*")] == ["node1 slots=4\n"]
    assert spawn("pserver", "--local").wait(60) == 1
    assert Path("out/hostfile").read_text() == "node1 slots=4\n"
