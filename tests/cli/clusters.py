"""Starting servers, worker groups and etcd as processes on loopback.

Tests import this before pytest loads it for its fixture, hence PYTEST_DONT_REWRITE.
"""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

OPDOCK = Path(os.environ["OPDOCK"])
needs_grpc = pytest.mark.skipif(
    not (OPDOCK.parents[1] / "lib/opdock/pserver.so").exists(), reason="this build has no gRPC"
)

TEXT = {"format": "text", "word_ngrams": 2, "buckets": 997, "train": "t.txt", "test": "t.txt"}
LIBSVM = {"format": "libsvm", "train": "s.txt", "test": "s.txt"}
BAG = {"type": "EmbeddingBag", "size": 8}


def write(path, contents):
    Path(path).write_text(json.dumps(contents))
    return path


def write_job(data=TEXT, layers=(BAG,), optimizer=None, epochs=6, rate=0.2, seed=0):
    """An epoch has 8 batches, and the last of them 2 examples."""
    draw = np.random.default_rng(0)
    examples = [(i % 3, draw.integers(4, 40)) for i in range(58)]
    Path("t.txt").write_text("".join(f"__label__{k} w{k} w{n}\n" for k, n in examples))
    Path("s.txt").write_text("".join(f"{k} {k + 1}:1 {n}:0.5\n" for k, n in examples))
    job = {
        "seed": seed,
        "data": data,
        "layers": [*layers, {"type": "FC"}],
        "loss": {"type": "SoftmaxWithLoss"},
        "optimizer": optimizer or {"type": "adagrad"},
        "schedule": {"epochs": epochs, "batch_size": 8, "rate": rate, "decay_per_epoch": 0.99},
    }
    return write("job.json", job)


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@pytest.fixture
def spawn(opdock):
    """Starts a process, which ends with the test."""
    processes = []

    def start(*words, program=OPDOCK, **options):
        command = [program, *map(str, words)]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options))
        return processes[-1]

    yield start
    for process in reversed(processes):
        process.terminate()
        process.communicate(timeout=120)


def serve(spawn, *words):
    process = spawn("pserver", "--json", *words)
    return process, json.loads(process.stdout.readline())["servers"]


def statuses(opdock, *words):
    return opdock.json("pserver", "--status", *words)["servers"]


def answers(*words):
    ask = [OPDOCK, "pserver", "--status", *words]
    return subprocess.run(ask, capture_output=True).returncode == 0


def children_of(process):
    words = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [int(word) for word in words]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def start_etcd(spawn):
    endpoint, peer = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
    options = [f"--{kind}-client-urls=http://{endpoint}" for kind in ("listen", "advertise")]
    options += [f"--{kind}-peer-urls={peer}" for kind in ("listen", "initial-advertise")]
    options += [f"--initial-cluster=default={peer}", "--heartbeat-interval=10"]
    spawn(*options, "--election-timeout=100", program="etcd", stderr=subprocess.DEVNULL)
    return endpoint
