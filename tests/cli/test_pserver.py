"""Servers and worker groups as processes on loopback. tests/cluster has the slow checks."""

import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from clusters import (
    BAG,
    LIBSVM,
    answers,
    children_of,
    needs_grpc,
    serve,
    start_etcd,
    statuses,
    until,
    write,
    write_job,
)

pytest_plugins = ["clusters"]
pytestmark = needs_grpc

STEPS = 48


@pytest.mark.parametrize(
    ("job", "workers"),
    [
        ({"layers": [{**BAG, "storage": "row_sparse"}]}, 3),
        ({"optimizer": {"type": "adam", "beta1": 0.8, "clip_norm": 0.5, "weight_decay": 0.01}}, 1),
        ({"layers": [{**BAG, "dtype": "float16"}]}, 1),
        (
            {
                "data": LIBSVM,
                "layers": [{"type": "FC", "size": 90, "rate_multiplier": 0.5}, {"type": "Tanh"}],
                "optimizer": {"type": "momentum_sgd", "momentum": 0.5},
            },
            2,
        ),
    ],
)
def test_one_worker_group_trains_like_one_process(opdock, job, workers):
    path = write_job(**job)
    cluster = write("cluster.json", {"workers_per_group": workers, "servers_per_group": 2})
    alone = opdock.json("train", path, "--output-dir", "alone")
    served = opdock.json("train", path, "--cluster", cluster, "--fallback", "fail")
    for key in ["loss", "test_loss"]:
        expected = [epoch[key] for epoch in alone["epochs"]]
        assert [epoch[key] for epoch in served["epochs"]] == pytest.approx(expected, abs=1e-5)


def test_two_groups_share_the_batches_and_their_replicas_agree(opdock, spawn):
    sizes = {"worker_groups": 2, "server_groups": 2, "warmup_steps": 8, "lease_seconds": 60}
    cluster = write("cluster.json", {**sizes, "hostfile": "hosts", "poll_interval_ms": 5})
    serve(spawn, cluster, "--local")
    done = opdock("train", write_job(), "--cluster", cluster, "--json")
    assert json.loads(done.stdout)["test_accuracy"] == 1
    assert "the servers lack" not in done.stderr
    first, second = statuses(opdock, cluster)
    assert [server["updates"] / server["slices"] for server in (first, second)] == [28, 20]
    assert first["checksum"] == second["checksum"]
    other = write_job(layers=[{**BAG, "size": 9}])
    assert "another job's parameters" in opdock.refuses(
        "train", other, "--cluster", cluster, "--worker-group", 1
    )


def test_an_interrupted_job_resumes_with_its_servers_state(opdock, spawn):
    path = write_job(epochs=60)
    words = "train", path, "--cluster", write("cluster.json", {})
    job = spawn(*words, stderr=subprocess.PIPE)
    assert job.stderr.readline().startswith("epoch 1/")
    job.send_signal(signal.SIGINT)
    assert "--resume goes on" in job.communicate()[1]
    alone = opdock.json("train", path, "--output-dir", "alone")
    assert opdock.json(*words, "--resume")["test_loss"] == pytest.approx(alone["test_loss"], 1e-3)


def test_a_job_resumes_at_another_rate(opdock):
    for words in (["--output-dir", "alone"], ["--cluster", write("cluster.json", {})]):
        opdock("train", write_job(epochs=1), *words)
    path = write_job(epochs=2, rate=0.05)
    alone = opdock.json("train", path, "--output-dir", "alone", "--resume")
    served = opdock.json("train", path, "--cluster", "cluster.json", "--resume")
    assert served["test_loss"] == pytest.approx(alone["test_loss"], abs=1e-5)


@pytest.mark.parametrize("between", [[], ["--resume"]])
def test_a_resumed_job_sets_aside_the_servers_of_an_earlier_run(opdock, between):
    sgd, cluster = {"type": "sgd"}, write("cluster.json", {})
    opdock("train", write_job(optimizer=sgd, epochs=1), "--cluster", cluster)
    earlier = Path("out/job/checkpoints/server-0.checkpoint").read_bytes()
    opdock("train", write_job(optimizer=sgd, epochs=4), *between)
    path = write_job(optimizer=sgd, epochs=5)
    served = opdock.json("train", path, "--cluster", cluster, "--resume")
    alone = opdock.json("train", path, "--output-dir", "alone")
    assert served["test_loss"] == pytest.approx(alone["test_loss"], abs=1e-5)
    kept = "checkpoints/{}.previous" if between else "previous/1/checkpoints/{}"
    assert Path("out/job", kept.format("server-0.checkpoint")).read_bytes() == earlier


def test_servers_that_stay_up_refuse_another_run(opdock, spawn):
    cluster = write("cluster.json", {"hostfile": "hosts"})
    local, _ = serve(spawn, cluster, "--local", "--checkpoint-dir", "saved")

    def train(*words, **job):
        return "train", write_job(optimizer={"type": "sgd"}, **job), *words

    first = opdock.json(*train("--cluster", cluster))
    elsewhere = "--cluster", cluster, "--output-dir", "other"
    assert "another seed" in opdock.refuses(*train(*elsewhere, seed=5))
    assert "no steps left" in opdock.refuses(*train(*elsewhere))
    assert opdock.json(*train(*elsewhere, "--resume"))["test_loss"] == first["test_loss"]
    opdock(*train("--output-dir", "other", epochs=1))
    assert "another run" in opdock.refuses(*train(*elsewhere, "--resume"))
    local.terminate()
    local.wait()
    serve(spawn, cluster, "--local", "--checkpoint-dir", "saved")
    assert "no steps left" in opdock.refuses(*train(*elsewhere))


def test_a_group_that_lags_leaves_the_job_unfinished_until_its_batches_are_trained(opdock, spawn):
    settings = {"worker_groups": 2, "warmup_steps": 224, "hostfile": "hosts"}
    cluster = write("cluster.json", {**settings, "lease_seconds": 600})
    local, _ = serve(spawn, cluster, "--local", "--checkpoint-dir", "saved")
    words = "train", write_job(epochs=30), "--cluster", cluster, "--worker-group"
    second = spawn(*words, 1)
    # Its reports fill the pipe, which keeps it in the warm-up until they are read.
    first = spawn(*words, 0, "--report-interval", 1, stderr=subprocess.PIPE, pipesize=4096)
    assert first.stderr.readline().startswith("epoch")
    second.kill()
    with ThreadPoolExecutor() as pool:
        reports = pool.submit(first.stderr.read)
        try:
            until(lambda: [s["updates"] / s["slices"] for s in statuses(opdock, cluster)] == [232])
        finally:
            first.send_signal(signal.SIGINT)
        assert "interrupted; --resume goes on" in reports.result()
    assert first.wait() == 1
    assert not Path("out/job/sample").exists()

    local.terminate()
    local.wait()
    write(cluster, {**settings, "lease_seconds": 0.2})
    serve(spawn, cluster, "--local", "--checkpoint-dir", "saved")
    assert "training 8 batches that the servers lack" in opdock(*words, 0, "--resume").stderr
    assert [s["updates"] / s["slices"] for s in statuses(opdock, cluster)] == [8]
    assert Path("out/job/sample").exists()


def test_a_local_cluster_restarts_a_server_that_has_ended(opdock, spawn):
    cluster = write("cluster.json", {"hostfile": "hosts"})
    local, _ = serve(spawn, cluster, "--local", "--checkpoint-dir", "saved")
    opdock("train", write_job(), "--cluster", cluster)
    (before,) = statuses(opdock, cluster)
    (child,) = children_of(local)
    os.kill(child, signal.SIGTERM)
    until(lambda: not Path(f"/proc/{child}").exists())
    until(lambda: answers(cluster))
    (after,) = statuses(opdock, cluster)
    assert (before["updates"], after["updates"]) == (STEPS * before["slices"], 0)
    assert after["checksum"] == before["checksum"]


def certificates(name):
    """An authority of that name, and a certificate that it has signed."""
    new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split()
    files = {"authority": f"{name}-ca.pem", "certificate": f"{name}.pem", "key": f"{name}.key"}
    for words in (
        f"-subj /CN={name} -keyout {name}-ca.key -out {name}-ca.pem",
        f"-subj /CN=node -keyout {name}.key -out {name}.pem -CA {name}-ca.pem -CAkey {name}-ca.key"
        " -addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run([*new, *words.split()], check=True, capture_output=True)
    return files


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_server_with_tls_answers_only_its_own_authority(opdock, spawn):
    own, other = certificates("own"), certificates("other")
    _, (server,) = serve(spawn, write("server.json", {"tls": own}))
    place = {"servers": [server["address"]]}
    assert statuses(opdock, write("c.json", {**place, "tls": own}))[0]["state"] == "empty"
    for tls in [
        {},
        {"tls": {**other, "authority": own["authority"]}},
        {"tls": {**own, "authority": other["authority"]}},
    ]:
        assert "server 0 at" in opdock.refuses("pserver", "--status", write("c.json", place | tls))


@pytest.mark.skipif(not shutil.which("etcd"), reason="etcd is not installed")
def test_servers_find_their_numbers_in_etcd(opdock, spawn):
    endpoint = start_etcd(spawn)
    cluster = write("cluster.json", {"servers_per_group": 2, "etcd": {"endpoints": [endpoint]}})
    (first, (a,)), (_, (b,)) = (serve(spawn, cluster, "--checkpoint-dir", "saved") for _ in "ab")
    assert (a["server"], b["server"]) == (0, 1)
    assert opdock.json("train", write_job(), "--cluster", cluster)["test_accuracy"] == 1
    before = statuses(opdock, cluster)
    first.terminate()
    assert first.wait() == 0
    _, (heir,) = serve(spawn, cluster, "--checkpoint-dir", "saved")
    assert (heir["server"], heir["restored"]) == (0, True)
    assert [s["checksum"] for s in statuses(opdock, cluster)] == [s["checksum"] for s in before]
